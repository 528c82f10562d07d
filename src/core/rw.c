// SPDX-License-Identifier: BSD-2-Clause
/* READs and WRITEs of whole scatterlists, as chains of work requests. */
#include <limits.h>
#include <verbatim/ib_rw.h>

#include "core/core.h"

enum {
	PAGES_PER_REGION = 256,
	REQUESTS_PER_REGION = 3 /* invalidation, registration, transfer */
};

enum rw_type {
	RW_SINGLE,
	RW_MULTI,
	RW_REGIONS,
	RW_SIGNATURE,
};

/* What is left of a transfer. */
struct transfer {
	struct scatterlist *sg;
	u32 entries, offset;
	u64 remote_addr;
	u32 rkey;
	enum dma_data_direction direction;
};

static u32 divide_up(u32 count, u32 size)
{
	return count / size + !!(count % size);
}

static bool uses_regions(const struct ib_device *device, u32 create_flags)
{
	return device->attrs.max_sgl_rd || create_flags & IB_QP_CREATE_INTEGRITY_EN;
}

unsigned int rdma_rw_mr_factor(struct ib_device *device, u32 port_num, unsigned int maxpages)
{
	(void)port_num;
	return divide_up(maxpages,
			 uses_regions(device, 0) ? PAGES_PER_REGION : device->attrs.max_sge_rd);
}

unsigned int rdma_rw_max_send_wr(struct ib_device *device, u32 port_num, unsigned int max_rdma_ctxs,
				 u32 create_flags)
{
	const u64 each = uses_regions(device, create_flags) ? REQUESTS_PER_REGION : 1;

	(void)port_num;
	return vb_min(each * max_rdma_ctxs, UINT_MAX);
}

void rw_make_room(struct ib_device *device, struct ib_qp_init_attr *attr)
{
	const u64 more = rdma_rw_max_send_wr(device, attr->port_num, attr->cap.max_rdma_ctxs,
					     attr->create_flags);

	if (!attr->port_num)
		vb_warn("max_rdma_ctxs needs a port_num");
	attr->cap.max_send_wr = vb_min(attr->cap.max_send_wr + more, device->attrs.max_qp_wr);
}

int rw_fill_pools(struct ib_qp *qp, u32 contexts)
{
	const int count = (int)vb_min(contexts, INT_MAX);
	int error = 0;

	if (uses_regions(qp->device, to_qp(qp)->init.create_flags))
		error = ib_mr_pool_init(qp, &qp->rdma_mrs, count, IB_MR_TYPE_MEM_REG,
					PAGES_PER_REGION, 0);
	if (!error && qp->integrity_en)
		error = ib_mr_pool_init(qp, &qp->sig_mrs, count, IB_MR_TYPE_INTEGRITY,
					PAGES_PER_REGION, PAGES_PER_REGION);
	return error;
}

/* Linux allocates these with GFP_KERNEL. */
static void *allocate(size_t count, size_t size)
{
	vb_might_sleep(vb_current_call);
	return calloc(count, size);
}

/* Describes the next request of @transfer, which moves what @sges say. */
static void describe(struct ib_rdma_wr *wr, struct transfer *transfer, struct ib_sge *sges,
		     u32 count)
{
	*wr = (struct ib_rdma_wr){
		.wr = { .sg_list = sges,
			.num_sge = (int)count,
			.opcode = transfer->direction == DMA_TO_DEVICE ? IB_WR_RDMA_WRITE
								       : IB_WR_RDMA_READ },
		.remote_addr = transfer->remote_addr,
		.rkey = transfer->rkey,
	};
	for (u32 i = 0; i < count; i++)
		transfer->remote_addr += sges[i].length;
}

static void advance(struct transfer *transfer, u32 entries)
{
	transfer->offset = 0;
	transfer->entries -= entries;
	while (entries--)
		transfer->sg = sg_next(transfer->sg);
}

static struct ib_sge take_entry(struct transfer *transfer, const struct ib_qp *qp)
{
	const struct ib_sge sge = { sg_dma_address(transfer->sg) + transfer->offset,
				    sg_dma_len(transfer->sg) - transfer->offset,
				    qp->pd->local_dma_lkey };

	advance(transfer, 1);
	return sge;
}

