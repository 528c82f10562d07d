// SPDX-License-Identifier: BSD-2-Clause
/* What a port says that it is. */
#include "device/hca/port.h"

#include <string.h>

#include "device/hca/gid_table.h"
#include "device/hca/hooks.h"
#include "device/hca/model.h"
#include "device/hca/pkey.h"
#include "fabric/path.h"
#include "link/roce/address.h"
#include "link/roce/wire.h"

enum {
	SPEED_NDR = 128,
	PHYSICAL_POLLING = 2,
	PHYSICAL_DISABLED = 3,
	PHYSICAL_LINK_UP = 5,
};

bool vb_port_exists(vb_port_t port)
{
	struct vb_declaration declarations[VB_MAX_ADAPTERS];

	if (!vb_cluster()->is_lone)
		return vb_port_end(port) != VB_NONE;
	if (vb_port_is_own(port))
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

/* NULL on Ethernet, and for what a peer has made up. */
static const struct vb_end *infiniband_end(vb_port_t port)
{
	return vb_port_is_ethernet(port) || vb_port_end(port) == VB_NONE ? NULL
									 : vb_port_link(port);
}

uint16_t vb_port_lid(vb_port_t port)
{
	const struct vb_end *end = infiniband_end(port);

	return end ? end->lid : 0;
}

uint8_t vb_port_path_bits(vb_port_t port)
{
	const struct vb_end *end = infiniband_end(port);

	return end ? (1U << end->lmc) - 1 : 0;
}

vb_port_t vb_port_of_lid(vb_port_t from, uint16_t lid)
{
	const struct vb_end *own = infiniband_end(from);
	const uint32_t end = own ? vb_find_end_by_lid(vb_topology(), own->subnet, lid) : VB_NONE;
	const vb_port_t port = end == VB_NONE ? VB_NO_PORT : vb_end_port(end, false);

	return end != VB_NONE && vb_port_exists(port) ? port : VB_NO_PORT;
}

/* A locally administered address, which on a lone host spells "vb". */
void vb_port_mac(vb_port_t port, uint8_t mac[6])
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

__be64 vb_port_eui64(vb_port_t port)
{
	uint8_t mac[6];
	__be64 eui64;

	vb_port_mac(port, mac);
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

enum ibv_mtu vb_port_mtu(vb_port_t port)
{
	const enum ibv_mtu most = vb_port_is_networked(port)
					  ? IBV_MTU_256 + __builtin_ctz(vb_address_mtu() / 256)
					  : IBV_MTU_4096;

	return vb_min(conditions_read_end(vb_port_end(port)).shape.mtu ?: most, most);
}

/* mlx5 calls an Ethernet port with no carrier disabled, too. */
static uint8_t physical_state(vb_port_t port)
{
	if (!vb_port_is_down(port) && !fault_port_looks_down())
		return PHYSICAL_LINK_UP;
	return vb_cable_state(vb_cable_of(port)) == VB_CABLE_ADMIN_DOWN || vb_port_is_ethernet(port)
		       ? PHYSICAL_DISABLED
		       : PHYSICAL_POLLING;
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
		attr->port_cap_flags |= IBV_PORT_CLIENT_REG_SUP;
		attr->lid = end->lid;
		attr->lmc = end->lmc;
		attr->sm_lid = end->sm_lid;
		attr->max_vl_num = 3; /* four lanes */
		attr->subnet_timeout = 18;
	}
}

void vb_query_port(vb_port_t port, struct ibv_port_attr *attr)
{
	uint64_t counters[VB_COUNTER_COUNT];

	vb_port_constants(port, attr);
	vb_counters_read(port, counters, NULL);
	attr->active_mtu = vb_port_mtu(port);
	attr->phys_state = physical_state(port);
	attr->state = attr->phys_state == PHYSICAL_LINK_UP ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
	attr->bad_pkey_cntr = vb_min(counters[VB_COUNT_PKEY_VIOLATIONS], UINT16_MAX);
	attr->qkey_viol_cntr = vb_min(counters[VB_COUNT_QKEY_VIOLATIONS], UINT16_MAX);
}

static void explain_down(vb_port_t port, struct vb_reason *why)
{
	const struct vb_slot slot = vb_slot_of(port);
	const struct vb_port_name name = vb_port_name(port);

	if (vb_slot_is_unplugged(&slot))
		vb_reason_set(why, "the adapter of %s is unplugged; see verbatim link", name.text);
	else if (vb_port_end(port) == VB_NONE || vb_port_link(port)->peer == VB_NONE)
		vb_reason_set(why, "%s has no cable in the topology", name.text);
	else
		vb_reason_set(why, "the cable of %s is down; see verbatim link", name.text);
}

bool vb_explain_cut(enum vb_cut cut, vb_port_t from, vb_port_t to, struct vb_reason *why)
{
	static const char *const causes[] = {
		[VB_CUT_BY_SUBNETS] = "they are in different subnets; see verbatim map",
		[VB_CUT_BY_PARTITION] = "a partition lies between them; see verbatim heal",
		[VB_CUT_ON_THE_WAY] =
			"each way has a cable or a switch that is down; see verbatim link",
	};

	if (!cut || !why)
		return cut;
	if (causes[cut])
		vb_reason_set(why, "%s does not reach %s: %s", vb_port_name(from).text,
			      vb_port_name(to).text, causes[cut]);
	else
		explain_down(cut == VB_CUT_AT_SOURCE ? from : to, why);
	return true;
}

bool vb_ports_explain_cut(vb_port_t from, vb_port_t to, struct vb_reason *why)
{
	const enum vb_cut cut = vb_path_between(from, to).cut;

	return cut && vb_explain_cut(cut, from, to, why);
}
