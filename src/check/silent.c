// SPDX-License-Identifier: BSD-2-Clause
/* What works here, and on a card only by luck or by privilege. */
#include "check/objects.h"
#include "check/report.h"
#include "device/transport/inspect.h"

void vb_check_capability(const char *capability, const char *what)
{
	if (!vb_checking())
		return;
	report(CAPABILITY_NEEDED, site_of_call(), "on a card %s needs %s; %s was called", what,
	       capability, vb_current_call ?: "it");
	report_flush();
}

void vb_check_reads_set(const struct vb_qp *qp)
{
	struct audit *audit;
	struct site site;

	if (!vb_checking())
		return;
	site = site_of_call();
	vb_lock(&objects_lock);
	audit = audit_find(qp);
	if (audit)
		audit->reads_site = site;
	vb_unlock(&objects_lock);
}

static struct audit audit_of(const struct vb_qp *qp)
{
	struct audit copy = { 0 };
	const struct audit *audit;

	vb_lock(&objects_lock);
	audit = audit_find(qp);
	if (audit)
		copy = *audit;
	vb_unlock(&objects_lock);
	return copy;
}

void report_overasked(const struct vb_qp *qp, uint32_t limit)
{
	report(qp->req.reads > limit ? TOO_MANY_READS : TOO_MANY_READS_ALLOWED,
	       audit_of(qp).reads_site,
	       "QP %#x has a max_rd_atomic of %u, and its peer a max_dest_rd_atomic of %u, beyond which a card refuses READs and atomics; it was set",
	       qp->qpn, qp->attr.max_rd_atomic, limit);
}

void report_unrung(const struct vb_qp *qp, uint32_t blocks)
{
	report(DOORBELL_MISSING, audit_of(qp).site,
	       "the doorbell record of QP %#x shows %u new block%s, but nothing is sent without a store to its UAR; the QP was made",
	       qp->qpn, blocks, blocks == 1 ? "" : "s");
	report_flush();
}
