// SPDX-License-Identifier: BSD-2-Clause
/* Queue pairs: making, changing, querying and destroying them. */
#include <inttypes.h>

#include "verbs/edge.h"

enum {
	SENDS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	UNRELIABLE_OPS = SENDS | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
			 IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_BIND_MW |
			 IBV_QP_EX_WITH_SEND_WITH_INV,
	RELIABLE_OPS = UNRELIABLE_OPS | IBV_QP_EX_WITH_RDMA_READ |
		       IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
	RSS_ATTRIBUTES = IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
	MELLANOX_PCI_VENDOR = 0x15b3,
};

static int destroy_qp(struct ib_uobject *uobject)
{
	struct user_qp *qp = container_of(uobject, struct user_qp, uobject.uobject);
	const int error = ib_destroy_qp_user(qp->core, NULL);

	if (error)
		return error;
	event_source_mute(&qp->async_events);
	vb_uobject_remove(uobject);
	release_driver_data(qp->driver);
	release_pd(qp->ibv.pd);
	free(qp);
	return 0;
}

static int destroy_qp_at_close(struct ib_uobject *uobject)
{
	vb_ib_leave_groups(container_of(uobject, struct user_qp, uobject.uobject)->core);
	return destroy_qp(uobject);
}

static uint64_t send_ops_of(struct ibv_context *context, enum ibv_qp_type type)
{
	const struct vb_model_info *model = to_adapter(context)->model;

	if (type == IBV_QPT_UC)
		return UNRELIABLE_OPS;
	if (type == IBV_QPT_UD)
		return SENDS;
	if (type == IBV_QPT_RAW_PACKET)
		return IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_TSO;
	return RELIABLE_OPS | (model->flush ? VB_QP_EX_WITH_FLUSH : 0) |
	       (model->atomic_write ? VB_QP_EX_WITH_ATOMIC_WRITE : 0);
}

static int check_send_ops(struct ibv_context *context, enum ibv_qp_type type, uint64_t asked)
{
	const uint64_t lacking = asked & ~send_ops_of(context, type);

	if (lacking & (VB_QP_EX_WITH_FLUSH | VB_QP_EX_WITH_ATOMIC_WRITE) && is_mlx5(context))
		return vb_refuse(EOPNOTSUPP,
				 "a ConnectX has no flush or atomic write; --model generic does");
	if (lacking)
		return vb_refuse(EOPNOTSUPP, "this type of QP lacks the send_ops_flags %#" PRIx64,
				 lacking);
	return 0;
}

static int translate_rss(struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr,
			 struct ib_qp_init_attr *init)
{
	const struct ibv_rx_hash_conf *hash = &attr->rx_hash_conf;

	if ((attr->comp_mask & RSS_ATTRIBUTES) != RSS_ATTRIBUTES || !attr->rwq_ind_tbl)
		return vb_refuse(EINVAL, "an indirection table and a hash come only together");
	if (hash->rx_hash_function != IBV_RX_HASH_FUNC_TOEPLITZ)
		return vb_refuse(EOPNOTSUPP, "the only hash function is Toeplitz");
	if (hash->rx_hash_key_len != sizeof(init->rx_hash.key) || !hash->rx_hash_key)
		return vb_refuse(EINVAL, "the hash key must have %zu bytes",
				 sizeof(init->rx_hash.key));
	init->rwq_ind_tbl = to_core_ind_table(attr->rwq_ind_tbl);
	init->rx_hash.fields = hash->rx_hash_fields_mask;
	memcpy(init->rx_hash.key, hash->rx_hash_key, sizeof(init->rx_hash.key));
	return check_belongs(context, attr->rwq_ind_tbl, "indirection table");
}

/* Reads only the fields that comp_mask names: a caller's struct may end before the others. */
static int translate_options(struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr,
			     struct ib_qp_init_attr *init)
{
	const uint32_t mask = attr->comp_mask;

