/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues, and XRC domains. */
#ifndef VERBATIM_IB_SRQ_H
#define VERBATIM_IB_SRQ_H

#include <verbatim/ib_cq.h>
#include <verbatim/ib_mr.h>

struct inode;

struct ib_xrcd {
	struct ib_device *device;
	atomic_t usecnt;
	struct inode *inode; /* only stored */
	struct rdma_restrack_entry res;
	struct vb_xrcd *hw;
};

struct ib_xrcd *ib_alloc_xrcd_user(struct ib_device *device, struct inode *inode,
				   struct ib_udata *udata);
/* -EBUSY while it is in use. */
int ib_dealloc_xrcd_user(struct ib_xrcd *xrcd, struct ib_udata *udata);

enum ib_srq_type {
	IB_SRQT_BASIC,
	IB_SRQT_XRC,
	IB_SRQT_TM,
};

static inline bool ib_srq_has_cq(enum ib_srq_type srq_type)
{
	return srq_type == IB_SRQT_XRC || srq_type == IB_SRQT_TM;
}

enum ib_srq_attr_mask {
	IB_SRQ_MAX_WR = 1 << 0,
	IB_SRQ_LIMIT = 1 << 1,
};

struct ib_srq_attr {
	u32 max_wr;
	u32 max_sge;
	u32 srq_limit;
};

struct ib_srq_init_attr {
	void (*event_handler)(struct ib_event *event, void *srq_context);
	void *srq_context;
	struct ib_srq_attr attr;
	enum ib_srq_type srq_type;
	struct {
		struct ib_cq *cq;
		union {
			struct {
				struct ib_xrcd *xrcd;
			} xrc;
			struct {
				u32 max_num_tags;
			} tag_matching;
		};
	} ext;
};

struct ib_srq {
	struct ib_device *device;
	struct ib_pd *pd;
	struct ib_usrq_object *uobject;
	void (*event_handler)(struct ib_event *event, void *srq_context);
	void *srq_context;
	enum ib_srq_type srq_type;
	atomic_t usecnt;
	struct {
		struct ib_cq *cq;
		union {
			struct {
				struct ib_xrcd *xrcd;
				u32 srq_num;
			} xrc;
		};
	} ext;
	struct rdma_restrack_entry res;
	struct vb_srq *hw;
};

/*
 * Writes the real max_wr and max_sge back, each at least what was asked. The SRQ holds its PD, the
 * CQ of an XRC or tag-matching SRQ, and the domain of an XRC SRQ, which may be NULL.
 */
struct ib_srq *ib_create_srq_user(struct ib_pd *pd, struct ib_srq_init_attr *srq_init_attr,
				  struct ib_usrq_object *uobject, struct ib_udata *udata);
int ib_modify_srq(struct ib_srq *srq, struct ib_srq_attr *srq_attr,
		  enum ib_srq_attr_mask srq_attr_mask);
int ib_query_srq(struct ib_srq *srq, struct ib_srq_attr *srq_attr);
/* -EBUSY while a QP uses it. */
int ib_destroy_srq_user(struct ib_srq *srq, struct ib_udata *udata);
/* Void in the kernel, so a failure also warns. */
int ib_destroy_srq(struct ib_srq *srq);

static inline struct ib_srq *ib_create_srq(struct ib_pd *pd, struct ib_srq_init_attr *srq_init_attr)
{
	return ib_create_srq_user(pd, srq_init_attr, NULL, NULL);
}

#endif
