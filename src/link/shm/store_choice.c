// SPDX-License-Identifier: BSD-2-Clause
/* Choosing between ordinary and streaming stores. */
#include "link/shm/store_choice.h"

#include "util/clock.h"

enum {
	/* Counted in copies. */
	SAMPLE_PERIOD = 8,
	TRIAL_PERIOD = 256,
	FIRST_TRIAL = 2 * SAMPLE_PERIOD,
	/* Streaming slows the reader, so it must save the writer much. */
	STREAMING_ADVANTAGE = 4,
};

bool store_choice_begin(struct store_choice *choice)
{
	const uint32_t copy = choice->copies++;

	choice->streaming = choice->prefers_streaming != (copy % TRIAL_PERIOD == FIRST_TRIAL);
	choice->began = copy % SAMPLE_PERIOD ? 0 : vb_ticks();
	return choice->streaming;
}

void store_choice_end(struct store_choice *choice, uint32_t length)
{
	uint64_t *known = &choice->cost[choice->streaming], cost;

	if (!choice->began)
		return;
	cost = (vb_ticks() - choice->began) / (length >> 10);
	/* An interrupt can make one copy seem slow, but nothing makes it seem fast. */
	*known = *known ? vb_min(cost, 2 * *known) : cost;
	choice->prefers_streaming = choice->cost[true] &&
				    choice->cost[false] > STREAMING_ADVANTAGE * choice->cost[true];
}
