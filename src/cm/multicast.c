// SPDX-License-Identifier: BSD-2-Clause
/*
 * Multicast groups by address. On InfiniBand a port joins them at its subnet administrator, once
 * for all the ids of its host that are members.
 */
#include <errno.h>
#include <infiniband/umad_sa_mcm.h>
#include <stdlib.h>
#include <string.h>

#include "cm/id.h"
#include "cm/route.h"
#include "cm/service.h"
#include "device/hca/pkey.h"
#include "fabric/fabric.h"
#include "mad/sa_client.h"
#include "mgmt/join.h"
#include "util/fork.h"
#include "util/hash_table.h"
#include "util/random.h"

#define WITH(name) UMAD_SA_MCM_COMP_MASK_##name

enum {
	MULTICAST_QPN = 0xffffff,
	MULTICAST_HOP_LIMIT = 1,
	TIMEOUT_MS = 3000, /* as in Linux */
};

struct vb_cm_membership {
	struct vb_cm_id *id; /* NULL once it has left, while its query is under way */
	struct vb_list link, joined_link;
	union cm_address address;
	void *context;

	struct vb_sa_query query;
	bool is_asking;
	struct vb_hash_entry by_key; /* while it has its part in the claim */
	uint64_t key;		     /* or else 0 */
	uint64_t stamp;		     /* of its port, when it asked */
};

static struct {
	struct vb_list joined;
	struct vb_hash_table by_key;
} memberships;

void memberships_reset(void)
{
	vb_fork_disown(&memberships, sizeof(memberships));
	vb_list_init(&memberships.joined);
}

static struct umad_sa_mcmember_record *record_of(struct vb_cm_membership *membership)
{
	return (struct umad_sa_mcmember_record *)membership->query.record;
}

/* Link-local and transient, with @signature and the P_Key (RFC 4391, section 4). */
static union ibv_gid ib_group(uint16_t signature, uint16_t pkey, const uint8_t *tail, size_t length)
{
	union ibv_gid gid = { .raw = { 0xff, 0x12, signature >> 8, signature & 0xff, pkey >> 8,
				       pkey & 0xff } };

	memcpy(gid.raw + sizeof(gid) - length, tail, length);
	return gid;
}

static union ibv_gid ib_mgid(const struct vb_cm_id *id, uint16_t pkey,
			     const union cm_address *group)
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

	/*
	 * A wildcard asks for a new group, whose GID the others then name as an IPv6 address. We
	 * choose for the built-in administrator, which must find our claim on that GID.
	 */
	if (cm_address_is_wildcard(group)) {
		uint64_t unique = vb_random();

		return vb_cluster()->external_sm
			       ? (union ibv_gid){ 0 }
			       : ib_group(ASSIGNED | IPOIB, pkey, (const uint8_t *)&unique,
					  sizeof(unique));
	}
	if (group->family == AF_IB ||
	    (given.raw[0] == 0xff && (given.raw[2] << 8 | given.raw[3]) == (ASSIGNED | IPOIB)))
		return given;
	if (!vb_gid_is_ipv4(&given))
		return ib_group(IPV6 | user, pkey, given.raw + 6, 10);
	given.raw[12] &= 0x0f;
	return ib_group(IPV4 | user, pkey, given.raw + 12, 4);
}

/* @path is NULL for an error. */
static void report(const struct vb_cm_membership *membership, int status,
		   struct ibv_sa_path_rec *path)
{
	struct vb_cm_id *id = membership->id;
	struct vb_cm_event event = { status ? RDMA_CM_EVENT_MULTICAST_ERROR
					    : RDMA_CM_EVENT_MULTICAST_JOIN,
				     status, .group = &membership->address,
				     .group_context = membership->context };

	if (!status) {
		event.param = (struct vb_cm_param){ .qp_num = MULTICAST_QPN, .qkey = id_qkey(id) };
		event.has_ah_attr = true;
		path->traffic_class = id->tos;
		route_path_to_ah_attr(id->port, path, &event.ah_attr);
	}
	id->handler(id->context, &event);
}

