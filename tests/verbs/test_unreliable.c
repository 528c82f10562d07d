// SPDX-License-Identifier: BSD-2-Clause
/* UC and UD: addressing, the GRH, and messages that are dropped without a word. */
#include "support/harness.h"

#include <arpa/inet.h>
#include <netinet/ip.h>

static const struct {
	const char *name;
	enum ibv_qp_type type;
} types[] = { { "UC", IBV_QPT_UC }, { "UD", IBV_QPT_UD } };

/* Returns once the partner has dealt with all that was sent, shown by RC on the same link. */
static void settle(struct endpoint *reliable)
{
	if (!is_peer())
		complete_send(reliable, IBV_WC_SUCCESS, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8);
	barrier();
}

TEST_EACH(a_message_that_finds_no_receive_is_dropped, types)
{
	struct endpoint *ep = connected_pair(.type = row->type);
	struct endpoint *reliable = connected_endpoint();

	if (!is_peer())
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND_WITH_IMM, .imm = 1, .length = 100);
	settle(reliable);
	post_recv(ep, .length = 200);
	barrier();
	if (is_peer())
		assert_int_equal(expect_wc(ep->cq, 0, IBV_WC_SUCCESS).imm_data, 2);
	else
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND_WITH_IMM, .imm = 2, .length = 100);
}

/* Polling keeps the device's thread asleep, so the message is still in the ring at the post. */
TEST_EACH(a_message_that_finds_an_empty_srq_is_dropped, types)
{
	struct ibv_pd *pd = owned(ibv_alloc_pd(open_context()));
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 4, .max_sge = 1 } };
	struct endpoint *from = open_endpoint(.type = row->type, .pd = pd);
	struct endpoint *to =
		open_endpoint(.type = row->type, .pd = pd, .srq = owned(ibv_create_srq(pd, &attr)));
	struct ibv_wc wc;

	connect_locally(from, to);
	for (uint32_t round = 1; round <= 20; round++) {
		for (int i = 0; i < 2000; i++)
			assert_int_equal(ibv_poll_cq(to->cq, 1, &wc), 0);
		post_send(from, IBV_WR_SEND_WITH_IMM, .imm = 0, .unsignaled = true);
		post_recv(to, .length = 100);
		complete_send(from, IBV_WC_SUCCESS, IBV_WR_SEND_WITH_IMM, .imm = round);
		assert_int_equal(expect_wc(to->cq, 0, IBV_WC_SUCCESS).imm_data, round);
	}
}

TEST_EACH(sending_to_nobody_succeeds, types)
{
	struct endpoint *ep = open_endpoint(.type = row->type);

	ep->remote = ep->local;
	ep->remote.qpn = 0xfffff0;
	bring_up(ep, IBV_QPS_RTS);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 8);
	assert_int_equal(state_of(ep->qp), IBV_QPS_RTS);
}

TEST_EACH(a_stopped_receiver_does_not_block_the_sender, types)
{
	struct endpoint *ep = connected_pair(.type = row->type);

	if (is_peer())
		return;
	stop_peer();
	for (int i = 0; i < 4000; i++)
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 1024);
	continue_peer();
}

TEST_EACH(a_message_outlives_its_sender, types)
{
	struct endpoint *ep = connected_pair(.type = row->type);

	post_recv(ep, .offset = 100, .length = 200);
	barrier();
	if (is_peer()) {
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 100);
		_exit(0);
	}
	await_peer_exit();
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
}

TEST_EACH(a_local_error_stops_only_the_send_queue, types)
{
	struct endpoint *ep = connected_pair(.type = row->type);

	post_recv(ep, .id = 5, .length = 100);
	if (is_peer()) {
		barrier();
		post_send(ep, IBV_WR_SEND, .unsignaled = true);
		expect_wc(ep->cq, 5, IBV_WC_SUCCESS);
		return;
	}
	complete_send(ep, IBV_WC_LOC_PROT_ERR, IBV_WR_SEND, .length = 8, .lkey = BAD_KEY);
	complete_send(ep, IBV_WC_WR_FLUSH_ERR, IBV_WR_SEND);
	assert_int_equal(state_of(ep->qp), IBV_QPS_SQE);
	barrier();
	expect_wc(ep->cq, 5, IBV_WC_SUCCESS);
	set_state(ep->qp, IBV_QPS_RTS);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
}

