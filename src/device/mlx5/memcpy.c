// SPDX-License-Identifier: BSD-2-Clause
/* The request that copies between two local keys. */
#include <stdlib.h>

#include "device/mlx5/umr.h"

struct copy {
	struct vb_action action;
	uint32_t pdn;
	struct ibv_sge to, from;
};

static enum ibv_wc_status run(struct vb_action *self, struct vb_qp *qp, struct vb_reason *why)
{
	const struct copy *copy = container_of(self, struct copy, action);
	const struct ibv_sge *to = &copy->to, *from = &copy->from;
	struct vb_mkey_attr attr;
	char piece[8192];

	(void)qp;
	if (!vb_mkey_probe(from->lkey, copy->pdn, from->addr, from->length, 0, &attr, why) ||
	    !vb_mkey_probe(to->lkey, copy->pdn, to->addr, from->length, IBV_ACCESS_LOCAL_WRITE,
			   &attr, why))
		return IBV_WC_LOC_PROT_ERR;
	for (size_t done = 0, step; done < from->length; done += step) {
		step = vb_min(sizeof(piece), from->length - done);
		if (!vb_mkey_transfer(from->lkey, copy->pdn, from->addr + done, piece, step,
				      VB_FROM_MEMORY, why) ||
		    !vb_mkey_transfer(to->lkey, copy->pdn, to->addr + done, piece, step,
				      VB_TO_MEMORY, why))
			return IBV_WC_LOC_PROT_ERR;
	}
	return IBV_WC_SUCCESS;
}

static void release(struct vb_action *self)
{
	free(container_of(self, struct copy, action));
}

struct vb_action *vb_mlx5_memcpy_create(uint32_t pdn, const struct ibv_sge *to,
					const struct ibv_sge *from)
{
	struct copy *copy = malloc(sizeof(*copy));

	if (!copy)
		return NULL;
	*copy = (struct copy){ { "MEMCPY", IBV_WC_DRIVER3, run, release }, pdn, *to, *from };
	return &copy->action;
}
