// SPDX-License-Identifier: BSD-2-Clause
/* Staying in the device for an answer. */
#include "device/sched/linger.h"

#include "device/sched/progress.h"
#include "device/sched/track_record.h"
#include "link/link.h"

static VB_THREAD_LOCAL struct track_record record;
static VB_THREAD_LOCAL bool was_answered;

void linger_begin(struct lingering *linger)
{
	linger->stays = record_allows_try(&record);
	if (!linger->stays)
		return;
	vb_store(&channels_await_message, true);
	/* Or the ACK would wake the service thread, which would take our core. */
	linger->wanted_wakeups = vb_link_want_wakeups(false);
}

void linger_end(const struct lingering *linger)
{
	uint64_t until;

	if (!linger->stays)
		return;
	until = vb_now() + ANSWER_SPIN;
	while (vb_load(&channels_await_message) && vb_now() < until)
		progress_step();
	was_answered = !atomic_exchange(&channels_await_message, false);
	record_note_outcome(&record, was_answered);
	if (linger->wanted_wakeups)
		progress_want_wakeups();
}

bool linger_pays(void)
{
	return was_answered;
}
