// SPDX-License-Identifier: BSD-2-Clause
/* The mlx5dv_wr_*() calls, which add to the batch that ibv_wr_start() opened. */
#include <stdlib.h>

#include "mlx5/qp.h"

enum {
	KEY_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		     IBV_ACCESS_REMOTE_ATOMIC,
	ENTRY_BYTES = 16,
	INLINE_HEADER = 4,
};

static struct direct_qp *to_direct(struct mlx5dv_qp_ex *ex)
{
	return container_of(ex, struct direct_qp, ex);
}

#define refuse(qp, error, ...) vb_wr_fail((qp)->user, vb_refuse(error, __VA_ARGS__))

/* The batch is open and good, and the QP has @operation. */
static bool may_post(struct direct_qp *qp, uint64_t operation)
{
	qp->setters_left = 0;
	if (!(qp->operations & operation))
		refuse(qp, EOPNOTSUPP,
		       "the QP's type lacks it, or it was created with no mlx5 send_ops_flags");
	return !qp->user->batch.error;
}

/* Returns false, having released @action, if the batch has failed. */
static bool add_action(struct direct_qp *qp, struct vb_action *action)
{
	struct vb_wqe *wqe;

	if (!action) {
		refuse(qp, ENOMEM, "no memory for the request");
		return false;
	}
	wqe = vb_wr_add(qp->user, VB_WR_ACTION);
	if (!wqe) {
		action->release(action);
		return false;
	}
	wqe->action = action;
	wqe->stream = 0;
	qp->user->batch.needs_address = false;
	return true;
}

static void set_dc_addr_stream(struct mlx5dv_qp_ex *ex, struct ibv_ah *ah, uint32_t remote_dctn,
			       uint64_t remote_dc_key, uint16_t stream_id)
{
	VB_CALL_NAMED("mlx5dv_wr_set_dc_addr");
	struct direct_qp *qp = to_direct(ex);
	struct vb_wqe *wqe = qp->user->batch.wqe;

	if (qp->user->batch.error)
		return;
	if (!wqe || !ah || qp->user->type != VB_QP_DCI) {
		refuse(qp, EINVAL, "it needs a DCI, a request before it, and an address handle");
		return;
	}
	if (refuses_ah(qp->user, ah)) {
		vb_wr_fail(qp->user, -EINVAL);
		return;
	}
	wqe->av = to_user_ah(ah)->av;
	wqe->target = remote_dctn & 0xffffff;
	wqe->dc_key = remote_dc_key;
	wqe->stream = stream_id;
	qp->user->batch.needs_address = false;
}

static void set_dc_addr(struct mlx5dv_qp_ex *ex, struct ibv_ah *ah, uint32_t remote_dctn,
			uint64_t remote_dc_key)
{
	set_dc_addr_stream(ex, ah, remote_dctn, remote_dc_key, 0);
}

static void copy(struct mlx5dv_qp_ex *ex, uint32_t dest_lkey, uint64_t dest_addr, uint32_t src_lkey,
		 uint64_t src_addr, size_t length)
{
	VB_CALL_NAMED("mlx5dv_wr_memcpy");
	struct direct_qp *qp = to_direct(ex);

	if (!may_post(qp, MLX5DV_QP_EX_WITH_MEMCPY))
		return;
	if (!length || length > VB_MLX5_MAX_MEMCPY)
		refuse(qp, EINVAL, "length is %zu, not 1 to %u", length, VB_MLX5_MAX_MEMCPY);
	else
		add_action(qp,
			   vb_mlx5_memcpy_create(qp->user->core->pd->pdn,
						 &(struct ibv_sge){ dest_addr, length, dest_lkey },
						 &(struct ibv_sge){ src_addr, length, src_lkey }));
}

static void raw_wqe(struct mlx5dv_qp_ex *ex, const void *wqe)
{
	VB_CALL_NAMED("mlx5dv_wr_raw_wqe");
	struct direct_qp *qp = to_direct(ex);

	if (!may_post(qp, MLX5DV_QP_EX_WITH_RAW_WQE) || !vb_wr_add(qp->user, VB_WR_NOP))
		return;
	qp->user->batch.wqe = NULL;
	qp->user->batch.needs_address = false;
	vb_mlx5_sq_fill_raw(qp->user->hw, wqe);
}

