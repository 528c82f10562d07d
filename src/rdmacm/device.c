// SPDX-License-Identifier: BSD-2-Clause
/* What all ids of a process share: the opened devices, and the lock. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>

#include "device/device.h"
#include "rdmacm/objects.h"
#include "util/fork.h"
#include "verbs/driver.h"

/* A wait for an acknowledgement that lasts this long is explained. */
enum {
	PATIENCE_SECONDS = 1
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t acknowledged = PTHREAD_COND_INITIALIZER;
/* Unlike the other, this lock is held across calls of the manager. */
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static struct shared_device *newest;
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
	vb_fork_disown(&newest, sizeof(void *));
}

#define OPENING_LOCKED()                                                                  \
	const int opening_cancel_state __attribute__((cleanup(unlock_opening), unused)) = \
		lock_opening()

static int lock_opening(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&opening);
	return cancel_state;
}

static void unlock_opening(const int *cancel_state)
{
	pthread_mutex_unlock(&opening);
	pthread_setcancelstate(*cancel_state, NULL);
}

static struct shared_device *find_open(const struct vb_adapter *adapter)
{
	struct shared_device *device = newest;

	while (device && to_adapter(device->context) != adapter)
		device = device->older;
	return device;
}

static int open_listed(struct ibv_device *listed, struct shared_device **result)
{
	struct shared_device *device = find_open(vb_verbs_device(listed)->hw);

	*result = device;
	if (device)
		return 0;
	device = calloc(1, sizeof(*device));
	if (device)
		device->context = ibv_open_device(listed);
	if (device && device->context)
		device->pd = ibv_alloc_pd(device->context);
	if (device && device->pd) {
		device->older = newest;
		*result = newest = device;
		return 0;
	}

	const int error = -errno;

	if (device && device->context)
		ibv_close_device(device->context);
	free(device);
	return error;
}

static int open_adapter(const struct vb_adapter *adapter, struct shared_device **device)
{
	struct ibv_device **list = ibv_get_device_list(NULL), **listed = list;
	int error;

	if (!list)
		return -errno;
	while (*listed && adapter && vb_verbs_device(*listed)->hw != adapter)
		listed++;
	error = *listed ? open_listed(*listed, device)
			: vb_refuse(ENODEV, "there is no adapter; see verbatim link");
	ibv_free_device_list(list);
	return error;
}

int shared_device(const struct vb_adapter *adapter, struct shared_device **device)
{
	OPENING_LOCKED();

	*device = find_open(adapter);
	return *device ? 0 : open_adapter(adapter, device);
}

static int start(void)
{
	OPENING_LOCKED();
	struct shared_device *first;
	const int error = is_open ? 0 : open_adapter(NULL, &first) ?: vb_cm_start();

	is_open = !error;
	return error;
}

int device_open(void)
{
	vb_fork_watch_child(VB_FORK_RDMACM, forget_parent);
	return start() ?: vb_device_admit(vb_epoch);
}

/* This runs before libverbatim's own, so that captures and counters have the last messages. */
static __attribute__((destructor)) void at_exit(void)
{
	vb_cm_bid_farewell();
}

int device_xrcd(struct ibv_context *context, struct ibv_xrcd **xrcd)
{
	OPENING_LOCKED();
	struct shared_device *device = find_open(to_adapter(context));
	struct ibv_xrcd_init_attr attr = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};

	if (!device)
		return vb_refuse(EINVAL, "id->verbs is not the context that the id was given");
	if (!device->xrcd)
		device->xrcd = ibv_open_xrcd(device->context, &attr);
	*xrcd = device->xrcd;
	return *xrcd ? 0 : -errno;
}

/* Returns their number. */
static int open_all(struct ibv_context **contexts)
{
	OPENING_LOCKED();
	int count, error = 0;
	struct ibv_device **list = ibv_get_device_list(&count);
	struct shared_device *device;

	if (!list)
		return -errno;
	for (int i = 0; i < count && !error; i++) {
		error = open_listed(list[i], &device);
		if (!error)
			contexts[i] = device->context;
	}
	ibv_free_device_list(list);
	return error ?: count;
}

struct ibv_context **rdma_get_devices(int *num_devices)
{
	VB_CALL();
	struct ibv_context **list = calloc(VB_MAX_ADAPTERS + 1, sizeof(struct ibv_context *));
	const int count = list ? device_open() ?: open_all(list) : -ENOMEM;

	if (num_devices)
		*num_devices = count < 0 ? 0 : count;
	if (count >= 0)
		return list;
	free(list);
	return return_null(count);
}

void rdma_free_devices(struct ibv_context **list)
{
	free(list);
}
