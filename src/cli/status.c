// SPDX-License-Identifier: BSD-2-Clause
/* verbatim status: shows what the fabric's processes have, and why they wait. */
#include "cli/status.h"

#include <stdlib.h>
#include <time.h>

#include "cli/cli.h"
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

static int status_main(char **operands)
{
	struct vb_snapshot first, second = { 0 };
	const struct vb_snapshot *latest = &first;
	struct findings findings;

	(void)operands;
	require_fabric();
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
	.own_options = (const struct own_option[]){ { "json", NULL, &json }, { 0 } },
	.main = status_main,
};
