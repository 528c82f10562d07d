// SPDX-License-Identifier: BSD-2-Clause
/* What the device does to traffic on request: checksums, TSO, counting, pacing and moderation. */
#include <netinet/tcp.h>

#include "raw_frames.h"
#include "support/harness.h"
#include "support/raw.h"

TEST(checksums_are_filled_in_and_verified)
{
	struct endpoint *receiver = sniffer(), *sender = raw_endpoint();

	send_frame(sender, udp_frame(7));
	assert_false(expect_frame(receiver, udp_frame(7)).wc_flags & IBV_WC_IP_CSUM_OK);

	/* The sender leaves the length to its caller. */
	((struct frame *)(sender->buf + KIB))->udp.len = htons(30);
	complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND, .offset = KIB,
		      .length = sizeof(struct frame), .flags = IBV_SEND_IP_CSUM);
	assert_true(expect_wc(receiver->cq, 1, IBV_WC_SUCCESS).wc_flags & IBV_WC_IP_CSUM_OK);
	assert_true(has_good_checksums(receiver->buf + ETH_HLEN));
}

struct segment {
	struct ether_header eth;
	struct iphdr ip;
	struct tcphdr tcp;
} __attribute__((packed));

static void allow_tso(struct endpoint *ep)
{
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = ep->cq,
		.recv_cq = ep->cq,
		.cap = { 4, 4, 1, 1 },
		.qp_type = IBV_QPT_RAW_PACKET,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_MAX_TSO_HEADER,
		.pd = ep->pd,
		.max_tso_header = sizeof(struct segment),
	};

	ep->qp = owned(ibv_create_qp_ex(ep->context, &attr));
	make_ready(ep);
}

TEST(tso_cuts_a_message_into_numbered_segments)
{
	enum {
		MSS = 900,
		BYTES = 2 * MSS + 101
	};
	struct endpoint *receiver = raw_endpoint(), *sender = raw_endpoint();
	struct segment header = { udp_frame(0).eth,
				  udp_frame(0).ip,
				  { .seq = htonl(-1000), .doff = 5, .ack = 1, .psh = 1 } };
	struct ibv_sge sge = sge_at(sender, KIB, BYTES);
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_TSO,
				  .send_flags = IBV_SEND_SIGNALED | IBV_SEND_IP_CSUM,
				  .tso = { &header, sizeof(header), MSS } },
			   *bad;

	header.ip.protocol = IPPROTO_TCP;
	for (int i = 0; i < BYTES; i++)
		sender->buf[KIB + i] = i % 251;
	set_state(receiver->qp, IBV_QPS_RESET);
	assert_ok(ibv_modify_qp(receiver->qp,
				&(struct ibv_qp_attr){ IBV_QPS_INIT, .port_num = PORT },
				IBV_QP_STATE | IBV_QP_PORT));
	set_state(receiver->qp, IBV_QPS_RTR);
	for (size_t i = 0; i < 3; i++)
		post_recv(receiver, .id = i, .offset = i * KIB, .length = KIB);
	own_flow(ibv_create_flow(receiver->qp, &(struct ibv_flow_attr){ .port = PORT }));

	assert_int_equal(ibv_post_send(sender->qp, &wr, &bad), EINVAL);
	allow_tso(sender);
	assert_ok(ibv_post_send(sender->qp, &wr, &bad));
	assert_int_equal(expect_wc(sender->cq, 0, IBV_WC_SUCCESS).opcode, IBV_WC_TSO);
	for (size_t i = 0; i < 3; i++) {
		const struct segment *got = (void *)(receiver->buf + i * KIB);
		const size_t length = i < 2 ? MSS : 101;

		assert_int_equal(expect_wc(receiver->cq, i, IBV_WC_SUCCESS).byte_len,
				 sizeof(header) + length);
		assert_int_equal(ntohs(got->ip.tot_len), 40 + length);
		assert_int_equal(ntohs(got->ip.id), i);
		assert_int_equal(ntohl(got->tcp.seq), (uint32_t)(i * MSS - 1000));
		assert_int_equal(got->tcp.psh, i == 2);
		assert_memory_equal(got + 1, sender->buf + KIB + i * MSS, length);
		assert_true(has_good_checksums((const uint8_t *)got + ETH_HLEN));
	}
}

static int destruct_counters(void *counters)
{
	return ibv_destroy_counters(counters);
}

TEST(a_flow_counts_what_it_takes)
{
	struct endpoint *ep = raw_endpoint(), *sender = raw_endpoint();
	struct ibv_counters *counters =
		own_with(ibv_create_counters(ep->context, &(struct ibv_counters_init_attr){ 0 }),
			 destruct_counters, "counters");
	struct {
		struct ibv_flow_attr attr;
		struct ibv_flow_spec_tcp_udp udp;
		struct ibv_flow_spec_counter_action count;
	} __attribute__((packed, aligned(8))) rule = {
		{ .size = sizeof(rule), .num_of_specs = 2, .port = PORT },
		{ IBV_FLOW_SPEC_UDP, sizeof(rule.udp), { htons(7) }, { 0xffff } },
		{ IBV_FLOW_SPEC_ACTION_COUNT, sizeof(rule.count), counters },
	};
	uint64_t values[2];

	assert_ok(ibv_attach_counters_point_flow(
		counters, &(struct ibv_counter_attach_attr){ IBV_COUNTER_BYTES, 0 }, NULL));
	assert_ok(ibv_attach_counters_point_flow(
		counters, &(struct ibv_counter_attach_attr){ IBV_COUNTER_PACKETS, 1 }, NULL));
	own_flow(ibv_create_flow(ep->qp, (void *)&rule));
	assert_int_equal(ibv_destroy_counters(counters), EBUSY);
	send_frame(sender, udp_frame(8));
	for (int i = 0; i < 2; i++) {
		send_frame(sender, udp_frame(7));
		expect_frame(ep, udp_frame(7));
	}
	assert_ok(ibv_read_counters(counters, values, 2, 0));
	assert_int_equal(values[0], 2 * sizeof(struct frame));
	assert_int_equal(values[1], 2);
}

TEST(a_paced_qp_is_no_faster_than_its_limit)
{
	struct endpoint *ep = raw_endpoint();
	const int64_t start = now_ms();

	assert_int_equal(ibv_modify_qp_rate_limit(
				 ep->qp, &(struct ibv_qp_rate_limit_attr){ .max_burst_sz = 1 }),
			 EINVAL);
	/* A frame of 1,000 bytes then takes 8 ms. */
	assert_ok(ibv_modify_qp_rate_limit(ep->qp, &(struct ibv_qp_rate_limit_attr){ 1000 }));
	for (int i = 0; i < 11; i++)
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 1000);
	assert_true(now_ms() - start >= 75);
}

TEST(a_moderated_cq_holds_its_event_back_for_the_period)
{
	struct endpoint *ep = open_endpoint(.channel = true);
	struct ibv_modify_cq_attr attr = { IBV_CQ_ATTR_MODERATE, { 100, 4096 } };
	int64_t start;

	connect_locally(ep, ep);
	/* MLX5_MAX_CQ_PERIOD */
	assert_int_equal(ibv_modify_cq(ep->cq, &attr), EINVAL);
	attr.moderate.cq_period = 4095;
	assert_ok(ibv_modify_cq(ep->cq, &attr));
	assert_ok(ibv_req_notify_cq(ep->cq, 0));
	start = now_ms();
	post_send(ep, IBV_WR_RDMA_WRITE, .length = 8);
	expect_cq_event(ep->cq);
	assert_true(now_ms() - start >= 3);
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
}