static void begin_umr(struct direct_qp *qp, uint64_t operation, struct mlx5dv_mkey *mkey,
		      unsigned int setters, bool reset_signature)
{
	struct vb_mlx5_umr *umr;

	if (!may_post(qp, operation))
		return;
	if (!mkey) {
		refuse(qp, EINVAL, "mkey is NULL");
		return;
	}
	if (!(qp->user->ex.wr_flags & IBV_SEND_INLINE)) {
		refuse(qp, EOPNOTSUPP, "configuring a key needs IBV_SEND_INLINE in wr_flags");
		return;
	}
	umr = vb_mlx5_umr_create(qp->user->core->pd->pdn, mkey->lkey);
	if (!add_action(qp, umr ? &umr->action : NULL))
		return;
	umr->change.fields =
		VB_MKEY_VALID | VB_MKEY_TAG | (reset_signature ? VB_MKEY_SIGNATURE : 0);
	qp->umr = umr;
	qp->mkey = handle_to_object(mkey);
	qp->setters_left = setters;
}

/* The change that a setter adds to, or NULL if the batch has failed. */
static struct vb_mlx5_mkey_change *next_setter(struct direct_qp *qp)
{
	const struct vb_wqe *wqe = qp->user->batch.wqe;

	if (qp->user->batch.error)
		return NULL;
	if (!qp->setters_left || !wqe || wqe->op != VB_WR_ACTION ||
	    wqe->action != (struct vb_action *)qp->umr) {
		refuse(qp, EINVAL, "no mlx5dv_wr_mkey_configure is waiting for a setter");
		return NULL;
	}
	qp->setters_left--;
	return &qp->umr->change;
}

static void mkey_configure(struct mlx5dv_qp_ex *ex, struct mlx5dv_mkey *mkey, uint8_t num_setters,
			   struct mlx5dv_mkey_conf_attr *attr)
{
	VB_CALL_NAMED("mlx5dv_wr_mkey_configure");
	struct direct_qp *qp = to_direct(ex);

	if (!attr)
		refuse(qp, EINVAL, "attr is NULL");
	else if (attr->comp_mask || attr->conf_flags & ~MLX5DV_MKEY_CONF_FLAG_RESET_SIG_ATTR)
		refuse(qp, EOPNOTSUPP, "conf_flags or comp_mask has unknown bits");
	else
		begin_umr(qp, MLX5DV_QP_EX_WITH_MKEY_CONFIGURE, mkey, num_setters,
			  attr->conf_flags);
}

static void set_access(struct mlx5dv_qp_ex *ex, uint32_t access_flags)
{
	VB_CALL_NAMED("mlx5dv_wr_set_mkey_access_flags");
	struct direct_qp *qp = to_direct(ex);
	struct vb_mlx5_mkey_change *change = next_setter(qp);

	if (!change)
		return;
	if (change->changed_access || access_flags & ~KEY_ACCESS) {
		refuse(qp, EINVAL, "access %#x has bits that a key cannot have, or is set twice",
		       access_flags);
		return;
	}
	change->changed_access = KEY_ACCESS;
	change->attr.access = access_flags;
}

/* On the card the entries, and the header of an interleaving, are inline data of the request. */
static struct vb_mlx5_mkey_change *begin_layout(struct direct_qp *qp, uint32_t count,
						uint32_t repeats, uint32_t headers)
{
	struct vb_mlx5_mkey_change *change = next_setter(qp);
	uint32_t room;

	if (!change)
		return NULL;
	room = (vb_sq_max_inline(qp->user->hw) + INLINE_HEADER) / ENTRY_BYTES - headers;
	if (change->list) {
		refuse(qp, EINVAL, "the layout is set twice");
	} else if (count > room || count > qp->mkey->key_entries) {
		refuse(qp, ENOMEM,
		       "%u entries; max_inline_data has room for %u, and the key for %u", count,
		       room, qp->mkey->key_entries);
	} else {
		change->list = vb_mlx5_list_create(count, repeats);
		change->fields |= VB_MKEY_LENGTH;
		if (change->list)
			return change;
		refuse(qp, ENOMEM, "no memory for the entries");
	}
	return NULL;
}

static void set_list(struct mlx5dv_qp_ex *ex, uint16_t num_sges, const struct ibv_sge *sge)
{
	VB_CALL_NAMED("mlx5dv_wr_set_mkey_layout_list");
	struct vb_mlx5_mkey_change *change = begin_layout(to_direct(ex), num_sges, 1, 0);

	if (!change)
		return;
	for (const struct ibv_sge *end = sge + num_sges; sge < end; sge++)
		vb_mlx5_list_add(change->list, (struct vb_mlx5_entry){ .key = sge->lkey,
								       .length = sge->length,
								       .address = sge->addr });
	change->attr.length = change->list->period;
}