TEST(a_uc_write_with_a_bad_key_is_dropped, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair(.type = IBV_QPT_UC);

	if (is_peer()) {
		await_true(peek_byte(ep->buf + 8));
		assert_zero(ep->buf, 8);
		assert_int_equal(state_of(ep->qp), IBV_QPS_RTS);
		return;
	}
	fill_pattern(ep->buf, 8, 1);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8, .rkey = BAD_KEY);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 1, .remote_offset = 8);
}

TEST(a_datagram_with_the_wrong_qkey_is_dropped)
{
	struct endpoint *ep = connected_pair(.type = IBV_QPT_UD);

	post_recv(ep, .length = 100);
	barrier();
	post_send(ep, IBV_WR_SEND_WITH_IMM, .imm = 1, .qkey = QKEY + 1, .unsignaled = true);
	/* The top bit stands for the sending QP's own Q_Key. */
	post_send(ep, IBV_WR_SEND_WITH_IMM, .imm = 2, .qkey = 0x80000000, .unsignaled = true);
	assert_int_equal(expect_wc(ep->cq, 0, IBV_WC_SUCCESS).imm_data, 2);
}

TEST(a_datagram_is_at_most_one_mtu, ALSO_ETHERNET)
{
	struct endpoint *ep = connected_pair(.type = IBV_QPT_UD);
	struct ibv_port_attr port;

	assert_ok(ibv_query_port(ep->context, PORT, &port));

	uint32_t mtu = 128 << port.active_mtu;

	post_recv(ep, .length = 3 * mtu);
	barrier();
	if (is_peer()) {
		assert_int_equal(expect_wc(ep->cq, 0, IBV_WC_SUCCESS).byte_len, GRH_SIZE + mtu);
		return;
	}
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = mtu);
	complete_send(ep, IBV_WC_LOC_LEN_ERR, IBV_WR_SEND, .length = mtu + 1);
}

TEST(a_ud_receive_needs_room_for_the_grh)
{
	struct endpoint *ep = connected_pair(.type = IBV_QPT_UD);

	post_recv(ep, .length = 100 + GRH_SIZE - 1);
	barrier();
	if (is_peer()) {
		expect_wc(ep->cq, 0, IBV_WC_LOC_LEN_ERR);
		assert_zero(ep->buf + 100 + GRH_SIZE - 1, 100);
	} else {
		fill_pattern(ep->buf, 100, 1);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 100);
	}
}

TEST(a_datagram_needs_an_address_handle)
{
	struct endpoint *ep = connected_pair(.type = IBV_QPT_UD);

	ep->ah = NULL;
	assert_int_equal(try_send(ep, IBV_WR_SEND), EINVAL);
}

static const struct route {
	const char *name, *link_layer;
	bool global;
	int gid_index;
} routes[] = {
	{ "by LID", "infiniband", false, 0 },	     { "by GID", "infiniband", true, 0 },
	{ "by IPv6, RoCE v1", "ethernet", true, 0 }, { "by IPv6", "ethernet", true, 1 },
	{ "by IPv4, RoCE v1", "ethernet", true, 2 }, { "by IPv4", "ethernet", true, 3 },
};

/* Each side sends 100 bytes to the other along the route, and returns what it received. */
static struct ibv_wc swap_datagrams(struct endpoint *ep, const struct route *route)
{
	struct ibv_ah_attr path = path_to_remote(ep);

	assert_ok(ibv_query_gid(ep->context, PORT, route->gid_index, &ep->local.gid));
	path.grh.dgid = ep->local.gid;
	path.grh.sgid_index = route->gid_index;
	path.grh.traffic_class = 0x28;
	ep->ah = owned(ibv_create_ah(ep->pd, &path));
	post_recv(ep, .id = 1, .length = 200);
	post_recv(ep, .id = 2, .offset = 200, .length = 200);
	barrier();
	post_send(ep, IBV_WR_SEND, .offset = 1000, .length = 100, .unsignaled = true);
	return expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
}

