// SPDX-License-Identifier: BSD-2-Clause
/* Every opcode moves the right bytes and completes rightly, on each transport and by both APIs. */
#include "support/harness.h"

#define IMMEDIATE 0x01020304

struct transfer {
	const char *name;
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	bool wr_api;
};

#define BY_BOTH_APIS(type, opcode)                                                    \
	{ #type " " #opcode, IBV_QPT_##type, IBV_WR_##opcode, false },                \
	{                                                                             \
#type " " #opcode " by ibv_wr", IBV_QPT_##type, IBV_WR_##opcode, true \
	}

static const struct transfer transfers[] = {
	BY_BOTH_APIS(RC, SEND),
	BY_BOTH_APIS(RC, SEND_WITH_IMM),
	BY_BOTH_APIS(RC, RDMA_WRITE),
	BY_BOTH_APIS(RC, RDMA_WRITE_WITH_IMM),
	BY_BOTH_APIS(RC, RDMA_READ),
	BY_BOTH_APIS(UC, SEND),
	BY_BOTH_APIS(UC, SEND_WITH_IMM),
	BY_BOTH_APIS(UC, RDMA_WRITE),
	BY_BOTH_APIS(UC, RDMA_WRITE_WITH_IMM),
	BY_BOTH_APIS(UD, SEND),
	BY_BOTH_APIS(UD, SEND_WITH_IMM),
};

static const struct {
	enum ibv_wc_opcode completes_as, received_as;
	bool takes_receive, has_immediate;
} meanings[] = {
	[IBV_WR_SEND] = { IBV_WC_SEND, IBV_WC_RECV, true, false },
	[IBV_WR_SEND_WITH_IMM] = { IBV_WC_SEND, IBV_WC_RECV, true, true },
	[IBV_WR_RDMA_WRITE] = { IBV_WC_RDMA_WRITE, 0, false, false },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { IBV_WC_RDMA_WRITE, IBV_WC_RECV_RDMA_WITH_IMM, true, true },
	[IBV_WR_RDMA_READ] = { IBV_WC_RDMA_READ, 0, false, false },
};

/* Data starts at odd addresses, with zeros around it. */
#define REQUESTER_AT 3
#define RESPONDER_AT 101
#define LONGEST (300 * KIB + 1)
#define BUFFER_SIZE (2 * LONGEST)

static struct endpoint *pair_for(const struct transfer *transfer)
{
	return connected_pair(.type = transfer->type, .wr_api = transfer->wr_api,
			      .size = BUFFER_SIZE, .max_inline = 220, .sges = 8);
}

static void check_received(struct endpoint *ep, const struct transfer *transfer, uint32_t length)
{
	struct ibv_wc wc = expect_wc(ep->cq, 2, IBV_WC_SUCCESS);
	bool has_immediate = meanings[transfer->opcode].has_immediate;

	assert_int_equal(wc.opcode, meanings[transfer->opcode].received_as);
	assert_int_equal(wc.byte_len, length + (transfer->type == IBV_QPT_UD ? GRH_SIZE : 0));
	assert_int_equal(wc.qp_num, ep->local.qpn);
	assert_int_equal(!!(wc.wc_flags & IBV_WC_WITH_IMM), has_immediate);
	if (has_immediate)
		assert_int_equal(wc.imm_data, IMMEDIATE);
}

static void respond(struct endpoint *ep, const struct transfer *transfer, uint32_t length)
{
	size_t header = transfer->type == IBV_QPT_UD ? GRH_SIZE : 0;
	uint8_t *data = ep->buf + RESPONDER_AT;

	memset(ep->buf, 0, RESPONDER_AT + length + 64);
	if (transfer->opcode == IBV_WR_RDMA_READ)
		fill_pattern(data, length, length);
	/* A WRITE with an immediate needs no room in its receive. */
	if (meanings[transfer->opcode].received_as == IBV_WC_RECV)
		post_recv(ep, .id = 2, .offset = RESPONDER_AT - header,
			  .length = header + length + 8);
	else if (meanings[transfer->opcode].takes_receive)
		post_recv(ep, .id = 2);
	barrier();

	if (meanings[transfer->opcode].takes_receive)
		check_received(ep, transfer, length);
	else if (length)
		await_true(peek_byte(data + length - 1));
	barrier();
	assert_zero(ep->buf, RESPONDER_AT - header);
	assert_pattern(data, length, length);
	assert_zero(data + length, 64);
}

static void post_transfer(struct endpoint *ep, const struct transfer *transfer, struct work work)
{
	work.opcode = transfer->opcode;
	work.id = 1;
	work.remote_offset = RESPONDER_AT;
	work.imm = IMMEDIATE;
	barrier();
	assert_ok(submit_send(ep, &work));
}

static void finish_transfer(struct endpoint *ep, const struct transfer *transfer, uint32_t length)
{
	struct ibv_wc wc = expect_wc(ep->cq, 1, IBV_WC_SUCCESS);

	assert_int_equal(wc.opcode, meanings[transfer->opcode].completes_as);
	assert_int_equal(wc.qp_num, ep->local.qpn);
	if (transfer->opcode == IBV_WR_RDMA_READ)
		assert_int_equal(wc.byte_len, length);
	barrier();
}

static void request(struct endpoint *ep, const struct transfer *transfer, uint32_t length)
{
	uint8_t *data = ep->buf + REQUESTER_AT;

	memset(ep->buf, 0, REQUESTER_AT + length + 64);
	if (transfer->opcode != IBV_WR_RDMA_READ)
		fill_pattern(data, length, length);
	post_transfer(ep, transfer, (struct work){ .offset = REQUESTER_AT, .length = length });
	finish_transfer(ep, transfer, length);
	assert_zero(ep->buf, REQUESTER_AT);
	assert_pattern(data, length, length);
	assert_zero(data + length, 64);
}

TEST_EACH(every_length_arrives_exactly, transfers, ALSO_ETHERNET | ALSO_WITHOUT_PROCESS_VM)
{
	static const uint32_t lengths[] = { 0,	  1,	7,    8,    9,	   63,	  64,	 65,
					    1023, 1024, 1025, 4096, 65535, 65536, 65537, LONGEST };
	struct endpoint *ep = pair_for(row);

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		if (row->type != IBV_QPT_UD || lengths[i] <= 1024)
			(is_peer() ? respond : request)(ep, row, lengths[i]);
}

/* Cuts `length` bytes into pieces that lie backwards in the buffer, one of them empty. */
static void cut_up(const struct endpoint *ep, uint32_t length, struct ibv_sge pieces[5])
{
	const uint32_t lengths[] = { 1, length / 3, 0, length - length / 3 - 8, 7 };
	size_t end = BUFFER_SIZE;

	for (int i = 0; i < 5; i++) {
		end -= lengths[i] + 11;
		pieces[i] = sge_at(ep, end, lengths[i]);
	}
}

static void copy_pieces(const struct ibv_sge pieces[5], uint8_t *whole, bool into_whole)
{
	for (int i = 0; i < 5; whole += pieces[i++].length) {
		uint8_t *piece = (uint8_t *)(uintptr_t)pieces[i].addr;

		memcpy(into_whole ? whole : piece, into_whole ? piece : whole, pieces[i].length);
	}
}

static void request_in_pieces(struct endpoint *ep, const struct transfer *transfer, uint32_t length,
			      unsigned int flags)
{
	struct ibv_sge pieces[5];

	cut_up(ep, length, pieces);
	fill_pattern(ep->buf, length, transfer->opcode == IBV_WR_RDMA_READ ? 0 : length);
	copy_pieces(pieces, ep->buf, false);
	post_transfer(ep, transfer,
		      (struct work){ .sges = pieces, .sge_count = 5, .flags = flags });
	finish_transfer(ep, transfer, length);
	copy_pieces(pieces, ep->buf, true);
	assert_pattern(ep->buf, length, length);
}

TEST_EACH(the_requester_can_use_a_list, transfers)
{
	const uint32_t lengths[] = { 30, 200, row->type == IBV_QPT_UD ? 1000 : 200 * KIB };
	struct endpoint *ep = pair_for(row);

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		bool is_inline = i == 1 && row->opcode != IBV_WR_RDMA_READ;

		if (is_peer())
			respond(ep, row, lengths[i]);
		else
			request_in_pieces(ep, row, lengths[i], is_inline ? IBV_SEND_INLINE : 0);
	}
}

