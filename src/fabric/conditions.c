// SPDX-License-Identifier: BSD-2-Clause
/* The copies of a fabric's conditions: reading the present one, and publishing the next. */
#include "fabric/conditions.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fabric/fabric.h"
#include "util/clock.h"
#include "util/lock.h"

enum {
	COPY_SHIFT = 8,
	COUNT_SHIFT = 16,
	TABLES_SHIFT = 40,
	FLAGS_OF_TABLES = VB_KEYED | VB_MANAGED | VB_TABLED
};

/* For a spare copy, while stopped commands hold them all. */
#define PATIENCE (10 * VB_SEC)

/* Where the parts are in a copy, after the partitions. */
struct layout {
	size_t partitions_of, card_rates, ends, slots, switched_off, bytes;
};

static struct layout layout(void)
{
	const struct vb_topology_head *head = vb_topology()->head;
	struct layout at = { .partitions_of = sizeof(struct vb_partitions) };

	at.card_rates = at.partitions_of + head->hosts * sizeof(uint64_t);
	at.ends = at.card_rates + head->adapters * sizeof(uint64_t);
	at.slots = at.ends + head->ends * sizeof(struct vb_end_condition);
	at.switched_off = at.slots + head->adapters * sizeof(struct vb_slot);
	at.bytes = vb_align(at.switched_off + head->nodes, sizeof(uint64_t));
	return at;
}

size_t conditions_bytes(void)
{
	return layout().bytes;
}

static struct vb_conditions parts_of(char *copy)
{
	const struct layout at = layout();

	return (struct vb_conditions){ (void *)copy,
				       (void *)(copy + at.partitions_of),
				       (void *)(copy + at.card_rates),
				       (void *)(copy + at.ends),
				       (void *)(copy + at.slots),

				       (void *)(copy + at.switched_off) };
}

static unsigned int copy_of(uint64_t version)
{
	return (version >> COPY_SHIFT) % CONDITION_COPIES;
}

static size_t offset_of(unsigned int copy)
{
	const struct port_file_layout file = port_file_layout();

	return file.copies + copy * file.copy_bytes;
}

static char *address_of(unsigned int copy)
{
	return (char *)PORT_FILE_PART(copies) + copy * mapped_layout.copy_bytes;
}

struct vb_conditions conditions_of(uint64_t version)
{
	return parts_of(address_of(copy_of(version)));
}

bool conditions_still_hold(uint64_t version)
{
	/* The reads of its copy, before the version. */
	vb_full_fence();
	return conditions_version() == version;
}

uint64_t vb_conditions_version(void)
{
	uint64_t version;

	if (port_file_is_mapped())
		return conditions_version();
	port_file_read(&version, offsetof(struct port_file, version), sizeof(version), NULL);
	return version;
}

static void read_part(void *to, size_t offset, size_t length)
{
	uint64_t version = vb_copies_version(vb_conditions_version()), read;

	do {
		if (!version) {
			memset(to, 0, length);
			return;
		}
		if (port_file_is_mapped())
			memcpy(to, address_of(copy_of(version)) + offset, length);
		else
			port_file_read(to, offset_of(copy_of(version)) + offset, length, NULL);
		read = version;
		/* The reads of its copy, before the version. */
		vb_full_fence();
		version = vb_copies_version(vb_conditions_version());
	} while (version != read);
}

bool vb_conditions_copy(struct vb_conditions *conditions)
{
	char *copy = malloc(conditions_bytes());

	if (!copy)
		return false;
	read_part(copy, 0, conditions_bytes());
	*conditions = parts_of(copy);
	return true;
}

void conditions_read_slots(struct vb_slot *slots, uint32_t first, unsigned int count)
{
	read_part(slots, layout().slots + first * sizeof(*slots), count * sizeof(*slots));
}

struct vb_end_condition conditions_read_end(uint32_t end)
{
	struct vb_end_condition condition;

	read_part(&condition, layout().ends + end * sizeof(condition), sizeof(condition));
	return condition;
}

static bool end_works(const struct vb_conditions *conditions, uint32_t end)
{
	return conditions->ends[end].state == VB_CABLE_UP &&
	       !conditions->switched_off[vb_topology()->ends[end].node];
}

static bool is_plugged_in(const struct vb_conditions *conditions, uint32_t end)
{
	const struct vb_topology *topology = vb_topology();

	return end >= topology->head->adapter_ends ||
	       !vb_slot_is_unplugged(&conditions->slots[topology->ends[end].node]);
}

bool cable_has_carrier(const struct vb_conditions *conditions, uint32_t end)
{
	const uint32_t peer = vb_topology()->ends[end].peer;

	return peer != VB_NONE && end_works(conditions, end) && end_works(conditions, peer) &&
	       is_plugged_in(conditions, peer);
}

