// SPDX-License-Identifier: BSD-2-Clause
/* WQEs that are written by hand into the rings of verbs objects, and the CQEs that come back. */
#include "rings.h"

static struct direct looped(struct endpoint *ep)
{
	connect_locally(ep, ep);
	return take_endpoint(ep);
}

TEST(messages_go_round_every_ring_many_times, ALSO_ETHERNET)
{
	struct direct d = take_endpoint(connected_pair(.depth = 4));
	struct endpoint *ep = d.ep;
	uint8_t message[150];

	for (uint32_t i = 0; i < 200; i++) {
		uint32_t length = 1 + i % sizeof(message);
		struct wqe wqe = wqe_of(MLX5_OPCODE_SEND_IMM, i);
		struct cqe cqe;

		if (is_peer()) {
			cqe = expect_cqe(&d.cq, MLX5_CQE_RESP_SEND_IMM,
					 ring_recv(&d.qp, sge_at(ep, 0, sizeof(message))));
			assert_int_equal(be32toh(cqe.good.imm_inval_pkey), i);
			assert_int_equal(be32toh(cqe.good.byte_cnt), length);
			assert_int_equal(be32toh(cqe.good.sop_drop_qpn), ep->qp->qp_num);
			assert_pattern(length <= 32 ? (void *)&cqe.good : ep->buf, length, i);
			continue;
		}
		fill_pattern(message, length, i);
		add_inline(&wqe, message, length);
		cqe = expect_cqe(&d.cq, MLX5_CQE_REQ, ring_send(&d.qp, wqe));
		assert_int_equal(be32toh(cqe.good.sop_drop_qpn),
				 MLX5_OPCODE_SEND_IMM << 24 | ep->qp->qp_num);
	}
}

TEST(the_wqe_counter_wraps)
{
	struct direct d = looped(open_endpoint(.depth = 1024));

	for (uint32_t i = 1; i <= 70000; i++) {
		struct wqe wqe = wqe_of(MLX5_OPCODE_NOP, 0);

		if (i % 2000) {
			control_of(&wqe)->fm_ce_se = 0;
			ring_send(&d.qp, wqe);
		} else {
			expect_cqe(&d.cq, MLX5_CQE_REQ, ring_send(&d.qp, wqe));
		}
	}
}

TEST(inline_data_and_pointers_mix_beyond_the_qps_capacities)
{
	struct direct d = take_endpoint(connected_pair(.sges = 1, .max_inline = 0));
	struct wqe wqe = wqe_of(MLX5_OPCODE_SEND, 0);
	struct endpoint *ep = d.ep;

	if (is_peer()) {
		expect_cqe(&d.cq, MLX5_CQE_RESP_SEND, ring_recv(&d.qp, sge_at(ep, 0, 5000)));
		assert_pattern(ep->buf, 200 + 40 * 100, 3);
		return;
	}
	fill_pattern(ep->buf, 5000, 3);
	add_inline(&wqe, ep->buf, 200);
	for (size_t i = 0; i < 40; i++)
		add_pointer(&wqe, sge_at(ep, 200 + i * 100, 100));
	expect_cqe(&d.cq, MLX5_CQE_REQ, ring_send(&d.qp, wqe));
}

static struct cqe one_sided(struct direct *d, uint8_t opcode, uint8_t opmod, const void *operands,
			    size_t operand_bytes, uint32_t length)
{
	struct wqe wqe = wqe_of(opcode, 0);

	wqe.bytes[0] = opmod;
	add_remote(&wqe, d->ep->remote.addr + 4096, d->ep->remote.rkey);
	if (operands)
		add_segment(&wqe, operands, operand_bytes);
	add_pointer(&wqe, sge_at(d->ep, 0, length));
	return expect_cqe(&d->cq, MLX5_CQE_REQ, ring_send(&d->qp, wqe));
}

TEST(writes_and_reads_reach_a_peer_that_makes_no_call, ALSO_WITHOUT_PROCESS_VM)
{
	struct direct d = take_endpoint(connected_pair());

	if (is_peer())
		return;
	fill_pattern(d.ep->buf, 3000, 1);
	one_sided(&d, MLX5_OPCODE_RDMA_WRITE, 0, NULL, 0, 3000);
	memset(d.ep->buf, 0, 3000);
	assert_int_equal(
		be32toh(one_sided(&d, MLX5_OPCODE_RDMA_READ, 0, NULL, 0, 3000).good.byte_cnt),
		3000);
	assert_pattern(d.ep->buf, 3000, 1);
}

