// SPDX-License-Identifier: BSD-2-Clause
/* Which member of the fabric a packet from another host is for. */
#include <endian.h>
#include <string.h>

#include "link/fabric.h"
#include "link/roce/host.h"
#include "link/roce/roce.h"
#include "link/shm/shm.h"

/* As much of the connection manager's messages as it takes to find their receiver. */
enum {
	MAD_BYTES = 256,
	MAD_ATTRIBUTE = 16,
	MAD_DATA = 24,
	ATTRIBUTE_REQ = 0x10,
	ATTRIBUTE_REJ = 0x12,
	ATTRIBUTE_SIDR_REQ = 0x17,
	ATTRIBUTE_SIDR_REP = 0x18,
	SERVICE_ID = MAD_DATA + 8,
	RECEIVER_ID = MAD_DATA + 4,
	SIDR_REQUEST_ID = MAD_DATA,
	BLOCK_BYTES = 2, /* at the start of an id */
};

enum subject {
	PORT,
	MANAGERS,
	SERVICE
};

#define LAST_TURN UINT32_MAX

static uint64_t key_of(enum subject subject, uint64_t service_id)
{
	const struct {
		struct in6_addr address;
		uint64_t subject, service_id;
	} name = { *vb_address(), subject, service_id };

	return vb_claim_key(&name, sizeof(name));
}

uint64_t port_claim_key(void)
{
	return key_of(PORT, 0);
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
	return vb_address() ? vb_claim(VB_CLAIM_ADDRESS, key_of(SERVICE, service_id)) : 0;
}

void vb_service_release(uint64_t service_id)
{
	if (vb_address())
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

/* Any manager can refuse a message. A requester that gives up early names none, so all hear it. */
static bool steer_message(const struct vb_packet *packet, uint32_t *turn, struct vb_route *route)
{
	uint32_t member = *turn, block;
	unsigned int attribute;

	if (packet->header.length != MAD_BYTES || packet->header.src_qpn != WIRE_GSI_QPN)
		return false;
	attribute = big_endian(packet->payload + MAD_ATTRIBUTE, 2);
	block = block_for_message(packet->payload, attribute);
	*turn = LAST_TURN;
	if (block && !shm_route(block, route))
		return true;
	do
		member = vb_group_next(VB_CLAIM_ADDRESS, key_of(MANAGERS, 0), member);
	while (member && shm_route(member, route));
	if (!block && attribute == ATTRIBUTE_REJ)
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
	if (unlikely(header->service == VB_SERVICE_XRC) && !vb_is_response(header) &&
	    !shm_route(header->srqn >> VB_BLOCK_BITS, route))
		return true;
	return !shm_route(header->dest_qpn >> VB_BLOCK_BITS, route);
}
