// SPDX-License-Identifier: BSD-2-Clause
/* Ids: their life, addresses and options. A call that raises an event touches its id no more. */
#include "kernel/cma/id.h"

#include "core/ucontext.h"
#include "core/uverbs.h"
#include "device/hca/adapter.h"

struct kernel_id *id_alloc(enum rdma_ucm_port_space ps, enum ib_qp_type qp_type)
{
	struct kernel_id *id = calloc(1, sizeof(*id));

	if (!id)
		return NULL;
	id->id = (struct rdma_cm_id){ .route.addr.dev_addr.net = &init_net,
				      .ps = ps,
				      .qp_type = qp_type };
	mutex_init(&id->handler_mutex);
	pthread_mutex_init(&id->qp_mutex, NULL);
	events_init(id);
	return id;
}

struct rdma_cm_id *rdma_create_id(struct net *net, rdma_cm_event_handler handler, void *context,
				  enum rdma_ucm_port_space ps, enum ib_qp_type qp_type)
{
	SLEEPING_CALL();
	int error = admit(handler, "handler") ?: runtime_start() ?: vb_cm_start();
	struct kernel_id *id;

	(void)net;
	if (error)
		return ERR_PTR(error);
	id = id_alloc(ps, qp_type);
	if (!id)
		return ERR_PTR(vb_refuse(ENOMEM, "no memory for an id"));
	id->id.event_handler = handler;
	id->id.context = context;
	id->announced = true;
	error = vb_cm_create_id(ps, (enum ibv_qp_type)qp_type, queue_event, id, &id->cm);
	if (!error)
		return &id->id;
	free(id);
	return ERR_PTR(error);
}

bool id_would_deadlock(struct kernel_id *id, const char *advice)
{
	if (!lockdep_is_held(&id->handler_mutex))
		return false;
	vb_warn("the caller holds the id's handler lock, so Linux would deadlock; %s", advice);
	return true;
}

void rdma_destroy_id(struct rdma_cm_id *handle)
{
	SLEEPING_CALL();
	struct kernel_id *id = to_kernel_id(handle);

	if (IS_ERR_OR_NULL(handle)) {
		vb_warn("there is no id");
		return;
	}
	if (id_would_deadlock(id, "a handler destroys its id by returning nonzero"))
		return;
	mutex_lock(&id->handler_mutex);
	id->silenced = true;
	mutex_unlock(&id->handler_mutex);
	id_destroy(id);
}

void rdma_lock_handler(struct rdma_cm_id *id)
{
	mutex_lock(&to_kernel_id(id)->handler_mutex);
}

void rdma_unlock_handler(struct rdma_cm_id *id)
{
	mutex_unlock(&to_kernel_id(id)->handler_mutex);
}

void id_refresh(struct kernel_id *id)
{
	struct rdma_route *shown = &id->id.route;
	struct vb_cm_route route;

	vb_cm_query(id->cm, &route);
	memcpy(&shown->addr.src_addr, &route.source, sizeof(route.source));
	memcpy(&shown->addr.dst_addr, &route.destination, sizeof(route.destination));
	id->id.qp_type = (enum ib_qp_type)route.qp_type;
	if (!route.adapter)
		return;
	id->id.device = vb_ib_device_of(route.adapter);
	id->id.port_num = route.port_num;
	VB_COPY_PLAIN_PATH_FIELDS(&id->path, &route.path);
	id->path.reversible = route.path.reversible;
	if (!route.has_path)
		return;
	id->path.ib.dlid = route.path.dlid;
	id->path.ib.slid = route.path.slid;
	id->path.service_id = rdma_get_service_id(
		&id->id, (void *)(id->has_connection ? &route.source : &route.destination));
	id->path.rec_type =
		route.adapter->ethernet ? SA_PATH_REC_TYPE_ROCE_V2 : SA_PATH_REC_TYPE_IB;
	shown->path_rec = &id->path;
	shown->num_pri_alt_paths = 1;
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	SLEEPING_CALL();
	const int error = admit(id, "id") ?: vb_cm_bind(to_kernel_id(id)->cm, addr);

	if (!error)
		id_refresh(to_kernel_id(id));
	return error;
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	SLEEPING_CALL();
	struct sockaddr_in any = { .sin_family = AF_INET };
	int error = admit(id, "id");

	(void)backlog; /* which Linux heeds on iWARP alone */
	if (!error && id->route.addr.src_addr.ss_family == AF_UNSPEC)
		error = rdma_bind_addr(id, (struct sockaddr *)&any);
	return error ?: vb_cm_listen(to_kernel_id(id)->cm);
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr,
		      const struct sockaddr *dst_addr, unsigned long timeout_ms)
{
	SLEEPING_CALL();

	(void)timeout_ms; /* the answer is known at once */
	return admit(id, "id") ?: vb_cm_resolve_addr(to_kernel_id(id)->cm, src_addr, dst_addr);
}

