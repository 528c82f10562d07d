/* SPDX-License-Identifier: BSD-2-Clause */
/* A port's P_Key table. On Ethernet it has only the default key. */
#ifndef VB_DEVICE_HCA_PKEY_H
#define VB_DEVICE_HCA_PKEY_H

#include "fabric/subnet.h"

static inline unsigned int vb_pkey_table_length(vb_port_t port)
{
	return vb_port_is_ethernet(port) ? 1 : VB_PKEYS;
}

/* An entry that is not in use has 0. */
uint16_t vb_port_pkey(vb_port_t port, unsigned int index);
/* The first entry that has it, or -ENOENT. */
int vb_port_find_pkey(vb_port_t port, uint16_t pkey);

/* The same as the first, for members. */
static inline uint16_t port_pkey(vb_port_t port, unsigned int index)
{
	return likely(!(conditions_version() & VB_KEYED)) ? vb_default_pkey_at(index)
							  : vb_port_pkey(port, index);
}

/* They name the same valid partition, and one at least is a full member (IBA 10.9.3). */
static inline bool vb_pkeys_match(uint16_t a, uint16_t b)
{
	const uint16_t partition = a & ~VB_PKEY_FULL_MEMBER;

	return partition && partition == (b & ~VB_PKEY_FULL_MEMBER) &&
	       ((a | b) & VB_PKEY_FULL_MEMBER);
}

#endif
