// SPDX-License-Identifier: BSD-2-Clause
/* What all ids of a process share: the opened device, and the lock. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>

#include "device/device.h"
#include "rdmacm/objects.h"
#include "util/fork.h"

/* A wait for an acknowledgement that lasts this long is explained. */
enum {
	PATIENCE_SECONDS = 1
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t acknowledged = PTHREAD_COND_INITIALIZER;
/* Unlike the other, this lock is held across calls of the manager. */
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static struct shared_device shared;
static bool is_open;

int edge_lock(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&lock);
	return cancel_state;
}

void edge_unlock(const int *cancel_state)
{
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(*cancel_state, NULL);
}

void await_acknowledgements(const unsigned int *count)
{
	struct timespec limit;

	clock_gettime(CLOCK_REALTIME, &limit);
	limit.tv_sec += PATIENCE_SECONDS;
	while (*count && pthread_cond_timedwait(&acknowledged, &lock, &limit) != ETIMEDOUT)
		;
	if (*count)
		vb_explain_refusal(NULL, "waiting for rdma_ack_cm_event() on %u events", *count);
	while (*count)
		pthread_cond_wait(&acknowledged, &lock);
}

void announce_acknowledgement(void)
{
	pthread_cond_broadcast(&acknowledged);
}

static void forget_parent(void)
{
	pthread_mutex_init(&lock, NULL);
	pthread_mutex_init(&opening, NULL);
	pthread_cond_init(&acknowledged, NULL);
	is_open = false;
}

static int open_context(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	int error = list ? -ENODEV : -errno;

	if (list && list[0]) {
		shared.context = ibv_open_device(list[0]);
		error = shared.context ? 0 : -errno;
	}
	if (list)
		ibv_free_device_list(list);
	return error;
}

static int open_shared(void)
{
	vb_fork_disown(&shared, sizeof(shared));

	int error = open_context();

	if (error)
		return error;
	shared.pd = ibv_alloc_pd(shared.context);
	error = shared.pd ? vb_cm_start() : -errno;
	if (!error)
		return 0;
	if (shared.pd)
		ibv_dealloc_pd(shared.pd);
	ibv_close_device(shared.context);
	shared = (struct shared_device){};
	return error;
}

int device_open(void)
{
	int cancel_state, error = 0;

	vb_fork_watch_child(VB_FORK_RDMACM, forget_parent);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&opening);
	if (!is_open)
		error = open_shared();
	is_open = !error;
	pthread_mutex_unlock(&opening);
	pthread_setcancelstate(cancel_state, NULL);
	return error ? error : vb_device_admit(vb_epoch);
}

/* This runs before libverbatim's own, so that captures and counters have the last messages. */
static __attribute__((destructor)) void at_exit(void)
{
	vb_cm_bid_farewell();
}

const struct shared_device *shared_device(void)
{
	return &shared;
}

int device_xrcd(struct ibv_xrcd **xrcd)
{
	struct ibv_xrcd_init_attr attr = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};

	pthread_mutex_lock(&opening);
	if (!shared.xrcd)
		shared.xrcd = ibv_open_xrcd(shared.context, &attr);
	*xrcd = shared.xrcd;
	pthread_mutex_unlock(&opening);
	return *xrcd ? 0 : -errno;
}

struct ibv_context **rdma_get_devices(int *num_devices)
{
	VB_CALL();
	struct ibv_context **list = NULL;
	int error = device_open();

	if (error)
		errno = -error;
	else
		list = calloc(2, sizeof(struct ibv_context *));
	if (list)
		list[0] = shared.context;
	if (num_devices)
		*num_devices = list ? 1 : 0;
	return list;
}

void rdma_free_devices(struct ibv_context **list)
{
	free(list);
}
