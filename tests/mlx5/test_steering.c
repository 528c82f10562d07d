// SPDX-License-Identifier: BSD-2-Clause
/* Software steering's actions on frames, and what the tokens allow on RDMA's packets. */
#include "flows.h"
#include "support/raw.h"
#include "tokens.h"
#include "verbs/raw_frames.h"

#define DESTRUCTOR(kind)                                   \
	static int destroy_##kind(void *object)            \
	{                                                  \
		return mlx5dv_dr_##kind##_destroy(object); \
	}
DESTRUCTOR(domain)
DESTRUCTOR(table)
DESTRUCTOR(matcher)
DESTRUCTOR(rule)
DESTRUCTOR(action)
#define create(kind, ...) own_with(mlx5dv_dr_##kind##_create(__VA_ARGS__), destroy_##kind, #kind)
#define action(kind, ...) \
	own_with(mlx5dv_dr_action_create_##kind(__VA_ARGS__), destroy_action, #kind)

struct pipeline {
	struct endpoint *ep;
	struct mlx5dv_dr_domain *domain;
	struct mlx5dv_dr_table *table; /* of level 1, to which the root sends all */
};

static struct pipeline open_pipeline(enum mlx5dv_dr_domain_type type)
{
	struct pipeline pipeline = { raw_endpoint() };
	struct mlx5dv_dr_matcher *all;

	pipeline.domain = create(domain, pipeline.ep->context, type);
	pipeline.table = create(table, pipeline.domain, 1);
	all = create(matcher, create(table, pipeline.domain, 0), 0, 0, NO_MATCH);
	struct mlx5dv_dr_action *jump = action(dest_table, pipeline.table);

	create(rule, all, NO_MATCH, 1, &jump);
	return pipeline;
}

static struct match port_match(size_t at, uint16_t port)
{
	struct match match = { MATCH_BYTES };

	set(match.bytes + at, match_udp_dport, port);
	return match;
}

/* For UDP to @port, in the headers that begin @at. */
static void add_rule(const struct pipeline *pipeline, uint16_t priority, size_t at, uint16_t port,
		     size_t count, struct mlx5dv_dr_action **actions)
{
	struct match mask = port_match(at, 0xffff), value = port_match(at, port);
	struct mlx5dv_dr_matcher *matcher = create(matcher, pipeline->table, priority,
						   at ? MATCH_INNER : MATCH_OUTER, (void *)&mask);

	create(rule, matcher, (void *)&value, count, actions);
}

#define take(pipeline, port, ...)                                         \
	do {                                                              \
		struct mlx5dv_dr_action *list_[] = { __VA_ARGS__ };       \
		add_rule(pipeline, 0, 0, port, ARRAY_SIZE(list_), list_); \
	} while (0)

TEST(the_first_matcher_decides_and_counts)
{
	struct pipeline rx = open_pipeline(MLX5DV_DR_DOMAIN_TYPE_NIC_RX);
	struct endpoint *sender = raw_endpoint();
	const struct counter dropped = make_counter(rx.ep->context);
	struct mlx5dv_dr_action *to_qp = action(dest_ibv_qp, rx.ep->qp);

	add_rule(&rx, 1, 0, 7, 1, &to_qp);
	add_rule(&rx, 1, 0, 8, 1, &to_qp);
	take(&rx, 7, action(flow_counter, dropped.object, 0), action(drop));
	for (uint16_t port = 6; port <= 8; port++)
		send_frame(sender, udp_frame(port));
	expect_frame(rx.ep, udp_frame(8));
	assert_int_equal(packets_in(dropped), 1);
}

TEST(a_header_that_is_modified_keeps_its_checksums_right)
{
	/* set_action_in: SET, OUT_UDP_DPORT, 16 bits. Then ADD, OUT_IP_TTL. */
	__be64 commands[] = { htobe64(0x100c001000000009), htobe64(0x200a0000000000ff) };
	struct pipeline rx = open_pipeline(MLX5DV_DR_DOMAIN_TYPE_NIC_RX);
	struct endpoint *sender = raw_endpoint();
	struct frame *sent = (void *)(sender->buf + KIB), *got = (void *)rx.ep->buf;

	take(&rx, 7, action(modify_header, rx.domain, 0, sizeof(commands), commands),
	     action(dest_ibv_qp, rx.ep->qp));
	*sent = udp_frame(7);
	sent->udp.len = htons(30);
	complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND, .offset = KIB, .length = sizeof(*sent),
		      .flags = IBV_SEND_IP_CSUM);
	expect_wc(rx.ep->cq, 1, IBV_WC_SUCCESS);
	assert_int_equal(ntohs(got->udp.dest), 9);
	assert_int_equal(got->ip.ttl, 63);
	assert_true(has_good_checksums(rx.ep->buf + ETH_HLEN));
}

