// SPDX-License-Identifier: BSD-2-Clause
/*
 * Ids: their life, addresses and options. A call that raises an event touches its id no more,
 * unless that is synchronous: another thread may have fetched the event and destroyed the id.
 */
#include <stdlib.h>

#include "device/device.h"
#include "device/hca/adapter.h"
#include "rdmacm/objects.h"

int id_admit(struct rdma_cm_id *id)
{
	if (!id)
		return vb_refuse(EINVAL, "the id is NULL");

	int error = vb_device_admit(to_id(id)->epoch);

	if (!error && !to_id(id)->cm)
		return vb_refuse(EBADF, "the id's event channel has been destroyed");
	return error;
}

struct cm_id *id_alloc(void *context, enum rdma_port_space ps, enum ibv_qp_type qp_type)
{
	struct cm_id *id = calloc(1, sizeof(*id));

	if (!id)
		return NULL;
	id->base.context = context;
	id->base.ps = ps;
	id->base.qp_type = qp_type;
	id->epoch = vb_epoch;
	vb_list_init(&id->events);
	vb_list_init(&id->groups);
	return id;
}

/* As in Linux's ucma, only RDMA_PS_IB leaves the choice. */
static enum ibv_qp_type type_in_space(enum rdma_port_space ps, enum ibv_qp_type wanted)
{
	return ps == RDMA_PS_IB ? wanted : ps == RDMA_PS_TCP ? IBV_QPT_RC : IBV_QPT_UD;
}

int id_create(struct rdma_event_channel *channel, void *context, enum rdma_port_space ps,
	      enum ibv_qp_type qp_type, struct rdma_cm_id **result)
{
	int error = channel ? vb_device_admit(to_channel(channel)->epoch) : device_open();

	if (error)
		return error;
	if (!result)
		return vb_refuse(EINVAL, "the place for the id is NULL");

	struct cm_id *id = id_alloc(context, ps, qp_type);

	if (!id)
		return vb_refuse(ENOMEM, "no memory for an id");
	error = vb_cm_create_id(ps, type_in_space(ps, qp_type), queue_event, id, &id->cm);
	if (!error)
		error = id_migrate(id, to_channel(channel));
	if (error) {
		if (id->cm)
			vb_cm_destroy_id(id->cm);
		free(id);
		return error;
	}
	*result = &id->base;
	return 0;
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
		   enum rdma_port_space ps)
{
	VB_CALL();

	return cm_result(id_create(channel, context, ps, type_in_space(ps, IBV_QPT_RC), id));
}

static void await_preparations(struct cm_id *id)
{
	EDGE_LOCKED();

	id->closing = true;
	await_acknowledgements(&id->preparing);
}

/* Ends the manager's part of @id, and leaves its events that were not fetched on @taken. */
static void silence(struct cm_id *id, struct vb_list *taken)
{
	await_preparations(id);
	if (id->cm)
		vb_cm_destroy_id(id->cm);

	EDGE_LOCKED();

	id->cm = NULL;
	vb_list_remove(&id->link);
	channel_withdraw(id, taken);
}

static void free_id(struct cm_id *id)
{
	EDGE_LOCKED();

	await_acknowledgements(&id->unacknowledged);
	channel_remove(id);
	groups_free(id);
	rdma_freeaddrinfo(id->addrinfo);
	free(id);
}

void id_shut_down(struct cm_id *id)
{
	struct vb_list taken = VB_LIST_INIT(taken);

	silence(id, &taken);
	while (!vb_list_empty(&taken)) {
		struct event *event = vb_list_first(&taken, struct event, link);

		vb_list_remove(&event->link);
		if (event->base.listen_id) {
			silence(to_id(event->base.id), &taken);
			free_id(to_id(event->base.id));
		}
		free(event);
	}
}

void id_destroy(struct cm_id *id)
{
	struct channel *own = id->synchronous ? id->channel : NULL;

	id_shut_down(id);
	drop_own_event(id);
	free_id(id);
	if (own)
		channel_close(own);
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
	VB_CALL();
	int error = id ? vb_device_admit(to_id(id)->epoch) : id_admit(id);

	/* It goes whatever the device's state, unless it is the parent's. */
	if (!id || to_id(id)->epoch != vb_epoch)
		return cm_result(error);
	id_destroy(to_id(id));
	return 0;
}

