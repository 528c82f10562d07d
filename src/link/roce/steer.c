// SPDX-License-Identifier: BSD-2-Clause
/*
 * Which member of the fabric a packet from another host is for. The kernel has nearly always
 * chosen the same (steering.c), but this is the rule.
 */
#include <endian.h>
#include <string.h>

#include "fabric/fabric.h"
#include "link/roce/host.h"
#include "link/roce/roce.h"
#include "link/roce/steering.h"
#include "link/shm/shm.h"
#include "util/hash.h"

enum subject {
	SOCKET,
	MANAGERS,
	SERVICE
};

#define LAST_TURN UINT32_MAX

static uint64_t key_of(enum subject subject, uint64_t number)
{
	const struct {
		struct in6_addr address;
		uint64_t subject, number;
	} name = { *vb_address(), subject, number };

	return vb_hash_bytes(&name, sizeof(name));
}

uint64_t socket_claim_key(uint64_t inode)
{
	return key_of(SOCKET, inode);
}

int vb_managers_join(void)
{
	return vb_address() ? vb_group_join(VB_CLAIM_ADDRESS, key_of(MANAGERS, 0)) : 0;
}

void vb_managers_leave(void)
{
	if (vb_address())
		vb_release(VB_CLAIM_ADDRESS, key_of(MANAGERS, 0));
}

int vb_service_claim(uint64_t service_id)
{
	int err;

	if (!vb_address())
		return 0;
	err = vb_claim(VB_CLAIM_ADDRESS, key_of(SERVICE, service_id));
	if (!err)
		steering_add_service(service_id);
	return err;
}

void vb_service_release(uint64_t service_id)
{
	if (!vb_address())
		return;
	steering_remove_service(service_id);
	vb_release(VB_CLAIM_ADDRESS, key_of(SERVICE, service_id));
}

static uint64_t big_endian(const uint8_t *bytes, size_t length)
{
	uint64_t value = 0;

	while (length--)
		value = value << 8 | *bytes++;
	return value;
}

static uint32_t block_for_message(const uint8_t *mad, unsigned int attribute)
{
	if (attribute == ATTRIBUTE_REQ || attribute == ATTRIBUTE_SIDR_REQ)
		return vb_claim_owner(VB_CLAIM_ADDRESS,
				      key_of(SERVICE, big_endian(mad + SERVICE_ID, 8)));
	return big_endian(mad + (attribute == ATTRIBUTE_SIDR_REP ? SIDR_REQUEST_ID : RECEIVER_ID),
			  BLOCK_BYTES);
}

static bool we_manage(void)
{
	return vb_group_next(VB_CLAIM_ADDRESS, key_of(MANAGERS, 0), vb_fabric_member() - 1) ==
	       vb_fabric_member();
}

/* Any manager can refuse a message. A requester that gives up early names none, so all hear it. */
static bool steer_message(const struct vb_packet *packet, uint32_t *turn, struct vb_route *route)
{
	uint32_t member = *turn, block;
	unsigned int attribute;
	bool for_all;

	if (packet->header.length != MAD_BYTES || packet->header.src_qpn != WIRE_GSI_QPN)
		return false;
	attribute = big_endian(packet->payload + MAD_ATTRIBUTE, 2);
	block = block_for_message(packet->payload, attribute);
	*turn = LAST_TURN;
	if (block && !shm_route(block, route))
		return true;
	for_all = !block && attribute == ATTRIBUTE_REJ;
	/* Another may be stopped. */
	if (!for_all && we_manage())
		return !shm_route(vb_fabric_member(), route);
	do
		member = vb_group_next(VB_CLAIM_ADDRESS, key_of(MANAGERS, 0), member);
	while (member && shm_route(member, route));
	if (for_all)
		*turn = member;
	return member;
}

bool steer(const struct vb_packet *packet, uint32_t *turn, struct vb_route *route)
{
	const struct vb_header *header = &packet->header;

	if (*turn == LAST_TURN)
		return false;
	if (unlikely(header->service == VB_SERVICE_UD && header->dest_qpn == WIRE_GSI_QPN))
		return steer_message(packet, turn, route);
	*turn = LAST_TURN;
	/* An SRQ that nobody has is for the target's process to refuse. */
	return !shm_route(destination_block(header), route) ||
	       (is_xrc_request(header) && !shm_route(header->dest_qpn >> VB_BLOCK_BITS, route));
}
