// SPDX-License-Identifier: BSD-2-Clause
/* GUIDs: those that were given must be unique, and the missing ones are made up. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "topology/draft.h"
#include "util/hash.h"

/* A locally administered range, which leaves a byte for the ports. */
#define MADE_UP UINT64_C(0x0276000000000000)
#define MADE_UP_BITS UINT64_C(0x0000ffffffffff00)

struct use {
	struct vb_hash_entry entry;
	uint32_t line;
};

struct uses {
	struct vb_hash_table table;
	struct use *next;
};

static bool use_given(struct draft *draft, struct uses *uses, const char *of,
		      const struct fact *guid)
{
	struct vb_hash_entry *found = vb_hash_find(&uses->table, guid->value);

	if (found) {
		const uint32_t other = container_of(found, struct use, entry)->line;

		return draft_refuse(draft, vb_max(guid->line, other),
				    "GUID %#" PRIx64 " is another %s's in line %u", guid->value, of,
				    (uint32_t)vb_min(guid->line, other));
	}
	uses->next->line = guid->line;
	vb_hash_add(&uses->table, &uses->next++->entry, guid->value);
	return true;
}

static uint64_t use_free(struct uses *uses, uint64_t wish)
{
	while (!wish || vb_hash_find(&uses->table, wish))
		wish = MADE_UP | (vb_hash_word(wish + 1) & MADE_UP_BITS);
	vb_hash_add(&uses->table, &uses->next++->entry, wish);
	return wish;
}

#define for_each_own_port(port, node)                                                        \
	for (struct draft_port *port = (node)->type.value == VB_NODE_SWITCH ? NULL           \
									    : (node)->ports; \
	     port; port = port->next)

static bool check(struct draft *draft, struct uses *nodes, struct uses *ports)
{
	for (size_t i = 0; i < draft->count; i++) {
		const struct draft_node *node = draft->nodes[i];

		if (node->guid.line && !use_given(draft, nodes, "node", &node->guid))
			return false;
		for_each_own_port(port, node)
			if (port->guid.line && !use_given(draft, ports, "port", &port->guid))
				return false;
	}
	return true;
}

static int by_guid(const void *left, const void *right)
{
	const struct draft_node *a = *(void *const *)left, *b = *(void *const *)right;

	return vb_compare(a->guid.value, b->guid.value);
}

/* A node's follows from its name, and a port's from its node's: neither from the order of lines. */
static void make_up(struct draft *draft, struct uses *nodes, struct uses *ports)
{
	for (size_t i = 0; i < draft->count; i++) {
		struct draft_node *node = draft->nodes[i];
		const uint64_t hash = vb_hash_word(vb_hash_bytes(node->id, strlen(node->id)));

		if (!node->guid.line)
			node->guid.value = use_free(nodes, MADE_UP | (hash & MADE_UP_BITS));
		if (!node->system_guid.line)
			node->system_guid.value = node->guid.value;
	}
	qsort((void *)draft->nodes, draft->count, sizeof(void *), by_guid);
	for (size_t i = 0; i < draft->count; i++) {
		const struct draft_node *node = draft->nodes[i];

		for_each_own_port(port, node)
			if (!port->guid.line)
				port->guid.value =
					use_free(ports, node->guid.value + port->number - 1);
	}
}

bool draft_give_guids(struct draft *draft)
{
	struct use *all = calloc(draft->count + draft->ports.count, sizeof(*all));
	struct uses nodes = { .next = all }, ports = { .next = all ? all + draft->count : NULL };
	const bool good = all ? check(draft, &nodes, &ports) : draft_lacks_memory(draft);

	if (good)
		make_up(draft, &nodes, &ports);
	vb_hash_forget(&nodes.table);
	vb_hash_forget(&ports.table);
	free(all);
	return good;
}
