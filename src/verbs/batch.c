// SPDX-License-Identifier: BSD-2-Clause
/*
 * The ibv_wr_*() interface. Requests are built in the send queue, and posted all or none. The
 * common calls try the short way first, and name themselves only when there may be more to say.
 */
#include "device/transport/posting.h"
#include "device/transport/qp_types.h"
#include "verbs/edge.h"

static struct user_qp *to_qp(struct ibv_qp_ex *ex)
{
	return container_of(ex, struct user_qp, ex);
}

static void open_batch(struct user_qp *qp)
{
	qp->batch = (struct wr_batch){ 0 };
	vb_store(&qp->batcher, this_thread());
}

/* If this fails, so do the calls that follow: they find no batch, or one with an error. */
static VB_NOINLINE void start_or_explain(struct user_qp *qp)
{
	VB_CALL_NAMED("ibv_wr_start");
	const int error = begin_sending(qp);

	if (likely(!error)) {
		open_batch(qp);
		return;
	}
	vb_wr_fail(qp, error);
	queue_leave(&qp->sending);
}

static void wr_start(struct ibv_qp_ex *ex)
{
	struct user_qp *qp = to_qp(ex);

	queue_enter(&qp->sending, "ibv_wr_start");
	if (likely(vb_sq_try_begin(qp->hw)))
		open_batch(qp);
	else
		start_or_explain(qp);
	/* The program writes wr_id and wr_flags under the queue's lock. */
	if (vb_under_tsan())
		vb_tsan_acquire();
}

static bool batch_is_sound(const struct user_qp *qp)
{
	return vb_load(&qp->batcher) && !qp->batch.error && !qp->batch.needs_address;
}

static void finish_request(struct user_qp *qp)
{
	if (unlikely(qp->batch.needs_address) && !qp->batch.error)
		vb_wr_fail(qp, vb_refuse(EINVAL, "a request was not given its destination"));
}

/* The next batch may belong to another thread as soon as the queue is let go. */
static void close_batch(struct user_qp *qp, void (*let_go)(struct vb_qp *))
{
	VB_TSAN_HIDE();
	const bool open = vb_load(&qp->batcher);

	qp->batch = (struct wr_batch){ 0 };
	vb_store(&qp->batcher, NULL);
	if (likely(open)) {
		let_go(qp->hw);
		queue_leave(&qp->sending);
	}
}

static void require_batch(struct user_qp *qp)
{
	if (unlikely(!vb_load(&qp->batcher)) && !qp->batch.error)
		vb_wr_fail(qp, vb_refuse(EINVAL, "ibv_wr_start() was not called"));
}

static VB_NOINLINE int abort_and_explain(struct user_qp *qp)
{
	VB_CALL_NAMED("ibv_wr_complete");
	int error;

	require_batch(qp);
	finish_request(qp);
	error = qp->batch.error;
	close_batch(qp, vb_sq_abort);
	return return_errno(error);
}

static int wr_complete(struct ibv_qp_ex *ex)
{
	struct user_qp *qp = to_qp(ex);

	if (unlikely(!batch_is_sound(qp)))
		return abort_and_explain(qp);
	close_batch(qp, vb_sq_commit);
	return 0;
}

static void wr_abort(struct ibv_qp_ex *ex)
{
	close_batch(to_qp(ex), vb_sq_abort);
}

static bool goes_to_a_peer(enum vb_wr_op op)
{
	return op != VB_WR_LOCAL_INV && op != VB_WR_BIND_WINDOW && op != VB_WR_ACTION &&
	       op != VB_WR_NOP;
}

static bool needs_address(const struct user_qp *qp, enum vb_wr_op op)
{
	return (1 << qp->type & (UD | XRC_SEND | DCI)) && goes_to_a_peer(op);
}

struct vb_wqe *vb_wr_add(struct user_qp *qp, enum vb_wr_op op)
{
	require_batch(qp);
	finish_request(qp);
	if (unlikely(qp->batch.error))
		return NULL;
	vb_wr_fail(qp, vb_sq_add(qp->hw, op, qp->ex.wr_id, qp->ex.wr_flags, &qp->batch.wqe));
	qp->batch.needs_address = needs_address(qp, op);
	return qp->batch.wqe;
}

static struct vb_wqe *aim(struct vb_wqe *wqe, uint32_t rkey, uint64_t remote_addr, uint32_t imm)
{
	wqe->rkey = rkey;
	wqe->remote_addr = remote_addr;
	wqe->imm = imm;
	return wqe;
}

