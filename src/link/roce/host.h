/* SPDX-License-Identifier: BSD-2-Clause */
/* Inside the RoCE link. */
#ifndef VB_LINK_ROCE_HOST_H
#define VB_LINK_ROCE_HOST_H

#include "fabric/fabric.h"
#include "link/channel.h"
#include "link/roce/socket.h"
#include "util/hash_table.h"

enum {
	WIRE_GSI_QPN = 1,
	OUTGOING_BYTES = 72 << 10,
};

/* Another host. */
struct host {
	struct vb_channel channel;
	struct roce_flow flow;

	/* Under the lock of the table. */
	struct vb_hash_entry entry;
	struct vb_list link;
	uint64_t heard_at; /* 0 once we have called it */

	/* Under the channel's tx_lock: what goes out at the next flush. */
	struct gso_batch gso_batches[MAX_GSO_BATCHES];
	unsigned int gso_count;
	uint32_t used;
	uint32_t block; /* that the last GSO batch is for */

	uint8_t outgoing[];
};

struct roce_state {
	int sender, port;   /* our sockets: one on any port, and one on ROCE_PORT */
	_Atomic bool split; /* the kernel takes GSO batches */
	bool loopback;	    /* all other hosts are on this machine */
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

static inline bool is_xrc_request(const struct vb_header *header)
{
	return header->service == VB_SERVICE_XRC && !vb_is_response(header);
}

/* The block of numbers whose owner a connected packet is for. */
static inline uint32_t destination_block(const struct vb_header *header)
{
	return (unlikely(is_xrc_request(header)) ? header->srqn : header->dest_qpn) >>
	       VB_BLOCK_BITS;
}

/* hosts.c */
int hosts_start(void);
void hosts_stop(void);
/* NULL if it is unknown and must not be new, or if there are too many. */
struct host *host_of_sender(const struct in6_addr *address, bool may_be_new);

/* transmit.c */
extern const struct vb_channel_ops host_channel_ops, datagram_channel_ops;

/* receive.c. Returns whether a packet came that no poll of this program waits for. */
bool receive_gso_batch(const struct roce_flow *flow, const struct gso_batch *gso);

/* port.c. A start that fails has said why. */
int port_start(void);
void port_stop(bool forked);
/* Returns whether it was one. */
bool port_take_roll_call(const struct roce_flow *flow, const struct gso_batch *gso);
/* Has the service thread check our steering, now and a few times more. */
void port_check_soon(void);
/* The same, unless it is at it already: for a packet that went to another member. */
void port_suspect_steering(void);

/* steer.c */
/* A key of VB_CLAIM_ADDRESS, which shows that a socket on the port is a member's. */
uint64_t socket_claim_key(uint64_t inode);
/* The route to the next member that should have the packet. Start with *@turn at 0. */
bool steer(const struct vb_packet *packet, uint32_t *turn, struct vb_route *route);

#endif
