// SPDX-License-Identifier: BSD-2-Clause
/*
 * Which files a tree has, in the formats of the kernel's sysfs. Those that change are written as
 * they are on a new port, and live_files.c answers in their place.
 */
#include "sysfs/layout.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "device/hca/gid_table.h"
#include "device/hca/model.h"
#include "device/hca/pkey.h"
#include "sysfs/live_files.h"

enum {
	UVERBS_MAJOR = 231,
	FIRST_ISSM_MINOR = 64,
	FIRST_UVERBS_MINOR = 192
};

const char *const sysfs_token_names[VB_TOKEN_COUNT] = {
	[VB_TOKEN_CTRL_LOCAL] = "mlx5_perm_ctrl_local",
	[VB_TOKEN_CTRL_OTHER_VHCA] = "mlx5_perm_ctrl_other_vhca",
};

void walk_enter(struct walk *walk, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(walk->directory, sizeof(walk->directory), format, arguments);
	va_end(arguments);
}

void walk_add(struct walk *walk, enum sysfs_kind kind, const char *name, const char *format, ...)
{
	char path[2 * SYSFS_TEXT_SIZE];
	char text[SYSFS_TEXT_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	snprintf(path, sizeof(path), "%s/%s", walk->directory, name);
	walk->visit(walk->context, kind, path, text);
}

struct identifier sysfs_identifier(const void *bytes, size_t length)
{
	const uint8_t *byte = bytes;
	struct identifier identifier;
	int used = 0;

	for (size_t i = 0; i < length; i += 2)
		used += sprintf(identifier.text + used, "%s%02x%02x", i ? ":" : "", byte[i],
				byte[i + 1]);
	return identifier;
}

const char *sysfs_gid_type(int type)
{
	return type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1";
}

static void describe_slot(struct walk *walk, vb_port_t port, unsigned int index,
			  enum sysfs_kind kind)
{
	const bool ethernet = vb_port_is_ethernet(port);
	const bool used = index < (ethernet ? VB_GID_ENTRIES : 1);
	const union ibv_gid gid = used ? vb_port_gid(port, index) : (union ibv_gid){ 0 };
	char name[SYSFS_TEXT_SIZE];

	snprintf(name, sizeof(name), "gids/%u", index);
	walk_add(walk, kind, name, "%s\n", sysfs_identifier(&gid, sizeof(gid)).text);
	snprintf(name, sizeof(name), "gid_attrs/types/%u", index);
	walk_add(walk, kind, name, "%s\n",
		 used ? sysfs_gid_type(vb_port_gid_type(port, index)) : "");
	snprintf(name, sizeof(name), "gid_attrs/ndevs/%u", index);
	walk_add(walk, kind, name, "%s\n", used && ethernet ? vb_port_netdev(port).name : "");
}

static void describe_rate(struct walk *walk, const struct vb_end *link)
{
	const unsigned int tenths = vb_end_rate(link);

	add_file(walk, "rate", "%u%s Gb/sec (%uX %s)", tenths / 10, tenths % 10 ? ".5" : "",
		 vb_end_lanes(link), vb_end_speed(link)->name);
}

static void describe_port(struct walk *walk, const char *adapter, vb_port_t port)
{
	const bool ethernet = vb_port_is_ethernet(port);
	struct vb_netdev netdev = vb_port_netdev(port);
	char name[SYSFS_TEXT_SIZE];

	walk_enter(walk, "sys/devices/%s/infiniband/%s/ports/%u", walk->function, adapter,
		   vb_port_number(port));
	for (size_t i = 0; i < ARRAY_SIZE(subnet_files); i++)
		add_file(walk, subnet_files[i], "0");
	add_file(walk, "link_layer", "%s", ethernet ? "Ethernet" : "InfiniBand");
	add_file(walk, "phys_state", "5: LinkUp");
	add_file(walk, "pkeys/0", "0x%04x", VB_DEFAULT_PKEY);
	if (!ethernet)
		walk_add(walk, SYSFS_PKEYS, "pkeys/1", "0x0000\n");
	describe_rate(walk, vb_port_link(port));
	add_file(walk, "state", "%d: ACTIVE", IBV_PORT_ACTIVE);
	for (unsigned int index = 0; index < (ethernet ? VB_GID_ENTRIES : VB_INFINIBAND_GID_SLOTS);
	     index++)
		describe_slot(walk, port, index, SYSFS_FILE);
	if (ethernet)
		describe_slot(walk, port, VB_GID_ENTRIES, SYSFS_SLOTS);
	for (size_t i = 0; i < ARRAY_SIZE(counter_files); i++) {
		snprintf(name, sizeof(name), "%s/%s", counter_files[i].directory,
			 counter_files[i].name);
		add_file(walk, name, "0");
	}
	walk_enter(walk, "sys/devices/%s/net", walk->function);
	add_link(walk, netdev.name, "/sys/class/net/%.*s", (int)strcspn(netdev.name, ":"),
		 netdev.name);
}

static void describe_verbs_node(struct walk *walk, const char *adapter, unsigned int slot)
{
	char name[sizeof(VB_UVERBS_NAME) + 8];

	snprintf(name, sizeof(name), VB_UVERBS_NAME, slot);
	walk_enter(walk, "sys/devices/%s/infiniband_verbs/%s", walk->function, name);
	add_link(walk, "device", "../..");
	add_file(walk, "abi_version", "1");
	add_file(walk, "dev", "%d:%u", UVERBS_MAJOR, FIRST_UVERBS_MINOR + slot);
	add_file(walk, "ibdev", "%s", adapter);
	walk_enter(walk, "sys/class/infiniband_verbs");
	add_link(walk, name, "../../devices/%s/infiniband_verbs/%s", walk->function, name);
	/* Programs only check that the nodes are character devices which they could read and write.
	 */
	walk_enter(walk, "dev/infiniband");
	add_link(walk, name, "/dev/null");
}

static void describe_mad_node(struct walk *walk, const char *adapter, vb_port_t port, bool is_issm)
{
	const unsigned int number = vb_mad_node_number(port);
	char name[sizeof(VB_UMAD_NAME) + 8];

	snprintf(name, sizeof(name), is_issm ? VB_ISSM_NAME : VB_UMAD_NAME, number);
	walk_enter(walk, "sys/devices/%s/infiniband_mad/%s", walk->function, name);
	add_file(walk, "dev", "%d:%u", UVERBS_MAJOR, (is_issm ? FIRST_ISSM_MINOR : 0) + number);
	add_file(walk, "ibdev", "%s", adapter);
	add_file(walk, "port", "%u", vb_port_number(port));
	walk_enter(walk, "sys/class/infiniband_mad");
	add_link(walk, name, "../../devices/%s/infiniband_mad/%s", walk->function, name);
	walk_enter(walk, "dev/infiniband");
	add_link(walk, name, "/dev/null");
}

static void describe_adapter(struct walk *walk, const struct vb_model_info *model,
			     unsigned int slot)
{
	const vb_port_t first = vb_own_port(slot, 1);
	const __be64 guid = vb_node_guid(first), system_guid = vb_system_guid(first);
	const struct vb_port_name adapter = vb_adapter_name(first, vb_settings()->model);
	const char *name = adapter.text;

	describe_pci_place(walk, slot);
	walk_enter(walk, "sys/devices/%s/infiniband/%s", walk->function, name);
	add_link(walk, "device", "../..");
	add_file(walk, "board_id", "%s", model->board_id);
	add_file(walk, "fw_ver", "%s", model->firmware);
	add_file(walk, "hca_type", "%s", vb_hca_type(model).text);
	add_file(walk, "hw_rev", "0x0");
	add_file(walk, "node_desc", "%s", vb_node_description(vb_port_link(first)->node).text);
	add_file(walk, "node_type", "%d: CA", IBV_NODE_CA);
	add_file(walk, "node_guid", "%s", sysfs_identifier(&guid, sizeof(guid)).text);
	add_file(walk, "sys_image_guid", "%s", sysfs_identifier(&system_guid, sizeof(guid)).text);
	walk_enter(walk, "sys/class/infiniband");
	add_link(walk, name, "../../devices/%s/infiniband/%s", walk->function, name);
	for (unsigned int number = 1; number <= vb_own_port_count(slot); number++) {
		describe_port(walk, name, vb_own_port(slot, number));
		describe_mad_node(walk, name, vb_own_port(slot, number), false);
		if (!vb_cluster()->ethernet)
			describe_mad_node(walk, name, vb_own_port(slot, number), true);
	}
	describe_verbs_node(walk, name, slot);
}

void sysfs_describe(uint32_t plugged, sysfs_visitor *visit, void *context)
{
	const struct vb_model_info *model = &vb_models[vb_settings()->model];
	struct walk walk = { .visit = visit, .context = context };

	for (unsigned int slot = 0; slot < VB_MAX_ADAPTERS; slot++)
		if (plugged >> slot & 1)
			describe_adapter(&walk, model, slot);
	describe_pci_lists(&walk);
	describe_identity(&walk);
	walk_enter(&walk, "sys/class/infiniband");
	walk_add(&walk, SYSFS_DIRECTORY, "", "%s", "");
	walk_enter(&walk, "sys/class/infiniband_verbs");
	add_file(&walk, "abi_version", "6");
	walk_enter(&walk, "sys/class/infiniband_mad");
	add_file(&walk, "abi_version", "5");
	walk_enter(&walk, "dev/infiniband");
	add_link(&walk, "rdma_cm", "/dev/null");
	for (int token = 0; model->mlx5 && token < VB_TOKEN_COUNT; token++)
		add_link(&walk, sysfs_token_names[token], "../../../%s", sysfs_token_names[token]);
}
