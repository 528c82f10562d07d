/* SPDX-License-Identifier: BSD-2-Clause */
/* For tests of what happens when polling does not give the core away, as the harness's does. */
#ifndef TESTS_SUPPORT_SPIN_H
#define TESTS_SUPPORT_SPIN_H

#include <sched.h>

#include "work.h"

static inline void keep_one_core(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	assert_ok(sched_setaffinity(0, sizeof(one), &one));
}

/* Adds one to the partner's second word, and fetches it into the first of @ep. */
static inline void spin_for_fetch_add(struct endpoint *ep)
{
	struct ibv_wc wc;

	post_send(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8, .remote_offset = 8,
		  .compare_add = 1);
	while (!ibv_poll_cq(ep->cq, 1, &wc))
		;
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
}

#endif
