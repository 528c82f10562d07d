/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posting send requests:
 *
 *     vb_sq_begin(qp);
 *     for each request
 *             vb_sq_add(qp, op, wr_id, flags, &wqe); fill in wqe; vb_wqe_set_...(qp, wqe, ...);
 *     vb_sq_commit(qp);
 *
 * Every function that returns an error has explained it. Posting never waits for room.
 */
#ifndef VB_DEVICE_TRANSPORT_SEND_QUEUE_H
#define VB_DEVICE_TRANSPORT_SEND_QUEUE_H

#include "device/transport/wqe.h"
#include "util/buffer.h"
#include "util/list.h"
#include "util/lock.h"

struct vb_qp_init;

/*
 * Counts run freely. Of the program's requests, released <= committed <= built; of all that the
 * requester has been given, completed <= posted.
 *
 * The two differ only in a queue that takes requests of the device's own, for a rendezvous. Those
 * cannot wait for a poster, so there the program builds in slots behind the ring, and a commit
 * copies from them.
 */
struct vb_send_queue {
	struct vb_lock poster; /* held from begin to commit, which the QP's lock is not */
	struct vb_buffer ring;
	uint32_t mask, stride;
	uint32_t first_draft, draft_mask; /* the slots in which the program builds */
	uint32_t max_wr, max_sge, max_inline;
	uint16_t tso_header_at, max_tso_header; /* in a slot, behind the data */
	uint32_t blocks;			/* vb_qp_init::send_blocks */
	uint32_t ops, inline_ops;		/* masks of enum vb_wr_op */
	_Atomic uint32_t open_ops;	/* the first, or none while the state allows no request */
	uint32_t forced_flags;		/* IBV_SEND_* */
	uint32_t built;			/* under the poster's lock */
	uint32_t committed;		/* changes under both locks */
	uint32_t posted, completed;	/* under the QP's lock */
	uint32_t own_completed;		/* of those, the device's */
	_Atomic uint32_t released;	/* by polling */
	_Atomic(struct mlx5_qp *) mlx5; /* once a program has asked for something of the card's */
	const struct vb_allocator *allocator;
	bool is_sender; /* under the QP's lock: whether it is among its CQ's senders */
	struct vb_list sender;
};

static inline struct vb_wqe *send_queue_slot(const struct vb_send_queue *sq, size_t slot)
{
	return (struct vb_wqe *)((char *)sq->ring.memory + slot * sq->stride);
}

static inline struct vb_wqe *send_queue_at(const struct vb_send_queue *sq, uint32_t index)
{
	return send_queue_slot(sq, index & sq->mask);
}

/* Where the program builds its request of that number. */
static inline struct vb_wqe *send_queue_draft(const struct vb_send_queue *sq, uint32_t number)
{
	return send_queue_slot(sq, sq->first_draft + (number & sq->draft_mask));
}

static inline uint8_t *wqe_tso_header(const struct vb_send_queue *sq, struct vb_wqe *wqe)
{
	return (uint8_t *)wqe + sq->tso_header_at;
}

static inline size_t send_queue_slots(const struct vb_send_queue *sq)
{
	return sq->first_draft + (sq->max_wr ? sq->draft_mask + 1 : 0);
}

/* How many of the program's requests are complete. Needs the QP's lock. */
static inline uint32_t send_queue_finished(const struct vb_send_queue *sq)
{
	return sq->completed - sq->own_completed;
}

/* Needs the poster's lock. */
static inline bool send_queue_has_room(struct vb_send_queue *sq)
{
	return sq->built - vb_load_acquire(&sq->released) < sq->max_wr;
}

static inline struct vb_wqe *wqe_start(struct vb_wqe *wqe, enum vb_wr_op op, uint64_t wr_id,
				       unsigned int flags)
{
	wqe->wr_id = wr_id;
	wqe->op = op;
	wqe->flags = flags & ~IBV_SEND_INLINE;
	wqe->num_sge = 0;
	wqe->status = IBV_WC_SUCCESS;
	wqe->length = 0;
	wqe->internal = false;
	wqe->origin = VB_WQE_VERBS;
	if (unlikely(op == VB_WR_ACTION))
		wqe->action = NULL;
	return wqe;
}

/* vb_sq_add() with no checks. */
static inline struct vb_wqe *send_queue_append(struct vb_send_queue *sq, enum vb_wr_op op,
					       uint64_t wr_id, unsigned int flags)
{
	const uint32_t number = sq->built++;
	struct vb_wqe *wqe = wqe_start(send_queue_draft(sq, number), op, wr_id, flags);

	wqe->cookie = number;
	return wqe;
}

/* On success the caller must commit or abort. */
int vb_sq_begin(struct vb_qp *qp);

/*
 * Checks the QP's state, its room, and that its type has @op. IBV_SEND_INLINE in @flags is
 * ignored. The request starts with no data, and its number for a cookie; its other fields hold
 * rubbish.
 */
int vb_sq_add(struct vb_qp *qp, enum vb_wr_op op, uint64_t wr_id, unsigned int flags,
	      struct vb_wqe **wqe);

int vb_wqe_set_sges(struct vb_qp *qp, struct vb_wqe *wqe, const struct ibv_sge *sg, size_t count);
/* Copies data into the request, after what earlier calls put there. */
int vb_wqe_add_inline(struct vb_qp *qp, struct vb_wqe *wqe, const void *data, size_t length);

/* Has a request that a card would take, and then fail, complete in error. Says @why. */
VB_COLD void vb_wqe_set_malformed(struct vb_qp *qp, struct vb_wqe *wqe, const char *why);

/* Adds such a request, for an @op that the QP's type lacks. VB_WR_OPS is one that all lack. */
int vb_sq_add_foreign(struct vb_qp *qp, enum vb_wr_op op, uint64_t wr_id, unsigned int flags);

uint32_t vb_sq_max_inline(const struct vb_qp *qp);

/* Takes back the request that was added last. */
void vb_sq_retract(struct vb_qp *qp);
void vb_sq_commit(struct vb_qp *qp);
void vb_sq_abort(struct vb_qp *qp);

/* For the QP. Adds room for @own requests of the device. */
int send_queue_init(struct vb_qp *qp, const struct vb_qp_init *init, uint32_t own);
/* Under both locks: gives the requester what has been built. */
void send_queue_publish(struct vb_qp *qp);
/* Under the QP's lock: one of those @own, to be filled in. It goes to tags_request_done(). */
struct vb_wqe *send_queue_post_own(struct vb_send_queue *sq, enum vb_wr_op op, uint64_t wr_id,
				   unsigned int flags);
/* Under the QP's lock, once all requests are discarded: frees their slots. */
void send_queue_reset(struct vb_send_queue *sq);
/* Releases what a request owns, when it leaves the queue. */
void wqe_release(struct vb_wqe *wqe);

/* For a request of VB_WR_TSO. It copies the header. */
int vb_wqe_set_tso(struct vb_qp *qp, struct vb_wqe *wqe, const void *header, uint16_t length,
		   uint16_t mss);

#endif
