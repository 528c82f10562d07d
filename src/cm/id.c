// SPDX-License-Identifier: BSD-2-Clause
/* An id before it connects: binding, listening, resolving, and its options. */
#include "cm/id.h"

#include <errno.h>
#include <stdlib.h>

#include "check/check.h"
#include "cm/service.h"
#include "device/hca/adapter.h"
#include "device/hca/pkey.h"
#include "util/explain.h"

/* The Q_Key of IPoIB's broadcast group. */
enum {
	IPOIB_QKEY = 0x0b1b
};

static const char *const id_states[] = {
	[ID_IDLE] = "not bound",
	[ID_BOUND] = "bound, with no destination",
	[ID_ADDR_RESOLVED] = "resolved to an address, with no route",
	[ID_ROUTE_QUERY] = "waiting for its route",
	[ID_ROUTE_RESOLVED] = "resolved to a route",
	[ID_LISTENING] = "listening",
};

static const char *const conn_states[] = {
	[CM_REQ_SENT] = "waiting for the answer to its request",
	[CM_REQ_RECEIVED] = "a request that has no answer yet",
	[CM_REP_SENT] = "accepted",
	[CM_REP_RECEIVED] = "accepted by its peer, and not yet established",
	[CM_ESTABLISHED] = "connected",
	[CM_DREQ_SENT] = "disconnecting",
	[CM_DREQ_RECEIVED] = "disconnected by its peer",
	[CM_SIDR_SENT] = "waiting for the answer to its request",
	[CM_SIDR_RECEIVED] = "a request that has no answer yet",
	[CM_TIMEWAIT] = "disconnected",
	[CM_ANSWERED] = "answered already",
	[CM_REFUSED] = "given up by its peer",
	[CM_CLOSED] = "used up: a new connection needs a new id",
};

int id_refuse_state(const struct vb_cm_id *id, const char *needed)
{
	if (id->state == ID_REMOVED)
		return vb_refuse(ENXIO, "the id's adapter, %s, has been unplugged",
				 id->adapter->name);
	return vb_refuse(EINVAL, "the id must be %s, but is %s", needed,
			 id->conn ? conn_states[id->conn->state] : id_states[id->state]);
}

int id_require(const struct vb_cm_id *id, enum id_state state)
{
	return id->state == state ? 0 : id_refuse_state(id, id_states[state]);
}

uint64_t id_service(const struct vb_cm_id *id, const union cm_address *address)
{
	uint64_t space = (uint64_t)id->ps << 16;

	/* An AF_IB address may name a space of its own. */
	if (address->family == AF_IB && be64toh(address->ib.sib_sid) & RDMA_IB_IP_PS_MASK)
		return be64toh(address->ib.sib_sid);
	return space | cm_address_port(address);
}

uint32_t id_qkey(const struct vb_cm_id *id)
{
	return id->ps == RDMA_PS_IPOIB ? IPOIB_QKEY : RDMA_UDP_QKEY;
}

void id_report(struct vb_cm_id *id, enum rdma_cm_event_type type, int status)
{
	id->handler(id->context, &(struct vb_cm_event){ .type = type, .status = status });
}

int vb_cm_create_id(unsigned int ps, enum ibv_qp_type qp_type, vb_cm_handler *handler,
		    void *context, struct vb_cm_id **result)
{
	if (ps != RDMA_PS_TCP && ps != RDMA_PS_UDP && ps != RDMA_PS_IPOIB && ps != RDMA_PS_IB)
		return vb_refuse(EINVAL, "port space %#x is not RDMA_PS_TCP, _UDP, _IB or _IPOIB",
				 ps);

	struct vb_cm_id *id = calloc(1, sizeof(*id));

	if (!id)
		return vb_refuse(ENOMEM, "no memory for an id");
	id->ps = ps;
	id->qp_type = qp_type;
	id->handler = handler;
	id->context = context;

	CM_LOCKED();

	id_enlist(id);
	*result = id;
	return 0;
}

void vb_cm_destroy_id(struct vb_cm_id *id)
{
	CM_LOCKED();

	/* If the RTU has come, the peer is owed a DREQ and not a REJ. */
	if (id->conn && id->conn->state == CM_REP_SENT)
		cm_catch_up();
	if (id->conn)
		conn_release(id->conn);
	port_unbind(&id->binding);
	id_unlist(id);
	free(id);
}

void vb_cm_query(struct vb_cm_id *id, struct vb_cm_route *route)
{
	CM_LOCKED();

	*route = (struct vb_cm_route){
		.source = id->source,
		.destination = id->destination,
		.path = id->path,
		.qp_type = id->qp_type,
		.adapter = id->adapter,
		.port_num = vb_port_number(id->port),
		.has_path = id->has_path,
	};
	if (id->adapter && !id->has_path)
		route->path.pkey = htobe16(vb_port_pkey(id->port, 0));
}

/* Returns false if the adapter has just been unplugged. */
static bool take_port(struct vb_cm_id *id, vb_port_t port)
{
	id->adapter = id->adapter ?: vb_adapter_of(port);
	id->port = port;
	id->path.sgid = route_local_gid(port, &id->source);
	return id->adapter;
}