static void change_channel(struct cm_id *id, struct channel *channel, bool synchronous)
{
	EDGE_LOCKED();

	channel_adopt(channel, id);
	id->synchronous = synchronous;
	await_acknowledgements(&id->unacknowledged);
}

int id_migrate(struct cm_id *id, struct channel *channel)
{
	struct channel *own = id->synchronous ? id->channel : NULL;
	bool synchronous = !channel;
	int error = synchronous ? channel_create(&channel) : 0;

	if (error || channel == own)
		return error;
	if (own)
		drop_own_event(id);
	change_channel(id, channel, synchronous);
	if (own)
		channel_close(own);
	return 0;
}

int rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
	VB_CALL();
	int error = id_admit(id);

	if (!error && channel)
		error = vb_device_admit(to_channel(channel)->epoch);
	if (!error && !channel && to_id(id)->synchronous)
		error = vb_refuse(EINVAL, "the id is synchronous already");
	return cm_result(error ? error : id_migrate(to_id(id), to_channel(channel)));
}

static struct rdma_addr addresses_of(const struct vb_cm_route *route)
{
	struct rdma_addr addr = {};

	memcpy(&addr.src_storage, &route->source, sizeof(route->source));
	memcpy(&addr.dst_storage, &route->destination, sizeof(route->destination));
	if (route->adapter)
		addr.addr.ibaddr = (struct rdma_ib_addr){ route->path.sgid, route->path.dgid,
							  route->path.pkey };
	return addr;
}

int id_refresh(struct cm_id *id)
{
	struct shared_device *device;
	struct vb_cm_route route;

	if (!id->cm)
		return 0;
	vb_cm_query(id->cm, &route);
	id->base.route.addr = addresses_of(&route);
	if (route.has_path) {
		id->path = route.path;
		id->base.route.path_rec = &id->path;
		id->base.route.num_paths = 1;
	}
	if (!route.adapter || id->base.verbs)
		return 0;

	const int error = shared_device(route.adapter, &device);

	if (error)
		return error;
	id->base.verbs = device->context;
	id->base.pd = device->pd;
	id->base.port_num = route.port_num;
	return 0;
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	VB_CALL();
	int error = id_admit(id);

	if (!error)
		error = vb_cm_bind(to_id(id)->cm, addr);
	if (!error)
		error = id_refresh(to_id(id));
	return cm_result(error);
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	VB_CALL();
	int error = id_admit(id);

	(void)backlog; /* see MAX_BACKLOG */
	if (error)
		return cm_result(error);

	bool bound = id->route.addr.src_addr.sa_family != AF_UNSPEC;

	error = vb_cm_listen(to_id(id)->cm);
	to_id(id)->listening |= !error;
	if (!error && !bound)
		id_refresh(to_id(id));
	return cm_result(error);
}

int rdma_resolve_addr(struct rdma_cm_id *handle, struct sockaddr *src_addr,
		      struct sockaddr *dst_addr, int timeout_ms)
{
	VB_CALL();
	struct cm_id *id = to_id(handle);
	int error = id_admit(handle);

	(void)timeout_ms; /* the answer is known at once */
	if (error)
		return cm_result(error);

	bool synchronous = id->synchronous;
	struct sockaddr_storage before = handle->route.addr.dst_storage;

	if (dst_addr)
		memmove(&handle->route.addr.dst_storage, dst_addr, vb_cm_address_length(dst_addr));
	error = vb_cm_resolve_addr(id->cm, src_addr, dst_addr);
	if (error)
		handle->route.addr.dst_storage = before;
	return cm_result(error || !synchronous ? error : await_own_event(id));
}

int rdma_resolve_route(struct rdma_cm_id *handle, int timeout_ms)
{
	VB_CALL();
	struct cm_id *id = to_id(handle);
	int error = id_admit(handle);

	if (!error && !timeout_ms)
		error = vb_refuse(EINVAL, "timeout_ms is 0");
	if (error)
		return cm_result(error);

	bool synchronous = id->synchronous;

	error = vb_cm_resolve_route(id->cm, timeout_ms);
	return cm_result(error || !synchronous ? error : await_own_event(id));
}

__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
	return htobe16(cm_address_port((union cm_address *)&id->route.addr.src_storage));
}

__be16 rdma_get_dst_port(struct rdma_cm_id *id)
{
	return htobe16(cm_address_port((union cm_address *)&id->route.addr.dst_storage));
}
