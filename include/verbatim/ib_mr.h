/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains, memory regions and windows. */
#ifndef VERBATIM_IB_MR_H
#define VERBATIM_IB_MR_H

#include <verbatim/ib_dma.h>

struct ib_sge {
	u64 addr;
	u32 length;
	u32 lkey;
};

enum ib_pd_flags {
	IB_PD_UNSAFE_GLOBAL_RKEY = 1 << 0,
};

struct ib_pd {
	u32 local_dma_lkey;
	u32 flags;
	struct ib_device *device;
	struct ib_uobject *uobject;
	atomic_t usecnt;
	u32 unsafe_global_rkey;
	struct ib_mr *__internal_mr;
	struct rdma_restrack_entry res;
	u32 pdn; /* the adapter's number for it */
	struct vb_resource *hw;
};

struct ib_pd *__ib_alloc_pd(struct ib_device *device, unsigned int flags, const char *caller);
#define ib_alloc_pd(device, flags) __ib_alloc_pd(device, flags, KBUILD_MODNAME)
/* -EBUSY while it is in use, which the kernel does not check. */
int ib_dealloc_pd_user(struct ib_pd *pd, struct ib_udata *udata);
/* Void in the kernel, so a failure also warns. */
int ib_dealloc_pd(struct ib_pd *pd);

enum ib_access_flags {
	IB_ACCESS_LOCAL_WRITE = 1 << 0,
	IB_ACCESS_REMOTE_WRITE = 1 << 1,
	IB_ACCESS_REMOTE_READ = 1 << 2,
	IB_ACCESS_REMOTE_ATOMIC = 1 << 3,
	IB_ACCESS_MW_BIND = 1 << 4,
	IB_ZERO_BASED = 1 << 5,
	IB_ACCESS_ON_DEMAND = 1 << 6,
	IB_ACCESS_HUGETLB = 1 << 7,
	IB_ACCESS_FLUSH_GLOBAL = 1 << 8,
	IB_ACCESS_FLUSH_PERSISTENT = 1 << 9,
	IB_ACCESS_RELAXED_ORDERING = 1 << 20,
	IB_ACCESS_OPTIONAL = 0x3ff << 20,
	IB_ACCESS_SUPPORTED = ((IB_ACCESS_FLUSH_PERSISTENT << 1) - 1) | IB_ACCESS_OPTIONAL,
};

enum ib_mr_type {
	IB_MR_TYPE_MEM_REG,
	IB_MR_TYPE_SG_GAPS,
	IB_MR_TYPE_DM,
	IB_MR_TYPE_USER,
	IB_MR_TYPE_DMA,
	IB_MR_TYPE_INTEGRITY,
};

enum ib_signature_prot_cap {
	IB_PROT_T10DIF_TYPE_1 = 1 << 0,
	IB_PROT_T10DIF_TYPE_2 = 1 << 1,
	IB_PROT_T10DIF_TYPE_3 = 1 << 2,
};

enum ib_signature_guard_cap {
	IB_GUARD_T10DIF_CRC = 1 << 0,
	IB_GUARD_T10DIF_CSUM = 1 << 1,
};

enum ib_signature_type {
	IB_SIG_TYPE_NONE,
	IB_SIG_TYPE_T10_DIF,
};

enum ib_t10_dif_bg_type {
	IB_T10DIF_CRC,
	IB_T10DIF_CSUM,
};

struct ib_t10_dif_domain {
	enum ib_t10_dif_bg_type bg_type;
	u16 pi_interval;
	u16 bg; /* the guard's seed */
	u16 app_tag;
	u32 ref_tag;
	bool ref_remap; /* the reference tag counts up from block to block */
	bool app_escape;
	bool ref_escape;
	u16 apptag_check_mask;
};

struct ib_sig_domain {
	enum ib_signature_type sig_type;
	union {
		struct ib_t10_dif_domain dif;
	} sig;
};

/* One bit for each byte of the protection field. */
enum {
	IB_SIG_CHECK_GUARD = 0xc0,
	IB_SIG_CHECK_APPTAG = 0x30,
	IB_SIG_CHECK_REFTAG = 0x0f,
};

struct ib_sig_attrs {
	u8 check_mask;
	struct ib_sig_domain mem;
	struct ib_sig_domain wire;
	int meta_length;
};

