// SPDX-License-Identifier: BSD-2-Clause
/* What a port says that it is. */
#include "device/hca/port.h"

#include <string.h>

#include "device/hca/gid_table.h"
#include "device/hca/hooks.h"
#include "device/hca/model.h"
#include "device/hca/netdev.h"
#include "device/hca/pkey.h"
#include "fabric/issm.h"
#include "fabric/path.h"
#include "link/roce/address.h"
#include "link/roce/wire.h"

enum {
	ROCE_HEADERS = 96, /* what iboe_get_mtu() of Linux leaves room for */
	SPEED_NDR = 128,
};

bool vb_port_exists(vb_port_t port)
{
	struct vb_declaration declarations[VB_MAX_ADAPTERS];

	if (!vb_cluster()->is_lone)
		return vb_port_end(port) != VB_NONE;
	if (vb_port_is_own(port) || !vb_port_index(port))
		return true;
	vb_declarations_read(declarations);
	return vb_port_number(port) <= declarations[vb_port_slot(port)].ports;
}

bool vb_port_is_networked(vb_port_t port)
{
	return port == VB_NETWORK_PORT && vb_address();
}

struct vb_port_name vb_adapter_name(vb_port_t port, enum vb_model model)
{
	const struct vb_node *node = vb_port_node(port);
	const char *given = node ? vb_text(vb_topology(), node->name) : "?";
	const size_t prefix = strlen(VB_ADAPTER_PREFIX);
	const bool is_usual = !strncmp(given, VB_ADAPTER_PREFIX, prefix);
	struct vb_port_name name;

	snprintf(name.text, sizeof(name.text), "%s%s", is_usual ? vb_models[model].name : "",
		 given + (is_usual ? prefix : 0));
	return name;
}

struct vb_port_name vb_port_name_as(vb_port_t port, enum vb_model model)
{
	const char *host = vb_port_node(port) ? vb_host_name(vb_port_host(port)) : "";
	struct vb_port_name name;

	snprintf(name.text, sizeof(name.text), "%.64s%s%.15s/%u", host, *host ? "/" : "",
		 vb_adapter_name(port, model).text, vb_port_number(port));
	return name;
}

struct vb_port_name vb_port_name(vb_port_t port)
{
	return vb_port_name_as(port, vb_settings()->model);
}

struct vb_port_name vb_hca_type(const struct vb_model_info *model)
{
	struct vb_port_name type;

	snprintf(type.text, sizeof(type.text), "%s%u", model->mlx5 ? "MT" : "VB", model->part_id);
	return type;
}

struct vb_port_name vb_node_description(uint32_t node)
{
	const struct vb_topology *topology = vb_topology();
	const struct vb_node *its = &topology->nodes[node];
	struct vb_port_name description;

	if (!vb_cluster()->is_lone)
		snprintf(description.text, sizeof(description.text), "%.64s",
			 vb_text(topology, its->description));
	else
		snprintf(description.text, sizeof(description.text), "Verbatim %.15s",
			 vb_is_switch(node) ? "switch"
					    : vb_adapter_name(vb_end_port(its->first_end, false),
							      vb_settings()->model)
						      .text);
	return description;
}

/* It may also be one that a peer has made up. */
static bool is_infiniband(vb_port_t port)
{
	return !vb_port_is_ethernet(port) && vb_port_end(port) != VB_NONE;
}

struct vb_lids vb_port_lids(vb_port_t port)
{
	return is_infiniband(port) ? vb_lids_of(vb_port_end(port)) : (struct vb_lids){ 0 };
}

uint16_t vb_port_lid(vb_port_t port)
{
	return vb_port_lids(port).base;
}

uint16_t vb_port_slid(vb_port_t port, uint8_t path_bits)
{
	const struct vb_lids lids = vb_port_lids(port);

	return lids.base + (path_bits & ((1U << lids.lmc) - 1));
}

vb_port_t vb_port_of_lid(vb_port_t from, uint16_t lid)
{
	const uint32_t end =
		is_infiniband(from) ? vb_lid_holder(vb_port_link(from)->subnet, lid) : VB_NONE;
	const vb_port_t port =
		end < vb_topology()->head->adapter_ends ? vb_end_port(end, false) : VB_NO_PORT;

	return port != VB_NO_PORT && vb_port_exists(port) ? port : VB_NO_PORT;
}