static VB_NOINLINE struct vb_wqe *add_or_explain(struct user_qp *qp, const char *call,
						 enum vb_wr_op op, uint32_t rkey,
						 uint64_t remote_addr, uint32_t imm)
{
	VB_CALL_NAMED(call);
	struct vb_wqe *wqe = vb_wr_add(qp, op);

	return wqe ? aim(wqe, rkey, remote_addr, imm) : NULL;
}

static VB_INLINE struct vb_wqe *add(struct ibv_qp_ex *ex, const char *call, enum vb_wr_op op,
				    uint32_t rkey, uint64_t remote_addr, uint32_t imm)
{
	struct user_qp *qp = to_qp(ex);
	struct vb_wqe *wqe =
		batch_is_sound(qp) ? vb_sq_try_add(qp->hw, op, ex->wr_id, ex->wr_flags) : NULL;

	if (unlikely(!wqe))
		return add_or_explain(qp, call, op, rkey, remote_addr, imm);
	qp->batch.wqe = wqe;
	qp->batch.needs_address = needs_address(qp, op);
	return aim(wqe, rkey, remote_addr, imm);
}

static void wr_send(struct ibv_qp_ex *ex)
{
	add(ex, "ibv_wr_send", VB_WR_SEND, 0, 0, 0);
}

static void wr_send_imm(struct ibv_qp_ex *ex, __be32 imm)
{
	add(ex, "ibv_wr_send_imm", VB_WR_SEND_IMM, 0, 0, imm);
}

static void wr_send_inv(struct ibv_qp_ex *ex, uint32_t key)
{
	add(ex, "ibv_wr_send_inv", VB_WR_SEND_INV, 0, 0, key);
}

static void wr_local_inv(struct ibv_qp_ex *ex, uint32_t key)
{
	add(ex, "ibv_wr_local_inv", VB_WR_LOCAL_INV, 0, 0, key);
}

static void wr_rdma_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr)
{
	add(ex, "ibv_wr_rdma_read", VB_WR_READ, rkey, remote_addr, 0);
}

static void wr_rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr)
{
	add(ex, "ibv_wr_rdma_write", VB_WR_WRITE, rkey, remote_addr, 0);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr, __be32 imm)
{
	add(ex, "ibv_wr_rdma_write_imm", VB_WR_WRITE_IMM, rkey, remote_addr, imm);
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr,
			      uint64_t compare, uint64_t swap)
{
	struct vb_wqe *wqe = add(ex, "ibv_wr_atomic_cmp_swp", VB_WR_CMP_SWAP, rkey, remote_addr, 0);

	if (wqe) {
		wqe->atomic.compare_add = compare;
		wqe->atomic.swap = swap;
	}
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr,
				uint64_t addend)
{
	struct vb_wqe *wqe =
		add(ex, "ibv_wr_atomic_fetch_add", VB_WR_FETCH_ADD, rkey, remote_addr, 0);

	if (wqe) {
		wqe->atomic.compare_add = addend;
		wqe->atomic.swap = 0;
	}
}

static void wr_atomic_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr,
			    const void *value)
{
	VB_CALL_NAMED("ibv_wr_atomic_write");
	struct vb_wqe *wqe = add(ex, NULL, VB_WR_ATOMIC_WRITE, rkey, remote_addr, 0);

	if (wqe)
		vb_wr_fail(to_qp(ex),
			   vb_wqe_add_inline(to_qp(ex)->hw, wqe, value, sizeof(uint64_t)));
}

static void wr_flush(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr, size_t length,
		     uint8_t placement, uint8_t selectivity)
{
	VB_CALL_NAMED("ibv_wr_flush");
	struct vb_wqe *wqe = add(ex, NULL, VB_WR_FLUSH, rkey, remote_addr, 0);

	if (!wqe)
		return;
	wqe->flush.length = length;
	wqe->flush.placement = placement;
	wqe->flush.selectivity = selectivity;
	if (wqe->flush.length != length)
		vb_wr_fail(to_qp(ex),
			   vb_refuse(EINVAL, "%zu bytes are too many for one flush", length));
}

static void wr_bind_mw(struct ibv_qp_ex *ex, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *info)
{
	VB_CALL_NAMED("ibv_wr_bind_mw");
	struct vb_wqe *wqe = vb_wr_add(to_qp(ex), VB_WR_BIND_WINDOW);

	if (wqe)
		vb_wr_fail(to_qp(ex),
			   check_type_2(mw) ?: fill_bind(to_qp(ex), wqe, mw, rkey, info));
}

static void wr_send_tso(struct ibv_qp_ex *ex, void *header, uint16_t header_size, uint16_t mss)
{
	VB_CALL_NAMED("ibv_wr_send_tso");
	struct user_qp *qp = to_qp(ex);
	struct vb_wqe *wqe = vb_wr_add(qp, VB_WR_TSO);

	if (wqe)
		vb_wr_fail(qp, vb_wqe_set_tso(qp->hw, wqe, header, header_size, mss));
}

