/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether long messages are better lent than sent through the ring. The ring is faster between
 * cores that share a quick cache, and three times slower between others. Threads move, and so do
 * a virtual machine's processors. So the receiver times both ways, and advises the sender, who
 * tries the other way now and then.
 */
#ifndef VB_LINK_SHM_LOAN_CHOICE_H
#define VB_LINK_SHM_LOAN_CHOICE_H

#include "util/compiler.h"

enum loan_advice {
	ADVISE_LOANS,
	ADVISE_RING,
	ADVISE_NO_TRIALS /* it cannot take loans */
};

/* The receiver's. Ticks for a MiB, by ring and by loan; 0 if unknown. */
struct loan_costs {
	uint64_t of[2];
	bool prefers_ring;
};

enum loan_advice loan_costs_note(struct loan_costs *costs, bool lent, uint64_t ticks,
				 uint32_t bytes);

/* For a sender that has had the choice for so many bytes. */
bool loan_is_next(enum loan_advice advice, uint64_t bytes);

#endif
