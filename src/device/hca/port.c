// SPDX-License-Identifier: BSD-2-Clause
/* What a port says that it is. */
#include "device/hca/port.h"

#include <stdio.h>
#include <string.h>

#include "device/hca/gid_table.h"
#include "device/hca/hooks.h"
#include "device/hca/model.h"
#include "fabric/counters.h"
#include "link/roce/address.h"
#include "link/roce/wire.h"

enum {
	SM_LID = 1,
	WIDTH_4X = 2,
	SPEED_HDR = 64,
	PHYSICAL_POLLING = 2,
	PHYSICAL_DISABLED = 3,
	PHYSICAL_LINK_UP = 5,
};

vb_port_t vb_first_port(void)
{
	return vb_port_in(0, 1, vb_settings()->link_layer == VB_LINK_ETHERNET);
}

bool vb_port_is_own(vb_port_t port)
{
	return vb_port_index(port) < VB_FABRIC_PORTS &&
	       vb_ports_share_link_layer(port, vb_first_port()) &&
	       vb_port_slot(port) < vb_settings()->devices &&
	       vb_port_number(port) <= vb_settings()->ports;
}

bool vb_has_several_ports(void)
{
	return vb_settings()->devices * vb_settings()->ports > 1;
}

bool vb_port_exists(vb_port_t port)
{
	return vb_port_is_own(port) || vb_port_number(port) <= vb_slot_of(port).ports;
}

bool vb_port_is_networked(vb_port_t port)
{
	return port == VB_NETWORK_PORT && vb_address();
}

struct vb_port_name vb_port_name(vb_port_t port)
{
	struct vb_port_name name;

	snprintf(name.text, sizeof(name.text), "%s%u/%u", vb_models[vb_settings()->model].name,
		 vb_port_slot(port), vb_port_number(port));
	return name;
}

/* First ports count from 1, and second ones follow. */
uint16_t vb_port_lid(vb_port_t port)
{
	if (vb_port_is_ethernet(port))
		return 0;
	return 1 + vb_port_slot(port) + (vb_port_number(port) - 1) * VB_MAX_ADAPTERS;
}

vb_port_t vb_port_of_lid(uint16_t lid)
{
	const unsigned int place = lid - 1U;
	const vb_port_t port =
		vb_port_in(place % VB_MAX_ADAPTERS, place / VB_MAX_ADAPTERS + 1, false);

	return place < VB_FABRIC_PORTS && vb_port_exists(port) ? port : VB_NO_PORT;
}

/* A locally administered address, which spells "vb". */
void vb_port_mac(vb_port_t port, uint8_t mac[6])
{
	const struct in6_addr *address = vb_address();
	uint32_t host = 0;

	memcpy(mac, (uint8_t[]){ 0x02, 0x76, 0x62, 0x00, vb_port_slot(port), vb_port_number(port) },
	       6);
	if (!address)
		return;
	/* Hosts must differ, so its end is the IPv4 address, or a digest of the IPv6 one. */
	for (size_t i = roce_is_ipv4(address) ? 3 : 0; i < ARRAY_SIZE(address->s6_addr32); i++)
		host = host * 31 + address->s6_addr32[i];
	mac[1] += vb_port_index(port);
	memcpy(mac + 2, &host, sizeof(host));
}

/* The EUI-64 of the MAC address. */
__be64 vb_port_guid(vb_port_t port)
{
	uint8_t mac[6];
	__be64 guid;

	vb_port_mac(port, mac);
	memcpy(&guid, (uint8_t[]){ mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5] },
	       sizeof(guid));
	return guid;
}

__be64 vb_node_guid(vb_port_t port)
{
	return vb_port_guid(vb_port_in(vb_port_slot(port), 1, vb_port_is_ethernet(port)));
}

union ibv_gid vb_fabric_address(unsigned int slot, unsigned int number)
{
	return (union ibv_gid){
		.raw = { [10] = 0xff, 0xff, IN_LOOPBACKNET, VB_ADDRESS_NET, slot, number }
	};
}

union ibv_gid vb_port_address(vb_port_t port)
{
	union ibv_gid gid = vb_fabric_address(vb_port_slot(port), vb_port_number(port));

