// SPDX-License-Identifier: BSD-2-Clause
/* A topology while it is being described. */
#include "topology/draft.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "util/hash.h"
#include "util/printable.h"

enum {
	VB_PERMISSIVE_LID = 0xffff
};

bool draft_refuse(struct draft *draft, uint32_t line, const char *format, ...)
{
	struct vb_reason raw, safe;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(raw.text, sizeof(raw.text), format, arguments);
	va_end(arguments);
	return vb_because(draft->why, "line %u: %s", line,
			  vb_printable(raw.text, safe.text, sizeof(safe.text)));
}

bool draft_lacks_memory(struct draft *draft)
{
	return vb_because(draft->why, "there is no memory for it");
}

static bool make_room(struct draft *draft)
{
	struct draft_node **more;

	/* Each needs a LID. A list of ports has an adapter twice, so compile.c counts them. */
	if (draft->count == VB_MAX_LIDS)
		return draft_refuse(draft, draft->line, "more nodes than InfiniBand's %d LIDs",
				    VB_MAX_LIDS);
	if (draft->count < draft->room)
		return true;
	more = reallocarray(draft->nodes, 2 * draft->room + 1, sizeof(void *));
	if (!more)
		return draft_lacks_memory(draft);
	draft->nodes = more;
	draft->room = 2 * draft->room + 1;
	return true;
}

struct draft_node *draft_node(struct draft *draft, const char *id)
{
	const size_t length = strlen(id);
	const uint64_t key = vb_hash_bytes(id, length);
	struct draft_node *node;

	vb_hash_for_key(node, &draft->by_id, key, entry)
		if (!strcmp(node->id, id))
			return node;
	if (!make_room(draft))
		return NULL;
	node = calloc(1, sizeof(*node) + length + 1);
	if (!node) {
		draft_lacks_memory(draft);
		return NULL;
	}
	memcpy(node->id, id, length + 1);
	node->line = draft->line;
	vb_hash_add(&draft->by_id, &node->entry, key);
	return draft->nodes[draft->count++] = node;
}

static bool may_add_port(struct draft *draft, uint64_t number)
{
	if (!number || number > VB_MAX_NODE_PORTS)
		return draft_refuse(draft, draft->line, "port %" PRIu64 " is not from 1 to %d",
				    number, VB_MAX_NODE_PORTS);
	return draft->ports.count < 2 * (size_t)VB_MAX_CABLES ||
	       draft_refuse(draft, draft->line, "more than %d cables", VB_MAX_CABLES);
}

struct draft_port *draft_port(struct draft *draft, struct draft_node *node, uint64_t number)
{
	/* A node is larger than its ports' numbers. */
	const uint64_t key = (uintptr_t)node + number;
	struct vb_hash_entry *found =
		number <= VB_MAX_NODE_PORTS ? vb_hash_find(&draft->ports, key) : NULL;
	struct draft_port *port;

	_Static_assert(sizeof(*node) > VB_MAX_NODE_PORTS, "so that no two keys are the same");
	if (found)
		return container_of(found, struct draft_port, entry);
	if (!may_add_port(draft, number))
		return NULL;
	port = malloc(sizeof(*port));
	if (!port) {
		draft_lacks_memory(draft);
		return NULL;
	}
	*port = (struct draft_port){
		.node = node, .next = node->ports, .line = draft->line, .number = number
	};
	vb_hash_add(&draft->ports, &port->entry, key);
	return node->ports = port;
}

bool draft_state(struct draft *draft, const struct draft_node *node, const char *what,
		 struct fact *fact, uint64_t value)
{
	if (!fact->line)
		*fact = (struct fact){ value, draft->line };
	return fact->value == value ||
	       draft_refuse(draft, draft->line, "\"%.64s\" has another %s in line %u", node->id,
			    what, fact->line);
}

bool draft_state_lid(struct draft *draft, struct draft_node *node, struct draft_port *port,
		     uint64_t lid)
{
	if (!lid || lid == VB_PERMISSIVE_LID)
		return true;
	if (lid > VB_MAX_LIDS)
		return draft_refuse(draft, draft->line, "LID %" PRIu64 " is beyond the last, %d",
				    lid, VB_MAX_LIDS);
	return draft_state(draft, node, "LID", port ? &port->lid : &node->lid, lid);
}

/* Blanks do not survive a paste, so a run of them counts as one, and none is at either end. */
static void squeeze(char *to, size_t size, const char *text)
{
	size_t used = 0;

	for (text += strspn(text, " "); *text && used + 1 < size; text++)
		if (*text != ' ' || (text[1] && text[1] != ' '))
			to[used++] = *text;
	to[used] = '\0';
}

bool draft_describe(struct draft *draft, struct draft_node *node, const char *description)
{
	char squeezed[DRAFT_TEXT_BYTES + 2], text[4 * sizeof(squeezed)];

	squeeze(squeezed, sizeof(squeezed), description);
	if (strlen(vb_printable(squeezed, text, sizeof(text))) > DRAFT_TEXT_BYTES)
		return draft_refuse(draft, draft->line, "a description of more than %d bytes",
				    DRAFT_TEXT_BYTES);
	if (node->description)
		return !strcmp(node->description, text) ||
		       draft_refuse(draft, draft->line, "\"%.64s\" is \"%.64s\" in line %u",
				    node->id, node->description, node->type.line);
	node->description = strdup(text);
	return node->description || draft_lacks_memory(draft);
}

static bool is_free_for(struct draft *draft, const struct draft_port *port,
			const struct draft_port *other)
{
	return !port->peer || port->peer == other ||
	       draft_refuse(draft, draft->line,
			    "port %u of \"%.64s\" leads to port %u of \"%.64s\" in line %u",
			    port->number, port->node->id, port->peer->number, port->peer->node->id,
			    port->line);
}

bool draft_connect(struct draft *draft, struct draft_port *a, struct draft_port *b)
{
	if (a == b)
		return draft_refuse(draft, draft->line, "port %u of \"%.64s\" leads to itself",
				    a->number, a->node->id);
	if (!is_free_for(draft, a, b) || !is_free_for(draft, b, a))
		return false;
	if (!a->peer)
		a->line = b->line = draft->line;
	a->peer = b;
	b->peer = a;
	return true;
}

void draft_free_node(struct draft_node *node)
{
	for (struct draft_port *port = node->ports, *next; port; port = next) {
		next = port->next;
		free(port);
	}
	free(node->description);
	free(node->name);
	free(node);
}

void draft_free(struct draft *draft)
{
	for (size_t i = 0; i < draft->count; i++)
		draft_free_node(draft->nodes[i]);
	free((void *)draft->nodes);
	vb_hash_forget(&draft->by_id);
	vb_hash_forget(&draft->ports);
}
