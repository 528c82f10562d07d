/* SPDX-License-Identifier: BSD-2-Clause */
/* The ring of receive WQEs behind a receive queue. These need the lock of the queue's owner. */
#ifndef VB_DEVICE_MLX5_RECV_RING_H
#define VB_DEVICE_MLX5_RECV_RING_H

#include "device/hca/hooks.h"
#include "device/mlx5/rings.h"

/* Needs no lock. With no memory in @shape, it allocates a ring that suits @rq. */
int recv_ring_create(const struct vb_recv_queue *rq, const struct vb_mlx5_recv_ring *shape,
		     const struct vb_allocator *allocator, struct recv_ring **ring);

/* Puts @ring behind @rq, and moves into it the receives that are there. */
void recv_ring_install(struct vb_recv_queue *rq, struct recv_ring *ring);
const struct vb_mlx5_recv_ring *recv_ring_shape(const struct recv_ring *ring);
void recv_ring_reset(struct vb_recv_queue *rq);

void recv_ring_query(struct vb_recv_queue *rq, struct vb_mlx5_counters *counters);

#endif