/* The request that a setter applies to, or NULL if the batch has failed. */
static struct vb_wqe *latest(struct user_qp *qp)
{
	if (unlikely(!qp->batch.wqe) && !qp->batch.error)
		vb_wr_fail(qp, vb_refuse(EINVAL, "no request has been begun"));
	return qp->batch.wqe;
}

static struct vb_wqe *latest_to_address(struct user_qp *qp, enum vb_qp_type type)
{
	if (unlikely(qp->type != type))
		vb_wr_fail(qp, vb_refuse(EINVAL, "this type of QP takes no such destination"));
	qp->batch.needs_address = false;
	return latest(qp);
}

static void wr_set_ud_addr(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	VB_CALL_NAMED("ibv_wr_set_ud_addr");
	struct vb_wqe *wqe = latest_to_address(to_qp(ex), VB_QP_UD);

	if (likely(wqe))
		vb_wr_fail(to_qp(ex), fill_datagram(to_qp(ex), wqe, ah, qpn, qkey));
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *ex, uint32_t srqn)
{
	VB_CALL_NAMED("ibv_wr_set_xrc_srqn");
	struct vb_wqe *wqe = latest_to_address(to_qp(ex), VB_QP_XRC_SEND);

	if (likely(wqe))
		wqe->target = srqn;
}

static VB_COLD VB_NOINLINE void refuse_sges(struct user_qp *qp, const char *call,
					    const struct ibv_sge *sg, size_t count)
{
	VB_CALL_NAMED(call);

	if (latest(qp))
		vb_wr_fail(qp, vb_wqe_set_sges(qp->hw, qp->batch.wqe, sg, count));
}

static void wr_set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *sg)
{
	struct user_qp *qp = to_qp(ex);

	if (unlikely(!qp->batch.wqe || !vb_wqe_try_set_sges(qp->hw, qp->batch.wqe, sg, count)))
		refuse_sges(qp, "ibv_wr_set_sge_list", sg, count);
}

static void wr_set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t addr, uint32_t length)
{
	struct user_qp *qp = to_qp(ex);

	if (likely(qp->batch.wqe))
		wqe_set_sges(qp->batch.wqe, &(struct ibv_sge){ addr, length, lkey }, 1);
	else
		refuse_sges(qp, "ibv_wr_set_sge", NULL, 0);
}

static VB_COLD VB_NOINLINE void refuse_inline_data(struct user_qp *qp, void *addr, size_t length)
{
	VB_CALL_NAMED("ibv_wr_set_inline_data");

	if (latest(qp))
		vb_wr_fail(qp, vb_wqe_add_inline(qp->hw, qp->batch.wqe, addr, length));
}

static void wr_set_inline_data(struct ibv_qp_ex *ex, void *addr, size_t length)
{
	struct user_qp *qp = to_qp(ex);

	if (unlikely(!qp->batch.wqe || !vb_wqe_try_add_inline(qp->hw, qp->batch.wqe, addr, length)))
		refuse_inline_data(qp, addr, length);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ex, size_t count,
				    const struct ibv_data_buf *list)
{
	VB_CALL_NAMED("ibv_wr_set_inline_data_list");

	for (size_t i = 0; i < count; i++)
		wr_set_inline_data(ex, list[i].addr, list[i].length);
}

void install_batch_ops(struct user_qp *qp)
{
	struct ibv_qp_ex *ex = &qp->ex;

	ex->wr_start = wr_start;
	ex->wr_complete = wr_complete;
	ex->wr_abort = wr_abort;
	ex->wr_send = wr_send;
	ex->wr_send_imm = wr_send_imm;
	ex->wr_send_inv = wr_send_inv;
	ex->wr_send_tso = wr_send_tso;
	ex->wr_local_inv = wr_local_inv;
	ex->wr_rdma_read = wr_rdma_read;
	ex->wr_rdma_write = wr_rdma_write;
	ex->wr_rdma_write_imm = wr_rdma_write_imm;
	ex->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
	ex->wr_atomic_fetch_add = wr_atomic_fetch_add;
	ex->wr_bind_mw = wr_bind_mw;
	ex->wr_set_ud_addr = wr_set_ud_addr;
	ex->wr_set_xrc_srqn = wr_set_xrc_srqn;
	ex->wr_set_sge = wr_set_sge;
	ex->wr_set_sge_list = wr_set_sge_list;
	ex->wr_set_inline_data = wr_set_inline_data;
	ex->wr_set_inline_data_list = wr_set_inline_data_list;
	qp->compat.newer.wr_atomic_write = wr_atomic_write;
	qp->compat.newer.wr_flush = wr_flush;
}
