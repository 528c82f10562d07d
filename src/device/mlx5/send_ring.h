/* SPDX-License-Identifier: BSD-2-Clause */
/* What a QP has for the card's sake. */
#ifndef VB_DEVICE_MLX5_SEND_RING_H
#define VB_DEVICE_MLX5_SEND_RING_H

#include "device/mlx5/recv_ring.h"
#include "device/mlx5/uar.h"

enum {
	WATCHED_KEYS = 8
};

/* It changes under the QP's lock. */
struct mlx5_qp {
	struct vb_qp *qp;
	struct vb_mlx5_qp_options options;

	struct vb_mlx5_qp_rings rings;	  /* zeroed until they are attached */
	struct vb_buffer memory, records; /* if the device allocated them */
	_Atomic uint32_t fetched;	  /* blocks of the send ring; 16 bits count */
	_Atomic bool attached;

	/* Under the doorbell poller's lock. The records are polled only while no doorbell is to
	 * come. */
	struct uar_client client;
	struct watch records_watch;
	struct vb_task watch_records;
	bool backlog; /* what was rung for has not all been fetched */
	struct vb_task look_for_unrung;
	uint32_t unrung_end; /* where the record stood at its last look */

	struct vb_buffer narrow_queue;
	struct vb_mkey *inline_key; /* over the device's send queue, once that has been widened */

	uint32_t errored_streams; /* a mask */
	/* Signature pipelining: the keys that requests have used since they were last looked at. */
	uint32_t keys[WATCHED_KEYS], key_count;
	bool signature_failed;
};

/* submit.c. Needs the poster's lock too. Makes the last request of the queue what @wqe says. */
void submit_wqe(struct vb_qp *qp, const void *wqe, enum vb_wqe_origin origin);
VB_COLD void submit_malformed(struct vb_qp *qp, const char *why);

#endif
