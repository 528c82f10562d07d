// SPDX-License-Identifier: BSD-2-Clause
/* verbatim status: shows what the fabric's processes have, and why they wait. */
#include "cli/status.h"

#include <stdlib.h>
#include <time.h>

#include "cli/cli.h"
#include "cm/conn.h"
#include "util/clock.h"

/* What has not moved between two looks this far apart is taken to be waiting. */
#define SECOND_LOOK (250 * VB_MSEC)

const struct access_name access_names[] = {
	{ IBV_ACCESS_LOCAL_WRITE, "local_write" },
	{ IBV_ACCESS_REMOTE_WRITE, "remote_write" },
	{ IBV_ACCESS_REMOTE_READ, "remote_read" },
	{ IBV_ACCESS_REMOTE_ATOMIC, "remote_atomic" },
	{ IBV_ACCESS_MW_BIND, "mw_bind" },
	{ IBV_ACCESS_ON_DEMAND, "on_demand" },
	{ 0 },
};

static const char *json;
const struct fabric_ports *status_ports;

void take_snapshot(struct vb_snapshot *snapshot)
{
	struct vb_reason why;

	if (vb_snapshot_take(snapshot, &why))
		die(EXIT_FAILURE, "%s", why.text);
	status_ports = list_ports();
}

bool begins_host(const struct vb_snapshot *snapshot, size_t index)
{
	return !vb_cluster()->is_lone &&
	       (!index || snapshot->processes[index - 1].host != snapshot->processes[index].host);
}

const char *qp_port_name(const struct vb_shot_qp *qp)
{
	const struct fabric_port *port =
		qp->port_num && !qp->management ? port_at(vb_port_end(qp->port)) : NULL;

	return port ? port->name.text : NULL;
}

const char *run_state_name(enum vb_run_state state)
{
	static const char *const names[] = {
		[VB_RUN_UNKNOWN] = "unknown",
		[VB_RUN_RUNNING] = "running",
		[VB_RUN_STOPPED] = "stopped",
	};

	return names[state];
}

const char *arming_name(enum vb_cq_arming arming)
{
	static const char *const names[] = {
		[VB_CQ_DISARMED] = "no",
		[VB_CQ_ARMED_SOLICITED] = "solicited",
		[VB_CQ_ARMED] = "yes",
	};

	return names[arming];
}

static const char *connection_name(enum cm_state state)
{
	switch (state) {
	case CM_REQ_RECEIVED:
	case CM_SIDR_RECEIVED:
		return "requested";
	case CM_REQ_SENT:
	case CM_REP_SENT:
	case CM_REP_RECEIVED:
	case CM_SIDR_SENT:
		return "connecting";
	case CM_ESTABLISHED:
		return "established";
	case CM_DREQ_SENT:
		return "disconnecting";
	default:
		return "closed";
	}
}

const char *cm_state_name(const struct vb_cm_resource *id)
{
	static const char *const names[] = {
		[VB_CM_STATE_ADDR_RESOLVED] = "addr-resolved",
		[VB_CM_STATE_ROUTE_QUERY] = "route-query",
		[VB_CM_STATE_ROUTE_RESOLVED] = "route-resolved",
		[VB_CM_STATE_ADDR_BOUND] = "bound",
		[VB_CM_STATE_LISTEN] = "listening",
		[VB_CM_STATE_DEVICE_REMOVAL] = "removed",
	};

	if (id->state == VB_CM_STATE_CONNECT)
		return connection_name(id->connection);
	return (id->state < ARRAY_SIZE(names) ? names[id->state] : NULL) ?: "idle";
}

const char *port_space_name(const struct vb_cm_resource *id)
{
	return id->port_space == RDMA_PS_TCP	 ? "tcp"
	       : id->port_space == RDMA_PS_UDP	 ? "udp"
	       : id->port_space == RDMA_PS_IPOIB ? "ipoib"
						 : "ib";
}

struct cm_address_text cm_id_address(const struct vb_cm_resource *id, bool of_peer)
{
	const union cm_address address = { .in6 = of_peer ? id->destination : id->source };
	struct cm_address_text text = { "" };

	if (address.family == AF_INET || address.family == AF_INET6)
		return vb_cm_address_text(&address);
	if (!of_peer && id->port)
		snprintf(text.text, sizeof(text.text), "AF_IB:%u", id->port);
	return text;
}

const char *fault_state_name(const struct vb_snapshot *snapshot, const struct pool_fault *fault)
{
	if (snapshot->time < fault->begins)
		return "waiting";
	return snapshot->time < fault->ends && fault->strikes < fault->most_strikes ? "armed"
										    : "over";
}

static int status_main(char **operands)
{
	struct vb_snapshot first, second = { 0 };
	const struct vb_snapshot *latest = &first;
	struct findings findings;

	(void)operands;
	require_existing_fabric();
	take_snapshot(&first);
	if (has_work_in_flight(&first)) {
		nanosleep(&(struct timespec){ .tv_nsec = SECOND_LOOK }, NULL);
		take_snapshot(&second);
		latest = &second;
	}
	findings = diagnose(&first, latest);
	(json ? print_status_json : print_status_text)(latest, &findings);
	findings_free(&findings);
	vb_snapshot_free(&first);
	vb_snapshot_free(&second);
	return EXIT_SUCCESS;
}

const struct subcommand status_subcommand = {
	.name = "status",
	.summary = "Show the fabric's processes and queues, and why they wait.",
	.help = "It lists listeners, ids of rdma_cm and faults too. It only reads the fabric's "
		"files, so it works on programs that are stopped. It fails if the fabric does not "
		"exist.",
	.options = FABRIC_OPTIONS,
	.own_options =
		(const struct own_option[]){ { "json", NULL, &json, "Print one JSON object." },
					     { 0 } },
	.main = status_main,
};