int rdma_resolve_route(struct rdma_cm_id *id, unsigned long timeout_ms)
{
	SLEEPING_CALL();
	const int error = admit(id, "id");

	if (error || !timeout_ms)
		return error ?: vb_refuse(EINVAL, "timeout_ms is 0");
	return vb_cm_resolve_route(to_kernel_id(id)->cm, vb_min(timeout_ms, UINT_MAX));
}

int rdma_set_ib_path(struct rdma_cm_id *id, struct sa_path_rec *path_rec)
{
	SLEEPING_CALL();
	const int error = path_rec ? admit(id, "id") : vb_refuse(EINVAL, "there is no path");
	struct ibv_sa_path_rec path = { 0 };

	if (error)
		return error;
	VB_COPY_PLAIN_PATH_FIELDS(&path, path_rec);
	path.reversible = path_rec->reversible;
	path.dlid = path_rec->ib.dlid;
	return vb_cm_set_path(to_kernel_id(id)->cm, &path);
}

static int set_option(struct rdma_cm_id *id, enum vb_cm_option option, int value)
{
	return admit(id, "id") ?: vb_cm_set_option(to_kernel_id(id)->cm, option, value);
}

void rdma_set_service_type(struct rdma_cm_id *id, int tos)
{
	SLEEPING_CALL();

	set_option(id, VB_CM_TOS, tos);
}

int rdma_set_reuseaddr(struct rdma_cm_id *id, int reuse)
{
	VB_CALL();

	return set_option(id, VB_CM_REUSEADDR, reuse);
}

int rdma_set_afonly(struct rdma_cm_id *id, int afonly)
{
	VB_CALL();

	return set_option(id, VB_CM_AFONLY, afonly);
}

int rdma_set_ack_timeout(struct rdma_cm_id *id, u8 timeout)
{
	SLEEPING_CALL();

	return set_option(id, VB_CM_ACK_TIMEOUT, timeout);
}

int rdma_set_min_rnr_timer(struct rdma_cm_id *id, u8 min_rnr_timer)
{
	SLEEPING_CALL();

	if (min_rnr_timer > IB_RNR_TIMER_491_52)
		return vb_refuse(EINVAL, "the timer has five bits, and %u does not fit",
				 min_rnr_timer);
	if (!IS_ERR_OR_NULL(id) && id->qp_type != IB_QPT_RC && id->qp_type != IB_QPT_XRC_TGT) {
		vb_warn("only an id of type RC or XRC_TGT has an RNR timer");
		return -EINVAL;
	}
	return set_option(id, VB_CM_MIN_RNR_TIMER, min_rnr_timer);
}

int rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *addr, u8 join_state, void *context)
{
	SLEEPING_CALL();
	struct vb_cm_membership *membership;
	const int error = admit(id, "id");

	if (error)
		return error;
	if (id->qp) {
		vb_warn("an id with a QP of its own cannot join a group");
		return -EINVAL;
	}
	return vb_cm_join(to_kernel_id(id)->cm, addr, join_state, context, &membership);
}

void rdma_leave_multicast(struct rdma_cm_id *id, struct sockaddr *addr)
{
	SLEEPING_CALL();
	struct vb_cm_membership *membership = vb_cm_find_membership(to_kernel_id(id)->cm, addr);

	if (membership)
		vb_cm_leave(membership);
	withdraw_join(to_kernel_id(id), addr);
}

int rdma_addr_size(const struct sockaddr *addr)
{
	return (int)vb_cm_address_length(addr);
}

__be64 rdma_get_service_id(struct rdma_cm_id *id, struct sockaddr *addr)
{
	const union cm_address *address = (const void *)addr;

	if (addr->sa_family == AF_IB)
		return address->ib.sib_sid;
	return cpu_to_be64((u64)id->ps << 16 | cm_address_port(address));
}

void rdma_read_gids(struct rdma_cm_id *id, union ib_gid *sgid, union ib_gid *dgid)
{
	if (sgid)
		*sgid = to_kernel_id(id)->path.sgid;
	if (dgid)
		*dgid = to_kernel_id(id)->path.dgid;
}

/* This runs before libverbatim's own, so that captures and counters have the last messages. */
static __attribute__((destructor)) void at_exit(void)
{
	vb_cm_bid_farewell();
}
