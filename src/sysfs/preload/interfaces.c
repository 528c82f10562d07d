// SPDX-License-Identifier: BSD-2-Clause
/*
 * The port's interface, for getifaddrs(). A card's is never loopback, so programs such as libfabric
 * pass over loopback when they look for it. So an --address that lies on loopback is listed
 * once more, without that flag.
 */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

union ip_address {
	struct sockaddr generic;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

static int (*next_getifaddrs)(struct ifaddrs **list);
static union ip_address address, netmask;

/* glibc's list is one allocation, so freeifaddrs() leaves an entry at its end alone. */
static struct ifaddrs port_entry = {
	.ifa_name = "lo",
	.ifa_flags = IFF_UP | IFF_RUNNING,
	.ifa_addr = &address.generic,
	.ifa_netmask = &netmask.generic,
};

static void prepare(void)
{
	/* Not through vb_settings(): a program may list its interfaces before it sets options. */
	const char *text = getenv("VERBATIM_ADDRESS");

	next_getifaddrs = dlsym(RTLD_NEXT, "getifaddrs");
	if (!text)
		return;
	if (inet_pton(AF_INET, text, &address.in.sin_addr) == 1) {
		address.in.sin_family = netmask.in.sin_family = AF_INET;
		netmask.in.sin_addr.s_addr = htonl(IN_CLASSA_NET);
	} else if (inet_pton(AF_INET6, text, &address.in6.sin6_addr) == 1) {
		address.in6.sin6_family = netmask.in6.sin6_family = AF_INET6;
		inet_pton(AF_INET6, "ffff:ffff:ffff:ffff::", &netmask.in6.sin6_addr);
	}
}

static bool has_the_address(const struct ifaddrs *entry)
{
	const union ip_address *its = (const void *)entry->ifa_addr;

	if (!its || its->generic.sa_family != address.generic.sa_family)
		return false;
	if (its->generic.sa_family == AF_INET)
		return its->in.sin_addr.s_addr == address.in.sin_addr.s_addr;
	return IN6_ARE_ADDR_EQUAL(&its->in6.sin6_addr, &address.in6.sin6_addr);
}

int getifaddrs(struct ifaddrs **list)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, prepare);
	if (next_getifaddrs(list))
		return -1;
	if (!address.generic.sa_family)
		return 0;

	bool on_loopback = address.generic.sa_family == AF_INET &&
			   ntohl(address.in.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	struct ifaddrs *last = NULL;

	for (struct ifaddrs *at = *list; at; last = at, at = at->ifa_next) {
		if (!has_the_address(at))
			continue;
		if (!(at->ifa_flags & IFF_LOOPBACK))
			return 0;
		on_loopback = true;
	}
	if (last && on_loopback)
		last->ifa_next = &port_entry;
	return 0;
}