static int bind_id(struct vb_cm_id *id, const union cm_address *address)
{
	if (id->state != ID_IDLE)
		return id_refuse_state(id, id_states[ID_IDLE]);

	vb_port_t port;
	int error = route_check_source(address, &port);

	if (error)
		return error;
	id->binding.address = *address;
	id->binding.service_id = id_service(id, address);
	error = port_bind(&id->binding);
	if (error)
		return error;
	if (cm_address_port(&id->binding.address) < IPPORT_RESERVED)
		vb_check_capability("CAP_NET_BIND_SERVICE", "a port below 1024");
	id->source = id->binding.address;
	if (address->family == AF_IB) {
		id->source.ib.sib_sid = htobe64(id->binding.service_id);
		id->source.ib.sib_sid_mask = htobe64(UINT64_MAX);
	}
	if (port != VB_NO_PORT)
		take_port(id, port);
	id_enter(id, ID_BOUND);
	return 0;
}

int vb_cm_bind(struct vb_cm_id *id, const struct sockaddr *address)
{
	CM_LOCKED();
	union cm_address copy;
	int error = vb_cm_address_copy(&copy, address, "the address");

	return error ? error : bind_id(id, &copy);
}

int vb_cm_listen(struct vb_cm_id *id)
{
	CM_LOCKED();
	int error = 0;

	if (id->state == ID_IDLE)
		error = bind_id(id, &(union cm_address){ .in.sin_family = AF_INET });
	else if (id->state != ID_BOUND)
		error = id_refuse_state(id, "new or only bound");
	if (!error)
		error = port_listen(&id->binding);
	if (!error)
		id_enter(id, ID_LISTENING);
	return error;
}

/* Binds an id that is about to resolve @destination, unless it is bound. */
static int bind_source(struct vb_cm_id *id, const struct sockaddr *given,
		       const union cm_address *destination)
{
	union cm_address source = id->source;

	if (id->state == ID_IDLE && given && given->sa_family != AF_UNSPEC) {
		int error = vb_cm_address_copy(&source, given, "the source address");

		if (error)
			return error;
	} else if (id->state == ID_IDLE) {
		source.family = destination->family;
		if (source.family == AF_IB)
			source.ib.sib_pkey = destination->ib.sib_pkey;
	} else if (id->state != ID_BOUND) {
		return id_refuse_state(id, "new or only bound");
	}

	if (source.family != destination->family)
		return vb_refuse(EINVAL, "the source %s and the destination %s differ in family",
				 vb_cm_address_text(&source).text,
				 vb_cm_address_text(destination).text);
	return id->state == ID_IDLE ? bind_id(id, &source) : 0;
}

int vb_cm_resolve_addr(struct vb_cm_id *id, const struct sockaddr *source,
		       const struct sockaddr *destination)
{
	CM_LOCKED();
	union cm_address target;
	int error = vb_cm_address_copy(&target, destination, "the destination address");

	if (!error)
		error = bind_source(id, source, &target);
	if (error)
		return error;

	id->destination = target;

	vb_port_t port = id->adapter ? id->port : VB_NO_PORT;

	error = route_resolve(&id->source, &id->destination, id_service(id, &target), &port,
			      &id->path.dgid);
	if (error || !take_port(id, port)) {
		id_report(id, RDMA_CM_EVENT_ADDR_ERROR, error ?: -ENODEV);
		return 0;
	}
	id_enter(id, ID_ADDR_RESOLVED);
	id_report(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	return 0;
}

static int set_tos(struct vb_cm_id *id, int value)
{
	id->tos = value;
	id->has_tos = true;
	return 0;
}

static int set_reuseaddr(struct vb_cm_id *id, int value)
{
	if (id->state == ID_IDLE) {
		id->binding.reusable = value;
		return 0;
	}
	if (!value || id->state == ID_LISTENING)
		return id_refuse_state(id, id_states[ID_IDLE]);
	return id->binding.port ? port_share(&id->binding) : 0;
}

static int set_afonly(struct vb_cm_id *id, int value)
{
	struct cm_binding *binding = &id->binding;
	bool before = binding->af_only;

	if (id->state > ID_BOUND)
		return id_refuse_state(id, "new or only bound");
	if (id->state == ID_IDLE || before == !!value) {
		binding->af_only = value;
		return 0;
	}

	/* What the binding covers changes, so it is made again. */
	port_unbind(binding);
	binding->af_only = value;

	int error = port_bind(binding);

	if (error) {
		binding->af_only = before;
		if (port_bind(binding))
			id_enter(id, ID_IDLE);
	}
	return error;
}

static int set_ack_timeout(struct vb_cm_id *id, int value)
{
	if (id->qp_type != IBV_QPT_RC && id->qp_type != IBV_QPT_XRC_SEND)
		return vb_refuse(EINVAL, "only an id of type RC or XRC_SEND has an ACK time-out");
	id->ack_timeout = value;
	id->has_ack_timeout = true;
	return 0;
}

static int set_min_rnr_timer(struct vb_cm_id *id, int value)
{
	id->min_rnr_timer = value;
	return 0;
}

int vb_cm_set_option(struct vb_cm_id *id, enum vb_cm_option option, int value)
{
	static int (*const setters[])(struct vb_cm_id * id, int value) = {
		[VB_CM_TOS] = set_tos,
		[VB_CM_REUSEADDR] = set_reuseaddr,
		[VB_CM_AFONLY] = set_afonly,
		[VB_CM_ACK_TIMEOUT] = set_ack_timeout,
		[VB_CM_MIN_RNR_TIMER] = set_min_rnr_timer,
	};
	CM_LOCKED();

	return setters[option](id, value);
}
