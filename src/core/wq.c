// SPDX-License-Identifier: BSD-2-Clause
/* Work queues, and the indirection tables that spread Ethernet frames over them. */
#include "core/sizes.h"

struct core_wq {
	struct ib_wq ib;
	struct event_sink events;
};

struct core_table {
	struct ib_rwq_ind_table ib;
	struct vb_qp *queues[]; /* and after them the array that ib.ind_tbl points to */
};

static struct quota tables = { .kind = "indirection tables", .limit = VB_MAX_RSS_TABLES };

/* The device knows a work queue as a QP, and so reports its failure as that of one. */
static void deliver_event(struct event_sink *sink, const struct ib_event *raised)
{
	struct ib_wq *wq = &container_of(sink, struct core_wq, events)->ib;
	struct ib_event event = { wq->device, .element.wq = wq, IB_EVENT_WQ_FATAL };

	if (wq->event_handler &&
	    (raised->event == IB_EVENT_WQ_FATAL || raised->event == IB_EVENT_QP_FATAL))
		wq->event_handler(&event, wq->wq_context);
}

static int check_wq_attr(const struct ib_device *device, const struct ib_wq_init_attr *attr)
{
	if (!attr)
		return refuse_missing("ib_wq_init_attr");
	if (attr->wq_type != IB_WQT_RQ)
		return vb_refuse(EINVAL, "there is no type %d of work queue", attr->wq_type);
	if (attr->create_flags)
		return vb_refuse(EOPNOTSUPP, "the device lacks the creation flags %#x",
				 attr->create_flags);
	if (!attr->max_wr)
		return vb_refuse(EINVAL, "max_wr is 0");
	return check_part(device, attr->cq, "CQ");
}

struct ib_wq *vb_ib_create_wq(struct ib_pd *pd, struct ib_wq_init_attr *attr,
			      struct ib_udata *udata)
{
	int error = admit(pd, "PD") ?: check_wq_attr(pd->device, attr);
	struct vb_qp_init init;
	struct core_wq *wq;

	if (error)
		return ERR_PTR(error);
	wq = calloc(1, sizeof(*wq));
	if (!wq)
		return ERR_PTR(refuse_no_memory());
	wq->ib = (struct ib_wq){ .device = pd->device,
				 .wq_context = attr->wq_context,
				 .event_handler = attr->event_handler,
				 .pd = pd,
				 .cq = attr->cq,
				 .res = pd->res };
	sink_init(&wq->events, udata, deliver_event);
	init = (struct vb_qp_init){
		.adapter = pd->device->hw,
		.type = VB_QP_WQ,
		.driver = driver_of(pd->device, udata),
		.pdn = pd->pdn,
		.recv_cq = attr->cq->hw,
		.cap = { .max_recv_wr = attr->max_wr, .max_recv_sge = attr->max_sge },
		.owner = other_owner(&wq->events),
		.allocator = udata_allocator(udata),
	};
	error = grant_receive_queue(init.driver, &init.cap) ?: vb_qp_create(&init, &wq->ib.hw);
	if (error) {
		free(wq);
		return ERR_PTR(error);
	}
	note_made(&wq->ib, "work queue", vb_qp_number(wq->ib.hw));
	vb_check_qp_sized(wq->ib.hw, 0, attr->max_wr);
	attr->max_wr = init.cap.max_recv_wr;
	attr->max_sge = init.cap.max_recv_sge;
	wq->ib.wq_num = vb_qp_number(wq->ib.hw);
	atomic_inc(&pd->usecnt);
	atomic_inc(&attr->cq->usecnt);
	return &wq->ib;
}

struct ib_wq *ib_create_wq(struct ib_pd *pd, struct ib_wq_init_attr *wq_attr)
{
	VB_CALL();

	return vb_ib_create_wq(pd, wq_attr, NULL);
}

static const struct {
	const char *name;
	enum ibv_qp_state on_device;
	unsigned int reached_from;
} wq_states[] = {
	[IB_WQS_RESET] = { "RESET", IBV_QPS_RESET, ~0U },
	[IB_WQS_RDY] = { "RDY", IBV_QPS_RTR, 1 << IB_WQS_RESET | 1 << IB_WQS_RDY },
	[IB_WQS_ERR] = { "ERR", IBV_QPS_ERR, 1 << IB_WQS_RDY | 1 << IB_WQS_ERR },
};

