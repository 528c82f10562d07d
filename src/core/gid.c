// SPDX-License-Identifier: BSD-2-Clause
/* The port's GID table, whose entries are handed out by reference. */
#include "core/core.h"

static struct ib_gid_attr table[VB_GID_TABLE_LENGTH];

const struct ib_gid_attr *hold_gid(int index)
{
	struct ibv_gid_entry entry;
	struct ib_gid_attr *attr;

	if (index < 0 || index >= VB_GID_TABLE_LENGTH || vb_query_gid(index, &entry))
		return NULL;
	attr = &table[index];
	vb_objects_lock();
	/* As in the kernel, an entry never changes under a reference. */
	if (!atomic_read(&attr->usecnt)) {
		attr->device = vb_ib_device();
		memcpy(&attr->gid, &entry.gid, sizeof(attr->gid));
		attr->gid_type = (enum ib_gid_type)entry.gid_type;
		attr->index = index;
		attr->port_num = VB_PORT;
	}
	atomic_inc(&attr->usecnt);
	vb_objects_unlock();
	return attr;
}

const struct ib_gid_attr *hold_source_gid(const struct rdma_ah_attr *attr)
{
	return attr->ah_flags & IB_AH_GRH ? hold_gid(attr->grh.sgid_index) : NULL;
}

void rdma_hold_gid_attr(const struct ib_gid_attr *attr)
{
	if (!IS_ERR_OR_NULL(attr))
		atomic_inc((atomic_t *)&attr->usecnt);
}

void rdma_put_gid_attr(const struct ib_gid_attr *attr)
{
	if (IS_ERR_OR_NULL(attr))
		return;
	if (atomic_read(&attr->usecnt) > 0)
		atomic_dec((atomic_t *)&attr->usecnt);
	else
		vb_say("rdma_put_gid_attr: nobody holds a reference to GID %u", attr->index);
}

const struct ib_gid_attr *rdma_get_gid_attr(struct ib_device *device, u32 port_num, int index)
{
	VB_CALL();
	const int error = admit_port(device, port_num);

	if (error)
		return ERR_PTR(error);
	if (index < 0 || index >= VB_GID_TABLE_LENGTH)
		return refuse_pointer(EINVAL, "index %d is outside the GID table of %d entries",
				      index, VB_GID_TABLE_LENGTH);
	return hold_gid(index)
		       ?: refuse_pointer(ENODATA, "slot %d of the GID table is empty", index);
}

int rdma_query_gid(struct ib_device *device, u32 port_num, int index, union ib_gid *gid)
{
	VB_CALL();
	const struct ib_gid_attr *attr;

	if (!gid)
		return refuse_missing("result");
	attr = rdma_get_gid_attr(device, port_num, index);
	if (IS_ERR(attr))
		return PTR_ERR(attr) == -ENODATA ? -ENOENT : (int)PTR_ERR(attr);
	*gid = attr->gid;
	rdma_put_gid_attr(attr);
	return 0;
}

const struct ib_gid_attr *rdma_find_gid_by_port(struct ib_device *device, const union ib_gid *gid,
						enum ib_gid_type gid_type, u32 port_num, void *ndev)
{
	VB_CALL();
	const int error = gid ? admit_port(device, port_num) : refuse_missing("GID");

	if (error)
		return ERR_PTR(error);
	if (ndev)
		return refuse_pointer(EINVAL,
				      "there are no network devices here: ndev must be NULL");
	for (int index = 0; index < VB_GID_TABLE_LENGTH; index++) {
		const struct ib_gid_attr *attr = hold_gid(index);

		if (attr && attr->gid_type == gid_type && !memcmp(&attr->gid, gid, sizeof(*gid)))
			return attr;
		rdma_put_gid_attr(attr);
	}
	return refuse_pointer(ENOENT, "the port has no such GID of type %d", gid_type);
}
