// SPDX-License-Identifier: BSD-2-Clause
/* Choosing between loans and the ring. */
#include "link/shm/loan_choice.h"

enum {
	/* In bytes. A trial of the ring must go round it twice, to find it in the cache. */
	TRIAL = 8 << 20,
	TRIAL_PERIOD = 512 << 20,
	FIRST_TRIAL = 16 << 20,
	REMEMBERED = 2 << 20
};

enum loan_advice loan_costs_note(struct loan_costs *costs, bool lent, uint64_t ticks,
				 uint32_t bytes)
{
	uint64_t *const known = &costs->of[lent];
	const uint64_t cost = (ticks << 20) / bytes, weight = vb_min(bytes, REMEMBERED / 2);

	/* An interrupt can make one copy seem slow, but nothing makes it seem fast. */
	*known = *known ? (*known * (REMEMBERED - weight) + vb_min(cost, 2 * *known) * weight) /
				  REMEMBERED
			: cost;
	/* A change of ways moves the buffers between the cores' caches, so it must gain something.
	 */
	if (costs->of[false] && costs->of[true] &&
	    costs->of[costs->prefers_ring] < costs->of[!costs->prefers_ring] / 8 * 7)
		costs->prefers_ring = !costs->prefers_ring;
	return costs->prefers_ring ? ADVISE_RING : ADVISE_LOANS;
}

bool loan_is_next(enum loan_advice advice, uint64_t bytes)
{
	const bool is_trial = bytes % TRIAL_PERIOD - FIRST_TRIAL < TRIAL;

	return advice != ADVISE_NO_TRIALS && (advice == ADVISE_LOANS) != is_trial;
}
