// SPDX-License-Identifier: BSD-2-Clause
/* Choosing between ordinary and streaming stores. */
#include "link/shm/store_choice.h"

#include "util/bulk_copy.h"
#include "util/clock.h"

/* Of so many copies, one is timed, and one tries the other kind. */
enum {
	TIME_EVERY = 8,
	TRY_EVERY = 64
};

void store_choice_begin(struct store_choice *choice, void *room, uint32_t length)
{
	const uint32_t copies = ++choice->copies;

	choice->streaming = choice->prefers_streaming != (copies % TRY_EVERY == 0);
	choice->began = copies % TIME_EVERY == 0 ? vb_now() : 0;
	vb_bulk_stream_into(room, choice->streaming ? length : 0);
}

void store_choice_end(struct store_choice *choice, uint32_t length)
{
	uint32_t *cost = &choice->cost[choice->streaming];
	uint64_t sample;

	vb_bulk_stream_into(NULL, 0);
	if (!choice->began)
		return;
	/* An interrupt or a page fault makes one sample long, and must not decide. */
	sample = vb_min(((vb_now() - choice->began) << 16) / length,
			*cost ? 2 * *cost : VB_MSEC / 10);
	*cost = *cost ? (3 * (uint64_t)*cost + sample) / 4 : sample;
	/* Streaming slows the reader too, so it must win clearly. */
	choice->prefers_streaming =
		choice->cost[true] && choice->cost[true] * 5 < choice->cost[false] * 4;
}
