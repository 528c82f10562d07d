// SPDX-License-Identifier: BSD-2-Clause
/*
 * What a ConnectX takes and refuses. "qp.c" and the like are in rdma-core's providers/mlx5, and
 * Linux is 6.12's drivers/infiniband.
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "support/harness.h"

enum {
	WR_ATOMIC_WRITE = 15,
	WITH_FLUSH = 1 << 11,
	WITH_ATOMIC_WRITE = 1 << 12,
	ACCESS_FLUSH_GLOBAL = 1 << 8,
};

#define looped(...) loop(open_endpoint(__VA_ARGS__))

static struct endpoint *loop(struct endpoint *ep)
{
	connect_locally(ep, ep);
	return ep;
}

/* qp.c: _mlx5_post_send() writes any opcode that it has a name for. */
static const struct {
	const char *name;
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	unsigned int flags;
	const char *why;
} misfits[] = {
	{ "READ on UC", IBV_QPT_UC, IBV_WR_RDMA_READ, 0, "UC, which has no READ" },
	{ "WRITE on UD", IBV_QPT_UD, IBV_WR_RDMA_WRITE, 0, "UD, which has no WRITE" },
	{ "TSO on RC", IBV_QPT_RC, IBV_WR_TSO, 0, "RC, which has no TSO" },
	{ "an inline READ", IBV_QPT_RC, IBV_WR_RDMA_READ, IBV_SEND_INLINE, "cannot be inline" },
};

TEST_EACH(a_request_that_makes_no_sense_is_posted_and_fails_in_its_turn, misfits)
{
	struct endpoint *ep = looped(.type = row->type);

	assert_int_equal(try_send(ep, (enum ibv_wr_opcode)WR_ATOMIC_WRITE, .length = 8), EINVAL);
	capture_stderr();
	post_send(ep, row->opcode, .id = 1, .length = 8, .flags = row->flags, .unsignaled = true);
	expect_wc(ep->cq, 1, IBV_WC_LOC_QP_OP_ERR);
	assert_contains(captured_stderr(), row->why);
}

/* verbs.c: set_qp_operational_state() */
TEST(no_request_is_taken_before_the_first_rts)
{
	struct endpoint *ep = open_endpoint(), *batcher = open_endpoint(.wr_api = true);

	bring_up(ep, IBV_QPS_INIT);
	set_state(ep->qp, IBV_QPS_ERR);
	assert_int_equal(try_send(ep, IBV_WR_SEND), ENOMEM);
	assert_int_equal(try_send(batcher, IBV_WR_SEND), EINVAL);
	set_state(ep->qp, IBV_QPS_RESET);
	set_state(loop(ep)->qp, IBV_QPS_ERR);
	complete_send(ep, IBV_WC_WR_FLUSH_ERR, IBV_WR_SEND);
}

/* qp.c: _mlx5_post_send() counts the entries first; _mlx5_send_wr_set_sge() does not count. */
TEST(inline_data_has_a_limit_of_entries_and_a_single_entry_has_none)
{
	struct endpoint *ep = looped(.sges = 1), *batcher = looped(.sges = 0, .wr_api = true);
	struct ibv_sge list[] = { sge_at(ep, 0, 1), sge_at(ep, 1, 1) };
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(batcher->qp);

	assert_int_equal(try_send(ep, IBV_WR_RDMA_WRITE, .sges = list, .sge_count = 2,
				  .flags = IBV_SEND_INLINE),
			 ENOMEM);
	fill_pattern(batcher->buf, 8, 1);
	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, batcher->mr->rkey, (uintptr_t)batcher->buf + 8);
	ibv_wr_set_sge(qp, batcher->mr->lkey, (uintptr_t)batcher->buf, 8);
	assert_ok(ibv_wr_complete(qp));
	expect_wc(batcher->cq, 0, IBV_WC_SUCCESS);
	assert_pattern(batcher->buf + 8, 8, 1);
}

/* qp.c: set_data_ptr_seg_atomic() */
TEST(an_atomic_brings_eight_bytes_whatever_its_entry_says)
{
	struct endpoint *ep = looped();

	fill_pattern(ep->buf + 64, 8, 1);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 4,
		      .remote_offset = 64);
	assert_pattern(ep->buf, 8, 1);
}