TEST_EACH(the_receiver_learns_who_sent, routes)
{
	setenv("VERBATIM_LINK_LAYER", row->link_layer, 1);

	struct endpoint *ep = connected_pair(.type = IBV_QPT_UD, .global = row->global);
	struct ibv_wc wc = swap_datagrams(ep, row);
	const struct ibv_grh *grh = (struct ibv_grh *)ep->buf;
	const struct iphdr *ipv4 = (struct iphdr *)(ep->buf + GRH_SIZE) - 1;

	assert_int_equal(wc.src_qp, ep->remote.qpn);
	assert_int_equal(wc.slid, ep->remote.lid);
	assert_int_equal(wc.pkey_index, 0);
	assert_int_equal(!!(wc.wc_flags & IBV_WC_GRH), row->global);
	if (row->gid_index == 3) {
		assert_int_equal(ipv4->version, 4);
		assert_int_equal(ipv4->tos, 0x28);
		assert_int_equal(ipv4->protocol, IPPROTO_UDP);
		assert_int_equal(ipv4->saddr, inet_addr("127.2.0.1"));
		assert_int_equal(ipv4->daddr, inet_addr("127.2.0.1"));
	} else if (row->global) {
		assert_int_equal(be32toh(grh->version_tclass_flow) >> 20, 0x628);
		assert_memory_equal(&grh->sgid, &ep->local.gid, sizeof(grh->sgid));
		assert_memory_equal(&grh->dgid, &ep->local.gid, sizeof(grh->dgid));
	}
}

TEST_EACH(a_completion_gives_the_way_back, routes)
{
	setenv("VERBATIM_LINK_LAYER", row->link_layer, 1);

	struct endpoint *ep = connected_pair(.type = IBV_QPT_UD, .global = row->global);
	struct ibv_wc wc = swap_datagrams(ep, row);
	struct ibv_grh *grh = (struct ibv_grh *)ep->buf;
	struct ibv_ah_attr path;

	assert_ok(ibv_init_ah_from_wc(ep->context, PORT, &wc, grh, &path));
	assert_int_equal(path.is_global, row->global);
	if (row->global)
		assert_int_equal(path.grh.sgid_index, row->gid_index);
	ep->ah = owned(ibv_create_ah_from_wc(ep->pd, &wc, grh, PORT));
	post_send(ep, IBV_WR_SEND, .unsignaled = true);
	expect_wc(ep->cq, 2, IBV_WC_SUCCESS);
}

TEST(a_way_back_without_a_grh_is_no_address_on_ethernet)
{
	struct ibv_wc wc = { .slid = 5, .sl = 3 };
	struct ibv_ah_attr path;
	struct ibv_pd *pd;

	setenv("VERBATIM_LINK_LAYER", "ethernet", 1);
	pd = owned(ibv_alloc_pd(open_context()));
	assert_ok(ibv_init_ah_from_wc(pd->context, PORT, &wc, NULL, &path));
	assert_true(!path.is_global && path.dlid == 5 && path.sl == 3 && path.port_num == PORT);
	assert_refused(ibv_create_ah_from_wc(pd, &wc, NULL, PORT), EINVAL);
}

TEST(an_address_handle_is_checked)
{
	struct ibv_pd *pd = open_endpoint()->pd;
	struct ibv_ah_attr path = { .dlid = 1, .port_num = 2 };

	assert_refused(ibv_create_ah(pd, &path), EINVAL);
	path = (struct ibv_ah_attr){ .dlid = 1, .port_num = PORT, .is_global = 1 };
	path.grh.sgid_index = 255;
	assert_refused(ibv_create_ah(pd, &path), EINVAL);
}

TEST(one_ud_qp_serves_many_processes)
{
	enum {
		CLIENTS = 4
	};

	start_peers(CLIENTS);

	struct endpoint *ep = open_endpoint(.type = IBV_QPT_UD);

	ep->remote = ep->local;
	bring_up(ep, IBV_QPS_RTS);
	for (size_t i = 0; i < CLIENTS; i++)
		post_recv(ep, .offset = 100 * i, .length = 100);
	if (is_peer()) {
		hear(ep->remote);
		post_send(ep, IBV_WR_SEND_WITH_IMM, .imm = my_rank(), .unsignaled = true);
		assert_int_equal(expect_wc(ep->cq, 0, IBV_WC_SUCCESS).imm_data, my_rank());
		return;
	}
	for (int rank = 1; rank <= CLIENTS; rank++) {
		talk_to(rank);
		tell(ep->local);
	}
	for (int i = 0; i < CLIENTS; i++) {
		struct ibv_wc wc = expect_wc(ep->cq, 0, IBV_WC_SUCCESS);

		ep->remote.qpn = wc.src_qp;
		post_send(ep, IBV_WR_SEND_WITH_IMM, .imm = wc.imm_data, .unsignaled = true);
	}
}
