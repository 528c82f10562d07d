// SPDX-License-Identifier: BSD-2-Clause
/* What the device does with each packet from another host, good or bad, and what it sends. */
#include "roce/stranger.h"

#define MTU 1024

static struct stranger *meet(void)
{
	return meet_stranger(ENDPOINT_OPTIONS(.timeout = 20));
}

static void expect_a_write_to_work(struct stranger *stranger)
{
	assert_zero(stranger->ep->buf, stranger->ep->options.size);
	say(stranger, request(stranger, VB_OP_WRITE, 100, 0));
	expect_acknowledgement(stranger, VB_SYNDROME_ACK, 0);
	assert_pattern(stranger->ep->buf, 100, 1);
}

static const struct {
	const char *name;
	size_t at;
	uint8_t flip;
	size_t cut_to; /* plus one; 0 leaves it whole */
	bool reseal;
} damages[] = {
	{ "empty", .cut_to = 1 },
	{ "half a BTH", .cut_to = 7 },
	{ "half a RETH", .cut_to = 25, .reseal = true },
	{ "a cut payload", .cut_to = 65 },
	{ "an odd length", .cut_to = 64, .reseal = true },
	{ "a flipped bit in the payload", 50, 0x10 },
	{ "a flipped bit in the address", 19, 0x01 },
	{ "a flipped bit in the ICRC", 130, 0x80 },
	{ "a reserved opcode", 0, 0x0a ^ 0x15, .reseal = true },
	{ "a service that does not exist", 0, 0x40, .reseal = true },
	{ "another service than the QP's", 0, 0x20, .reseal = true },
	{ "a READ with a payload", 0, 0x0a ^ 0x0c, .reseal = true },
	{ "another transport version", 1, 0x01, .reseal = true },
	{ "another partition", 3, 0x01, .reseal = true },
	{ "a QP that does not exist", 7, 0x80, .reseal = true },
	{ "a block that nobody has", 5, 0x80, .reseal = true },
};

TEST_EACH(a_damaged_packet_is_dropped_and_counted, damages)
{
	struct stranger *stranger = meet();
	const uint64_t errors = counter(VB_COUNT_RX_ERRORS);

	compose(stranger, request(stranger, VB_OP_WRITE, 100, 0), NULL);
	stranger->bytes[row->at] ^= row->flip;
	if (row->cut_to)
		stranger->length = row->cut_to - 1;
	if (row->reseal)
		roce_seal(&stranger->flow, 0, stranger->bytes, stranger->length);
	send_composed(stranger);
	await_true(counter(VB_COUNT_RX_ERRORS) == errors + 1);
	expect_a_write_to_work(stranger);
}

TEST(a_packet_from_another_host_than_the_peer_is_dropped_and_counted)
{
	struct stranger *stranger = meet(), *impostor = impostor_of(stranger);
	const uint64_t errors = counter(VB_COUNT_RX_ERRORS);

	say(impostor, request(impostor, VB_OP_WRITE, 100, 0));
	await_true(counter(VB_COUNT_RX_ERRORS) == errors + 1);
	expect_a_write_to_work(stranger);
}

TEST(any_ip_id_will_do)
{
	struct stranger *stranger = meet();

	compose(stranger, request(stranger, VB_OP_WRITE, 100, 0), NULL);
	roce_seal(&stranger->flow, 0xbeef, stranger->bytes, stranger->length);
	send_composed(stranger);
	expect_acknowledgement(stranger, VB_SYNDROME_ACK, 0);
}

static const struct {
	const char *name;
	enum vb_op op;
	uint32_t length;
	uint8_t nak;
	int64_t offset;
	uint32_t key_flip, total;
	uint8_t flags_flip;
} refusals[] = {
	{ "a WRITE with a wrong key", VB_OP_WRITE, 8, VB_NAK_ACCESS, .key_flip = 1 },
	{ "a READ with a wrong key", VB_OP_READ, 8, VB_NAK_ACCESS, .key_flip = 0x100 },
	{ "a WRITE across the end", VB_OP_WRITE, 8, VB_NAK_ACCESS, .offset = 65536 - 7 },
	{ "a WRITE before the start", VB_OP_WRITE, 8, VB_NAK_ACCESS, .offset = -1 },
	{ "a READ across the end", VB_OP_READ, 65537, VB_NAK_ACCESS },
	{ "a long WRITE across the end", VB_OP_WRITE, MTU, VB_NAK_ACCESS, .total = 65537,
	  .flags_flip = VB_LAST },
	{ "more payload than the RETH says", VB_OP_WRITE, 64, VB_NAK_INVALID_REQUEST, .total = 8 },
	{ "less payload than the RETH says", VB_OP_WRITE, 8, VB_NAK_INVALID_REQUEST, .total = 64 },
	{ "more than the MTU", VB_OP_WRITE, MTU + 4, VB_NAK_INVALID_REQUEST },
	{ "a short first packet", VB_OP_WRITE, 8, VB_NAK_INVALID_REQUEST, .total = 4096,
	  .flags_flip = VB_LAST },
	{ "a last packet alone", VB_OP_WRITE, 8, VB_NAK_INVALID_REQUEST, .flags_flip = VB_FIRST },
	{ "a misaligned atomic", VB_OP_FETCH_ADD, 8, VB_NAK_INVALID_REQUEST, .offset = 4 },
};

