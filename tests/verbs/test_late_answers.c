// SPDX-License-Identifier: BSD-2-Clause
/* Answers that come after their QP was reset, and connected to an address that nobody has. */
#include "support/harness.h"

static const struct {
	const char *name;
	bool receive_posted;
	uint32_t psn_step;
} answers[] = {
	{ "an RNR NAK for an earlier PSN", false, 100 },
	{ "an RNR NAK for the same PSN", false, 0 },
	{ "an ACK for the same PSN", true, 0 },
};

TEST_EACH(a_qp_with_no_path_hears_nothing, answers)
{
	struct endpoint *ep = connected_pair(.timeout = 12, .rnr_retry = 0);

	if (is_peer() && row->receive_posted)
		post_recv(ep);
	barrier();
	if (is_peer())
		return;
	stop_peer();
	post_send(ep, IBV_WR_SEND, .id = 1);
	set_state(ep->qp, IBV_QPS_RESET);
	ep->remote.lid = 7;
	ep->local.psn += row->psn_step;
	bring_up(ep, IBV_QPS_RTS);
	post_send(ep, IBV_WR_SEND, .id = 2);
	continue_peer();
	expect_wc(ep->cq, 2, IBV_WC_RETRY_EXC_ERR);
}
