// SPDX-License-Identifier: BSD-2-Clause
/* verbatim wait: for a listener, or traffic. It never connects: many servers accept only once. */
#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/cli.h"
#include "device/debug/snapshot.h"
#include "fabric/fabric.h"
#include "util/clock.h"
#include "util/quantity.h"

enum {
	LOOK_EVERY_MS = 10
};

static const char *listen_text, *traffic_text, *timeout_text, *pid_text;

struct wanted {
	uint16_t port;
	uint32_t host;		/* or VB_NONE for any */
	uint64_t bytes;		/* that the fabric has sent in all */
	struct vb_reason blind; /* what could not be looked at, at the last try */
};

/* /proc/net/tcp has the same, but takes a hundred times as long. */
static bool listens_by_tcp(int diag, int family, struct wanted *wanted)
{
	const struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = { { sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP },
		      { family, IPPROTO_TCP, .idiag_states = 1 << TCP_LISTEN,
			.id.idiag_sport = htons(wanted->port) } };
	static struct nlmsghdr answers[2048];
	ssize_t length = send(diag, &request, sizeof(request), 0);
	bool found = false;

	while (length > 0 && (length = recv(diag, answers, sizeof(answers), 0)) > 0) {
		for (struct nlmsghdr *answer = answers; NLMSG_OK(answer, length);
		     answer = NLMSG_NEXT(answer, length)) {
			const struct inet_diag_msg *socket = NLMSG_DATA(answer);

			if (answer->nlmsg_type == SOCK_DIAG_BY_FAMILY)
				found |= socket->id.idiag_sport == htons(wanted->port);
			else if (*(int *)NLMSG_DATA(answer) >= 0) /* the end, and no error */
				return found;
			else
				goto unlisted;
		}
	}
unlisted:
	if (family == AF_INET)
		vb_reason_set(&wanted->blind, "this kernel does not list TCP sockets by sock_diag");
	return found;
}

static bool has_listener(const struct vb_shot_process *process, const struct wanted *wanted)
{
	vb_shot_for_each(struct vb_shot_resource, id, &process->cm_ids)
		if (id->details.state == VB_CM_STATE_LISTEN && id->details.port == wanted->port)
			return wanted->host == VB_NONE || wanted->host == process->host;
	return false;
}

/* Reading all objects takes long, so that is done only after a new listen. */
static bool listens_by_rdma_cm(struct wanted *wanted)
{
	static uint32_t seen;
	struct vb_snapshot snapshot;
	struct vb_reason why;
	uint32_t listens;
	bool found = false;

	if (vb_fabric_count_listens(&listens, &why) ||
	    (listens != seen && vb_snapshot_take(&snapshot, &why))) {
		wanted->blind = why;
		seen = 0;
	} else if (listens != seen) {
		for (size_t i = 0; i < snapshot.count; i++)
			found |= has_listener(&snapshot.processes[i], wanted);
		vb_snapshot_free(&snapshot);
		seen = listens;
	}
	return found;
}

static uint64_t count_bytes(struct vb_reason *why)
{
	uint64_t sums[VB_COUNTER_COUNT];

	return vb_counters_read(VB_NO_PORT, sums, why) ? 0 : vb_bytes_sent(sums);
}

static bool has_come(struct wanted *wanted, int diag)
{
	*wanted->blind.text = '\0';
	if (traffic_text)
		return count_bytes(&wanted->blind) >= wanted->bytes;
	return listens_by_rdma_cm(wanted) || listens_by_tcp(diag, AF_INET, wanted) ||
	       listens_by_tcp(diag, AF_INET6, wanted);
}

static struct wanted parse_traffic(void)
{
	struct vb_reason why;
	uint64_t more;

	if (!vb_parse_size(traffic_text, &more, &why))
		die(EXIT_USAGE, "bad --traffic '%s': %s", traffic_text, why.text);
	return (struct wanted){ .bytes = count_bytes(NULL) + vb_min(more, (uint64_t)INT64_MAX) };
}

static struct wanted parse_listen(void)
{
	const char *colon = strrchr(listen_text, ':');
	struct wanted wanted = {
		parse_count_option("listen", colon ? colon + 1 : listen_text, UINT16_MAX), VB_NONE
	};

	if (colon) {
		char *host = format_string("%.*s", (int)(colon - listen_text), listen_text);

		wanted.host = vb_cluster()->is_lone ? VB_NONE : vb_find_host(vb_topology(), host);
		if (wanted.host == VB_NONE)
			die(EXIT_USAGE,
			    "bad --listen: '%s' is no host of a cluster; give the port alone",
			    host);
		free(host);
	}
	return wanted;
}

static int wait_main(char **operands)
{
	const uint64_t timeout =
		parse_time_option("timeout", timeout_text ?: "10s", 0, 86400 * VB_SEC);
	const uint64_t deadline = vb_now() + timeout;
	const int diag = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	struct pollfd server = { -1, POLLIN };
	struct vb_reason missing;
	struct wanted wanted;
	bool ended = false;

	(void)operands;
	if (!listen_text == !traffic_text)
		die(EXIT_USAGE, "wait needs either --listen PORT or --traffic SIZE");
	/* Making the fabric is the server's part, unless a cluster's hosts must be known. */
	if (vb_settings()->topology || vb_settings()->hosts)
		require_fabric();
	vb_fabric_make_nothing();
	wanted = listen_text ? parse_listen() : parse_traffic();
	if (listen_text)
		vb_reason_set(&missing, "nothing listens on port %u, by rdma_cm or TCP",
			      wanted.port);
	else
		vb_reason_set(&missing, "less than %s has crossed the fabric", traffic_text);
	if (pid_text) {
		server.fd = (int)syscall(SYS_pidfd_open,
					 parse_count_option("pid", pid_text, INT32_MAX), 0);
		ended = server.fd < 0;
		if (ended && errno != ESRCH)
			die(EXIT_USAGE, "cannot watch process %s: %s", pid_text, strerror(errno));
	}
	for (; !has_come(&wanted, diag); ended = poll(&server, 1, LOOK_EVERY_MS) > 0) {
		if (ended)
			die(EXIT_FAILURE, "process %s has ended, and %s", pid_text, missing.text);
		if (vb_now() >= deadline)
			die(EXIT_FAILURE, "timed out after %g s: %s%s%s", (double)timeout / VB_SEC,
			    missing.text, *wanted.blind.text ? "; " : "", wanted.blind.text);
	}
	return EXIT_SUCCESS;
}

const struct subcommand wait_subcommand = {
	.name = "wait",
	.summary = "Return once something listens on a port, by rdma_cm or TCP.",
	.help = "It never connects. The exit status is 1 at the time-out.",
	.options = FABRIC_OPTIONS,
	.own_options =
		(const struct own_option[]){
			{ "listen", "[HOST:]PORT", &listen_text,
			  "The port. For rdma_cm, a host of the cluster narrows it; TCP ports are the machine's." },
			{ "traffic", "SIZE", &traffic_text,
			  "Wait instead until so much more data has crossed the fabric." },
			{ "timeout", "TIME", &timeout_text, "How long to wait. Default: 10s." },
			{ "pid", "PID", &pid_text,
			  "The server, as $! gives it. Fail at once if it ends." },
			{ 0 } },
	.main = wait_main,
};
