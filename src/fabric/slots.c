// SPDX-License-Identifier: BSD-2-Clause
/* The slots for adapters, and the cables as their ports see them. */
#include "fabric/slots.h"

#include <string.h>
#include <unistd.h>

#include "fabric/conditions.h"
#include "fabric/fabric.h"
#include "fabric/link_counters.h"

/* From the slot that has @port on. */
static void read_slots(struct vb_slot *slots, vb_port_t port, unsigned int count)
{
	const struct vb_topology *topology = vb_topology();
	const struct vb_node *node = vb_port_node(port);

	conditions_read_slots(slots, node - topology->nodes, count);
	for (; count--; node++, slots++)
		vb_for_each_end(end, node)
			slots->cables[end - node->first_end].changes |=
				topology->ends[end].peer == VB_NONE;
}

struct vb_slot vb_slot_of(vb_port_t port)
{
	struct vb_slot slot = { 0 };

	if (vb_port_node(port))
		read_slots(&slot, port, 1);
	return slot;
}

void vb_own_slots_read(struct vb_slot slots[VB_MAX_ADAPTERS])
{
	read_slots(slots, vb_first_port(), vb_cluster()->slots);
}

void vb_declarations_read(struct vb_declaration declarations[VB_MAX_ADAPTERS])
{
	if (!port_file_is_mapped()) {
		port_file_read(declarations, offsetof(struct port_file, declared),
			       VB_MAX_ADAPTERS * sizeof(*declarations), NULL);
		return;
	}
	for (unsigned int slot = 0; slot < VB_MAX_ADAPTERS; slot++)
		declarations[slot] =
			(struct vb_declaration){ vb_load(&port_file->declared[slot].kind),
						 vb_load(&port_file->declared[slot].ports) };
}

static void declare(void)
{
	const uint8_t kind = VB_SLOT_USED | (vb_cluster()->ethernet ? VB_SLOT_ETHERNET : 0) |
			     (vb_settings()->model == VB_MODEL_GENERIC ? VB_SLOT_GENERIC : 0);

	for (unsigned int slot = 0; slot < vb_cluster()->slots; slot++) {
		_Atomic uint8_t *most = &port_file->declared[slot].ports;
		const uint8_t wanted = vb_own_port_count(slot);
		uint8_t ports = vb_load(most);

		vb_store(&port_file->declared[slot].kind, kind);
		while (ports < wanted && !atomic_compare_exchange_weak(most, &ports, wanted))
			;
	}
	if (vb_cluster()->external_sm)
		atomic_fetch_or(&port_file->version, VB_MANAGED);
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
	return (uint64_t)vb_port_end(port) * VB_ROCE_GID_SLOTS + gid_slot;
}

/* As in Linux, a slot is free only when its last user has let go. The last ones must do. */
static void place_address(vb_port_t port, struct vb_cable *cable)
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

static struct vb_slot *slot_at(const struct vb_conditions *conditions, uint32_t end)
{
	return &conditions->slots[vb_topology()->ends[end].node];
}

static struct vb_cable *cable_at(const struct vb_conditions *conditions, uint32_t end)
{
	return &slot_at(conditions, end)->cables[vb_topology()->ends[end].number - 1];
}

static bool is_new_adapter(const struct vb_conditions *before, const struct vb_conditions *after,
			   uint32_t end)
{
	return vb_slot_is_unplugged(slot_at(before, end)) &&
	       !vb_slot_is_unplugged(slot_at(after, end));
}

/* A new adapter has a new GID table and new counters, but gets the cables as they lie. */
void slots_follow(const struct vb_conditions *before, const struct vb_conditions *after)
{
	for (uint32_t end = 0; end < vb_topology()->head->adapter_ends; end++) {
		const bool admin_down = after->ends[end].state == VB_CABLE_ADMIN_DOWN;
		struct vb_cable *cable = cable_at(after, end);

		cable->changes += cable_has_carrier(before, end) != cable_has_carrier(after, end);
		if (cable->admin_changes % 2 && !admin_down)
			place_address(vb_end_port(end, true), cable);
		cable->admin_changes += cable->admin_changes % 2 != admin_down;
		if (is_new_adapter(before, after, end)) {
			memset(cable->gid_shift, 0, sizeof(cable->gid_shift));
			counters_clear(end);
			link_counters_clear(end);
		}
	}
}

void slots_count_changes(const struct vb_conditions *before, const struct vb_conditions *after)
{
	for (uint32_t end = 0; end < vb_topology()->head->adapter_ends; end++)
		if (cable_has_carrier(before, end) && !cable_has_carrier(after, end))
			vb_count(vb_end_port(end, true), VB_COUNT_LINK_DOWNED, 1);
}
