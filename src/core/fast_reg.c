// SPDX-License-Identifier: BSD-2-Clause
/* Fast registration: regions that are mapped in software and made valid by a send request. */
#include <inttypes.h>

#include "core/core.h"
#include "core/extents.h"
#include "device/mem/signature.h"

enum {
	SMALLEST_PAGE = 4096,
	DIF_BYTES = 8
};

/* It outlives its region while a registration waits in a send queue. */
struct fast_reg {
	atomic_t references;
	struct vb_mkey *key; /* NULL once the region is gone; under vb_mkeys_lock() */
	struct extents data, metadata;
	uint64_t first_byte; /* the offset in the first page */
	struct ib_sig_attrs sig_attrs;
	struct vb_sig_error sig_error;
	uint32_t sig_block; /* of the latest registration; under vb_mkeys_lock() */
	struct extent room[];
};

struct registration {
	struct vb_action action;
	struct fast_reg *region;
	struct vb_mkey_attr attr;
	struct vb_layout *layout;
	uint32_t sig_block;
};

void fast_reg_put(struct fast_reg *fast_reg)
{
	if (atomic_dec_and_test(&fast_reg->references))
		free(fast_reg);
}

static void set_key(struct fast_reg *fast_reg, struct vb_mkey *key)
{
	vb_mkeys_lock();
	fast_reg->key = key;
	if (key)
		key->remotely_invalidable = true;
	vb_mkeys_unlock();
}

int fast_reg_destroy_key(struct ib_mr *mr)
{
	int error;

	set_key(to_mr(mr)->fast_reg, NULL);
	error = vb_mkey_destroy(mr->hw);
	if (error)
		set_key(to_mr(mr)->fast_reg, mr->hw);
	return error;
}

static struct ib_mr *allocate(struct ib_pd *pd, enum ib_mr_type type, u32 data, u32 metadata)
{
	const u32 most = MAX_FAST_REG_ENTRIES / (metadata ? 2 : 1);
	struct fast_reg *fast_reg;
	struct ib_mr *mr;

	if (!data || data > most || metadata > most)
		return refuse_pointer(EINVAL, "a region has 1 to %u entries, not %u", most,
				      metadata > most ? metadata : data);
	fast_reg = calloc(1, sizeof(*fast_reg) + (data + metadata) * sizeof(fast_reg->room[0]));
	if (!fast_reg)
		return ERR_PTR(refuse_no_memory());
	mr = mr_create(pd, type, VB_MKEY_INDIRECT, &(struct vb_mkey_attr){ .pdn = pd->pdn });
	if (IS_ERR(mr)) {
		free(fast_reg);
		return mr;
	}
	atomic_set(&fast_reg->references, 1);
	fast_reg->data = (struct extents){ .list = fast_reg->room, .room = data };
	fast_reg->metadata = (struct extents){ .list = fast_reg->room + data, .room = metadata };
	set_key(fast_reg, mr->hw);
	to_mr(mr)->fast_reg = fast_reg;
	mr->sig_attrs = metadata ? &fast_reg->sig_attrs : NULL;
	atomic_inc(&pd->usecnt);
	return mr;
}

struct ib_mr *ib_alloc_mr(struct ib_pd *pd, enum ib_mr_type mr_type, u32 max_num_sg)
{
	VB_CALL();
	const int error = admit(pd, "PD");

	if (error)
		return ERR_PTR(error);
	if (mr_type == IB_MR_TYPE_INTEGRITY)
		vb_warn("an integrity region comes from ib_alloc_mr_integrity()");
	if (mr_type != IB_MR_TYPE_MEM_REG && mr_type != IB_MR_TYPE_SG_GAPS)
		return refuse_pointer(EINVAL, "the type is IB_MR_TYPE_MEM_REG or _SG_GAPS, not %d",
				      mr_type);
	return allocate(pd, mr_type, max_num_sg, 0);
}

struct ib_mr *ib_alloc_mr_integrity(struct ib_pd *pd, u32 max_num_data_sg, u32 max_num_meta_sg)
{
	VB_CALL();
	const int error = admit(pd, "PD");

	if (error)
		return ERR_PTR(error);
	if (!max_num_meta_sg)
		return refuse_pointer(EINVAL, "max_num_meta_sg is 0");
	return allocate(pd, IB_MR_TYPE_INTEGRITY, max_num_data_sg, max_num_meta_sg);
}

static int add_page(struct ib_mr *mr, u64 address)
{
	return extents_add(&to_mr(mr)->fast_reg->data, address, mr->page_size) ? 0 : -ENOMEM;
}