/* Linux: MLX5_MAX_SGE_RD */
TEST(a_write_may_have_more_entries_than_a_read)
{
	struct endpoint *ep = looped(.sges = 32, .depth = 1);
	struct ibv_sge list[31];

	for (size_t i = 0; i < ARRAY_SIZE(list); i++)
		list[i] = sge_at(ep, i, 1);
	fill_pattern(ep->buf, 31, 1);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .sges = list, .sge_count = 31,
		      .remote_offset = 100);
	assert_pattern(ep->buf + 100, 31, 1);
	complete_send(ep, IBV_WC_LOC_QP_OP_ERR, IBV_WR_RDMA_READ, .sges = list, .sge_count = 31);
}

/* srq.c: mlx5_post_srq_recv() passes a length of 0 on, and mlx5_post_recv() leaves it out. */
TEST(an_empty_entry_of_an_srq_holds_2_gib)
{
	struct ibv_pd *pd = owned(ibv_alloc_pd(open_context()));
	struct ibv_srq *srq =
		owned(ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } }));
	struct endpoint *ep = looped(.pd = pd, .srq = srq);
	struct ibv_sge empty[] = { sge_at(ep, 1000, 0), sge_at(ep, 0, 0) };

	fill_pattern(ep->buf, 100, 1);
	post_recv(ep, .id = 1, .sges = empty, .sge_count = 1);
	assert_int_equal(try_recv(ep, .sges = empty, .sge_count = 2), EINVAL);
	post_send(ep, IBV_WR_SEND, .length = 100, .unsignaled = true);
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	assert_pattern(ep->buf + 1000, 100, 1);
}

/* verbs.c: mlx5_modify_wq() starts the ring anew. */
TEST(a_work_queue_loses_the_receives_that_were_posted_in_reset)
{
	setenv("VERBATIM_LINK_LAYER", "ethernet", 1);

	struct endpoint *ep = open_endpoint();
	struct ibv_wq_init_attr init = {
		.wq_type = IBV_WQT_RQ, .max_wr = 1, .max_sge = 1, .pd = ep->pd, .cq = ep->cq
	};
	struct ibv_wq *wq = ibv_create_wq(ep->context, &init);
	struct ibv_wq_attr attr = { IBV_WQ_ATTR_STATE, .wq_state = IBV_WQS_RDY };
	struct ibv_recv_wr wr = { 0 }, *bad;

	assert_int_equal(init.max_wr, 4);
	assert_ok(ibv_post_wq_recv(wq, &wr, &bad));
	capture_stderr();
	assert_ok(ibv_modify_wq(wq, &attr));
	assert_contains(captured_stderr(), "posted in RESET are lost");
	attr.wq_state = IBV_WQS_ERR;
	assert_ok(ibv_modify_wq(wq, &attr));
	expect_no_wc(ep->cq);
	assert_ok(ibv_destroy_wq(wq));
}

/* qp.c: mlx5_bind_mw(), set_bind_wr() */
TEST(some_binds_are_refused_at_once)
{
	struct endpoint *ep = looped(.mr_access = ACCESS_ALL | IBV_ACCESS_MW_BIND);
	struct ibv_mw *mw = owned(ibv_alloc_mw(ep->pd, IBV_MW_TYPE_1));
	struct ibv_mw_bind bind = { .bind_info = { ep->mr, (uintptr_t)ep->buf, (1UL << 31) + 1,
						   IBV_ACCESS_REMOTE_READ } };

	assert_int_equal(ibv_bind_mw(ep->qp, mw, &bind), EOPNOTSUPP);
	bind.bind_info.length = 8;
	bind.bind_info.mr = owned(ibv_alloc_null_mr(ep->pd));
	assert_int_equal(ibv_bind_mw(ep->qp, mw, &bind), ENOTSUP);
	bind.bind_info.mr =
		owned(ibv_reg_mr(ep->pd, ep->buf, 8, IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED));
	assert_int_equal(ibv_bind_mw(ep->qp, mw, &bind), EINVAL);
}

