// SPDX-License-Identifier: BSD-2-Clause
/* The adapters of this process, which follow the fabric's slots. */
#include "device/hca/adapter.h"

#include <stdio.h>
#include <stdlib.h>

#include "util/fork.h"
#include "util/lock.h"

/* Over reading the slots and following them, so that nobody follows an older reading. */
static struct vb_lock lock;
static _Atomic(struct vb_adapter *) plugged[VB_MAX_ADAPTERS], newest;

static struct vb_adapter *create(unsigned int slot, uint32_t index)
{
	const struct vb_settings *settings = vb_settings();
	struct vb_adapter *adapter = malloc(sizeof(*adapter));

	if (!adapter)
		return NULL;
	*adapter = (struct vb_adapter){
		.model = &vb_models[settings->model],
		.index = index,
		.slot = slot,
		.port_count = vb_own_port_count(slot),
		.ethernet = vb_cluster()->ethernet,
		.older = vb_load(&newest),
	};
	snprintf(adapter->name, sizeof(adapter->name), "%.15s",
		 vb_adapter_name(vb_own_port(slot, 1), settings->model).text);
	/* The adapter, before the list that shows it. */
	vb_store_release(&newest, adapter);
	return adapter;
}

static struct vb_adapter *follow(unsigned int number, const struct vb_slot *slot)
{
	const uint32_t index = vb_adapter_index(number, slot);
	struct vb_adapter *adapter = vb_load(&plugged[number]);

	if (adapter && (adapter->index != index || vb_slot_is_unplugged(slot))) {
		atomic_store(&adapter->removed, true);
		adapter = NULL;
	}
	if (!adapter && !vb_slot_is_unplugged(slot))
		adapter = create(number, index);
	vb_store_release(&plugged[number], adapter);
	return adapter;
}

static void forget_lock(void)
{
	lock = (struct vb_lock){ 0 };
}

unsigned int vb_adapters_list(struct vb_adapter *adapters[VB_MAX_ADAPTERS])
{
	const unsigned int devices = vb_cluster()->slots;
	struct vb_slot slots[VB_MAX_ADAPTERS];
	unsigned int count = 0;

	if (!devices)
		return 0;
	vb_fork_watch_child(VB_FORK_ADAPTERS, forget_lock);
	vb_lock(&lock);
	vb_own_slots_read(slots);
	for (unsigned int slot = 0; slot < devices; slot++) {
		adapters[count] = follow(slot, &slots[slot]);
		count += !!adapters[count];
	}
	vb_unlock(&lock);
	return count;
}

struct vb_adapter *adapters_newest(void)
{
	return vb_load_acquire(&newest);
}

struct vb_adapter *vb_adapter_of(vb_port_t port)
{
	return vb_port_is_own(port) ? vb_load_acquire(&plugged[vb_port_slot(port)]) : NULL;
}

int vb_adapter_admit(const struct vb_adapter *adapter)
{
	if (unlikely(atomic_load(&adapter->removed)))
		return vb_refuse(EIO, "%s has been unplugged", adapter->name);
	return 0;
}

int vb_adapter_check_port(const struct vb_adapter *adapter, uint32_t number)
{
	if (number - 1 < adapter->port_count)
		return 0;
	return vb_refuse(EINVAL, "there is no port %u: %s has %s", number, adapter->name,
			 adapter->port_count == 1 ? "only port 1" : "ports 1 and 2");
}
