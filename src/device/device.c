// SPDX-License-Identifier: BSD-2-Clause
/* The adapter's life in this process: starting, stopping, and fork(). */
#include "device/device.h"

#include <errno.h>
#include <pthread.h>

#include "device/debug/capture/capture.h"
#include "device/debug/fault/fault.h"
#include "device/debug/tap.h"
#include "device/eth/frames.h"
#include "device/hca/identity.h"
#include "device/hca/numbers.h"
#include "device/hca/pool.h"
#include "device/mem/access.h"
#include "device/mem/published.h"
#include "device/sched/counter_flush.h"
#include "device/sched/progress.h"
#include "device/transport/dynamic_responder.h"
#include "device/transport/transport.h"
#include "device/transport/xrc.h"
#include "link/link.h"
#include "util/guarded_copy.h"
#include "util/thread.h"

unsigned int vb_epoch;

static pthread_mutex_t lifecycle = PTHREAD_MUTEX_INITIALIZER;
static unsigned int references;

static struct vb_lock observers_lock;
static struct vb_list observers = VB_LIST_INIT(observers);

static struct {
	_Atomic uint64_t used[VB_MAX_PD / 64];
	_Atomic uint32_t last, count;
} domains;

static void member_gone(uint32_t member)
{
	struct vb_observer *observer;

	responders_review();
	vb_lock(&observers_lock);
	vb_list_for_each(observer, &observers, link)
		if (observer->member_gone)
			observer->member_gone(observer, member);
	vb_unlock(&observers_lock);
}

static const struct vb_link_client link_callbacks = {
	.deliver = dispatch,
	.room = vb_tasks_unpark,
	.member_gone = member_gone,
	.tap_send = tap_send,
	.tap_receive = tap_receive,
	.order = faults_take_order,
};

/* Returns every table to its first state. It follows no list: after fork() one may be torn. */
static void reset_tables(void)
{
	vb_tasks_reset();
	numbers_reset();
	mkeys_reset();
	xrc_reset();
	multicast_reset();
	flows_reset();
}

static void before_fork(void)
{
	pthread_mutex_lock(&lifecycle);
	vb_threads_before_fork();
	vb_link_before_fork();
}

static void after_fork_in_parent(void)
{
	vb_link_after_fork(false);
	vb_threads_after_fork(false);
	pthread_mutex_unlock(&lifecycle);
}

static void after_fork_in_child(void)
{
	vb_epoch++;
	vb_link_after_fork(true);
	vb_threads_after_fork(true);
	if (references)
		reset_tables();
	pool_forget();
	references = 0;
	faults_forget();
	capture_forget();
	observers_lock = (struct vb_lock){ 0 };
	vb_list_init(&observers);
	pthread_mutex_unlock(&lifecycle);
}

static void prepare_process(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static int start(void)
{
	int err = vb_link_start(&link_callbacks, sizeof(struct published));

	if (err)
		return err;
	pool_start();
	counter_flush_start();
	responders_start();
	err = numbers_start() ?: mkeys_start();
	if (!err) {
		faults_start();
		capture_start();
		err = progress_start();
	}
	if (err) {
		faults_stop();
		reset_tables();
		pool_stop();
		vb_link_stop();
	}
	return err;
}

static void stop(void)
{
	progress_stop();
	responders_stop();
	faults_say_last_words();
	faults_stop();
	capture_finish();
	reset_tables();
	pool_stop();
	vb_link_stop();
}

int vb_device_get(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int cancel_state, err = 0;

	pthread_once(&once, prepare_process);
	vb_guarded_copy_init();
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&lifecycle);
	if (!references)
		err = start();
	if (!err)
		references++;
	pthread_mutex_unlock(&lifecycle);
	pthread_setcancelstate(cancel_state, NULL);
	return err;
}

void vb_device_put(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&lifecycle);
	if (!--references)
		stop();
	pthread_mutex_unlock(&lifecycle);
	pthread_setcancelstate(cancel_state, NULL);
}

int vb_device_admit(unsigned int epoch)
{
	if (unlikely(epoch != vb_epoch))
		return vb_refuse_inherited();
	return faults_admit_call();
}

void vb_device_update_counters(void)
{
	/* Whoever holds the mutex is starting the device, or counts as it stops it. */
	if (pthread_mutex_trylock(&lifecycle))
		return;
	if (references)
		vb_channels_count();
	pthread_mutex_unlock(&lifecycle);
}

/* Many programs exit without closing the device. */
static __attribute__((destructor)) void at_exit(void)
{
	if (!pthread_mutex_trylock(&lifecycle)) {
		faults_say_last_words();
		capture_finish();
		pthread_mutex_unlock(&lifecycle);
	}
	vb_device_update_counters();
}

int vb_pd_alloc(uint32_t *pdn)
{
	uint32_t index;
	uint64_t bit;

	if (atomic_fetch_add(&domains.count, 1) >= VB_MAX_PD) {
		atomic_fetch_sub(&domains.count, 1);
		return vb_refuse(ENOMEM, "all %d protection domains are in use", VB_MAX_PD);
	}
	do {
		index = atomic_fetch_add(&domains.last, 1) % VB_MAX_PD;
		bit = UINT64_C(1) << index % 64;
	} while (atomic_fetch_or(&domains.used[index / 64], bit) & bit);
	*pdn = index + 1;
	return 0;
}

void vb_pd_free(uint32_t pdn)
{
	atomic_fetch_and(&domains.used[(pdn - 1) / 64], ~(UINT64_C(1) << (pdn - 1) % 64));
	atomic_fetch_sub(&domains.count, 1);
}

void vb_device_observe(struct vb_observer *observer)
{
	vb_lock(&observers_lock);
	vb_list_append(&observers, &observer->link);
	vb_unlock(&observers_lock);
	if (observer->event)
		outage_review();
}

bool device_raise(int ibv_event_type)
{
	struct vb_observer *observer;
	bool heard = false;

	vb_lock(&observers_lock);
	vb_list_for_each(observer, &observers, link) {
		if (observer->event) {
			observer->event(observer, ibv_event_type);
			heard = true;
		}
	}
	vb_unlock(&observers_lock);
	return heard;
}

void vb_device_unobserve(struct vb_observer *observer)
{
	vb_lock(&observers_lock);
	vb_list_remove(&observer->link);
	vb_unlock(&observers_lock);
}
