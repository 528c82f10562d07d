/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The steps of device/transport/send_queue.h when all goes well, inline for the edges. Where one of
 * them fails it has changed nothing, and the function without "try" waits, or says why.
 */
#ifndef VB_DEVICE_TRANSPORT_POSTING_H
#define VB_DEVICE_TRANSPORT_POSTING_H

#include "device/transport/qp_context.h"
#include "util/bulk_copy.h"
#include "util/fork.h"
#include "util/sanitizer.h"

static inline bool vb_sq_try_begin(struct vb_qp *qp)
{
	return qp->epoch == vb_epoch && !qp->sq.mlx5 && vb_trylock(&qp->sq.poster);
}

static inline struct vb_wqe *vb_sq_try_add(struct vb_qp *qp, enum vb_wr_op op, uint64_t wr_id,
					   unsigned int flags)
{
	struct vb_send_queue *sq = &qp->sq;

	if (unlikely(!(vb_load(&sq->open_ops) >> op & 1) || !send_queue_has_room(sq)))
		return NULL;
	return send_queue_append(sq, op, wr_id, flags | sq->forced_flags);
}

/* There is always room for one entry. */
static inline void wqe_set_sges(struct vb_wqe *wqe, const struct ibv_sge *sg, size_t count)
{
	uint64_t length = 0;
	uint8_t used = 0;

	for (size_t i = 0; i < count; i++) {
		if (likely(sg[i].length))
			wqe->sg[used++] = sg[i];
		length += sg[i].length;
	}
	wqe->num_sge = used;
	wqe->flags &= ~IBV_SEND_INLINE;
	wqe->length = vb_min(length, UINT32_MAX);
}

static inline bool vb_wqe_try_set_sges(struct vb_qp *qp, struct vb_wqe *wqe,
				       const struct ibv_sge *sg, size_t count)
{
	if (unlikely(count > qp->sq.max_sge))
		return false;
	wqe_set_sges(wqe, sg, count);
	return true;
}

static inline uint32_t wqe_inline_bytes(const struct vb_wqe *wqe)
{
	return wqe->flags & IBV_SEND_INLINE ? wqe->length : 0;
}

static inline bool vb_wqe_try_add_inline(struct vb_qp *qp, struct vb_wqe *wqe, const void *data,
					 size_t length)
{
	const uint32_t used = wqe_inline_bytes(wqe);

	if (unlikely(!(qp->sq.inline_ops >> wqe->op & 1) || length > qp->sq.max_inline - used))
		return false;
	wqe->flags |= IBV_SEND_INLINE;
	wqe->length = used + length;
	vb_asan_read(data, length);
	vb_copy_short((char *)wqe->sg + used, data, length);
	return true;
}

static inline bool vb_sq_has(const struct vb_qp *qp, enum vb_wr_op op)
{
	return qp->sq.ops >> op & 1;
}

#endif
