/* SPDX-License-Identifier: BSD-2-Clause */
/* What a test between two hosts needs beyond the harness. */
#ifndef VB_TESTS_INTEROP_TCP_PEER_H
#define VB_TESTS_INTEROP_TCP_PEER_H

#include <infiniband/verbs.h>

/* The address by which the partner knows us. */
union ibv_gid own_gid(void);

#endif