static void request_inline(struct endpoint *ep, const struct transfer *transfer, uint32_t length)
{
	uint8_t unregistered[1024];
	struct ibv_sge sge = { (uintptr_t)unregistered, length, BAD_KEY };

	fill_pattern(unregistered, length, length);
	post_transfer(ep, transfer,
		      (struct work){ .sges = &sge, .sge_count = 1, .flags = IBV_SEND_INLINE });
	fill_pattern(unregistered, length, 0);
	finish_transfer(ep, transfer, length);
}

static const struct transfer inline_transfers[] = {
	BY_BOTH_APIS(RC, SEND),
	BY_BOTH_APIS(RC, RDMA_WRITE),
	BY_BOTH_APIS(RC, RDMA_WRITE_WITH_IMM),
	BY_BOTH_APIS(UC, RDMA_WRITE),
	BY_BOTH_APIS(UD, SEND),
};

TEST_EACH(inline_data_needs_no_key_and_is_copied_at_once, inline_transfers)
{
	struct endpoint *ep = pair_for(row);

	assert_in_range(ep->cap.max_inline_data, 220, 1024);
	for (uint32_t length = 0; length <= ep->cap.max_inline_data; length++)
		(is_peer() ? respond : request_inline)(ep, row, length);
}

TEST(a_receive_scatters_over_its_list)
{
	struct endpoint *ep = pair_for(&transfers[0]);
	struct ibv_sge pieces[5];

	for (uint32_t length = 20; length < LONGEST; length *= 10) {
		if (!is_peer()) {
			fill_pattern(ep->buf, length, length);
			complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = length);
			continue;
		}
		cut_up(ep, length, pieces);
		post_recv(ep, .sges = pieces, .sge_count = 5);
		assert_int_equal(expect_wc(ep->cq, 0, IBV_WC_SUCCESS).byte_len, length);
		copy_pieces(pieces, ep->buf, true);
		assert_pattern(ep->buf, length, length);
	}
}

