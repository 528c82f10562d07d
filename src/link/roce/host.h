/* SPDX-License-Identifier: BSD-2-Clause */
/* Inside the RoCE link. */
#ifndef VB_LINK_ROCE_HOST_H
#define VB_LINK_ROCE_HOST_H

#include "link/channel.h"
#include "link/fabric.h"
#include "link/roce/socket.h"

enum {
	WIRE_GSI_QPN = 1,
	OUTGOING_BYTES = 72 << 10,
};

/* Another host. All but the channel is under the channel's tx_lock. */
struct host {
	struct vb_channel channel;
	struct roce_flow flow;

	/* What goes out at the next flush. */
	struct train trains[MAX_TRAINS];
	unsigned int train_count;
	uint32_t used;

	uint8_t outgoing[];
};

struct roce_state {
	int sender;	    /* every member sends from a socket of its own */
	_Atomic int port;   /* the socket on ROCE_PORT, if we hold it; else -1 */
	_Atomic bool split; /* the kernel takes trains */
	struct host *datagrams;
};

extern struct roce_state roce;

static inline struct host *to_host(struct vb_channel *channel)
{
	return container_of(channel, struct host, channel);
}

static inline uint32_t own_gsi_qpn(void)
{
	return vb_fabric_member() << VB_BLOCK_BITS | VB_GSI_INDEX;
}

/* hosts.c */
int hosts_start(void);
void hosts_stop(void);
struct host *host_find(const struct in6_addr *address);
/* Finds or adds a host that spoke first. NULL if there are too many. */
struct host *host_admit(const struct in6_addr *address);

/* transmit.c */
extern const struct vb_channel_ops host_channel_ops, datagram_channel_ops;

/* receive.c. Returns whether a packet came that no poll of this program waits for. */
bool receive_train(const struct roce_flow *flow, const struct train *train);

/* holder.c */
int holder_start(void);
void holder_stop(bool forked);

/* steer.c */
/* A key of VB_CLAIM_ADDRESS for the port. Fabrics that are named may span several addresses. */
uint64_t port_claim_key(void);
/* The route to the next member that should have the packet. Start with *@turn at 0. */
bool steer(const struct vb_packet *packet, uint32_t *turn, struct vb_route *route);

#endif
