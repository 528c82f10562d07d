// SPDX-License-Identifier: BSD-2-Clause
/* Multicast groups by address. Each group's GID and LID follow from its address alone. */
#include <errno.h>

#include "cm/id.h"
#include "cm/service.h"
#include "device/hca/adapter.h"
#include "device/hca/gid_table.h"
#include "fabric/fabric.h"
#include "util/hash.h"
#include "util/random.h"

enum {
	FIRST_MLID = 0xc000,
	MLIDS = 0x3fff,
	MULTICAST_QPN = 0xffffff,
	MULTICAST_HOP_LIMIT = 1,
};

/* Link-local and transient, with @signature and the default P_Key (RFC 4391, section 4). */
static union ibv_gid ib_group(uint16_t signature, const uint8_t *tail, size_t length)
{
	union ibv_gid gid = { .raw = { 0xff, 0x12, signature >> 8, signature & 0xff, 0xff, 0xff } };

	memcpy(gid.raw + sizeof(gid) - length, tail, length);
	return gid;
}

static union ibv_gid ib_mgid(const struct vb_cm_id *id, const union cm_address *group)
{
	enum {
		IPV4 = 0x4000,
		IPV6 = 0x6000,
		ASSIGNED = 0xa000,
		IPOIB = 0x1b,
		RDMA_CM = 0x01
	};
	uint16_t user = id->ps == RDMA_PS_UDP ? RDMA_CM : IPOIB;
	union ibv_gid given = cm_address_gid(group);

	/* A wildcard asks for a new group, whose GID the others then name as an IPv6 address. */
	if (cm_address_is_wildcard(group)) {
		uint64_t unique = vb_random();

		return ib_group(ASSIGNED | IPOIB, (const uint8_t *)&unique, sizeof(unique));
	}
	if (group->family == AF_IB ||
	    (given.raw[0] == 0xff && (given.raw[2] << 8 | given.raw[3]) == (ASSIGNED | IPOIB)))
		return given;
	if (!vb_gid_is_ipv4(&given))
		return ib_group(IPV6 | user, given.raw + 6, 10);
	given.raw[12] &= 0x0f;
	return ib_group(IPV4 | user, given.raw + 12, 4);
}

int vb_cm_join(struct vb_cm_id *id, const struct sockaddr *address, struct vb_cm_event *event)
{
	CM_LOCKED();
	struct ibv_sa_path_rec path;
	union cm_address group;
	int error = vb_cm_address_copy(&group, address, "the group's address");

	if (error)
		return error;
	if (id->qp_type != IBV_QPT_UD)
		return vb_refuse(EINVAL,
				 "only an id of type UD, as of RDMA_PS_UDP, can join a group");
	if (!id->adapter || (id->state != ID_BOUND && id->state != ID_ADDR_RESOLVED))
		return id_refuse_state(id, ID_WITH_DEVICE);
	/* InfiniBand makes a group of any IP address, where Ethernet needs a multicast one. */
	if (!cm_address_is_multicast(&group) &&
	    (id->adapter->ethernet || (group.family == AF_IB && !cm_address_is_wildcard(&group))))
		return vb_refuse(EINVAL, "%s is not a multicast address",
				 vb_cm_address_text(&group).text);

	union ibv_gid mgid = id->adapter->ethernet ? cm_address_gid(&group) : ib_mgid(id, &group);
	union ibv_gid sgid = id->path.sgid;

	if (id->adapter->ethernet && vb_gid_is_ipv4(&sgid) != vb_gid_is_ipv4(&mgid))
		sgid = route_local_gid(id->port, &group);
	route_make_path(id->port, &sgid, &mgid, &path);
	if (!id->adapter->ethernet) {
		path.dlid = htobe16(FIRST_MLID + vb_hash_bytes(&mgid, sizeof(mgid)) % MLIDS);
		path.hop_limit = MULTICAST_HOP_LIMIT;
	}
	path.traffic_class = id->tos;
	*event = (struct vb_cm_event){ .type = RDMA_CM_EVENT_MULTICAST_JOIN,
				       .param = { .qp_num = MULTICAST_QPN, .qkey = id_qkey(id) },
				       .has_ah_attr = true };
	route_path_to_ah_attr(id->port, &path, &event->ah_attr);
	return 0;
}
