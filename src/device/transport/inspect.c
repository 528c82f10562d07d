// SPDX-License-Identifier: BSD-2-Clause
/* What --check needs of the transport. */
#include "device/transport/inspect.h"

#include "device/transport/transport.h"

const struct vb_check_hooks *vb_check_hooks;

void vb_qp_run_and_unlock(struct vb_qp *qp)
{
	requester_run(qp);
	vb_unlock(&qp->lock);
}

const char *vb_wr_name(enum vb_wr_op op)
{
	return wr_rules[op].name;
}

bool vb_wr_lands_here(enum vb_wr_op op)
{
	return wr_rules[op].lands_here;
}
