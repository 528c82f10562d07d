// SPDX-License-Identifier: BSD-2-Clause
/* Endpoints: synchronous ids that are made ready from an rdma_addrinfo in one call. */
#include <rdma/rdma_verbs.h>

#include "rdmacm/objects.h"

enum {
	RESOLVE_TIMEOUT_MS = 2000
};

static int prepare_passive(struct cm_id *id, const struct rdma_addrinfo *info, struct ibv_pd *pd,
			   const struct ibv_qp_init_attr *qp_attr)
{
	if (rdma_bind_addr(&id->base, info->ai_src_addr))
		return -errno;
	if (pd)
		id->base.pd = pd;
	if (qp_attr) {
		id->request_qp = *qp_attr;
		id->request_qp.qp_type = info->ai_qp_type;
		id->makes_qps = true;
	}
	return 0;
}

static int find_route(struct cm_id *id, const struct rdma_addrinfo *info)
{
	if (rdma_resolve_addr(&id->base, info->ai_src_addr, info->ai_dst_addr, RESOLVE_TIMEOUT_MS))
		return -errno;
	if (!info->ai_route_len)
		return inner_result(rdma_resolve_route(&id->base, RESOLVE_TIMEOUT_MS));
	if (rdma_set_option(&id->base, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, info->ai_route,
			    info->ai_route_len))
		return -errno;
	return await_own_event(id);
}

static int prepare_active(struct cm_id *id, const struct rdma_addrinfo *info, struct ibv_pd *pd,
			  struct ibv_qp_init_attr *qp_attr)
{
	if (info->ai_connect_len > sizeof(id->connect_prefix))
		return vb_refuse(EINVAL, "ai_connect_len is %zu, more than any request carries",
				 info->ai_connect_len);
	id->connect_prefix_length = info->ai_connect_len;
	if (info->ai_connect_len)
		memcpy(id->connect_prefix, info->ai_connect, info->ai_connect_len);

	int error = find_route(id, info);

	if (error || !qp_attr)
		return error;
	qp_attr->qp_type = info->ai_qp_type;
	return inner_result(rdma_create_qp(&id->base, pd, qp_attr));
}

int rdma_create_ep(struct rdma_cm_id **result, struct rdma_addrinfo *res, struct ibv_pd *pd,
		   struct ibv_qp_init_attr *qp_init_attr)
{
	VB_CALL();
	struct rdma_cm_id *id;

	if (!result || !res)
		return cm_result(vb_refuse(EINVAL, "the address or the place for the id is NULL"));

	int error = id_create(NULL, NULL, res->ai_port_space, res->ai_qp_type, &id);

	if (error)
		return cm_result(error);
	if (res->ai_flags & RAI_PASSIVE)
		error = prepare_passive(to_id(id), res, pd, qp_init_attr);
	else
		error = prepare_active(to_id(id), res, pd, qp_init_attr);
	if (error)
		rdma_destroy_ep(id);
	else
		*result = id;
	return cm_result(error);
}

void rdma_destroy_ep(struct rdma_cm_id *id)
{
	VB_CALL();

	rdma_destroy_qp(id);
	rdma_destroy_srq(id);
	rdma_destroy_id(id);
}

static int get_request(struct cm_id *listener, struct rdma_cm_id **result)
{
	if (!listener->synchronous)
		return vb_refuse(EINVAL,
				 "the listener has an event channel: use rdma_get_cm_event()");
	if (!result)
		return vb_refuse(EINVAL, "the place for the id is NULL");
	if (!listener->listening)
		return vb_refuse(EINVAL, "the id is not listening");

	int error = await_own_event(listener);

	if (error)
		return error;

	struct rdma_cm_event *event = listener->base.event;
	struct ibv_qp_init_attr qp_attr = listener->request_qp;

	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return vb_refuse(EINVAL, "the listener's next event is %s",
				 rdma_event_str(event->event));
	if (listener->makes_qps && rdma_create_qp(event->id, listener->base.pd, &qp_attr)) {
		error = -errno;
		id_destroy(to_id(event->id));
		drop_own_event(listener);
		return error;
	}
	/* The event goes with the new id, which the program may keep longer than the listener. */
	listener->base.event = NULL;
	event->id->event = event;
	event_hand_over(event);
	*result = event->id;
	return 0;
}

int rdma_get_request(struct rdma_cm_id *listen, struct rdma_cm_id **id)
{
	VB_CALL();
	int error = id_admit(listen);

	return cm_result(error ? error : get_request(to_id(listen), id));
}
