/* SPDX-License-Identifier: BSD-2-Clause */
/* Under --netdev a port has the name, the MAC address and the MTU of an interface, which carries
 * nothing. */
#ifndef VB_DEVICE_HCA_NETDEV_H
#define VB_DEVICE_HCA_NETDEV_H

#include <net/if.h>

#include "fabric/port_id.h"
#include "util/barrier.h"

/* As it was at the first call, but for the MTU. */
struct vb_tied_netdev {
	char name[IF_NAMESIZE];
	unsigned int index;
	uint8_t mac[6];
	_Atomic uint32_t mtu;
};

/* NULL, or one line on an interface that does not serve. */
const char *vb_netdevs_error(void);
/* NULL if the port has none. */
const struct vb_tied_netdev *vb_tied_netdev(vb_port_t port);
/* Reads the MTU again. Programs set it before they start their queues. */
void netdev_review(vb_port_t port);
/* The longest frame of one of our ports. */
uint32_t vb_port_frame_bytes(vb_port_t port);

#endif
