// SPDX-License-Identifier: BSD-2-Clause
/* Every kind of traffic, with checked data, between two stacks. Rank 0 requests. */
#include "support/harness.h"

#include "interop/tcp_peer.h"

#define IMMEDIATE 0x01020304
#define BUFFER MIB

static int find_gid(struct ibv_context *context, union ibv_gid wanted)
{
	union ibv_gid gid;
	int index = 0;

	for (;; index++) {
		assert_ok(ibv_query_gid(context, PORT, index, &gid));
		if (!memcmp(&gid, &wanted, sizeof(gid)))
			return index;
	}
}

/* An emulated guest is slow, so the timeout is a second. */
static struct endpoint *connect_stacks(enum ibv_qp_type type)
{
	struct ibv_context *context = open_context();

	return connected_endpoint(.type = type, .pd = owned(ibv_alloc_pd(context)), .size = BUFFER,
				  .gid_index = find_gid(context, own_gid()), .timeout = 18,
				  .min_rnr_timer = 14);
}

static const struct message {
	const char *name;
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	uint32_t longest;
} messages[] = {
	{ "RC SEND", IBV_QPT_RC, IBV_WR_SEND, BUFFER },
	{ "RC SEND with immediate", IBV_QPT_RC, IBV_WR_SEND_WITH_IMM, BUFFER },
	{ "RC WRITE", IBV_QPT_RC, IBV_WR_RDMA_WRITE, BUFFER },
	{ "RC WRITE with immediate", IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM, BUFFER },
	{ "RC READ", IBV_QPT_RC, IBV_WR_RDMA_READ, BUFFER },
	{ "UC SEND", IBV_QPT_UC, IBV_WR_SEND, 16 * KIB },
	{ "UC WRITE with immediate", IBV_QPT_UC, IBV_WR_RDMA_WRITE_WITH_IMM, 16 * KIB },
	{ "UD SEND", IBV_QPT_UD, IBV_WR_SEND, KIB },
	{ "UD SEND with immediate", IBV_QPT_UD, IBV_WR_SEND_WITH_IMM, KIB },
};

static const uint32_t lengths[] = { 0, 1, 7, 1023, 1024, 1025, 2048, 9001, 70000, BUFFER };

static bool takes_a_receive(const struct message *row)
{
	return row->opcode != IBV_WR_RDMA_WRITE && row->opcode != IBV_WR_RDMA_READ;
}

static void expect_receive(struct endpoint *ep, const struct message *row, uint32_t length)
{
	const struct ibv_wc wc = expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	const bool immediate = row->opcode != IBV_WR_SEND;

	assert_int_equal(wc.byte_len, length);
	assert_int_equal(!!(wc.wc_flags & IBV_WC_WITH_IMM), immediate);
	if (immediate)
		assert_int_equal(wc.imm_data, IMMEDIATE);
	if (row->type == IBV_QPT_UD)
		assert_int_equal(wc.src_qp, ep->remote.qpn);
}

static void transfer(struct endpoint *ep, const struct message *row, uint32_t length)
{
	const bool is_source = is_peer() == (row->opcode == IBV_WR_RDMA_READ);
	const uint32_t grh = row->type == IBV_QPT_UD ? GRH_SIZE : 0;

	memset(ep->buf, 0, BUFFER);
	if (is_source)
		fill_pattern(ep->buf, length, length);
	if (is_peer() && takes_a_receive(row))
		post_recv(ep, .id = 1, .length = BUFFER);
	barrier();
	if (!is_peer())
		complete_send(ep, IBV_WC_SUCCESS, row->opcode, .length = length, .imm = IMMEDIATE);
	else if (takes_a_receive(row))
		expect_receive(ep, row, grh + length);
	barrier();
	if (!is_source) {
		assert_pattern(ep->buf + grh, length, length);
		assert_zero(ep->buf + grh + length, length < BUFFER ? 8 : 0);
	}
}

TEST_EACH(data_arrives, messages)
{
	struct endpoint *ep = connect_stacks(row->type);

	for (size_t i = 0; i < ARRAY_SIZE(lengths) && lengths[i] <= row->longest; i++)
		transfer(ep, row, lengths[i]);
}

TEST(atomics_return_the_old_value_and_leave_the_new)
{
	const uint64_t first = 0x0102030405060708, added = 0x1000000000000ff, swapped = 42;
	struct endpoint *ep = connect_stacks(IBV_QPT_RC);

	memcpy(ep->buf, &first, is_peer() ? sizeof(first) : 0);
	barrier();
	if (!is_peer()) {
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8,
			      .compare_add = added);
		assert_int_equal(peek_word(ep->buf), first);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_ATOMIC_CMP_AND_SWP, .length = 8,
			      .compare_add = first, .swap = 1);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_ATOMIC_CMP_AND_SWP, .length = 8,
			      .compare_add = first + added, .swap = swapped);
	}
	barrier();
	assert_int_equal(peek_word(ep->buf), is_peer() ? swapped : first + added);
}

TEST(a_send_waits_for_its_receive)
{
	struct endpoint *ep = connect_stacks(IBV_QPT_RC);

	if (!is_peer()) {
		fill_pattern(ep->buf, 3000, 1);
		post_send(ep, IBV_WR_SEND, .id = 1, .length = 3000);
		expect_no_wc(ep->cq);
	}
	barrier();
	if (is_peer())
		post_recv(ep, .id = 1, .length = 3000);
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	assert_pattern(ep->buf, 3000, 1);
}

TEST(a_wrong_key_is_refused)
{
	struct endpoint *ep = connect_stacks(IBV_QPT_RC);

	if (!is_peer()) {
		fill_pattern(ep->buf, 64, 1);
		complete_send(ep, IBV_WC_REM_ACCESS_ERR, IBV_WR_RDMA_WRITE, .length = 64,
			      .rkey = BAD_KEY);
	}
	barrier();
	if (is_peer())
		assert_zero(ep->buf, 64);
}
