// SPDX-License-Identifier: BSD-2-Clause
/* The life of a QP, and its receive queue. */
#include "device/transport/qp.h"

#include <errno.h>
#include <stdlib.h>

#include "device/hca/numbers.h"
#include "device/hca/pool.h"
#include "device/sched/progress.h"
#include "device/transport/dc.h"
#include "device/transport/tags.h"
#include "device/transport/transport.h"
#include "device/transport/xrc.h"
#include "device/transport/xrc_responder.h"
#include "link/link.h"
#include "util/fork.h"

static void work(struct vb_task *task)
{
	struct vb_qp *qp = container_of(task, struct vb_qp, work);

	vb_lock(&qp->lock);
	qp->resumes = 0;
	responses_send(qp);
	requester_run(qp);
	vb_unlock(&qp->lock);
}

static void timer(struct vb_task *task)
{
	struct vb_qp *qp = container_of(task, struct vb_qp, timer);

	vb_lock(&qp->lock);
	retry_timer(qp);
	vb_unlock(&qp->lock);
}

struct vb_qp *qp_alloc(enum vb_qp_type type)
{
	/* The receive that the responder holds lies behind the QP. */
	struct vb_qp *qp = pool_alloc(POOL_QP);

	if (!qp)
		return NULL;
	qp->type = type;
	qp->epoch = vb_epoch;
	qp->slow = SLOW_ALL;
	qp->path.from = VB_NO_PORT;
	qp->resp.receive = (struct vb_rqe *)(qp + 1);
	qp->adapter_index = VB_NO_ADAPTER;
	qp_set_mtu(qp, IBV_MTU_4096);
	vb_list_init(&qp->responders);
	vb_task_init(&qp->work, VB_DATA_TASKS, work);
	vb_task_init(&qp->timer, VB_DATA_TASKS, timer);
	return qp;
}

void qp_resume_at(struct vb_qp *qp, uint64_t time)
{
	if (!qp->resumes || time < qp->resumes)
		vb_task_schedule_at(&qp->work, qp->resumes = time);
}

void qp_free(struct vb_qp *qp)
{
	if (qp->sq.mlx5)
		mlx5_qp_free(qp);
	if (qp->sq.max_wr && qp->send_cq)
		cq_forget_sender(qp);
	/* In RESET, neither task schedules the other. */
	vb_task_cancel(&qp->work);
	vb_task_cancel(&qp->timer);
	xrc_target_put(qp->xrc);
	vb_buffer_free(&qp->sq.ring);
	recv_queue_destroy(&qp->rq);
	frames_release(qp);
	for (int role = 0; role < VB_RATE_ROLES; role++)
		vb_rate_limit_put(qp->limits[role]);
	free(qp->req.why_unheard);
	free(qp->req.why_failed);
	free(qp->resp.nak_reason);
	free(qp->resp.responses);
	free(qp->resp.match);
	pool_free(qp);
}

void qp_set_port(struct vb_qp *qp, unsigned int number)
{
	qp->port = qp->adapter ? vb_adapter_port(qp->adapter, number) : vb_first_port();
	qp_set_mtu(qp, vb_port_mtu(qp->port));
	vb_channels_use_port(qp->port);
}

static int create_queues(struct vb_qp *qp, const struct vb_qp_init *init)
{
	const struct qp_rule *rule = &qp_rules[qp->type];
	const int err = rule->sends ? send_queue_init(qp, init, tags_own_requests(qp)) : 0;

	qp->attr.cap = init->cap;
	if (err || !rule->receives || qp->srq)
		return err;
	return recv_queue_init(&qp->rq, init->cap.max_recv_wr, init->cap.max_recv_sge,
			       qp->driver == VB_DRIVER_MLX5_IB, init->allocator, VB_BUFFER_QP);
}

static int take_number(struct vb_qp *qp)
{
	const int number = qp->flags & VB_QP_GSI ? number_alloc_gsi() : number_alloc(NUMBER_QP);

	if (number < 0)
		return number;
	qp->qpn = number;
	if (!(qp->flags & VB_QP_GSI))
		faults_note_qp(qp->qpn);
	number_publish(qp->qpn, qp);
	return 0;
}