/* Linux: __mlx5_ib_modify_qp(), query_qp_attr() */
TEST(attributes_are_cut_to_their_fields)
{
	struct endpoint *ep =
		looped(.timeout = 32 + 14, .retry_cnt = 8 + 6, .rnr_retry = 8 + 5,
		       .min_rnr_timer = 32 + 12, .rd_atomic = 3, .qp_access = ACCESS_ALL);
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_ok(ibv_query_qp(ep->qp, &attr, IBV_QP_STATE, &init));
	assert_true(attr.timeout == 14 && attr.retry_cnt == 6 && attr.rnr_retry == 5 &&
		    attr.min_rnr_timer == 12);
	assert_true(attr.max_rd_atomic == 4 && attr.max_dest_rd_atomic == 4);
	assert_int_equal(attr.qp_access_flags, ACCESS_REMOTE);

	ep = looped(.rd_atomic = 0);
	assert_ok(ibv_query_qp(ep->qp, &attr, IBV_QP_STATE, &init));
	assert_true(attr.max_rd_atomic == 1 && attr.max_dest_rd_atomic == 1);
	assert_int_equal(attr.qp_access_flags, IBV_ACCESS_REMOTE_WRITE);
}

static int step_to_rtr(struct endpoint *ep, uint8_t static_rate)
{
	struct ibv_qp_attr attr;
	int mask;

	bring_up(ep, IBV_QPS_INIT);
	mask = step_attributes(ep, IBV_QPS_RTR, &attr);
	attr.ah_attr.static_rate = static_rate;
	return ibv_modify_qp(ep->qp, &attr, mask);
}

/* Linux: ib_rate_to_mlx5() */
TEST(a_static_rate_must_be_one)
{
	struct endpoint *ep = open_endpoint();

	ep->remote = ep->local;
	assert_int_equal(step_to_rtr(ep, 1), EINVAL);
	assert_int_equal(step_to_rtr(ep, 200), EINVAL);
	assert_ok(step_to_rtr(ep, IBV_RATE_40_GBPS));
}

/* Linux: ib_resolve_unicast_gid_dmac() takes the MAC address from the GID for RoCE v1 alone. */
static const struct {
	const char *name;
	uint8_t gid_index;
	size_t changed_byte;
	int error;
} strangers[] = {
	{ "link-local, by RoCE v1", 0, 15, 0 },
	{ "link-local", 1, 15, ETIMEDOUT },
	{ "among the ports' addresses", 3, 15, ETIMEDOUT },
	{ "of another host, which may start later", 3, 12, 0 },
};

TEST_EACH(nobody_answers_for_a_gid_that_no_port_has, strangers)
{
	setenv("VERBATIM_LINK_LAYER", "ethernet", 1);

	struct endpoint *ep = open_endpoint(.gid_index = row->gid_index);
	struct ibv_ah_attr path;
	struct ibv_ah *ah;

	ep->remote = ep->local;
	ep->remote.gid.raw[row->changed_byte] ^= 0x75;
	assert_int_equal(step_to_rtr(ep, 0), row->error);
	path = path_to_remote(ep);
	ah = ibv_create_ah(ep->pd, &path);
	assert_int_equal(ah ? ibv_destroy_ah(ah) : errno, row->error);
}

/* IBA 9.7.4.1.2; met in spdk/spdk#2261 */
TEST(more_reads_than_the_responder_allows_draw_a_nak)
{
	struct endpoint *ep =
		(start_peer(), open_endpoint(.size = 4 * MIB, .rd_atomic = is_peer() ? 1 : 2));

	connect_endpoint(ep);
	if (is_peer())
		return;
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = 4 * MIB);
	stop_peer();
	post_send(ep, IBV_WR_RDMA_READ, .id = 1, .length = 4 * MIB);
	post_send(ep, IBV_WR_RDMA_READ, .id = 2, .length = 8);
	capture_stderr();
	continue_peer();
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	expect_wc(ep->cq, 2, IBV_WC_REM_INV_REQ_ERR);
	assert_contains(captured_stderr(), "max_dest_rd_atomic");
}

