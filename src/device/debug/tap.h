/* SPDX-License-Identifier: BSD-2-Clause */
/* Where faults and captures get hold of packets, between the transport and the links. */
#ifndef VB_DEVICE_DEBUG_TAP_H
#define VB_DEVICE_DEBUG_TAP_H

#include "device/hca/hooks.h"
#include "link/channel.h"

/* See vb_link_client. */
void tap_send(struct vb_channel *channel, const struct vb_header *header, const void *payload);
void tap_receive(struct vb_channel *channel, const struct vb_packet *packet);

/* For an inbound packet that has passed the faults. Needs the channel's rx_lock. */
void tap_deliver(struct vb_channel *channel, const struct vb_packet *packet);

/* Gives up after a while: a process may exit from a signal handler, whatever it holds. */
bool tap_lock_on_the_way_out(struct vb_lock *lock);

#endif
