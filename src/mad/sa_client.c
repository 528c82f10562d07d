// SPDX-License-Identifier: BSD-2-Clause
/* Queries to subnet administrators, under the lock of mad/agent.h. */
#include "mad/sa_client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "device/hca/pkey.h"
#include "device/sched/task.h"
#include "mad/agent.h"
#include "util/fork.h"

enum {
	TRIES = 10 /* which share the time-out */
};

static const struct {
	uint8_t method;
	uint16_t attribute;
	const char *subject;
} requests[] = {
	[VB_SA_GET_PATH] = { UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC, "a path" },
	[VB_SA_JOIN] = { UMAD_METHOD_SET, UMAD_SA_ATTR_MCMEMBER_REC, "a join" },
	[VB_SA_LEAVE] = { UMAD_SA_METHOD_DELETE, UMAD_SA_ATTR_MCMEMBER_REC, "a leave" },
};

static struct {
	bool started;
	struct vb_mad_agent *agents[VB_HOST_PORTS];
	struct vb_list waiting, finished;
	struct vb_task finisher;
	uint32_t last_id;
} client;

static struct vb_sa_query *take_finished(void)
{
	MAD_LOCKED();
	struct vb_sa_query *query;

	vb_list_for_each(query, &client.finished, link) {
		vb_list_remove(&query->link);
		return query;
	}
	return NULL;
}

static void call_back(struct vb_task *task)
{
	(void)task;
	for (struct vb_sa_query *query; (query = take_finished());)
		query->done(query, query->status);
}

static struct vb_sa_query *find(uint32_t id)
{
	struct vb_sa_query *query;

	vb_list_for_each(query, &client.waiting, link)
		if (query->id == id)
			return query;
	return NULL;
}

static void finish(struct vb_sa_query *query, int status)
{
	query->status = status;
	vb_list_remove(&query->link);
	vb_list_append(&client.finished, &query->link);
	vb_task_schedule(&client.finisher);
}

/* That no manager runs is said even without --explain, because the mend lies outside the program.
 */
static void explain(const struct vb_sa_query *query, const struct vb_mad_message *answer)
{
	const uint16_t status = be16toh(vb_mad_of(answer)->header.status);
	const char *subject = requests[query->request].subject;

	if (query->request == VB_SA_LEAVE)
		return;
	if (answer->status || status == UMAD_STATUS_ATTR_NOT_SUPPORTED)
		vb_report(
			"%s has asked for %s, and no subnet administrator answers at LID %u: does opensm run?",
			vb_port_name(query->port).text, subject, vb_port_lids(query->port).sm);
	else
		vb_explain_refusal(NULL,
				   "the subnet administrator refuses %s with the status %#06x",
				   subject, status);
}

static void receive(struct vb_mad_agent *agent, struct vb_mad_message *answer)
{
	const struct umad_sa_packet *packet = &vb_mad_of(answer)->sa;
	struct vb_sa_query *query = find((uint32_t)be64toh(packet->mad_hdr.tid));
	const int status = answer->status ? -answer->status : packet->mad_hdr.status ? -EINVAL : 0;

	(void)agent;
	if (query && status)
		explain(query, answer);
	if (query && !status)
		memcpy(query->record, packet->data, sizeof(query->record));
	if (query)
		finish(query, status);
	free(answer);
}

static void forget_parent(void)
{
	client.started = false;
}

static void start(void)
{
	vb_fork_watch_child(VB_FORK_SA_CLIENT, forget_parent);
	vb_fork_disown(&client, sizeof(client));
	vb_list_init(&client.waiting);
	vb_list_init(&client.finished);
	vb_task_init(&client.finisher, VB_SERVICE_TASKS, call_back);
	client.started = true;
}

static struct vb_mad_agent *agent_of(vb_port_t port)
{
	struct vb_mad_agent **agent = &client.agents[vb_port_index(port)];

	if (*agent || !(*agent = malloc(sizeof(**agent))))
		return *agent;
	**agent = (struct vb_mad_agent){ port,
					 { UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION },
					 receive };
	vb_mad_register(*agent);
	return *agent;
}

/* The administrator is in the default partition, of which a port may be a limited member. */
static uint16_t default_pkey_index(vb_port_t port)
{
	int index = vb_port_find_pkey(port, VB_DEFAULT_PKEY);

	if (index < 0)
		index = vb_port_find_pkey(port, VB_DEFAULT_PKEY & ~VB_PKEY_FULL_MEMBER);
	return index < 0 ? 0 : index;
}

static int send_query(struct vb_sa_query *query, unsigned int timeout_ms)
{
	MAD_LOCKED();
	const struct vb_lids lids = vb_port_lids(query->port);
	struct vb_mad_message *message;
	struct umad_sa_packet *packet;
	int error;

	if (!client.started)
		start();
	message = agent_of(query->port) ? vb_mad_message_alloc(VB_MAD_BYTES) : NULL;
	if (!message)
		return vb_refuse(ENOMEM, "no memory for a query");
	query->id = client.last_id = client.last_id % INT32_MAX + 1;
	packet = &vb_mad_of(message)->sa;
	packet->mad_hdr = (struct umad_hdr){
		UMAD_BASE_VERSION,	   UMAD_CLASS_SUBN_ADM,
		UMAD_SA_CLASS_VERSION,	   requests[query->request].method,
		.tid = htobe64(query->id), .attr_id = htobe16(requests[query->request].attribute)
	};
	packet->comp_mask = htobe64(query->components);
	memcpy(packet->data, query->record, sizeof(query->record));
	message->address =
		(ib_mad_addr_t){ htobe32(1), htobe32(UMAD_QKEY), htobe16(lids.sm), lids.sm_sl };
	message->address.pkey_index = default_pkey_index(query->port);
	message->timeout_ms = vb_max(timeout_ms / TRIES, 1);
	message->retries = TRIES - 1;
	error = vb_mad_send(agent_of(query->port), message);
	if (!error)
		vb_list_append(&client.waiting, &query->link);
	return error ?: (int)query->id;
}

int vb_sa_ask(struct vb_sa_query *query, unsigned int timeout_ms)
{
	if (vb_port_is_down(query->port) || !vb_port_is_activated(query->port))
		return vb_refuse(EAGAIN, "%s is not active, and so knows no subnet administrator",
				 vb_port_name(query->port).text);
	return vb_mad_start() ?: send_query(query, timeout_ms);
}

void vb_sa_cancel(int id)
{
	MAD_LOCKED();
	struct vb_sa_query *query = client.started ? find(id) : NULL;

	if (!query)
		return;
	vb_mad_cancel(agent_of(query->port), query->id);
	finish(query, -EINTR);
}
