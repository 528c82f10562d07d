/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether spinning for an answer has paid lately. Each failure doubles the number of chances that
 * are left out, so a program that gets no quick answers loses next to nothing by the trials.
 */
#ifndef VB_DEVICE_SCHED_SPIN_RECORD_H
#define VB_DEVICE_SCHED_SPIN_RECORD_H

#include "device/sched/tuning.h"
#include "util/compiler.h"

/* A zeroed record is hopeful. */
struct spin_record {
	uint16_t skips, penalty;
};

static inline bool spin_is_worth_trying(struct spin_record *record)
{
	if (!record->skips)
		return true;
	record->skips--;
	return false;
}

static inline void spin_note_outcome(struct spin_record *record, bool paid)
{
	record->penalty =
		paid ? record->penalty * 7 / 8 : vb_min(2 * record->penalty + 1, MOST_SKIPS);
	record->skips = paid ? 0 : record->penalty;
}

#endif
