/* SPDX-License-Identifier: BSD-2-Clause */
/* MLX_CQ_ALLOC_TYPE, MLX_QP_ALLOC_TYPE and MLX_SRQ_ALLOC_TYPE, which the card's library obeys. */
#ifndef VB_DEVICE_QUEUE_HUGE_PAGES_H
#define VB_DEVICE_QUEUE_HUGE_PAGES_H

#include "device/hca/adapter.h"
#include "util/buffer.h"

/* @chosen if there is one; else one that insists on huge pages if the variable is HUGE; or NULL. */
const struct vb_allocator *queue_allocator(const struct vb_adapter *adapter,
					   const struct vb_allocator *chosen,
					   enum vb_buffer_use use);

#endif
