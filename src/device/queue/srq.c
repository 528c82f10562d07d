// SPDX-License-Identifier: BSD-2-Clause
/* Shared receive queues. */
#include "device/queue/srq.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "device/hca/adapter.h"
#include "device/hca/hooks.h"
#include "device/hca/numbers.h"
#include "device/hca/pool.h"
#include "device/queue/huge_pages.h"
#include "device/queue/tag_list.h"
#include "device/sched/progress.h"
#include "link/link.h"
#include "util/fork.h"

/* The ring may be the program's, which has no way to put a receive back. */
struct returned_receive {
	struct returned_receive *next;
	uint64_t rqe[];
};

static void drop_returned(struct vb_srq *srq)
{
	struct returned_receive *first = srq->returned;

	srq->returned = first->next;
	free(first);
}

static void srq_free(struct vb_srq *srq)
{
	while (srq->returned)
		drop_returned(srq);
	free(srq->tags);
	recv_queue_destroy(&srq->rq);
	pool_free(srq);
}

int vb_srq_create(const struct vb_srq_init *init, struct vb_srq **created)
{
	struct vb_srq *srq = pool_alloc(POOL_SRQ);
	int result = 0;

	if (!srq)
		return vb_refuse(ENOMEM, "no memory for an SRQ");
	*srq = (struct vb_srq){
		.max_limit = init->max_limit,
		.epoch = vb_epoch,
		.type = init->type,
		.pdn = init->pdn,
		.cq = init->type == IBV_SRQT_BASIC ? NULL : init->cq,
		.xrcd = init->type == IBV_SRQT_XRC ? init->xrcd : NULL,
		.owner = init->owner,
		.allocator = queue_allocator(init->adapter, init->allocator, VB_BUFFER_SRQ),
	};
	if (init->type == IBV_SRQT_TM)
		result = tag_list_create(init->max_tags, init->max_tag_ops, &srq->tags);
	if (!result)
		result = recv_queue_init(&srq->rq, init->max_wr, init->max_sge,
					 init->driver != VB_DRIVER_GENERIC, srq->allocator,
					 VB_BUFFER_SRQ);
	if (!result)
		result = number_alloc(NUMBER_SRQ);
	if (result < 0) {
		srq_free(srq);
		return result;
	}
	srq->number = result;
	number_publish(srq->number, srq);
	*created = srq;
	return 0;
}

void vb_srq_destroy(struct vb_srq *srq)
{
	number_publish(srq->number, NULL);
	if (srq->type == IBV_SRQT_XRC) {
		vb_channels_quiesce();
		responders_forget_srq(srq);
	}
	if (srq->cq)
		cq_purge(srq->cq, srq->owner.object);
	if (vb_check_hooks)
		vb_check_hooks->destroying(srq);
	number_free(srq->number);
	srq_free(srq);
}

/* Needs the lock. @resized is the new ring, if there is one, and gets the old one. */
static int apply(struct vb_srq *srq, const struct ibv_srq_attr *attr, int mask,
		 struct vb_recv_queue *resized)
{
	const uint32_t outstanding = srq->rq.posted - vb_load(&srq->rq.released);
	const uint32_t max_wr = mask & IBV_SRQ_MAX_WR ? resized->max_wr : srq->max_limit;
	const uint32_t limit = mask & IBV_SRQ_LIMIT ? attr->srq_limit : srq->limit;

	if ((mask & IBV_SRQ_MAX_WR) && attr->max_wr < outstanding)
		return vb_refuse(EINVAL, "max_wr is %u, but %u receives are outstanding",
				 attr->max_wr, outstanding);
	if (limit > max_wr)
		return vb_refuse(EINVAL, "srq_limit is %u, above the SRQ's size of %u", limit,
				 max_wr);
	if (mask & IBV_SRQ_MAX_WR)
		recv_queue_move(&srq->rq, resized);
	srq->max_limit = max_wr;
	srq->limit = limit;
	return 0;
}

int vb_srq_modify(struct vb_srq *srq, const struct ibv_srq_attr *attr, int mask, uint32_t max_wr)
{
	struct vb_recv_queue resized = { 0 };
	int err = 0;

	if (mask & IBV_SRQ_MAX_WR)
		err = recv_queue_init(&resized, max_wr, srq->rq.max_sge, srq->rq.empty_entry,
				      srq->allocator, VB_BUFFER_SRQ);
	if (err)
		return err;
	progress_catch_up();
	vb_lock(&srq->lock);
	err = apply(srq, attr, mask, &resized);
	vb_unlock(&srq->lock);
	recv_queue_destroy(&resized);
	return err;
}

void vb_srq_query(struct vb_srq *srq, struct ibv_srq_attr *attr)
{
	progress_catch_up();
	vb_lock(&srq->lock);
	*attr = (struct ibv_srq_attr){ srq->max_limit, srq->rq.max_sge, srq->limit };
	vb_unlock(&srq->lock);
}

int vb_srq_post(struct vb_srq *srq, uint64_t wr_id, const struct ibv_sge *sg, int num_sge)
{
	int err;

	if (unlikely(srq->epoch != vb_epoch))
		return vb_refuse_inherited();
	vb_lock(&srq->lock);
	/* As in vb_qp_post_recv(). */
	if (unlikely(!recv_queue_depth(&srq->rq) && vb_load(&srq->serves_unreliable))) {
		vb_unlock(&srq->lock);
		vb_link_drain();
		vb_lock(&srq->lock);
	}
	err = recv_queue_post(&srq->rq, wr_id, sg, num_sge);
	vb_unlock(&srq->lock);
	return err;
}

bool srq_take_back(struct vb_srq *srq, const struct vb_rqe *receive)
{
	struct returned_receive *returned = malloc(sizeof(*returned) + rqe_size(receive->num_sge));

	if (!returned)
		return false;
	memcpy(returned->rqe, receive, rqe_size(receive->num_sge));
	vb_lock(&srq->lock);
	returned->next = srq->returned;
	srq->returned = returned;
	vb_unlock(&srq->lock);
	return true;
}

static VB_COLD bool claim_returned(struct vb_srq *srq, struct vb_rqe *to)
{
	const struct vb_rqe *receive = (const struct vb_rqe *)srq->returned->rqe;

	memcpy(to, receive, rqe_size(receive->num_sge));
	drop_returned(srq);
	return true;
}

bool srq_claim(struct vb_srq *srq, struct vb_rqe *to)
{
	bool claimed;

	vb_lock(&srq->lock);
	claimed =
		unlikely(srq->returned) ? claim_returned(srq, to) : recv_queue_claim(&srq->rq, to);
	if (unlikely(srq->limit) && claimed && recv_queue_depth(&srq->rq) < srq->limit) {
		srq->limit = 0;
		vb_raise(&srq->owner, IBV_EVENT_SRQ_LIMIT_REACHED);
	}
	vb_unlock(&srq->lock);
	return claimed;
}
