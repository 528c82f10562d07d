/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a performance manager reads at any end of the topology. An adapter's traffic is in its own
 * counters. A switch's is added along each route, when those are brought up to date.
 */
#ifndef VB_FABRIC_LINK_COUNTERS_H
#define VB_FABRIC_LINK_COUNTERS_H

#include <stdatomic.h>

#include "util/explain.h"

enum vb_link_counter {
	VB_LINK_XMIT_BYTES,
	VB_LINK_RCV_BYTES,
	VB_LINK_XMIT_PACKETS,
	VB_LINK_RCV_PACKETS,
	VB_LINK_SYMBOL_ERRORS,
	VB_LINK_DOWNED,
	VB_LINK_RCV_ERRORS,
	VB_LINK_RELAY_ERRORS,
	VB_LINK_XMIT_DISCARDS,
	VB_LINK_VL15_DROPPED,
	VB_LINK_QP1_DROPPED,
	VB_LINK_COUNTERS
};

/* Data is shown in words of four bytes. */
static inline uint64_t vb_link_counter_shown(enum vb_link_counter counter, uint64_t value)
{
	return counter <= VB_LINK_RCV_BYTES ? value / 4 : value;
}

/* What is kept of each end. */
enum vb_link_event {
	VB_LEFT_BYTES,
	VB_LEFT_PACKETS,
	VB_LOST_BYTES, /* of those, on its cable */
	VB_LOST_PACKETS,
	VB_NOT_RELAYED, /* packets that came in, and that the switch had no way for */
	VB_NOT_SENT,	/* packets that were to leave while its link was not active */
	VB_DROPPED_SMPS,
	VB_DROPPED_GMPS,
	VB_LINK_EVENTS
};

struct link_events {
	_Atomic uint64_t counts[VB_LINK_EVENTS];
};

/* For members. */
void vb_link_count(uint32_t end, enum vb_link_event event, uint64_t amount);
/* @which is a mask of counters. Returns 0 or negative errno. */
int vb_link_counters_reset(uint32_t end, unsigned int which);
/* For a new adapter. */
void link_counters_clear(uint32_t end);

/* For anyone: since each was last reset. */
void vb_link_counters_read(uint32_t end, uint64_t values[VB_LINK_COUNTERS]);
/* For anyone: the bytes that have left by each of the topology's ends. 0 or negative errno. */
int vb_loads_read(uint64_t *bytes, struct vb_reason *why);

#endif
