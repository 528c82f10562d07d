/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A channel carries packets to and from one other adapter. To send:
 *
 *     if (vb_route_open(route)) {
 *             payload = vb_channel_reserve(...); fill it; vb_channel_commit(...); ...
 *             vb_route_close(route);
 *     }
 *
 * Packets are sent under tx_lock and delivered under rx_lock. Whatever is looked up and used
 * under either can be freed after it was unlisted and vb_channels_quiesce() has returned.
 */
#ifndef VB_LINK_CHANNEL_H
#define VB_LINK_CHANNEL_H

#include "fabric/path.h"
#include "link/host_window.h"
#include "link/packet.h"
#include "util/lock.h"

enum {
	VB_MAX_CHANNELS = 4096,
	VB_MAX_BATCH = 16,
	VB_ORDER_BYTES = 2048
};

/* The order to look at the slots and cables anew. Any other is about faults. */
#define VB_ORDER_REVIEW "review"

struct vb_channel;
struct vb_loan;
struct vb_reason;

struct vb_channel_ops {
	/*
	 * Room for a payload, or NULL: vb_link_client::room follows when there may be some.
	 * An acknowledgement may use room that is kept for those. Reserving again discards.
	 */
	void *(*reserve)(struct vb_channel *channel, uint32_t length, bool acknowledgement);
	/* Sends what was reserved last. The header's length is the same. */
	void (*commit)(struct vb_channel *channel, const struct vb_header *header);
	/* Ends a burst. With @urgent the peer is woken even if it seems to be polling. */
	void (*flush)(struct vb_channel *channel, bool urgent);
	/* Whether the peer is known not to have read all that was sent when @queued was taken. */
	bool (*is_unread)(struct vb_channel *channel, uint32_t queued);
};

struct vb_traffic {
	_Atomic uint64_t packets, bytes;
};

/* What this process has sent on a channel, from one of its ports to one of the peer's. */
struct vb_port_pair {
	uint64_t ports; /* see vb_ends_ports() */
	uint32_t host;
	struct vb_traffic sent, cma, lost; /* the last is a part of the first */
	uint64_t counted[6];		   /* of those, by the fabric's counters */
	struct vb_port_pair *older;
};

/* A channel's memory lasts as long as the link, and serves another peer after its own has gone. */
struct vb_channel {
	const struct vb_channel_ops *ops;
	_Atomic uint32_t generation; /* changes under tx_lock when the peer goes */
	uint32_t member;	     /* of our fabric, or 0 for another host */
	_Atomic uint32_t host;	     /* that the member runs on */
	uint32_t max_payload; /* for connected packets, a multiple of every MTU; 0 for one MTU */
	uint32_t window;      /* bytes that may be left unacknowledged, a power of two; or 0 */
	_Atomic uint32_t dc_connections; /* that came by it: while there are any, a host keeps it */
	_Atomic bool lossless; /* a fault at either end clears it, for as long as the peer lasts */

	VB_CACHE_ALIGNED struct vb_lock tx_lock;
	void *reserved;
	uint32_t packet_bytes;	   /* up to max_payload, and like it: what suits the link now */
	uint32_t queued;	   /* packets, on a link that can tell when they are read */
	uint64_t full_since;	   /* for senders that drop rather than wait; 0 if it is not */
	struct vb_port_pair *pair; /* that was used last */
	void *tx_tap;		   /* what the taps keep for this channel */
	struct vb_passage passage; /* of the last packet, while the fabric is shaped */
	_Atomic(struct vb_port_pair *) pairs;

	VB_CACHE_ALIGNED struct vb_lock rx_lock;
	uint32_t in_transit; /* packets that were taken from the link, and have yet to arrive */
	void *rx_tap, *transit;

	VB_CACHE_ALIGNED struct vb_host_window shared; /* if it has a window */

	/* Under the rx_lock, by vb_port_index(), for any that a peer may name. */
	VB_CACHE_ALIGNED struct vb_traffic received[VB_PORT_INFINIBAND];
};

/* A channel, for as long as it leads to the same peer. A zeroed route leads nowhere. */
struct vb_route {
	struct vb_channel *channel;
	uint32_t generation;
};

