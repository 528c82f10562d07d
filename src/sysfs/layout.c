// SPDX-License-Identifier: BSD-2-Clause
/* Which files the tree has, and what is in them, in the formats of the kernel's sysfs. */
#include "sysfs/layout.h"

#include <net/if.h>
#include <stdarg.h>
#include <stdio.h>

#include "device/hca/identity.h"
#include "sysfs/counter_files.h"
#include "util/compiler.h"
#include "util/settings.h"

/* Like VB_VIRTUAL_FUNCTION, it lies two levels below sys/devices. */
#define PCI_FUNCTION VB_PCI_ROOT "/7662:00:00.0"

enum {
	TEXT_SIZE = 256
};

const char *const sysfs_token_names[VB_TOKEN_COUNT] = {
	[VB_TOKEN_CTRL_LOCAL] = "mlx5_perm_ctrl_local",
	[VB_TOKEN_CTRL_OTHER_VHCA] = "mlx5_perm_ctrl_other_vhca",
};

struct walk {
	sysfs_visitor *visit;
	void *context;
	const char *function; /* the device's parent */
	char interface[IF_NAMESIZE];
	char directory[TEXT_SIZE];
};

VB_PRINTF(2, 3) static void enter(struct walk *walk, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(walk->directory, sizeof(walk->directory), format, arguments);
	va_end(arguments);
}

