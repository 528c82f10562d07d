/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The slots for adapters, and the cables as their ports see them. Each state is a count of its
 * changes, so a process that was stopped can tell what it has missed.
 */
#ifndef VB_FABRIC_SLOTS_H
#define VB_FABRIC_SLOTS_H

#include "fabric/port_id.h"
#include "util/explain.h"

enum {
	VB_ROCE_GID_SLOTS = 255,
	VB_DEFAULT_GIDS = 2, /* link-local, as RoCE v1 and v2, in slots of their own */
	VB_ADDRESS_GIDS = 2 /* the port's IP address, likewise, in the first slots that were free */
};

struct vb_cable {
	uint16_t changes;		    /* odd while it is down */
	uint16_t admin_changes;		    /* odd while the port's interface is down too */
	uint8_t gid_shift[VB_ADDRESS_GIDS]; /* see vb_cable_gid_slot() */
};

/* What the latest program took an adapter for. */
enum vb_slot_kind {
	VB_SLOT_USED = 1 << 0,
	VB_SLOT_ETHERNET = 1 << 1,
	VB_SLOT_GENERIC = 1 << 2,
};

struct vb_declaration {
	uint8_t kind;  /* enum vb_slot_kind */
	uint8_t ports; /* the most that a program has asked for; 0 if none has */
};

struct vb_slot {
	uint32_t changes; /* odd while the adapter is unplugged */
	struct vb_cable cables[VB_MAX_PORTS];
};

enum vb_cable_state {
	VB_CABLE_UP,
	VB_CABLE_DOWN,
	VB_CABLE_ADMIN_DOWN
};

/* For anyone: that of the adapter which has @port. A port with no cable is down. */
struct vb_slot vb_slot_of(vb_port_t port);
/* For anyone: all that this process has, as of one moment. */
void vb_own_slots_read(struct vb_slot slots[VB_MAX_ADAPTERS]);
/* For anyone. A cluster's hosts share these, and only a lone host's adapters follow from them. */
void vb_declarations_read(struct vb_declaration declarations[VB_MAX_ADAPTERS]);
/* For anyone: makes the adapters that this process's options ask for. 0 or negative errno. */
int vb_slots_declare(void);

/* For VB_CLAIM_GID: while a member claims a slot of a GID table, no address returns to it. */
uint64_t vb_gid_claim_key(vb_port_t port, unsigned int gid_slot);

static inline struct vb_cable vb_cable_of(vb_port_t port)
{
	return vb_slot_of(port).cables[vb_port_number(port) - 1];
}

static inline bool vb_slot_is_unplugged(const struct vb_slot *slot)
{
	return slot->changes % 2;
}

static inline void vb_slot_set(struct vb_slot *slot, bool plugged)
{
	slot->changes += vb_slot_is_unplugged(slot) == plugged;
}

static inline enum vb_cable_state vb_cable_state(struct vb_cable cable)
{
	return cable.admin_changes % 2 ? VB_CABLE_ADMIN_DOWN
	       : cable.changes % 2     ? VB_CABLE_DOWN
				       : VB_CABLE_UP;
}

static inline enum vb_cable_state vb_slot_cable_state(const struct vb_slot *slot, vb_port_t port)
{
	return vb_cable_state(slot->cables[vb_port_number(port) - 1]);
}

/* Where the GID table has the port's address, as RoCE v1 (@which is 0) or v2. */
static inline unsigned int vb_cable_gid_slot(struct vb_cable cable, unsigned int which)
{
	return VB_DEFAULT_GIDS + which + cable.gid_shift[which];
}

/* For anyone: whether its cable is down or its adapter unplugged, at this moment. */
static inline bool vb_port_is_down(vb_port_t port)
{
	const struct vb_slot slot = vb_slot_of(port);

	return vb_slot_is_unplugged(&slot) || vb_slot_cable_state(&slot, port) != VB_CABLE_UP;
}

#endif
