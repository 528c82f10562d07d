// SPDX-License-Identifier: BSD-2-Clause
/* Opening the device, and asking about it. */
#include <fcntl.h>
#include <inttypes.h>

#include "device/hca/adapter.h"
#include "device/mlx5/umr.h"
#include "mlx5/compat.h"
#include "mlx5/context.h"
#include "sysfs/tree.h"
#include "util/clock.h"

#define TOKEN_FILES "/dev/infiniband/mlx5_perm_ctrl_*"

enum {
	MAX_TOKENS = UINT16_MAX / sizeof(int)
};

bool mlx5dv_is_supported(struct ibv_device *device)
{
	const struct ib_device *core = vb_verbs_device(device);

	return core && core->hw->model->mlx5;
}

static int read_tokens(const struct vb_fd_arr *fds, unsigned int *permissions)
{
	if (!fds->count || fds->count > MAX_TOKENS)
		return vb_refuse(EINVAL, "fds->count is %u, not between 1 and %d", fds->count,
				 MAX_TOKENS);
	if (!fds->arr)
		return vb_refuse(EFAULT, "fds->arr is NULL");
	for (uint32_t i = 0; i < fds->count; i++) {
		int token = vb_sysfs_token_of(fds->arr[i]);

		if (token == -EBADF)
			return vb_refuse(EBADF, "fds->arr[%u] is %d, which is not open", i,
					 fds->arr[i]);
		if (token < 0)
			return vb_refuse(EINVAL, "fds->arr[%u] is not a " TOKEN_FILES " file", i);
		*permissions |= 1U << token;
	}
	return 0;
}

static int read_context_attr(const struct mlx5dv_context_attr *attr, unsigned int *permissions)
{
	const struct vb_fd_arr *fds;

	if (attr->comp_mask & ~(uint64_t)CONTEXT_ATTR_FD_ARRAY)
		return vb_refuse(EINVAL, "comp_mask %#" PRIx64 " has unknown bits",
				 attr->comp_mask);
	if (attr->flags & ~MLX5DV_CONTEXT_FLAGS_DEVX)
		return vb_refuse(EINVAL, "flags %#x has unknown bits", attr->flags);
	if (!(attr->comp_mask & CONTEXT_ATTR_FD_ARRAY))
		return 0;
	memcpy(&fds, (const char *)attr + offsetof(struct context_attr, fds), sizeof(void *));
	return fds ? read_tokens(fds, permissions) : 0;
}

/* DEVX is tried for whether it is asked for or not, and this device always has it. */
struct ibv_context *mlx5dv_open_device(struct ibv_device *device, struct mlx5dv_context_attr *attr)
{
	VB_CALL();
	unsigned int permissions = 0;
	int err = 0;

	if (!vb_verbs_device(device))
		err = vb_refuse(EOPNOTSUPP, "that device is not from ibv_get_device_list()");
	else if (!mlx5dv_is_supported(device))
		err = vb_refuse(EOPNOTSUPP, "%s is not an mlx5 device: see --model", device->name);
	else if (attr)
		err = read_context_attr(attr, &permissions);
	return err ? return_null(err) : vb_verbs_open(device, true, permissions);
}

static void answer_dc_limits(struct mlx5dv_context *out, const struct ibv_device_attr *device)
{
	struct context_answer *newer = (void *)out;

	newer->max_dc_rd_atom = device->max_qp_rd_atom;
	newer->max_dc_init_rd_atom = device->max_qp_init_rd_atom;
	out->comp_mask |= CONTEXT_MASK_MAX_DC_RD_ATOM;
}

