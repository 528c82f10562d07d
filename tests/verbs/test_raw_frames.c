// SPDX-License-Identifier: BSD-2-Clause
/* Raw packet QPs, the flows that steer frames to them, and RSS. */
#include "raw_frames.h"
#include "support/harness.h"
#include "support/raw.h"

struct rule {
	struct ibv_flow_attr attr;
	/* Not a struct ibv_flow_spec, whose alignment would leave a gap. */
	union {
		struct ibv_flow_spec_eth eth;
		struct ibv_flow_spec_ipv4 ipv4;
		struct ibv_flow_spec_ipv4_ext ipv4_ext;
		struct ibv_flow_spec_tcp_udp tcp_udp;
	} spec;
};

#define RULE(kind, type, ...)                                                     \
	{                                                                         \
		{ .size = sizeof(struct rule), .num_of_specs = 1, .port = PORT }, \
		{                                                                 \
			.kind = {                                                 \
				IBV_FLOW_SPEC_##type,                             \
				sizeof(((struct ibv_flow_spec *)0)->kind),        \
				__VA_ARGS__                                       \
			}                                                         \
		}                                                                 \
	}

static int destruct_wq(void *wq)
{
	return ibv_destroy_wq(wq);
}

static int destruct_table(void *table)
{
	return ibv_destroy_rwq_ind_table(table);
}

static struct ibv_flow *add_flow(struct ibv_qp *qp, struct rule rule)
{
	return own_flow(ibv_create_flow(qp, &rule.attr));
}

static struct rule port_rule(uint16_t port, uint16_t priority, uint32_t flags)
{
	struct rule rule = RULE(tcp_udp, UDP, .val.dst_port = htons(port), .mask.dst_port = 0xffff);

	rule.attr.priority = priority;
	rule.attr.flags = flags;
	return rule;
}

static const struct {
	const char *name;
	struct rule rule;
	size_t telling_byte; /* of the frame: with this one changed, it must not match */
} matches[] = {
	{ "mac",
	  RULE(eth, ETH, .val.dst_mac = DESTINATION_MAC,
	       .mask.dst_mac = "\xff\xff\xff\xff\xff\xff"),
	  5 },
	{ "tos", RULE(ipv4_ext, IPV4_EXT, .mask.tos = 0xff), offsetof(struct frame, ip.tos) },
	{ "any_ipv4", RULE(ipv4, IPV4, .val = { 0 }), offsetof(struct frame, eth.ether_type) },
	{ "any_udp", RULE(tcp_udp, UDP, .val = { 0 }), offsetof(struct frame, ip.protocol) },
};

TEST_EACH(a_flow_takes_only_matching_frames_from_another_process, matches)
{
	const struct frame good = udp_frame(DESTINATION_PORT);
	struct frame other = good;
	struct endpoint *ep;

	start_peer();
	ep = raw_endpoint();
	if (!is_peer())
		add_flow(ep->qp, row->rule);
	barrier();
	if (is_peer()) {
		((uint8_t *)&other)[row->telling_byte] ^= 0x10;
		send_frame(ep, other);
		send_frame(ep, good);
	} else {
		expect_frame(ep, good);
		expect_no_wc(ep->cq);
	}
}

TEST(the_first_flow_traps_a_frame_unless_told_not_to)
{
	struct endpoint *sender = raw_endpoint(), *first = raw_endpoint(), *second = raw_endpoint();
	struct ibv_flow *trap = add_flow(first->qp, port_rule(7, 0, 0));

	add_flow(second->qp, port_rule(7, 1, 0));
	send_frame(sender, udp_frame(7));
	expect_frame(first, udp_frame(7));
	expect_no_wc(second->cq);
	assert_int_equal(ibv_destroy_qp(first->qp), EBUSY);

	destroy(trap);
	add_flow(first->qp, port_rule(7, 0, IBV_FLOW_ATTR_FLAGS_DONT_TRAP));
	send_frame(sender, udp_frame(7));
	expect_frame(first, udp_frame(7));
	expect_frame(second, udp_frame(7));
}