TEST(an_empty_rdma_request_needs_no_valid_key, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair();

	ep->remote.addr = 0;
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .rkey = BAD_KEY);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .rkey = BAD_KEY);
}

static const struct {
	const char *name;
	enum {
		ITSELF,
		SAME_CONTEXT,
		OTHER_CONTEXT
	} partner;
} loops[] = {
	{ "one QP", ITSELF },
	{ "one context", SAME_CONTEXT },
	{ "two contexts", OTHER_CONTEXT },
};

TEST_EACH(a_process_can_talk_to_itself, loops, ALSO_ETHERNET | ALSO_GENERIC)
{
	const size_t part = 3 * MIB;
	struct endpoint *a = open_endpoint(.size = 4 * part), *b = a;

	if (row->partner != ITSELF)
		b = open_endpoint(.size = 4 * part,
				  .pd = row->partner == SAME_CONTEXT ? a->pd : NULL);
	connect_locally(a, b);
	fill_pattern(a->buf, part, 1);
	post_recv(b, .id = 1, .offset = part, .length = part);
	post_send(a, IBV_WR_SEND, .length = part, .unsignaled = true);
	expect_wc(b->cq, 1, IBV_WC_SUCCESS);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .offset = 2 * part, .length = part,
		      .remote_offset = part);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .offset = 2 * part, .length = part,
		      .remote_offset = 3 * part);
	assert_pattern(b->buf + 3 * part, part, 1);
}
