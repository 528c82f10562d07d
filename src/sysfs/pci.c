// SPDX-License-Identifier: BSD-2-Clause
/*
 * An adapter's place in the PCI tree. Each has a root complex and a bridge to itself, so that none
 * is nearer to another than its NUMA node makes it.
 */
#include <linux/pci_regs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/hca/model.h"
#include "fabric/cluster.h"
#include "sysfs/layout.h"

enum {
	NEUTRAL_VENDOR = 0x7662, /* PCI-SIG has given it to nobody */
	MELLANOX_VENDOR = 0x15b3,
	CLASS_BRIDGE = 0x060400,
	CLASS_ETHERNET = 0x020000,
	CLASS_INFINIBAND = 0x020700,
	CONFIG_BYTES = 64, /* all that Linux shows to an ordinary user */
	MAX_NODES = 1024,
};

struct function {
	const char *path, *up; /* below sys/devices, and from there to sys */
	unsigned int bus, vendor, device, class;
	int node;
};

/* The adapters are dealt out in order over the nodes that have processors. -1 if there are none. */
static int node_of(unsigned int slot)
{
	FILE *file = fopen("/sys/devices/system/node/has_cpu", "re");
	char list[SYSFS_TEXT_SIZE] = "", *at = list;
	uint16_t nodes[MAX_NODES];
	size_t count = 0;

	if (!file)
		return -1;
	if (!fgets(list, sizeof(list), file))
		*list = '\0';
	fclose(file);
	/* As in "0-1,4". */
	for (; *at >= '0' && *at <= '9'; at += *at == ',') {
		unsigned long first = strtoul(at, &at, 10);
		const unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;

		while (first <= last && count < MAX_NODES)
			nodes[count++] = first++;
	}
	return count ? nodes[slot * count / vb_cluster()->slots] : -1;
}

static void put_little_endian(uint8_t *to, uint32_t value, int length)
{
	for (int i = 0; i < length; i++)
		to[i] = value >> 8 * i;
}

static void describe_config(struct walk *walk, const struct function *function)
{
	uint8_t config[CONFIG_BYTES] = { [PCI_COMMAND] = PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER };
	char digits[2 * CONFIG_BYTES + 1];

	put_little_endian(&config[PCI_VENDOR_ID], function->vendor, 2);
	put_little_endian(&config[PCI_DEVICE_ID], function->device, 2);
	put_little_endian(&config[PCI_CLASS_PROG], function->class, 3);
	if (function->class == CLASS_BRIDGE) {
		config[PCI_HEADER_TYPE] = PCI_HEADER_TYPE_BRIDGE;
		config[PCI_PRIMARY_BUS] = function->bus;
		config[PCI_SECONDARY_BUS] = config[PCI_SUBORDINATE_BUS] = function->bus + 1;
	} else {
		put_little_endian(&config[PCI_SUBSYSTEM_VENDOR_ID], function->vendor, 2);
	}
	for (size_t i = 0; i < CONFIG_BYTES; i++) {
		digits[2 * i] = "0123456789abcdef"[config[i] >> 4];
		digits[2 * i + 1] = "0123456789abcdef"[config[i] & 0xf];
	}
	digits[2 * (size_t)CONFIG_BYTES] = '\0';
	walk_add(walk, SYSFS_BINARY, "config", "%s", digits);
}

