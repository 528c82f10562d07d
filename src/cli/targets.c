// SPDX-License-Identifier: BSD-2-Clause
/* What a user's word for a part of the fabric means. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/cli.h"
#include "cli/ports.h"

/* UCX and NCCL write a port as mlx5_1:2. */
#define SEPARATORS "/:"

static struct target ends_of(enum target_kind kind, uint32_t first_node, uint32_t nodes)
{
	const struct vb_node *first = &vb_topology()->nodes[first_node], *last = first + nodes - 1;
	struct target target = { kind, first_node, first->first_end,
				 last->first_end + last->end_count - first->first_end };

	/* Of a lone host's adapter, only the ports that were asked for. */
	while (kind == TARGET_ADAPTER && !port_at(target.first_end + target.end_count - 1))
		target.end_count--;
	return target;
}

/* Narrows it to the port whose number is in @text. */
static bool select_port(struct target *target, const char *text)
{
	char *rest;
	const unsigned long number = strtoul(text, &rest, 10);

	for (uint32_t i = 0; !*rest && *text >= '1' && *text <= '9' && i < target->end_count; i++) {
		if (vb_topology()->ends[target->first_end + i].number == number) {
			*target = (struct target){ TARGET_PORT, target->node, target->first_end + i,
						   1 };
			return true;
		}
	}
	return false;
}

static bool find_in_host(uint32_t host, const char *name, struct target *target)
{
	const struct vb_host *its = &vb_topology()->hosts[host];
	const size_t length = strcspn(name, SEPARATORS);

	for (uint32_t node = its->first_node; node < its->first_node + its->adapters; node++) {
		const struct fabric_port *port = port_at(vb_topology()->nodes[node].first_end);

		if (port && !strncmp(port->adapter.text, name, length) &&
		    !port->adapter.text[length]) {
			*target = ends_of(TARGET_ADAPTER, node, 1);
			return !name[length] || select_port(target, name + length + 1);
		}
	}
	return false;
}

static bool find_by_host(const char *name, struct target *target)
{
	const size_t length = strcspn(name, SEPARATORS);
	char *first_word = format_string("%.*s", (int)length, name);
	const uint32_t host = vb_find_host(vb_topology(), first_word);

	free(first_word);
	if (host == VB_NONE)
		return false;
	*target = ends_of(TARGET_HOST, vb_topology()->hosts[host].first_node,
			  vb_topology()->hosts[host].adapters);
	return !name[length] || find_in_host(host, name + length + 1, target);
}

static bool is_guid_of(const struct vb_node *node, const char *name)
{
	char *rest;

	return (!strncasecmp(name, "S-", 2) || !strncasecmp(name, "0x", 2)) && name[2] &&
	       strtoull(name + 2, &rest, 16) == node->guid && !*rest;
}

/* By its name, its description or its GUID. */
static bool find_whole_switch(const char *name, struct target *target)
{
	const struct vb_topology *topology = vb_topology();
	const struct vb_node *first = topology->nodes + topology->head->adapters, *found = NULL;
	unsigned int count = 0;

	for (const struct vb_node *node = first; *name && node < first + topology->head->switches;
	     node++) {
		if (!strcmp(vb_text(topology, node->name), name) || is_guid_of(node, name)) {
			found = node;
			count = 1;
			break;
		}
		if (!strcmp(vb_text(topology, node->description), name)) {
			found = node;
			count++;
		}
	}
	if (count > 1)
		die(EXIT_USAGE, "%u switches are described as '%.64s'; name one by its GUID, as %s",
		    count, name, vb_text(topology, found->name));
	if (found)
		*target = ends_of(TARGET_SWITCH, found - topology->nodes, 1);
	return found;
}

/* A description may hold separators too, so the port's number follows the last. */
static bool find_switch(const char *name, struct target *target)
{
	const size_t length = vb_max(strrchr(name, '/') ? strrchr(name, '/') - name : 0,
				     strrchr(name, ':') ? strrchr(name, ':') - name : 0);
	char *before;
	bool found;

	if (find_whole_switch(name, target))
		return true;
	before = format_string("%.*s", (int)length, name);
	found = find_whole_switch(before, target) && select_port(target, name + length + 1);
	free(before);
	return found;
}

struct target find_target(const char *name)
{
	const struct fabric_ports *ports;
	struct target target;
	struct text all = { 0 };

	if (find_by_host(name, &target) || find_in_host(vb_cluster()->host, name, &target) ||
	    find_switch(name, &target))
		return target;
	if (!vb_cluster()->is_lone)
		die(EXIT_USAGE, "there is no '%.100s'; verbatim link lists the ports", name);
	ports = list_ports();
	for_each_port(port, ports)
		add_text(&all, ", ", "%s", port->name.text);
	die(EXIT_USAGE, "there is no '%.40s'; the fabric has %s", name, all.string);
}