TEST(a_tag_is_pushed_on_the_way_out_and_popped_on_the_way_in)
{
	struct pipeline tx = open_pipeline(MLX5DV_DR_DOMAIN_TYPE_NIC_TX);
	struct pipeline rx = open_pipeline(MLX5DV_DR_DOMAIN_TYPE_NIC_RX);
	struct endpoint *wire = sniffer();
	const struct frame frame = udp_frame(7);
	uint8_t tagged[sizeof(frame) + 4] = { [12] = 0x81, 0x00, 0x20, 0x05 };

	memcpy(tagged, &frame, 12);
	memcpy(tagged + 16, (const char *)&frame + 12, sizeof(frame) - 12);
	take(&tx, 7, action(push_vlan, tx.domain, htobe32(0x81002005)));
	take(&rx, 7, action(pop_vlan), action(dest_ibv_qp, rx.ep->qp));
	send_frame(tx.ep, frame);
	expect_raw(wire, tagged, sizeof(tagged));
	expect_frame(rx.ep, frame);
}

TEST(a_frame_goes_through_a_tunnel_and_is_matched_inside)
{
	enum {
		HEADER = offsetof(struct frame, payload) + 8
	};
	struct pipeline tx = open_pipeline(MLX5DV_DR_DOMAIN_TYPE_NIC_TX);
	struct pipeline rx = open_pipeline(MLX5DV_DR_DOMAIN_TYPE_NIC_RX);
	struct endpoint *wire = sniffer();
	struct frame vxlan = udp_frame(4789), *seen = (void *)wire->buf;
	struct mlx5dv_dr_action *arrive[] = {
		action(packet_reformat, rx.domain, 0,
		       MLX5DV_FLOW_ACTION_PACKET_REFORMAT_TYPE_L2_TUNNEL_TO_L2, 0, NULL),
		action(dest_ibv_qp, rx.ep->qp)
	};

	memcpy(vxlan.payload, (uint8_t[]){ 8, 0, 0, 0, 0, 0, 42, 0 }, 8);
	take(&tx, 7,
	     action(packet_reformat, tx.domain, 0,
		    MLX5DV_FLOW_ACTION_PACKET_REFORMAT_TYPE_L2_TO_L2_TUNNEL, HEADER, &vxlan));
	add_rule(&rx, 0, INNER_HEADERS_AT, 7, 2, arrive);
	send_frame(tx.ep, udp_frame(7));
	assert_int_equal(expect_wc(wire->cq, 1, IBV_WC_SUCCESS).byte_len, HEADER + sizeof(vxlan));
	assert_int_equal(ntohs(seen->ip.tot_len), HEADER + sizeof(vxlan) - ETH_HLEN);
	assert_int_equal(ntohs(seen->udp.len), 16 + sizeof(vxlan));
	assert_int_equal(internet_checksum(wire->buf + ETH_HLEN, 20, 0), 0);
	expect_frame(rx.ep, udp_frame(7));
}

TEST(a_meter_colors_what_exceeds_its_rate_red)
{
	/* flow_meter_parameters: valid, and half a byte a second. */
	uint8_t parameters[0x20] = { 0x80, [10] = 31, [11] = 1 };
	struct pipeline rx = open_pipeline(MLX5DV_DR_DOMAIN_TYPE_NIC_RX);
	struct mlx5dv_dr_flow_meter_attr attr = { create(table, rx.domain, 2), 1, 2,
						  sizeof(parameters), parameters };
	struct match mask = { MATCH_BYTES }, red = mask;
	const struct counter reds = make_counter(rx.ep->context);
	struct mlx5dv_dr_action *count = action(flow_counter, reds.object, 0);
	struct endpoint *sender = raw_endpoint(), *wire = sniffer();

	set(mask.bytes, match_metadata_reg_c_2, 0xff);
	create(rule, create(matcher, attr.next_table, 0, MATCH_MISC2, (void *)&mask), (void *)&red,
	       1, &count);
	take(&rx, 7, action(flow_meter, &attr));
	for (int i = 0; i < 3; i++) {
		send_frame(sender, udp_frame(7));
		expect_frame(wire, udp_frame(7));
	}
	await_true(packets_in(reds) == 2);
}