enum ib_sig_err_type {
	IB_SIG_BAD_GUARD,
	IB_SIG_BAD_REFTAG,
	IB_SIG_BAD_APPTAG,
};

struct ib_sig_err {
	enum ib_sig_err_type err_type;
	u32 expected;
	u32 actual;
	u64 sig_err_offset;
	u32 key;
};

enum ib_mr_status_check {
	IB_MR_CHECK_SIG_STATUS = 1,
};

struct ib_mr_status {
	u32 fail_status;
	struct ib_sig_err sig_err;
};

struct ib_mr {
	struct ib_device *device;
	struct ib_pd *pd;
	u32 lkey;
	u32 rkey;
	u64 iova;
	u64 length;
	unsigned int page_size;
	enum ib_mr_type type;
	bool need_inval;
	struct ib_uobject *uobject;
	struct ib_sig_attrs *sig_attrs; /* of an integrity region */
	struct rdma_restrack_entry res;
	struct vb_mkey *hw;
	struct vb_list qp_entry; /* in a pool */
};

/* Registers the caller's memory at @start, to be addressed from @virt_addr on. */
struct ib_mr *ib_reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 virt_addr,
			     int mr_access_flags);
/* @advice and @flags are IB_UVERBS_ADVISE_MR_* of <rdma/ib_user_ioctl_verbs.h>. */
int ib_advise_mr(struct ib_pd *pd, unsigned int advice, u32 flags, struct ib_sge *sg_list,
		 u32 num_sge);
int ib_dereg_mr_user(struct ib_mr *mr, struct ib_udata *udata);

static inline int ib_dereg_mr(struct ib_mr *mr)
{
	return ib_dereg_mr_user(mr, NULL);
}

/* Fast registration: allocate, map, then post IB_WR_REG_MR or IB_WR_REG_MR_INTEGRITY. */
struct ib_mr *ib_alloc_mr(struct ib_pd *pd, enum ib_mr_type mr_type, u32 max_num_sg);
struct ib_mr *ib_alloc_mr_integrity(struct ib_pd *pd, u32 max_num_data_sg, u32 max_num_meta_sg);

/* Returns the number of entries mapped, which may be short. */
int ib_map_mr_sg(struct ib_mr *mr, struct scatterlist *sg, int sg_nents, unsigned int *sg_offset,
		 unsigned int page_size);
/* Returns 0, not a count. */
int ib_map_mr_sg_pi(struct ib_mr *mr, struct scatterlist *data_sg, int data_sg_nents,
		    unsigned int *data_sg_offset, struct scatterlist *meta_sg, int meta_sg_nents,
		    unsigned int *meta_sg_offset, unsigned int page_size);
/* Returns the number of whole entries done, and the offset reached in the next. */
int ib_sg_to_pages(struct ib_mr *mr, struct scatterlist *sgl, int sg_nents,
		   unsigned int *sg_offset_p, int (*set_page)(struct ib_mr *, u64));
/* Reports the first signature error since the last check, and forgets it. */
int ib_check_mr_status(struct ib_mr *mr, u32 check_mask, struct ib_mr_status *mr_status);

static inline int ib_map_mr_sg_zbva(struct ib_mr *mr, struct scatterlist *sg, int sg_nents,
				    unsigned int *sg_offset, unsigned int page_size)
{
	const int mapped = ib_map_mr_sg(mr, sg, sg_nents, sg_offset, page_size);

	if (mapped >= 0)
		mr->iova = 0;
	return mapped;
}

static inline void ib_update_fast_reg_key(struct ib_mr *mr, u8 newkey)
{
	mr->lkey = (mr->lkey & ~0xffU) | newkey;
	mr->rkey = (mr->rkey & ~0xffU) | newkey;
}

static inline u32 ib_inc_rkey(u32 rkey)
{
	return (rkey & ~0xffU) | (u8)(rkey + 1);
}

enum ib_mw_type {
	IB_MW_TYPE_1 = 1,
	IB_MW_TYPE_2
};

/* Windows are bound through libibverbs only, as in the kernel. */
struct ib_mw {
	struct ib_device *device;
	struct ib_pd *pd;
	u32 rkey;
	enum ib_mw_type type;
	struct rdma_restrack_entry res;
	struct vb_mkey *hw;
};

#endif