/* A locally administered address, which on a lone host spells "vb". */
/* Every process can tell it from the port, and so can the GUID that is made of it. */
static void fabric_mac(vb_port_t port, uint8_t mac[6])
{
	const struct in6_addr *address = vb_address();
	uint32_t host = vb_port_host(port);

	memcpy(mac, (uint8_t[]){ 0x02, 0x76, 0x62, 0x00, vb_port_slot(port), vb_port_number(port) },
	       6);
	if (!vb_cluster()->is_lone)
		memcpy(mac + 1, (uint8_t[]){ 0x63, host >> 8, host }, 3);
	if (!address)
		return;
	/* Machines must differ, so its end is the IPv4 address, or a digest of the IPv6 one. */
	for (size_t i = roce_is_ipv4(address) ? 3 : 0; i < ARRAY_SIZE(address->s6_addr32); i++)
		host = host * 31 + address->s6_addr32[i];
	mac[1] += vb_port_index(port);
	memcpy(mac + 2, &host, sizeof(host));
}

void vb_port_mac(vb_port_t port, uint8_t mac[6])
{
	const struct vb_tied_netdev *netdev = vb_tied_netdev(port);

	if (netdev)
		memcpy(mac, netdev->mac, sizeof(netdev->mac));
	else
		fabric_mac(port, mac);
}

__be64 vb_port_eui64(vb_port_t port)
{
	uint8_t mac[6];
	__be64 eui64;

	fabric_mac(port, mac);
	memcpy(&eui64,
	       (uint8_t[]){ mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5] },
	       sizeof(eui64));
	return eui64;
}

vb_port_t port_of_eui64(__be64 eui64)
{
	const uint8_t *bytes = (const uint8_t *)&eui64;
	const vb_port_t port = vb_port_in(bytes[2] << 8 | bytes[5], bytes[6] % VB_MAX_ADAPTERS,
					  bytes[7] == 2 ? 2 : 1, true);

	return vb_port_end(port) != VB_NONE && vb_port_eui64(port) == eui64 ? port : VB_NO_PORT;
}

__be64 vb_port_guid(vb_port_t port)
{
	return vb_cluster()->is_lone || vb_port_end(port) == VB_NONE
		       ? vb_port_eui64(port)
		       : htobe64(vb_port_link(port)->guid);
}

__be64 vb_node_guid(vb_port_t port)
{
	return vb_cluster()->is_lone ? vb_port_eui64(port + 1 - vb_port_number(port))
				     : htobe64(vb_port_node(port)->guid);
}

__be64 vb_system_guid(vb_port_t port)
{
	return vb_cluster()->is_lone ? vb_node_guid(port)
				     : htobe64(vb_port_node(port)->system_guid);
}

/* Ethernet has no subnet manager to wait for. */
static struct vb_link link_of(vb_port_t port)
{
	const struct vb_end_condition condition = conditions_read_end(vb_port_end(port));

	if (vb_port_is_ethernet(port))
		return (struct vb_link){ .state = IBV_PORT_ACTIVE,
					 .mtu = condition.shape.mtu ?: IBV_MTU_4096 };
	return vb_link_of(vb_port_end(port), &condition);
}

bool vb_port_is_activated(vb_port_t port)
{
	return link_of(port).state == IBV_PORT_ACTIVE;
}

enum ibv_mtu vb_port_mtu(vb_port_t port)
{
	const struct vb_tied_netdev *netdev = vb_tied_netdev(port);
	enum ibv_mtu most = vb_port_is_networked(port)
				    ? IBV_MTU_256 + __builtin_ctz(vb_address_mtu() / 256)
				    : IBV_MTU_4096;

	while (netdev && most > IBV_MTU_256 &&
	       vb_mtu_bytes(most) + ROCE_HEADERS > vb_load(&netdev->mtu))
		most--;
	return vb_min(link_of(port).mtu, most);
}

/* mlx5 calls an Ethernet port with no carrier disabled, too. */
static uint8_t physical_state(vb_port_t port)
{
	if (!vb_port_is_down(port) && !fault_port_looks_down())
		return VB_PHYSICAL_LINK_UP;
	return vb_cable_state(vb_cable_of(port)) == VB_CABLE_ADMIN_DOWN ||
			       vb_port_is_ethernet(port) ||
			       conditions_read_end(vb_port_end(port)).disabled
		       ? VB_PHYSICAL_DISABLED
		       : VB_PHYSICAL_POLLING;
}

