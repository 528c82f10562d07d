// SPDX-License-Identifier: BSD-2-Clause
/* Making CQs, QPs, regions and device memory with the card's own attributes. */
#include <inttypes.h>
#include <stdlib.h>

#include "mlx5/compat.h"
#include "mlx5/qp.h"

static int read_cq_attr(const struct mlx5dv_cq_init_attr *attr, uint32_t *entry_size)
{
	const uint64_t known = MLX5DV_CQ_INIT_ATTR_MASK_COMPRESSED_CQE |
			       MLX5DV_CQ_INIT_ATTR_MASK_FLAGS | MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE;
	uint64_t mask = attr ? attr->comp_mask : 0;
	uint32_t flags = mask & MLX5DV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
	bool sized = mask & MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE;

	*entry_size = sized ? attr->cqe_size : 0;
	if (mask & ~known)
		return vb_refuse(EINVAL, "comp_mask %#" PRIx64 " has unknown bits", mask);
	if (mask & MLX5DV_CQ_INIT_ATTR_MASK_COMPRESSED_CQE &&
	    (__builtin_popcount(attr->cqe_comp_res_format) != 1 ||
	     attr->cqe_comp_res_format & ~COMPRESSION_FORMATS))
		return vb_refuse(EINVAL, "cqe_comp_res_format %#x is not one format",
				 attr->cqe_comp_res_format);
	if (sized && *entry_size != 64 && *entry_size != 128)
		return vb_refuse(EINVAL, "cqe_size is %u, not 64 or 128", *entry_size);
	if (flags & ~MLX5DV_CQ_INIT_ATTR_FLAGS_CQE_PAD)
		return vb_refuse(EINVAL, "flags %#x has unknown bits", flags);
	if (flags && (*entry_size ?: vb_verbs_default_cqe_size()) != 128)
		return vb_refuse(EINVAL,
				 "MLX5DV_CQ_INIT_ATTR_FLAGS_CQE_PAD needs a cqe_size of 128");
	return 0;
}

struct ibv_cq_ex *mlx5dv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *cq_attr,
				   struct mlx5dv_cq_init_attr *mlx5_cq_attr)
{
	VB_CALL();
	struct vb_udata udata = { 0 };
	const int err = direct_admit(context) ?: refuse_if_null(cq_attr) ?: read_cq_attr(mlx5_cq_attr, &udata.cqe_size);

	return err ? return_null(err) : vb_verbs_create_cq(context, cq_attr, &udata);
}

static int read_flags(const struct ibv_qp_init_attr_ex *attr, uint32_t flags,
		      struct vb_mlx5_qp_options *options)
{
	const uint32_t scatter =
		MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE | MLX5DV_QP_CREATE_ALLOW_SCATTER_TO_CQE;

	if (flags >= MLX5DV_QP_CREATE_SIG_PIPELINING << 2 || (flags & scatter) == scatter)
		return vb_refuse(EINVAL, "create_flags %#x has unknown or opposite bits", flags);
	if (flags & ~(scatter | MLX5DV_QP_CREATE_SIG_PIPELINING))
		return vb_refuse(EOPNOTSUPP, "create_flags %#x asks for an absent offload", flags);
	if (flags & MLX5DV_QP_CREATE_SIG_PIPELINING && attr->qp_type != IBV_QPT_RC)
		return vb_refuse(EINVAL, "signature pipelining needs an RC QP");
	options->drain_on_signature_error = flags & MLX5DV_QP_CREATE_SIG_PIPELINING;
	return 0;
}

static int read_dc(const struct ibv_qp_init_attr_ex *attr, const struct mlx5dv_qp_init_attr *dv,
		   struct vb_udata *udata, struct vb_mlx5_qp_options *options)
{
	const struct mlx5dv_dc_init_attr *dc = &dv->dc_init_attr;
	bool streams = dv->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_DCI_STREAMS;

