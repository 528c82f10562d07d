// SPDX-License-Identifier: BSD-2-Clause
/* The status of a fabric, for people. */
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/status.h"
#include "fabric/directory.h"

/* A column of at least @width characters. */
VB_PRINTF(2, 3) static void cell(int width, const char *format, ...)
{
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vprintf(format, arguments);
	va_end(arguments);
	printf("%*s", length < width ? width - length : 1, "");
}

static void number_cell(int width, uint32_t number)
{
	if (number)
		cell(width, "%#x", number);
	else
		cell(width, "-");
}

static void fill_cell(int width, bool in_ring, uint32_t fill, uint32_t capacity)
{
	if (in_ring)
		cell(width, "?/%u", capacity);
	else
		cell(width, "%u/%u", fill, capacity);
}

static const char *within_host(const char *port_name)
{
	const char *slash = vb_cluster()->is_lone ? NULL : strchr(port_name, '/');

	return slash ? slash + 1 : port_name;
}

static void print_qp(const struct vb_snapshot *snapshot, const struct vb_shot_process *process,
		     const struct vb_shot_qp *qp)
{
	const struct vb_shot_process *owner;

	cell(12, "  %#x", qp->id.number);
	cell(9, "%s", qp->type_name);
	cell(7, "%s", qp->state_name);
	if (find_peer(snapshot, process, qp, &owner))
		cell(19, "%#x in %d", qp->peer, owner->pid);
	else
		number_cell(19, qp->peer);
	cell(12, "%u/%u", qp->send_slots, qp->send_capacity);
	cell(11, "%u", qp->unfinished);
	if (qp->srq.number)
		cell(13, "SRQ %#x", qp->srq.number);
	else
		fill_cell(13, qp->in_ring, qp->receives, qp->recv_capacity);
	if (status_ports->count > 1)
		cell(11, "%s", within_host(qp_port_name(qp) ?: "-"));
	printf("%#x,%#x\n", qp->send_cq.number, qp->recv_cq.number);
}

static void print_cq(const struct vb_shot_cq *cq)
{
	cell(12, "  %#x", cq->id.number);
	fill_cell(16, cq->in_ring, cq->unpolled, cq->capacity);
	cell(9, "%s", cq->has_channel ? "yes" : "no");
	puts(arming_name(cq->arming));
}

static void print_srq(const struct vb_shot_srq *srq)
{
	cell(12, "  %#x", srq->id.number);
	fill_cell(16, srq->in_ring, srq->receives, srq->capacity);
	printf("%u\n", srq->limit);
}

static void print_key(const struct vb_shot_key *key)
{
	const char *separator = "";

	cell(14, "  %#x", key->id.number);
	cell(10, "%s", key->kind_name);
	cell(5, "%u", key->attr.pdn);
	if (!key->valid) {
		puts("invalid");
		return;
	}
	cell(16, "%#" PRIx64, key->attr.iova);
	cell(12, "%" PRIu64, key->attr.length);
	for (const struct access_name *access = access_names; access->name; access++) {
		if (key->attr.access & access->flag) {
			printf("%s%s", separator, access->name);
			separator = ",";
		}
	}
	puts(*separator ? "" : "-");
}

static void print_cm_id(const struct vb_cm_resource *id)
{
	const struct cm_address_text own = cm_id_address(id, false), peer = cm_id_address(id, true);

	cell(12, "  %u", id->resource.number);
	cell(7, "%s", port_space_name(id));
	cell(16, "%s", cm_state_name(id));
	cell(22, "%s", *own.text ? own.text : "-");
	cell(22, "%s", *peer.text ? peer.text : "-");
	if (id->qpn)
		printf("%#x\n", id->qpn);
	else
		puts("-");
}

static void print_fault(const struct vb_snapshot *snapshot, const struct pool_fault *fault)
{
	char text[4 * sizeof(fault->text)];

	cell(12, "  %" PRIu64, fault->strikes);
	cell(11, "%" PRIu64, fault->chances);
	cell(9, "%s", fault_state_name(snapshot, fault));
	puts(vb_printable(fault->text, text, sizeof(text)));
}

static void print_listeners(const struct vb_snapshot *snapshot)
{
	const char *heading = "\nListeners\n";

	for (const struct vb_shot_process *process = snapshot->processes;
	     process != snapshot->processes + snapshot->count; process++) {
		vb_shot_for_each(struct vb_shot_resource, id, &process->cm_ids) {
			if (id->details.state != VB_CM_STATE_LISTEN)
				continue;
			printf("%s  %-24s %-6s process %d (%s)%s%s\n", heading,
			       cm_id_address(&id->details, false).text,
			       port_space_name(&id->details), process->pid, printable_name(process),
			       vb_cluster()->is_lone ? "" : " on ",
			       vb_cluster()->is_lone ? "" : vb_host_name(process->host));
			heading = "";
		}
	}
}

