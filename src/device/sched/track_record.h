/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether a gamble has paid lately, such as spinning for an answer. Each failure doubles the number
 * of chances that are left out, so where it never pays next to nothing is lost by the trials.
 */
#ifndef VB_DEVICE_SCHED_TRACK_RECORD_H
#define VB_DEVICE_SCHED_TRACK_RECORD_H

#include "device/sched/tuning.h"
#include "util/compiler.h"

/* A zeroed record is hopeful. */
struct track_record {
	uint16_t skips, penalty;
};

static inline bool record_allows_try(struct track_record *record)
{
	if (!record->skips)
		return true;
	record->skips--;
	return false;
}

/* It takes five successes to make up for a failure. */
static inline void record_note_outcome(struct track_record *record, bool paid)
{
	record->penalty =
		paid ? record->penalty * 7 / 8 : vb_min(2 * record->penalty + 1, MOST_SKIPS);
	record->skips = paid ? 0 : record->penalty;
}

#endif
