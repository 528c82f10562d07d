// SPDX-License-Identifier: BSD-2-Clause
/* Takes MADs to the members whose agents they are for, through the rings that those share. */
#include <stdlib.h>
#include <string.h>

#include "device/hca/numbers.h"
#include "fabric/fabric.h"
#include "link/link.h"
#include "mad/layer.h"
#include "util/clock.h"
#include "util/fork.h"

/* For room in a ring, as for any datagram. */
#define PATIENCE (500 * VB_MSEC)
#define RETRY_PAUSE VB_MSEC

static struct {
	struct vb_list outgoing;
	struct vb_lock lock; /* for the next alone. It comes after all others. */
	struct vb_list incoming;
} relay;

void relay_reset(void)
{
	vb_fork_disown(&relay, sizeof(relay));
	vb_list_init(&relay.outgoing);
	vb_list_init(&relay.incoming);
}

void relay_send(struct mad_packet *packet)
{
	packet->deadline = vb_now() + PATIENCE;
	vb_list_append(&relay.outgoing, &packet->link);
}

/* Returns false if it is to be tried again. It has been routed, and so crosses no cable. */
static bool write_packet(const struct mad_packet *packet, bool is_last)
{
	const struct vb_header header = { .service = VB_SERVICE_MAD,
					  .dest_port = VB_NO_PORT,
					  .src_port = VB_NO_PORT,
					  .length = sizeof(packet->payload) };
	struct vb_route route;
	void *room;

	if (vb_link_route(vb_gsi_qpn(packet->member), &route) || !vb_route_open(&route))
		return true;
	room = vb_channel_reserve(route.channel, header.length, false);
	if (room) {
		memcpy(room, &packet->payload, header.length);
		route.channel->ops->commit(route.channel, &header);
	}
	/* Agents are served by the service thread, which polling leaves asleep. */
	if (is_last || !room)
		route.channel->ops->flush(route.channel, true);
	vb_route_close(&route);
	return room;
}

void relay_flush(void)
{
	struct mad_packet *packet;

	vb_list_for_each_safe(packet, &relay.outgoing, link) {
		const bool is_last =
			packet->link.next == &relay.outgoing ||
			vb_list_first(&packet->link, struct mad_packet, link)->member !=
				packet->member;

		if (!write_packet(packet, is_last) && vb_now() < packet->deadline) {
			mad_set_timer(vb_now() + RETRY_PAUSE);
			return;
		}
		vb_list_remove(&packet->link);
		free(packet);
	}
}

bool relay_receive(const struct vb_packet *from)
{
	struct mad_packet *packet =
		from->header.length == sizeof(packet->payload) ? calloc(1, sizeof(*packet)) : NULL;

	if (!packet)
		return false;
	memcpy(&packet->payload, from->payload, sizeof(packet->payload));
	vb_lock(&relay.lock);
	vb_list_append(&relay.incoming, &packet->link);
	vb_unlock(&relay.lock);
	return true;
}

void relay_collect(void)
{
	struct vb_list taken = VB_LIST_INIT(taken);
	struct mad_packet *packet;

	vb_lock(&relay.lock);
	vb_list_splice(&taken, &relay.incoming);
	vb_unlock(&relay.lock);
	vb_list_for_each_safe(packet, &taken, link)
		mad_queue(packet);
}
