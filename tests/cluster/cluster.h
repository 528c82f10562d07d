/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tests of clusters share. */
#ifndef VB_TESTS_CLUSTER_CLUSTER_H
#define VB_TESTS_CLUSTER_CLUSTER_H

#include "support/harness.h"

/* Options of an endpoint that gives up after 12 ms of silence, and of one that lasts for 8 s. */
#define HASTY .timeout = 10, .retry_cnt = 2
#define PATIENT .timeout = 18

/* Rank 0 runs the verbatim command, between two barriers. */
#define verbatim_by_first(...) \
	(barrier_of_all(), is_peer() ? (void)0 : verbatim(__VA_ARGS__), barrier_of_all())

/* A WRITE by rank 0 runs out of retries, its explanation has @reason, and nothing arrives. */
#define expect_unreachable(ep, reason) HERE(check_unreachable(ep, reason))
void check_unreachable(struct endpoint *ep, const char *reason);

/* Rank @from sends its partner a datagram, which completes whether it @arrives or not. */
#define expect_datagram(ep, from, arrives) HERE(check_datagram(ep, from, arrives))
void check_datagram(struct endpoint *ep, int from, bool arrives);

#endif
