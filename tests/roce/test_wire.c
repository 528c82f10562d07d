// SPDX-License-Identifier: BSD-2-Clause
/* The codec alone: layouts as the standard gives them, round trips, and the ICRC. */
#include "roce/stranger.h"

#define ONLY (VB_FIRST | VB_LAST)
#define BTH(opcode, bits) opcode, bits, 0xff, 0xff, 0, 0x11, 0x22, 0x33, 0, 0x44, 0x55, 0x66
#define TO_QP .dest_qpn = 0x112233, .psn = 0x445566, .pkey = 0xffff
#define AT .va = 0x0102030405060708, .key = 0xa1a2a3a4
#define VA_AND_KEY 1, 2, 3, 4, 5, 6, 7, 8, 0xa1, 0xa2, 0xa3, 0xa4
#define WORD(low) 0, 0, 0, 0, 0, 0, 0, low
#define BYTES(...) { __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ })

static const struct vb_atomic_operands operands = { .compare_add = 7, .swap = 9 };

static const struct {
	const char *name;
	struct vb_header header;
	const void *payload;
	uint8_t bytes[64];
	size_t length;
} layouts[] = {
	{ "a padded, solicited SEND",
	  { VB_OP_SEND, VB_SERVICE_RC, ONLY | VB_SOLICITED, TO_QP, .length = 1 },
	  "x",
	  BYTES(BTH(0x04, 0xf0), 'x', 0, 0, 0) },
	{ "a SEND that invalidates",
	  { VB_OP_SEND, VB_SERVICE_RC, VB_LAST | VB_INVALIDATE, TO_QP, .imm = 0x0a0b0c0d },
	  "",
	  BYTES(BTH(0x16, 0x40), 10, 11, 12, 13) },
	{ "a datagram",
	  { VB_OP_SEND, VB_SERVICE_UD, ONLY, TO_QP, .src_qpn = 0x102, .key = 0x80010000 },
	  "",
	  BYTES(BTH(0x64, 0x40), 0x80, 1, 0, 0, 0, 0, 1, 2) },
	{ "an XRC READ",
	  { VB_OP_READ, VB_SERVICE_XRC, ONLY, TO_QP, AT, .total = 0x100, .srqn = 0x708 },
	  "",
	  BYTES(BTH(0xac, 0x40), 0, 0, 7, 8, VA_AND_KEY, 0, 0, 1, 0) },
	{ "a compare and swap",
	  { VB_OP_CMP_SWAP, VB_SERVICE_RC, ONLY, TO_QP, AT },
	  &operands,
	  BYTES(BTH(0x13, 0x40), VA_AND_KEY, WORD(9), WORD(7)) },
	{ "a fetch and add",
	  { VB_OP_FETCH_ADD, VB_SERVICE_RC, ONLY, TO_QP, AT },
	  &operands,
	  BYTES(BTH(0x14, 0x40), VA_AND_KEY, WORD(7), WORD(0)) },
	{ "a flush",
	  { VB_OP_FLUSH, VB_SERVICE_RC, ONLY, TO_QP, AT, .imm = 0x12, .total = 8 },
	  "",
	  BYTES(BTH(0x1c, 0x40), 0, 0, 0, 0x12, VA_AND_KEY, 0, 0, 0, 8) },
	{ "a NAK, without its text",
	  { VB_OP_ACK, VB_SERVICE_XRC, ONLY, .syndrome = VB_NAK_ACCESS, TO_QP, .length = 3,
	    .imm = 5 },
	  "why",
	  BYTES(BTH(0xb1, 0x40), 0x62, 0, 0, 5) },
};

TEST_EACH(a_packet_is_laid_out_as_the_standard_says, layouts)
{
	uint8_t packet[ROCE_MAX_PACKET];

	assert_int_equal(roce_encode(&row->header, row->payload, packet),
			 row->length + ROCE_ICRC_BYTES);
	assert_memory_equal(packet, row->bytes, row->length);
}

TEST(the_reserved_bit_of_a_syndrome_is_ignored)
{
	const uint8_t bytes[] = { BTH(0x11, 0), 0x80 | VB_SYNDROME_RNR | 14, 0, 0, 0, 0, 0, 0, 0 };
	struct vb_atomic_operands room;
	struct vb_packet packet;

	assert_true(roce_decode(bytes, sizeof(bytes), &packet, &room));
	assert_int_equal(packet.header.syndrome, VB_SYNDROME_RNR | 14);
}

static void fill_randomly(struct random *random, void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		((uint8_t *)bytes)[i] = random_next(random);
}

TEST(whatever_decodes_is_encoded_to_the_same_meaning)
{
	struct random random = random_stream(1);
	bool seen[256] = { 0 };
	int opcodes = 0;

	for (int trial = 0; trial < 256 * 24 * 8; trial++) {
		const size_t length = 4 * (trial / 256 % 24);
		uint8_t bytes[96], again[ROCE_MAX_PACKET];
		struct vb_atomic_operands room[2];
		struct vb_packet first, second;

		fill_randomly(&random, bytes, sizeof(bytes));
		memcpy(bytes, (uint8_t[]){ trial, bytes[1] & 0x80, 0xff, 0xff }, 4);
		if (!roce_decode(bytes, length, &first, &room[0]))
			continue;
		assert_int_equal(roce_encode(&first.header, first.payload, again), length);
		assert_true(roce_decode(again, length, &second, &room[1]));
		assert_int_equal(again[0], bytes[0]);
		first.header.flags |= VB_ACK_REQUEST; /* which UC drops */
		second.header.flags |= VB_ACK_REQUEST;
		assert_memory_equal(&first.header, &second.header, sizeof(first.header));
		assert_memory_equal(first.payload, second.payload, first.header.length);
		opcodes += !seen[bytes[0]];
		seen[bytes[0]] = true;
	}
	/* RC, XRC and DC; those of DC alone; UC; UD. */
	assert_int_equal(opcodes, 3 * 27 + 2 + 12 + 2);
}

static const struct {
	const char *name;
	struct roce_flow flow;
} flows[] = {
	{ "IPv4",
	  { { .s6_addr = { [10] = 255, 255, 192, 0, 2, 1 } },
	    { .s6_addr = { [10] = 255, 255, 192, 0, 2, 2 } },
	    50000 } },
	{ "IPv6",
	  { { .s6_addr = { 0x20, 1, 0xd, 0xb8, [15] = 1 } },
	    { .s6_addr = { 0x20, 1, 0xd, 0xb8, [15] = 2 } },
	    50000 } },
};

TEST_EACH(the_icrc_covers_all_but_what_routers_change, flows)
{
	struct random random = random_stream(2);
	struct roce_flow flow = row->flow;
	uint8_t packet[128];

	fill_pattern(packet, sizeof(packet), 3);
	for (int trial = 0; trial < 1000; trial++) {
		const size_t length = 4 * random_between(&random, 4, sizeof(packet) / 4);

		roce_seal(&row->flow, random_next(&random), packet, length);
		flow.traffic_class = flow.hop_limit = packet[4] = trial;
		assert_true(roce_is_intact(&flow, 0, packet, length));
	}
	roce_seal(&flow, 0, packet, sizeof(packet));
	for (size_t bit = 0; bit < 8 * sizeof(packet); bit++) {
		packet[bit / 8] ^= 1 << bit % 8;
		assert_int_equal(roce_is_intact(&flow, 0, packet, sizeof(packet)), bit / 8 == 4);
		packet[bit / 8] ^= 1 << bit % 8;
	}
	flow.source.s6_addr[15]++;
	assert_false(roce_is_intact(&flow, 0, packet, sizeof(packet)));
}
