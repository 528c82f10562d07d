// SPDX-License-Identifier: BSD-2-Clause
/* The ports and cables of a fabric, as the command shows and names them. */
#include "cli/ports.h"

#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "util/quantity.h"

enum {
	IMPAIRMENTS_IN_A_LINE = 4
};

static struct fabric_ports ports;

static void add_port(uint32_t end, const struct vb_declaration *declared)
{
	const bool used = declared->kind & VB_SLOT_USED;
	const bool ethernet = used ? declared->kind & VB_SLOT_ETHERNET : vb_cluster()->ethernet;
	const enum vb_model model = !used			       ? vb_settings()->model
				    : declared->kind & VB_SLOT_GENERIC ? VB_MODEL_GENERIC
								       : VB_MODEL_MLX5;
	const vb_port_t id = vb_end_port(end, ethernet);
	const struct vb_slot *slot = &ports.conditions.slots[vb_topology()->ends[end].node];
	const bool managed = !ethernet && (ports.version & VB_MANAGED);

	ports.all[ports.count++] = (struct fabric_port){
		.id = id,
		.end = end,
		.adapter = vb_adapter_name(id, model),
		.name = vb_port_name_as(id, model),
		.cable = vb_slot_cable_state(slot, id),
		.lid = managed	  ? vb_port_lid(id)
		       : ethernet ? 0
				  : vb_topology()->ends[end].lid,
		.state = managed ? vb_link_of(end, &ports.conditions.ends[end]).state
				 : IBV_PORT_ACTIVE,
		.unplugged = vb_slot_is_unplugged(slot),
	};
}

const struct fabric_ports *list_ports(void)
{
	const uint32_t ends = vb_topology()->head->adapter_ends;
	struct vb_declaration declared[VB_MAX_ADAPTERS];

	free(ports.all);
	free(ports.conditions.partitions);
	ports = (struct fabric_ports){ allocate(ends, sizeof(*ports.all)) };
	if (!vb_conditions_copy(&ports.conditions))
		die(EXIT_FAILURE, "out of memory");
	ports.version = vb_conditions_version() | (vb_cluster()->external_sm ? VB_MANAGED : 0);
	vb_declarations_read(declared);
	for (uint32_t end = 0; end < ends; end++) {
		const vb_port_t id = vb_end_port(end, true);
		const unsigned int slot = vb_port_slot(id);

		if (!vb_cluster()->is_lone)
			add_port(end, declared);
		else if (vb_port_number(id) <=
			 vb_max(vb_own_port_count(slot), declared[slot].ports))
			add_port(end, &declared[slot]);
	}
	return &ports;
}

static int by_end(const void *end, const void *port)
{
	return (int)(*(const uint32_t *)end - ((const struct fabric_port *)port)->end);
}

const struct fabric_port *port_at(uint32_t end)
{
	return bsearch(&end, ports.all, ports.count, sizeof(*ports.all), by_end);
}

const char *port_state_name(const struct fabric_port *port)
{
	static const char *const names[] = {
		[VB_CABLE_UP] = "up", [VB_CABLE_DOWN] = "down", [VB_CABLE_ADMIN_DOWN] = "admin-down"
	};

	if (port->unplugged)
		return "unplugged";
	if (vb_cable_works(&ports.conditions, port->end) && port->state != IBV_PORT_ACTIVE)
		return port->state == IBV_PORT_INIT ? "init" : "armed";
	return vb_topology()->ends[port->end].peer == VB_NONE ? "uncabled" : names[port->cable];
}

bool begins_cable(uint32_t end)
{
	const uint32_t peer = vb_topology()->ends[end].peer;

	return peer != VB_NONE && end < peer &&
	       (end >= vb_topology()->head->adapter_ends || port_at(end));
}

char *end_name(uint32_t end)
{
	const struct vb_topology *topology = vb_topology();

	if (port_at(end))
		return format_string("%s", port_at(end)->name.text);
	return format_string("%s/%u", vb_text(topology, vb_node_of(topology, end)->name),
			     topology->ends[end].number);
}

/* The largest of @units, each a thousand times the last, that leaves a number of 1 or more. */
static void add_amount(struct text *to, const char *name, uint64_t amount, const char *const *units)
{
	double value = (double)amount;

	for (; value >= 1000 && units[1]; units++)
		value /= 1000;
	if (amount)
		add_text(to, " ", "%s=%.9g%s", name, value, *units);
}

static const char *const rate_units[] = { "b/s", "kb/s", "Mb/s", "Gb/s", NULL };

static void add_pkeys(struct text *to, uint32_t end)
{
	unsigned int count = VB_PKEYS;
	uint16_t pkeys[VB_PKEYS];

	vb_pkeys_read(end, pkeys);
	while (count && pkeys[count - 1] == vb_default_pkey_at(count - 1))
		count--;
	for (unsigned int i = 0; i < count; i++)
		add_text(to, i ? "," : " ", "%s0x%04x", i ? "" : "pkeys=", pkeys[i]);
}