	if (vb_port_is_networked(port))
		memcpy(&gid, vb_address(), sizeof(gid));
	return gid;
}

/* The addresses do lie on lo, and Linux takes "lo:LABEL" for that wherever it takes a name. */
struct vb_netdev vb_port_netdev(vb_port_t port)
{
	const struct vb_interface *interface =
		vb_port_is_networked(port) ? vb_address_interface() : NULL;
	struct vb_netdev netdev = { "lo", VB_LOOPBACK_IFINDEX };

	if (interface) {
		memcpy(netdev.name, interface->name, sizeof(netdev.name));
		netdev.index = interface->index;
	} else if (vb_has_several_ports() && !vb_port_is_networked(port)) {
		snprintf(netdev.name, sizeof(netdev.name), "lo:%.5s%up%u",
			 vb_models[vb_settings()->model].name, vb_port_slot(port),
			 vb_port_number(port));
	}
	return netdev;
}

enum ibv_mtu vb_port_mtu(vb_port_t port)
{
	return vb_port_is_networked(port) ? IBV_MTU_256 + __builtin_ctz(vb_address_mtu() / 256)
					  : IBV_MTU_4096;
}

/* mlx5 calls an Ethernet port with no carrier disabled, too. */
static uint8_t physical_state(vb_port_t port)
{
	const struct vb_slot slot = vb_slot_of(port);
	const enum vb_cable_state cable = vb_slot_cable_state(&slot, port);

	if (cable == VB_CABLE_UP && !vb_slot_is_unplugged(&slot) && !fault_port_looks_down())
		return PHYSICAL_LINK_UP;
	return cable == VB_CABLE_ADMIN_DOWN || vb_port_is_ethernet(port) ? PHYSICAL_DISABLED
									 : PHYSICAL_POLLING;
}

void vb_port_constants(vb_port_t port, struct ibv_port_attr *attr)
{
	memset(attr, 0, sizeof(*attr));
	attr->max_mtu = IBV_MTU_4096;
	attr->active_mtu = vb_port_mtu(port);
	attr->gid_tbl_len = (int)vb_gid_table_length(port);
	attr->port_cap_flags = IBV_PORT_CM_SUP;
	attr->max_msg_sz = VB_MAX_MESSAGE;
	attr->pkey_tbl_len = VB_PKEY_TABLE_LENGTH;
	attr->active_width = WIDTH_4X;
	attr->active_speed = SPEED_HDR;
	if (vb_port_is_ethernet(port)) {
		attr->link_layer = IBV_LINK_LAYER_ETHERNET;
		attr->port_cap_flags |= IBV_PORT_IP_BASED_GIDS;
		attr->flags = IBV_QPF_GRH_REQUIRED;
	} else {
		attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
		attr->port_cap_flags |= IBV_PORT_CLIENT_REG_SUP;
		attr->lid = vb_port_lid(port);
		attr->sm_lid = SM_LID;
		attr->max_vl_num = 3; /* four lanes */
		attr->subnet_timeout = 18;
	}
}

void vb_query_port(vb_port_t port, struct ibv_port_attr *attr)
{
	uint64_t counters[VB_COUNTER_COUNT];

	vb_port_constants(port, attr);
	vb_counters_read(port, counters, NULL);
	attr->phys_state = physical_state(port);
	attr->state = attr->phys_state == PHYSICAL_LINK_UP ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
	attr->qkey_viol_cntr = vb_min(counters[VB_COUNT_QKEY_VIOLATIONS], UINT16_MAX);
}

static bool explain_down(vb_port_t port, struct vb_reason *why)
{
	const struct vb_slot slot = vb_slot_of(port);
	const struct vb_port_name name = vb_port_name(port);

	if (vb_slot_is_unplugged(&slot))
		vb_reason_set(why, "the adapter of %s is unplugged; see verbatim link", name.text);
	else if (vb_slot_cable_state(&slot, port) != VB_CABLE_UP)
		vb_reason_set(why, "the cable of %s is down; see verbatim link", name.text);
	else
		return false;
	return true;
}

bool vb_ports_explain_cut(vb_port_t a, vb_port_t b, struct vb_reason *why)
{
	return explain_down(a, why) || explain_down(b, why);
}