static int set_up(struct vb_qp *qp, const struct vb_qp_init *init)
{
	if (qp->type == VB_QP_XRC_RECV)
		return xrc_target_open(qp, init->xrcd, init->open_qpn);
	if (qp_rules[qp->type].service == VB_SERVICE_RAW && !vb_port_is_ethernet(qp->port))
		return vb_refuse(EOPNOTSUPP, "raw frames need --link-layer ethernet");
	if (init->rss)
		return rss_create(init->rss, &qp->rss) ?: take_number(qp);
	if (qp->type == VB_QP_DCT && (!qp->srq || !qp->recv_cq))
		return vb_refuse(EINVAL, "a DCT needs an SRQ and a receive CQ");
	return tags_attach(qp) ?: create_queues(qp, init) ?: take_number(qp);
}

int vb_qp_create(const struct vb_qp_init *init, struct vb_qp **created)
{
	struct vb_qp *qp = qp_alloc(init->type);
	int err;

	if (!qp)
		return vb_refuse(ENOMEM, "no memory for a QP");
	qp->adapter = init->adapter;
	qp->adapter_index = qp->adapter ? qp->adapter->index : VB_NO_ADAPTER;
	qp_set_port(qp, 1);
	qp->driver = init->driver;
	qp->flags = init->flags;
	qp->pdn = init->pdn;
	qp->send_cq = init->send_cq;
	qp->recv_cq = init->recv_cq;
	qp->srq = qp_rules[qp->type].receives || qp->type == VB_QP_DCT ? init->srq : NULL;
	if (qp->srq && !qp_rules[qp->type].reliable)
		vb_store(&qp->srq->serves_unreliable, true);
	qp->dc_key = init->dc_key;
	qp->owner = init->owner;
	err = set_up(qp, init);
	if (err) {
		qp_free(qp);
		return err;
	}
	*created = qp;
	return 0;
}

void qp_enter_error(struct vb_qp *qp)
{
	qp_set_state(qp, IBV_QPS_ERR);
	cma_fail(qp);
	host_window_leave(qp);
	requester_disconnect(qp);
	responder_settle(qp);
}

void qp_flush(struct vb_qp *qp)
{
	flush_sends(qp);
	flush_receives(qp);
	if (qp->type == VB_QP_DCT)
		dct_end_responders(qp);
	if (qp->sq.mlx5)
		mlx5_qp_failed(qp);
	/* The event promises that the last completion is there. */
	responder_settle(qp);
	if (qp->srq)
		vb_raise(&qp->owner, IBV_EVENT_QP_LAST_WQE_REACHED);
}

void qp_fail(struct vb_qp *qp)
{
	if (qp_state(qp) == IBV_QPS_ERR)
		return;
	qp_enter_error(qp);
	qp_flush(qp);
}

static void fail_if_on(struct vb_qp *qp, void *adapter)
{
	vb_lock(&qp->lock);
	/* The connection manager's own QP has nobody to bring it back. */
	if (qp_state(qp) != IBV_QPS_RESET && qp->adapter && (!adapter || qp->adapter == adapter))
		qp_fail(qp);
	vb_unlock(&qp->lock);
}

void qps_fail_all(const struct vb_adapter *adapter)
{
	numbers_for_each_qp(fail_if_on, (void *)adapter);
}

void qp_reset(struct vb_qp *qp)
{
	if (vb_check_hooks)
		vb_check_hooks->resetting(qp);
	qp_set_state(qp, IBV_QPS_RESET);
	if (!tags_abandon(qp) && qp->resp.holding && qp->srq)
		atomic_fetch_add(&qp->srq->rq.released, 1);
	qp->resp.holding = false;
	qp->rnr_origin.call = NULL;
	*qp->failed_by = '\0';
	faults_forget_qp(qp->qpn);
	response_repeat_last(qp);
	responder_start(qp, 0);
	requester_disconnect(qp);
	flush_sends(qp);
	requester_start(qp, 0);
	frames_abandon(qp);
	if (qp->type == VB_QP_DCT)
		dct_end_responders(qp);
	if (qp->send_cq)
		cq_purge(qp->send_cq, qp->owner.object);
	if (qp->recv_cq && qp->recv_cq != qp->send_cq)
		cq_purge(qp->recv_cq, qp->owner.object);
	/* After the purge, which moves these marks too. */
	send_queue_reset(&qp->sq);
	qp->rq.claimed = qp->rq.posted;
	vb_store_release(&qp->rq.released, qp->rq.posted);
	if (qp->sq.mlx5)
		mlx5_qp_reset(qp);
}

bool vb_qp_is_attached(struct vb_qp *qp)
{
	return vb_load(&qp->attachments);
}