/* It changes with all that makes a subnet administrator forget the port's memberships. */
static uint64_t stamp_of(vb_port_t port)
{
	const struct vb_lids lids = vb_port_lids(port);

	return (uint64_t)vb_cable_of(port).changes << 48 | (uint64_t)lids.base << 32 |
	       (uint32_t)lids.reregistrations << 16 | (uint16_t)vb_builtin_sm().restarts;
}

static int claim(struct vb_cm_membership *membership)
{
	const uint64_t key =
		vb_join_key(vb_port_end(membership->query.port), record_of(membership)->mgid);
	int error;

	if (membership->key || !*record_of(membership)->mgid)
		return 0;
	error = vb_group_join(VB_CLAIM_JOIN, key);
	if (error)
		return vb_refuse(-error, "cannot join the multicast group: %s", strerror(-error));
	vb_hash_add(&memberships.by_key, &membership->by_key, membership->key = key);
	return 0;
}

/* Returns whether it was the last on its port. */
static bool release(struct vb_cm_membership *membership)
{
	const uint64_t key = membership->key;

	if (!key)
		return false;
	membership->key = 0;
	vb_hash_remove(&memberships.by_key, &membership->by_key);
	if (vb_hash_find(&memberships.by_key, key))
		return false;
	vb_release(VB_CLAIM_JOIN, key);
	return !vb_claim_owner(VB_CLAIM_JOIN, key);
}

static void on_left(struct vb_sa_query *query, int status)
{
	(void)status;
	free(container_of(query, struct vb_cm_membership, query));
}

static void end(struct vb_cm_membership *membership)
{
	const bool has_joined = !vb_list_empty(&membership->joined_link);
	struct vb_sa_query *query = &membership->query;

	vb_list_remove(&membership->joined_link);
	query->request = VB_SA_LEAVE;
	query->components = WITH(MGID) | WITH(PORT_GID) | WITH(JOIN_STATE);
	query->done = on_left;
	if (!release(membership) || !has_joined || vb_sa_ask(query, TIMEOUT_MS) < 0)
		free(membership);
}

static void report_joined(struct vb_cm_membership *membership)
{
	const struct umad_sa_mcmember_record *record = record_of(membership);
	struct ibv_sa_path_rec path = { .dlid = record->mlid,
					.rate = umad_sa_get_rate_mtu_or_life(record->rate) };
	uint32_t flow_label;

	memcpy(&path.dgid, record->mgid, sizeof(path.dgid));
	memcpy(&path.sgid, record->portgid, sizeof(path.sgid));
	umad_sa_mcm_get_sl_flow_hop(record->sl_flow_hop, &path.sl, &flow_label, &path.hop_limit);
	path.flow_label = htobe32(flow_label);
	path.hop_limit = path.hop_limit ?: MULTICAST_HOP_LIMIT;
	report(membership, 0, &path);
}

static void on_joined(struct vb_sa_query *query, int status)
{
	CM_LOCKED();
	struct vb_cm_membership *membership = container_of(query, struct vb_cm_membership, query);

	membership->is_asking = false;
	status = status ?: claim(membership);
	if (!status)
		vb_list_append(&memberships.joined, &membership->joined_link);
	if (!membership->id) {
		end(membership);
	} else if (status) {
		release(membership);
		report(membership, status, NULL);
	} else {
		report_joined(membership);
	}
}

/* With the components that Linux gives. */
static int join_infiniband(struct vb_cm_membership *membership, uint8_t join_state)
{
	const struct vb_cm_id *id = membership->id;
	const uint16_t pkey = vb_port_pkey(id->port, 0) | VB_PKEY_FULL_MEMBER;
	const union ibv_gid mgid = ib_mgid(id, pkey, &membership->address),
			    gid = vb_port_gid(id->port, VB_GID_LINK_LOCAL_V1);
	struct umad_sa_mcmember_record *record = record_of(membership);
	int result;

	membership->query = (struct vb_sa_query){ id->port, VB_SA_JOIN,
						  WITH(MGID) | WITH(PORT_GID) | WITH(PKEY) |
							  WITH(JOIN_STATE) | WITH(QKEY) | WITH(SL) |
							  WITH(FLOW_LABEL) | WITH(TCLASS),
						  .done = on_joined };
	memcpy(record->mgid, &mgid, sizeof(mgid));
	memcpy(record->portgid, &gid, sizeof(gid));
	record->qkey = htobe32(id_qkey(id));
	record->pkey = htobe16(pkey);
	record->scope_state = join_state;
	membership->stamp = stamp_of(id->port);
	result = claim(membership) ?: vb_sa_ask(&membership->query, TIMEOUT_MS);
	membership->is_asking = result > 0;
	if (result < 0)
		release(membership);
	return result < 0 ? result : 0;
}