TEST(steerings_calls_fail_on_demand)
{
	struct mlx5dv_dr_action *drop;

	setenv("VERBATIM_FAULT",
	       "call:name=mlx5dv_dr_action_create_*,errno=ENOMEM,nth=1;"
	       "call:name=mlx5dv_dr_action_destroy,errno=EIO,nth=1",
	       1);
	raw_endpoint();
	assert_refused(mlx5dv_dr_action_create_drop(), ENOMEM);
	drop = action(drop);
	assert_int_equal(mlx5dv_dr_action_destroy(drop), EIO);
}

TEST(bad_masks_values_and_actions_are_refused)
{
	struct pipeline rx = open_pipeline(MLX5DV_DR_DOMAIN_TYPE_NIC_RX);
	struct match mask = port_match(0, 0xff), wider = port_match(0, 0x100), odd = mask;
	struct mlx5dv_dr_matcher *matcher =
		create(matcher, rx.table, 0, MATCH_OUTER, (void *)&mask);
	struct mlx5dv_dr_action *two_ends[] = { action(drop), action(dest_ibv_qp, rx.ep->qp) };

	set(odd.bytes, match_reserved, 1);
	assert_refused(mlx5dv_dr_matcher_create(rx.table, 0, MATCH_OUTER, (void *)&odd),
		       EOPNOTSUPP);
	assert_refused(mlx5dv_dr_rule_create(matcher, (void *)&wider, 1, two_ends), EINVAL);
	assert_refused(mlx5dv_dr_rule_create(matcher, (void *)&mask, 2, two_ends), EOPNOTSUPP);
	assert_int_equal(mlx5dv_dr_table_destroy(rx.table), EBUSY);
}

/* Of rdma-core 57: ft_type is RDMA_TRANSPORT_TX, and ib_port follows it. */
static struct mlx5dv_flow_matcher *transport_matcher(struct ibv_context *context)
{
	union {
		struct mlx5dv_flow_matcher_attr attr;
		uint32_t words[10];
	} newer = { { .match_mask = NO_MATCH, .comp_mask = 3, .ft_type = 6 } };

	newer.words[offsetof(struct mlx5dv_flow_matcher_attr, ft_type) / 4 + 1] = PORT;
	return mlx5dv_create_flow_matcher(context, &newer.attr);
}

TEST(only_a_token_opens_rdma_ctrl_and_the_transport_tables)
{
	struct ibv_context *plain = raw_endpoint()->context;
	struct mailbox rdma_ctrl = mailbox_of(CREATE_GENERAL_OBJECT, 0);

	set(rdma_ctrl.in, in_op_mod, 0x53);
	assert_null(try_create(plain, &rdma_ctrl));
	assert_refused(transport_matcher(plain), EOPNOTSUPP);
	must_create(open_with_token(LOCAL_TOKEN), &rdma_ctrl);
}

static const struct {
	const char *name;
	unsigned int action;
	enum ibv_wc_status status;
} verdicts[] = {
	{ "allow", ACTION_ALLOW, IBV_WC_SUCCESS },
	{ "drop", ACTION_DROP, IBV_WC_RETRY_EXC_ERR },
};

TEST_EACH(a_transport_table_steers_the_rdma_of_another_context, verdicts)
{
	struct ibv_context *context = (raw_endpoint(), open_with_token(LOCAL_TOKEN));
	struct endpoint *a = open_endpoint(.timeout = row->status ? 8 : 14), *b = open_endpoint();
	const struct counter counter = make_counter(context);
	struct mailbox table = table_command(TABLE_RDMA_TRANSPORT_TX), group, entry;
	struct mlx5dv_devx_obj *object = must_create(context, &table);

	group = group_command(TABLE_RDMA_TRANSPORT_TX, number_in(&table));
	must_create(context, &group);
	entry = entry_command(TABLE_RDMA_TRANSPORT_TX, number_in(&table), number_in(&group),
			      row->action, counter.id);
	must_create(context, &entry);
	connect_locally(a, b);
	lead_to(own_matcher(transport_matcher(context)), object);

	/* Four packets of the path's MTU. */
	memset(a->buf, 1, 4096);
	complete_send(a, row->status, IBV_WR_RDMA_WRITE, .length = 4096);
	assert_int_equal(b->buf[4095], !row->status);
	assert_true(packets_in(counter) >= 4);
}
