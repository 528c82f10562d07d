// SPDX-License-Identifier: BSD-2-Clause
/*
 * The ports' interfaces, for getifaddrs(). A card's is never loopback, so programs such as
 * libfabric pass over loopback when they look for it. So a port's address that lies there is listed
 * once more, without that flag.
 */
#include "sysfs/interfaces.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "device/hca/gid_table.h"
#include "sysfs/identity.h"

union ip_address {
	struct sockaddr generic;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

struct interface {
	struct ifaddrs entry;
	union ip_address address, netmask;
	struct vb_netdev netdev;
};

static void set_address(struct interface *interface, const union ibv_gid *gid)
{
	union ip_address *address = &interface->address, *netmask = &interface->netmask;

	if (vb_gid_is_ipv4(gid)) {
		address->in.sin_family = netmask->in.sin_family = AF_INET;
		memcpy(&address->in.sin_addr, gid->raw + 12, sizeof(address->in.sin_addr));
		netmask->in.sin_addr.s_addr = htonl(IN_CLASSA_NET);
	} else {
		address->in6.sin6_family = netmask->in6.sin6_family = AF_INET6;
		memcpy(&address->in6.sin6_addr, gid, sizeof(*gid));
		memset(&netmask->in6.sin6_addr, 0xff, sizeof(*gid) / 2);
	}
}

static bool has_address(const struct ifaddrs *entry, const union ip_address *address)
{
	const union ip_address *its = (const void *)entry->ifa_addr;

	if (!its || its->generic.sa_family != address->generic.sa_family)
		return false;
	if (its->generic.sa_family == AF_INET)
		return its->in.sin_addr.s_addr == address->in.sin_addr.s_addr;
	return IN6_ARE_ADDR_EQUAL(&its->in6.sin6_addr, &address->in6.sin6_addr);
}

static bool lies_on_loopback(const struct ifaddrs *list, const union ip_address *address)
{
	for (; list; list = list->ifa_next)
		if (has_address(list, address))
			return list->ifa_flags & IFF_LOOPBACK;
	return address->generic.sa_family == AF_INET &&
	       ntohl(address->in.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static void fill(struct interface *interface, const union ibv_gid *address, bool running,
		 void *mark)
{
	set_address(interface, address);
	interface->entry = (struct ifaddrs){
		.ifa_name = interface->netdev.name,
		.ifa_flags = IFF_UP | (running ? IFF_RUNNING : 0),
		.ifa_addr = &interface->address.generic,
		.ifa_netmask = &interface->netmask.generic,
		.ifa_data = mark,
	};
}

static bool describe(struct interface *interface, vb_port_t port, void *mark)
{
	const struct vb_slot slot = vb_slot_of(port);
	const enum vb_cable_state cable = vb_slot_cable_state(&slot, port);
	const union ibv_gid address = vb_port_address(port);

	if (vb_slot_is_unplugged(&slot) || cable == VB_CABLE_ADMIN_DOWN)
		return false;
	/* Finding the interface of the --address would come back here. */
	*interface = (struct interface){ .netdev = vb_port_is_networked(port)
							   ? (struct vb_netdev){ .name = "lo" }
							   : vb_port_netdev(port) };
	fill(interface, &address, cable == VB_CABLE_UP, mark);
	return true;
}

static struct ifaddrs *default_interface(void *mark)
{
	const union ibv_gid address = vb_fabric_address(0, 1);
	struct interface *interface = calloc(1, sizeof(*interface));

	if (!interface)
		return NULL;
	interface->netdev = (struct vb_netdev){ .name = "lo" };
	fill(interface, &address, true, mark);
	return &interface->entry;
}

/* It is no port's, so it keeps the flag by which programs pass over it. */
static void describe_host(struct interface *interface, void *mark)
{
	const union ibv_gid address = vb_host_address(vb_cluster()->host);

	*interface = (struct interface){ .netdev.name = "lo" };
	fill(interface, &address, true, mark);
	interface->entry.ifa_flags |= IFF_LOOPBACK;
}

static struct ifaddrs *configured_interfaces(const struct ifaddrs *list, void *mark)
{
	struct interface *all = calloc(vb_cluster()->slots * VB_MAX_PORTS + 1, sizeof(*all));
	size_t count = 0;

	if (!all)
		return NULL;
	vb_for_each_port(port, vb_cluster()->host)
		count += describe(&all[count], port, mark) &&
			 lies_on_loopback(list, &all[count].address);
	if (vb_host_own_name())
		describe_host(&all[count++], mark);
	for (size_t i = 1; i < count; i++)
		all[i - 1].entry.ifa_next = &all[i].entry;
	if (count)
		return &all->entry;
	free(all);
	return NULL;
}

struct ifaddrs *vb_sysfs_interfaces(const struct ifaddrs *list, void *mark)
{
	/* Reading the settings fixes them, and a program may set them after this call. */
	if (getenv("VERBATIM_ADDRESS") || getenv("VERBATIM_DEVICES") || getenv("VERBATIM_PORTS") ||
	    may_be_in_cluster())
		return configured_interfaces(list, mark);
	return default_interface(mark);
}
