/* SPDX-License-Identifier: BSD-2-Clause */
/* Packets that have come through the link, but that their cables have yet to bring. */
#ifndef VB_DEVICE_TRANSPORT_TRANSIT_H
#define VB_DEVICE_TRANSPORT_TRANSIT_H

#include "link/channel.h"

/* See vb_link_client. */
void transit_take(struct vb_channel *channel, const struct vb_packet *packets, unsigned int count);
/* Nothing else runs. A forked child only forgets them. */
void transit_reset(bool forked);

#endif
