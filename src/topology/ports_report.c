// SPDX-License-Identifier: BSD-2-Clause
/*
 * The form of `ibnetdiscover -p`: a line for each port, with its peer if it has one. It gives an
 * adapter's ports, and does not say which belong together.
 */
#include <stdlib.h>
#include <string.h>

#include "topology/scan.h"

/* As in: CA 31 1 0x02b7a60000001000 */
struct row_half {
	enum vb_node_type type;
	uint64_t lid, number, guid;
	bool cabled; /* without a cable a port has no LID, and the other forms cannot name it */
};

static bool scan_type(char **at, enum vb_node_type *type)
{
	*type = scan_word(at, "SW")   ? VB_NODE_SWITCH
		: scan_word(at, "RT") ? VB_NODE_ROUTER
				      : VB_NODE_ADAPTER;
	return *type != VB_NODE_ADAPTER || scan_word(at, "CA");
}

static bool scan_half(char **at, struct row_half *half)
{
	return scan_type(at, &half->type) && scan_number(at, 10, &half->lid) &&
	       scan_number(at, 10, &half->number) && scan_number(at, 16, &half->guid);
}

bool is_ports_report(char *line)
{
	struct row_half half;

	return scan_type(&line, &half.type) && scan_number(&line, 10, &half.lid) &&
	       scan_number(&line, 10, &half.number);
}

static struct draft_port *take_half(struct draft *draft, const struct row_half *half,
				    const char *description)
{
	const bool is_switch = half->type == VB_NODE_SWITCH;
	struct draft_node *node;
	struct draft_port *port;
	char id[20];

	name_by_guid(id, half->type, half->guid);
	node = draft_node(draft, id);
	port = node ? draft_port(draft, node, half->number) : NULL;
	if (!port || !draft_state(draft, node, "type", &node->type, half->type) ||
	    !draft_describe(draft, node, description) ||
	    (half->guid && !draft_state(draft, node, "GUID", &node->guid, half->guid)) ||
	    ((is_switch || half->cabled) &&
	     !draft_state_lid(draft, node, is_switch ? NULL : port, half->lid)))
		return NULL;
	node->is_lone_port = !is_switch;
	if (!is_switch && half->cabled)
		port->guid = node->guid;
	return port;
}

static bool refuse_row(struct draft *draft)
{
	return draft_refuse(draft, draft->line, "this row of ibnetdiscover -p is not whole");
}

bool read_ports_report(struct draft *draft, char *line)
{
	struct draft_port *port, *peer;
	struct row_half near, far;
	char *end, *between = NULL;
	uint16_t speed;
	uint8_t width;

	if (!scan_half(&line, &near) || !scan_link(&line, &width, &speed))
		return refuse_row(draft);
	near.cabled = far.cabled = scan_text(&line, "-");
	if ((near.cabled && !(scan_half(&line, &far) && scan_text(&line, "("))) ||
	    !scan_text(&line, "'") || !(end = strrchr(line, '\'')))
		return refuse_row(draft);
	*end = '\0';
	if (near.cabled) {
		between = strstr(line, "' - '");
		if (!between)
			return refuse_row(draft);
		*between = '\0';
	}
	port = take_half(draft, &near, line);
	if (!port || !near.cabled)
		return port;
	port->width = width;
	port->speed = speed;
	peer = take_half(draft, &far, between + strlen("' - '"));
	return peer && draft_connect(draft, port, peer);
}

static int by_description(const void *left, const void *right)
{
	const struct draft_node *a = *(void *const *)left, *b = *(void *const *)right;

	if (!a->is_lone_port || !b->is_lone_port)
		return b->is_lone_port - a->is_lone_port;
	return strcmp(a->description, b->description) ?: vb_compare(a->guid.value, b->guid.value);
}

static bool is_described_alike(const struct draft *draft, const struct draft_node *node, size_t i)
{
	return i < draft->count && draft->nodes[i] && draft->nodes[i]->is_lone_port &&
	       !strcmp(draft->nodes[i]->description, node->description);
}

/* Ports 1 and 2 of one description, if their GUIDs follow each other or no third port has it. */
static bool is_pair(const struct draft *draft, size_t i, bool first_of_its_kind)
{
	const struct draft_node *a = draft->nodes[i];

	if (!a->is_lone_port || !is_described_alike(draft, a, i + 1))
		return false;
	return a->ports->number + draft->nodes[i + 1]->ports->number == 3 &&
	       ((a->ports->number == 1 && a->guid.value + 1 == draft->nodes[i + 1]->guid.value) ||
		(first_of_its_kind && !is_described_alike(draft, a, i + 2)));
}

void join_lone_ports(struct draft *draft)
{
	size_t kept = 0;

	/* Lines of another form may have told more of it. */
	for (size_t i = 0; i < draft->count; i++) {
		struct draft_node *node = draft->nodes[i];

		node->is_lone_port =
			node->is_lone_port && !node->port_count.line && !node->ports->next;
	}
	qsort((void *)draft->nodes, draft->count, sizeof(void *), by_description);
	for (size_t i = 0; i < draft->count; i++) {
		struct draft_node *node = draft->nodes[i];

		if (is_pair(draft, i,
			    !node->is_lone_port || !is_described_alike(draft, node, kept - 1))) {
			struct draft_node *second = draft->nodes[++i];

			node->ports->next = second->ports;
			second->ports->node = node;
			second->ports = NULL;
			draft_free_node(second);
		}
		draft->nodes[kept++] = node;
	}
	draft->count = kept;
}
