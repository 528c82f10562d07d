// SPDX-License-Identifier: BSD-2-Clause
/* Counting traffic that woke nobody. */
#include "device/sched/counter_flush.h"

#include "device/sched/task.h"
#include "link/channel.h"
#include "util/clock.h"

#define TALLY_DELAY (50 * VB_MSEC)

_Atomic bool tally_is_due;

static struct vb_task task;

static void tally(struct vb_task *self)
{
	(void)self;
	atomic_store(&tally_is_due, false);
	vb_channels_count();
}

void tally_start(void)
{
	vb_task_init(&task, VB_SERVICE_TASKS, tally);
	vb_store(&tally_is_due, false);
}

void tally_schedule(void)
{
	if (!atomic_exchange(&tally_is_due, true))
		vb_task_schedule_at(&task, vb_now() + TALLY_DELAY);
}
