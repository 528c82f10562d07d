// SPDX-License-Identifier: BSD-2-Clause
/* The tables of each port, and what becomes of all tables when cables and nodes change. */
#include <string.h>

#include "fabric/subnet_tables.h"

_Static_assert(sizeof(struct vb_lids) == 8 && sizeof(struct vb_link) == 8,
	       "each changes as one word");

static uint32_t port_count(void)
{
	return vb_topology()->head->ends + vb_topology()->head->switches;
}

static size_t dense_bytes(void)
{
	return port_count() * sizeof(struct port_tables) +
	       vb_topology()->head->switches * sizeof(struct switch_tables);
}

size_t subnet_bytes(void)
{
	return dense_bytes() +
	       (size_t)vb_topology()->head->switches * SWITCH_BLOCKS * VB_BLOCK_BYTES;
}

size_t port_tables_at(uint32_t port)
{
	return (port_file_is_mapped() ? mapped_layout.tables : port_file_layout().tables) +
	       port * sizeof(struct port_tables);
}

size_t switch_tables_at(uint32_t node)
{
	return port_tables_at(port_count()) +
	       (node - vb_topology()->head->adapters) * sizeof(struct switch_tables);
}

size_t switch_blocks_at(uint32_t node)
{
	return port_tables_at(0) + dense_bytes() +
	       (size_t)(node - vb_topology()->head->adapters) * SWITCH_BLOCKS * VB_BLOCK_BYTES;
}

void tables_read(void *to, size_t offset, size_t length)
{
	if (port_file_is_mapped() && !(conditions_version() & VB_TABLED))
		memset(to, 0, length);
	else
		port_file_load(to, offset, length);
}

int tables_reserve(void)
{
	int err;

	if (conditions_version() & VB_TABLED)
		return 0;
	err = port_file_reserve(port_tables_at(0), dense_bytes());
	if (!err)
		atomic_fetch_or(&port_file->version, VB_TABLED);
	return err;
}

int tables_write(size_t offset, const void *from, size_t length)
{
	if (!from && !(conditions_version() & VB_TABLED))
		return 0;
	return tables_reserve() ?: port_file_store(offset, from, length);
}

int tables_publish(size_t offset, const void *from, size_t length, unsigned int flags)
{
	const int changed = tables_write(offset, from, length);

	if (changed > 0)
		conditions_note_tables(flags);
	return changed < 0 ? changed : 0;
}

uint32_t vb_subnet_of(uint32_t port)
{
	const struct vb_topology *topology = vb_topology();
	const struct vb_node *node = &topology->nodes[vb_node_with(port)];

	if (!vb_is_port0(port))
		return topology->ends[port].subnet;
	return node->end_count ? topology->ends[node->first_end].subnet : VB_NONE;
}

uint32_t vb_port_of_node(uint32_t node, unsigned int number)
{
	const struct vb_topology *topology = vb_topology();
	const struct vb_node *its = &topology->nodes[node];

	if (!number)
		return vb_is_switch(node) ? vb_port0(node) : VB_NONE;
	/* It is no further on than it would be if all ports had cables. */
	for (uint32_t end = its->first_end + vb_min(number, its->end_count);
	     end-- > its->first_end;)
		if (topology->ends[end].number <= number)
			return topology->ends[end].number == number ? end : VB_NONE;
	return VB_NONE;
}

struct vb_link vb_link_of(uint32_t end, const struct vb_end_condition *condition)
{
	struct vb_link link;

	tables_read(&link, PORT_TABLE(end, link), sizeof(link));
	if (link.changes != condition->changes || !link.state)
		link = (struct vb_link){ condition->changes,
					 vb_cluster()->external_sm ? IBV_PORT_INIT
								   : IBV_PORT_ACTIVE,
					 IBV_MTU_4096 };
	link.mtu = vb_min(link.mtu, condition->shape.mtu ?: IBV_MTU_4096);
	return link;
}

int vb_link_set(uint32_t end, struct vb_link link)
{
	return tables_publish(PORT_TABLE(end, link), &link, sizeof(link), VB_MANAGED);
}

/* Programs tell subnets apart by it, so the built-in manager gives each one of its own. */
static uint64_t default_prefix(uint32_t port)
{
	const uint32_t subnet = vb_subnet_of(port);

	return VB_DEFAULT_PREFIX + (subnet == VB_NONE || vb_cluster()->external_sm ? 0 : subnet);
}

