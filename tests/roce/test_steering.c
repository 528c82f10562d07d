// SPDX-License-Identifier: BSD-2-Clause
/*
 * Each kind of packet finds its process while all others of the address are stopped. Rank 0 is
 * one host, and the last rank is the process that runs on the other.
 */
#include "support/harness.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>

enum {
	RUNNING = MAX_RANKS - 1,
	SERVICE = 7471
};

/* Returns whether this process goes on with the test. */
static bool stop_the_others(void)
{
	setenv("TEST_APART", "1", 1);
	start_peers(RUNNING);
	for (int rank = 1; rank < RUNNING; rank++) {
		if (my_rank() == rank) {
			open_context();
			barrier();
			return false;
		}
		if (!is_peer()) {
			talk_to(rank);
			barrier();
			stop_peer();
		}
	}
	talk_to(is_peer() ? 0 : RUNNING);
	barrier();
	return true;
}

static void continue_the_others(void)
{
	barrier();
	for (int rank = 1; !is_peer() && rank < RUNNING; rank++) {
		talk_to(rank);
		continue_peer();
	}
}

static void send_one(struct endpoint *ep)
{
	if (is_peer())
		post_recv(ep, .length = 256);
	barrier();
	if (!is_peer())
		post_send(ep, IBV_WR_SEND, .length = 64);
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
}

static const struct {
	const char *name;
	enum ibv_qp_type type;
	int earlier_qps;
} kinds[] = {
	{ "RC", IBV_QPT_RC },
	{ "RC, in a later block of numbers", IBV_QPT_RC, 256 },
	{ "UC", IBV_QPT_UC },
	{ "UD", IBV_QPT_UD },
};

TEST_EACH(a_message_finds_its_qp, kinds)
{
	struct endpoint *first;

	if (!stop_the_others())
		return;
	first = open_endpoint();
	for (int i = 0; i < row->earlier_qps; i++)
		open_endpoint(.pd = first->pd, .cq = first->cq, .size = 64, .depth = 1);
	send_one(connected_endpoint(.type = row->type));
	continue_the_others();
}

TEST(an_xrc_request_finds_its_srq)
{
	struct ibv_srq_init_attr_ex srq = {
		.attr = { 1, 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
	};
	struct endpoint *ep;

	if (!stop_the_others())
		return;
	ep = open_endpoint(.type = is_peer() ? IBV_QPT_RC : IBV_QPT_XRC_SEND);
	if (is_peer()) {
		srq.pd = ep->pd;
		srq.cq = ep->cq;
		srq.xrcd = owned(ibv_open_xrcd(
			ep->context,
			&(struct ibv_xrcd_init_attr){
				IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT }));
		ep->options.srq = owned(ibv_create_srq_ex(ep->context, &srq));
		assert_ok(ibv_get_srq_num(ep->options.srq, &ep->local.srqn));
		ep->options.type = IBV_QPT_XRC_RECV;
		ep->qp = owned(ibv_create_qp_ex(
			ep->context,
			&(struct ibv_qp_init_attr_ex){ .qp_type = IBV_QPT_XRC_RECV,
						       .comp_mask = IBV_QP_INIT_ATTR_XRCD,
						       .xrcd = srq.xrcd }));
		ep->local.qpn = ep->qp->qp_num;
	}
	send_one(connect_endpoint(ep));
	continue_the_others();
}

static const struct {
	const char *name;
	enum ibv_qp_type type;
	enum rdma_port_space space;
	bool listens;
} connections[] = {
	{ "a listener", IBV_QPT_RC, RDMA_PS_TCP, true },
	{ "a requester", IBV_QPT_RC, RDMA_PS_TCP, false },
	{ "a datagram service", IBV_QPT_UD, RDMA_PS_UDP, true },
	{ "its client", IBV_QPT_UD, RDMA_PS_UDP, false },
};

TEST_EACH(the_connection_manager_finds, connections)
{
	struct sockaddr_in server = { AF_INET, htons(SERVICE) };
	struct ibv_qp_init_attr init = { .cap = { 1, 1, 1, 1 }, .qp_type = row->type };
	struct rdma_addrinfo info = { .ai_qp_type = row->type, .ai_port_space = row->space };
	struct rdma_cm_id *id, *accepted = NULL;
	const pid_t test = getpid();

	if (!stop_the_others())
		return;
	inet_pton(AF_INET, loopback_address(test, row->listens), &server.sin_addr);
	if (is_peer() == row->listens) {
		info.ai_flags = RAI_PASSIVE;
		info.ai_src_addr = (struct sockaddr *)&server;
		assert_ok(rdma_create_ep(&id, &info, NULL, &init));
		assert_ok(rdma_listen(id, 1));
		barrier();
		assert_ok(rdma_get_request(id, &accepted));
		assert_ok(rdma_accept(accepted, NULL));
	} else {
		info.ai_dst_addr = (struct sockaddr *)&server;
		barrier();
		assert_ok(rdma_create_ep(&id, &info, NULL, &init));
		assert_ok(rdma_connect(id, NULL));
	}
	continue_the_others();
	if (accepted)
		rdma_destroy_ep(accepted);
	rdma_destroy_ep(id);
}
