/* SPDX-License-Identifier: BSD-2-Clause */
/* The link to other hosts: RoCE v2 over UDP sockets. It exists only under --address. */
#ifndef VB_LINK_ROCE_ROCE_H
#define VB_LINK_ROCE_ROCE_H

#include "link/channel.h"
#include "link/roce/address.h"

/* For link.c: see link/link.h. A start that fails has said why. */
int roce_start(void);
void roce_stop(bool forked);
bool roce_poll(void);
void roce_drain(void);
void roce_want_wakeups(bool wanted);
void roce_before_sleep(void);
void roce_add_block(uint32_t block);
/* Takes packets of VB_SERVICE_RELAY, under the rx_lock of the channel that brought them. */
void roce_take_relayed(struct vb_channel *from, const struct vb_packet *relayed,
		       unsigned int count);

/* The route for connected packets to a host. Returns 0 or -ENOMEM. */
int roce_route(const struct in6_addr *address, struct vb_route *route);
/* The route for all datagrams, each of which goes where its GRH says. */
struct vb_route roce_datagram_route(void);
/* Where a channel of member 0 leads. All zeros for that of datagrams. */
const struct in6_addr *roce_channel_host(const struct vb_channel *channel);

/*
 * For connection managers. Other hosts know one QP 1, and the link picks the member for each of
 * their messages: a request goes to whoever claimed its service, anything else to the owner of
 * the block in the top 16 bits of the receiver's communication id, and what nobody owns to a
 * member that has joined the managers. Without --address these do nothing.
 */
int vb_managers_join(void);
void vb_managers_leave(void);
int vb_service_claim(uint64_t service_id);
void vb_service_release(uint64_t service_id);

#endif