static void set_interleaved(struct mlx5dv_qp_ex *ex, uint32_t repeat_count, uint16_t count,
			    const struct mlx5dv_mr_interleaved *data)
{
	VB_CALL_NAMED("mlx5dv_wr_set_mkey_layout_interleaved");
	struct vb_mlx5_mkey_change *change = begin_layout(to_direct(ex), count, repeat_count, 1);

	if (!change)
		return;
	for (const struct mlx5dv_mr_interleaved *end = data + count; data < end; data++) {
		uint64_t stride = (uint64_t)data->bytes_count + data->bytes_skip;

		/* The card would cut it to 16 bits, and say nothing. */
		if (stride > UINT16_MAX) {
			refuse(to_direct(ex), EINVAL,
			       "bytes_count and bytes_skip add up to over %d", UINT16_MAX);
			return;
		}
		vb_mlx5_list_add(change->list, (struct vb_mlx5_entry){ .key = data->lkey,
								       .length = data->bytes_count,
								       .address = data->addr,
								       .stride = stride });
	}
	change->attr.length = change->list->period * repeat_count;
}

static void mr_list(struct mlx5dv_qp_ex *ex, struct mlx5dv_mkey *mkey, uint32_t access_flags,
		    uint16_t num_sges, struct ibv_sge *sge)
{
	VB_CALL_NAMED("mlx5dv_wr_mr_list");

	begin_umr(to_direct(ex), MLX5DV_QP_EX_WITH_MR_LIST | MLX5DV_QP_EX_WITH_MKEY_CONFIGURE, mkey,
		  2, false);
	set_access(ex, access_flags);
	set_list(ex, num_sges, sge);
}

static void mr_interleaved(struct mlx5dv_qp_ex *ex, struct mlx5dv_mkey *mkey, uint32_t access_flags,
			   uint32_t repeat_count, uint16_t count,
			   struct mlx5dv_mr_interleaved *data)
{
	VB_CALL_NAMED("mlx5dv_wr_mr_interleaved");

	begin_umr(to_direct(ex),
		  MLX5DV_QP_EX_WITH_MR_INTERLEAVED | MLX5DV_QP_EX_WITH_MKEY_CONFIGURE, mkey, 2,
		  false);
	set_access(ex, access_flags);
	set_interleaved(ex, repeat_count, count, data);
}

static int read_dif(const struct mlx5dv_sig_t10dif *dif, struct vb_sig_domain *to)
{
	if (dif->bg_type > MLX5DV_SIG_T10DIF_CSUM ||
	    dif->flags >= MLX5DV_SIG_T10DIF_FLAG_APP_REF_ESCAPE << 1)
		return vb_refuse(EINVAL, "bg_type %d or flags %#x is unknown", dif->bg_type,
				 dif->flags);
	to->type =
		dif->bg_type == MLX5DV_SIG_T10DIF_CRC ? VB_SIG_T10DIF_CRC : VB_SIG_T10DIF_CHECKSUM;
	to->seed = dif->bg;
	to->app_tag = dif->app_tag;
	to->ref_tag = dif->ref_tag;
	to->ref_remap = dif->flags & MLX5DV_SIG_T10DIF_FLAG_REF_REMAP;
	to->app_escape = dif->flags & MLX5DV_SIG_T10DIF_FLAG_APP_ESCAPE;
	to->app_ref_escape = dif->flags & MLX5DV_SIG_T10DIF_FLAG_APP_REF_ESCAPE;
	return 0;
}

static int read_crc(const struct mlx5dv_sig_crc *crc, struct vb_sig_domain *to)
{
	if (crc->type > MLX5DV_SIG_CRC_TYPE_CRC32C)
		return vb_refuse(EINVAL, "CRC type %d is neither CRC32 nor CRC32C", crc->type);
	to->type = crc->type == MLX5DV_SIG_CRC_TYPE_CRC32 ? VB_SIG_CRC32 : VB_SIG_CRC32C;
	to->seed = (uint32_t)crc->seed;
	return 0;
}

static int read_domain(const struct mlx5dv_sig_block_domain *from, struct vb_sig_domain *to)
{
	static const uint32_t sizes[] = { 512, 520, 4048, 4096, 4160 };

	if (!from)
		return 0;
	if (from->comp_mask || from->block_size >= ARRAY_SIZE(sizes) ||
	    from->sig_type > MLX5DV_SIG_TYPE_CRC || !from->sig.dif)
		return vb_refuse(EINVAL,
				 "a domain's sig_type, sig, block_size or comp_mask is bad");
	to->block_size = sizes[from->block_size];
	return from->sig_type == MLX5DV_SIG_TYPE_CRC ? read_crc(from->sig.crc, to)
						     : read_dif(from->sig.dif, to);
}

