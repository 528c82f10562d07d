/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding the rules that take a frame. Its owner locks a table. */
#ifndef VB_DEVICE_ETH_FLOW_TABLE_H
#define VB_DEVICE_ETH_FLOW_TABLE_H

#include "device/eth/match.h"
#include "util/hash_table.h"
#include "util/list.h"

struct flow_rule {
	uint64_t rank; /* the lowest goes first */
	bool traps;    /* it keeps the frame from rules of a later rank */

	struct flow_match *match;
	struct vb_list link;
	struct flow_rule *next_taker;
};

struct flow_table {
	struct vb_list masks; /* empty if the table is */
	struct vb_hash_table masks_by_bits;
};

/* -ENOMEM; or if it is to be @unique, -EEXIST where another has its mask, value and rank. */
int flow_table_add(struct flow_table *table, struct flow_rule *rule, const union vb_match *value,
		   const union vb_match *mask, bool unique);
void flow_table_remove(struct flow_table *table, struct flow_rule *rule);
void flow_rule_value(const struct flow_rule *rule, union vb_match *value);

/* Of the rules of the lowest rank that match, the oldest. Or NULL. */
const struct flow_rule *flow_table_first(struct flow_table *table, const union vb_match *fields);
/* All that match, up to the rank of one that traps. They are chained until the next call. */
const struct flow_rule *flow_table_all(struct flow_table *table, const union vb_match *fields);

#endif
