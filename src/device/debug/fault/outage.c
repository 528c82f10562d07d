// SPDX-License-Identifier: BSD-2-Clause
/* Faults that last: a port that is down, and a device that has died. */
#include <pthread.h>

#include "device/debug/fault/set.h"
#include "device/debug/tap.h"
#include "device/hca/numbers.h"
#include "device/hca/observers.h"
#include "device/transport/transport.h"
#include "fabric/counters.h"
#include "util/clock.h"

#define OUTAGES (VB_BIT(VB_FAULT_PORT_DOWN) | VB_BIT(VB_FAULT_DEVICE_FATAL))

static struct {
	pthread_mutex_t mutex; /* taken before all locks of the data path */
	_Atomic bool down, fatal;
	/* What the program has been told. It may not be listening yet when an outage begins. */
	bool told_down, told_fatal;
	uint64_t reviewed;
	struct vb_task timer;
} outage = { .mutex = PTHREAD_MUTEX_INITIALIZER };

static void fail_qp(struct vb_qp *qp, void *unused)
{
	(void)unused;
	vb_lock(&qp->lock);
	/* The connection manager's own QP has nobody to bring it back. */
	if (qp_state(qp) != IBV_QPS_RESET && !(qp->flags & VB_QP_GSI))
		qp_fail(qp);
	vb_unlock(&qp->lock);
}

static void review(uint64_t now)
{
	struct vb_fault_spec fault;
	const bool down = fault_in_force(VB_FAULT_PORT_DOWN, now, &fault);
	const bool fatal = fault_in_force(VB_FAULT_DEVICE_FATAL, now, &fault);
	const bool dies = fatal && !vb_load(&outage.fatal);

	if (down || fatal)
		tap_open();
	vb_count(VB_COUNT_LINK_DOWNED, down && !vb_load(&outage.down));
	vb_store(&outage.down, down);
	vb_store(&outage.fatal, fatal);
	if (dies)
		numbers_for_each_qp(fail_qp, NULL);
	if (down != outage.told_down &&
	    device_raise(down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE))
		outage.told_down = down;
	outage.told_fatal = fatal && (outage.told_fatal || device_raise(IBV_EVENT_DEVICE_FATAL));
}

void outage_review(void)
{
	uint64_t now;

	pthread_mutex_lock(&outage.mutex);
	now = vb_now();
	if (fault_is_armed(OUTAGES) || fault_port_is_down()) {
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

bool fault_port_is_down(void)
{
	return vb_load(&outage.down) || vb_load(&outage.fatal);
}
