// SPDX-License-Identifier: BSD-2-Clause
/* What tells a cluster's hosts apart. */
#include "sysfs/identity.h"

#include <inttypes.h>
#include <string.h>

#include "device/hca/ip_address.h"
#include "sysfs/layout.h"
#include "util/hash.h"

static bool is_in_cluster(void)
{
	return !vb_cluster()->is_lone && !vb_cluster()->error;
}

const char *vb_host_own_name(void)
{
	return is_in_cluster() ? vb_host_name(vb_cluster()->host) : NULL;
}

const char *vb_host_resolve(const char *name, struct in_addr *address)
{
	const uint32_t host = is_in_cluster() ? vb_find_host(vb_topology(), name) : VB_NONE;
	const union ibv_gid gid = vb_host_address(host);

	if (host == VB_NONE)
		return NULL;
	memcpy(address, gid.raw + sizeof(gid) - sizeof(*address), sizeof(*address));
	return vb_host_name(host);
}

const char *vb_host_resolve_address(struct in_addr address)
{
	union ibv_gid gid = { .raw = { [10] = 0xff, 0xff } };
	uint32_t host;

	memcpy(gid.raw + sizeof(gid) - sizeof(address), &address, sizeof(address));
	host = is_in_cluster() ? vb_host_of_address(&gid) : VB_NONE;
	return host == VB_NONE ? NULL : vb_host_name(host);
}

/* As a random UUID in hexadecimal. It is the same in every process of one host of one topology. */
static void make_id(char digits[33], uint64_t kind)
{
	const uint64_t fabric = vb_topology()->head->digest;
	const uint64_t high = vb_hash_word(fabric + ((uint64_t)vb_cluster()->host << 8) + kind);

	sprintf(digits, "%016" PRIx64 "%016" PRIx64, high, vb_hash_word(high));
	digits[12] = '4';
	digits[16] = '8';
}

void describe_identity(struct walk *walk)
{
	const char *name = vb_host_own_name();
	char boot[33], machine[33];

	if (!name)
		return;
	make_id(boot, 0);
	make_id(machine, 1);
	walk_enter(walk, "proc/sys/kernel");
	add_file(walk, "hostname", "%s", name);
	add_file(walk, "random/boot_id", "%.8s-%.4s-%.4s-%.4s-%s", boot, boot + 8, boot + 12,
		 boot + 16, boot + 20);
	walk_enter(walk, "etc");
	add_file(walk, "hostname", "%s", name);
	add_file(walk, "machine-id", "%s", machine);
	walk_enter(walk, "var/lib/dbus");
	add_file(walk, "machine-id", "%s", machine);
}
