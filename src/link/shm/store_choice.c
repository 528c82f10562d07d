// SPDX-License-Identifier: BSD-2-Clause
/* Choosing between ordinary and streaming stores. */
#include "link/shm/store_choice.h"

#include "link/shm/ring.h"
#include "util/clock.h"

/*
 * Each period has a comparison: some laps of the preferred kind, then some of the other. The first
 * lap after a change finds the caches as the other kind left them, so the best counts.
 */
enum {
	WARM_UP_LAPS = 16, /* so that a short transfer pays for no trial */
	TRIAL_LAPS = 3,
	PERIOD_LAPS = 128
};

static bool clearly_beats(uint64_t lap, uint64_t other)
{
	return lap < other / 5 * 4;
}

static void end_lap(struct store_choice *choice, uint64_t took)
{
	const uint32_t lap = (choice->laps++ - WARM_UP_LAPS) % PERIOD_LAPS;
	uint64_t *best = choice->best_lap;

	if (lap >= 2 * TRIAL_LAPS)
		return;
	best[choice->streaming] = lap % TRIAL_LAPS ? vb_min(best[choice->streaming], took) : took;
	if (lap + 1 == TRIAL_LAPS) {
		/* Memory is as fast wherever the cores are, so its time is doubted only slowly. */
		if (!choice->streaming && clearly_beats(best[false], best[true]))
			best[true] -= best[true] / 8;
		else
			choice->streaming = !choice->streaming;
	} else if (lap + 1 == 2 * TRIAL_LAPS) {
		/* When the program sets the pace, the two are alike. */
		choice->streaming = clearly_beats(best[true], best[false]);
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
