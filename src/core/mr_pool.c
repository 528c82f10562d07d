// SPDX-License-Identifier: BSD-2-Clause
/* A QP's pools of regions for fast registration. */
#include <verbatim/ib_rw.h>

#include "core/core.h"

static struct ib_mr *take(struct ib_qp *qp, struct vb_list *list, bool for_use)
{
	struct ib_mr *mr = NULL;

	vb_lock(&to_qp(qp)->pools);
	if (!vb_list_empty(list)) {
		mr = vb_list_first(list, struct ib_mr, qp_entry);
		vb_list_remove(&mr->qp_entry);
		qp->mrs_used += for_use;
	}
	vb_unlock(&to_qp(qp)->pools);
	return mr;
}

/* At the front, so that few regions are in use. */
static void add(struct ib_qp *qp, struct vb_list *list, struct ib_mr *mr, bool was_used)
{
	vb_lock(&to_qp(qp)->pools);
	vb_list_append(list->next, &mr->qp_entry);
	qp->mrs_used -= was_used;
	vb_unlock(&to_qp(qp)->pools);
}

struct ib_mr *ib_mr_pool_get(struct ib_qp *qp, struct vb_list *list)
{
	VB_CALL();

	return take(qp, list, true);
}

void ib_mr_pool_put(struct ib_qp *qp, struct vb_list *list, struct ib_mr *mr)
{
	VB_CALL();

	add(qp, list, mr, true);
}

int ib_mr_pool_init(struct ib_qp *qp, struct vb_list *list, int nr, enum ib_mr_type type,
		    u32 max_num_sg, u32 max_num_meta_sg)
{
	VB_CALL();
	const int error = admit(qp, "QP");

	if (error)
		return error;
	for (int i = 0; i < nr; i++) {
		struct ib_mr *mr =
			type == IB_MR_TYPE_INTEGRITY
				? ib_alloc_mr_integrity(qp->pd, max_num_sg, max_num_meta_sg)
				: ib_alloc_mr(qp->pd, type, max_num_sg);

		if (IS_ERR(mr)) {
			ib_mr_pool_destroy(qp, list);
			return (int)PTR_ERR(mr);
		}
		add(qp, list, mr, false);
	}
	return 0;
}

void ib_mr_pool_destroy(struct ib_qp *qp, struct vb_list *list)
{
	VB_CALL();

	for (struct ib_mr *mr; (mr = take(qp, list, false));)
		ib_dereg_mr(mr);
}