static void describe_function(struct walk *walk, const struct function *function)
{
	char name[SYSFS_TEXT_SIZE];

	walk_enter(walk, "sys/devices/%s", function->path);
	describe_config(walk, function);
	add_file(walk, "class", "0x%06x", function->class);
	add_file(walk, "vendor", "0x%04x", function->vendor);
	add_file(walk, "device", "0x%04x", function->device);
	add_file(walk, "revision", "0x00");
	add_file(walk, "subsystem_vendor", "0x%04x",
		 function->class == CLASS_BRIDGE ? 0 : function->vendor);
	add_file(walk, "subsystem_device", "0x0000");
	add_file(walk, "irq", "0");
	/* Six BARs and a ROM, of which nothing can be mapped. */
	walk_add(walk, SYSFS_FILE, "resource", "%1$s%1$s%1$s%1$s%1$s%1$s%1$s",
		 "0x0000000000000000 0x0000000000000000 0x0000000000000000\n");
	/* A ConnectX-6 has 16 lanes of PCIe 4.0. */
	add_file(walk, "current_link_speed", "16.0 GT/s PCIe");
	add_file(walk, "current_link_width", "16");
	add_file(walk, "max_link_speed", "16.0 GT/s PCIe");
	add_file(walk, "max_link_width", "16");
	add_file(walk, "numa_node", "%d", function->node);
	if (function->node >= 0) {
		add_link(walk, "local_cpus", "/sys/devices/system/node/node%d/cpumap",
			 function->node);
		add_link(walk, "local_cpulist", "/sys/devices/system/node/node%d/cpulist",
			 function->node);
	}
	add_link(walk, "subsystem", "%s/bus/pci", function->up);

	walk_enter(walk, "sys/bus/pci/devices");
	snprintf(name, sizeof(name), VB_PCI_NAME, function->bus);
	add_link(walk, name, "../../../devices/%s", function->path);
}

static void describe_bus(struct walk *walk, const char *parent, unsigned int bus)
{
	char name[SYSFS_TEXT_SIZE];

	snprintf(name, sizeof(name), VB_PCI_DOMAIN ":%02x", bus);
	walk_enter(walk, "sys/devices/%s/pci_bus/%s", parent, name);
	add_link(walk, "device", "../..");
	walk_enter(walk, "sys/class/pci_bus");
	add_link(walk, name, "../../devices/%s/pci_bus/%s", parent, name);
}

void describe_pci_place(struct walk *walk, unsigned int slot)
{
	const struct vb_settings *settings = vb_settings();
	const struct vb_model_info *model = &vb_models[settings->model];
	const char *driver = model->mlx5 ? "mlx5_core" : "verbatim";
	const unsigned int bus = VB_PCI_BUS(slot) - 1;
	const int node = node_of(slot);
	char root[sizeof("pci0000:00") + 6],
		bridge[sizeof(walk->function) - sizeof("/0000:00:00.0") - 6];

	snprintf(root, sizeof(root), "pci" VB_PCI_DOMAIN ":%02x", bus);
	snprintf(bridge, sizeof(bridge), "%s/" VB_PCI_NAME, root, bus);
	snprintf(walk->function, sizeof(walk->function), "%s/" VB_PCI_NAME, bridge, bus + 1);
	describe_bus(walk, root, bus);
	describe_function(walk, &(struct function){ bridge, "../../..", bus, NEUTRAL_VENDOR, 0,
						    CLASS_BRIDGE, node });
	describe_bus(walk, bridge, bus + 1);
	/* Mellanox's id makes UCX take transports that are slower here. */
	describe_function(walk, &(struct function){
					walk->function, "../../../..", bus + 1,
					settings->ucx_direct ? MELLANOX_VENDOR : NEUTRAL_VENDOR,
					model->part_id,
					settings->link_layer == VB_LINK_ETHERNET ? CLASS_ETHERNET
										 : CLASS_INFINIBAND,
					node });
	walk_enter(walk, "sys/devices/%s", walk->function);
	add_link(walk, "driver", "../../../../bus/pci/drivers/%s", driver);
	add_file(walk, "uevent", "DRIVER=%s\nPCI_SLOT_NAME=" VB_PCI_NAME, driver, bus + 1);
	walk_enter(walk, "sys/bus/pci/drivers/%s", driver);
	add_link(walk, walk->function + strlen(bridge) + 1, "../../../../devices/%s",
		 walk->function);
}

void describe_pci_lists(struct walk *walk)
{
	walk_enter(walk, "sys/bus/pci/devices");
	walk_add(walk, SYSFS_MIRROR, "", "bus/pci/devices");
	walk_enter(walk, "sys/class/pci_bus");
	walk_add(walk, SYSFS_MIRROR, "", "class/pci_bus");
}