static int init_single(struct rdma_rw_ctx *ctx, struct ib_qp *qp, struct transfer transfer)
{
	*ctx = (struct rdma_rw_ctx){ 1, RW_SINGLE, .single.sge = take_entry(&transfer, qp) };
	describe(&ctx->single.wr, &transfer, &ctx->single.sge, 1);
	return 1;
}

static int init_multi(struct rdma_rw_ctx *ctx, struct ib_qp *qp, struct transfer transfer)
{
	const u32 most = transfer.direction == DMA_TO_DEVICE ? qp->max_write_sge : qp->max_read_sge;
	struct ib_sge *sge;

	if (!most)
		return vb_refuse(EINVAL, "the QP's max_send_sge is 0");
	*ctx = (struct rdma_rw_ctx){ divide_up(transfer.entries, most), RW_MULTI };
	ctx->map.sges = sge = allocate(transfer.entries, sizeof(*sge));
	ctx->map.wrs = allocate(ctx->nr_ops, sizeof(*ctx->map.wrs));
	if (!ctx->map.sges || !ctx->map.wrs) {
		free(ctx->map.sges);
		free(ctx->map.wrs);
		return refuse_no_memory();
	}
	for (struct ib_rdma_wr *wr = ctx->map.wrs; transfer.entries; wr++) {
		const u32 count = vb_min(transfer.entries, most);

		for (u32 i = 0; i < count; i++)
			sge[i] = take_entry(&transfer, qp);
		describe(wr, &transfer, sge, count);
		wr->wr.next = transfer.entries ? &wr[1].wr : NULL;
		sge += count;
	}
	return (int)ctx->nr_ops;
}

static struct vb_list *pool_of(const struct rdma_rw_ctx *ctx, struct ib_qp *qp)
{
	return ctx->type == RW_SIGNATURE ? &qp->sig_mrs : &qp->rdma_mrs;
}

static void release_regions(struct rdma_rw_ctx *ctx, struct ib_qp *qp)
{
	for (u32 i = 0; i < ctx->nr_ops && ctx->reg[i].mr; i++)
		ib_mr_pool_put(qp, pool_of(ctx, qp), ctx->reg[i].mr);
	free(ctx->reg);
}

static int take_regions(struct rdma_rw_ctx *ctx, struct ib_qp *qp, enum rw_type type, u32 count)
{
	*ctx = (struct rdma_rw_ctx){ count, type, .reg = allocate(count, sizeof(*ctx->reg)) };
	if (!ctx->reg)
		return refuse_no_memory();
	for (u32 i = 0; i < count; i++) {
		ctx->reg[i].mr = ib_mr_pool_get(qp, pool_of(ctx, qp));
		if (!ctx->reg[i].mr) {
			release_regions(ctx, qp);
			return -EAGAIN;
		}
	}
	return 0;
}

static struct ib_send_wr *first_request(struct rdma_rw_reg_ctx *reg)
{
	return reg->inv_wr.next ? &reg->inv_wr : &reg->reg_wr.wr;
}

/* Chains the requests of a region that has been mapped, and returns their number. */
static int chain(struct rdma_rw_reg_ctx *reg, struct transfer *transfer, enum ib_wr_opcode opcode,
		 u32 length)
{
	if (reg->mr->need_inval)
		reg->inv_wr = (struct ib_send_wr){ .next = &reg->reg_wr.wr,
						   .opcode = IB_WR_LOCAL_INV,
						   .ex.invalidate_rkey = reg->mr->lkey };
	reg->reg_wr = (struct ib_reg_wr){ .wr = { .next = &reg->wr.wr, .opcode = opcode },
					  .mr = reg->mr,
					  .access = IB_ACCESS_LOCAL_WRITE };
	reg->sge = (struct ib_sge){ reg->mr->iova, length };
	describe(&reg->wr, transfer, &reg->sge, 1);
	return REQUESTS_PER_REGION - !reg->mr->need_inval;
}

