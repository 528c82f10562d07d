// SPDX-License-Identifier: BSD-2-Clause
/* Raw packet QPs that are ready for frames. */
#include "raw.h"

#include "harness.h"

struct endpoint *make_ready(struct endpoint *ep)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = PORT };

	assert_ok(ibv_modify_qp(ep->qp, &attr, IBV_QP_STATE | IBV_QP_PORT));
	set_state(ep->qp, IBV_QPS_RTR);
	set_state(ep->qp, IBV_QPS_RTS);
	for (int i = 0; i < 4; i++)
		post_recv(ep, .id = 1, .length = KIB);
	return ep;
}

struct endpoint *raw_endpoint(void)
{
	setenv("VERBATIM_LINK_LAYER", "ethernet", 1);
	return make_ready(open_endpoint(.type = IBV_QPT_RAW_PACKET));
}

static int destruct_flow(void *flow)
{
	return ibv_destroy_flow(flow);
}

struct ibv_flow *own_flow(struct ibv_flow *flow)
{
	return own_with(flow, destruct_flow, "a flow");
}

struct endpoint *sniffer(void)
{
	struct ibv_flow_attr all = { .type = IBV_FLOW_ATTR_SNIFFER, .port = PORT };
	struct endpoint *ep = raw_endpoint();

	own_flow(ibv_create_flow(ep->qp, &all));
	return ep;
}

void send_raw(struct endpoint *ep, const void *frame, size_t length)
{
	memcpy(ep->buf + KIB, frame, length);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .offset = KIB, .length = length);
}

struct ibv_wc expect_raw(struct endpoint *ep, const void *frame, size_t length)
{
	const struct ibv_wc wc = expect_wc(ep->cq, 1, IBV_WC_SUCCESS);

	assert_int_equal(wc.byte_len, length);
	assert_memory_equal(ep->buf, frame, length);
	return wc;
}
