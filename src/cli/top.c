// SPDX-License-Identifier: BSD-2-Clause
/* verbatim top: shows the rates of each process, and of its busiest QPs, again and again. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/status.h"
#include "util/clock.h"

enum {
	BUSIEST = 10,
	TERMINAL_FINDINGS = 5
};

struct busy_qp {
	const struct vb_shot_qp *qp;
	int pid;
	uint32_t sent, received;
};

struct frame {
	struct vb_snapshot snapshot;
	/* By end. Only the ports of a cluster's hosts that have programs are read. */
	uint64_t (*ports)[VB_COUNTER_COUNT];
	bool *has_port;
};

static const char *interval_text, *count_text;

static void print_rate(uint64_t amount, double seconds)
{
	printf("%9s", with_prefix((double)amount / seconds).text);
}

static void print_rates(const uint64_t *before, const uint64_t *now, double seconds)
{
	uint64_t more[VB_COUNTER_COUNT];

	for (int i = 0; i < VB_COUNTER_COUNT; i++)
		more[i] = now[i] - (before ? vb_min(before[i], now[i]) : 0);
	print_rate(more[VB_COUNT_TX_PACKETS] + more[VB_COUNT_DIRECT], seconds);
	print_rate(vb_bytes_sent(more), seconds);
	print_rate(more[VB_COUNT_RX_PACKETS], seconds);
	print_rate(more[VB_COUNT_RX_BYTES], seconds);
	print_rate(more[VB_COUNT_RNR_NAKS] + more[VB_COUNT_SEQUENCE_NAKS] + more[VB_COUNT_TIMEOUTS],
		   seconds);
	print_rate(more[VB_COUNT_REQUESTER_ERRORS] + more[VB_COUNT_RESPONDER_ERRORS], seconds);
}

static void take_frame(struct frame *frame)
{
	const uint32_t ends = vb_topology()->head->adapter_ends;

	take_snapshot(&frame->snapshot);
	frame->ports = allocate(ends, sizeof(*frame->ports));
	frame->has_port = allocate(ends, sizeof(*frame->has_port));
	for (size_t i = 0; i < frame->snapshot.count; i++)
		if (begins_host(&frame->snapshot, i))
			vb_for_each_port(port, frame->snapshot.processes[i].host)
				frame->has_port[vb_port_end(port)] = !vb_counters_read(
					port, frame->ports[vb_port_end(port)], NULL);
}

static void free_frame(struct frame *frame)
{
	vb_snapshot_free(&frame->snapshot);
	free(frame->ports);
	free(frame->has_port);
}

static void print_host(const struct frame *before, const struct frame *now, uint32_t host,
		       double seconds)
{
	printf("Host %s\n", vb_host_name(host));
	vb_for_each_port(id, host) {
		const struct fabric_port *port = port_at(vb_port_end(id));

		printf("%7s %-8.8s", "port", port_state_name(port));
		print_rates((before->has_port[port->end] ? before : now)->ports[port->end],
			    now->ports[port->end], seconds);
		printf("  %s\n", port->name.text);
	}
}

static void print_processes(const struct frame *before, const struct frame *now, double seconds)
{
	puts("    PID STATE    TX PKT/s   TX B/s RX PKT/s   RX B/s  RETRY/s  ERROR/s  NAME");
	for (size_t i = 0; i < now->snapshot.count; i++) {
		const struct vb_shot_process *process = &now->snapshot.processes[i];
		const struct vb_shot_process *earlier =
			vb_snapshot_member(&before->snapshot, process->member);

		if (begins_host(&now->snapshot, i))
			print_host(before, now, process->host, seconds);
		printf("%7d %-8s", process->pid, run_state_name(process->state));
		print_rates(earlier ? earlier->counters : NULL, process->counters, seconds);
		printf("  %s\n", printable_name(process));
	}
	printf("%7s %-8s", "all", "");
	print_rates(before->snapshot.counters, now->snapshot.counters, seconds);
	putchar('\n');
}

