// SPDX-License-Identifier: BSD-2-Clause
/* Multicast groups: which QPs of this process are attached. The fabric knows which processes. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "device/hca/av.h"
#include "device/sched/progress.h"
#include "device/transport/transport.h"
#include "fabric/counters.h"
#include "fabric/fabric.h"
#include "util/hash.h"
#include "util/hash_table.h"

struct group {
	struct vb_hash_entry entry;
	union ibv_gid gid;
	unsigned int count;
	struct vb_qp *qps[VB_MAX_MCAST_QPS];
};

static struct {
	struct vb_lock lock;
	struct vb_hash_table all;
} groups;

void multicast_reset(void)
{
	memset(&groups, 0, sizeof(groups));
}

static uint64_t key_of(const union ibv_gid *gid)
{
	return vb_hash_bytes(gid, sizeof(*gid));
}

static struct group *find_group(const union ibv_gid *gid)
{
	struct group *group;

	vb_hash_for_key(group, &groups.all, key_of(gid), entry)
		if (!memcmp(&group->gid, gid, sizeof(*gid)))
			return group;
	return NULL;
}

static struct vb_qp **find_member(struct group *group, const struct vb_qp *qp)
{
	for (unsigned int i = 0; group && i < group->count; i++)
		if (group->qps[i] == qp)
			return &group->qps[i];
	return NULL;
}

static int check(const struct vb_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	const vb_port_t port = vb_first_port();

	if (qp->type != VB_QP_UD)
		return vb_refuse(EINVAL, "QP %#x is of type %s; multicast needs UD", qp->qpn,
				 qp_rules[qp->type].name);
	if (!gid_is_multicast(port, gid))
		return vb_refuse(EINVAL, "the GID is not a multicast address");
	if (!vb_port_is_ethernet(port) && (lid < VB_FIRST_MLID || lid == VB_PERMISSIVE_LID))
		return vb_refuse(EINVAL, "LID %#x is not a multicast LID, %#x to %#x", lid,
				 VB_FIRST_MLID, VB_PERMISSIVE_LID - 1);
	return 0;
}

static int create_group(const union ibv_gid *gid, struct group **created)
{
	struct group *group;
	int err;

	if (groups.all.count == VB_MAX_MCAST_GROUPS)
		return vb_refuse(ENOMEM, "all %d multicast groups are in use", VB_MAX_MCAST_GROUPS);
	group = calloc(1, sizeof(*group));
	err = group ? vb_group_join(VB_CLAIM_MULTICAST, key_of(gid)) : -ENOMEM;
	if (err) {
		free(group);
		return vb_refuse(-err, "cannot join the multicast group: %s", strerror(-err));
	}
	group->gid = *gid;
	vb_hash_add(&groups.all, &group->entry, key_of(gid));
	*created = group;
	return 0;
}

static int attach(struct vb_qp *qp, const union ibv_gid *gid)
{
	struct group *group = find_group(gid);
	const int err = group ? 0 : create_group(gid, &group);

	if (err || find_member(group, qp))
		return err;
	if (group->count == VB_MAX_MCAST_QPS)
		return vb_refuse(ENOMEM, "the group has its %d QPs", VB_MAX_MCAST_QPS);
	group->qps[group->count++] = qp;
	atomic_fetch_add(&qp->attachments, 1);
	return 0;
}

static int detach(struct vb_qp *qp, const union ibv_gid *gid)
{
	struct group *group = find_group(gid);
	struct vb_qp **member = find_member(group, qp);

	if (!member)
		return vb_refuse(EINVAL, "QP %#x is not attached to that group", qp->qpn);
	*member = group->qps[--group->count];
	atomic_fetch_sub(&qp->attachments, 1);
	if (!group->count) {
		vb_release(VB_CLAIM_MULTICAST, key_of(gid));
		vb_hash_remove(&groups.all, &group->entry);
		free(group);
	}
	return 0;
}

static int change(int (*how)(struct vb_qp *, const union ibv_gid *), struct vb_qp *qp,
		  const union ibv_gid *gid, uint16_t lid)
{
	int err = check(qp, gid, lid);

	if (err)
		return err;
	/* What has arrived goes to those that were attached then. */
	progress_catch_up();
	vb_lock(&groups.lock);
	err = how(qp, gid);
	vb_unlock(&groups.lock);
	return err;
}

int vb_mcast_attach(struct vb_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return change(attach, qp, gid, lid);
}

int vb_mcast_detach(struct vb_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return change(detach, qp, gid, lid);
}

/* The built-in subnet manager leads a group's packets to every port that has a QP attached. */
static bool has_branch_to(vb_port_t port, const struct vb_channel *channel,
			  const struct vb_header *header)
{
	const vb_port_t from = vb_source(channel, header);
	const uint16_t mlid = header->va >> 32;

	if (!vb_cluster()->external_sm || vb_port_is_ethernet(port) ||
	    !vb_ports_share_subnet(from, port) || vb_path_has_branch(from, port, mlid))
		return true;
	vb_explain_refusal(
		NULL,
		"a datagram is lost: no switch's multicast table leads MLID %#x from %s to %s; both must join the group",
		mlid, vb_port_name(from).text, vb_port_name(port).text);
	return false;
}

void multicast_deliver(struct vb_channel *channel, const struct vb_packet *packet)
{
	const struct vb_header *header = &packet->header;
	const struct group *group;
	uint64_t counted_ports = 0;
	union ibv_gid gid;

	if (!(header->flags & VB_GRH) || header->length < VB_GRH_BYTES) {
		vb_count(vb_destination(header), VB_COUNT_RX_ERRORS, 1);
		return;
	}
	gid = grh_destination(packet->payload);
	vb_lock(&groups.lock);
	group = find_group(&gid);
	for (unsigned int i = 0; group && i < group->count; i++) {
		struct vb_qp *qp = group->qps[i];

		if ((qp->flags & VB_QP_BLOCK_OWN_MULTICAST) && header->src_qpn == qp->qpn)
			continue;
		vb_lock(&qp->lock);
		if (qp_receiving(qp) && has_branch_to(qp->port, channel, header) &&
		    datagram_comes_to(qp->port, channel, header, &counted_ports) &&
		    dispatch_admits_pkey(qp, channel, header))
			datagram_receive(qp, packet);
		vb_unlock(&qp->lock);
	}
	vb_unlock(&groups.lock);
}
