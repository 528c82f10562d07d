// SPDX-License-Identifier: BSD-2-Clause
/* Joining and leaving multicast groups. The id's QP is attached when the event is fetched. */
#include <infiniband/umad_sa_mcm.h>
#include <stdlib.h>

#include "fabric/fabric.h"
#include "rdmacm/objects.h"
#include "util/hash.h"

int group_attach(struct cm_id *id, struct group *group)
{
	if (!id->base.qp || group->send_only)
		return 0;

	int error = -ibv_attach_mcast(id->base.qp, &group->gid, group->lid);

	group->attached = !error;
	return error;
}

static void group_detach(struct cm_id *id, struct group *group)
{
	if (group->attached && id->base.qp)
		ibv_detach_mcast(id->base.qp, &group->gid, group->lid);
	group->attached = false;
}

void groups_detach(struct cm_id *id)
{
	struct group *group;

	vb_list_for_each(group, &id->groups, link)
		group_detach(id, group);
}

void groups_free(struct cm_id *id)
{
	struct group *group;

	vb_hash_forget(&id->groups_by_address);
	vb_list_for_each_safe(group, &id->groups, link)
		free(group);
}

/* What follows the address itself is zeros. */
static uint64_t key_of(const union cm_address *address)
{
	return vb_hash_bytes(address, sizeof(*address));
}

void group_add_event(struct group *group, struct event *event)
{
	struct rdma_ud_param *param = &event->base.param.ud;

	param->private_data = group->context;
	group->events[!!event->base.status] = event;
	if (event->base.status)
		return;
	group->gid = param->ah_attr.grh.dgid;
	group->lid = param->ah_attr.dlid;
}

static void add_group(struct cm_id *id, struct group *group)
{
	EDGE_LOCKED();

	vb_list_append(&id->groups, &group->link);
	vb_hash_add(&id->groups_by_address, &group->by_address, key_of(&group->address));
}

/* Returns NULL unless it has joined that. With @wanted, only that one of several. */
static struct group *remove_group(struct cm_id *id, const union cm_address *address,
				  const struct group *wanted)
{
	EDGE_LOCKED();
	struct group *group;

	vb_hash_for_key(group, &id->groups_by_address, key_of(address), by_address) {
		if (wanted ? group != wanted
			   : memcmp(&group->address, address,
				    vb_cm_address_length(&address->generic)) != 0)
			continue;
		vb_hash_remove(&id->groups_by_address, &group->by_address);
		vb_list_remove(&group->link);
		return group;
	}
	return NULL;
}

static int join(struct cm_id *id, const struct sockaddr *given, bool send_only, void *context)
{
	const bool synchronous = id->synchronous;
	union cm_address address;
	struct group *group;
	int error = vb_cm_address_copy(&address, given, "the group's address");

	if (error)
		return error;
	group = malloc(sizeof(*group));
	if (!group)
		return vb_refuse(ENOMEM, "no memory for a membership");
	*group = (struct group){ .context = context, .address = address, .send_only = send_only };
	/* First, because another thread may take the event at once, and leave. */
	add_group(id, group);
	error = vb_cm_join(id->cm, given,
			   send_only ? UMAD_SA_MCM_JOIN_STATE_SEND_ONLY_FULL_MEMBER
				     : UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER,
			   group, &group->membership);
	if (error)
		free(remove_group(id, &address, group));
	return error || !synchronous ? error : await_own_event(id);
}

int rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *addr, void *context)
{
	VB_CALL();
	int error = id_admit(id);

	return cm_result(error ? error : join(to_id(id), addr, false, context));
}

static int check_join_attr(const struct rdma_cm_join_mc_attr_ex *attr)
{
	const uint32_t needed = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS;

	if (!attr)
		return vb_refuse(EINVAL, "the attributes are NULL");
	if (attr->comp_mask & ~needed)
		return vb_refuse(EOPNOTSUPP, "comp_mask %#x has unknown bits", attr->comp_mask);
	if (attr->comp_mask != needed)
		return vb_refuse(EINVAL, "comp_mask must have both ADDRESS and JOIN_FLAGS");
	if (attr->join_flags > RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER)
		return vb_refuse(EINVAL, "join_flags is %u, not FULLMEMBER or SENDONLY_FULLMEMBER",
				 attr->join_flags);
	return 0;
}

int rdma_join_multicast_ex(struct rdma_cm_id *id, struct rdma_cm_join_mc_attr_ex *mc_join_attr,
			   void *context)
{
	VB_CALL();
	int error = id_admit(id);

	if (!error)
		error = check_join_attr(mc_join_attr);
	if (!error)
		error = join(to_id(id), mc_join_attr->addr,
			     mc_join_attr->join_flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER,
			     context);
	return cm_result(error);
}

static void withdraw_events(struct group *group)
{
	EDGE_LOCKED();

	for (size_t i = 0; i < ARRAY_SIZE(group->events); i++) {
		if (group->events[i])
			channel_withdraw_event(group->events[i]);
		free(group->events[i]);
	}
	await_acknowledgements(&group->unacknowledged);
}

static int leave(struct cm_id *id, const struct sockaddr *given)
{
	union cm_address address;
	int error = vb_cm_address_copy(&address, given, "the group's address");

	if (error)
		return error;
	/* A synchronous id may still hold the event of the join. */
	if (id->synchronous)
		drop_own_event(id);

	struct group *group = remove_group(id, &address, NULL);

	if (!group)
		return vb_refuse(EADDRNOTAVAIL, "the id has not joined %s",
				 vb_cm_address_text(&address).text);
	vb_cm_leave(group->membership);
	withdraw_events(group);
	group_detach(id, group);
	free(group);
	return 0;
}

int rdma_leave_multicast(struct rdma_cm_id *id, struct sockaddr *addr)
{
	VB_CALL();
	int error = id_admit(id);

	return cm_result(error ? error : leave(to_id(id), addr));
}
