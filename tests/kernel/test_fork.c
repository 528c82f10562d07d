// SPDX-License-Identifier: BSD-2-Clause
/* A fork must not catch a thread of the library with a lock held. */
#include <unistd.h>

#include "client.h"

/* Stands for the lock of an allocator. */
static atomic_t entered, left;

static void linger(struct ib_cq *cq, struct ib_wc *wc)
{
	(void)cq;
	(void)wc;
	atomic_inc(&entered);
	sleep_ms(20);
	atomic_inc(&left);
}

static const struct {
	const char *name;
	enum ib_poll_context context;
} threads[] = {
	{ "the device's", IB_POLL_SOFTIRQ },
	{ "a CQ's", IB_POLL_WORKQUEUE },
};

TEST_EACH(a_fork_waits_until_a_thread_rests, threads)
{
	static struct ib_cqe cqe = { .done = linger };
	struct ib_qp *qp =
		new_qp(new_pd(), held(ib_alloc_cq(the_device(), NULL, 8, 0, row->context)));
	struct endpoint *ep = verbs_partner(qp);

	assert_ok(try_recv_bytes(qp, (uintptr_t)&cqe, ep->buf, 0));
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
	await_true(atomic_read(&entered));

	pid_t child = fork_bound();

	if (!child)
		_exit(!atomic_read(&left));
	await_child(child);
}