/* Takes entries as they are, gaps and all. Returns how many. */
static int add_entries(struct extents *extents, struct scatterlist *sg, int nents,
		       unsigned int *offset)
{
	unsigned int skip = offset ? *offset : 0;
	int done = 0;

	extents->count = 0;
	while (sg && done < nents &&
	       extents_add(extents, sg_dma_address(sg) + skip, sg_dma_len(sg) - skip)) {
		sg = sg_next(sg);
		skip = 0;
		done++;
	}
	if (offset && done)
		*offset = 0;
	return done;
}

static int check_page_size(unsigned int page_size)
{
	if (__builtin_popcount(page_size) != 1 || page_size < SMALLEST_PAGE)
		return vb_refuse(EINVAL, "page size %u is not a power of two from %d up", page_size,
				 SMALLEST_PAGE);
	return 0;
}

int ib_map_mr_sg(struct ib_mr *mr, struct scatterlist *sg, int sg_nents, unsigned int *sg_offset,
		 unsigned int page_size)
{
	VB_CALL();
	int result = check_usable(mr, "MR") ?: admit_quickly() ?: check_scatterlist(sg, sg_nents, sg_offset);
	struct fast_reg *fast_reg;

	if (result)
		return result;
	fast_reg = to_mr(mr)->fast_reg;
	if (!fast_reg || mr->type == IB_MR_TYPE_INTEGRITY)
		return vb_refuse(EOPNOTSUPP, "the region is not from ib_alloc_mr()");
	result = mr->type == IB_MR_TYPE_SG_GAPS ? 0 : check_page_size(page_size);
	if (result)
		return result;
	mr->page_size = page_size;
	fast_reg->data.count = 0;
	if (mr->type == IB_MR_TYPE_MEM_REG) {
		result = ib_sg_to_pages(mr, sg, sg_nents, sg_offset, add_page);
		fast_reg->first_byte = mr->iova % page_size;
	} else {
		result = add_entries(&fast_reg->data, sg, sg_nents, sg_offset);
		mr->iova = fast_reg->data.list[0].address;
		mr->length = extents_length(&fast_reg->data);
	}
	return result;
}

int ib_map_mr_sg_pi(struct ib_mr *mr, struct scatterlist *data_sg, int data_sg_nents,
		    unsigned int *data_sg_offset, struct scatterlist *meta_sg, int meta_sg_nents,
		    unsigned int *meta_sg_offset, unsigned int page_size)
{
	VB_CALL();
	int error = check_usable(mr, "MR") ?: admit_quickly();
	struct fast_reg *fast_reg;

	if (error)
		return error;
	if (mr->type != IB_MR_TYPE_INTEGRITY)
		return vb_refuse(EOPNOTSUPP, "the region is not from ib_alloc_mr_integrity()");
	error = check_scatterlist(data_sg, data_sg_nents, data_sg_offset);
	if (!error && meta_sg_nents)
		error = check_scatterlist(meta_sg, meta_sg_nents, meta_sg_offset);
	if (error)
		return error;
	fast_reg = to_mr(mr)->fast_reg;
	if ((u32)data_sg_nents > fast_reg->data.room ||
	    (u32)meta_sg_nents > fast_reg->metadata.room)
		return vb_refuse(
			ENOMEM, "%d data and %d protection entries do not fit into %u and %u",
			data_sg_nents, meta_sg_nents, fast_reg->data.room, fast_reg->metadata.room);
	add_entries(&fast_reg->data, data_sg, data_sg_nents, data_sg_offset);
	add_entries(&fast_reg->metadata, meta_sg, meta_sg_nents, meta_sg_offset);
	mr->page_size = page_size;
	mr->iova = 0;
	mr->length = extents_length(&fast_reg->data) + extents_length(&fast_reg->metadata);
	mr->sig_attrs->meta_length = (int)extents_length(&fast_reg->metadata);
	return 0;
}

