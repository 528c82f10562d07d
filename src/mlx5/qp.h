/* SPDX-License-Identifier: BSD-2-Clause */
/* What libmlx5 keeps with a QP of verbs. */
#ifndef VB_MLX5_QP_H
#define VB_MLX5_QP_H

#include "device/mlx5/umr.h"
#include "mlx5/context.h"

struct direct_qp {
	struct mlx5dv_qp_ex ex;
	struct driver_data driver;
	struct user_qp *user;
	uint64_t operations; /* MLX5DV_QP_EX_WITH_* */

	/* The configuration of a key that is being built, while it has setters to come. */
	struct vb_mlx5_umr *umr;
	const struct object *mkey;
	unsigned int setters_left;
};

/* Gives @qp its struct direct_qp, if it has none yet. NULL without memory. */
struct direct_qp *direct_qp_of(struct user_qp *qp);

#endif
