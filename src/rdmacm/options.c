// SPDX-License-Identifier: BSD-2-Clause
/* rdma_set_option(), which takes its values as bytes. */
#include "mgmt/path_record.h"
#include "rdmacm/objects.h"

static int set_path(struct vb_cm_id *id, const void *records, size_t length)
{
	const uint32_t wanted =
		IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
	struct ibv_path_data data = {};
	struct ibv_sa_path_rec path;

	if (length % sizeof(data))
		return vb_refuse(EINVAL, "%zu bytes are no array of struct ibv_path_data", length);
	for (size_t at = 0; at < length && data.flags != wanted; at += sizeof(data))
		memcpy(&data, (const char *)records + at, sizeof(data));
	if (data.flags != wanted)
		return vb_refuse(EINVAL, "no path has the flags GMP, PRIMARY and BIDIRECTIONAL");
	vb_path_unpack(&data.path, &path);
	return vb_cm_set_path(id, &path);
}

static const struct id_option {
	const char *name;
	size_t size;
	enum vb_cm_option option;
} id_options[] = {
	[RDMA_OPTION_ID_TOS] = { "TOS", sizeof(uint8_t), VB_CM_TOS },
	[RDMA_OPTION_ID_REUSEADDR] = { "REUSEADDR", sizeof(int), VB_CM_REUSEADDR },
	[RDMA_OPTION_ID_AFONLY] = { "AFONLY", sizeof(int), VB_CM_AFONLY },
	[RDMA_OPTION_ID_ACK_TIMEOUT] = { "ACK_TIMEOUT", sizeof(uint8_t), VB_CM_ACK_TIMEOUT },
};

static int set_option(struct vb_cm_id *id, int level, int name, const void *value, size_t length)
{
	if (!value)
		return vb_refuse(EFAULT, "the option's value is NULL");
	if (level == RDMA_OPTION_IB && name == RDMA_OPTION_IB_PATH)
		return set_path(id, value, length);
	if (level != RDMA_OPTION_ID || (size_t)name >= ARRAY_SIZE(id_options))
		return vb_refuse(ENOSYS, "there is no option %d at level %d", name, level);

	const struct id_option *option = &id_options[name];
	int number = 0;

	if (length != option->size)
		return vb_refuse(EINVAL, "the value of RDMA_OPTION_ID_%s has %zu bytes, not %zu",
				 option->name, option->size, length);
	if (length == sizeof(number))
		memcpy(&number, value, sizeof(number));
	else
		number = *(const uint8_t *)value;
	return vb_cm_set_option(id, option->option, number);
}

int rdma_set_option(struct rdma_cm_id *id, int level, int optname, void *optval, size_t optlen)
{
	VB_CALL();
	const int error = id_admit(id);

	return cm_result(error ?: set_option(to_id(id)->cm, level, optname, optval, optlen));
}
