// SPDX-License-Identifier: BSD-2-Clause
/* Creates endpoints and connects them, on either link layer. */
#include "harness.h"

struct ibv_context *open_adapter(int place)
{
	int count;
	struct ibv_device **devices = ibv_get_device_list(&count);

	if (!devices || place >= count) {
		fail_msg("%s", "no RDMA device: start the test with `verbatim run`");
		abort();
	}

	struct ibv_context *context = owned_quietly(ibv_open_device(devices[place]));

	ibv_free_device_list(devices);
	return context;
}

struct ibv_context *open_context(void)
{
	return open_adapter(0);
}

struct ibv_device_attr device_limits(struct ibv_context *context)
{
	struct ibv_device_attr limits;

	assert_ok(ibv_query_device(context, &limits));
	return limits;
}

struct ibv_port_attr port_attributes(struct ibv_context *context, int number)
{
	struct ibv_port_attr attr;

	assert_ok(ibv_query_port(context, number, &attr));
	return attr;
}

static uint64_t usual_send_ops(enum ibv_qp_type type)
{
	uint64_t ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;

	if (type != IBV_QPT_UD)
		ops |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	if (type != IBV_QPT_UD && type != IBV_QPT_UC)
		ops |= IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
		       IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	return ops;
}

static void create_cq(struct endpoint *ep)
{
	const struct endpoint_options *options = &ep->options;
	int cqe = options->cqe ? options->cqe : 4 * (int)options->depth;

	if (options->channel)
		ep->channel = owned_quietly(ibv_create_comp_channel(ep->context));
	ep->cq = owned_quietly(ibv_create_cq(ep->context, cqe, ep, ep->channel, 0));
}

static void create_qp(struct endpoint *ep)
{
	const struct endpoint_options *options = &ep->options;
	struct ibv_qp_init_attr_ex attr = {
		.qp_context = ep,
		.send_cq = ep->cq,
		.recv_cq = options->recv_cq ? options->recv_cq : ep->cq,
		.srq = options->srq,
		.cap = { .max_send_wr = options->depth,
			 .max_send_sge = options->sges,
			 .max_inline_data = options->max_inline },
		.qp_type = options->type,
		.sq_sig_all = options->signal_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = ep->pd,
	};

	if (!options->srq && options->type != IBV_QPT_XRC_SEND) {
		attr.cap.max_recv_wr = options->depth;
		attr.cap.max_recv_sge = options->sges;
	}
	if (options->wr_api) {
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = usual_send_ops(options->type) | options->more_send_ops;
	}
	ep->qp = owned_quietly(ibv_create_qp_ex(ep->context, &attr));
	ep->cap = attr.cap;
}

static void find_local_address(struct endpoint *ep)
{
	const struct ibv_port_attr port = port_attributes(ep->context, ep->options.port);

	assert_ok(ibv_query_gid(ep->context, ep->options.port, ep->options.gid_index,
				&ep->local.gid));
	if (port.link_layer == IBV_LINK_LAYER_ETHERNET)
		ep->options.global = true;
	ep->local.lid = port.lid;
	ep->local.qpn = ep->qp->qp_num;
	/* Just below 2^24, so that most tests see the sequence numbers wrap. */
	ep->local.psn = 0xfffffd - my_rank();
}

void use_region(struct endpoint *ep, struct ibv_mr *mr)
{
	ep->mr = mr;
	ep->buf = mr->addr;
	ep->local.addr = (uintptr_t)mr->addr;
	ep->local.rkey = mr->rkey;
}

struct endpoint *open_endpoint_with(const struct endpoint_options *options)
{
	struct endpoint *ep = owned_pages(sizeof(*ep));

	ep->options = *options;
	if (options->pd)
		ep->context = options->pd->context;
	else
		ep->context = options->cq ? options->cq->context : open_adapter(options->device);
	ep->pd = options->pd ? options->pd : owned_quietly(ibv_alloc_pd(ep->context));
	ep->buf = owned_pages(options->size);
	use_region(ep,
		   owned_quietly(ibv_reg_mr(ep->pd, ep->buf, options->size, options->mr_access)));
	ep->cq = options->cq;
	if (!ep->cq)
		create_cq(ep);
	create_qp(ep);
	find_local_address(ep);
	return ep;
}

