// SPDX-License-Identifier: BSD-2-Clause
/* Questions about an adapter and its ports. */
#include <endian.h>
#include <limits.h>

#include "device/hca/pkey.h"
#include "util/clock.h"
#include "verbs/edge.h"

/* The values of the private enum ibv_gid_type_sysfs. */
enum {
	SYSFS_IB_OR_ROCE_V1,
	SYSFS_ROCE_V2
};

/* Fills a caller's struct, which may be shorter or longer than ours. */
static void copy_sized(void *to, size_t to_size, const void *from, size_t from_size)
{
	memset(to, 0, to_size);
	memcpy(to, from, vb_min(to_size, from_size));
}

static int query_device_ex(struct ibv_context *context,
			   const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t attr_size)
{
	VB_CALL_NAMED("ibv_query_device_ex");
	const int error = require(context, attr) ?: admit_adapter(context);
	struct ibv_device_attr_ex whole;

	if (error)
		return return_errno(error);
	if ((input && input->comp_mask) || attr_size < sizeof(attr->orig_attr))
		return refuse_positive(EINVAL, "comp_mask is not 0, or the result is too short");
	vb_query_device(to_adapter(context), &whole);
	copy_sized(attr, attr_size, &whole, sizeof(whole));
	return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	VB_CALL();

	return query_device_ex(context, NULL, (void *)device_attr, sizeof(*device_attr));
}

int admit_adapter(struct ibv_context *context)
{
	return vb_device_admit(vb_epoch) ?: vb_adapter_admit(to_adapter(context));
}

int admit_user_port(struct ibv_context *context, uint32_t port_num)
{
	return vb_adapter_check_port(to_adapter(context), port_num) ?: admit_adapter(context);
}

static int query_port(struct ibv_context *context, uint8_t port_num, struct ibv_port_attr *attr,
		      size_t attr_size)
{
	VB_CALL_NAMED("ibv_query_port");
	const int error = require(context, attr) ?: admit_user_port(context, port_num);
	union vb_port_attr whole = { .newer = { { 0 } } };

	if (error)
		return return_errno(error);
	vb_query_port(vb_adapter_port(to_adapter(context), port_num), &whole.attr);
	whole.newer.active_speed_ex =
		vb_port_link(vb_adapter_port(to_adapter(context), port_num))->speed;
	copy_sized(attr, attr_size, &whole, sizeof(whole));
	return 0;
}

int(ibv_query_port)(struct ibv_context *context, uint8_t port_num,
		    struct _compat_ibv_port_attr *port_attr)
{
	return query_port(context, port_num, (void *)port_attr, VB_PORT_ATTR_OLDEST);
}

/* In units of 100 Mb/s. */
int ibv_query_port_speed(struct ibv_context *context, uint32_t port_num, uint64_t *port_speed)
{
	VB_CALL();
	const int error = require(context, port_speed) ?: admit_user_port(context, port_num);
	const struct vb_end *link;

	if (error)
		return return_errno(error);
	link = vb_port_link(vb_adapter_port(to_adapter(context), port_num));
	*port_speed = (uint64_t)vb_end_speed(link)->lane_rate * vb_end_lanes(link);
	return 0;
}

/* An empty slot gives zeros and -ENODATA, and is not worth an explanation: programs scan them. */
static int query_gid(struct ibv_context *context, uint32_t port_num, uint32_t index,
		     struct ibv_gid_entry *entry)
{
	const vb_port_t port = vb_adapter_port(to_adapter(context), port_num);
	const int error = admit_user_port(context, port_num);

	if (error)
		return error;
	if (index >= vb_gid_table_length(port))
		return vb_refuse(EINVAL, "index %d is outside the GID table of %u entries",
				 (int)index, vb_gid_table_length(port));
	return vb_query_gid(port, index, entry);
}

/* To the older calls an empty slot is no error. */
static int read_gid_slot(struct ibv_context *context, uint32_t port_num, uint32_t index,
			 struct ibv_gid_entry *entry)
{
	const int error = query_gid(context, port_num, index, entry);