/* A part is written only if it is asked for: an older caller's struct ends before it. */
int mlx5dv_query_device(struct ibv_context *ctx_in, struct mlx5dv_context *attrs_out)
{
	VB_CALL();
	struct mlx5dv_context *out = attrs_out;
	struct ibv_device_attr_ex device;
	uint64_t asked;
	int err = direct_admit(ctx_in) ?: refuse_if_null(attrs_out);

	if (err)
		return return_errno(err);
	vb_query_device(to_adapter(ctx_in), &device);
	asked = out->comp_mask;
	out->version = 0;
	out->flags = MLX5DV_CONTEXT_FLAGS_CQE_V1 | MLX5DV_CONTEXT_FLAGS_CQE_128B_PAD |
		     MLX5DV_CONTEXT_FLAGS_CQE_128B_COMP | CONTEXT_FLAGS_BLUEFLAME;
	out->comp_mask = 0;

#define ANSWER(part, member, ...)                                               \
	do {                                                                    \
		if (asked & MLX5DV_CONTEXT_MASK_##part) {                       \
			out->member = (__typeof__(out->member)){ __VA_ARGS__ }; \
			out->comp_mask |= MLX5DV_CONTEXT_MASK_##part;           \
		}                                                               \
	} while (0)

	ANSWER(CQE_COMPRESION, cqe_comp_caps, VB_MLX5_LONGEST_SESSION, COMPRESSION_FORMATS);
	ANSWER(SWP, sw_parsing_caps, 0);
	ANSWER(STRIDING_RQ, striding_rq_caps, 0);
	ANSWER(TUNNEL_OFFLOADS, tunnel_offloads_caps, 0);
	ANSWER(DYN_BFREGS, max_dynamic_bfregs, 1024);
	ANSWER(CLOCK_INFO_UPDATE, max_clock_info_update_nsec, 3600 * VB_SEC);
	ANSWER(FLOW_ACTION_FLAGS, flow_action_flags, 0);
	ANSWER(DC_ODP_CAPS, dc_odp_caps, device.odp_caps.per_transport_caps.rc_odp_caps);
	ANSWER(SIGNATURE_OFFLOAD, sig_caps, .block_size = (MLX5DV_BLOCK_SIZE_CAP_4160 << 1) - 1,
	       .block_prot = MLX5DV_SIG_PROT_CAP_T10DIF | MLX5DV_SIG_PROT_CAP_CRC,
	       .t10dif_bg = MLX5DV_SIG_T10DIF_BG_CAP_CRC | MLX5DV_SIG_T10DIF_BG_CAP_CSUM,
	       .crc_type = MLX5DV_SIG_CRC_TYPE_CAP_CRC32 | MLX5DV_SIG_CRC_TYPE_CAP_CRC32C);
	ANSWER(DCI_STREAMS, dci_streams_caps, VB_MLX5_LOG_MAX_STREAMS, VB_MLX5_LOG_MAX_STREAMS);
	ANSWER(WR_MEMCPY_LENGTH, max_wr_memcpy_length, VB_MLX5_MAX_MEMCPY);
	ANSWER(CRYPTO_OFFLOAD, crypto_caps, 0);
#undef ANSWER
	if (asked & CONTEXT_MASK_MAX_DC_RD_ATOM)
		answer_dc_limits(out, &device.orig_attr);
	return 0;
}

/* Every part of the answer is about an embedded switch, so without one no flag is set. */
int _mlx5dv_query_port(struct ibv_context *context, uint32_t port_num, struct mlx5dv_port *info,
		       size_t info_len)
{
	VB_CALL();
	int err = direct_admit(context) ?: refuse_if_null(info);

	if (!err)
		err = vb_adapter_check_port(to_adapter(context), port_num);
	if (!err)
		memset(info, 0, info_len);
	return return_errno(err);
}

/* The device's clock counts nanoseconds, so a timestamp needs only an offset. */
int mlx5dv_get_clock_info(struct ibv_context *context, struct mlx5dv_clock_info *clock_info)
{
	VB_CALL();
	int err = direct_admit(context) ?: refuse_if_null(clock_info);

	if (!err)
		*clock_info = (struct mlx5dv_clock_info){
			.nsec = vb_clock(CLOCK_REALTIME),
			.last_cycles = vb_now(),
			.mult = 1,
			.mask = UINT64_MAX,
		};
	return return_errno(err);
}
