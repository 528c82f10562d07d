/* SPDX-License-Identifier: BSD-2-Clause */
/* The address that --address names, and its interface. None of this needs a started device. */
#ifndef VB_LINK_ROCE_ADDRESS_H
#define VB_LINK_ROCE_ADDRESS_H

#include <net/if.h>
#include <netinet/in.h>

#include "util/explain.h"

struct vb_interface {
	char name[IF_NAMESIZE];
	unsigned int index, mtu;
	bool loopback;
};

struct vb_address_text {
	char text[INET6_ADDRSTRLEN];
};

/* As in a GID, with IPv4 mapped into IPv6. NULL without --address. */
const struct in6_addr *vb_address(void);

/* As it was at the first call. NULL without --address, or if no interface has the address. */
const struct vb_interface *vb_address_interface(void);

/* The largest payload that fits the interface: 256 to 4096 bytes. */
unsigned int vb_address_mtu(void);

/* As a user would type it. */
struct vb_address_text vb_address_text(const struct in6_addr *address);

/*
 * Whether a process could use the address now. Returns the size that its socket's buffer would
 * have, or negative errno and the mend. It joins the fabric for a moment: start no device
 * meanwhile.
 */
int vb_address_check(struct vb_reason *why);

#endif