/* qp.c: MLX5_SUPPORTED_SEND_OPS_FLAGS_RC; Linux: ib_check_mr_access(), internal_fill_odp_caps() */
TEST(flush_and_atomic_write_are_absent_and_not_advertised)
{
	struct endpoint *ep = open_endpoint();
	struct ibv_qp_init_attr_ex attr = { .send_cq = ep->cq,
					    .recv_cq = ep->cq,
					    .qp_type = IBV_QPT_RC,
					    .comp_mask = IBV_QP_INIT_ATTR_PD |
							 IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
					    .pd = ep->pd };
	struct ibv_device_attr_ex device;

	attr.send_ops_flags = WITH_FLUSH;
	assert_refused(ibv_create_qp_ex(ep->context, &attr), EOPNOTSUPP);
	attr.send_ops_flags = WITH_ATOMIC_WRITE;
	assert_refused(ibv_create_qp_ex(ep->context, &attr), EOPNOTSUPP);
	assert_refused(ibv_reg_mr(ep->pd, ep->buf, 8, ACCESS_FLUSH_GLOBAL), EOPNOTSUPP);
	assert_ok(ibv_query_device_ex(ep->context, NULL, &device));
	assert_in_range(device.odp_caps.per_transport_caps.rc_odp_caps, 1,
			2 * IBV_ODP_SUPPORT_SRQ_RECV - 1);
	assert_int_equal(device.odp_caps.per_transport_caps.uc_odp_caps, 0);
}

TEST(an_atomic_write_from_another_kind_of_adapter_draws_a_nak)
{
	start_peer();
	if (!is_peer())
		setenv("VERBATIM_MODEL", "generic", 1);

	struct endpoint *ep = connected_endpoint();

	if (!is_peer())
		complete_send(ep, IBV_WC_REM_INV_REQ_ERR, (enum ibv_wr_opcode)WR_ATOMIC_WRITE,
			      .length = 8);
}

/* Linux: mlx5_ib_reg_user_mr() takes the iova as it comes. verbs.c: mlx5_alloc_null_mr() */
TEST(a_region_is_never_zero_based_and_the_null_one_is_of_no_pd)
{
	struct endpoint *ep = looped(.mr_access = ACCESS_ALL | IBV_ACCESS_ZERO_BASED);
	struct ibv_mr *null = owned(ibv_alloc_null_mr(owned(ibv_alloc_pd(ep->context))));

	fill_pattern(ep->buf, 100, 1);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 100, .lkey = null->lkey);
	assert_zero(ep->buf, 100);
}

static void *post_a_write(void *ep)
{
	post_send(ep, IBV_WR_RDMA_WRITE);
	return NULL;
}

/* mlx5.h: mlx5_spin_lock(), mlx5_spinlock_init_pd() */
static const struct {
	const char *name;
	bool by_variable;
} promises[] = { { "MLX5_SINGLE_THREADED", true }, { "thread domain", false } };

static struct ibv_pd *single_threaded_pd(bool by_variable)
{
	struct ibv_parent_domain_init_attr attr = { .pd = owned(ibv_alloc_pd(open_context())) };

	if (by_variable) {
		setenv("MLX5_SINGLE_THREADED", "1", 1);
		return attr.pd;
	}
	attr.td = owned(ibv_alloc_td(attr.pd->context, &(struct ibv_td_init_attr){ 0 }));
	return owned(ibv_alloc_parent_domain(attr.pd->context, &attr));
}

TEST_EACH(two_threads_in_a_queue_that_needs_no_lock_end_the_program, promises)
{
	const char *said;
	pid_t child;
	int status;

	capture_stderr();
	child = fork_bound();
	if (!child) {
		struct endpoint *ep =
			looped(.pd = single_threaded_pd(row->by_variable), .wr_api = true);
		pthread_t other;

		/* One after the other is fine. */
		assert_ok(pthread_create(&other, NULL, post_a_write, ep)
				  ?: pthread_join(other, NULL));
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
		signal(SIGABRT, SIG_DFL);
		ibv_wr_start(ibv_qp_to_qp_ex(ep->qp));
		assert_ok(pthread_create(&other, NULL, post_a_write, ep)
				  ?: pthread_join(other, NULL));
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	said = captured_stderr();
	assert_contains(said, "multithreading violation");
	assert_contains(said, row->name);
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}