uint64_t vb_subnet_prefix(uint32_t port)
{
	uint64_t stored;

	tables_read(&stored, PORT_TABLE(port, prefix), sizeof(stored));
	return stored ^ default_prefix(port);
}

int vb_subnet_prefix_set(uint32_t port, uint64_t prefix)
{
	prefix ^= default_prefix(port);
	return tables_publish(PORT_TABLE(port, prefix), &prefix, sizeof(prefix), VB_MANAGED);
}

uint16_t vb_pkey_at(uint32_t port, unsigned int index)
{
	uint16_t word[4];

	tables_read(word, PORT_TABLE(port, pkeys) + index / 4 * sizeof(word), sizeof(word));
	return word[index % 4] ^ vb_default_pkey_at(index);
}

void vb_pkeys_read(uint32_t port, uint16_t pkeys[VB_PKEYS])
{
	tables_read(pkeys, PORT_TABLE(port, pkeys), VB_PKEYS * sizeof(*pkeys));
	*pkeys ^= VB_DEFAULT_PKEY;
}

uint64_t vb_pkey_changes(uint32_t port)
{
	uint64_t changes;

	tables_read(&changes, PORT_TABLE(port, pkey_changes), sizeof(changes));
	return changes;
}

/* With NULL, the default ones. */
static int store_pkeys(uint32_t port, const uint16_t *stored)
{
	const int changed =
		tables_write(PORT_TABLE(port, pkeys), stored, VB_PKEYS * sizeof(*stored));
	const uint64_t changes = vb_pkey_changes(port) + 1;

	return changed <= 0 ? changed
			    : tables_publish(PORT_TABLE(port, pkey_changes), &changes,
					     sizeof(changes), stored ? VB_KEYED : 0);
}

int vb_pkeys_set(uint32_t port, const uint16_t pkeys[VB_PKEYS])
{
	uint16_t stored[VB_PKEYS];

	memcpy(stored, pkeys, sizeof(stored));
	*stored ^= VB_DEFAULT_PKEY;
	return store_pkeys(port, stored);
}

void vb_settings_read(uint32_t port, size_t offset, void *to, size_t length)
{
	tables_read(to, PORT_TABLE(port, settings) + offset, length);
}

int vb_settings_write(uint32_t port, size_t offset, const void *from, size_t length)
{
	const int changed = tables_write(PORT_TABLE(port, settings) + offset, from, length);

	return changed < 0 ? changed : 0;
}

/* All but its P_Keys and its counters. */
static void clear_port(uint32_t port)
{
	lids_clear(port);
	tables_publish(PORT_TABLE(port, link), NULL, sizeof(struct vb_link), 0);
	tables_publish(PORT_TABLE(port, prefix), NULL, sizeof(uint64_t), 0);
	vb_settings_write(port, 0, NULL, offsetof(struct vb_port_settings, violation_offsets));
	if (vb_is_port0(port))
		forwarding_clear(vb_node_with(port));
}

void subnet_clear(void)
{
	for (uint32_t port = 0; port < port_count() && (conditions_version() & VB_TABLED); port++)
		clear_port(port);
}

void vb_subnet_heal(void)
{
	if (vb_cluster()->external_sm)
		return;
	subnet_clear();
	/* The flag first, so that it is set again for keys that come after their port's turn. */
	if (atomic_fetch_and(&port_file->version, ~(uint64_t)VB_KEYED) & VB_KEYED)
		for (uint32_t port = 0; port < port_count(); port++)
			store_pkeys(port, NULL);
}

static bool has_started(const struct vb_conditions *before, const struct vb_conditions *after,
			uint32_t node)
{
	if (node >= vb_topology()->head->adapters)
		return before->switched_off[node] && !after->switched_off[node];
	return vb_slot_is_unplugged(&before->slots[node]) &&
	       !vb_slot_is_unplugged(&after->slots[node]);
}

/* A node that starts knows nothing, and the built-in manager routes anew after any change. */
void subnet_follow(const struct vb_conditions *before, const struct vb_conditions *after)
{
	const bool external = vb_cluster()->external_sm;
	bool links_changed = false;

	if (!(conditions_version() & VB_TABLED))
		return;
	for (uint32_t port = 0; port < port_count(); port++) {
		const bool started = has_started(before, after, vb_node_with(port));

		if (started)
			clear_port(port);
		if (started && external)
			store_pkeys(port, NULL);
		if (!vb_is_port0(port))
			links_changed |= before->ends[port].changes != after->ends[port].changes;
		else if (links_changed && !external)
			forwarding_clear(vb_node_with(port));
	}
}
