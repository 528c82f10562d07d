// SPDX-License-Identifier: BSD-2-Clause
/* The GID table of a port. */
#include "device/hca/gid_table.h"

#include <errno.h>
#include <string.h>

#include "fabric/fabric.h"
#include "util/barrier.h"

/* This process's use of each slot. Only the pages of ports in use are ever touched. */
static struct slot_use {
	_Atomic uint32_t users;
	_Atomic uint8_t former_entry; /* while it is claimed */
	_Atomic bool claimed;
} uses[VB_HOST_PORTS][VB_ROCE_GID_SLOTS];
static _Atomic bool has_claimed;

static unsigned int entry_count(vb_port_t port)
{
	return vb_port_is_ethernet(port) ? VB_GID_ENTRIES : 1;
}

static uint64_t subnet_prefix(vb_port_t port)
{
	return vb_port_end(port) == VB_NONE ? VB_DEFAULT_PREFIX
					    : vb_subnet_prefix(vb_port_end(port));
}

union ibv_gid vb_port_gid(vb_port_t port, enum vb_gid_entry entry)
{
	if (entry >= VB_GID_ADDRESS_V1 || vb_port_is_networked(port))
		return vb_port_address(port);
	if (vb_port_is_ethernet(port))
		return (union ibv_gid){ .global = { htobe64(VB_DEFAULT_PREFIX),
						    vb_port_eui64(port) } };
	return (union ibv_gid){ .global = { htobe64(subnet_prefix(port)), vb_port_guid(port) } };
}

enum ibv_gid_type vb_port_gid_type(vb_port_t port, enum vb_gid_entry entry)
{
	if (!vb_port_is_ethernet(port))
		return IBV_GID_TYPE_IB;
	return entry % 2 || vb_port_is_networked(port) ? IBV_GID_TYPE_ROCE_V2
						       : IBV_GID_TYPE_ROCE_V1;
}

int vb_port_gid_entry(vb_port_t port, const union ibv_gid *gid, bool v1)
{
	for (unsigned int entry = 0; entry < entry_count(port); entry += 2) {
		const union ibv_gid own = vb_port_gid(port, entry);

		if (!memcmp(&own, gid, sizeof(own)))
			return (int)entry + (vb_port_is_ethernet(port) && !v1);
	}
	return -ENOENT;
}

static bool has(vb_port_t port, const union ibv_gid *gid, bool address_too)
{
	const union ibv_gid address = vb_port_address(port);

	return vb_port_gid_entry(port, gid, false) >= 0 ||
	       (address_too && !memcmp(&address, gid, sizeof(address)));
}

static vb_port_t find_in_cluster(bool ethernet, const union ibv_gid *gid, bool address_too)
{
	uint32_t end;

	if (vb_gid_is_ipv4(gid))
		return ethernet || address_too ? cluster_port_of_address(gid) : VB_NO_PORT;
	if (ethernet)
		return port_of_eui64(gid->global.interface_id);
	end = vb_find_end_by_guid(vb_topology(), be64toh(gid->global.interface_id));
	return end == VB_NONE ? VB_NO_PORT : vb_end_port(end, false);
}

static vb_port_t find_port(vb_port_t like, const union ibv_gid *gid, bool address_too)
{
	const bool ethernet = vb_port_is_ethernet(like);
	struct vb_declaration declarations[VB_MAX_ADAPTERS];
	vb_port_t port;

	if (has(like, gid, address_too))
		return like;
	if (!vb_cluster()->is_lone) {
		port = find_in_cluster(ethernet, gid, address_too);
		return port != VB_NO_PORT && has(port, gid, address_too) ? port : VB_NO_PORT;
	}
	vb_declarations_read(declarations);
	for (unsigned int slot = 0; slot < VB_MAX_ADAPTERS; slot++) {
		const unsigned int count =
			vb_max(vb_own_port_count(slot), declarations[slot].ports);

		for (unsigned int number = 1; number <= vb_min(count, VB_MAX_PORTS); number++)
			if (has(port = vb_port_in(0, slot, number, ethernet), gid, address_too))
				return port;
	}
	return VB_NO_PORT;
}

vb_port_t vb_port_of_gid(vb_port_t like, const union ibv_gid *gid)
{
	return find_port(like, gid, false);
}

vb_port_t vb_port_of_address(vb_port_t like, const union ibv_gid *address)
{
	return find_port(like, address, true);
}

