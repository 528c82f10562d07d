// SPDX-License-Identifier: BSD-2-Clause
/* Errors that stop less than a QP: those of a DCI's streams, and of signatures under pipelining. */
#include <errno.h>

#include "device/mlx5/send_ring.h"
#include "device/mlx5/umr.h"
#include "device/transport/transport.h"

static uint32_t stream_bit(const struct mlx5_qp *mlx5, uint16_t stream)
{
	return UINT32_C(1) << (stream & ((1U << mlx5->options.log_streams) - 1));
}

/* Returns false if there is no room. */
static bool watch_key(struct mlx5_qp *mlx5, uint32_t key)
{
	for (uint32_t i = 0; i < mlx5->key_count; i++)
		if (mlx5->keys[i] == key)
			return true;
	if (mlx5->key_count == WATCHED_KEYS)
		return false;
	mlx5->keys[mlx5->key_count++] = key;
	return true;
}

static bool watch_keys(struct mlx5_qp *mlx5, const struct vb_wqe *wqe)
{
	for (uint32_t i = 0; !(wqe->flags & IBV_SEND_INLINE) && i < wqe->num_sge; i++)
		if (!watch_key(mlx5, wqe->sg[i].lkey))
			return false;
	return true;
}

/* Streams that may fail take turns, so that a failure leaves no other request half done. */
bool mlx5_holds_back(struct vb_qp *qp, const struct vb_wqe *wqe)
{
	struct mlx5_qp *mlx5 = qp->sq.mlx5;

	if (mlx5->options.log_errored_streams)
		return true;
	return mlx5->options.drain_on_signature_error &&
	       (wqe->flags & IBV_SEND_FENCE || !watch_keys(mlx5, wqe));
}

static bool admit_pipelined(struct mlx5_qp *mlx5, const struct vb_wqe *wqe)
{
	vb_mkeys_lock();
	while (mlx5->key_count)
		mlx5->signature_failed |= vb_mlx5_mkey_has_error(mlx5->keys[--mlx5->key_count]);
	vb_mkeys_unlock();
	if (!mlx5->signature_failed || !(wqe->flags & IBV_SEND_FENCE)) {
		watch_keys(mlx5, wqe);
		return true;
	}
	mlx5->signature_failed = false;
	vb_store(&mlx5->qp->state, IBV_QPS_SQD);
	vb_raise(&mlx5->qp->owner, IBV_EVENT_SQ_DRAINED);
	return false;
}

bool mlx5_admit(struct vb_qp *qp, struct vb_wqe *wqe)
{
	struct mlx5_qp *mlx5 = qp->sq.mlx5;

	if (mlx5->errored_streams & stream_bit(mlx5, wqe->stream))
		wqe->status = IBV_WC_WR_FLUSH_ERR;
	return !mlx5->options.drain_on_signature_error || admit_pipelined(mlx5, wqe);
}

bool mlx5_fail_stream(struct vb_qp *qp, enum ibv_wc_status status, const char *why)
{
	struct mlx5_qp *mlx5 = qp->sq.mlx5;
	const struct vb_wqe *wqe = send_queue_at(&qp->sq, qp->sq.completed);

	if (qp->type != VB_QP_DCI)
		return false;
	mlx5->errored_streams |= stream_bit(mlx5, wqe->stream);
	if (__builtin_popcount(mlx5->errored_streams) >= 1 << mlx5->options.log_errored_streams)
		return false;
	complete_send(qp, status, why);
	/* The next request connects anew, whichever target it is for. */
	requester_disconnect(qp);
	requester_start(qp, qp->req.free_psn);
	vb_task_schedule(&qp->work);
	return true;
}

int vb_mlx5_stream_reset(struct vb_qp *qp, uint16_t stream)
{
	struct mlx5_qp *mlx5 = qp->sq.mlx5;
	bool errored;

	if (qp->type != VB_QP_DCI || !mlx5)
		return vb_refuse(EINVAL, "QP %#x is not a DCI", qp->qpn);
	vb_lock(&qp->lock);
	errored = qp_state(qp) == IBV_QPS_RTS && mlx5->errored_streams & stream_bit(mlx5, stream);
	if (errored)
		mlx5->errored_streams &= ~stream_bit(mlx5, stream);
	vb_unlock(&qp->lock);
	return errored ? 0
		       : vb_refuse(EINVAL, "stream %u has not failed, or the whole QP has", stream);
}

static int cancel(struct vb_qp *qp, uint64_t wr_id)
{
	int count = 0;

	if (qp_state(qp) != IBV_QPS_SQD)
		return vb_refuse(EINVAL, "QP %#x is in %s, not SQD", qp->qpn,
				 state_name(qp_state(qp)));
	for (uint32_t index = qp->req.started; index != qp->sq.posted; index++) {
		struct vb_wqe *wqe = send_queue_at(&qp->sq, index);

		if (wqe->wr_id != wr_id || wqe->internal)
			continue;
		wqe_release(wqe);
		wqe->op = VB_WR_NOP;
		count++;
	}
	return count;
}

int vb_mlx5_cancel(struct vb_qp *qp, uint64_t wr_id)
{
	int result;

	vb_lock(&qp->lock);
	result = cancel(qp, wr_id);
	vb_unlock(&qp->lock);
	return result;
}
