// SPDX-License-Identifier: BSD-2-Clause
/* Socket addresses of the three families that an id takes. */
#include "cm/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>

#include "device/hca/gid_table.h"
#include "util/explain.h"

socklen_t vb_cm_address_length(const struct sockaddr *address)
{
	switch (address ? address->sa_family : AF_UNSPEC) {
	case AF_INET:
		return sizeof(struct sockaddr_in);
	case AF_INET6:
		return sizeof(struct sockaddr_in6);
	case AF_IB:
		return sizeof(struct sockaddr_ib);
	default:
		return 0;
	}
}

int vb_cm_address_copy(union cm_address *to, const struct sockaddr *from, const char *what)
{
	socklen_t length = vb_cm_address_length(from);

	memset(to, 0, sizeof(*to));
	if (!from)
		return vb_refuse(EINVAL, "%s is NULL", what);
	if (!length)
		return vb_refuse(EINVAL, "%s has family %d, not AF_INET, AF_INET6 or AF_IB", what,
				 from->sa_family);
	memcpy(to, from, length);
	return 0;
}

struct cm_address_text vb_cm_address_text(const union cm_address *address)
{
	union ibv_gid gid = cm_address_gid(address);
	bool ipv4 = address->family == AF_INET;
	struct cm_address_text result;
	char host[INET6_ADDRSTRLEN];

	inet_ntop(ipv4 ? AF_INET : AF_INET6, gid.raw + (ipv4 ? CM_IPV4_OFFSET : 0), host,
		  sizeof(host));
	snprintf(result.text, sizeof(result.text), ipv4 ? "%s:%u" : "[%s]:%u", host,
		 cm_address_port(address));
	return result;
}

bool cm_address_is_wildcard(const union cm_address *address)
{
	union ibv_gid gid = cm_address_gid(address);
	size_t start = vb_gid_is_ipv4(&gid) ? CM_IPV4_OFFSET : 0;

	return memcmp(gid.raw + start, &in6addr_any, sizeof(gid) - start) == 0;
}

bool cm_address_is_loopback(const union cm_address *address)
{
	union ibv_gid gid = cm_address_gid(address);

	if (vb_gid_is_ipv4(&gid))
		return gid.raw[CM_IPV4_OFFSET] == IN_LOOPBACKNET;
	return memcmp(gid.raw, &in6addr_loopback, sizeof(gid)) == 0;
}

bool cm_address_is_multicast(const union cm_address *address)
{
	union ibv_gid gid = cm_address_gid(address);

	if (vb_gid_is_ipv4(&gid))
		return gid.raw[CM_IPV4_OFFSET] >> 4 == 0xe;
	return gid.raw[0] == 0xff;
}
