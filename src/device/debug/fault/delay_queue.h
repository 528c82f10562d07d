/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A delay queue stands for the network on one side of a channel: it holds the packets that are
 * late. An outbound queue needs the channel's tx_lock, and an inbound one its rx_lock.
 */
#ifndef VB_DEVICE_DEBUG_FAULT_DELAY_QUEUE_H
#define VB_DEVICE_DEBUG_FAULT_DELAY_QUEUE_H

#include "device/debug/fault/fault.h"

/* What becomes of a packet that is not lost. Times are in ns. */
struct fate {
	bool duplicated, overtaken;
	uint64_t delay;
	uint64_t patience; /* how long it waits to be overtaken */
};

/* An outbound packet's payload is the channel's reservation. */
void delay_queue_pass(struct vb_channel *channel, enum vb_fault_direction direction,
		      const struct vb_packet *packet, const struct fate *fate);

/* Sends what the outbound queues hold, due or not. Needs no lock. */
void delay_queues_flush(void);
/* Nothing else runs. A forked child only forgets them. */
void delay_queues_reset(bool forked);

#endif
