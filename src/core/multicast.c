// SPDX-License-Identifier: BSD-2-Clause
/* The multicast groups that a queue pair is attached to. */
#include "core/core.h"
#include "util/hash.h"

struct membership {
	struct vb_list link;
	struct vb_hash_entry entry;
	union ibv_gid gid;
	u16 lid;
};

static uint64_t key_of(const union ibv_gid *gid)
{
	return vb_hash_word(gid->global.subnet_prefix) ^ gid->global.interface_id;
}

static struct membership *find_membership(struct core_qp *qp, const union ibv_gid *gid, u16 lid)
{
	struct membership *group;

	/* Ethernet has no LIDs. */
	vb_hash_for_key(group, &qp->groups_by_gid, key_of(gid), entry)
		if (!memcmp(&group->gid, gid, sizeof(*gid)) &&
		    (group->lid == lid || qp->ib.device->hw->ethernet))
			return group;
	return NULL;
}

static int join(struct core_qp *qp, const union ibv_gid *gid, u16 lid)
{
	struct membership *group;
	int error;

	if (find_membership(qp, gid, lid))
		return 0;
	group = malloc(sizeof(*group));
	error = group ? vb_mcast_attach(qp->ib.hw, gid, lid) : refuse_no_memory();
	if (error) {
		free(group);
		return error;
	}
	*group = (struct membership){ .gid = *gid, .lid = lid };
	vb_list_append(&qp->groups, &group->link);
	vb_hash_add(&qp->groups_by_gid, &group->entry, key_of(gid));
	atomic_inc(&qp->ib.usecnt);
	return 0;
}

static void drop_membership(struct core_qp *qp, struct membership *group)
{
	bool still_wanted = false;
	const struct membership *other;

	vb_list_remove(&group->link);
	vb_hash_remove(&qp->groups_by_gid, &group->entry);
	/* The device knows a group by its GID alone. */
	vb_hash_for_key(other, &qp->groups_by_gid, key_of(&group->gid), entry)
		still_wanted |= !memcmp(&other->gid, &group->gid, sizeof(other->gid));
	if (!still_wanted && !inherited(&qp->ib.res))
		vb_mcast_detach(qp->ib.hw, &group->gid, group->lid);
	atomic_dec(&qp->ib.usecnt);
	free(group);
}

static int leave(struct core_qp *qp, const union ibv_gid *gid, u16 lid)
{
	struct membership *group = find_membership(qp, gid, lid);

	if (!group)
		return vb_refuse(EINVAL, "QP %#x is not attached to that group", qp->ib.qp_num);
	drop_membership(qp, group);
	return 0;
}

static int change_groups(struct ib_qp *qp, const union ib_gid *gid, u16 lid,
			 int (*change)(struct core_qp *, const union ibv_gid *, u16))
{
	union ibv_gid group;
	int error;

	if (!gid)
		return refuse_missing("GID");
	memcpy(&group, gid, sizeof(group));
	/* The lock may have been held when the parent forked. */
	if (inherited(&qp->res))
		return change(to_qp(qp), &group, lid);
	pthread_mutex_lock(&to_qp(qp)->changing);
	error = change(to_qp(qp), &group, lid);
	pthread_mutex_unlock(&to_qp(qp)->changing);
	return error;
}

int ib_attach_mcast(struct ib_qp *qp, union ib_gid *gid, u16 lid)
{
	VB_CALL();

	return admit(qp, "QP") ?: change_groups(qp, gid, lid, join);
}

int ib_detach_mcast(struct ib_qp *qp, union ib_gid *gid, u16 lid)
{
	VB_CALL();

	return admit_inherited(qp, "QP") ?: change_groups(qp, gid, lid, leave);
}

void vb_ib_leave_groups(struct ib_qp *qp)
{
	struct membership *group;

	vb_list_for_each_safe(group, &to_qp(qp)->groups, link)
		drop_membership(to_qp(qp), group);
}