VB_PRINTF(4, 5)
static void add(struct walk *walk, enum sysfs_kind kind, const char *name, const char *format, ...)
{
	char path[2 * TEXT_SIZE];
	char text[TEXT_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	snprintf(path, sizeof(path), "%s/%s", walk->directory, name);
	walk->visit(walk->context, kind, path, text);
}

#define add_file(walk, name, format, ...) add(walk, SYSFS_FILE, name, format "\n", ##__VA_ARGS__)
#define add_link(walk, name, ...) add(walk, SYSFS_LINK, name, __VA_ARGS__)

/* A GUID or a GID, as groups of two bytes. */
static void add_identifier(struct walk *walk, const char *name, const void *bytes, size_t length)
{
	const uint8_t *byte = bytes;
	char text[sizeof(union ibv_gid) * 3];
	int used = 0;

	for (size_t i = 0; i < length; i += 2)
		used += sprintf(text + used, "%s%02x%02x", i ? ":" : "", byte[i], byte[i + 1]);
	add_file(walk, name, "%s", text);
}

static void describe_function(struct walk *walk)
{
	const char *driver = vb_model()->direct_verbs ? "mlx5_core" : "verbatim";

	enter(walk, "sys/bus/pci/drivers/%s", driver);
	add_file(walk, "uevent", "DRIVER=%s", driver);

	enter(walk, "sys/devices/%s", walk->function);
	add_link(walk, "driver", "../../../bus/pci/drivers/%s", driver);
	add_file(walk, "numa_node", "-1");
	if (vb_settings()->ucx_direct) {
		add_file(walk, "vendor", "0x15b3");
		add_file(walk, "device", "0x%04x", vb_model()->part_id);
	}

	enter(walk, "sys/devices/%s/net", walk->function);
	add_link(walk, walk->interface, "/sys/class/net/%s", walk->interface);

	enter(walk, "sys/devices/%s/infiniband_verbs/" VB_UVERBS_NAME, walk->function);
	add_link(walk, "device", "../..");
	add_file(walk, "abi_version", "1");
	add_file(walk, "dev", "231:192");
	add_file(walk, "ibdev", "%s", vb_model()->name);
}

static void describe_device(struct walk *walk)
{
	const struct vb_model_info *model = vb_model();
	struct ibv_device_attr_ex attr;

	vb_query_device(&attr);
	enter(walk, "sys/devices/%s/infiniband/%s", walk->function, model->name);
	add_link(walk, "device", "../..");
	add_file(walk, "board_id", "%s", model->board_id);
	add_file(walk, "fw_ver", "%s", model->firmware);
	add_file(walk, "hca_type", "%s%u", model->direct_verbs ? "MT" : "VB", model->part_id);
	add_file(walk, "hw_rev", "0x%x", attr.orig_attr.hw_ver);
	add_file(walk, "node_desc", "Verbatim %s", model->name);
	add_file(walk, "node_type", "%d: CA", IBV_NODE_CA);
	add_identifier(walk, "node_guid", &attr.orig_attr.node_guid, sizeof(__be64));
	add_identifier(walk, "sys_image_guid", &attr.orig_attr.sys_image_guid, sizeof(__be64));
}

static void describe_gid(struct walk *walk, int index)
{
	struct ibv_gid_entry entry;
	bool valid = !vb_query_gid(index, &entry);
	char name[TEXT_SIZE];

	snprintf(name, sizeof(name), "gids/%d", index);
	add_identifier(walk, name, &entry.gid, sizeof(entry.gid));
	if (!valid)
		return;
	snprintf(name, sizeof(name), "gid_attrs/types/%d", index);
	add_file(walk, name, "%s",
		 entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
	snprintf(name, sizeof(name), "gid_attrs/ndevs/%d", index);
	if (vb_is_ethernet())
		add_file(walk, name, "%s", walk->interface);
}

/* Each gets its value when it is opened. */
static void describe_counters(struct walk *walk)
{
	char name[TEXT_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(counter_files); i++) {
		snprintf(name, sizeof(name), "%s/%s", counter_files[i].directory,
			 counter_files[i].name);
		add_file(walk, name, "0");
	}
}

static void describe_port(struct walk *walk)
{
	struct ibv_port_attr port;

	vb_query_port(&port);
	enter(walk, "sys/devices/%s/infiniband/%s/ports/%d", walk->function, vb_model()->name,
	      VB_PORT);
	add_file(walk, "cap_mask", "0x%08x", port.port_cap_flags);
	add_file(walk, "lid", "0x%x", port.lid);
	add_file(walk, "lid_mask_count", "%d", port.lmc);
	add_file(walk, "link_layer", "%s", vb_is_ethernet() ? "Ethernet" : "InfiniBand");
	add_file(walk, "phys_state", "5: LinkUp");
	add_file(walk, "pkeys/0", "0x%04x", VB_DEFAULT_PKEY);
	add_file(walk, "rate", "200 Gb/sec (4X HDR)");
	add_file(walk, "sm_lid", "0x%x", port.sm_lid);
	add_file(walk, "sm_sl", "%d", port.sm_sl);
	add_file(walk, "state", "%d: ACTIVE", IBV_PORT_ACTIVE);
	for (int index = 0; index < port.gid_tbl_len; index++)
		describe_gid(walk, index);
	describe_counters(walk);

	enter(walk, VB_PORT_DOWN_FILES);
	add_file(walk, "phys_state", "2: Polling");
	add_file(walk, "state", "%d: DOWN", IBV_PORT_DOWN);
}

static void describe_classes(struct walk *walk)
{
	const char *name = vb_model()->name;

	enter(walk, "sys/class/infiniband");
	add_link(walk, name, "../../devices/%s/infiniband/%s", walk->function, name);

	enter(walk, "sys/class/infiniband_verbs");
	add_file(walk, "abi_version", "6");
	add_link(walk, VB_UVERBS_NAME, "../../devices/%s/infiniband_verbs/" VB_UVERBS_NAME,
		 walk->function);
}

/* Programs only check that the nodes are character devices which they could read and write. */
static void describe_nodes(struct walk *walk)
{
	enter(walk, "dev/infiniband");
	add_link(walk, VB_UVERBS_NAME, "/dev/null");
	add_link(walk, "rdma_cm", "/dev/null");
	for (int token = 0; vb_model()->direct_verbs && token < VB_TOKEN_COUNT; token++)
		add_link(walk, sysfs_token_names[token], "../../../%s", sysfs_token_names[token]);
}

void sysfs_describe(sysfs_visitor *visit, void *context)
{
	struct walk walk = {
		.visit = visit,
		.context = context,
		.function = vb_settings()->ucx_direct ? PCI_FUNCTION : VB_VIRTUAL_FUNCTION,
		.interface = "lo",
	};
	struct ibv_gid_entry first;

	if (vb_settings()->address && !vb_query_gid(0, &first))
		if_indextoname(first.ndev_ifindex, walk.interface);
	describe_function(&walk);
	describe_device(&walk);
	describe_port(&walk);
	describe_classes(&walk);
	describe_nodes(&walk);
}
