/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How large a queue comes out. Each driver has arithmetic of its own, and programs depend on it.
 * These turn what was asked into what is granted, or refuse it.
 */
#ifndef VB_CORE_SIZES_H
#define VB_CORE_SIZES_H

#include "core/core.h"

/* What a send request must have room for, beside its data. */
struct request_shape {
	enum vb_qp_type type;
	uint64_t operations; /* IBV_QP_EX_WITH_*, for libmlx5 */
	bool integrity;	     /* for mlx5_ib */
};

/* @blocks gets the size of a card's ring for such a queue. */
int grant_send_queue(enum vb_driver driver, const struct request_shape *shape,
		     struct ibv_qp_cap *cap, uint32_t *blocks);
int grant_receive_queue(enum vb_driver driver, struct ibv_qp_cap *cap);
/* Sets max_wr, max_sge and max_limit in @init. */
int grant_srq(enum vb_driver driver, const struct ib_srq_attr *asked, struct vb_srq_init *init);

#endif
