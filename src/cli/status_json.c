// SPDX-License-Identifier: BSD-2-Clause
/* The status of a fabric, as one JSON object. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/status.h"
#include "fabric/directory.h"

static int depth;
static bool is_first = true;

static void print_json_string(const char *text)
{
	putchar('"');
	while (*text) {
		uint32_t code;
		const int length = vb_utf8_decode((const unsigned char *)text, &code);

		if (!length)
			fputs("\\ufffd", stdout);
		else if (vb_is_unprintable(code))
			printf("\\u%04x", code);
		else
			printf("%s%.*s", code == '"' || code == '\\' ? "\\" : "", length, text);
		text += length ?: 1;
	}
	putchar('"');
}

/* @name is NULL in an array. */
static void begin_value(const char *name)
{
	if (depth)
		printf("%s\n%*s", is_first ? "" : ",", 2 * depth, "");
	if (name)
		printf("\"%s\": ", name);
	is_first = false;
}

static void enter(const char *name, char bracket)
{
	begin_value(name);
	putchar(bracket);
	depth++;
	is_first = true;
}

static void leave(char bracket)
{
	depth--;
	if (!is_first)
		printf("\n%*s", 2 * depth, "");
	putchar(bracket);
	is_first = false;
}

static void put_number(const char *name, uint64_t value)
{
	begin_value(name);
	printf("%" PRIu64, value);
}

static void put_if_known(const char *name, bool known, uint64_t value)
{
	begin_value(name);
	if (known)
		printf("%" PRIu64, value);
	else
		fputs("null", stdout);
}

static void put_number_or_null(const char *name, uint64_t value)
{
	put_if_known(name, value, value);
}

static void put_truth(const char *name, bool value)
{
	begin_value(name);
	fputs(value ? "true" : "false", stdout);
}

static void put_string(const char *name, const char *value)
{
	begin_value(name);
	if (value)
		print_json_string(value);
	else
		fputs("null", stdout);
}

static void put_counters(const uint64_t values[VB_COUNTER_COUNT])
{
	enter("counters", '{');
	for (int i = 0; i < VB_COUNTER_COUNT; i++)
		put_number(vb_counter_info[i].name, values[i]);
	leave('}');
}

static void put_qp(const struct vb_snapshot *snapshot, const struct vb_shot_process *process,
		   const struct vb_shot_qp *qp)
{
	const struct vb_shot_process *owner;

	enter(NULL, '{');
	put_number("qp_num", qp->id.number);
	put_string("type", qp->type_name);
	put_string("state", qp->state_name);
	put_string("port", qp_port_name(qp));
	put_number("pd", qp->pdn);
	put_number_or_null("peer_qp_num", qp->peer);
	put_number_or_null("peer_pid", find_peer(snapshot, process, qp, &owner) ? owner->pid : 0);
	put_number_or_null("send_cq", qp->send_cq.number);
	put_number_or_null("recv_cq", qp->recv_cq.number);
	put_number_or_null("srq", qp->srq.number);
	put_number("max_send_wr", qp->send_capacity);
	put_number("send_slots", qp->send_slots);
	put_number("unfinished", qp->unfinished);
	put_number("max_recv_wr", qp->recv_capacity);
	put_if_known("receives", !qp->in_ring, qp->receives);
	leave('}');
}

static void put_cq(const struct vb_shot_cq *cq)
{
	enter(NULL, '{');
	put_number("number", cq->id.number);
	put_number("cqe", cq->capacity);
	put_if_known("unpolled", !cq->in_ring, cq->unpolled);
	put_truth("channel", cq->has_channel);
	put_string("armed", arming_name(cq->arming));
	put_truth("overrun", cq->overrun);
	leave('}');
}

static void put_srq(const struct vb_shot_srq *srq)
{
	enter(NULL, '{');
	put_number("number", srq->id.number);
	put_number("max_wr", srq->capacity);
	put_if_known("receives", !srq->in_ring, srq->receives);
	put_number("limit", srq->limit);
	leave('}');
}

static void put_key(const struct vb_shot_key *key)
{
	enter(NULL, '{');
	put_number("key", key->id.number);
	put_string("kind", key->kind_name);
	put_truth("valid", key->valid);
	put_number("pd", key->attr.pdn);
	put_number("address", key->attr.iova);
	put_number("length", key->attr.length);
	enter("access", '[');
	for (const struct access_name *access = access_names; access->name; access++)
		if (key->attr.access & access->flag)
			put_string(NULL, access->name);
	leave(']');
	leave('}');
}