uint16_t vb_capabilities2(unsigned int speeds, unsigned int widths)
{
	enum {
		WIDTH_2X = 1 << 4,
		SPEED_HDR = 1 << 5,
		SPEED_NDR_SUPPORTED = 1 << 10,
		EXTENDED_SPEEDS_2 = 1 << 11,
		SPEED_XDR = 1 << 12
	};

	return (widths & WIDTH_2X) | (speeds >= VB_SPEED_HDR ? SPEED_HDR : 0) |
	       (speeds >= SPEED_NDR ? SPEED_NDR_SUPPORTED : 0) |
	       (speeds >= 2 * SPEED_NDR ? EXTENDED_SPEEDS_2 | SPEED_XDR : 0);
}

void vb_port_constants(vb_port_t port, struct ibv_port_attr *attr)
{
	const struct vb_end *end = vb_port_link(port);

	memset(attr, 0, sizeof(*attr));
	attr->max_mtu = IBV_MTU_4096;
	attr->gid_tbl_len = (int)vb_gid_table_length(port);
	attr->port_cap_flags = IBV_PORT_CM_SUP;
	attr->max_msg_sz = VB_MAX_MESSAGE;
	attr->pkey_tbl_len = vb_pkey_table_length(port);
	attr->active_width = end->width;
	/* As in Linux, what is faster shows only in active_speed_ex. */
	attr->active_speed = vb_min(end->speed, SPEED_NDR);
	if (vb_port_is_ethernet(port)) {
		attr->link_layer = IBV_LINK_LAYER_ETHERNET;
		attr->port_cap_flags |= IBV_PORT_IP_BASED_GIDS;
		attr->flags = IBV_QPF_GRH_REQUIRED;
	} else {
		attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
		attr->port_cap_flags |= VB_ENDPORT_CAPABILITIES | IBV_PORT_CLIENT_REG_SUP;
		attr->port_cap_flags2 = vb_capabilities2(end->speed, end->width);
		attr->max_vl_num = VB_VL_CAP;
	}
}

static void query_subnet(uint32_t end, struct ibv_port_attr *attr)
{
	const struct vb_lids lids = vb_lids_of(end);

	attr->lid = lids.base;
	attr->lmc = lids.lmc;
	attr->sm_lid = lids.sm;
	attr->sm_sl = lids.sm_sl;
	attr->subnet_timeout = lids.subnet_timeout;
	attr->port_cap_flags |= vb_has_sm(end) ? IBV_PORT_SM : 0;
}

void vb_violations_read(uint32_t port, uint64_t counts[VB_VIOLATIONS])
{
	uint64_t counters[VB_COUNTER_COUNT] = { 0 };

	if (port < vb_topology()->head->adapter_ends)
		vb_counters_sum(port, 1, counters, NULL);
	vb_setting_read(port, violation_offsets, counts);
	counts[VB_PKEY_VIOLATIONS] += counters[VB_COUNT_PKEY_VIOLATIONS];
	counts[VB_QKEY_VIOLATIONS] += counters[VB_COUNT_QKEY_VIOLATIONS];
}

int vb_violations_add(uint32_t port, enum vb_violation which, int64_t amount)
{
	uint64_t offsets[VB_VIOLATIONS];

	vb_setting_read(port, violation_offsets, offsets);
	offsets[which] += amount;
	return amount ? vb_setting_write(port, violation_offsets, offsets) : 0;
}

void vb_query_port(vb_port_t port, struct ibv_port_attr *attr)
{
	uint64_t violations[VB_VIOLATIONS];

	vb_port_constants(port, attr);
	if (!vb_port_is_ethernet(port))
		query_subnet(vb_port_end(port), attr);
	attr->active_mtu = vb_port_mtu(port);
	attr->phys_state = physical_state(port);
	attr->state = attr->phys_state == VB_PHYSICAL_LINK_UP ? link_of(port).state : IBV_PORT_DOWN;
	vb_violations_read(vb_port_end(port), violations);
	attr->bad_pkey_cntr = vb_min(violations[VB_PKEY_VIOLATIONS], UINT16_MAX);
	attr->qkey_viol_cntr = vb_min(violations[VB_QKEY_VIOLATIONS], UINT16_MAX);
}
