// SPDX-License-Identifier: BSD-2-Clause
/* Memory windows of both types, and invalidation. */
#include "support/harness.h"

#define START 1000
#define LENGTH 500
#define MW_OPS (IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV)

static const struct kind {
	const char *name;
	enum ibv_mw_type type;
	bool wr_api;
} kinds[] = {
	{ "type 1", IBV_MW_TYPE_1, false },
	{ "type 2", IBV_MW_TYPE_2, false },
	{ "type 2 by ibv_wr", IBV_MW_TYPE_2, true },
}, type_2[] = {
	{ "ibv_post_send", IBV_MW_TYPE_2, false },
	{ "ibv_wr", IBV_MW_TYPE_2, true },
};

/* The region itself gives no remote rights. */
static struct endpoint *connect_for(const struct kind *kind, struct ibv_pd *pd)
{
	return connected_endpoint(.mr_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND,
				  .wr_api = kind->wr_api, .more_send_ops = MW_OPS, .pd = pd);
}

static struct ibv_mw_bind_info usual_range(const struct endpoint *ep, unsigned int access)
{
	return (struct ibv_mw_bind_info){ ep->mr, (uintptr_t)ep->buf + START, LENGTH, access };
}

static void post_type_2_bind(struct endpoint *ep, struct ibv_mw *mw, uint32_t key,
			     struct ibv_mw_bind_info info)
{
	struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_BIND_MW,
					.send_flags = IBV_SEND_SIGNALED,
					.bind_mw = { mw, key, info } };

	if (ep->options.wr_api) {
		struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(ep->qp);

		ibv_wr_start(qp);
		qp->wr_id = 0;
		qp->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_bind_mw(qp, mw, key, &info);
		assert_ok(ibv_wr_complete(qp));
	} else {
		assert_ok(ibv_post_send(ep->qp, &wr, &bad));
	}
}

/* Posts a bind, and returns the key that the window will have. */
static uint32_t post_bind(struct endpoint *ep, struct ibv_mw *mw, struct ibv_mw_bind_info info)
{
	if (mw->type == IBV_MW_TYPE_1) {
		assert_ok(ibv_bind_mw(ep->qp, mw,
				      &(struct ibv_mw_bind){ 0, IBV_SEND_SIGNALED, info }));
	} else {
		post_type_2_bind(ep, mw, ibv_inc_rkey(mw->rkey), info);
		mw->rkey = ibv_inc_rkey(mw->rkey);
	}
	return mw->rkey;
}

static uint32_t bind_window(struct endpoint *ep, struct ibv_mw *mw, struct ibv_mw_bind_info info)
{
	uint32_t key = post_bind(ep, mw, info);

	assert_int_equal(expect_wc(ep->cq, 0, IBV_WC_SUCCESS).opcode, IBV_WC_BIND_MW);
	return key;
}

/* Both sides bind a window, and aim at the other's. */
static struct ibv_mw *swap_windows(struct endpoint *ep, const struct kind *kind,
				   unsigned int access)
{
	struct ibv_mw *mw = owned(ibv_alloc_mw(ep->pd, kind->type));

	ep->local.rkey = bind_window(ep, mw, usual_range(ep, access));
	ep->local.addr = access & IBV_ACCESS_ZERO_BASED ? 0 : (uintptr_t)ep->buf + START;
	exchange_addresses(ep);
	return mw;
}

static struct endpoint *ep;

static struct ibv_mw *set_up(const struct kind *kind, unsigned int access)
{
	start_peer();
	ep = connect_for(kind, NULL);
	return swap_windows(ep, kind, access);
}

/* Rank 0 tries to write; the window is then closed to it. */
static void expect_closed(void)
{
	barrier();
	if (!is_peer())
		complete_send(ep, IBV_WC_REM_ACCESS_ERR, IBV_WR_RDMA_WRITE, .length = 1);
	barrier();
}

TEST_EACH(a_window_gives_its_own_rights_to_its_own_range, kinds, ALSO_WITHOUT_PROCESS_VM)
{
	set_up(row, ACCESS_REMOTE);
	fill_pattern(ep->buf, LENGTH, my_rank());
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = LENGTH);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .offset = 2000, .length = LENGTH);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = 3000, .length = 8);
	barrier();
	assert_pattern(ep->buf + START, LENGTH, !my_rank());
	assert_pattern(ep->buf + 2000, LENGTH, my_rank());
	ep->remote.addr += LENGTH;
	expect_closed();
}

TEST_EACH(a_read_only_window_refuses_writes, kinds)
{
	set_up(row, IBV_ACCESS_REMOTE_READ);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = LENGTH);
	expect_closed();
}