TEST(atomics_take_big_endian_operands)
{
	struct direct d = looped(open_endpoint());
	uint64_t *result = (uint64_t *)d.ep->buf, *target = (uint64_t *)(d.ep->buf + 4096);
	const __be64 add[] = { htobe64(5), 0 }, swap[] = { htobe64(9), htobe64(5) };
	const __be64 masked[] = { htobe64(0xab00), 0, htobe64(0xff00), 0 };
	const __be32 add_32[] = { htobe32(0x100), 0, 0, 0 };

	one_sided(&d, MLX5_OPCODE_ATOMIC_FA, 0, add, sizeof(add), 8);
	one_sided(&d, MLX5_OPCODE_ATOMIC_CS, 0, swap, sizeof(swap), 8);
	assert_int_equal(*result, 5);
	one_sided(&d, MLX5_OPCODE_ATOMIC_MASKED_CS, 9, masked, sizeof(masked), 8);
	assert_int_equal(*result, 9);
	one_sided(&d, MLX5_OPCODE_ATOMIC_MASKED_FA, 8, add_32, sizeof(add_32), 4);
	assert_int_equal(be32toh(*(__be32 *)result), 0xab09);
	assert_int_equal(*target, 0xac09);
}

TEST(a_datagram_carries_its_address, ALSO_ETHERNET)
{
	struct direct d =
		take_endpoint(connected_pair(.type = IBV_QPT_UD, .sges = 1, .global = true));
	struct wqe wqe = wqe_of(MLX5_OPCODE_SEND, 0);
	struct endpoint *ep = d.ep;
	struct cqe cqe;

	assert_int_equal(d.qp.dv.rq.stride, 16);
	ring_recv(&d.qp, sge_at(ep, 0, 100));
	barrier();
	if (is_peer()) {
		cqe = expect_cqe(&d.cq, MLX5_CQE_RESP_SEND, 0);
		assert_int_equal(be32toh(cqe.good.byte_cnt), GRH_SIZE + 6);
		assert_int_equal(be32toh(cqe.good.flags_rqpn) & 0xffffff, ep->remote.qpn);
		assert_true(be32toh(cqe.good.flags_rqpn) >> 28 & 3);
		assert_string_equal((char *)ep->buf + GRH_SIZE, "hello");
		return;
	}
	add_address(&wqe, ep->ah, ep->remote.qpn, (uint64_t)QKEY << 32);
	add_inline(&wqe, "hello", 6);
	expect_cqe(&d.cq, MLX5_CQE_REQ, ring_send(&d.qp, wqe));
}

static void unknown_opcode(struct wqe *wqe)
{
	wqe->bytes[3] = 0x7f;
}

static void no_segments(struct wqe *wqe)
{
	wqe->bytes[7] = 0;
}

static void past_the_doorbell(struct wqe *wqe)
{
	wqe->bytes[7] = 40;
}

static void another_qp(struct wqe *wqe)
{
	wqe->bytes[6] ^= 1;
}

static void wrong_index(struct wqe *wqe)
{
	wqe->bytes[2] = 9;
}

static void long_inline(struct wqe *wqe)
{
	wqe->bytes[16] = 0x80;
}

static void short_atomic(struct wqe *wqe)
{
	wqe->bytes[3] = MLX5_OPCODE_ATOMIC_FA;
}

static void bad_key(struct wqe *wqe)
{
	wqe->bytes[23] ^= 1;
}

static const struct {
	const char *name;
	void (*spoil)(struct wqe *wqe);
	uint8_t syndrome;
	const char *explanation;
} faults[] = {
#define FAULT(spoil, syndrome, text)                                          \
	{                                                                     \
#spoil, spoil, MLX5_CQE_SYNDROME_LOCAL_##syndrome##_ERR, text \
	}
	FAULT(unknown_opcode, QP_OP, "ctrl.opcode"),  FAULT(no_segments, QP_OP, "ctrl.ds"),
	FAULT(past_the_doorbell, QP_OP, "ctrl.ds"),   FAULT(another_qp, QP_OP, "ctrl.qpn"),
	FAULT(wrong_index, QP_OP, "ctrl.wqe_index"),  FAULT(long_inline, QP_OP, "inline"),
	FAULT(short_atomic, QP_OP, "atomic segment"), FAULT(bad_key, PROT, "lkey"),
};