int ib_modify_wq(struct ib_wq *wq, struct ib_wq_attr *wq_attr, u32 wq_attr_mask)
{
	VB_CALL();
	int error = wq_attr ? admit_unplugged(wq, "work queue") : refuse_missing("ib_wq_attr");
	struct ibv_qp_attr attr = { 0 };
	enum ib_wq_state from = IB_WQS_RESET, to;
	enum ibv_qp_state on_device;

	if (error)
		return error;
	if (!wq_attr_mask || wq_attr_mask & ~(IB_WQ_STATE | IB_WQ_CUR_STATE | IB_WQ_FLAGS))
		return vb_refuse(EINVAL, "mask %#x is empty or has unknown bits", wq_attr_mask);
	if (wq_attr_mask & IB_WQ_FLAGS && wq_attr->flags & wq_attr->flags_mask)
		return vb_refuse(EOPNOTSUPP, "the device lacks the flags %#x", wq_attr->flags);
	on_device = vb_qp_state(wq->hw);
	if (on_device != IBV_QPS_RESET)
		from = on_device == IBV_QPS_ERR ? IB_WQS_ERR : IB_WQS_RDY;
	if (wq_attr_mask & IB_WQ_CUR_STATE && wq_attr->curr_wq_state != from)
		return vb_refuse(EINVAL, "curr_wq_state is wrong: the queue is in %s",
				 wq_states[from].name);
	to = wq_attr_mask & IB_WQ_STATE ? wq_attr->wq_state : from;
	if ((unsigned int)to > IB_WQS_ERR || !(wq_states[to].reached_from & 1U << from))
		return vb_refuse(EINVAL, "a work queue cannot go from %s to state %d",
				 wq_states[from].name, to);
	attr.qp_state = wq_states[to].on_device;
	error = vb_qp_modify(wq->hw, on_device, &attr, IBV_QP_STATE);
	if (!error)
		wq->state = to;
	return error;
}

int ib_destroy_wq_user(struct ib_wq *wq, struct ib_udata *udata)
{
	VB_CALL();
	const int error =
		admit_inherited(wq, "work queue") ?: check_unused(wq, &wq->usecnt, "work queue");
	struct core_wq *self;

	(void)udata;
	if (error)
		return error;
	self = container_of(wq, struct core_wq, ib);
	if (!inherited(&wq->res)) {
		if (vb_qp_is_attached(wq->hw))
			return vb_refuse(EBUSY, "work queue %#x is in use by a TIR or an RQT",
					 wq->wq_num);
		vb_check_gone(wq);
		vb_check_gone(wq->hw);
		sink_close(&self->events);
		vb_qp_destroy(wq->hw);
	}
	atomic_dec(&wq->cq->usecnt);
	atomic_dec(&wq->pd->usecnt);
	free(self);
	return 0;
}

static int check_table_attr(const struct ib_device *device,
			    const struct ib_rwq_ind_table_init_attr *attr)
{
	const u32 largest = __builtin_ctz(VB_MAX_RSS_TABLE);
	int error = 0;

	if (!attr || !attr->ind_tbl)
		return refuse_missing("list of work queues");
	if (attr->log_ind_tbl_size > largest)
		return vb_refuse(EINVAL, "log_ind_tbl_size %u is above the limit of %u",
				 attr->log_ind_tbl_size, largest);
	for (u32 i = 0; !error && i < 1U << attr->log_ind_tbl_size; i++)
		error = check_part(device, attr->ind_tbl[i], "work queue");
	return error;
}

struct ib_rwq_ind_table *ib_create_rwq_ind_table(struct ib_device *device,
						 struct ib_rwq_ind_table_init_attr *init_attr)
{
	VB_CALL();
	static _Atomic u32 next_number;
	int error = admit_device(device, NULL) ?: check_table_attr(device, init_attr);
	struct core_table *table;
	size_t count;

	if (!error)
		error = quota_take(&tables);
	if (error)
		return ERR_PTR(error);
	count = (size_t)1 << init_attr->log_ind_tbl_size;
	table = malloc(sizeof(*table) + 2 * count * sizeof(void *));
	if (!table) {
		quota_return(&tables);
		return ERR_PTR(refuse_no_memory());
	}
	table->ib = (struct ib_rwq_ind_table){ .device = device,
					       .ind_tbl_num = atomic_fetch_add(&next_number, 1),
					       .log_ind_tbl_size = init_attr->log_ind_tbl_size,
					       .ind_tbl = (struct ib_wq **)&table->queues[count],
					       .res = init_attr->ind_tbl[0]->res };
	for (size_t i = 0; i < count; i++) {
		table->ib.ind_tbl[i] = init_attr->ind_tbl[i];
		table->queues[i] = init_attr->ind_tbl[i]->hw;
		atomic_inc(&init_attr->ind_tbl[i]->usecnt);
	}
	return &table->ib;
}

int ib_destroy_rwq_ind_table(struct ib_rwq_ind_table *table)
{
	VB_CALL();
	const int error = admit_inherited(table, "indirection table")
				  ?: check_unused(table, &table->usecnt, "indirection table");

	if (error)
		return error;
	for (u32 i = 0; i < 1U << table->log_ind_tbl_size; i++)
		atomic_dec(&table->ind_tbl[i]->usecnt);
	free(container_of(table, struct core_table, ib));
	quota_return(&tables);
	return 0;
}

void describe_rss(struct vb_rss *rss, const struct ib_rwq_ind_table *table,
		  const struct ib_rx_hash_conf *hash)
{
	rss->queues = container_of(table, struct core_table, ib)->queues;
	rss->count = 1U << table->log_ind_tbl_size;
	rss->fields = hash->fields;
	memcpy(rss->key, hash->key, sizeof(rss->key));
}
