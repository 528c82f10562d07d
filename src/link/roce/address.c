// SPDX-License-Identifier: BSD-2-Clause
/* The address that --address names, and its interface. */
#include "link/roce/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "link/roce/socket.h"
#include "util/descriptor.h"
#include "util/settings.h"

enum {
	MIN_PAYLOAD = 256,
	/* What Linux allows for: IPv6, UDP, BTH, XRCETH, AtomicETH and ICRC. */
	HEADROOM = 96
};

static struct in6_addr address;
static struct vb_interface interface;

static void parse_address(void)
{
	const char *text = vb_settings()->address;
	union roce_endpoint endpoint = { .in.sin_family = AF_INET };

	if (inet_pton(AF_INET, text, &endpoint.in.sin_addr) == 1)
		address = endpoint_address(&endpoint);
	else
		inet_pton(AF_INET6, text, &address);
}

const struct in6_addr *vb_address(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!vb_settings()->address)
		return NULL;
	pthread_once(&once, parse_address);
	return &address;
}

/* A loopback interface answers to the whole of each IPv4 subnet that it has. */
static bool has_address(const struct ifaddrs *entry, bool or_subnet)
{
	const struct sockaddr_in *in = (const void *)entry->ifa_addr;
	const struct sockaddr_in6 *in6 = (const void *)entry->ifa_addr;
	const struct sockaddr_in *mask = (const void *)entry->ifa_netmask;
	in_addr_t compared = INADDR_BROADCAST;

	if (!in || in->sin_family != (roce_is_ipv4(&address) ? AF_INET : AF_INET6))
		return false;
	if (in->sin_family == AF_INET6)
		return IN6_ARE_ADDR_EQUAL(&in6->sin6_addr, &address);
	if (or_subnet && mask && (entry->ifa_flags & IFF_LOOPBACK))
		compared = mask->sin_addr.s_addr;
	return !((in->sin_addr.s_addr ^ address.s6_addr32[3]) & compared);
}

static void describe(const struct ifaddrs *entry)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { 0 };

	snprintf(interface.name, sizeof(interface.name), "%s", entry->ifa_name);
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", entry->ifa_name);
	interface.index = if_nametoindex(entry->ifa_name);
	/* From the kernel: the preloaded getifaddrs() lists our address without this flag. */
	if (!ioctl(fd, SIOCGIFFLAGS, &request))
		interface.loopback = request.ifr_flags & IFF_LOOPBACK;
	if (!ioctl(fd, SIOCGIFMTU, &request))
		interface.mtu = request.ifr_mtu;
	vb_fd_close(&fd);
}

static void find_interface(void)
{
	struct ifaddrs *list;

	if (getifaddrs(&list))
		return;
	for (int or_subnet = 0; or_subnet < 2; or_subnet++)
		for (const struct ifaddrs *at = list; at && !interface.index; at = at->ifa_next)
			if (has_address(at, or_subnet))
				describe(at);
	freeifaddrs(list);
}

const struct vb_interface *vb_address_interface(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (!vb_address())
		return NULL;
	pthread_once(&once, find_interface);
	return interface.index ? &interface : NULL;
}

unsigned int vb_address_mtu(void)
{
	unsigned int payload = ROCE_MAX_PAYLOAD;

	if (vb_address_interface())
		while (payload > MIN_PAYLOAD && payload + HEADROOM > interface.mtu)
			payload /= 2;
	return payload;
}

struct vb_address_text vb_address_text(const struct in6_addr *host)
{
	struct vb_address_text result;

	if (roce_is_ipv4(host))
		inet_ntop(AF_INET, &host->s6_addr32[3], result.text, sizeof(result.text));
	else
		inet_ntop(AF_INET6, host, result.text, sizeof(result.text));
	return result;
}
