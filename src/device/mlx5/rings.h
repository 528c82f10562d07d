/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Rings in the card's format, laid over the device's own queues. A program that has them makes no
 * call on the data path: a store to a UAR has its send WQEs parsed into the send queue, a receive
 * WQE is fetched when a message needs one, and completions are written as CQEs.
 *
 * Each vb_mlx5_*_attach() takes memory of the program's, or allocates it if the doorbell record is
 * NULL, and fills in the whole description. A second call describes what the first attached.
 * Rings go with their queue.
 */
#ifndef VB_DEVICE_MLX5_RINGS_H
#define VB_DEVICE_MLX5_RINGS_H

#include "device/transport/qp.h"

enum {
	VB_MLX5_MAX_WQE_BYTES = 63 * 16,
	VB_MLX5_MAX_SQ_BLOCKS = 1 << 15,
	VB_MLX5_MAX_RECV_WQE_BYTES = 512,
	VB_MLX5_UAR_BYTES = 4096,
	VB_MLX5_BLUEFLAME_AT = 0x800, /* in a UAR */
	VB_MLX5_BLUEFLAME_BYTES = 256,
	VB_MLX5_LOG_MAX_STREAMS = 4,
	VB_MLX5_LONGEST_SESSION = 16, /* of compressed CQEs */
};

struct vb_mlx5_uar;

int vb_mlx5_uar_create(struct vb_mlx5_uar **uar);
void *vb_mlx5_uar_page(const struct vb_mlx5_uar *uar);
/* Its creator's call must come after the end of the queues that were given it. */
void vb_mlx5_uar_put(struct vb_mlx5_uar *uar);

/* The keys that pin a ring and its doorbell record, and outlive them. NULL for the device's own. */
struct vb_mlx5_umems {
	struct vb_mkey *entries, *doorbell;
};

struct vb_mlx5_cq_ring {
	void *entries;
	__be32 *doorbell; /* the consumer index, and the request for an event */
	struct vb_mlx5_uar *uar;
	uint32_t count, entry_size;
	bool collapsed; /* every CQE goes to the first entry */
	struct vb_mlx5_umems umems;
};

struct vb_mlx5_cq_state {
	uint32_t count, entry_size;
	uint32_t produced, consumed;
	enum vb_cq_arming arming;
};

int vb_mlx5_cq_attach(struct vb_cq *cq, struct vb_mlx5_cq_ring *ring);
/*
 * Ends the program's ring with a resize CQE, and goes on in the entries of @next. -EBUSY if the
 * unpolled entries would not fit.
 */
int vb_mlx5_cq_switch(struct vb_cq *cq, const struct vb_mlx5_cq_ring *next);
void vb_mlx5_cq_query(struct vb_cq *cq, struct vb_mlx5_cq_state *state);

struct vb_mlx5_recv_ring {
	void *entries;
	__be32 *doorbell;
	uint32_t count, stride;
	bool has_header;     /* each WQE begins with a segment that names the next */
	bool linked;	     /* which is followed; otherwise the ring is cyclic */
	uint32_t head, tail; /* of the list of free WQEs, in a ring that the device allocated */
	struct vb_mlx5_umems umems;
};

struct vb_mlx5_counters {
	uint16_t fetched, posted;
};

int vb_mlx5_srq_attach(struct vb_srq *srq, struct vb_mlx5_recv_ring *ring);
void vb_mlx5_srq_query(struct vb_srq *srq, struct vb_mlx5_counters *counters);

struct vb_mlx5_qp_options {
	uint32_t user_index;
	uint8_t log_streams, log_errored_streams; /* of a DCI */
	bool drain_on_signature_error;
};

struct vb_mlx5_qp_rings {
	__be32 *doorbell; /* of the receive queue, then of the send queue */
	struct vb_mlx5_uar *uar;
	void *send_entries;
	uint32_t send_blocks;
	void *recv_entries;
	uint32_t recv_count, recv_stride;
	struct vb_mlx5_umems umems;
};

/* Comes first, if at all, while the QP is in RESET. */
int vb_mlx5_qp_configure(struct vb_qp *qp, const struct vb_mlx5_qp_options *options);
int vb_mlx5_qp_attach(struct vb_qp *qp, struct vb_mlx5_qp_rings *rings);
void vb_mlx5_qp_query(struct vb_qp *qp, struct vb_mlx5_counters *send,
		      struct vb_mlx5_counters *recv);

uint64_t vb_mlx5_dc_key(const struct vb_qp *qp);

/* Makes the NOP that was added last what @wqe says. A malformed one completes in error. */
void vb_mlx5_sq_fill_raw(struct vb_qp *qp, const void *wqe);

/* Lets a stream of a DCI go on after an error. */
int vb_mlx5_stream_reset(struct vb_qp *qp, uint16_t stream);
/* In SQD, turns the requests with @wr_id that have not begun into NOPs. Returns how many. */
int vb_mlx5_cancel(struct vb_qp *qp, uint64_t wr_id);

#endif
