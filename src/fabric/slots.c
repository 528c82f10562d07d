// SPDX-License-Identifier: BSD-2-Clause
/* The fabric's slots for adapters, and the cables of their ports. */
#include "fabric/slots.h"

#include <string.h>
#include <unistd.h>

#include "fabric/fabric.h"
#include "fabric/port_file.h"
#include "util/fabric_dir.h"

_Static_assert(sizeof(struct shared_slot) == sizeof(struct vb_slot), "one is read as the other");

static _Atomic uint64_t *cable_word(vb_port_t port)
{
	return &port_file->slots[vb_port_slot(port)].cables[vb_port_number(port) - 1];
}

void vb_slots_read(struct vb_slot *slots, unsigned int first, unsigned int count)
{
	if (!port_file_is_mapped()) {
		port_file_read(slots, first * sizeof(*slots), count * sizeof(*slots), NULL);
		return;
	}
	for (unsigned int i = 0; i < count; i++) {
		struct shared_slot *shared = &port_file->slots[first + i];

		slots[i].changes = vb_load(&shared->changes);
		slots[i].kind = vb_load(&shared->kind);
		slots[i].ports = vb_load(&shared->ports);
		for (int port = 0; port < VB_MAX_PORTS; port++)
			slots[i].cables[port].bits = vb_load(&shared->cables[port]);
	}
}

static void declare(void)
{
	const struct vb_settings *settings = vb_settings();
	const uint8_t kind = VB_SLOT_USED |
			     (settings->link_layer == VB_LINK_ETHERNET ? VB_SLOT_ETHERNET : 0) |
			     (settings->model == VB_MODEL_GENERIC ? VB_SLOT_GENERIC : 0);

	for (unsigned int i = 0; i < settings->devices; i++) {
		struct shared_slot *slot = &port_file->slots[i];
		uint8_t ports = vb_load(&slot->ports);

		vb_store(&slot->kind, kind);
		while (ports < settings->ports &&
		       !atomic_compare_exchange_weak(&slot->ports, &ports, settings->ports))
			;
	}
}

int vb_slots_declare(void)
{
	int dir, err;

	if (port_file_is_mapped()) {
		declare();
		return 0;
	}
	dir = vb_fabric_dir_open(NULL);
	if (dir < 0)
		return dir;
	err = port_file_map(dir);
	close(dir);
	if (!err)
		declare();
	port_file_unmap();
	return err;
}

uint64_t vb_gid_claim_key(vb_port_t port, unsigned int gid_slot)
{
	return vb_port_index(port) * VB_ROCE_GID_SLOTS + gid_slot;
}

/* As in Linux, a slot is free only when its last user has let go. The last ones must do. */
static void place_address(vb_port_t port, union vb_cable *cable)
{
	unsigned int shift = 0;

	for (unsigned int which = 0; which < VB_ADDRESS_GIDS; which++) {
		while (VB_DEFAULT_GIDS + VB_ADDRESS_GIDS + shift < VB_ROCE_GID_SLOTS &&
		       vb_claim_owner(VB_CLAIM_GID,
				      vb_gid_claim_key(port, VB_DEFAULT_GIDS + which + shift)))
			shift++;
		cable->gid_shift[which] = shift;
	}
}

static union vb_cable changed_to(vb_port_t port, union vb_cable cable, enum vb_cable_state state)
{
	const enum vb_cable_state was = vb_cable_state(cable);

	cable.changes += (was == VB_CABLE_UP) != (state == VB_CABLE_UP);
	if (was != VB_CABLE_ADMIN_DOWN) {
		cable.admin_changes += state == VB_CABLE_ADMIN_DOWN;
	} else if (state == VB_CABLE_UP) {
		cable.admin_changes++;
		place_address(port, &cable);
	}
	return cable;
}

void vb_cable_set(vb_port_t port, enum vb_cable_state state)
{
	union vb_cable was = { atomic_load(cable_word(port)) };

	while (!atomic_compare_exchange_weak(cable_word(port), &was.bits,
					     changed_to(port, was, state).bits))
		;
	vb_count(port, VB_COUNT_LINK_DOWNED,
		 vb_cable_state(was) == VB_CABLE_UP && state != VB_CABLE_UP);
}

/* A new adapter has a new GID table and new counters, but gets the cables as they lie. */
static void renew(vb_port_t port)
{
	union vb_cable shifts = { 0 };

	memset(shifts.gid_shift, UINT8_MAX, sizeof(shifts.gid_shift));
	atomic_fetch_and(cable_word(port), ~shifts.bits);
	for (int i = 0; i < VB_COUNTER_COUNT; i++)
		vb_store(&port_file->counters[vb_port_index(port)].values[i], 0);
}

void vb_slot_set(unsigned int slot, bool plugged)
{
	_Atomic uint32_t *changes = &port_file->slots[slot].changes;
	uint32_t was = atomic_load(changes);

	if (was % 2 != plugged)
		return;
	for (unsigned int number = 1; plugged && number <= VB_MAX_PORTS; number++)
		renew(vb_port_in(slot, number, true));
	/* If this fails, another has done the same. */
	atomic_compare_exchange_strong(changes, &was, was + 1);
}

VB_INLINE bool vb_port_is_down(vb_port_t port)
{
	const union vb_cable cable = { vb_load(cable_word(port)) };

	return (cable.changes | vb_load(&port_file->slots[vb_port_slot(port)].changes)) % 2;
}
