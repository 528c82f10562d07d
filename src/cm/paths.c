// SPDX-License-Identifier: BSD-2-Clause
/* An id's route: from its subnet administrator, or from its owner. */
#include <errno.h>
#include <stdlib.h>

#include "cm/id.h"
#include "cm/route.h"
#include "cm/service.h"
#include "device/hca/pkey.h"
#include "mad/sa_client.h"
#include "mgmt/path_record.h"

struct route_query {
	struct vb_sa_query query;
	struct vb_cm_id *id; /* NULL once it has given up */
	int number;
};

static void take_route(struct vb_cm_id *id, const struct ibv_sa_path_rec *path)
{
	id->path = *path;
	id->has_path = true;
	id_enter(id, ID_ROUTE_RESOLVED);
	id_report(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
}

static void take_answer(struct vb_cm_id *id, int status, struct ibv_sa_path_rec *path)
{
	if (status) {
		id_enter(id, ID_ADDR_RESOLVED);
		id_report(id, RDMA_CM_EVENT_ROUTE_ERROR, status);
		return;
	}
	if (id->has_tos)
		path->traffic_class = id->tos;
	/* The ACK time-out is twice the packet life time. */
	if (id->has_ack_timeout)
		path->packet_life_time = id->ack_timeout ? id->ack_timeout - 1 : 0;
	take_route(id, path);
}

static void on_answer(struct vb_sa_query *query, int status)
{
	CM_LOCKED();
	struct route_query *asked = container_of(query, struct route_query, query);
	struct ibv_sa_path_rec path;

	vb_path_unpack((struct ibv_path_record *)query->record, &path);
	if (asked->id) {
		asked->id->route_query = NULL;
		take_answer(asked->id, status, &path);
	}
	free(asked);
}

/* With the components that Linux gives. */
static int ask(struct vb_cm_id *id, unsigned int timeout_ms)
{
	struct route_query *asked = malloc(sizeof(*asked));
	const struct ibv_sa_path_rec wanted = {
		.dgid = id->path.dgid,
		.sgid = id->path.sgid,
		.reversible = true,
		.numb_path = 1,
		.pkey = htobe16(vb_port_pkey(id->port, 0) | VB_PKEY_FULL_MEMBER),
	};
	struct ibv_path_record *record;
	int number;

	if (!asked)
		return vb_refuse(ENOMEM, "no memory for a query");
	*asked = (struct route_query){ { id->port, VB_SA_GET_PATH,
					 VB_PATH_SERVICE_ID | VB_PATH_DGID | VB_PATH_SGID |
						 VB_PATH_REVERSIBLE | VB_PATH_NUMB_PATH |
						 VB_PATH_PKEY | VB_PATH_QOS_CLASS,
					 .done = on_answer },
				       id };
	record = (struct ibv_path_record *)asked->query.record;
	vb_path_pack(&wanted, record);
	record->service_id = htobe64(id_service(id, &id->destination));
	record->qosclass_sl = htobe16(id->tos << 4);
	number = asked->number = vb_sa_ask(&asked->query, timeout_ms);
	if (number < 0) {
		free(asked);
		return number;
	}
	id->route_query = asked;
	id_enter(id, ID_ROUTE_QUERY);
	return 0;
}

void id_cancel_route(struct vb_cm_id *id)
{
	if (!id->route_query)
		return;
	id->route_query->id = NULL;
	vb_sa_cancel(id->route_query->number);
	id->route_query = NULL;
}

/* The built-in administrator is a function, so its answer needs no datagram. */
int vb_cm_resolve_route(struct vb_cm_id *id, unsigned int timeout_ms)
{
	CM_LOCKED();
	const int error = id_require(id, ID_ADDR_RESOLVED);
	struct ibv_sa_path_rec path;

	if (error)
		return error;
	if (vb_cluster()->external_sm && !id->adapter->ethernet)
		return ask(id, timeout_ms);
	route_make_path(id->port, &id->path.sgid, &id->path.dgid, &path);
	take_answer(id, route_check_path(id->port, &id->path.dgid), &path);
	return 0;
}

int vb_cm_set_path(struct vb_cm_id *id, const struct ibv_sa_path_rec *given)
{
	CM_LOCKED();
	const int error = id_require(id, ID_ADDR_RESOLVED);
	struct ibv_sa_path_rec path;

	if (error)
		return error;
	if (vb_port_gid_entry(id->port, &given->sgid, false) < 0)
		return vb_refuse(EINVAL, "the path's source GID is not in the port's table");

	route_make_path(id->port, &given->sgid, &given->dgid, &path);
	path.dlid = given->dlid;
	path.flow_label = given->flow_label;
	path.hop_limit = given->hop_limit;
	path.traffic_class = given->traffic_class;
	path.sl = given->sl;
	path.mtu = given->mtu;
	path.rate = given->rate;
	path.packet_life_time = given->packet_life_time;
	take_route(id, &path);
	return 0;
}