	if (mask >= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS << 1)
		return vb_refuse(EINVAL, "comp_mask %#x has unknown bits", mask);
	if (mask & IBV_QP_INIT_ATTR_MAX_TSO_HEADER &&
	    attr->max_tso_header > (attr->qp_type == IBV_QPT_RAW_PACKET ? VB_MAX_TSO_HEADER : 0))
		return vb_refuse(EINVAL, "max_tso_header is for a raw packet QP, and up to %d",
				 VB_MAX_TSO_HEADER);
	if (mask & IBV_QP_INIT_ATTR_CREATE_FLAGS)
		init->create_flags = attr->create_flags;
	if (init->create_flags & ~IBV_QP_CREATE_BLOCK_SELF_MCAST_LB)
		return vb_refuse(EOPNOTSUPP, "the device lacks the creation flags %#x",
				 init->create_flags & ~IBV_QP_CREATE_BLOCK_SELF_MCAST_LB);
	if (mask & RSS_ATTRIBUTES)
		return translate_rss(context, attr, init);
	if (mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		return check_send_ops(context, attr->qp_type, attr->send_ops_flags);
	return 0;
}

static int translate(struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr,
		     struct ib_qp_init_attr *init)
{
	const uint32_t domain =
		attr->qp_type == IBV_QPT_XRC_RECV ? IBV_QP_INIT_ATTR_XRCD : IBV_QP_INIT_ATTR_PD;

	if (attr->qp_type < IBV_QPT_RC ||
	    (attr->qp_type > IBV_QPT_UD && attr->qp_type < IBV_QPT_RAW_PACKET))
		return vb_refuse(EINVAL, "there is no QP type %d", attr->qp_type);
	if (!(attr->comp_mask & domain))
		return vb_refuse(EINVAL, "IBV_QP_INIT_ATTR_%s is missing",
				 domain == IBV_QP_INIT_ATTR_PD ? "PD" : "XRCD");
	init->qp_type = (enum ib_qp_type)attr->qp_type;
	init->sq_sig_type = attr->sq_sig_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR;
	if (domain == IBV_QP_INIT_ATTR_XRCD) {
		init->xrcd = to_core_xrcd(attr->xrcd);
		return check_belongs(context, attr->xrcd, "XRC domain");
	}
	init->cap = vb_qp_cap_from_user(&attr->cap);
	init->send_cq = to_core_cq(attr->send_cq);
	if (check_belongs(context, attr->pd, "PD") ||
	    check_belongs(context, attr->send_cq, "send CQ"))
		return -EINVAL;
	if (attr->qp_type == IBV_QPT_XRC_SEND)
		return 0;
	init->recv_cq = to_core_cq(attr->recv_cq);
	init->srq = to_core_srq(attr->srq);
	return check_belongs(context, attr->recv_cq, "receive CQ")
		       ?: check_belongs(context, attr->srq, "SRQ");
}

/* A card gives a DC target its number only when it is ready to receive. */
static uint32_t shown_number(const struct user_qp *qp)
{
	return qp->type == VB_QP_DCT && qp->ibv.state < IBV_QPS_RTR ? 0 : qp->core->qp_num;
}

static struct ibv_qp *publish(struct user_qp *qp, struct ibv_context *context)
{
	qp->hw = qp->core->hw;
	qp->type = vb_ib_qp_type(qp->core);
	qp->core->uobject = &qp->uobject;
	hold_pd(qp->ibv.pd);
	vb_uobject_add(to_ucontext(context), &qp->uobject.uobject, destroy_qp_at_close);
	qp->ibv.context = context;
	qp->ibv.handle = qp->uobject.uobject.handle;
	qp->ibv.qp_type = (enum ibv_qp_type)qp->core->qp_type;
	qp->ibv.qp_num = shown_number(qp);
	pthread_mutex_init(&qp->ibv.mutex, NULL);
	pthread_cond_init(&qp->ibv.cond, NULL);
	install_batch_ops(qp);
	check_qp(qp);
	return &qp->ibv;
}

static void scatter_by_default(struct user_qp *qp, bool signal_all)
{
	const char *setting = getenv("MLX5_SCATTER_TO_CQE");

	if (is_mlx5(qp->ibv.context) && !(setting && !strcmp(setting, "0")))
		vb_qp_scatter_to_cqe(qp->hw, signal_all ? VB_CQE_MAX_DATA : 0, VB_CQE_MAX_DATA);
}

struct ibv_qp *vb_verbs_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				  struct vb_udata *udata)
{
	struct ib_qp_init_attr init = { .event_handler = raise_async_event };
	const int error =
		translate(context, attr, &init) ?: translate_options(context, attr, &init);
	struct user_qp *qp = error ? return_null(error) : new_object(sizeof(*qp));

