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

/* What the subnet manager has made of a port. */
struct managed {
	bool activated;
	struct vb_lids lids;
	uint64_t prefix, pkey_changes;
};

static struct view {
	struct vb_slot slots[VB_MAX_ADAPTERS];
	struct managed ports[VB_HOST_PORTS];
	uint32_t restarts; /* of the built-in manager */
} seen;

static void look(void)
{
	/* The version first: a change after it is then reviewed once more. */
	vb_store(&reviewed_version, conditions_version());
	vb_own_slots_read(seen.slots);
	seen.restarts = vb_builtin_sm().restarts;
	vb_for_each_port(port, vb_cluster()->host) {
		const uint32_t end = vb_port_end(port);

		seen.ports[vb_port_index(port)] =
			(struct managed){ vb_port_is_activated(port), vb_lids_of(end),
					  vb_subnet_prefix(end), vb_pkey_changes(end) };
	}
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

static void tell_of_manager(const struct vb_adapter *adapter, unsigned int number,
			    const struct managed *was, const struct managed *is, bool restarted,
			    bool returned)
{
	if (is->pkey_changes != was->pkey_changes)
		observers_raise(adapter, number, IBV_EVENT_PKEY_CHANGE);
	if (is->prefix != was->prefix)
		observers_raise(adapter, number, IBV_EVENT_GID_CHANGE);
	/* The built-in manager asks for it as it starts, and as it arms a port. */
	if (restarted || (returned && !vb_cluster()->external_sm) ||
	    is->lids.reregistrations != was->lids.reregistrations)
		observers_raise(adapter, number, IBV_EVENT_CLIENT_REREGISTER);
	if (restarted || is->lids.sm != was->lids.sm || is->lids.sm_sl != was->lids.sm_sl)
		observers_raise(adapter, number, IBV_EVENT_SM_CHANGE);
	if (is->lids.base != was->lids.base)
		observers_raise(adapter, number, IBV_EVENT_LID_CHANGE);
}

/* Of several changes between two reviews, the program hears the first fall and the last return. */
static void tell_of_port(const struct vb_adapter *adapter, unsigned int number,
			 const struct view *before)
{
	const vb_port_t port = vb_adapter_port(adapter, number);
	const struct vb_cable was = before->slots[adapter->slot].cables[number - 1],
			      is = seen.slots[adapter->slot].cables[number - 1];
	const struct managed *managed_before = &before->ports[vb_port_index(port)],
			     *managed = &seen.ports[vb_port_index(port)];
	const bool was_active = vb_cable_state(was) == VB_CABLE_UP && managed_before->activated,
		   is_active = vb_cable_state(is) == VB_CABLE_UP && managed->activated;
	const bool moved = is.changes != was.changes || is_active != was_active,
		   readdressed = is.admin_changes != was.admin_changes;

	if (moved && was_active)
		observers_raise(adapter, number, IBV_EVENT_PORT_ERR);
	if (readdressed && vb_cable_state(was) != VB_CABLE_ADMIN_DOWN) {
		gid_table_vacate(port, was);
		raise_gid_changes(adapter, number);
	}
	if (readdressed && vb_cable_state(is) != VB_CABLE_ADMIN_DOWN)
		raise_gid_changes(adapter, number);
	if (!adapter->ethernet)
		tell_of_manager(adapter, number, managed_before, managed,
				is_active && seen.restarts != before->restarts, moved && is_active);
	if (moved && is_active)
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

static bool is_replugged(const struct view *before, unsigned int slot)
{
	return before->slots[slot].changes != seen.slots[slot].changes;
}

static void follow(const struct view *before)
{
	struct vb_adapter *adapters[VB_MAX_ADAPTERS];
	const unsigned int count = vb_adapters_list(adapters);
	bool replugged = false;

	slow_review_all();
	for (unsigned int i = 0; i < count; i++)
		for (unsigned int number = 1;
		     number <= adapters[i]->port_count && !is_replugged(before, adapters[i]->slot);
		     number++)
			tell_of_port(adapters[i], number, before);
	mourn_removed();
	for (unsigned int slot = 0; slot < vb_cluster()->slots; slot++)
		replugged |= is_replugged(before, slot);
	if (replugged)
		observers_note_adapters();
	observers_note_conditions();
}

void cabling_review(void)
{
	static struct view before;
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
		before = seen;
		look();
		follow(&before);
	}
	pthread_mutex_unlock(&reviewing);
}