	if (!(dv->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_DC) != (attr->qp_type != IBV_QPT_DRIVER))
		return vb_refuse(EINVAL,
				 "IBV_QPT_DRIVER and MLX5DV_QP_INIT_ATTR_MASK_DC go together");
	if (streams && (attr->qp_type != IBV_QPT_DRIVER || dc->dc_type != MLX5DV_DCTYPE_DCI))
		return vb_refuse(EINVAL, "only a DCI has streams");
	if (attr->qp_type != IBV_QPT_DRIVER)
		return 0;
	if (dc->dc_type == MLX5DV_DCTYPE_DCT) {
		udata->driver_qp_type = VB_QP_DCT;
		udata->dc_key = dc->dct_access_key;
		return 0;
	}
	if (dc->dc_type != MLX5DV_DCTYPE_DCI)
		return vb_refuse(EINVAL, "dc_type %d is neither a DCI nor a DCT", dc->dc_type);
	udata->driver_qp_type = VB_QP_DCI;
	if (!streams)
		return 0;
	options->log_streams = dc->dci_streams.log_num_concurent;
	options->log_errored_streams = dc->dci_streams.log_num_errored;
	if (vb_max(options->log_streams, options->log_errored_streams) > VB_MLX5_LOG_MAX_STREAMS)
		return vb_refuse(EINVAL, "dci_streams asks for more than 2^%d streams",
				 VB_MLX5_LOG_MAX_STREAMS);
	return 0;
}

/* Whoever asks for one gets all that the QP's type has. */
static int grant_operations(const struct ibv_qp_init_attr_ex *attr, const struct vb_udata *udata,
			    uint64_t *operations)
{
	const uint64_t all = (MLX5DV_QP_EX_WITH_MEMCPY << 1) - 1;
	const uint64_t unasked =
		attr->qp_type == IBV_QPT_DRIVER && udata->driver_qp_type == VB_QP_DCI
			? MLX5DV_QP_EX_WITH_MEMCPY
			: 0;
	const uint64_t of_type =
		attr->qp_type == IBV_QPT_RC ? all : MLX5DV_QP_EX_WITH_RAW_WQE | unasked;

	if (*operations & ~all)
		return vb_refuse(EOPNOTSUPP, "send_ops_flags %#" PRIx64 " has unknown bits",
				 *operations);
	if (*operations & ~of_type)
		return vb_refuse(EOPNOTSUPP, "only RC configures keys, and only RC and a DCI copy");
	*operations = *operations ? of_type : unasked;
	return 0;
}

/* An older caller's struct ends before the members that its mask cannot name. */
static int read_qp_attr(const struct ibv_qp_init_attr_ex *attr,
			const struct mlx5dv_qp_init_attr *dv, struct vb_udata *udata,
			struct vb_mlx5_qp_options *options, uint64_t *operations)
{
	uint32_t flags = 0;
	int err;

	if (dv->comp_mask >= MLX5DV_QP_INIT_ATTR_MASK_DCI_STREAMS << 1)
		return vb_refuse(EINVAL, "comp_mask %#" PRIx64 " has unknown bits", dv->comp_mask);
	if (dv->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS)
		*operations = dv->send_ops_flags;
	if (dv->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS)
		flags = dv->create_flags;
	if (*operations & (MLX5DV_QP_EX_WITH_MR_INTERLEAVED | MLX5DV_QP_EX_WITH_MR_LIST |
			   MLX5DV_QP_EX_WITH_MKEY_CONFIGURE))
		udata->send_ops = IBV_QP_EX_WITH_BIND_MW; /* which takes as much room */
	err = read_flags(attr, flags, options) ?: read_dc(attr, dv, udata, options);
	return err ?: grant_operations(attr, udata, operations);
}

