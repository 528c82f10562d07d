// SPDX-License-Identifier: BSD-2-Clause
/* Listing the devices. */
#include <stdio.h>

#include "sysfs/tree.h"
#include "verbs/edge.h"

/* All that there have been. They are added under vb_objects_lock(), and never freed. */
static _Atomic(struct user_device *) newest;

#define for_each_device(each) \
	for (struct user_device *each = vb_load_acquire(&newest); each; each = each->older)

static struct ibv_device *user_device_of(struct ib_device *core, const char *sysfs)
{
	struct user_device *self;
	struct ibv_device *device;

	for_each_device(each)
		if (each->core == core)
			return &each->ibv;
	self = new_object(sizeof(*self));
	if (!self)
		return NULL;
	self->core = core;
	self->older = vb_load(&newest);
	device = &self->ibv;
	device->node_type = IBV_NODE_CA;
	device->transport_type = IBV_TRANSPORT_IB;
	snprintf(device->name, sizeof(device->name), "%s", core->hw->name);
	snprintf(device->dev_name, sizeof(device->dev_name), VB_UVERBS_NAME, core->hw->slot);
	snprintf(device->dev_path, sizeof(device->dev_path),
		 "%s/class/infiniband_verbs/" VB_UVERBS_NAME, sysfs, core->hw->slot);
	snprintf(device->ibdev_path, sizeof(device->ibdev_path), "%s/class/infiniband/%s", sysfs,
		 core->hw->name);
	/* The device, before the list that shows it. */
	vb_store_release(&newest, self);
	return device;
}

static int list_devices(struct ibv_device **list)
{
	struct ib_device *devices[VB_MAX_ADAPTERS];
	int count = vb_ib_devices(devices);
	const char *sysfs = count > 0 ? vb_sysfs_root() : NULL;

	vb_objects_lock();
	for (int i = 0; i < count; i++) {
		list[i] = user_device_of(devices[i], sysfs);
		if (!list[i])
			count = -ENOMEM;
	}
	vb_objects_unlock();
	return count;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	VB_CALL();
	const int error = vb_device_admit(vb_epoch);
	struct ibv_device **list =
		error ? return_null(error) : new_object((VB_MAX_ADAPTERS + 1) * sizeof(void *));
	int cancel_state, count;

	/* This may write the fabric's files, which must not be left half done. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	count = list ? list_devices(list) : 0;
	pthread_setcancelstate(cancel_state, NULL);
	if (num_devices)
		*num_devices = count < 0 ? 0 : count;
	return count < 0 ? abandon(list, count) : list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

struct ib_device *vb_verbs_device(const struct ibv_device *device)
{
	for_each_device(each)
		if (&each->ibv == device)
			return each->core;
	return NULL;
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device ? device->name : return_null(-EINVAL);
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
	const struct ib_device *core = vb_verbs_device(device);

	return core ? core->node_guid : 0;
}

int ibv_get_device_index(struct ibv_device *device)
{
	const struct ib_device *core = vb_verbs_device(device);

	return core ? (int)core->hw->index : -1;
}
