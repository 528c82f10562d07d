// SPDX-License-Identifier: BSD-2-Clause
/* Which port has which LIDs. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fabric/subnet_tables.h"
#include "util/fork.h"
#include "util/lock.h"

enum {
	/* Keeps every port's LIDs aligned, whatever its LMC. */
	OFFSET_STEP = 128
};

struct holding {
	uint32_t subnet, port;
	uint16_t base;
	uint8_t lmc;
};

/* The endports that have LIDs, by subnet and LID. The lock comes after all others. */
static struct {
	struct vb_lock lock;
	struct holding *all;
	size_t count;
	uint64_t lid_changes;
} holders;

struct vb_builtin_sm vb_builtin_sm(void)
{
	struct vb_builtin_sm sm;

	port_file_load(&sm, offsetof(struct port_file, builtin_sm), sizeof(sm));
	return sm;
}

static struct vb_lids lids_in_topology(uint32_t port)
{
	const struct vb_node *node = &vb_topology()->nodes[vb_node_with(port)];
	const struct vb_end *end = &vb_topology()->ends[vb_is_port0(port) ? node->first_end : port];

	if (vb_subnet_of(port) == VB_NONE)
		return (struct vb_lids){ 0 };
	return (struct vb_lids){ vb_is_port0(port) ? node->lid : end->lid, end->sm_lid,
				 vb_is_port0(port) ? node->lmc : end->lmc };
}

bool vb_has_builtin_sm(uint32_t port)
{
	const struct vb_lids lids = lids_in_topology(port);

	return !vb_cluster()->external_sm && lids.base && lids.base == lids.sm;
}

static uint16_t shifted(uint16_t lid, uint32_t offset)
{
	return lid ? (lid + offset) % VB_FIRST_MLID : 0;
}

struct vb_lids vb_lids_of(uint32_t port)
{
	struct vb_lids stored, lids = lids_in_topology(port);
	uint32_t offset;

	tables_read(&stored, PORT_TABLE(port, lids), sizeof(stored));
	if (stored.is_set || vb_cluster()->external_sm)
		return stored;
	offset = vb_builtin_sm().lid_offset;
	lids.base = shifted(lids.base, offset);
	lids.sm = shifted(lids.sm, offset);
	lids.subnet_timeout = VB_SUBNET_TIMEOUT;
	lids.reregistrations = stored.reregistrations;
	return lids;
}

static int store(uint32_t port, const struct vb_lids *lids)
{
	const int changed = tables_write(PORT_TABLE(port, lids), lids, sizeof(*lids));

	if (changed <= 0)
		return changed;
	atomic_fetch_add(&port_file->lid_changes, 1);
	conditions_note_tables(VB_MANAGED);
	return 0;
}

int vb_lids_set(uint32_t port, struct vb_lids lids)
{
	const struct vb_lids present = vb_lids_of(port);

	lids.is_set = present.is_set;
	if (!memcmp(&lids, &present, sizeof(lids)))
		return 0;
	lids.is_set = true;
	return store(port, &lids);
}

void lids_clear(uint32_t port)
{
	const struct vb_lids present = vb_lids_of(port);

	if (present.is_set)
		store(port, &(struct vb_lids){ .reregistrations = present.reregistrations });
}

static bool covers(uint16_t base, uint8_t lmc, uint16_t lid)
{
	return base && (unsigned int)(lid - base) < 1U << lmc;
}

bool vb_has_lid(uint32_t port, uint16_t lid)
{
	const struct vb_lids lids = vb_lids_of(port);

	return covers(lids.base, lids.lmc, lid);
}

static int by_lid(const void *left, const void *right)
{
	const struct holding *a = left, *b = right;

	return vb_compare(a->subnet, b->subnet) ?: vb_compare(a->base, b->base);
}

static int by_range(const void *wanted, const void *holding)
{
	const struct holding *a = wanted, *b = holding;

	return a->subnet == b->subnet && covers(b->base, b->lmc, a->base) ? 0 : by_lid(a, b);
}

static void list_holders(void)
{
	const struct vb_topology_head *head = vb_topology()->head;

	holders.all = holders.all ?: calloc(head->ends + head->switches, sizeof(*holders.all));
	holders.count = 0;
	if (!holders.all)
		return;
	vb_for_each_endport(port) {
		const struct vb_lids lids = vb_lids_of(port);

		if (lids.base)
			holders.all[holders.count++] =
				(struct holding){ vb_subnet_of(port), port, lids.base, lids.lmc };
	}
	qsort(holders.all, holders.count, sizeof(*holders.all), by_lid);
}

uint32_t vb_lid_holder(uint32_t subnet, uint16_t lid)
{
	const struct holding wanted = { subnet, .base = lid }, *found = NULL;
	uint32_t port = VB_NONE;
	uint64_t lid_changes;

	if (subnet == VB_NONE)
		return VB_NONE;
	if (!(conditions_version() & VB_MANAGED))
		port = vb_find_end_by_lid(vb_topology(), subnet, lid);
	if (port != VB_NONE)
		return port;
	vb_lock(&holders.lock);
	lid_changes = atomic_load(&port_file->lid_changes);
	if (!holders.all || holders.lid_changes != lid_changes)
		list_holders();
	holders.lid_changes = lid_changes;
	if (holders.count)
		found = bsearch(&wanted, holders.all, holders.count, sizeof(wanted), by_range);
	port = found ? found->port : VB_NONE;
	vb_unlock(&holders.lock);
	return port;
}

void lids_forget(bool forked)
{
	if (forked)
		vb_fork_disown(&holders, sizeof(holders));
	free(holders.all);
	holders.all = NULL;
}

/* One that gives no port an old LID, if there is room for that, and none LID 0. Or -ENOSPC. */
static int next_offset(uint32_t offset)
{
	enum {
		STEPS = VB_FIRST_MLID / OFFSET_STEP
	};
	bool wraps_to_zero[STEPS] = { false };
	unsigned int stride = 1;

	vb_for_each_endport(port) {
		const uint16_t lid = lids_in_topology(port).base;

		stride = vb_max(stride, lid / OFFSET_STEP + 1);
		if (lid && lid % OFFSET_STEP == 0)
			wraps_to_zero[STEPS - lid / OFFSET_STEP] = true;
	}
	for (unsigned int more = 0; more < STEPS; more++) {
		const unsigned int step = (offset / OFFSET_STEP + stride + more) % STEPS;

		if (!wraps_to_zero[step] && step != offset / OFFSET_STEP)
			return (int)step * OFFSET_STEP;
	}
	return -ENOSPC;
}

int vb_builtin_sm_restart(bool renumber)
{
	struct vb_builtin_sm sm = vb_builtin_sm();
	const int offset = renumber ? next_offset(sm.lid_offset) : (int)sm.lid_offset;

	if (offset < 0)
		return offset;
	subnet_clear();
	sm = (struct vb_builtin_sm){ sm.restarts + 1, offset };
	/* The flag first: with it, nobody takes the topology's LIDs for granted. */
	conditions_note_tables(renumber ? VB_MANAGED : 0);
	port_file_store(offsetof(struct port_file, builtin_sm), &sm, sizeof(sm));
	atomic_fetch_add(&port_file->lid_changes, 1);
	conditions_note_tables(0);
	return 0;
}
