// SPDX-License-Identifier: BSD-2-Clause
/* The ports' GID tables, whose entries are handed out by reference. */
#include "core/core.h"

static vb_port_t port_of(const struct ib_gid_attr *attr)
{
	return vb_adapter_port(attr->device->hw, attr->port_num);
}

const struct ib_gid_attr *hold_gid(struct ib_device *device, u32 port_num, int index)
{
	const vb_port_t port = vb_adapter_port(device->hw, port_num);
	struct ib_gid_attr **table, *attr = NULL;
	struct ibv_gid_entry entry;

	if (port_num - 1 >= device->phys_port_cnt || vb_query_gid(port, index, &entry))
		return NULL;
	table = &to_device(device)->gids[port_num - 1];
	vb_objects_lock();
	if (!*table)
		*table = calloc(vb_gid_table_length(port), sizeof(**table));
	if (*table)
		attr = &(*table)[index];
	/* As in the kernel, an entry never changes under a reference. */
	if (attr && !atomic_read(&attr->usecnt)) {
		attr->device = device;
		memcpy(&attr->gid, &entry.gid, sizeof(attr->gid));
		attr->gid_type = (enum ib_gid_type)entry.gid_type;
		attr->index = index;
		attr->port_num = port_num;
	}
	rdma_hold_gid_attr(attr);
	vb_objects_unlock();
	return attr;
}

const struct ib_gid_attr *hold_source_gid(struct ib_device *device, const struct rdma_ah_attr *attr)
{
	return attr->ah_flags & IB_AH_GRH ? hold_gid(device, attr->port_num, attr->grh.sgid_index)
					  : NULL;
}

void rdma_hold_gid_attr(const struct ib_gid_attr *attr)
{
	if (IS_ERR_OR_NULL(attr))
		return;
	atomic_inc((atomic_t *)&attr->usecnt);
	vb_gid_hold(port_of(attr), attr->index);
}

void rdma_put_gid_attr(const struct ib_gid_attr *attr)
{
	if (IS_ERR_OR_NULL(attr))
		return;
	if (atomic_read(&attr->usecnt) <= 0) {
		vb_say("rdma_put_gid_attr: nobody holds a reference to GID %u", attr->index);
		return;
	}
	vb_gid_put(port_of(attr), attr->index);
	atomic_dec((atomic_t *)&attr->usecnt);
}

const struct ib_gid_attr *rdma_get_gid_attr(struct ib_device *device, u32 port_num, int index)
{
	VB_CALL();
	const int error = admit_port(device, port_num);

	if (error)
		return ERR_PTR(error);
	const unsigned int length = vb_gid_table_length(vb_adapter_port(device->hw, port_num));

	if ((unsigned int)index >= length)
		return refuse_pointer(EINVAL, "index %d is outside the GID table of %u entries",
				      index, length);
	return hold_gid(device, port_num, index)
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
	for (int entry = 0; entry < VB_GID_ENTRIES; entry++) {
		const struct ib_gid_attr *attr =
			hold_gid(device, port_num,
				 vb_gid_index(vb_adapter_port(device->hw, port_num), entry));

		if (attr && attr->gid_type == gid_type && !memcmp(&attr->gid, gid, sizeof(*gid)))
			return attr;
		rdma_put_gid_attr(attr);
	}
	return refuse_pointer(ENOENT, "the port has no such GID of type %d", gid_type);
}