static int init_regions(struct rdma_rw_ctx *ctx, struct ib_qp *qp, struct transfer transfer)
{
	int requests =
		take_regions(ctx, qp, RW_REGIONS, divide_up(transfer.entries, PAGES_PER_REGION));

	if (requests)
		return requests;
	for (struct rdma_rw_reg_ctx *reg = ctx->reg; transfer.entries; reg++) {
		const int entries = (int)vb_min(transfer.entries, PAGES_PER_REGION);

		if (ib_map_mr_sg(reg->mr, transfer.sg, entries, &transfer.offset, PAGE_SIZE) <
		    entries) {
			release_regions(ctx, qp);
			return vb_refuse(
				EINVAL,
				"a READ into more than %u entries goes through a region, so they must meet at the ends of pages, and have at most %d pages",
				qp->device->attrs.max_sgl_rd, PAGES_PER_REGION);
		}
		requests += chain(reg, &transfer, IB_WR_REG_MR, reg->mr->length);
		if (reg != ctx->reg)
			reg[-1].wr.wr.next = first_request(reg);
		advance(&transfer, entries);
	}
	return requests;
}

static int init_requests(struct rdma_rw_ctx *ctx, struct ib_qp *qp, struct transfer transfer)
{
	const u32 most = qp->device->attrs.max_sgl_rd;

	while (transfer.entries && transfer.offset >= sg_dma_len(transfer.sg)) {
		const u32 offset = transfer.offset - sg_dma_len(transfer.sg);

		advance(&transfer, 1);
		transfer.offset = offset;
	}
	if (!transfer.entries) {
		vb_warn("the offset is past the end of the list");
		return -EIO;
	}
	if (transfer.direction == DMA_FROM_DEVICE && most && transfer.entries > most) {
		const int requests = init_regions(ctx, qp, transfer);

		/* A region is only the faster way. */
		if (requests != -EAGAIN)
			return requests;
	}
	return (transfer.entries > 1 ? init_multi : init_single)(ctx, qp, transfer);
}

static int map_list(const struct ib_qp *qp, struct scatterlist *sg, u32 entries,
		    enum dma_data_direction direction)
{
	if (!entries || !ib_dma_map_sg(qp->device, sg, (int)entries, direction))
		return vb_refuse(EINVAL, "the list of %u entries cannot be mapped", entries);
	return 0;
}

int rdma_rw_ctx_init(struct rdma_rw_ctx *ctx, struct ib_qp *qp, u32 port_num,
		     struct scatterlist *sg, u32 sg_cnt, u32 sg_offset, u64 remote_addr, u32 rkey,
		     enum dma_data_direction dir)
{
	VB_CALL();
	int result = check_usable(qp, "QP") ?: admit_quickly() ?: map_list(qp, sg, sg_cnt, dir);

	(void)port_num;
	if (result)
		return result;
	result = init_requests(ctx, qp,
			       (struct transfer){ sg, sg_cnt, sg_offset, remote_addr, rkey, dir });
	if (result < 0)
		ib_dma_unmap_sg(qp->device, sg, (int)sg_cnt, dir);
	return result;
}

static int init_signature(struct rdma_rw_ctx *ctx, struct ib_qp *qp, struct transfer transfer,
			  struct scatterlist *prot_sg, u32 prot_sg_cnt,
			  const struct ib_sig_attrs *attrs)
{
	int error = take_regions(ctx, qp, RW_SIGNATURE, 1);
	struct ib_mr *mr;

	if (error)
		return error == -EAGAIN ? vb_refuse(EAGAIN, "the QP has no free integrity region")
					: error;
	mr = ctx->reg->mr;
	*mr->sig_attrs = *attrs;
	error = ib_map_mr_sg_pi(mr, transfer.sg, (int)transfer.entries, NULL, prot_sg,
				(int)prot_sg_cnt, NULL, PAGE_SIZE);
	if (error) {
		release_regions(ctx, qp);
		return error;
	}
	return chain(ctx->reg, &transfer, IB_WR_REG_MR_INTEGRITY,
		     mr->length - (attrs->wire.sig_type == IB_SIG_TYPE_NONE
					   ? mr->sig_attrs->meta_length
					   : 0));
}