char *describe_settings(uint32_t end, bool with_pkeys)
{
	const struct vb_shape *shape = &ports.conditions.ends[end].shape;
	struct text text = { 0 };

	add_amount(&text, "delay", shape->delay, (const char *[]){ "ns", "us", "ms", "s", NULL });
	add_amount(&text, "rate", shape->rate, rate_units);
	if (shape->loss)
		add_text(&text, " ", "loss=%.9g%%", 100.0 * shape->loss / VB_CERTAIN);
	if (shape->mtu)
		add_text(&text, " ", "mtu=%u", vb_mtu_bytes(shape->mtu));
	if (end < vb_topology()->head->adapter_ends) {
		if (with_pkeys && (ports.version & VB_KEYED))
			add_pkeys(&text, end);
		add_amount(&text, "card-rate",
			   ports.conditions.card_rates[vb_node_of(vb_topology(), end)->card],
			   rate_units);
	}
	return text.string ?: format_string("%s", "");
}

/* Counts all its items, and keeps the first. */
struct list {
	struct text text;
	size_t count, most;
};

/* Frees @subject. */
static void add_item(struct list *list, const char *before, char *subject, const char *verb,
		     const char *rest)
{
	if (list->count++ < list->most)
		add_text(&list->text, ", ", "%s%s %s%s", before, subject, verb, rest);
	free(subject);
}

static void list_partition(struct list *list, uint64_t bit)
{
	struct text hosts = { 0 };
	size_t count = 0;

	for (uint32_t host = 0; host < vb_topology()->head->hosts; host++)
		if ((ports.conditions.partitions_of[host] & bit) && count++ < list->most)
			add_text(&hosts, ",", "%s", vb_host_name(host));
	if (count > list->most)
		add_text(&hosts, ",", "...");
	add_item(list, "", hosts.string, count == 1 ? "is" : "are",
		 ports.conditions.partitions->one_way & bit ? " cut off one way" : " cut off");
}

static void list_end(struct list *list, uint32_t end)
{
	const struct vb_end_condition *conditions = ports.conditions.ends;
	const struct fabric_port *port = port_at(end);
	const bool begins = begins_cable(end);
	char *settings;

	if (port && port->unplugged && vb_port_number(port->id) == 1) {
		char *name = end_name(end);

		*strrchr(name, '/') = '\0';
		add_item(list, "", name, "is", " unplugged");
	}
	if (begins && !(port && port->unplugged) &&
	    (conditions[end].state || conditions[vb_topology()->ends[end].peer].state))
		add_item(list, "the cable of ", end_name(end), "is", " down");
	settings = port || begins ? describe_settings(end, !vb_cluster()->external_sm) : NULL;
	if (settings && *settings)
		add_item(list, "", end_name(end), "has ", settings);
	free(settings);
}

static void list_switch(struct list *list, uint32_t node)
{
	const char *name = vb_text(vb_topology(), vb_topology()->nodes[node].name);

	if (ports.conditions.switched_off[node])
		add_item(list, "", format_string("%s", name), "is", " down");
	else if ((ports.version & VB_MANAGED) && !vb_cluster()->external_sm && vb_is_switch(node) &&
		 vb_switch_has_tables(node))
		add_item(list, "", format_string("%s", name), "has",
			 " a table that was set by hand");
}

static void list_partitions(struct list *list)
{
	for (uint64_t left = ports.conditions.partitions->in_force; left; left &= left - 1)
		list_partition(list, left & -left);
}

char *describe_partitions(void)
{
	struct list list = { .most = SIZE_MAX };

	list_partitions(&list);
	return list.text.string;
}

char *describe_impairments(void)
{
	const size_t most = IMPAIRMENTS_IN_A_LINE;
	const struct vb_topology *topology = vb_topology();
	struct list list = { .most = most };

	list_partitions(&list);
	for (uint32_t node = topology->head->adapters; node < topology->head->nodes; node++)
		list_switch(&list, node);
	for (uint32_t end = 0; end < topology->head->ends; end++)
		list_end(&list, end);
	if (list.count > most)
		add_text(&list.text, ", ", "and %zu more", list.count - most);
	return list.text.string;
}

void prepare_ports(void)
{
	char *impairments;

	/* For `verbatim link`. If this fails, opening a device will say why. */
	if (vb_cluster()->is_lone && vb_next_port(vb_first_port()) != VB_NO_PORT)
		vb_slots_declare();
	/* What an external subnet manager has set impairs nothing. */
	if (!(vb_conditions_version() & VB_IMPAIRED &
	      ~(vb_cluster()->external_sm ? VB_KEYED | VB_MANAGED : 0)))
		return;
	list_ports();
	impairments = describe_impairments();
	if (impairments)
		fprintf(stderr, "verbatim: %s; see verbatim link\n", impairments);
	free(impairments);
}