int ib_check_mr_status(struct ib_mr *mr, u32 check_mask, struct ib_mr_status *mr_status)
{
	VB_CALL();
	static const enum ib_sig_err_type types[] = {
		[VB_SIG_BAD_GUARD] = IB_SIG_BAD_GUARD,
		[VB_SIG_BAD_APP_TAG] = IB_SIG_BAD_APPTAG,
		[VB_SIG_BAD_REF_TAG] = IB_SIG_BAD_REFTAG,
	};
	const int error = mr_status ? check_usable(mr, "MR") : refuse_missing("result");
	struct fast_reg *fast_reg;

	if (error)
		return error;
	if (check_mask & ~IB_MR_CHECK_SIG_STATUS)
		return vb_refuse(EINVAL, "check_mask %#x has unknown bits", check_mask);
	if (check_mask && mr->type != IB_MR_TYPE_INTEGRITY)
		return vb_refuse(EINVAL, "only an integrity region has a signature status");
	mr_status->fail_status = 0;
	if (!check_mask)
		return 0;
	fast_reg = to_mr(mr)->fast_reg;
	vb_mkeys_lock();
	if (fast_reg->sig_error.type != VB_SIG_GOOD) {
		const struct vb_sig_error *bad = &fast_reg->sig_error;

		mr_status->fail_status = IB_MR_CHECK_SIG_STATUS;
		mr_status->sig_err = (struct ib_sig_err){
			.err_type = types[bad->type],
			.expected = bad->found,
			.actual = bad->computed,
			/* The kernel's callers divide by the size of a block with its tuple. */
			.sig_err_offset =
				bad->offset + bad->offset / fast_reg->sig_block * DIF_BYTES,
			.key = mr->lkey,
		};
		fast_reg->sig_error.type = VB_SIG_GOOD;
	}
	vb_mkeys_unlock();
	return 0;
}

static int signature_domain(struct vb_sig_domain *to, const struct ib_sig_domain *from)
{
	const struct ib_t10_dif_domain *dif = &from->sig.dif;

	if (from->sig_type == IB_SIG_TYPE_NONE)
		return 0;
	if (from->sig_type != IB_SIG_TYPE_T10_DIF || (unsigned int)dif->bg_type > IB_T10DIF_CSUM)
		return vb_refuse(EINVAL, "signature type %d with guard type %d is unknown",
				 from->sig_type, dif->bg_type);
	*to = (struct vb_sig_domain){
		.type = dif->bg_type == IB_T10DIF_CRC ? VB_SIG_T10DIF_CRC : VB_SIG_T10DIF_CHECKSUM,
		.block_size = dif->pi_interval,
		.seed = dif->bg,
		.app_tag = dif->app_tag,
		.ref_tag = dif->ref_tag,
		.ref_remap = dif->ref_remap,
		.app_escape = dif->app_escape && !dif->ref_escape,
		.app_ref_escape = dif->app_escape && dif->ref_escape,
	};
	return 0;
}

/* The device checks whole bytes: those of the application tag in which a domain asks for a bit. */
static u8 checked_bytes(const struct ib_sig_attrs *attrs)
{
	const u16 bits = (attrs->mem.sig_type ? attrs->mem.sig.dif.apptag_check_mask : 0) |
			 (attrs->wire.sig_type ? attrs->wire.sig.dif.apptag_check_mask : 0);
	const u8 app_tag = (bits >> 8 ? 0x20 : 0) | (bits & 0xff ? 0x10 : 0);

	return attrs->check_mask & (~IB_SIG_CHECK_APPTAG | app_tag);
}

/* Checks that the lists hold whole blocks, and finds the length of the data in them. */
static int signed_data_length(const struct fast_reg *region, const struct vb_sig_attr *attr,
			      uint64_t *length)
{
	const uint64_t mapped = extents_length(&region->data);
	const bool interleaved = attr->memory.type && !region->metadata.count;

	*length = interleaved ? vb_sig_data_length(&attr->memory, mapped) : mapped;
	if ((interleaved && mapped % (attr->memory.block_size + DIF_BYTES)) ||
	    (attr->memory.type && *length % attr->memory.block_size) ||
	    (attr->wire.type && *length % attr->wire.block_size))
		return vb_refuse(EINVAL, "the %" PRIu64 " bytes of data are not whole blocks",
				 mapped);
	if (attr->memory.type && !interleaved &&
	    extents_length(&region->metadata) < *length / attr->memory.block_size * DIF_BYTES)
		return vb_refuse(EINVAL, "the protection list is too short for %" PRIu64 " blocks",
				 *length / attr->memory.block_size);
	return 0;
}

