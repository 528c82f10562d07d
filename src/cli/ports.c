// SPDX-License-Identifier: BSD-2-Clause
/* The ports of a fabric, as the command shows and names them. */
#include "cli/ports.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "device/hca/model.h"

static void add_adapter(struct fabric_ports *ports, unsigned int number, const struct vb_slot *slot)
{
	const struct vb_settings *settings = vb_settings();
	const bool used = slot->kind & VB_SLOT_USED;
	const bool ethernet =
		used ? slot->kind & VB_SLOT_ETHERNET : settings->link_layer == VB_LINK_ETHERNET;
	const bool generic =
		used ? slot->kind & VB_SLOT_GENERIC : settings->model == VB_MODEL_GENERIC;
	const char *prefix = vb_models[generic ? VB_MODEL_GENERIC : VB_MODEL_MLX5].name;
	const unsigned int count =
		vb_max(number < settings->devices ? settings->ports : 0, slot->ports);

	for (unsigned int i = 0; i < vb_min(count, VB_MAX_PORTS); i++) {
		struct fabric_port *port = &ports->all[ports->count++];

		port->id = vb_port_in(number, i + 1, ethernet);
		port->cable = vb_cable_state(slot->cables[i]);
		port->unplugged = vb_slot_is_unplugged(slot);
		snprintf(port->adapter, sizeof(port->adapter), "%s%u", prefix, number);
		snprintf(port->name, sizeof(port->name), "%s%u/%c", prefix, number, '1' + i);
	}
}

void list_ports(struct fabric_ports *ports)
{
	struct vb_slot slots[VB_MAX_ADAPTERS];

	ports->count = 0;
	vb_slots_read(slots, 0, VB_MAX_ADAPTERS);
	for (unsigned int number = 0; number < VB_MAX_ADAPTERS; number++)
		add_adapter(ports, number, &slots[number]);
}

const char *port_state_name(const struct fabric_port *port)
{
	static const char *const names[] = {
		[VB_CABLE_UP] = "up", [VB_CABLE_DOWN] = "down", [VB_CABLE_ADMIN_DOWN] = "admin-down"
	};

	return port->unplugged ? "unplugged" : names[port->cable];
}

static char *extend(char *list, const char *item, const char *suffix)
{
	char *longer = format_string("%s%s%s%s", list ?: "", list ? ", " : "", item, suffix);

	free(list);
	return longer;
}

/* UCX and NCCL write a port as mlx5_1:2. */
static bool is_called(const struct fabric_port *port, const char *name)
{
	const size_t length = strlen(port->adapter);

	if (strncmp(name, port->adapter, length) != 0)
		return false;
	return !name[length] ||
	       (strchr("/:", name[length]) && !strcmp(name + length + 1, port->name + length + 1));
}

void select_ports(struct fabric_ports *ports, const char *name)
{
	char *all = NULL;
	size_t kept = 0;

	for_each_port(port, ports) {
		all = extend(all, port->name, "");
		if (is_called(port, name))
			memmove(&ports->all[kept++], port, sizeof(*port));
	}
	if (!kept)
		die(EXIT_USAGE, "there is no '%.40s'; the fabric has %s", name, all);
	ports->count = kept;
	free(all);
}

char *describe_outages(const struct fabric_ports *ports)
{
	char *list = NULL;

	for_each_port(port, ports) {
		if (port->unplugged && vb_port_number(port->id) == 1) {
			list = extend(list, port->adapter, " is unplugged");
		} else if (!port->unplugged && port->cable != VB_CABLE_UP) {
			char *cable = format_string("the cable of %s", port->name);

			list = extend(list, cable, " is down");
			free(cable);
		}
	}
	return list;
}

void prepare_ports(void)
{
	struct fabric_ports ports;
	char *outages;

	/* For `verbatim link`. If this fails, opening a device will say why. */
	if (vb_has_several_ports())
		vb_slots_declare();
	list_ports(&ports);
	outages = describe_outages(&ports);
	if (outages)
		fprintf(stderr, "verbatim: %s; see verbatim link\n", outages);
	free(outages);
}