static void choose_scatter(struct user_qp *qp, const struct mlx5dv_qp_init_attr *dv)
{
	const uint32_t flags =
		dv->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS ? dv->create_flags : 0;

	/* libmlx5's ibv_wr_*() cannot undo it for DC. */
	if (flags & MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE ||
	    (qp->extended && qp->ibv.qp_type == IBV_QPT_DRIVER))
		vb_qp_scatter_to_cqe(qp->hw, 0, 0);
	else if (flags & MLX5DV_QP_CREATE_ALLOW_SCATTER_TO_CQE)
		vb_qp_scatter_to_cqe(qp->hw, VB_CQE_MAX_DATA, VB_CQE_MAX_DATA);
}

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *qp_attr,
				struct mlx5dv_qp_init_attr *mlx5_qp_attr)
{
	VB_CALL();
	static const struct mlx5dv_qp_init_attr none;
	const struct mlx5dv_qp_init_attr *dv = mlx5_qp_attr ?: &none;
	struct vb_mlx5_qp_options options = { 0 };
	struct vb_udata udata = { 0 };
	struct direct_qp *direct;
	uint64_t operations = 0;
	struct ibv_qp *qp;
	int err = direct_admit(context) ?: refuse_if_null(qp_attr);

	if (!err)
		err = read_qp_attr(qp_attr, dv, &udata, &options, &operations);
	if (err)
		return return_null(err);
	qp = vb_verbs_create_qp(context, qp_attr, &udata);
	if (!qp)
		return NULL;
	/* The card's own operations are posted through an ibv_qp_ex. */
	if (dv->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS && dv->send_ops_flags)
		to_user_qp(qp)->extended = true;
	choose_scatter(to_user_qp(qp), dv);
	direct = direct_qp_of(to_user_qp(qp));
	err = direct ? vb_mlx5_qp_configure(to_user_qp(qp)->hw, &options) : -ENOMEM;
	if (err) {
		ibv_destroy_qp(qp);
		return return_null(err);
	}
	direct->operations = operations;
	return qp;
}

struct ibv_wq *mlx5dv_create_wq(struct ibv_context *context, struct ibv_wq_init_attr *wq_init_attr,
				struct mlx5dv_wq_init_attr *mlx5_wq_attr)
{
	VB_CALL();
	int err = direct_admit(context) ?: refuse_if_null(wq_init_attr);

	if (!err && mlx5_wq_attr && mlx5_wq_attr->comp_mask)
		err = vb_refuse(EOPNOTSUPP, "the device has no striding receive queues");
	return err ? return_null(err) : ibv_create_wq(context, wq_init_attr);
}

struct ibv_dm *mlx5dv_alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *dm_attr,
			       struct mlx5dv_alloc_dm_attr *mlx5_dm_attr)
{
	VB_CALL();
	int err = direct_admit(context) ?: refuse_if_null(dm_attr);

	if (!err && mlx5_dm_attr && mlx5_dm_attr->comp_mask)
		err = vb_refuse(EINVAL, "comp_mask is not 0");
	if (!err && mlx5_dm_attr && mlx5_dm_attr->type != MLX5DV_DM_TYPE_MEMIC)
		err = vb_refuse(EOPNOTSUPP, "the device has no memory for flow steering");
	return err ? return_null(err) : ibv_alloc_dm(context, dm_attr);
}

struct ibv_mr *mlx5dv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				    uint64_t iova, int fd, int access, int mlx5_access)
{
	VB_CALL();
	int err = refuse_if_null(pd) ?: direct_admit(pd->context);

	if (!err && mlx5_access)
		err = vb_refuse(EINVAL,
				"mlx5_access is not 0: a ConnectX-6 has no data direct device");
	return err ? return_null(err) : vb_verbs_reg_dmabuf(pd, offset, length, iova, fd, access);
}

int mlx5dv_get_data_direct_sysfs_path(struct ibv_context *context, char *buf, size_t buf_len)
{
	VB_CALL();

	(void)buf, (void)buf_len;
	return return_errno(
		direct_admit(context)
			?: vb_refuse_probe(ENODEV, "a ConnectX-6 has no data direct device"));
}

int mlx5dv_dci_stream_id_reset(struct ibv_qp *qp, uint16_t stream_id)
{
	VB_CALL();
	int err = refuse_if_null(qp) ?: direct_admit(qp->context);

	return return_errno(err ?: vb_mlx5_stream_reset(to_user_qp(qp)->hw, stream_id));
}