static int read_signature(const struct mlx5dv_sig_block_attr *attr, struct vb_sig_attr *to)
{
	int err;

	if (to->memory.type != VB_SIG_NONE || to->wire.type != VB_SIG_NONE)
		return vb_refuse(EINVAL, "the signature is set twice");
	if (!attr || (!attr->mem && !attr->wire))
		return vb_refuse(EINVAL, "attr has neither a mem nor a wire domain");
	if (attr->comp_mask || attr->flags & ~MLX5DV_SIG_BLOCK_ATTR_FLAG_COPY_MASK)
		return vb_refuse(EINVAL, "flags or comp_mask has unknown bits");
	*to = (struct vb_sig_attr){ .check_mask = attr->check_mask };
	err = read_domain(attr->mem, &to->memory) ?: read_domain(attr->wire, &to->wire);
	to->copy_mask = attr->flags ? attr->copy_mask : vb_sig_default_copy_mask(to);
	return err ?: vb_sig_check(to);
}

static void set_signature(struct mlx5dv_qp_ex *ex, const struct mlx5dv_sig_block_attr *attr)
{
	VB_CALL_NAMED("mlx5dv_wr_set_mkey_sig_block");
	struct direct_qp *qp = to_direct(ex);
	struct vb_mlx5_mkey_change *change = next_setter(qp);

	if (!change)
		return;
	if (!(qp->mkey->key_flags & MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE)) {
		refuse(qp, EINVAL, "the key lacks MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE");
		return;
	}
	change->fields |= VB_MKEY_SIGNATURE;
	vb_wr_fail(qp->user, read_signature(attr, &change->signature));
}

static void set_crypto(struct mlx5dv_qp_ex *ex, const struct mlx5dv_crypto_attr *attr)
{
	VB_CALL_NAMED("mlx5dv_wr_set_mkey_crypto");

	(void)attr;
	refuse(to_direct(ex), EOPNOTSUPP, "the device does not support encryption");
}

static void release(struct driver_data *self)
{
	free(container_of(self, struct direct_qp, driver));
}

struct direct_qp *direct_qp_of(struct user_qp *user)
{
	static const struct mlx5dv_qp_ex calls = {
		.wr_set_dc_addr = set_dc_addr,
		.wr_mr_interleaved = mr_interleaved,
		.wr_mr_list = mr_list,
		.wr_mkey_configure = mkey_configure,
		.wr_set_mkey_access_flags = set_access,
		.wr_set_mkey_layout_list = set_list,
		.wr_set_mkey_layout_interleaved = set_interleaved,
		.wr_set_mkey_sig_block = set_signature,
		.wr_raw_wqe = raw_wqe,
		.wr_set_dc_addr_stream = set_dc_addr_stream,
		.wr_memcpy = copy,
		.wr_set_mkey_crypto = set_crypto,
	};
	struct direct_qp *qp;

	if (user->driver)
		return container_of(user->driver, struct direct_qp, driver);
	qp = malloc(sizeof(*qp));
	if (!qp) {
		errno = -vb_refuse(ENOMEM, "no memory for the QP");
		return NULL;
	}
	*qp = (struct direct_qp){ .ex = calls, .driver.release = release, .user = user };
	user->driver = &qp->driver;
	return qp;
}

struct mlx5dv_qp_ex *mlx5dv_qp_ex_from_ibv_qp_ex(struct ibv_qp_ex *qp)
{
	VB_CALL();
	/* perftest asks this of a DCT, which has no ibv_qp_ex. */
	int err = refuse_if_null(qp) ?: direct_admit(qp->qp_base.context);
	struct direct_qp *direct = err ? return_null(err) : direct_qp_of(to_user_qp(&qp->qp_base));

	return direct ? &direct->ex : NULL;
}

int mlx5dv_qp_cancel_posted_send_wrs(struct mlx5dv_qp_ex *mqp, uint64_t wr_id)
{
	VB_CALL();
	struct user_qp *qp;

	if (!mqp)
		return vb_refuse(EINVAL, "mqp is NULL");
	qp = to_direct(mqp)->user;
	return direct_admit(qp->ibv.context) ?: vb_mlx5_cancel(qp->hw, wr_id);
}
