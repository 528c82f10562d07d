// SPDX-License-Identifier: BSD-2-Clause
/* Checks who reaches whom. */
#include "cluster.h"

void check_unreachable(struct endpoint *ep, const char *reason)
{
	memset(ep->buf, !is_peer(), 8);
	meet_partner();
	if (!is_peer()) {
		capture_stderr();
		complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE, .length = 8);
		check_contains(captured_stderr(), reason);
	}
	meet_partner();
	if (is_peer())
		check_zero(ep->buf, 8);
}

void check_datagram(struct endpoint *ep, int from, bool arrives)
{
	if (my_rank() != from)
		post_recv(ep, .id = 1, .length = GRH_SIZE + 8);
	meet_partner();
	if (my_rank() == from)
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .offset = 100, .length = 8);
	meet_partner();
	if (my_rank() != from && arrives)
		await_wc_with(ep->cq, 1, IBV_WC_SUCCESS);
	else
		watch_no_wc(ep->cq);
	meet_partner();
}
