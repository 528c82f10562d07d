// SPDX-License-Identifier: BSD-2-Clause
/* The adapter's life in this process: starting, stopping, and fork(). */
#include "device/device.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "device/debug/capture/capture.h"
#include "device/debug/fault/fault.h"
#include "device/debug/orders.h"
#include "device/debug/tap.h"
#include "device/hca/adapter.h"
#include "device/hca/cabling.h"
#include "device/hca/netdev.h"
#include "device/hca/numbers.h"
#include "device/hca/pool.h"
#include "device/mem/access.h"
#include "device/mem/published.h"
#include "device/sched/counter_flush.h"
#include "device/sched/progress.h"
#include "device/sched/sleeper.h"
#include "device/transport/dynamic_responder.h"
#include "device/transport/loan.h"
#include "device/transport/transit.h"
#include "device/transport/transport.h"
#include "device/transport/xrc.h"
#include "link/link.h"
#include "util/fork.h"
#include "util/guarded_copy.h"
#include "util/journal.h"
#include "util/thread.h"

static pthread_mutex_t lifecycle = PTHREAD_MUTEX_INITIALIZER;
static unsigned int references;

const size_t pool_object_sizes[POOL_KINDS] = {
	[POOL_QP] = sizeof(struct vb_qp) + sizeof(struct vb_rqe) +
		    VB_MAX_RECV_SGE * sizeof(struct ibv_sge),
	[POOL_CQ] = sizeof(struct vb_cq),
	[POOL_SRQ] = sizeof(struct vb_srq),
	[POOL_MKEY] = sizeof(struct vb_mkey),
	[POOL_PD] = sizeof(struct vb_resource),
	[POOL_CONTEXT] = sizeof(struct vb_resource),
	[POOL_CM_ID] = sizeof(struct vb_cm_resource),
};

static void member_gone(uint32_t member)
{
	responders_review();
	observers_note_gone(member);
}

/* The command that changed a cable may have been killed before it gave its order. */
static void keep_house(void)
{
	vb_channels_count();
	cabling_review();
}

static const struct vb_link_client link_callbacks = {
	.deliver = dispatch,
	.transit = transit_take,
	.find_loan = loan_find,
	.room = vb_tasks_unpark,
	.member_gone = member_gone,
	.tap_send = tap_send,
	.tap_receive = tap_receive,
	.accept_order = order_accept,
	.carry_out_order = order_carry_out,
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
	rate_limits_reset();
	orders_reset();
	gid_tables_forget();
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
	vb_link_after_fork(true);
	vb_threads_after_fork(true);
	if (references)
		reset_tables();
	pool_forget();
	references = 0;
	sleeper_forget();
	transit_reset(true);
	faults_forget();
	capture_forget();
	observers_forget();
	pthread_mutex_unlock(&lifecycle);
}

static const struct vb_fork_handlers on_fork = { before_fork, after_fork_in_parent,
						 after_fork_in_child };

static int start(void)
{
	const char *complaint = vb_netdevs_error();
	int err;

	if (complaint)
		return vb_refuse(ENODEV, "%s", complaint);
	orders_reset();
	err = vb_link_start(&link_callbacks, sizeof(struct published));
	if (err)
		return err;
	pool_start();
	counter_flush_start();
	responders_start();
	err = cabling_start() ?: numbers_start() ?: mkeys_start();
	if (!err) {
		faults_start();
		capture_start();
		err = progress_start(keep_house);
	}
	if (err) {
		faults_stop();
		reset_tables();
		pool_stop();
		vb_link_stop();
		return err;
	}
	sleeper_start();
	return 0;
}

static void stop(void)
{
	sleeper_stop();
	progress_stop();
	responders_stop();
	faults_say_last_words();
	faults_stop();
	capture_finish();
	transit_reset(false);
	reset_tables();
	pool_stop();
	vb_link_stop();
}

int vb_device_get(void)
{
	int cancel_state, err = 0;

	vb_fork_watch(VB_FORK_DEVICE, &on_fork);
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

/* Many programs exit without closing the device. Its clients' destructors come first. */
static __attribute__((destructor(101))) void at_exit(void)
{
	if (!pthread_mutex_trylock(&lifecycle)) {
		faults_say_last_words();
		capture_finish();
		pthread_mutex_unlock(&lifecycle);
	}
	vb_device_update_counters();
	faults_report_unstruck(VB_NEVER);
	vb_journal_at_exit();
	explain_at_exit();
}
