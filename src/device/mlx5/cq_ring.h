/* SPDX-License-Identifier: BSD-2-Clause */
/* The ring of CQEs behind a CQ. These are its hooks in the device's own CQ. */
#ifndef VB_DEVICE_MLX5_CQ_RING_H
#define VB_DEVICE_MLX5_CQ_RING_H

#include "device/queue/cq.h"

/* Under the CQ's lock. */
bool cq_ring_append(struct vb_cq *cq, const struct vb_cqe *entry);
/* Returns whether cq_notify() is due already. */
bool cq_ring_arm(struct vb_cq *cq, enum vb_cq_arming arming);
/* Drops the entries that the program has taken from the ring. */
void cq_ring_catch_up(struct vb_cq *cq);
/* Tells the doorbell record of those that verbs have taken. */
void cq_ring_publish(struct vb_cq *cq);
/* Follows the CQ to its new capacity, into @memory, which gets the old ring in return. */
void cq_ring_move(struct vb_cq *cq, struct vb_buffer *memory);

uint32_t cq_ring_capacity(const struct vb_cq *cq);

/* Without the lock. */
int cq_ring_alloc(const struct vb_cq *cq, uint32_t capacity, struct vb_buffer *memory);
void cq_ring_free(struct vb_cq *cq);

#endif