TEST_EACH(a_malformed_wqe_fails_and_the_rest_is_flushed, faults)
{
	struct direct d = looped(open_endpoint());
	struct wqe good = send_of(sge_at(d.ep, 0, 100)), bad = good;
	struct cqe cqe;

	seal(&d.qp, &bad);
	row->spoil(&bad);
	capture_stderr();
	cqe = expect_cqe(&d.cq, MLX5_CQE_REQ_ERR, ring_sealed(&d.qp, &bad));
	assert_contains(captured_stderr(), row->explanation);
	assert_int_equal(cqe.bad.syndrome, row->syndrome);
	cqe = expect_cqe(&d.cq, MLX5_CQE_REQ_ERR, ring_send(&d.qp, good));
	assert_int_equal(cqe.bad.syndrome, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
	cqe = expect_cqe(&d.cq, MLX5_CQE_RESP_ERR, ring_recv(&d.qp, sge_at(d.ep, 0, 8)));
	assert_int_equal(cqe.bad.syndrome, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
}

static struct wqe any_wqe(struct endpoint *ep, struct random *random)
{
	static const uint8_t opcodes[] = { MLX5_OPCODE_RDMA_WRITE, MLX5_OPCODE_RDMA_READ,
					   MLX5_OPCODE_ATOMIC_FA, MLX5_OPCODE_MMO };
	uint8_t opcode = opcodes[random_between(random, 0, ARRAY_SIZE(opcodes) - 1)];
	struct wqe wqe = wqe_of(opcode, 0);

	wqe.bytes[0] = opcode == MLX5_OPCODE_MMO;
	add_remote(&wqe, (uintptr_t)ep->mr->addr + ep->mr->length - 8, ep->mr->rkey);
	for (int i = 0; i < 2; i++)
		add_pointer(&wqe, sge_at(ep, ep->mr->length - 16,
					 opcode == MLX5_OPCODE_ATOMIC_FA || wqe.bytes[0] ? 8 : 4));
	return wqe;
}

TEST(spoiled_wqes_complete_and_stay_within_their_keys)
{
	struct random random = random_stream(1);
	uint8_t *memory = owned_pages(3 * page_size());
	struct endpoint *ep;
	struct ring_qp qp;

	setenv("VERBATIM_QUIET", "1", 1);
	ep = open_endpoint(.rnr_retry = 0);
	use_region(ep, owned(ibv_reg_mr(ep->pd, memory + page_size(), page_size(), ACCESS_ALL)));
	fill_pattern(ep->buf, page_size(), 1);
	for (int round = 0; round < 1000; round++) {
		struct wqe wqe = any_wqe(ep, &random);

		set_state(ep->qp, IBV_QPS_RESET);
		connect_locally(ep, ep);
		qp = take_qp(ep->qp);
		seal(&qp, &wqe);
		wqe.bytes[random_between(&random, 0, wqe.length - 1)] ^=
			1 << random_between(&random, 0, 7);
		control_of(&wqe)->fm_ce_se |= MLX5_WQE_CTRL_CQ_UPDATE;
		ring_sealed(&qp, &wqe);
		next_wc(ep->cq);
	}
	assert_zero(memory, page_size());
	assert_zero(memory + 2 * page_size(), page_size());
}

TEST(a_reset_starts_the_rings_anew)
{
	struct direct d = looped(open_endpoint());

	for (int round = 0; round < 2; round++) {
		ring_recv(&d.qp, sge_at(d.ep, 100, 100));
		ring_send(&d.qp, send_of(sge_at(d.ep, 0, 50)));
		expect_cqe(&d.cq, MLX5_CQE_RESP_SEND, 0);
		expect_cqe(&d.cq, MLX5_CQE_REQ, 0);
		set_state(d.ep->qp, IBV_QPS_RESET);
		connect_locally(d.ep, d.ep);
		d.qp = take_qp(d.ep->qp);
	}
}

TEST(verbs_go_on_working_on_taken_rings)
{
	struct endpoint *ep = open_endpoint(.depth = 4);
	struct direct d;

	connect_locally(ep, ep);
	post_recv(ep, .id = 0, .length = 100);
	d = take_endpoint(ep);
	for (uint64_t i = 0; i < 50; i++) {
		post_recv(ep, .id = i + 1, .length = 100);
		post_send(ep, IBV_WR_SEND, .id = 100 + i, .offset = 200, .length = 10);
		expect_wc(ep->cq, i, IBV_WC_SUCCESS);
		expect_wc(ep->cq, 100 + i, IBV_WC_SUCCESS);
	}
	d = take_endpoint(ep);
	assert_int_equal(d.cq.taken, 100);
	assert_int_equal(d.qp.sent, 50);
	expect_cqe(&d.cq, MLX5_CQE_REQ, ring_send(&d.qp, wqe_of(MLX5_OPCODE_NOP, 0)));
	expect_no_wc(ep->cq);
}

TEST(a_raw_wqe_mixes_with_ordinary_posts)
{
	struct endpoint *ep = open_endpoint();
	struct mlx5dv_qp_ex *dv = loop_with(ep, MLX5DV_QP_EX_WITH_RAW_WQE, 0);
	struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(ep->qp);
	struct wqe wqe = wqe_of(MLX5_OPCODE_RDMA_WRITE, 0);

	add_remote(&wqe, ep->remote.addr, ep->remote.rkey);
	add_inline(&wqe, "raw", 4);
	add_pointer(&wqe, sge_at(ep, 300, 4));
	seal(&(struct ring_qp){ .qpn = ep->qp->qp_num }, &wqe);
	ibv_wr_start(ex);
	ex->wr_flags = IBV_SEND_SIGNALED;
	ex->wr_id = 1;
	ibv_wr_rdma_write(ex, ep->remote.rkey, ep->remote.addr + 100);
	ibv_wr_set_inline_data(ex, "plain", 6);
	ex->wr_id = 2;
	mlx5dv_wr_raw_wqe(dv, wqe.bytes);
	assert_ok(ibv_wr_complete(ex));
	assert_int_equal(expect_wc(ep->cq, 1, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
	assert_int_equal(expect_wc(ep->cq, 2, IBV_WC_SUCCESS).opcode, MLX5DV_WC_RAW_WQE);
	assert_string_equal((char *)ep->buf, "raw");
	assert_string_equal((char *)ep->buf + 100, "plain");
}

TEST(an_srq_follows_its_links)
{
	static const uint16_t order[] = { 0, 5, 2, 7, 1, 3 };
	struct endpoint *sender = open_endpoint();
	struct ibv_srq *srq = owned(
		ibv_create_srq(sender->pd, &(struct ibv_srq_init_attr){ .attr = { 7, 1, 0 } }));
	struct endpoint *ep = open_endpoint(.pd = sender->pd, .srq = srq);
	struct ring_cq cq = take_cq(ep->cq);
	struct mlx5dv_srq ring = { 0 };

	assert_ok(mlx5dv_init_obj(&(struct mlx5dv_obj){ .srq = { srq, &ring } }, MLX5DV_OBJ_SRQ));
	assert_true(ring.head == 0 && ring.tail == 7 && ring.stride == 32);
	connect_locally(sender, ep);
	for (size_t i = 0; i + 1 < ARRAY_SIZE(order); i++) {
		struct mlx5_mprq_wqe *wqe = (struct mlx5_mprq_wqe *)ring.buf + order[i];

		wqe->nseg.next_wqe_index = htobe16(order[i + 1]);
		mlx5dv_set_data_seg(&wqe->dseg, 100, ep->mr->lkey, (uintptr_t)ep->buf + i * 100);
		write_record(ring.dbrec, i + 1);
		fill_pattern(sender->buf, 100, i);
		complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 100);
		expect_cqe(&cq, MLX5_CQE_RESP_SEND, order[i]);
		assert_pattern(ep->buf + i * 100, 100, i);
	}
}

TEST(verbs_post_to_a_taken_srq)
{
	struct endpoint *sender = open_endpoint();
	struct ibv_srq *srq = owned(
		ibv_create_srq(sender->pd, &(struct ibv_srq_init_attr){ .attr = { 3, 4, 0 } }));
	struct endpoint *ep = open_endpoint(.pd = sender->pd, .srq = srq);
	struct mlx5dv_srq ring = { 0 };

	connect_locally(sender, ep);
	post_recv(ep, .id = 0, .length = 8);
	post_recv(ep, .id = 1, .length = 8);
	assert_ok(mlx5dv_init_obj(&(struct mlx5dv_obj){ .srq = { srq, &ring } }, MLX5DV_OBJ_SRQ));
	for (uint64_t i = 0; i < 20; i++) {
		post_recv(ep, .id = i + 2, .length = 8);
		assert_int_equal(try_recv(ep, .length = 8), ENOMEM);
		complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 8);
		expect_wc(ep->cq, i, IBV_WC_SUCCESS);
	}
}