struct ibv_ah_attr path_to_remote(const struct endpoint *ep)
{
	struct ibv_ah_attr path = { .dlid = ep->remote.lid, .port_num = ep->options.port };

	if (ep->options.global) {
		path.is_global = 1;
		path.grh = (struct ibv_global_route){ .dgid = ep->remote.gid,
						      .sgid_index = ep->options.gid_index,
						      .hop_limit = 64 };
	}
	return path;
}

static int required_mask(enum ibv_qp_type type, enum ibv_qp_state state)
{
	enum {
		PORT_MASK = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
		PATH = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
		RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		REQUESTER = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			    IBV_QP_MAX_QP_RD_ATOMIC,
		CONNECTED = PORT_MASK | IBV_QP_ACCESS_FLAGS,
	};
	/* Into INIT, RTR and RTS. */
	static const int masks[][3] = {
		[IBV_QPT_RC] = { CONNECTED, PATH | RESPONDER, IBV_QP_SQ_PSN | REQUESTER },
		[IBV_QPT_UC] = { CONNECTED, PATH, IBV_QP_SQ_PSN },
		[IBV_QPT_UD] = { PORT_MASK | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN },
		[IBV_QPT_XRC_SEND] = { CONNECTED, PATH, IBV_QP_SQ_PSN | REQUESTER },
		[IBV_QPT_XRC_RECV] = { CONNECTED, PATH | RESPONDER,
				       IBV_QP_SQ_PSN | IBV_QP_TIMEOUT },
	};

	assert_in_range(state, IBV_QPS_INIT, IBV_QPS_RTS);
	return IBV_QP_STATE | masks[type][state - IBV_QPS_INIT];
}

int step_attributes(const struct endpoint *ep, enum ibv_qp_state state, struct ibv_qp_attr *attr)
{
	const struct endpoint_options *options = &ep->options;

	*attr = (struct ibv_qp_attr){
		.qp_state = state,
		.port_num = ep->options.port,
		.pkey_index = options->pkey_index,
		.qkey = QKEY,
		.qp_access_flags = options->qp_access,
		.ah_attr = path_to_remote(ep),
		.path_mtu = options->mtu,
		.dest_qp_num = ep->remote.qpn,
		.rq_psn = ep->remote.psn,
		.sq_psn = ep->local.psn,
		.max_dest_rd_atomic = options->rd_atomic,
		.max_rd_atomic = options->rd_atomic,
		.min_rnr_timer = options->min_rnr_timer,
		.timeout = options->timeout,
		.retry_cnt = options->retry_cnt,
		.rnr_retry = options->rnr_retry,
	};
	return required_mask(options->type, state);
}

void bring_up(struct endpoint *ep, enum ibv_qp_state state)
{
	for (enum ibv_qp_state next = state_of(ep->qp) + 1; next <= state; next++) {
		struct ibv_qp_attr attr;
		int mask = step_attributes(ep, next, &attr);

		assert_ok(ibv_modify_qp(ep->qp, &attr, mask));
	}
	if (ep->options.type == IBV_QPT_UD && state == IBV_QPS_RTS) {
		struct ibv_ah_attr path = path_to_remote(ep);

		ep->ah = owned_quietly(ibv_create_ah(ep->pd, &path));
	}
}

void set_state(struct ibv_qp *qp, enum ibv_qp_state state)
{
	assert_ok(ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE));
}

enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_ok(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
	return attr.qp_state;
}

void exchange_addresses(struct endpoint *ep)
{
	tell_bytes(&ep->local, sizeof(ep->local));
	hear_bytes(&ep->remote, sizeof(ep->remote));
}

struct endpoint *connect_endpoint(struct endpoint *ep)
{
	exchange_addresses(ep);
	bring_up(ep, IBV_QPS_RTS);
	meet_partner();
	return ep;
}

void connect_locally(struct endpoint *a, struct endpoint *b)
{
	a->remote = b->local;
	b->remote = a->local;
	bring_up(a, IBV_QPS_RTS);
	bring_up(b, IBV_QPS_RTS);
}
