/* SPDX-License-Identifier: BSD-2-Clause */
/* Socket addresses of the three families that an id takes: IPv4, IPv6 and AF_IB. */
#ifndef VB_CM_ADDRESS_H
#define VB_CM_ADDRESS_H

#include <infiniband/verbs.h>
#include <netinet/in.h>

#include <infiniband/ib.h>

#include "util/compiler.h"

/* An IPv4 address is the end of its GID. */
enum {
	CM_IPV4_OFFSET = 12
};

union cm_address {
	sa_family_t family;
	struct sockaddr generic;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
	struct sockaddr_ib ib;
};

struct cm_address_text {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

/* 0 for NULL, and for any other family. */
socklen_t vb_cm_address_length(const struct sockaddr *address);
/* Copies a program's address, or explains why it is none. @what names the argument. */
int vb_cm_address_copy(union cm_address *to, const struct sockaddr *from, const char *what);
/* For explanations. */
struct cm_address_text vb_cm_address_text(const union cm_address *address);

static inline uint16_t cm_address_port(const union cm_address *address)
{
	switch (address->family) {
	case AF_INET:
		return be16toh(address->in.sin_port);
	case AF_INET6:
		return be16toh(address->in6.sin6_port);
	case AF_IB:
		return (uint16_t)be64toh(address->ib.sib_sid);
	default:
		return 0;
	}
}

static inline void cm_address_set_port(union cm_address *address, uint16_t port)
{
	if (address->family == AF_INET)
		address->in.sin_port = htobe16(port);
	else if (address->family == AF_INET6)
		address->in6.sin6_port = htobe16(port);
	else
		address->ib.sib_sid = htobe64(be64toh(address->ib.sib_sid) >> 16 << 16 | port);
}

/* The address without its port, as 16 bytes. IPv4 is mapped into IPv6, as RoCE v2 does it. */
static inline union ibv_gid cm_address_gid(const union cm_address *address)
{
	union ibv_gid gid = {};

	if (address->family == AF_INET) {
		gid.raw[10] = gid.raw[11] = 0xff;
		memcpy(gid.raw + CM_IPV4_OFFSET, &address->in.sin_addr, sizeof(struct in_addr));
	} else if (address->family == AF_INET6) {
		memcpy(gid.raw, &address->in6.sin6_addr, sizeof(gid));
	} else if (address->family == AF_IB) {
		memcpy(gid.raw, &address->ib.sib_addr, sizeof(gid));
	}
	return gid;
}

/* Keeps the family and the port. */
static inline void cm_address_set_host(union cm_address *address, const union ibv_gid *gid)
{
	if (address->family == AF_INET)
		memcpy(&address->in.sin_addr, gid->raw + CM_IPV4_OFFSET, sizeof(struct in_addr));
	else if (address->family == AF_INET6)
		memcpy(&address->in6.sin6_addr, gid->raw, sizeof(*gid));
	else
		memcpy(&address->ib.sib_addr, gid->raw, sizeof(*gid));
}

bool cm_address_is_wildcard(const union cm_address *address);
bool cm_address_is_loopback(const union cm_address *address);
bool cm_address_is_multicast(const union cm_address *address);

#endif