bool vb_gid_is_the_fabrics(const union ibv_gid *gid)
{
	if (vb_gid_is_ipv4(gid))
		return vb_address_is_for_ports(gid);
	return gid->global.subnet_prefix == htobe64(VB_DEFAULT_PREFIX);
}

unsigned int gid_table_removable(vb_port_t port)
{
	return !vb_port_is_ethernet(port)   ? 0
	       : vb_port_is_networked(port) ? VB_GID_ENTRIES
					    : VB_ADDRESS_GIDS;
}

/* As in Linux, the link-local GIDs come of the MAC address, and stay when the interface is down. */
static int index_under(vb_port_t port, struct vb_cable cable, enum vb_gid_entry entry)
{
	if (vb_cable_state(cable) == VB_CABLE_ADMIN_DOWN &&
	    entry >= VB_GID_ENTRIES - gid_table_removable(port))
		return -ENOENT;
	return (int)(entry < VB_GID_ADDRESS_V1 ? entry
					       : vb_cable_gid_slot(cable, entry - VB_DEFAULT_GIDS));
}

int vb_gid_index(vb_port_t port, enum vb_gid_entry entry)
{
	return index_under(port, vb_cable_of(port), entry);
}

int vb_gid_entry_at(vb_port_t port, uint32_t index)
{
	struct vb_cable cable;

	if (index >= vb_gid_table_length(port))
		return -EINVAL;
	cable = vb_cable_of(port);
	for (unsigned int entry = 0; entry < entry_count(port); entry++)
		if (index_under(port, cable, entry) == (int)index)
			return (int)entry;
	return -ENODATA;
}

int vb_query_gid(vb_port_t port, uint32_t index, struct ibv_gid_entry *result)
{
	const int entry = vb_gid_entry_at(port, index);

	*result = (struct ibv_gid_entry){ 0 };
	if (entry < 0)
		return entry;
	*result = (struct ibv_gid_entry){
		.gid = vb_port_gid(port, entry),
		.gid_index = index,
		.port_num = vb_port_number(port),
		.gid_type = vb_port_gid_type(port, entry),
		.ndev_ifindex = vb_port_is_ethernet(port) ? vb_port_netdev(port).index : 0,
	};
	return 0;
}

static struct slot_use *use_of(vb_port_t port, uint32_t index)
{
	return &uses[port % VB_HOST_PORTS][index % VB_ROCE_GID_SLOTS];
}

static void release_if_unused(vb_port_t port, uint32_t index)
{
	struct slot_use *use = use_of(port, index);

	if (!atomic_load(&use->users) && atomic_exchange(&use->claimed, false))
		vb_release(VB_CLAIM_GID, vb_gid_claim_key(port, index));
}

void vb_gid_hold(vb_port_t port, uint32_t index)
{
	atomic_fetch_add(&use_of(port, index)->users, 1);
}

void vb_gid_put(vb_port_t port, uint32_t index)
{
	atomic_fetch_sub(&use_of(port, index)->users, 1);
	release_if_unused(port, index);
}

int gid_entry_in_use(vb_port_t port, uint32_t index)
{
	const int entry = vb_gid_entry_at(port, index);
	struct slot_use *use = use_of(port, index);

	return entry == -ENODATA && atomic_load(&use->claimed) ? vb_load(&use->former_entry)
							       : entry;
}

/* Claims are made only now, so that an address handle costs none. */
void gid_table_vacate(vb_port_t port, struct vb_cable cable)
{
	for (unsigned int entry = VB_GID_ENTRIES - gid_table_removable(port);
	     entry < VB_GID_ENTRIES; entry++) {
		const int index = index_under(port, cable, entry);

		if (index < 0 || !atomic_load(&use_of(port, index)->users) ||
		    vb_group_join(VB_CLAIM_GID, vb_gid_claim_key(port, index)))
			continue;
		vb_store(&has_claimed, true);
		vb_store(&use_of(port, index)->former_entry, entry);
		/* Sequentially consistent: this sees the last user go, or that sees the claim. */
		atomic_store(&use_of(port, index)->claimed, true);
		release_if_unused(port, index);
	}
}

void gid_tables_forget(void)
{
	if (!atomic_exchange(&has_claimed, false))
		return;
	for (unsigned int port = 0; port < VB_HOST_PORTS; port++)
		for (uint32_t index = 0; index < VB_ROCE_GID_SLOTS; index++)
			if (vb_load(&use_of(port, index)->claimed))
				vb_store(&use_of(port, index)->claimed, false);
}
