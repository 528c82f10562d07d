// SPDX-License-Identifier: BSD-2-Clause
/* Adds the ports' interfaces to those that getifaddrs() lists. */
#include "sysfs/interfaces.h"

#include <linux/if_link.h>
#include <stdlib.h>

#include "util/preload/wrap.h"

/* Tells our entries from the machine's. Programs may read an ifa_data as this. */
static struct rtnl_link_stats mark;

WRAP(int, getifaddrs, (struct ifaddrs * *list))
{
	struct ifaddrs **end = list;

	if (next_getifaddrs()(list))
		return -1;
	while (*end)
		end = &(*end)->ifa_next;
	/* Asking the library fixes its settings, and a program may set them after this call. */
	if (getenv("VERBATIM_ADDRESS") || getenv("VERBATIM_DEVICES") || getenv("VERBATIM_PORTS"))
		*end = vb_sysfs_interfaces(*list, &mark);
	return 0;
}

WRAP(void, freeifaddrs, (struct ifaddrs * list))
{
	struct ifaddrs **ours = &list;

	while (*ours && (*ours)->ifa_data != &mark)
		ours = &(*ours)->ifa_next;
	free(*ours);
	*ours = NULL;
	next_freeifaddrs()(list);
}