static uint64_t activity(const struct busy_qp *qp)
{
	return (uint64_t)qp->sent + qp->received;
}

/* A count starts again when its QP is reset. */
static uint32_t growth(uint32_t before, uint32_t now)
{
	return (int32_t)(now - before) < 0 ? 0 : now - before;
}

static void rank_qps(const struct vb_shot_process *before, const struct vb_shot_process *now,
		     struct busy_qp ranking[BUSIEST])
{
	vb_shot_for_each(struct vb_shot_qp, qp, &now->qps) {
		const struct vb_shot_qp *earlier =
			before ? vb_shot_find(&before->qps, qp->id.number) : NULL;
		struct busy_qp entry = { qp, now->pid,
					 growth(earlier ? earlier->sent : 0, qp->sent),
					 growth(earlier ? earlier->received : 0, qp->received) };

		for (int place = 0; place < BUSIEST; place++) {
			const struct busy_qp other = ranking[place];

			if (activity(&entry) > activity(&other)) {
				ranking[place] = entry;
				entry = other;
			}
		}
	}
}

static void print_qps(const struct vb_snapshot *before, const struct vb_snapshot *now,
		      double seconds)
{
	struct busy_qp ranking[BUSIEST] = { 0 };

	for (size_t i = 0; i < now->count; i++)
		rank_qps(vb_snapshot_member(before, now->processes[i].member), &now->processes[i],
			 ranking);
	if (ranking->qp)
		puts("\n    PID QP       TYPE     STATE    SENT/s   RECV/s");
	for (const struct busy_qp *busy = ranking; busy < ranking + BUSIEST && busy->qp; busy++) {
		printf("%7d %-#8x %-8s %-6s", busy->pid, busy->qp->id.number, busy->qp->type_name,
		       busy->qp->state_name);
		print_rate(busy->sent, seconds);
		print_rate(busy->received, seconds);
		putchar('\n');
	}
}

static void print_frame(const struct frame *earlier, const struct frame *frame)
{
	const struct vb_snapshot *before = &earlier->snapshot, *now = &frame->snapshot;
	const double seconds = (double)(now->time - before->time) / VB_SEC;
	const bool terminal = isatty(STDOUT_FILENO);
	struct findings findings = diagnose(before, now), shown = findings;

	if (terminal) {
		fputs("\033[H\033[J", stdout);
		shown.count = vb_min(shown.count, TERMINAL_FINDINGS);
	}
	print_processes(earlier, frame, seconds);
	print_qps(before, now, seconds);
	print_findings(&shown);
	if (shown.count < findings.count)
		printf("  and %zu more: see verbatim status\n", findings.count - shown.count);
	putchar('\n');
	findings_free(&findings);
}

static int top_main(char **operands)
{
	const uint64_t time =
		parse_time_option("interval", interval_text ?: "1", 100 * VB_MSEC, 3600 * VB_SEC);
	const struct timespec interval = { (time_t)(time / VB_SEC), (long)(time % VB_SEC) };
	uint64_t frames =
		count_text ? parse_count_option("count", count_text, UINT64_MAX) : UINT64_MAX;
	struct frame before, now;

	(void)operands;
	require_fabric();
	take_frame(&before);
	while (frames--) {
		nanosleep(&interval, NULL);
		take_frame(&now);
		print_frame(&before, &now);
		free_frame(&before);
		before = now;
		if (fflush(stdout))
			break;
	}
	free_frame(&before);
	return EXIT_SUCCESS;
}

const struct subcommand top_subcommand = {
	.name = "top",
	.summary = "Show live rates, by host, port, process and QP.",
	.options = FABRIC_OPTIONS,
	.own_options = (const struct own_option[]){ { "interval", "SECONDS", &interval_text,
						      "The time between frames. Default: 1." },
						    { "count", "N", &count_text,
						      "End after so many frames." },
						    { 0 } },
	.main = top_main,
};