int vb_qp_destroy(struct vb_qp *qp)
{
	static const struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };

	if (vb_qp_is_attached(qp))
		return vb_refuse(EBUSY,
				 "QP %#x is still in use by a multicast group, a flow or a TIR",
				 qp->qpn);
	if (qp->xrc) {
		progress_catch_up();
		xrc_target_close(qp);
		xrc_responder_update(qp->qpn);
	} else {
		vb_qp_modify(qp, qp_state(qp), &reset, IBV_QP_STATE);
		number_publish(qp->qpn, NULL);
		vb_channels_quiesce();
		number_free(qp->qpn);
	}
	qp_free(qp);
	return 0;
}

void vb_qp_scatter_to_cqe(struct vb_qp *qp, uint8_t responses, uint8_t messages)
{
	/* The other types need the fields for addresses, whose place the data would take. */
	const bool takes_messages = qp->type == VB_QP_RC || qp->type == VB_QP_UC ||
				    (qp->type == VB_QP_DCT && qp->recv_cq->cqe_size == 128);

	qp->scatter_responses = qp->type == VB_QP_RC || qp->type == VB_QP_DCI ? responses : 0;
	qp->scatter_messages = takes_messages && !(qp->srq && qp->srq->tags) ? messages : 0;
}

void vb_qp_set_udp_sport(struct vb_qp *qp, uint16_t port)
{
	vb_store(&qp->udp_sport, port);
}

uint16_t packet_udp_sport(const struct vb_header *header, bool outbound)
{
	const uint16_t first_dynamic = 0xc000;
	struct vb_qp *qp = outbound ? number_find(header->src_qpn, NUMBER_QP) : NULL;

	return (qp ? vb_load(&qp->udp_sport) : 0)
		       ?: first_dynamic | (header->src_qpn ^ header->dest_qpn);
}

uint32_t vb_qp_number(const struct vb_qp *qp)
{
	return qp->qpn;
}

static VB_COLD int refuse_receive(struct vb_qp *qp)
{
	/* To libmlx5 such a queue is always full. */
	const int no_queue = qp->driver == VB_DRIVER_GENERIC ? EINVAL : ENOMEM;

	if (qp->srq)
		return vb_refuse(no_queue, "QP %#x takes its receives from an SRQ", qp->qpn);
	if (!qp_rules[qp->type].receives || qp->rss)
		return vb_refuse(no_queue, "QP %#x has no receive queue", qp->qpn);
	return vb_refuse(EINVAL, "QP %#x is in RESET; receives need INIT", qp->qpn);
}

static bool takes_receives(struct vb_qp *qp)
{
	return !qp->srq && qp_rules[qp->type].receives && !qp->rss &&
	       (qp_state(qp) != IBV_QPS_RESET ||
		(qp->type == VB_QP_WQ && qp->driver == VB_DRIVER_LIBMLX5));
}

bool vb_qp_try_post_recv(struct vb_qp *qp, uint64_t wr_id, const struct ibv_sge *sge)
{
	bool posted;

	if (unlikely(qp->epoch != vb_epoch || !vb_trylock(&qp->lock)))
		return false;
	/* Only a QP that takes receives has some waiting, and only in a state that does. */
	posted = recv_queue_depth(&qp->rq) && recv_queue_try_post(&qp->rq, wr_id, sge);
	vb_unlock(&qp->lock);
	return posted;
}

int vb_qp_post_recv(struct vb_qp *qp, uint64_t wr_id, const struct ibv_sge *sg, int num_sge)
{
	int err;

	if (unlikely(qp->epoch != vb_epoch))
		return vb_refuse_inherited();
	vb_lock(&qp->lock);
	/* A card would have dropped what came while there was no receive: it must not get this. */
	if (unlikely(!recv_queue_depth(&qp->rq) && !qp_rules[qp->type].reliable)) {
		vb_unlock(&qp->lock);
		vb_link_drain();
		vb_lock(&qp->lock);
	}
	err = likely(takes_receives(qp)) ? recv_queue_post(&qp->rq, wr_id, sg, num_sge)
					 : refuse_receive(qp);
	if (unlikely(qp_state(qp) == IBV_QPS_ERR))
		flush_receives(qp);
	else if (unlikely(qp->resp.nak_sent) && !err)
		response_invite(qp);
	vb_unlock(&qp->lock);
	return err;
}