static void join_ethernet(const struct vb_cm_membership *membership)
{
	const struct vb_cm_id *id = membership->id;
	const union ibv_gid mgid = cm_address_gid(&membership->address);
	const union ibv_gid sgid = vb_gid_is_ipv4(&id->path.sgid) == vb_gid_is_ipv4(&mgid)
					   ? id->path.sgid
					   : route_local_gid(id->port, &membership->address);
	struct ibv_sa_path_rec path;

	route_make_path(id->port, &sgid, &mgid, &path);
	report(membership, 0, &path);
}

static int check(const struct vb_cm_id *id, const union cm_address *group)
{
	if (id->qp_type != IBV_QPT_UD)
		return vb_refuse(EINVAL,
				 "only an id of type UD, as of RDMA_PS_UDP, can join a group");
	if (!id->adapter || (id->state != ID_BOUND && id->state != ID_ADDR_RESOLVED))
		return id_refuse_state(id, ID_WITH_DEVICE);
	/* InfiniBand makes a group of any IP address, where Ethernet needs a multicast one. */
	if (!cm_address_is_multicast(group) &&
	    (id->adapter->ethernet || (group->family == AF_IB && !cm_address_is_wildcard(group))))
		return vb_refuse(EINVAL, "%s is not a multicast address",
				 vb_cm_address_text(group).text);
	return 0;
}

int vb_cm_join(struct vb_cm_id *id, const struct sockaddr *address, uint8_t join_state,
	       void *context, struct vb_cm_membership **result)
{
	CM_LOCKED();
	struct vb_cm_membership *membership;
	union cm_address group;
	int error = vb_cm_address_copy(&group, address, "the group's address") ?: check(id, &group);

	if (error)
		return error;
	membership = malloc(sizeof(*membership));
	if (!membership)
		return vb_refuse(ENOMEM, "no memory for a membership");
	*membership = (struct vb_cm_membership){ id, .address = group, .context = context };
	vb_list_init(&membership->joined_link);
	error = id->adapter->ethernet ? 0 : join_infiniband(membership, join_state);
	if (error) {
		free(membership);
		return error;
	}
	vb_list_append(&id->memberships, &membership->link);
	*result = membership;
	if (id->adapter->ethernet)
		join_ethernet(membership);
	return 0;
}

struct vb_cm_membership *vb_cm_find_membership(struct vb_cm_id *id, const struct sockaddr *group)
{
	CM_LOCKED();
	struct vb_cm_membership *membership;

	vb_list_for_each(membership, &id->memberships, link)
		if (!memcmp(&membership->address, group, vb_cm_address_length(group)))
			return membership;
	return NULL;
}

static void leave(struct vb_cm_membership *membership)
{
	vb_list_remove(&membership->link);
	membership->id = NULL;
	if (!membership->is_asking)
		end(membership);
}

void vb_cm_leave(struct vb_cm_membership *membership)
{
	CM_LOCKED();

	leave(membership);
}

void id_leave_groups(struct vb_cm_id *id)
{
	struct vb_cm_membership *membership;

	vb_list_for_each_safe(membership, &id->memberships, link)
		leave(membership);
}

/* As in Linux, it is for the program to join again. */
void memberships_review(void)
{
	struct vb_cm_membership *membership;

	vb_list_for_each_safe(membership, &memberships.joined, joined_link) {
		if (membership->stamp == stamp_of(membership->query.port))
			continue;
		vb_list_remove(&membership->joined_link);
		release(membership);
		report(membership, -ENETRESET, NULL);
	}
}
