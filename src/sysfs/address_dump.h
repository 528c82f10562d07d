/* SPDX-License-Identifier: BSD-2-Clause */
/* The ports' addresses, for "ip address". */
#ifndef VB_SYSFS_ADDRESS_DUMP_H
#define VB_SYSFS_ADDRESS_DUMP_H

#include <stddef.h>

/*
 * @datagram is what rtnetlink has sent. If it begins a dump of IPv4 addresses, puts the ports' in
 * front, as far as @room allows. Returns the new length.
 */
size_t vb_sysfs_add_addresses(void *datagram, size_t length, size_t room);

#endif
