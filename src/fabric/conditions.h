/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What commands have done to a fabric: its cables, switches, adapters and partitions. That outlives
 * every program. A command changes a spare copy of it all, and makes that the present one by one
 * compare-and-swap. So it may be stopped or killed at any time, and nobody sees half of a change.
 */
#ifndef VB_FABRIC_CONDITIONS_H
#define VB_FABRIC_CONDITIONS_H

#include "fabric/port_file.h"
#include "fabric/slots.h"

enum {
	VB_MAX_PARTITIONS = 64,
};

/*
 * A version has these flags, the number of the present copy, a count of the copies' changes, and
 * at its top a count of those of the subnet's tables.
 */
enum vb_impairment {
	VB_BROKEN = 1 << 0,   /* something is down, unplugged or cut off */
	VB_SHAPED = 1 << 1,   /* something has a delay, a rate or a loss */
	VB_NARROWED = 1 << 2, /* some cable has an MTU */
	/* These are about the tables, and outlast the copies. */
	VB_KEYED = 1 << 3,   /* some port may have P_Keys */
	VB_MANAGED = 1 << 4, /* LIDs, states and routes may not be those of the topology */
	VB_TABLED = 1 << 5,  /* the ports' tables have their blocks */
	VB_IMPAIRED = VB_BROKEN | VB_SHAPED | VB_NARROWED | VB_KEYED | VB_MANAGED
};

/* What a cable does to each packet, in either direction. A zero is nothing. */
struct vb_shape {
	uint64_t delay; /* in ns */
	uint64_t rate;	/* in bits a second */
	uint32_t loss;	/* in parts of VB_CERTAIN */
	uint8_t mtu;	/* enum ibv_mtu */
};

struct vb_end_condition {
	struct vb_shape shape; /* the same at both ends of a cable */
	uint8_t state;	       /* enum vb_cable_state, as this end was told */
	bool disabled;	       /* it was told so by a management datagram */
	uint16_t changes;      /* how often its link has gone down or come up */
};

/* Each has a bit in the masks of the hosts that it has cut off. */
struct vb_partitions {
	uint64_t in_force, one_way;
};

/* The parts of one copy. */
struct vb_conditions {
	struct vb_partitions *partitions;
	uint64_t *partitions_of; /* by host */
	uint64_t *card_rates;	 /* by vb_node::card */
	struct vb_end_condition *ends;
	struct vb_slot *slots; /* by adapter; their cables follow from the rest */
	uint8_t *switched_off; /* by node */
};

/* For members. */
static inline uint64_t conditions_version(void)
{
	/* The version, before the copy that it names. */
	return vb_load_acquire(&port_file->version);
}

/* That copy may be reused at any time. What was read from it holds if the version is the same. */
struct vb_conditions conditions_of(uint64_t version);
bool conditions_still_hold(uint64_t version);

/*
 * For members. @edit may be called more than once, and returns false to change nothing. Running
 * programs hear of a change by VB_ORDER_REVIEW. Returns 0 or negative errno.
 */
typedef bool vb_editor(const struct vb_conditions *conditions, void *context);
int vb_conditions_change(vb_editor *edit, void *context);

/* For members: tells readers that a table has changed, and sets these @flags. */
void conditions_note_tables(unsigned int flags);

/* The part of a @version that a change of the tables leaves alone. */
static inline uint64_t vb_copies_version(uint64_t version)
{
	return version & ((UINT64_C(1) << 40) - 1) & ~UINT64_C(0xff);
}

/* The rest is for anyone. A fabric that was never used, or cannot be read, has zeros. */
uint64_t vb_conditions_version(void);
/* A private copy, which free(conditions->partitions) frees. False if there is no memory. */
bool vb_conditions_copy(struct vb_conditions *conditions);
void conditions_read_slots(struct vb_slot *slots, uint32_t first, unsigned int count);
struct vb_end_condition conditions_read_end(uint32_t end);
size_t conditions_bytes(void);

/* Whether the cable at @end is there, and carries packets. */
bool vb_cable_works(const struct vb_conditions *conditions, uint32_t end);

/* The same, even if the adapter at @end is unplugged. */
bool cable_has_carrier(const struct vb_conditions *conditions, uint32_t end);

/* Pulls the cable at @end, or mends it at both ends. */
void vb_cable_set(const struct vb_conditions *conditions, uint32_t end, enum vb_cable_state state);

/* What follows from a change. The first is a part of it. */
void slots_follow(const struct vb_conditions *before, const struct vb_conditions *after);
void slots_count_changes(const struct vb_conditions *before, const struct vb_conditions *after);
void subnet_follow(const struct vb_conditions *before, const struct vb_conditions *after);
void lanes_follow(const struct vb_conditions *before, const struct vb_conditions *after);

static inline bool vb_is_shaped(const struct vb_shape *shape)
{
	return shape->delay || shape->rate || shape->loss;
}

/* Of an enum ibv_mtu. */
static inline uint32_t vb_mtu_bytes(unsigned int mtu)
{
	return 128U << mtu;
}

#endif
