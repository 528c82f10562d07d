/* SPDX-License-Identifier: BSD-2-Clause */
/* XRC domains, SRQs and targets for the tests. */
#ifndef TESTS_VERBS_XRC_H
#define TESTS_VERBS_XRC_H

#include <fcntl.h>

#include "support/harness.h"

#define XRC_BUFFER (4 * MIB) /* more than any link takes at once */

int new_domain_file(void);
struct ibv_xrcd *open_domain(struct ibv_context *context, int fd, int oflags);
/* An endpoint that receives through an XRC SRQ. Its QP is of no use. */
struct endpoint *open_inbox(struct ibv_xrcd *domain);
struct ibv_qp *create_target(struct ibv_xrcd *domain);
struct ibv_qp *open_target(struct ibv_xrcd *domain, uint32_t number);
/* An inbox whose QP is a target QP. */
struct endpoint *open_responder(struct ibv_xrcd *domain);

#endif
