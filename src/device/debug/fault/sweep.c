// SPDX-License-Identifier: BSD-2-Clause
/* The device's entries in the journal of a sweep. */
#include "device/debug/fault/sweep.h"

#include <string.h>

#include "util/journal.h"
#include "util/site.h"

unsigned int surveyed_kinds(void)
{
	return vb_journal() ? vb_journal()->surveyed : 0;
}

/* A failure that the peer has too does not leave that waiting for ever. */
static const char *failure_of(const struct chance *chance)
{
	if (chance->opcode == VB_ON_RECV)
		return "loc_len_err,opcode=recv";
	return chance->allows ? "loc_prot_err" : "rem_op_err";
}

void survey_chance(const struct chance *chance, uint32_t qp)
{
	struct vb_reason fault;

	if (chance->call)
		vb_reason_set(&fault, "call:name=%s", chance->call);
	else if (qp && (chance->opcode & (VB_ON_REQUESTS | VB_ON_RECV)))
		vb_reason_set(&fault, "wc-error:status=%s,qp=%u", failure_of(chance), qp);
	else
		return;
	journal_count_chance(fault.text);
}

bool is_of_sweep(const struct vb_fault_spec *spec)
{
	return vb_journal() && !strcmp(spec->text, vb_journal()->fault);
}

void sweep_note_site(void)
{
	struct vb_reason site;

	journal_add(VB_ENTRY_SITE, site_text(site_of_call(), &site));
}
