/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding the flows that take a frame. Its owner locks a table. */
#ifndef VB_DEVICE_ETH_FLOW_TABLE_H
#define VB_DEVICE_ETH_FLOW_TABLE_H

#include "device/eth/frames.h"
#include "util/hash_table.h"

struct flow_rule {
	struct frame_fields value, mask; /* with zeroed padding */
	uint32_t rank;			 /* the lowest goes first */
	bool traps;			 /* it keeps the frame from rules of a later rank */

	struct flow_match *match;
	struct vb_list link;
	struct flow_rule *next_taker;
};

struct flow_table {
	struct vb_list masks; /* empty if the table is */
	struct vb_hash_table masks_by_bits;
};

/* False without memory. */
bool flow_table_add(struct flow_table *table, struct flow_rule *rule);
void flow_table_remove(struct flow_table *table, struct flow_rule *rule);
/* The first of the rules that take the frame, which are chained until the next call. Or NULL. */
const struct flow_rule *flow_table_match(struct flow_table *table,
					 const struct frame_fields *fields);

#endif