/* How a link calls upward. */
struct vb_link_client {
	/* Up to VB_MAX_BATCH packets, in order, under the channel's rx_lock. */
	void (*deliver)(struct vb_channel *channel, const struct vb_packet *packets,
			unsigned int count);
	/*
	 * In its place, for a batch with timed packets and while any are in transit. It passes each
	 * to channel_deliver() when that is due, and with no @packets all, since their sender has
	 * gone.
	 */
	void (*transit)(struct vb_channel *channel, const struct vb_packet *packets,
			unsigned int count);
	/* Where a loan's bytes are, by its lender's published @table; or 0 if it is revoked. */
	uint64_t (*find_loan)(const void *table, const struct vb_loan *loan);
	/* A channel that refused a reservation has room again, or has lost its peer. */
	void (*room)(void);
	/* On the service thread, after the member's last packet. */
	void (*member_gone)(uint32_t member);
	/* While channels_tapped is set, these take the place of a commit and of a delivery. */
	void (*tap_send)(struct vb_channel *channel, const struct vb_header *header,
			 const void *payload);
	void (*tap_receive)(struct vb_channel *channel, const struct vb_packet *packet);
	/*
	 * Text from the verbatim command, which sends it as one message of VB_ORDER_BYTES. The
	 * reply leaves between these two, because the order's effect may end the program at once.
	 * The second shuts @socket down for writing when all is done.
	 */
	void (*accept_order)(const char *order, struct vb_reason *reply);
	void (*carry_out_order)(const char *order, int socket);
};

extern const struct vb_link_client *link_client;
extern _Atomic bool channels_tapped;
/* Set it, and the delivery of the next message or response clears it. A hint. */
extern _Atomic bool channels_await_message;

/* For links: lists a zeroed channel, which the link frees after channels_reset(). */
bool channel_register(struct vb_channel *channel);
/* Needs the tx_lock. */
void channel_set_member(struct vb_channel *channel, uint32_t member);
void channels_reset(void);
void channel_deliver(struct vb_channel *channel, const struct vb_packet *packets,
		     unsigned int count);

/* Waits out every thread that is sending or delivering now. */
void vb_channels_quiesce(void);
/* Whether some thread is sending or delivering now. */
bool vb_channels_busy(void);
/* Only what comes to ports that were named here reaches the fabric's counters. */
void vb_channels_use_port(vb_port_t port);
/* Adds the traffic since the last call to the fabric's counters. */
void vb_channels_count(void);

static inline struct vb_route vb_route_of(struct vb_channel *channel)
{
	return (struct vb_route){ channel, vb_load_acquire(&channel->generation) };
}

static inline bool vb_route_equal(const struct vb_route *a, const struct vb_route *b)
{
	return a->channel == b->channel && a->generation == b->generation;
}

static inline bool vb_route_alive(const struct vb_route *route)
{
	return route->channel && vb_load(&route->channel->generation) == route->generation;
}

/* Takes the channel's tx_lock. False if the route leads nowhere, or its peer has gone. */
static inline bool vb_route_open(const struct vb_route *route)
{
	if (unlikely(!route->channel))
		return false;
	vb_lock(&route->channel->tx_lock);
	if (likely(vb_route_alive(route)))
		return true;
	vb_unlock(&route->channel->tx_lock);
	return false;
}

static inline void *vb_channel_reserve(struct vb_channel *channel, uint32_t length,
				       bool acknowledgement)
{
	return channel->reserved = channel->ops->reserve(channel, length, acknowledgement);
}

static inline void vb_traffic_add(struct vb_traffic *traffic, uint64_t packets, uint64_t bytes)
{
	vb_bump(&traffic->packets, packets);
	vb_bump(&traffic->bytes, bytes);
}

/* Needs the tx_lock. */
struct vb_port_pair *channel_find_pair(struct vb_channel *channel, uint64_t ports);

static inline struct vb_port_pair *vb_channel_pair(struct vb_channel *channel, uint64_t ends)
{
	return likely(channel->pair->ports == vb_ends_ports(ends))
		       ? channel->pair
		       : channel_find_pair(channel, vb_ends_ports(ends));
}

static inline void vb_channel_count_sent(struct vb_channel *channel, uint64_t ends, uint32_t length)
{
	vb_traffic_add(&vb_channel_pair(channel, ends)->sent, 1, length);
}

/* The two ports of a packet that has come by @channel. */
static inline vb_port_t vb_source(const struct vb_channel *channel, const struct vb_header *header)
{
	return vb_port_at(vb_load(&channel->host), header->src_port);
}

static inline vb_port_t vb_destination(const struct vb_header *header)
{
	return vb_port_here(header->dest_port);
}

static inline void vb_channel_commit(struct vb_channel *channel, const struct vb_header *header)
{
	if (unlikely(vb_load(&channels_tapped)))
		link_client->tap_send(channel, header, channel->reserved);
	else
		channel->ops->commit(channel, header);
	vb_channel_count_sent(channel, header->ends, header->length);
}

static inline void vb_route_close(const struct vb_route *route)
{
	route->channel->ops->flush(route->channel, false);
	vb_unlock(&route->channel->tx_lock);
}

#endif