TEST_EACH(a_bound_region_is_busy_until_the_window_is_deallocated, kinds)
{
	struct ibv_mw *mw = set_up(row, ACCESS_REMOTE);

	assert_int_equal(ibv_dereg_mr(ep->mr), EBUSY);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 1);
	barrier();
	destroy(mw);
	expect_closed();
}

TEST_EACH(an_unbound_window_is_closed, kinds)
{
	start_peer();
	ep = connect_for(row, NULL);
	ep->local.rkey = owned(ibv_alloc_mw(ep->pd, row->type))->rkey;
	exchange_addresses(ep);
	expect_closed();
}

TEST_EACH(a_window_is_no_local_key, kinds)
{
	uint32_t key = set_up(row, ACCESS_REMOTE)->rkey;

	complete_send(ep, IBV_WC_LOC_PROT_ERR, IBV_WR_SEND, .offset = START, .length = 1,
		      .lkey = key);
}

TEST(binding_a_type_1_window_again_ends_its_old_key)
{
	struct ibv_mw *mw = set_up(&kinds[0], ACCESS_REMOTE);
	uint32_t key = bind_window(ep, mw, usual_range(ep, ACCESS_REMOTE));

	exchange(key);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 1, .rkey = key);
	expect_closed();
}

TEST(binding_nothing_unbinds_a_type_1_window)
{
	struct ibv_mw *mw = set_up(&kinds[0], ACCESS_REMOTE);

	ep->local.rkey = bind_window(ep, mw, (struct ibv_mw_bind_info){ .mr = ep->mr });
	exchange_addresses(ep);
	expect_closed();
	destroy(ep->mr);
}

TEST_EACH(only_a_type_2_window_is_tied_to_its_qp, kinds)
{
	set_up(row, ACCESS_REMOTE);

	struct endpoint *other = connect_for(row, ep->pd);

	other->remote.addr = ep->remote.addr;
	if (!is_peer())
		complete_send(other,
			      row->type == IBV_MW_TYPE_1 ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR,
			      IBV_WR_RDMA_WRITE, .length = 1, .rkey = ep->remote.rkey);
}

/* libmlx5's set_umr_mkey_seg() passes on no more. The rest here names another window. */
TEST_EACH(a_bind_takes_only_the_low_byte_of_the_new_key, type_2)
{
	struct ibv_mw *mw, *other;
	uint8_t tag;

	start_peer();
	ep = connect_for(row, NULL);
	mw = owned(ibv_alloc_mw(ep->pd, IBV_MW_TYPE_2));
	other = owned(ibv_alloc_mw(ep->pd, IBV_MW_TYPE_2));
	tag = mw->rkey + 7;
	post_type_2_bind(ep, mw, (other->rkey & ~0xffU) | tag, usual_range(ep, ACCESS_REMOTE));
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	ep->local.rkey = (mw->rkey & ~0xffU) | tag;
	ep->local.addr += START;
	exchange_addresses(ep);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = LENGTH);
	ep->local.rkey = (other->rkey & ~0xffU) | tag;
	exchange_addresses(ep);
	expect_closed();
}

TEST_EACH(a_window_can_be_zero_based, type_2)
{
	set_up(row, ACCESS_REMOTE | IBV_ACCESS_ZERO_BASED);
	fill_pattern(ep->buf, 8, 1);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8, .remote_offset = 16);
	barrier();
	assert_pattern(ep->buf + START + 16, 8, 1);
}

TEST_EACH(local_invalidation_closes_a_window_and_frees_it_for_a_new_bind, type_2)
{
	struct ibv_mw *mw = set_up(row, ACCESS_REMOTE);
	struct ibv_wc wc = complete_send(ep, IBV_WC_SUCCESS, IBV_WR_LOCAL_INV, .imm = mw->rkey);
	uint32_t key = bind_window(ep, mw, usual_range(ep, ACCESS_REMOTE));

	assert_int_equal(wc.opcode, IBV_WC_LOCAL_INV);
	exchange(key);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 1, .rkey = key);
	barrier();
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_LOCAL_INV, .imm = mw->rkey);
	ep->remote.rkey = key;
	expect_closed();
	destroy(ep->mr);
}

TEST_EACH(a_send_can_invalidate_a_window, type_2, ALSO_WITHOUT_PROCESS_VM)
{
	struct ibv_mw *mw = set_up(row, ACCESS_REMOTE);

	if (is_peer()) {
		post_recv(ep, .length = 8);

		struct ibv_wc wc = expect_wc(ep->cq, 0, IBV_WC_SUCCESS);

		assert_int_equal(wc.wc_flags & (IBV_WC_WITH_INV | IBV_WC_WITH_IMM),
				 IBV_WC_WITH_INV);
		assert_int_equal(wc.invalidated_rkey, mw->rkey);
		assert_int_equal(wc.byte_len, 8);
	} else {
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND_WITH_INV, .length = 8,
			      .imm = ep->remote.rkey);
	}
	expect_closed();
}