static void print_process(const struct vb_snapshot *snapshot, const struct vb_shot_process *process)
{
	printf("\nProcess %d (%s), %s\n", process->pid, printable_name(process),
	       process->state ? run_state_name(process->state) : "in another PID namespace");
	if (process->qps.count)
		printf("  QP        TYPE     STATE  PEER               SEND SLOTS  UNFINISHED RECEIVES     %sCQS\n",
		       status_ports->count > 1 ? "PORT       " : "");
	vb_shot_for_each(struct vb_shot_qp, qp, &process->qps)
		print_qp(snapshot, process, qp);
	if (process->cqs.count)
		puts("  CQ        UNPOLLED        CHANNEL  ARMED");
	vb_shot_for_each(struct vb_shot_cq, cq, &process->cqs)
		print_cq(cq);
	if (process->srqs.count)
		puts("  SRQ       RECEIVES        LIMIT");
	vb_shot_for_each(struct vb_shot_srq, srq, &process->srqs)
		print_srq(srq);
	if (process->keys.count)
		puts("  KEY         KIND      PD   ADDRESS         LENGTH      ACCESS");
	vb_shot_for_each(struct vb_shot_key, key, &process->keys)
		print_key(key);
	if (process->cm_ids.count)
		puts("  CM ID     SPACE  STATE           ADDRESS               PEER                  QP");
	vb_shot_for_each(struct vb_shot_resource, id, &process->cm_ids)
		print_cm_id(&id->details);
	if (process->faults.count)
		puts("  STRIKES   CHANCES    STATE    FAULT");
	vb_shot_for_each(struct pool_fault, fault, &process->faults)
		print_fault(snapshot, fault);
	if (process->hidden)
		printf("  %u more objects are not shown: the fabric's disk had no room for them\n",
		       process->hidden);
}

static unsigned int count_qps(const struct vb_snapshot *snapshot, const struct fabric_port *port)
{
	unsigned int count = 0;

	for (size_t i = 0; i < snapshot->count; i++)
		if (snapshot->processes[i].host == vb_port_host(port->id))
			vb_shot_for_each(struct vb_shot_qp, qp, &snapshot->processes[i].qps)
				count += qp_port_name(qp) == port->name.text;
	return count;
}

static void print_host(const struct vb_snapshot *snapshot, uint32_t host)
{
	printf("\nHost %s\n  PORT                STATE       QPS   SENT BYTES      RECEIVED BYTES\n",
	       vb_host_name(host));
	vb_for_each_port(id, host) {
		const struct fabric_port *port = port_at(vb_port_end(id));
		char *settings = describe_settings(port->end, true);
		uint64_t counters[VB_COUNTER_COUNT];

		vb_counters_read(id, counters, NULL);
		cell(22, "  %s", port->name.text);
		cell(12, "%s", port_state_name(port));
		cell(6, "%u", count_qps(snapshot, port));
		cell(16, "%" PRIu64, vb_bytes_sent(counters));
		printf("%" PRIu64 "%s%s\n",
		       counters[VB_COUNT_RX_BYTES] + counters[VB_COUNT_DIRECT_RX_BYTES],
		       *settings ? "  " : "", settings);
		free(settings);
	}
}

void print_findings(const struct findings *findings)
{
	if (findings->count)
		puts("\nFindings");
	for (size_t i = 0; i < findings->count; i++)
		printf("  Process %d: %s\n", findings->all[i].pid, findings->all[i].text);
}

void print_status_text(const struct vb_snapshot *snapshot, const struct findings *findings)
{
	const char *heading = "\nCounters\n";
	char *impairments = describe_impairments(), path[PATH_MAX];

	printf("Fabric %s: %zu process%s\n", vb_printable(vb_fabric_dir_path(), path, sizeof(path)),
	       snapshot->count, snapshot->count == 1 ? "" : "es");
	if (impairments)
		printf("In it %s\n", impairments);
	free(impairments);
	if (snapshot->unreadable)
		printf("%zu more cannot be read: of another build, still starting, or with no room on the disk\n",
		       snapshot->unreadable);
	for (size_t i = 0; i < snapshot->count; i++) {
		if (begins_host(snapshot, i))
			print_host(snapshot, snapshot->processes[i].host);
		print_process(snapshot, &snapshot->processes[i]);
	}
	print_listeners(snapshot);
	for (int i = 0; i < VB_COUNTER_COUNT; i++) {
		if (snapshot->counters[i]) {
			printf("%s  %-24s %" PRIu64 "\n", heading, vb_counter_info[i].name,
			       snapshot->counters[i]);
			heading = "";
		}
	}
	print_findings(findings);
}
