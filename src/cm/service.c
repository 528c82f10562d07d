// SPDX-License-Identifier: BSD-2-Clause
/* Starts the manager, and runs its messages, timers and news of deaths as service tasks. */
#include "cm/service.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "cm/id.h"
#include "device/device.h"
#include "device/transport/qp.h"
#include "fabric/fabric.h"
#include "link/roce/address.h"
#include "mad/gsi.h"
#include "util/barrier.h"
#include "util/clock.h"
#include "util/fork.h"

/* How long an exit waits for the next answer of another host: a DREQ is sent four times within it.
 */
#define FAREWELL_TIME (250 * VB_MSEC)
#define FAREWELL_PAUSE_US 500
#define INTERRUPTED_FAREWELL_SECONDS 1

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
	_Atomic bool started;
	struct vb_task receiver, timer, mourner, remover, reviewer;
	struct vb_observer observer;
	_Atomic uint64_t gone[VB_BLOCKS / 64]; /* a bit for each member that has left */
} service;

int cm_lock(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&lock);
	return cancel_state;
}

void cm_unlock(const int *cancel_state)
{
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(*cancel_state, NULL);
}

void cm_catch_up(void)
{
	/* Bounded, so that a flood cannot keep the lock: this many rounds empty a full queue. */
	for (int round = 0; round < GSI_POLLS_TO_EMPTY && gsi_poll(conn_receive); round++)
		;
}

static void receive(struct vb_task *task)
{
	CM_LOCKED();

	if (gsi_poll(conn_receive) || gsi_arm())
		vb_task_schedule(task);
}

static void wake_receiver(void)
{
	vb_task_schedule(&service.receiver);
}

static void expire(struct vb_task *task)
{
	CM_LOCKED();

	(void)task;
	/* The answer that a timer waits for may be here already. */
	cm_catch_up();
	conn_expire(vb_now());
}

static void set_timer(uint64_t due)
{
	vb_task_schedule_at(&service.timer, due);
}

static void mourn(struct vb_task *task)
{
	CM_LOCKED();

	(void)task;
	for (uint32_t word = 0; word < ARRAY_SIZE(service.gone); word++) {
		if (!vb_load(&service.gone[word]))
			continue;

		uint64_t bits = atomic_exchange(&service.gone[word], 0);

		/* Their last words come first. */
		cm_catch_up();
		for (; bits; bits &= bits - 1)
			conn_peer_gone(vb_gsi_qpn(64 * word + __builtin_ctzll(bits)));
	}
}

static void note_member_gone(struct vb_observer *observer, uint32_t member)
{
	(void)observer;
	atomic_fetch_or(&service.gone[member % VB_BLOCKS / 64], UINT64_C(1) << member % 64);
	vb_task_schedule(&service.mourner);
}

static void remove_ids(struct vb_task *task)
{
	CM_LOCKED();

	(void)task;
	ids_review_adapters();
}

static void note_adapters(struct vb_observer *observer)
{
	(void)observer;
	vb_task_schedule(&service.remover);
}

static void review_memberships(struct vb_task *task)
{
	CM_LOCKED();

	(void)task;
	memberships_review();
}

static void note_conditions(struct vb_observer *observer)
{
	(void)observer;
	vb_task_schedule(&service.reviewer);
}

/* The lock is only tried, because exit() may come from a signal handler. */
static void *bid_farewell(void *unused)
{
	VB_TSAN_HIDE();
	uint64_t deadline = vb_now() + FAREWELL_TIME;
	unsigned int awaited = UINT_MAX;
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	while (awaited && vb_now() < deadline) {
		if (!pthread_mutex_trylock(&lock)) {
			cm_catch_up();
			conn_leave_hosts();
			if (conn_awaited_from_hosts() < awaited) {
				awaited = conn_awaited_from_hosts();
				deadline = vb_now() + FAREWELL_TIME;
			}
			pthread_mutex_unlock(&lock);
		}
		if (awaited)
			usleep(FAREWELL_PAUSE_US);
	}
	pthread_setcancelstate(cancel_state, NULL);
	return unused;
}

void vb_cm_bid_farewell(void)
{
	struct timespec limit;
	pthread_t thread;

	if (!service.started || !vb_address())
		return;
	if (!vb_call_is_interrupted()) {
		bid_farewell(NULL);
		return;
	}
	/* Such a call is mostly asleep. But it may hold a lock of the device, for good. */
	clock_gettime(CLOCK_REALTIME, &limit);
	limit.tv_sec += INTERRUPTED_FAREWELL_SECONDS;
	if (!pthread_create(&thread, NULL, bid_farewell, NULL))
		pthread_timedjoin_np(thread, NULL, &limit);
}

/* The thread that held the lock does not exist in the child, and nor does the parent's QP 1. */
static void forget_parent(void)
{
	pthread_mutex_init(&lock, NULL);
	service.started = false;
}

static int start(void)
{
	static const struct cm_conn_user ids = {
		.request = id_receive_request,
		.event = id_receive_event,
		.changed = id_record,
		.silence = id_report_silence,
		.set_timer = set_timer,
	};

	memset(&service, 0, sizeof(service));
	vb_task_init(&service.receiver, VB_SERVICE_TASKS, receive);
	vb_task_init(&service.timer, VB_SERVICE_TASKS, expire);
	vb_task_init(&service.mourner, VB_SERVICE_TASKS, mourn);
	vb_task_init(&service.remover, VB_SERVICE_TASKS, remove_ids);
	vb_task_init(&service.reviewer, VB_SERVICE_TASKS, review_memberships);

	int error = conn_reset(&ids);

	if (error)
		return error;
	error = gsi_start(wake_receiver);
	if (error) {
		conn_undo_reset();
		return error;
	}
	port_reset();
	ids_reset();
	service.observer.adapters_changed = note_adapters;
	service.observer.conditions_changed = note_conditions;
	service.observer.member_gone = note_member_gone;
	vb_device_observe(&service.observer);
	service.started = true;
	return 0;
}

int vb_cm_start(void)
{
	vb_fork_watch_child(VB_FORK_CM, forget_parent);

	CM_LOCKED();

	if (service.started)
		return 0;

	int error = vb_device_get();

	if (error)
		return error;
	error = start();
	if (error)
		vb_device_put();
	return error;
}
