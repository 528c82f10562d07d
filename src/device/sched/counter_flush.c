// SPDX-License-Identifier: BSD-2-Clause
/* Counting traffic that woke nobody. */
#include "device/sched/counter_flush.h"

#include "device/sched/task.h"
#include "device/sched/tuning.h"
#include "link/channel.h"

_Atomic bool counter_flush_is_due;

static struct vb_task task;

static void flush(struct vb_task *self)
{
	(void)self;
	atomic_store(&counter_flush_is_due, false);
	vb_channels_count();
}

void counter_flush_start(void)
{
	vb_task_init(&task, VB_SERVICE_TASKS, flush);
	vb_store(&counter_flush_is_due, false);
}

void counter_flush_schedule(void)
{
	if (!atomic_exchange(&counter_flush_is_due, true))
		vb_task_schedule_at(&task, vb_now() + COUNTER_FLUSH_DELAY);
}