TEST(a_key_can_be_sent_right_behind_its_bind)
{
	start_peer();
	ep = connect_for(&type_2[0], NULL);
	if (is_peer()) {
		struct ibv_mw *mw = owned(ibv_alloc_mw(ep->pd, IBV_MW_TYPE_2));
		uint32_t key = post_bind(ep, mw, usual_range(ep, ACCESS_REMOTE));

		post_send(ep, IBV_WR_SEND_WITH_IMM, .imm = key);
		return;
	}
	post_recv(ep);
	ep->remote.rkey = expect_wc(ep->cq, 0, IBV_WC_SUCCESS).imm_data;
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 1, .remote_offset = START);
}

TEST(a_bind_behind_a_retried_send_runs_once)
{
	start_peer();
	ep = connect_for(&type_2[0], NULL);
	post_send(ep, IBV_WR_SEND, .id = 1);
	post_bind(ep, owned(ibv_alloc_mw(ep->pd, IBV_MW_TYPE_2)), usual_range(ep, ACCESS_REMOTE));
	expect_no_wc(ep->cq);
	barrier();
	post_recv(ep, .id = 2);
	for (int i = 0; i < 3; i++)
		assert_int_equal(next_wc(ep->cq).status, IBV_WC_SUCCESS);
}

static const struct {
	const char *name;
	unsigned int mr_access;
	size_t length;
	bool twice;
} bad_binds[] = {
	{ "the region forbids binds", IBV_ACCESS_LOCAL_WRITE, LENGTH, false },
	{ "writes to a read-only region", IBV_ACCESS_MW_BIND, LENGTH, false },
	{ "past the region's end", IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND, 65536, false },
	{ "while it is bound", IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND, LENGTH, true },
};

TEST_EACH(a_bad_bind_fails_the_qp, bad_binds)
{
	ep = open_endpoint(.mr_access = row->mr_access);
	connect_locally(ep, ep);

	struct ibv_mw *mw = owned(ibv_alloc_mw(ep->pd, IBV_MW_TYPE_2));
	struct ibv_mw_bind_info info = usual_range(ep, IBV_ACCESS_REMOTE_WRITE);

	info.length = row->length;
	if (row->twice)
		bind_window(ep, mw, info);
	post_bind(ep, mw, info);
	expect_wc(ep->cq, 0, IBV_WC_MW_BIND_ERR);
	assert_int_equal(state_of(ep->qp), IBV_QPS_ERR);
}

TEST(a_type_1_window_cannot_be_invalidated)
{
	set_up(&kinds[0], ACCESS_REMOTE);
	if (is_peer()) {
		post_recv(ep);
		assert_int_not_equal(next_wc(ep->cq).status, IBV_WC_SUCCESS);
	} else {
		post_send(ep, IBV_WR_SEND_WITH_INV, .imm = ep->remote.rkey);
		assert_int_not_equal(next_wc(ep->cq).status, IBV_WC_SUCCESS);
	}
}

TEST(a_region_cannot_be_invalidated)
{
	ep = open_endpoint();
	connect_locally(ep, ep);
	post_send(ep, IBV_WR_LOCAL_INV, .imm = ep->mr->rkey);
	assert_int_not_equal(next_wc(ep->cq).status, IBV_WC_SUCCESS);
	set_state(ep->qp, IBV_QPS_RESET);
	bring_up(ep, IBV_QPS_RTS);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 1, .remote_offset = 1);
}

TEST(a_window_may_outlive_its_qp_and_a_waiting_bind_its_window, ONLY_GENERIC)
{
	ep = open_endpoint(.mr_access = ACCESS_ALL | IBV_ACCESS_MW_BIND);
	connect_locally(ep, ep);

	struct ibv_mw *stays = owned(ibv_alloc_mw(ep->pd, IBV_MW_TYPE_2));
	struct ibv_mw *goes = owned(ibv_alloc_mw(ep->pd, IBV_MW_TYPE_2));

	bind_window(ep, stays, usual_range(ep, ACCESS_REMOTE));
	set_state(ep->qp, IBV_QPS_SQD);
	post_bind(ep, goes, usual_range(ep, ACCESS_REMOTE));
	destroy(goes);
	set_state(ep->qp, IBV_QPS_RTS);
	expect_wc(ep->cq, 0, IBV_WC_MW_BIND_ERR);
	destroy(ep->qp);
	assert_refused(ibv_alloc_mw(ep->pd, 3), EINVAL);
}
