// SPDX-License-Identifier: BSD-2-Clause
/* The timers of the connections, as a binary heap. */
#include "cm/timers.h"

#include "util/clock.h"

static void put(struct cm_timers *timers, size_t place, struct cm_deadline deadline)
{
	timers->heap[place] = deadline;
	deadline.timer->place = place;
}

/* Fills the hole at @place with @deadline, which rises or sinks to where it belongs. */
static void settle(struct cm_timers *timers, size_t place, struct cm_deadline deadline)
{
	const struct cm_deadline *heap = timers->heap;

	for (; place > 1 && deadline.due < heap[place / 2].due; place /= 2)
		put(timers, place, heap[place / 2]);
	for (size_t child = 2 * place; child <= timers->count; place = child, child *= 2) {
		if (child < timers->count && heap[child + 1].due < heap[child].due)
			child++;
		if (deadline.due <= heap[child].due)
			break;
		put(timers, place, heap[child]);
	}
	put(timers, place, deadline);
}

void timers_set(struct cm_timers *timers, struct cm_timer *timer, uint64_t due)
{
	settle(timers, timer->place ? timer->place : ++timers->count,
	       (struct cm_deadline){ due, timer });
}

void timers_stop(struct cm_timers *timers, struct cm_timer *timer)
{
	if (!timer->place)
		return;

	const struct cm_deadline last = timers->heap[timers->count--];

	if (last.timer != timer)
		settle(timers, timer->place, last);
	timer->place = 0;
}

struct cm_deadline timers_first(const struct cm_timers *timers)
{
	return timers->count ? timers->heap[1] : (struct cm_deadline){ .due = VB_NEVER };
}