enum {
	RANDOM_FLOWS = 24,
	TAKERS = 4
};

struct random_flow {
	struct ibv_flow *flow;
	struct rule rule;
	int taker;
};

static bool takes(const struct random_flow *flow, uint16_t port, int last_priority)
{
	const struct ibv_flow_spec_tcp_udp *spec = &flow->rule.spec.tcp_udp;

	return flow->flow && flow->rule.attr.priority <= last_priority &&
	       !((htons(port) ^ spec->val.dst_port) & spec->mask.dst_port);
}

static void expect_steering(const struct random_flow *flows, struct endpoint **takers,
			    uint16_t port)
{
	int last_priority = UINT16_MAX;

	for (const struct random_flow *flow = flows; flow < flows + RANDOM_FLOWS; flow++)
		if (takes(flow, port, last_priority) && !flow->rule.attr.flags)
			last_priority = flow->rule.attr.priority;
	for (const struct random_flow *flow = flows; flow < flows + RANDOM_FLOWS; flow++) {
		if (takes(flow, port, last_priority)) {
			expect_frame(takers[flow->taker], udp_frame(port));
			post_recv(takers[flow->taker], .id = 1, .length = KIB);
		}
	}
	for (int i = 0; i < TAKERS; i++)
		assert_int_equal(ibv_poll_cq(takers[i]->cq, 1, &(struct ibv_wc){ 0 }), 0);
}

TEST(priorities_hold_among_flows_of_many_masks)
{
	struct endpoint *sender = raw_endpoint(), *takers[TAKERS];
	struct random_flow flows[RANDOM_FLOWS] = { 0 };
	struct random random = random_stream(0);

	for (int i = 0; i < TAKERS; i++) {
		takers[i] = raw_endpoint();
		for (int k = 0; k < RANDOM_FLOWS; k++)
			post_recv(takers[i], .id = 1, .length = KIB);
	}
	for (int step = 0; step < 2000; step++) {
		struct random_flow *flow = &flows[random_between(&random, 0, RANDOM_FLOWS - 1)];
		const uint16_t port = random_between(&random, 0, 7);
		const uint16_t priority = random_between(&random, 0, 5);
		const bool traps = !random_between(&random, 0, 2);

		if (flow->flow)
			destroy(flow->flow);
		flow->rule = port_rule(port, priority, traps ? 0 : IBV_FLOW_ATTR_FLAGS_DONT_TRAP);
		flow->rule.spec.tcp_udp.mask.dst_port = htons(random_between(&random, 0, 4));
		flow->taker = (int)random_between(&random, 0, TAKERS - 1);
		flow->flow = step % 3 ? add_flow(takers[flow->taker]->qp, flow->rule) : NULL;
		send_frame(sender, udp_frame(step % 8));
		expect_steering(flows, takers, step % 8);
	}
}

TEST(a_sniffer_sees_all_and_a_default_the_rest)
{
	struct endpoint *sender = raw_endpoint(), *sniffer = raw_endpoint(), *rest = raw_endpoint();
	struct endpoint *taker = raw_endpoint();

	add_flow(sniffer->qp,
		 (struct rule){ .attr = { .type = IBV_FLOW_ATTR_SNIFFER, .port = PORT } });
	add_flow(rest->qp,
		 (struct rule){ .attr = { .type = IBV_FLOW_ATTR_ALL_DEFAULT, .port = PORT } });
	add_flow(taker->qp, port_rule(7, 0, 0));
	for (uint16_t port = 7; port <= 8; port++) {
		send_frame(sender, udp_frame(port));
		expect_frame(sniffer, udp_frame(port));
		expect_frame(port == 7 ? taker : rest, udp_frame(port));
	}
	expect_no_wc(rest->cq);
}