int rdma_rw_ctx_signature_init(struct rdma_rw_ctx *ctx, struct ib_qp *qp, u32 port_num,
			       struct scatterlist *sg, u32 sg_cnt, struct scatterlist *prot_sg,
			       u32 prot_sg_cnt, struct ib_sig_attrs *sig_attrs, u64 remote_addr,
			       u32 rkey, enum dma_data_direction dir)
{
	VB_CALL();
	int result = check_usable(qp, "QP") ?: admit_quickly();

	(void)port_num;
	if (!result && vb_max(sg_cnt, prot_sg_cnt) > PAGES_PER_REGION)
		result = vb_refuse(EINVAL, "a list has more than %d entries", PAGES_PER_REGION);
	result = result ?: map_list(qp, sg, sg_cnt, dir);
	if (result)
		return result;
	result = prot_sg_cnt ? map_list(qp, prot_sg, prot_sg_cnt, dir) : 0;
	if (!result) {
		result = init_signature(ctx, qp,
					(struct transfer){ sg, sg_cnt, 0, remote_addr, rkey, dir },
					prot_sg, prot_sg_cnt, sig_attrs);
		if (result < 0)
			ib_dma_unmap_sg(qp->device, prot_sg, (int)prot_sg_cnt, dir);
	}
	if (result < 0)
		ib_dma_unmap_sg(qp->device, sg, (int)sg_cnt, dir);
	return result;
}

/* Only now, since a context may be destroyed without having been posted. */
static void renew_key(struct rdma_rw_reg_ctx *reg)
{
	ib_update_fast_reg_key(reg->mr, ib_inc_rkey(reg->mr->lkey));
	reg->reg_wr.key = reg->sge.lkey = reg->mr->lkey;
	reg->mr->need_inval = true;
}

struct ib_send_wr *rdma_rw_ctx_wrs(struct rdma_rw_ctx *ctx, struct ib_qp *qp, u32 port_num,
				   struct ib_cqe *cqe, struct ib_send_wr *chain_wr)
{
	struct ib_send_wr *first = &ctx->single.wr.wr, *last = first;

	(void)qp, (void)port_num;
	if (ctx->type == RW_MULTI) {
		first = &ctx->map.wrs->wr;
		last = &ctx->map.wrs[ctx->nr_ops - 1].wr;
	} else if (ctx->type != RW_SINGLE) {
		for (u32 i = 0; i < ctx->nr_ops; i++)
			renew_key(&ctx->reg[i]);
		first = first_request(ctx->reg);
		last = &ctx->reg[ctx->nr_ops - 1].wr.wr;
	}
	last->next = chain_wr;
	if (!chain_wr) {
		last->wr_cqe = cqe;
		last->send_flags |= IB_SEND_SIGNALED;
	}
	return first;
}

int rdma_rw_ctx_post(struct rdma_rw_ctx *ctx, struct ib_qp *qp, u32 port_num, struct ib_cqe *cqe,
		     struct ib_send_wr *chain_wr)
{
	VB_CALL();

	return admit_quickly()
		       ?: ib_post_send(qp, rdma_rw_ctx_wrs(ctx, qp, port_num, cqe, chain_wr), NULL);
}

void rdma_rw_ctx_destroy(struct rdma_rw_ctx *ctx, struct ib_qp *qp, u32 port_num,
			 struct scatterlist *sg, u32 sg_cnt, enum dma_data_direction dir)
{
	VB_CALL();

	(void)port_num;
	if (ctx->type == RW_SIGNATURE) {
		vb_warn("the context is from rdma_rw_ctx_signature_init()");
		return;
	}
	if (ctx->type == RW_REGIONS) {
		release_regions(ctx, qp);
	} else if (ctx->type == RW_MULTI) {
		free(ctx->map.sges);
		free(ctx->map.wrs);
	}
	ib_dma_unmap_sg(qp->device, sg, (int)sg_cnt, dir);
}

void rdma_rw_ctx_destroy_signature(struct rdma_rw_ctx *ctx, struct ib_qp *qp, u32 port_num,
				   struct scatterlist *sg, u32 sg_cnt, struct scatterlist *prot_sg,
				   u32 prot_sg_cnt, enum dma_data_direction dir)
{
	VB_CALL();

	(void)port_num;
	if (ctx->type != RW_SIGNATURE) {
		vb_warn("the context is not from rdma_rw_ctx_signature_init()");
		return;
	}
	release_regions(ctx, qp);
	ib_dma_unmap_sg(qp->device, prot_sg, (int)prot_sg_cnt, dir);
	ib_dma_unmap_sg(qp->device, sg, (int)sg_cnt, dir);
}
