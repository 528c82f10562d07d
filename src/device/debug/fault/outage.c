// SPDX-License-Identifier: BSD-2-Clause
/* Faults that last: a port that is down, and a device that has died. */
#include <pthread.h>

#include "device/debug/fault/set.h"
#include "device/debug/tap.h"
#include "device/hca/adapter.h"
#include "device/hca/observers.h"
#include "device/sched/task.h"
#include "fabric/counters.h"
#include "util/clock.h"

static struct {
	pthread_mutex_t mutex; /* taken before all locks of the data path */
	_Atomic bool down, fatal;
	/* What the program has been told. It may not be listening yet when an outage begins. */
	bool told_down, told_fatal;
	uint64_t reviewed;
	struct vb_task timer;
} outage = { .mutex = PTHREAD_MUTEX_INITIALIZER };

/* An outage strikes every port of the process. Returns whether anybody listens. */
static bool raise_everywhere(enum ibv_event_type type)
{
	struct vb_adapter *adapters[VB_MAX_ADAPTERS];
	const unsigned int count = vb_adapters_list(adapters);
	bool heard = false;

	for (unsigned int i = 0; i < count; i++) {
		if (type == IBV_EVENT_DEVICE_FATAL)
			heard |= observers_raise(adapters[i], 0, type);
		else
			for (unsigned int number = 1; number <= adapters[i]->port_count; number++)
				heard |= observers_raise(adapters[i], number, type);
	}
	return heard;
}

static void count_loss(void)
{
	vb_for_each_port(port, vb_cluster()->host)
		vb_count(port, VB_COUNT_LINK_DOWNED, 1);
}

static void review(uint64_t now)
{
	struct vb_fault_spec fault;
	const bool down = fault_in_force(VB_FAULT_PORT_DOWN, now, &fault);
	const bool fatal = fault_in_force(VB_FAULT_DEVICE_FATAL, now, &fault);
	const bool dies = fatal && !vb_load(&outage.fatal);

	if (down || fatal)
		tap_open();
	faults_count_lasting(VB_FAULT_PORT_DOWN, now, 0);
	faults_count_lasting(VB_FAULT_DEVICE_FATAL, now, 0);
	if (down && !vb_load(&outage.down))
		count_loss();
	vb_store(&outage.down, down);
	vb_store(&outage.fatal, fatal);
	if (dies) {
		vb_report("the device has died, and flushes all work: on purpose, by the fault %s",
			  fault.text);
		qps_fail_all(NULL);
	}
	if (down != outage.told_down &&
	    raise_everywhere(down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE))
		outage.told_down = down;
	outage.told_fatal =
		fatal && (outage.told_fatal || raise_everywhere(IBV_EVENT_DEVICE_FATAL));
}

void outage_review(void)
{
	uint64_t now;

	pthread_mutex_lock(&outage.mutex);
	now = vb_now();
	if (fault_is_armed(OUTAGES) || outage_is_down()) {
		/* A timer that is late must not pass over a short outage. */
		while ((outage.reviewed = faults_next_change(OUTAGES, outage.reviewed)) < now)
			review(outage.reviewed);
		review(now);
		vb_task_schedule_at(&outage.timer, faults_next_change(OUTAGES, now));
	}
	outage.reviewed = now;
	pthread_mutex_unlock(&outage.mutex);
}

static void on_timer(struct vb_task *task)
{
	(void)task;
	outage_review();
}

void outage_start(void)
{
	vb_task_init(&outage.timer, VB_SERVICE_TASKS, on_timer);
	outage.reviewed = vb_now();
}

void outage_reset(void)
{
	outage.mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	vb_store(&outage.down, false);
	vb_store(&outage.fatal, false);
	outage.told_down = outage.told_fatal = false;
}

bool outage_is_fatal(void)
{
	return vb_load(&outage.fatal);
}

bool outage_is_down(void)
{
	return vb_load(&outage.down) || vb_load(&outage.fatal);
}

bool fault_port_looks_down(void)
{
	struct vb_fault_spec fault;

	faults_load();
	if (outage_is_down())
		return true;
	if (!fault_is_armed(VB_BIT(VB_FAULT_PORT_DOWN)) ||
	    !fault_in_force(VB_FAULT_PORT_DOWN, vb_now(), &fault))
		return false;
	faults_count_lasting(VB_FAULT_PORT_DOWN, vb_now(), 0);
	return true;
}