TEST(bad_flows_are_refused)
{
	struct endpoint *ep = raw_endpoint();
	struct rule rule = port_rule(7, 0, 0), late = port_rule(7, 16, 0);
	struct rule ttl = RULE(ipv4_ext, IPV4_EXT, .val.ttl = 64, .mask.ttl = 0xff);

	assert_refused(ibv_create_flow(open_endpoint()->qp, &rule.attr), EOPNOTSUPP);
	/* mlx5/fs.c: LAST_IPV4_FIELD and MLX5_IB_FLOW_LAST_PRIO */
	assert_refused(ibv_create_flow(ep->qp, &ttl.attr), EOPNOTSUPP);
	assert_refused(ibv_create_flow(ep->qp, &late.attr), ENOMEM);
	rule.spec.tcp_udp.size = 4;
	assert_refused(ibv_create_flow(ep->qp, &rule.attr), EINVAL);
}

static const struct {
	const char *name;
	uint64_t fields;
	uint32_t hash;
} hashes[] = {
	{ "addresses", IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4, HASH_OF_ADDRESSES },
	{ "ports_too",
	  IBV_RX_HASH_SRC_IPV4 | IBV_RX_HASH_DST_IPV4 | IBV_RX_HASH_SRC_PORT_UDP |
		  IBV_RX_HASH_DST_PORT_UDP,
	  HASH_WITH_PORTS },
};

static struct ibv_wq *ready_wq(struct endpoint *ep, uint64_t id)
{
	struct ibv_wq_init_attr init = { .max_wr = 2, .max_sge = 1, .pd = ep->pd, .cq = ep->cq };
	struct ibv_wq *wq =
		own_with(ibv_create_wq(ep->context, &init), destruct_wq, "ibv_create_wq");
	struct ibv_wq_attr attr = { .attr_mask = IBV_WQ_ATTR_STATE, .wq_state = IBV_WQS_RDY };
	struct ibv_sge sge = sge_at(ep, 0, KIB);
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 }, *bad;

	assert_ok(ibv_modify_wq(wq, &attr));
	assert_int_equal(wq->state, IBV_WQS_RDY);
	assert_ok(ibv_post_wq_recv(wq, &wr, &bad));
	return wq;
}

TEST_EACH(rss_picks_the_queue_by_the_toeplitz_hash, hashes)
{
	struct endpoint *sender = raw_endpoint(), *ep = raw_endpoint();
	struct ibv_wq *queues[32];
	struct ibv_rwq_ind_table_init_attr table = { .log_ind_tbl_size = 5, .ind_tbl = queues };
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_RAW_PACKET,
		.comp_mask =
			IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
		.pd = ep->pd,
		.rx_hash_conf = { IBV_RX_HASH_FUNC_TOEPLITZ, 39, (uint8_t[]){ RSS_KEY },
				  row->fields },
	};
	const uint32_t chosen = row->hash % ARRAY_SIZE(queues);

	for (size_t i = 0; i < ARRAY_SIZE(queues); i++)
		queues[i] = ready_wq(ep, i);
	attr.rwq_ind_tbl =
		own_with(ibv_create_rwq_ind_table(ep->context, &table), destruct_table, "table");
	assert_refused(ibv_create_qp_ex(ep->context, &attr), EINVAL);
	attr.rx_hash_conf.rx_hash_key_len = 40;
	add_flow(owned(ibv_create_qp_ex(ep->context, &attr)), port_rule(DESTINATION_PORT, 0, 0));
	assert_int_equal(ibv_destroy_wq(queues[0]), EBUSY);
	assert_int_equal(ibv_destroy_rwq_ind_table(attr.rwq_ind_tbl), EBUSY);

	send_frame(sender, udp_frame(DESTINATION_PORT));
	assert_int_equal(expect_wc(ep->cq, chosen, IBV_WC_SUCCESS).qp_num, queues[chosen]->wq_num);
}

TEST(infiniband_has_no_raw_packet_qps)
{
	struct endpoint *ep = open_endpoint();
	struct ibv_qp_init_attr attr = {
		NULL, ep->cq, ep->cq, NULL, ep->cap, IBV_QPT_RAW_PACKET, 0
	};

	assert_refused(ibv_create_qp(ep->pd, &attr), EOPNOTSUPP);
}