/* Puts the signature engine over the registration's layout. */
static int add_signature(struct registration *self)
{
	struct fast_reg *region = self->region;
	struct vb_sig_attr attr = { .check_mask = checked_bytes(&region->sig_attrs) };
	struct vb_layout *metadata = NULL, *signature;
	uint64_t length;
	int error = signature_domain(&attr.memory, &region->sig_attrs.mem)
			    ?: signature_domain(&attr.wire, &region->sig_attrs.wire);

	if (error)
		return error;
	self->attr.length = extents_length(&region->data);
	if (!attr.memory.type && !attr.wire.type)
		return 0;
	attr.copy_mask = vb_sig_default_copy_mask(&attr);
	error = vb_sig_check(&attr) ?: signed_data_length(region, &attr, &length);
	if (error)
		return error;
	if (attr.memory.type && region->metadata.count) {
		metadata = extents_layout(&region->metadata, 0);
		if (!metadata)
			return refuse_no_memory();
	}
	signature = vb_signature_create(&attr, self->layout, metadata, &region->sig_error);
	if (!signature) {
		if (metadata)
			metadata->release(metadata);
		return refuse_no_memory();
	}
	self->layout = signature;
	self->attr.length = vb_sig_signed_length(&attr.wire, length);
	self->sig_block = attr.memory.type ? attr.memory.block_size : attr.wire.block_size;
	return 0;
}

static enum ibv_wc_status run_registration(struct vb_action *action, struct vb_qp *qp,
					   struct vb_reason *why)
{
	struct registration *self = container_of(action, struct registration, action);
	struct vb_mkey *key = self->region->key;

	(void)qp;
	if (!key || key->attr.pdn != self->attr.pdn || key->valid) {
		vb_reason_set(why, "the region with key %#x %s", self->attr.key,
			      !key	   ? "has been deregistered"
			      : key->valid ? "is still valid: invalidate it first"
					   : "belongs to another PD");
		return IBV_WC_MW_BIND_ERR;
	}
	vb_mkey_configure(key, &self->attr, self->layout);
	self->layout = NULL;
	if (self->sig_block)
		self->region->sig_block = self->sig_block;
	return IBV_WC_SUCCESS;
}

static void release_registration(struct vb_action *action)
{
	struct registration *self = container_of(action, struct registration, action);

	if (self->layout)
		self->layout->release(self->layout);
	fast_reg_put(self->region);
	free(self);
}

static int check_registration(const struct ib_qp *qp, const struct ib_reg_wr *wr)
{
	const bool integrity = wr->wr.opcode == IB_WR_REG_MR_INTEGRITY;
	const int error = check_usable(wr->mr, "MR") ?: check_access(wr->access);
	const struct fast_reg *region;

	if (error)
		return error;
	region = to_mr(wr->mr)->fast_reg;
	if (!region || integrity != (wr->mr->type == IB_MR_TYPE_INTEGRITY))
		return vb_refuse(EINVAL, "this request needs a region from ib_alloc_mr%s()",
				 integrity ? "_integrity" : "");
	if (integrity && !qp->integrity_en)
		return vb_refuse(EINVAL, "the QP was made without IB_QP_CREATE_INTEGRITY_EN");
	if (wr->wr.send_flags & IB_SEND_INLINE)
		return vb_refuse(EINVAL, "a registration cannot be inline");
	if ((wr->key ^ wr->mr->lkey) >> 8)
		return vb_refuse(EINVAL,
				 "key %#x differs from the region's %#x in more than its low byte",
				 wr->key, wr->mr->lkey);
	if (!region->data.count)
		return vb_refuse(EINVAL, "nothing has been mapped into the region");
	if (!integrity && wr->mr->length > extents_length(&region->data) - region->first_byte)
		return vb_refuse(EINVAL, "the region's length %llu is more than was mapped",
				 wr->mr->length);
	return 0;
}

int fast_reg_action(const struct ib_qp *qp, const struct ib_reg_wr *wr, struct vb_action **action)
{
	int error = check_registration(qp, wr);
	struct registration *self;

	if (error)
		return error;
	self = malloc(sizeof(*self));
	if (!self)
		return refuse_no_memory();
	*self = (struct registration){
		.action = { .name = "REG_MR",
			    .wc_opcode = (enum ibv_wc_opcode)IB_WC_REG_MR,
			    .run = run_registration,
			    .release = release_registration },
		.region = to_mr(wr->mr)->fast_reg,
		.attr = { .key = wr->key,
			  .pdn = qp->pd->pdn,
			  .access = wr->access & ~IB_ACCESS_OPTIONAL,
			  .iova = wr->access & IB_ZERO_BASED &&
						  qp->device->hw->model->zero_based_regions
					  ? 0
					  : wr->mr->iova,
			  .length = wr->mr->length },
	};
	atomic_inc(&self->region->references);
	self->layout = extents_layout(&self->region->data, self->region->first_byte);
	if (!self->layout)
		error = refuse_no_memory();
	else if (wr->mr->type == IB_MR_TYPE_INTEGRITY)
		error = add_signature(self);
	if (error)
		release_registration(&self->action);
	else
		*action = &self->action;
	return error;
}
