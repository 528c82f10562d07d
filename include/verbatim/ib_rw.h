/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The core's helpers for targets: a QP's pools of regions, and READs and WRITEs of whole
 * scatterlists. <verbatim/ib_verbs.h> does not include this.
 */
#ifndef VERBATIM_IB_RW_H
#define VERBATIM_IB_RW_H

#include <verbatim/ib_wr.h>

/* @list is &qp->rdma_mrs or &qp->sig_mrs. If a region cannot be made, the list is emptied. */
int ib_mr_pool_init(struct ib_qp *qp, struct vb_list *list, int nr, enum ib_mr_type type,
		    u32 max_num_sg, u32 max_num_meta_sg);
void ib_mr_pool_destroy(struct ib_qp *qp, struct vb_list *list);
/* NULL if all are in use. */
struct ib_mr *ib_mr_pool_get(struct ib_qp *qp, struct vb_list *list);
void ib_mr_pool_put(struct ib_qp *qp, struct vb_list *list, struct ib_mr *mr);

/* One READ or WRITE through a region of a pool. */
struct rdma_rw_reg_ctx {
	struct ib_sge sge;
	struct ib_rdma_wr wr;
	struct ib_reg_wr reg_wr;
	struct ib_send_wr inv_wr;
	struct ib_mr *mr;
};

/* ib_create_qp() makes room and regions for as many of these as cap.max_rdma_ctxs says. */
struct rdma_rw_ctx {
	u32 nr_ops; /* READs or WRITEs */
	u8 type;
	union {
		struct {
			struct ib_sge sge;
			struct ib_rdma_wr wr;
		} single;
		struct {
			struct ib_sge *sges;
			struct ib_rdma_wr *wrs;
		} map;
		struct rdma_rw_reg_ctx *reg;
	};
};

/*
 * Both map the lists, and return how many work requests will be posted. DMA_TO_DEVICE means a
 * WRITE, and DMA_FROM_DEVICE a READ.
 */
int rdma_rw_ctx_init(struct rdma_rw_ctx *ctx, struct ib_qp *qp, u32 port_num,
		     struct scatterlist *sg, u32 sg_cnt, u32 sg_offset, u64 remote_addr, u32 rkey,
		     enum dma_data_direction dir);
int rdma_rw_ctx_signature_init(struct rdma_rw_ctx *ctx, struct ib_qp *qp, u32 port_num,
			       struct scatterlist *sg, u32 sg_cnt, struct scatterlist *prot_sg,
			       u32 prot_sg_cnt, struct ib_sig_attrs *sig_attrs, u64 remote_addr,
			       u32 rkey, enum dma_data_direction dir);
void rdma_rw_ctx_destroy(struct rdma_rw_ctx *ctx, struct ib_qp *qp, u32 port_num,
			 struct scatterlist *sg, u32 sg_cnt, enum dma_data_direction dir);
void rdma_rw_ctx_destroy_signature(struct rdma_rw_ctx *ctx, struct ib_qp *qp, u32 port_num,
				   struct scatterlist *sg, u32 sg_cnt, struct scatterlist *prot_sg,
				   u32 prot_sg_cnt, enum dma_data_direction dir);

/* The requests, which must then be posted. @chain_wr follows them, or else the last has @cqe. */
struct ib_send_wr *rdma_rw_ctx_wrs(struct rdma_rw_ctx *ctx, struct ib_qp *qp, u32 port_num,
				   struct ib_cqe *cqe, struct ib_send_wr *chain_wr);
int rdma_rw_ctx_post(struct rdma_rw_ctx *ctx, struct ib_qp *qp, u32 port_num, struct ib_cqe *cqe,
		     struct ib_send_wr *chain_wr);

/* How many contexts a transfer of @maxpages counts for, and how many requests so many take. */
unsigned int rdma_rw_mr_factor(struct ib_device *device, u32 port_num, unsigned int maxpages);
unsigned int rdma_rw_max_send_wr(struct ib_device *device, u32 port_num, unsigned int max_rdma_ctxs,
				 u32 create_flags);

#endif