TEST_EACH(a_bad_request_gets_its_nak_and_changes_no_memory, refusals)
{
	struct stranger *stranger = meet();
	struct vb_header header = request(stranger, row->op, row->length, 0);

	header.va += row->offset;
	header.key ^= row->key_flip;
	header.flags ^= row->flags_flip;
	header.total = row->total ?: header.total;
	say(stranger, header);
	expect_acknowledgement(stranger, row->nak, 0);
	assert_zero(stranger->ep->buf, stranger->ep->options.size);
	await_true(state_of(stranger->ep->qp) == IBV_QPS_ERR);
}

TEST(a_gap_gets_one_nak)
{
	struct stranger *stranger = meet();

	say(stranger, request(stranger, VB_OP_WRITE, 100, 3));
	say(stranger, request(stranger, VB_OP_WRITE, 100, 4));
	expect_acknowledgement(stranger, VB_NAK_SEQUENCE, 0);
	expect_a_write_to_work(stranger);
}

TEST(a_duplicate_send_is_acknowledged_and_not_delivered)
{
	struct stranger *stranger = meet();

	post_recv(stranger->ep, .id = 1, .length = 8);
	post_recv(stranger->ep, .id = 2, .length = 8);
	for (int copy = 0; copy < 2; copy++) {
		say(stranger, request(stranger, VB_OP_SEND, 8, 0));
		expect_acknowledgement(stranger, VB_SYNDROME_ACK, 0);
	}
	expect_wc(stranger->ep->cq, 1, IBV_WC_SUCCESS);
	expect_no_wc(stranger->ep->cq);
}

TEST(a_duplicate_atomic_is_answered_and_not_repeated)
{
	struct stranger *stranger = meet();
	const struct vb_atomic_operands five = { .compare_add = 5 };

	for (int copy = 0; copy < 2; copy++) {
		compose(stranger, request(stranger, VB_OP_FETCH_ADD, 8, 0), &five);
		send_composed(stranger);
		assert_int_equal(listen_for_packet(stranger)->op, VB_OP_ATOMIC_ACK);
		assert_int_equal(stranger->heard.header.va, 0);
	}
	assert_int_equal(peek_word(stranger->ep->buf), 5);
}

TEST(a_duplicate_read_is_answered_from_its_psn_on)
{
	struct stranger *stranger = meet();

	fill_pattern(stranger->ep->buf, 3 * MTU, 7);
	for (uint32_t from = 0; from < 3; from++) {
		struct vb_header header = request(stranger, VB_OP_READ, (3 - from) * MTU, from);

		header.va += from * MTU;
		say(stranger, header);
		for (uint32_t nth = from; nth < 3; nth++) {
			const struct vb_header *heard = listen_for_packet(stranger);

			assert_int_equal(heard->psn, (STRANGER_PSN + nth) & VB_PSN_MASK);
			assert_int_equal(heard->flags,
					 (nth == from ? VB_FIRST : 0) | (nth == 2 ? VB_LAST : 0));
			assert_memory_equal(stranger->heard.payload, stranger->ep->buf + nth * MTU,
					    MTU);
		}
	}
}

static void acknowledge(struct stranger *stranger, uint32_t psn)
{
	say(stranger, (struct vb_header){ .op = VB_OP_ACK,
					  .flags = VB_FIRST | VB_LAST,
					  .syndrome = VB_SYNDROME_ACK,
					  .dest_qpn = stranger->ep->local.qpn,
					  .psn = psn });
}

TEST(a_sender_stops_at_its_window_and_then_only_probes)
{
	struct stranger *stranger = meet_stranger(
		ENDPOINT_OPTIONS(.size = 8 * MIB, .mtu = IBV_MTU_4096, .timeout = 20));
	const uint32_t first = stranger->ep->local.psn;
	const uint64_t sent = counter(VB_COUNT_TX_BYTES);
	int probes = 0;

	post_send(stranger->ep, IBV_WR_RDMA_WRITE, .length = 8 * MIB);
	assert_int_equal(listen_for_packet(stranger)->psn, first);
	while (probes < 3)
		probes += listen_for_packet(stranger)->psn == first;
	assert_true(stranger->heard.header.flags & VB_ACK_REQUEST);
	set_state(stranger->ep->qp, IBV_QPS_RESET);
	await_true(counter(VB_COUNT_TX_BYTES) > sent);
	assert_in_range(counter(VB_COUNT_TX_BYTES) - sent, 1, 600 * KIB);
}

