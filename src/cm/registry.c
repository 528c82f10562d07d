// SPDX-License-Identifier: BSD-2-Clause
/* All ids of the process: their records for `status` and `rdma resource`, and their end with their
 * adapter. */
#include <string.h>

#include "cm/id.h"
#include "fabric/fabric.h"
#include "util/fork.h"

static struct {
	struct vb_list ids;
	uint32_t last_number;
} registry;

void ids_reset(void)
{
	vb_fork_disown(&registry, sizeof(registry));
	vb_list_init(&registry.ids);
	memberships_reset();
}

void id_enlist(struct vb_cm_id *id)
{
	vb_list_init(&id->memberships);
	vb_list_append(&registry.ids, &id->link);
	id->record = (void *)vb_resource_add(POOL_CM_ID, NULL, ++registry.last_number);
}

void id_unlist(struct vb_cm_id *id)
{
	id_cancel_route(id);
	id_leave_groups(id);
	vb_list_remove(&id->link);
	vb_resource_remove((void *)id->record);
}

static void record_address(struct sockaddr_in6 *to, const union cm_address *from)
{
	if (from->family != AF_IB)
		*to = from->in6;
}

void id_record(void *owner)
{
	static const uint8_t numbers[] = {
		[ID_IDLE] = VB_CM_STATE_IDLE,
		[ID_BOUND] = VB_CM_STATE_ADDR_BOUND,
		[ID_ADDR_RESOLVED] = VB_CM_STATE_ADDR_RESOLVED,
		[ID_ROUTE_QUERY] = VB_CM_STATE_ROUTE_QUERY,
		[ID_ROUTE_RESOLVED] = VB_CM_STATE_ROUTE_RESOLVED,
		[ID_LISTENING] = VB_CM_STATE_LISTEN,
		[ID_CONNECTING] = VB_CM_STATE_CONNECT,
		[ID_REMOVED] = VB_CM_STATE_DEVICE_REMOVAL,
	};
	const struct vb_cm_id *id = owner;
	struct vb_cm_resource *record = id->record;

	if (!record)
		return;
	record->resource.adapter = id->adapter ? id->adapter->index : VB_NO_ADAPTER;
	record->port_num = id->adapter ? vb_port_number(id->port) : 0;
	record->qpn = id->conn ? id->conn->local_qpn : 0;
	record->port_space = id->ps;
	record->qp_type = id->qp_type;
	record->port = cm_address_port(&id->source);
	record->connection = id->conn ? id->conn->state : CM_CLOSED;
	record->state = numbers[id->state];
	record_address(&record->source, &id->source);
	record_address(&record->destination, &id->destination);
}

void id_enter(struct vb_cm_id *id, enum id_state state)
{
	id->state = state;
	id_record(id);
	if (state == ID_LISTENING)
		fabric_note_listen();
}

/* As Linux does for a program's id, we destroy all of it but the handle. */
void ids_review_adapters(void)
{
	struct vb_cm_id *id;

	vb_list_for_each(id, &registry.ids, link) {
		if (!id->adapter || !atomic_load(&id->adapter->removed) || id->state == ID_REMOVED)
			continue;
		if (id->conn)
			conn_release(id->conn);
		id->conn = NULL;
		id_cancel_route(id);
		port_unbind(&id->binding);
		id_enter(id, ID_REMOVED);
		id_report(id, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
	}
}
