// SPDX-License-Identifier: BSD-2-Clause
/* How this process follows the fabric's cables and slots. */
#include "device/hca/cabling.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "device/hca/adapter.h"
#include "device/hca/gid_table.h"
#include "device/hca/hooks.h"
#include "device/hca/observers.h"
#include "fabric/fabric.h"
#include "link/link.h"

_Atomic uint64_t reviewed_version;

/* Comes before all locks of the data path. */
static pthread_mutex_t reviewing = PTHREAD_MUTEX_INITIALIZER;
static struct vb_slot seen[VB_MAX_ADAPTERS];

static void look(void)
{
	/* The version first: a change after it is then reviewed once more. */
	vb_store(&reviewed_version, conditions_version());
	vb_own_slots_read(seen);
}

int cabling_start(void)
{
	struct vb_adapter *adapters[VB_MAX_ADAPTERS];
	int err = vb_slots_declare();

	if (!err && vb_port_is_ethernet(vb_first_port()))
		err = vb_claim(VB_CLAIM_ETHERNET, vb_fabric_member());
	if (err)
		return vb_refuse(-err, "cannot add the adapters to the fabric: %s", strerror(-err));
	/* A forked child may find it held. */
	reviewing = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	look();
	vb_adapters_list(adapters);
	return 0;
}

/* Linux raises one for each entry. */
static void raise_gid_changes(const struct vb_adapter *adapter, unsigned int number)
{
	for (unsigned int left = gid_table_removable(vb_adapter_port(adapter, number)); left;
	     left--)
		observers_raise(adapter, number, IBV_EVENT_GID_CHANGE);
}

/* Of several changes between two reviews, the program hears the first fall and the last return. */
static void tell_of_cable(const struct vb_adapter *adapter, unsigned int number,
			  struct vb_cable was, struct vb_cable is)
{
	const bool moved = is.changes != was.changes,
		   readdressed = is.admin_changes != was.admin_changes;

	if (moved && vb_cable_state(was) == VB_CABLE_UP)
		observers_raise(adapter, number, IBV_EVENT_PORT_ERR);
	if (readdressed && vb_cable_state(was) != VB_CABLE_ADMIN_DOWN) {
		gid_table_vacate(vb_adapter_port(adapter, number), was);
		raise_gid_changes(adapter, number);
	}
	if (readdressed && vb_cable_state(is) != VB_CABLE_ADMIN_DOWN)
		raise_gid_changes(adapter, number);
	if (is.pkey_changes != was.pkey_changes && !adapter->ethernet)
		observers_raise(adapter, number, IBV_EVENT_PKEY_CHANGE);
	if (!moved || vb_cable_state(is) != VB_CABLE_UP)
		return;
	/* The subnet manager asks for this as it arms the port. */
	if (!adapter->ethernet)
		observers_raise(adapter, number, IBV_EVENT_CLIENT_REREGISTER);
	observers_raise(adapter, number, IBV_EVENT_PORT_ACTIVE);
}

static void mourn_removed(void)
{
	for (struct vb_adapter *adapter = adapters_newest(); adapter; adapter = adapter->older) {
		if (adapter->mourned || !atomic_load(&adapter->removed))
			continue;
		adapter->mourned = true;
		qps_fail_all(adapter);
		observers_raise(adapter, 0, IBV_EVENT_DEVICE_FATAL);
	}
}

static void follow(const struct vb_slot *before)
{
	struct vb_adapter *adapters[VB_MAX_ADAPTERS];
	const unsigned int count = vb_adapters_list(adapters);
	bool replugged = false;

	slow_review_all();
	for (unsigned int i = 0; i < count; i++) {
		const struct vb_slot *was = &before[adapters[i]->slot],
				     *is = &seen[adapters[i]->slot];

		for (unsigned int port = 0;
		     was->changes == is->changes && port < adapters[i]->port_count; port++)
			tell_of_cable(adapters[i], port + 1, was->cables[port], is->cables[port]);
	}
	mourn_removed();
	for (unsigned int slot = 0; slot < vb_cluster()->slots; slot++)
		replugged |= before[slot].changes != seen[slot].changes;
	if (replugged)
		observers_note_adapters();
}

void cabling_review(void)
{
	struct vb_slot before[VB_MAX_ADAPTERS];
	bool changed;

	/* Under the mutex, so that whoever is reviewing the change has finished. */
	pthread_mutex_lock(&reviewing);
	changed = conditions_version() != vb_load(&reviewed_version);
	pthread_mutex_unlock(&reviewing);
	if (likely(!changed))
		return;
	/* What was sent before the change has arrived. This may take an order, and so recurse. */
	vb_link_drain();
	pthread_mutex_lock(&reviewing);
	if (conditions_version() != vb_load(&reviewed_version)) {
		memcpy(before, seen, sizeof(before));
		look();
		follow(before);
	}
	pthread_mutex_unlock(&reviewing);
}
