/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues: basic, XRC and tag-matching. */
#ifndef VB_DEVICE_QUEUE_SRQ_H
#define VB_DEVICE_QUEUE_SRQ_H

#include "device/queue/cq.h"
#include "device/queue/recv_queue.h"

struct vb_tag_list;
struct vb_xrcd;

struct vb_srq_init {
	const struct vb_adapter *adapter;
	enum ibv_srq_type type;
	uint32_t pdn;
	enum vb_driver driver;
	uint32_t max_wr, max_sge; /* as granted */
	uint32_t max_limit;	  /* the highest srq_limit, which a query gives for max_wr */
	struct vb_cq *cq;	  /* XRC and tag matching */
	struct vb_xrcd *xrcd;	  /* XRC; may be NULL */
	uint32_t max_tags, max_tag_ops;
	struct vb_owner owner;
	const struct vb_allocator *allocator;
};

struct vb_srq {
	struct vb_lock lock;
	struct vb_recv_queue rq;
	struct returned_receive *returned; /* claimed again before those of the queue */
	uint32_t limit;			   /* 0 while the limit event is not armed */
	uint32_t max_limit;
	unsigned int epoch;
	_Atomic bool serves_unreliable; /* or did once */
	enum ibv_srq_type type;
	uint32_t number, pdn;
	struct vb_cq *cq;
	struct vb_xrcd *xrcd;
	struct vb_tag_list *tags;
	struct vb_owner owner;
	const struct vb_allocator *allocator;
};

int vb_srq_create(const struct vb_srq_init *init, struct vb_srq **srq);
void vb_srq_destroy(struct vb_srq *srq);
/* @mask is of IBV_SRQ_*. A new size is @max_wr, which was granted for @attr's. */
int vb_srq_modify(struct vb_srq *srq, const struct ibv_srq_attr *attr, int mask, uint32_t max_wr);
void vb_srq_query(struct vb_srq *srq, struct ibv_srq_attr *attr);
int vb_srq_post(struct vb_srq *srq, uint64_t wr_id, const struct ibv_sge *sg, int num_sge);
/* One operation on the tag list, whatever @op->next is. */
int vb_srq_post_tag_op(struct vb_srq *srq, struct ibv_ops_wr *op);

/* For the responder: recv_queue_claim(), with the lock and the limit event. */
bool srq_claim(struct vb_srq *srq, struct vb_rqe *to);
/* Undoes a claim. False if there is no memory. */
bool srq_take_back(struct vb_srq *srq, const struct vb_rqe *receive);

#endif
