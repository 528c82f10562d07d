/* SPDX-License-Identifier: BSD-2-Clause */
/* Raw packet QPs that are ready for frames. */
#ifndef TESTS_SUPPORT_RAW_H
#define TESTS_SUPPORT_RAW_H

#include "endpoint.h"

/* It has four receives, with the id 1, at the start of its buffer. */
struct endpoint *raw_endpoint(void);
/* The same for a raw packet QP in RESET. */
struct endpoint *make_ready(struct endpoint *ep);
/* One that gets every frame. */
struct endpoint *sniffer(void);
struct ibv_flow *own_flow(struct ibv_flow *flow);

void send_raw(struct endpoint *ep, const void *frame, size_t length);
struct ibv_wc expect_raw(struct endpoint *ep, const void *frame, size_t length);

#endif