bool vb_cable_works(const struct vb_conditions *conditions, uint32_t end)
{
	return cable_has_carrier(conditions, end) && is_plugged_in(conditions, end);
}

void vb_cable_set(const struct vb_conditions *conditions, uint32_t end, enum vb_cable_state state)
{
	const uint32_t peer = vb_topology()->ends[end].peer;
	struct vb_end_condition *ends = conditions->ends;

	if (peer == VB_NONE)
		return;
	if (state != VB_CABLE_UP) {
		ends[end].state = vb_max(ends[end].state, state);
		return;
	}
	ends[end].state = ends[peer].state = VB_CABLE_UP;
	ends[end].disabled = ends[peer].disabled = false;
}

static bool has_any(const void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (((const uint8_t *)bytes)[i])
			return true;
	return false;
}

static unsigned int impairments_of(const struct vb_conditions *conditions)
{
	const struct vb_topology_head *head = vb_topology()->head;
	unsigned int found = 0;

	if (conditions->partitions->in_force || has_any(conditions->switched_off, head->nodes))
		found |= VB_BROKEN;
	if (has_any(conditions->card_rates, head->adapters * sizeof(uint64_t)))
		found |= VB_SHAPED;
	for (uint32_t end = 0; end < head->ends; end++) {
		const struct vb_end_condition *its = &conditions->ends[end];

		found |= (its->state != VB_CABLE_UP || !is_plugged_in(conditions, end) ? VB_BROKEN
										       : 0) |
			 (vb_is_shaped(&its->shape) ? VB_SHAPED : 0) |
			 (its->shape.mtu ? VB_NARROWED : 0);
	}
	return found;
}

/* Only the holder of a copy's claim makes it the present one. So if it is not now, it is spare. */
static int claim_spare(void)
{
	const uint64_t deadline = vb_now() + PATIENCE;

	for (unsigned int tries = 0, steps = 0; vb_now() < deadline; tries++) {
		const unsigned int copy = tries % CONDITION_COPIES;
		const int err = vb_claim(VB_CLAIM_CONDITIONS, copy);

		if (!err && copy != copy_of(conditions_version()))
			return (int)copy;
		if (!err)
			vb_release(VB_CLAIM_CONDITIONS, copy);
		else if (err != -EADDRINUSE)
			return err;
		vb_back_off(&steps);
	}
	return -EBUSY;
}

static void count_link_changes(const struct vb_conditions *before,
			       const struct vb_conditions *after)
{
	for (uint32_t end = 0; end < vb_topology()->head->ends; end++)
		after->ends[end].changes =
			before->ends[end].changes +
			(vb_cable_works(before, end) != vb_cable_works(after, end));
}

/* Fails if another copy has come since @version. A subnet manager may be busy all the while. */
static bool make_present(uint64_t version, unsigned int copy, unsigned int flags)
{
	const uint64_t old = vb_copies_version(version);
	const uint64_t next = vb_copies_version(((old >> COUNT_SHIFT) + 1) << COUNT_SHIFT) |
			      copy << COPY_SHIFT | flags;

	while (vb_copies_version(version) == old)
		if (atomic_compare_exchange_strong(&port_file->version, &version,
						   version >> TABLES_SHIFT << TABLES_SHIFT |
							   (version & FLAGS_OF_TABLES) | next))
			return true;
	return false;
}

/* @before gets what the conditions were. */
static int publish(const struct vb_conditions *before, unsigned int copy, vb_editor *edit,
		   void *context)
{
	const struct vb_conditions after = parts_of(address_of(copy));
	uint64_t version;

	do {
		version = conditions_version();
		read_part(before->partitions, 0, conditions_bytes());
		memcpy(after.partitions, before->partitions, conditions_bytes());
		if (!edit(&after, context))
			return -ECANCELED;
		count_link_changes(before, &after);
		slots_follow(before, &after);
	} while (!make_present(version, copy, impairments_of(&after)));
	slots_count_changes(before, &after);
	subnet_follow(before, &after);
	lanes_follow(before, &after);
	return 0;
}

void conditions_note_tables(unsigned int flags)
{
	if (flags & ~conditions_version())
		atomic_fetch_or(&port_file->version, flags);
	atomic_fetch_add(&port_file->version, UINT64_C(1) << TABLES_SHIFT);
}

int vb_conditions_change(vb_editor *edit, void *context)
{
	struct vb_conditions before;
	int copy, err;

	if (!vb_conditions_copy(&before))
		return -ENOMEM;
	err = copy = claim_spare();
	if (copy >= 0) {
		err = port_file_reserve(offset_of(copy), conditions_bytes())
			      ?: publish(&before, copy, edit, context);
		vb_release(VB_CLAIM_CONDITIONS, copy);
	}
	free(before.partitions);
	return err;
}