static void put_host(uint32_t host)
{
	put_string("host", vb_cluster()->is_lone ? NULL : vb_host_name(host));
}

static void put_address(const char *name, struct cm_address_text address)
{
	put_string(name, *address.text ? address.text : NULL);
}

static void put_cm_id(const struct vb_cm_resource *id)
{
	enter(NULL, '{');
	put_number("number", id->resource.number);
	put_string("port_space", port_space_name(id));
	put_string("state", cm_state_name(id));
	put_address("address", cm_id_address(id, false));
	put_address("peer", cm_id_address(id, true));
	put_number_or_null("qp_num", id->qpn);
	leave('}');
}

static void put_listeners(const struct vb_shot_process *process)
{
	vb_shot_for_each(struct vb_shot_resource, id, &process->cm_ids) {
		if (id->details.state != VB_CM_STATE_LISTEN)
			continue;
		enter(NULL, '{');
		put_number("pid", process->pid);
		put_host(process->host);
		put_string("port_space", port_space_name(&id->details));
		put_address("address", cm_id_address(&id->details, false));
		put_number("port", id->details.port);
		leave('}');
	}
}

static void put_fault(const struct vb_snapshot *snapshot, const struct pool_fault *fault)
{
	enter(NULL, '{');
	put_string("fault", fault->text);
	put_string("state", fault_state_name(snapshot, fault));
	put_number("chances", fault->chances);
	put_number("strikes", fault->strikes);
	leave('}');
}

static void put_port(const struct fabric_port *port)
{
	char *peer = vb_cluster()->is_lone || vb_port_link(port->id)->peer == VB_NONE
			     ? NULL
			     : end_name(vb_port_link(port->id)->peer);

	enter(NULL, '{');
	put_string("name", port->name.text);
	put_string("state", port_state_name(port));
	if (!vb_cluster()->is_lone) {
		put_host(vb_port_host(port->id));
		put_number_or_null("lid", port->lid);
		put_string("peer", peer);
	}
	leave('}');
	free(peer);
}

static void put_process(const struct vb_snapshot *snapshot, const struct vb_shot_process *process)
{
	enter(NULL, '{');
	put_number("pid", process->pid);
	put_string("name", process->name);
	put_host(process->host);
	put_string("state", run_state_name(process->state));
	enter("qps", '[');
	vb_shot_for_each(struct vb_shot_qp, qp, &process->qps)
		put_qp(snapshot, process, qp);
	leave(']');
	enter("cqs", '[');
	vb_shot_for_each(struct vb_shot_cq, cq, &process->cqs)
		put_cq(cq);
	leave(']');
	enter("srqs", '[');
	vb_shot_for_each(struct vb_shot_srq, srq, &process->srqs)
		put_srq(srq);
	leave(']');
	enter("regions", '[');
	vb_shot_for_each(struct vb_shot_key, key, &process->keys)
		put_key(key);
	leave(']');
	enter("cm_ids", '[');
	vb_shot_for_each(struct vb_shot_resource, id, &process->cm_ids)
		put_cm_id(&id->details);
	leave(']');
	enter("faults", '[');
	vb_shot_for_each(struct pool_fault, fault, &process->faults)
		put_fault(snapshot, fault);
	leave(']');
	put_number("hidden_objects", process->hidden);
	put_counters(process->counters);
	leave('}');
}

static void put_finding(const struct finding *finding)
{
	enter(NULL, '{');
	put_string("kind", finding->kind);
	put_number("pid", finding->pid);
	put_number_or_null("qp_num", finding->qp);
	put_number_or_null("cq", finding->cq);
	begin_value("seconds");
	printf("%.3f", finding->seconds);
	put_string("fault", finding->fault);
	put_string("text", finding->text);
	leave('}');
}

void print_status_json(const struct vb_snapshot *snapshot, const struct findings *findings)
{
	enter(NULL, '{');
	put_string("fabric", vb_fabric_dir_path());
	enter("ports", '[');
	for_each_port(port, status_ports)
		put_port(port);
	leave(']');
	enter("processes", '[');
	for (size_t i = 0; i < snapshot->count; i++)
		put_process(snapshot, &snapshot->processes[i]);
	leave(']');
	enter("listeners", '[');
	for (size_t i = 0; i < snapshot->count; i++)
		put_listeners(&snapshot->processes[i]);
	leave(']');
	put_number("unreadable_processes", snapshot->unreadable);
	put_counters(snapshot->counters);
	enter("findings", '[');
	for (size_t i = 0; i < findings->count; i++)
		put_finding(&findings->all[i]);
	leave(']');
	leave('}');
	putchar('\n');
}
