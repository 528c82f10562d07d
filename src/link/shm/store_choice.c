// SPDX-License-Identifier: BSD-2-Clause
/* Choosing between ordinary and streaming stores. */
#include "link/shm/store_choice.h"

#include "link/shm/ring.h"
#include "util/clock.h"

/*
 * Each period begins with a comparison: some laps of the preferred kind, then some of the other.
 * The first lap after a change finds the caches as the other kind left them, so the best counts.
 */
enum {
	TRIAL_LAPS = 3,
	PERIOD_LAPS = 128
};

static void end_lap(struct store_choice *choice, uint64_t took)
{
	const uint32_t lap = choice->laps++ % PERIOD_LAPS;
	uint64_t *best = choice->best_lap;

	if (lap >= 2 * TRIAL_LAPS)
		return;
	best[choice->streaming] = lap % TRIAL_LAPS ? vb_min(best[choice->streaming], took) : took;
	if (lap + 1 == TRIAL_LAPS) {
		choice->streaming = !choice->prefers_streaming;
	} else if (lap + 1 == 2 * TRIAL_LAPS) {
		/* It must win clearly: when the program sets the pace, the two are alike. */
		choice->prefers_streaming = best[true] < best[false] / 5 * 4;
		choice->streaming = choice->prefers_streaming;
	}
}

void store_choice_count(struct store_choice *choice, uint32_t length)
{
	uint64_t now;

	choice->bytes += length;
	if (choice->bytes < RING_MAX_DATA)
		return;
	now = vb_now();
	end_lap(choice, now - choice->lap_began);
	choice->lap_began = now;
	choice->bytes = 0;
}
