// SPDX-License-Identifier: BSD-2-Clause
/* The IP addresses of ports and hosts. */
#include "device/hca/ip_address.h"
#include "device/hca/netdev.h"

#include <string.h>

#include "link/roce/address.h"

enum {
	LONE_NET = 2,
	HOSTS_NET = 3,
	NETS_PER_NUMBER = 100,
	IPV4_IN_GID = 12
};

static union ibv_gid loopback(unsigned int net, unsigned int rest)
{
	return (union ibv_gid){ .raw = {
					[10] = 0xff, 0xff, IN_LOOPBACKNET, net, rest >> 8, rest } };
}

union ibv_gid vb_fabric_address(unsigned int slot, unsigned int number)
{
	return loopback(LONE_NET, slot << 8 | number);
}

union ibv_gid vb_host_address(uint32_t host)
{
	return loopback(HOSTS_NET, host + 1);
}

union ibv_gid vb_port_address(vb_port_t port)
{
	union ibv_gid gid = vb_fabric_address(vb_port_slot(port), vb_port_number(port));

	if (!vb_cluster()->is_lone)
		return loopback(vb_port_number(port) * NETS_PER_NUMBER + vb_port_slot(port),
				vb_port_host(port) + 1);
	if (vb_port_is_networked(port))
		memcpy(&gid, vb_address(), sizeof(gid));
	return gid;
}

/* Its second byte, if it is one of loopback; or 0. */
static unsigned int net_of(const union ibv_gid *address)
{
	return vb_gid_is_ipv4(address) && address->raw[IPV4_IN_GID] == IN_LOOPBACKNET
		       ? address->raw[IPV4_IN_GID + 1]
		       : 0;
}

static uint32_t host_in(const union ibv_gid *address)
{
	const uint32_t host =
		(address->raw[IPV4_IN_GID + 2] << 8 | address->raw[IPV4_IN_GID + 3]) - 1U;

	return !vb_cluster()->is_lone && host < vb_topology()->head->hosts ? host : VB_NONE;
}

bool vb_address_is_for_ports(const union ibv_gid *address)
{
	const unsigned int net = net_of(address);

	if (vb_cluster()->is_lone)
		return net == LONE_NET;
	return net >= NETS_PER_NUMBER && net % NETS_PER_NUMBER < VB_MAX_ADAPTERS;
}

vb_port_t cluster_port_of_address(const union ibv_gid *address)
{
	const unsigned int net = net_of(address);
	vb_port_t port;

	if (host_in(address) == VB_NONE || !vb_address_is_for_ports(address))
		return VB_NO_PORT;
	port = vb_port_in(host_in(address), net % NETS_PER_NUMBER, net / NETS_PER_NUMBER,
			  vb_cluster()->ethernet);
	return vb_port_end(port) == VB_NONE ? VB_NO_PORT : port;
}

uint32_t vb_host_of_address(const union ibv_gid *address)
{
	return net_of(address) == HOSTS_NET || cluster_port_of_address(address) != VB_NO_PORT
		       ? host_in(address)
		       : VB_NONE;
}

/* The addresses do lie on lo, and Linux takes "lo:LABEL" for that wherever it takes a name. */
struct vb_netdev vb_port_netdev(vb_port_t port)
{
	const struct vb_interface *interface =
		vb_port_is_networked(port) ? vb_address_interface() : NULL;
	const struct vb_tied_netdev *tied = vb_tied_netdev(port);
	struct vb_netdev netdev = { "lo", VB_LOOPBACK_IFINDEX };

	if (tied) {
		memcpy(netdev.name, tied->name, sizeof(netdev.name));
		netdev.index = tied->index;
	} else if (interface) {
		memcpy(netdev.name, interface->name, sizeof(netdev.name));
		netdev.index = interface->index;
	} else if (vb_next_port(vb_first_port()) != VB_NO_PORT && !vb_port_is_networked(port)) {
		const struct vb_port_name adapter = vb_adapter_name(port, vb_settings()->model);
		const size_t length = strlen(adapter.text), room = IF_NAMESIZE - sizeof("lo:p1");

		/* Long names differ at their ends. */
		snprintf(netdev.name, sizeof(netdev.name), "lo:%.10sp%c",
			 adapter.text + length - vb_min(length, room), '0' + vb_port_number(port));
	}
	return netdev;
}