TEST(a_lost_packet_is_sent_again_long_before_the_timeout)
{
	struct stranger *stranger = meet_stranger(ENDPOINT_OPTIONS(.timeout = 31));

	post_send(stranger->ep, IBV_WR_SEND, .id = 1, .length = 8);
	listen_for_packet(stranger);
	acknowledge(stranger, listen_for_packet(stranger)->psn);
	expect_wc(stranger->ep->cq, 1, IBV_WC_SUCCESS);
}

TEST(an_acknowledgement_of_what_was_not_sent_completes_nothing)
{
	struct stranger *stranger = meet();

	post_send(stranger->ep, IBV_WR_SEND, .id = 1, .length = 8);
	acknowledge(stranger, listen_for_packet(stranger)->psn + 1);
	expect_no_wc(stranger->ep->cq);
}

TEST(a_silent_host_is_named_with_the_mend)
{
	struct stranger *stranger = meet_stranger(ENDPOINT_OPTIONS(.timeout = 8, .retry_cnt = 2));
	const uint64_t timeouts = counter(VB_COUNT_TIMEOUTS);

	capture_stderr();
	complete_send(stranger->ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_SEND, .length = 8);

	const char *said = captured_stderr();

	assert_contains(said, loopback_address(getpid(), 1));
	assert_contains(said, "--address");
	assert_int_equal(counter(VB_COUNT_TIMEOUTS) - timeouts, 3);
}

TEST(a_datagram_brings_its_ip_header_and_the_way_back)
{
	struct stranger *stranger = meet_stranger(ENDPOINT_OPTIONS(.type = IBV_QPT_UD));
	struct vb_header header = request(stranger, VB_OP_SEND, 9, 0);
	struct endpoint *ep = stranger->ep;
	struct ibv_wc wc;

	header.service = VB_SERVICE_UD;
	header.key = QKEY;
	header.src_qpn = STRANGER_QPN;
	post_recv(ep, .id = 1, .length = 100);
	say(stranger, header);
	wc = expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	assert_int_equal(wc.byte_len, GRH_SIZE + 9);
	assert_int_equal(wc.src_qp, STRANGER_QPN);
	assert_pattern(ep->buf + GRH_SIZE, 9, 1);

	ep->ah = owned(ibv_create_ah_from_wc(ep->pd, &wc, (void *)ep->buf, PORT));
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .offset = GRH_SIZE, .length = 9);
	assert_int_equal(listen_for_packet(stranger)->src_qpn, ep->local.qpn);
	assert_int_equal(stranger->heard.header.length, 9);
	assert_pattern(stranger->heard.payload, 9, 1);
}

TEST(remote_keys_do_not_follow_from_one_another)
{
	struct endpoint *ep = meet()->ep;
	uint32_t before = ep->mr->rkey, step_before = 0, repeats = 0, near = 0;

	for (int i = 0; i < 64; i++) {
		const uint32_t key = (owned(ibv_reg_mr(ep->pd, ep->buf, 8, ACCESS_ALL)))->rkey;

		repeats += (key >> 8) - (before >> 8) == step_before;
		step_before = (key >> 8) - (before >> 8);
		near += step_before + 16 < 32;
		before = key;
	}
	assert_in_range(repeats + near, 0, 8);
}

static void respond(struct stranger *stranger, uint32_t psn, uint8_t flags)
{
	say(stranger, (struct vb_header){ .op = VB_OP_READ_RESPONSE,
					  .service = VB_SERVICE_RC,
					  .flags = flags,
					  .syndrome = VB_SYNDROME_ACK,
					  .dest_qpn = stranger->ep->local.qpn,
					  .psn = psn,
					  .length = MTU });
}

TEST(the_answer_to_a_probe_does_not_open_a_fence)
{
	struct stranger *stranger = meet();
	const uint32_t psn = stranger->ep->local.psn;

	post_send(stranger->ep, IBV_WR_RDMA_READ, .length = 3 * MTU);
	post_send(stranger->ep, IBV_WR_SEND, .flags = IBV_SEND_FENCE);
	assert_int_equal(listen_for_packet(stranger)->total, 3 * MTU);
	assert_int_equal(listen_for_packet(stranger)->total, MTU);
	/* The second response shows a gap, so all is asked for again. */
	respond(stranger, psn + 1, 0);
	while (listen_for_packet(stranger)->total != 3 * MTU)
		;
	respond(stranger, psn, VB_FIRST | VB_LAST);
	do
		assert_int_equal(listen_for_packet(stranger)->op, VB_OP_READ);
	while (stranger->heard.header.psn == (psn & VB_PSN_MASK));
}