	if (!qp)
		return NULL;
	qp->ibv = (struct ibv_qp){ .qp_context = attr->qp_context,
				   .pd = attr->qp_type == IBV_QPT_XRC_RECV ? NULL : attr->pd,
				   .send_cq = attr->send_cq,
				   .recv_cq = attr->recv_cq,
				   .srq = attr->srq };
	qp->extended = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	udata->send_ops |=
		qp->extended ? attr->send_ops_flags : send_ops_of(context, attr->qp_type);
	if (attr->comp_mask & IBV_QP_INIT_ATTR_MAX_TSO_HEADER)
		udata->max_tso_header = attr->max_tso_header;
	qp->async_events = async_source(context, qp);
	init.qp_context = &qp->async_events;
	qp->core = ib_create_qp_user(to_ucontext(context)->device, to_core_pd(qp->ibv.pd), &init,
				     udata_for(udata, context, qp->ibv.pd), &qp->uobject, NULL);
	if (IS_ERR(qp->core))
		return abandon(qp, PTR_ERR(qp->core));
	ib_qp_usecnt_inc(qp->core);
	attr->cap = vb_qp_cap_to_user(&init.cap);
	qp->all_ports = udata->all_ports;
	qp->sending = qp->receiving = queue_use_in(context, qp->ibv.pd);
	publish(qp, context);
	scatter_by_default(qp, attr->sq_sig_all);
	return &qp->ibv;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	VB_CALL_NAMED("ibv_create_qp_ex");

	if (return_errno(require(attr)))
		return NULL;
	return vb_verbs_create_qp(context, attr, &(struct vb_udata){ 0 });
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	VB_CALL();
	struct ibv_qp_init_attr_ex attr;
	struct ibv_qp *qp;

	if (return_errno(require(pd, qp_init_attr)))
		return NULL;
	attr = (struct ibv_qp_init_attr_ex){
		.qp_context = qp_init_attr->qp_context,
		.send_cq = qp_init_attr->send_cq,
		.recv_cq = qp_init_attr->recv_cq,
		.srq = qp_init_attr->srq,
		.cap = qp_init_attr->cap,
		.qp_type = qp_init_attr->qp_type,
		.sq_sig_all = qp_init_attr->sq_sig_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};
	qp = create_qp_ex(pd->context, &attr);
	qp_init_attr->cap = attr.cap;
	return qp;
}

static struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	VB_CALL_NAMED("ibv_open_qp");
	const uint32_t required =
		IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
	struct ib_qp_open_attr open = { .event_handler = raise_async_event };
	struct vb_udata udata = { 0 };
	struct user_qp *qp;
	int error;

	if (return_errno(require(attr)))
		return NULL;
	if (attr->comp_mask >= IBV_QP_OPEN_ATTR_RESERVED)
		return refuse_null(EOPNOTSUPP, "comp_mask %#x has unknown bits", attr->comp_mask);
	if (required & ~attr->comp_mask)
		return refuse_null(EINVAL, "comp_mask needs IBV_QP_OPEN_ATTR_NUM, _XRCD and _TYPE");
	error = check_belongs(context, attr->xrcd, "XRC domain");
	qp = error ? return_null(error) : new_object(sizeof(*qp));
	if (!qp)
		return NULL;
	if (attr->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT)
		qp->ibv.qp_context = attr->qp_context;
	qp->ibv.state = IBV_QPS_UNKNOWN;
	qp->async_events = async_source(context, qp);
	open.qp_context = &qp->async_events;
	open.qp_num = attr->qp_num;
	open.qp_type = (enum ib_qp_type)attr->qp_type;
	qp->core = vb_ib_open_qp(to_core_xrcd(attr->xrcd), &open, udata_for(&udata, context, NULL));
	return IS_ERR(qp->core) ? abandon(qp, PTR_ERR(qp->core)) : publish(qp, context);
}

/* Programs give both ends of an XRC connection the masks of RC, and the kernel lets them. */
static int ignored_attributes(enum ibv_qp_type type)
{
	if (type == IBV_QPT_XRC_SEND)
		return IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	if (type == IBV_QPT_XRC_RECV)
		return IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
	return 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	VB_CALL();
	struct vb_udata udata = { 0 };
	struct ib_qp_attr values;
	int error = require(qp, attr), mask;

	if (error)
		return return_errno(error);
	mask = attr_mask & ~ignored_attributes(qp->qp_type);
	vb_qp_attr_from_user(&values, attr, mask);
	error = ib_modify_qp_with_udata(to_core_qp(qp), &values, mask,
					udata_for(&udata, qp->context, NULL));
	if (error)
		return return_errno(error);
	if (mask & IBV_QP_STATE)
		qp->state = attr->qp_state;
	if (!qp->qp_num)
		qp->qp_num = shown_number(to_user_qp(qp));
	return 0;
}