	return error == -ENODATA ? 0 : error;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
	VB_CALL();
	struct ibv_gid_entry entry;
	const int error = require(context, gid) ?: read_gid_slot(context, port_num, index, &entry);

	if (!error)
		*gid = entry.gid;
	return return_minus_one(error);
}

int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned int index, int *type)
{
	VB_CALL();
	struct ibv_gid_entry entry;
	const int error = require(context, type) ?: read_gid_slot(context, port_num, index, &entry);

	if (!error)
		*type = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? SYSFS_ROCE_V2
							       : SYSFS_IB_OR_ROCE_V1;
	return return_minus_one(error);
}

/* rdma-core's own tools import it. */
IN_EVERY_PRIVATE_VERSION(ibv_query_gid_type);

static int check_gid_request(uint32_t flags, size_t entry_size)
{
	if (flags || entry_size < sizeof(struct ibv_gid_entry))
		return vb_refuse(EINVAL, "flags is not 0, or the entries are too short");
	return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	VB_CALL_NAMED("ibv_query_gid_ex");
	struct ibv_gid_entry found;
	int error = require(context, entry) ?: check_gid_request(flags, entry_size);

	if (!error)
		error = query_gid(context, port_num, gid_index, &found);
	if (!error)
		copy_sized(entry, entry_size, &found, sizeof(found));
	return return_errno(error);
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
			     size_t max_entries, uint32_t flags, size_t entry_size)
{
	VB_CALL_NAMED("ibv_query_gid_table");
	int error = require(context, entries) ?: admit_adapter(context);
	struct ibv_gid_entry found[VB_MAX_PORTS * VB_GID_ENTRIES];
	size_t count = 0;

	if (!error)
		error = check_gid_request(flags, entry_size);
	if (error)
		return error;
	for (unsigned int number = 1; number <= to_adapter(context)->port_count; number++) {
		const vb_port_t port = vb_adapter_port(to_adapter(context), number);

		for (uint32_t index = 0;
		     index < vb_gid_table_length(port) && count < ARRAY_SIZE(found); index++)
			count += vb_query_gid(port, index, &found[count]) == 0;
	}
	if (count > max_entries)
		return vb_refuse(EINVAL, "there are %zu GIDs, and room for %zu", count,
				 max_entries);
	for (size_t i = 0; i < count; i++)
		copy_sized((char *)entries + i * entry_size, entry_size, &found[i],
			   sizeof(found[i]));
	return (ssize_t)count;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
	VB_CALL();
	const u16 slot = vb_min((unsigned int)index, UINT16_MAX);
	int error = require(context, pkey);
	u16 value;

	if (!error)
		error = ib_query_pkey(to_ucontext(context)->device, port_num, slot, &value);
	if (!error)
		*pkey = htobe16(value);
	return return_minus_one(error);
}

/* Unlike the kernel's search, this one tells full from limited membership. */
int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
	VB_CALL();
	const int error = require(context) ?: admit_user_port(context, port_num);
	vb_port_t port;
	int index;

	if (error)
		return return_minus_one(error);
	port = vb_adapter_port(to_adapter(context), port_num);
	index = vb_port_find_pkey(port, be16toh(pkey));
	return index >= 0 ? index
			  : return_minus_one(vb_refuse(ENOENT, "%s has no P_Key %#x",
						       vb_port_name(port).text, be16toh(pkey)));
}

static int query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
	VB_CALL_NAMED("ibv_query_rt_values_ex");

	if (return_errno(require(context, values)))
		return EINVAL;
	if (values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK)
		return refuse_positive(EINVAL, "comp_mask %#x has unknown bits", values->comp_mask);
	/* A card puts its whole count of cycles into the nanoseconds. */
	if (values->comp_mask)
		values->raw_clock = (struct timespec){ .tv_nsec = (long)(vb_now() & LONG_MAX) };
	return 0;
}

void install_query_ops(struct verbs_context *verbs)
{
	verbs->context.ops._compat_query_device = ibv_query_device;
	verbs->context.ops._compat_query_port = ibv_query_port;
	verbs->query_device_ex = query_device_ex;
	verbs->query_port = query_port;
	verbs->query_rt_values = query_rt_values;
}
