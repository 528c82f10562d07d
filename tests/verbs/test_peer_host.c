// SPDX-License-Identifier: BSD-2-Clause
/* A QP hears its peer's host alone, though a QP of its own host may have the peer's number. */
#include <arpa/inet.h>

#include "xrc.h"

static const struct {
	const char *name;
	enum ibv_qp_type type;
	enum ibv_wc_status status;
} types[] = {
	{ "RC", IBV_QPT_RC, IBV_WC_RETRY_EXC_ERR },
	{ "UC", IBV_QPT_UC, IBV_WC_SUCCESS },
	{ "XRC", IBV_QPT_XRC_SEND, IBV_WC_RETRY_EXC_ERR },
};

TEST_EACH(a_qp_that_is_connected_to_another_host_ignores_this_one, types)
{
	const pid_t test = getpid();

	start_peer();
	setenv("VERBATIM_ADDRESS", loopback_address(test, 0), 1);

	struct endpoint *ep =
		is_peer() && row->type == IBV_QPT_XRC_SEND
			? open_responder(owned(open_domain(open_context(), -1, O_CREAT)))
			: open_endpoint(.type = row->type, .timeout = 8);

	exchange_addresses(ep);
	if (is_peer())
		assert_true(inet_pton(AF_INET, loopback_address(test, 1), ep->remote.gid.raw + 12));
	bring_up(ep, IBV_QPS_RTS);
	barrier();
	if (!is_peer()) {
		/* Of one byte, and to a peer that sleeps, as the direct path likes it. */
		sleep_ms(QUIET_MS);
		ep->buf[0] = 1;
		complete_send(ep, row->status, IBV_WR_RDMA_WRITE, .length = 1);
		sleep_ms(QUIET_MS);
	}
	barrier();
	assert_true(!is_peer() || !peek_byte(ep->buf));
}