/* Every message waits for its turn, so no burst is longer than one. */
static int modify_qp_rate_limit(struct ibv_qp *qp, struct ibv_qp_rate_limit_attr *attr)
{
	VB_CALL_NAMED("ibv_modify_qp_rate_limit");

	if (return_errno(require(attr)))
		return EINVAL;
	if (attr->comp_mask)
		return refuse_positive(EINVAL, "comp_mask must be 0");
	if ((attr->max_burst_sz || attr->typical_pkt_sz) && !attr->rate_limit)
		return refuse_positive(EINVAL, "max_burst_sz and typical_pkt_sz need a rate_limit");
	return ibv_modify_qp(qp, &(struct ibv_qp_attr){ .rate_limit = attr->rate_limit },
			     IBV_QP_RATE_LIMIT);
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
		 struct ibv_qp_init_attr *init_attr)
{
	VB_CALL();
	struct ib_qp_init_attr init;
	struct ib_qp_attr values;
	struct ibv_qp_attr whole;
	const int error = require(attr) ?: ib_query_qp(to_core_qp(qp), &values, attr_mask, &init);

	if (error)
		return return_errno(error);
	vb_qp_attr_to_user(&whole, &values, ~0);
	/* The struct of the oldest programs ends before rate_limit. */
	memcpy(attr, &whole,
	       attr_mask & IBV_QP_RATE_LIMIT ? sizeof(whole)
					     : offsetof(struct ibv_qp_attr, rate_limit));
	if (init_attr)
		*init_attr = (struct ibv_qp_init_attr){
			.qp_context = qp->qp_context,
			.send_cq = qp->send_cq,
			.recv_cq = qp->recv_cq,
			.srq = qp->srq,
			.cap = whole.cap,
			.qp_type = qp->qp_type,
			.sq_sig_all = init.sq_sig_type == IB_SIGNAL_ALL_WR,
		};
	if (attr_mask & IBV_QP_STATE)
		qp->state = whole.qp_state;
	return 0;
}

int ibv_destroy_qp(struct ibv_qp *ibv_qp)
{
	VB_CALL();
	struct user_qp *qp = to_user_qp(ibv_qp);
	int error = require(qp) ?: vb_device_admit(vb_epoch);

	if (error)
		return return_errno(error);
	if (!atomic_read(&qp->core->usecnt))
		settle_events(&qp->async_events, &ibv_qp->mutex, &ibv_qp->cond,
			      &ibv_qp->events_completed);
	error = destroy_qp(&qp->uobject.uobject);
	if (error)
		event_source_unmute(&qp->async_events);
	return return_errno(error);
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	VB_CALL();

	if (require(qp))
		return NULL;
	if (to_user_qp(qp)->extended)
		return &to_user_qp(qp)->ex;
	vb_explain_refusal(NULL, "the QP was made without IBV_QP_INIT_ATTR_SEND_OPS_FLAGS");
	return NULL;
}

int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	VB_CALL();

	return return_errno(ib_attach_mcast(to_core_qp(qp), (void *)gid, lid));
}

int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	VB_CALL();

	return return_errno(ib_detach_mcast(to_core_qp(qp), (void *)gid, lid));
}

/* Only a message's last word is known to land last: memcpy() places the rest in any order. */
int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
	(void)qp;
	(void)op;
	(void)flags;
	return 0;
}

static uint32_t ece_vendor(const struct ibv_qp *qp)
{
	const struct vb_model_info *model = to_adapter(qp->context)->model;

	return model->mlx5 ? MELLANOX_PCI_VENDOR : model->vendor_id;
}

/* The device has no optional transport features, so every negotiation ends with none. */
int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	VB_CALL();
	const int error = require(qp, ece) ?: vb_device_admit(to_core_qp(qp)->res.epoch);

	if (!error)
		*ece = (struct ibv_ece){ .vendor_id = ece_vendor(qp) };
	return return_errno(error);
}

int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	VB_CALL();

	if (return_errno(require(qp, ece)))
		return EINVAL;
	if (!ece->vendor_id)
		return refuse_positive(EOPNOTSUPP, "the peer's device has no ECE");
	if (ece->comp_mask || ece->vendor_id != ece_vendor(qp))
		return refuse_positive(EINVAL, "comp_mask must be 0, and vendor_id %#x",
				       ece_vendor(qp));
	return ibv_query_ece(qp, ece);
}

void install_qp_ops(struct verbs_context *verbs)
{
	verbs->create_qp_ex = create_qp_ex;
	verbs->open_qp = open_qp;
	verbs->modify_qp_rate_limit = modify_qp_rate_limit;
}
