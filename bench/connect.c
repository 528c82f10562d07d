// SPDX-License-Identifier: BSD-2-Clause
/*
 * The time for many connections between two processes, set up and torn down, by rdma_cm with a QP
 * on each side or by TCP on loopback. They are made one by one, or all at once.
 */
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>

#include "process.h"

enum {
	MAX_CONNECTIONS = 10000,
	WARM_UP = 10,
};

static struct sockaddr_in server = { .sin_family = AF_INET };
static int listener;
static struct rdma_event_channel *channel;
static struct ibv_cq *cq;

static void tcp_listen(void)
{
	socklen_t length = sizeof(server);

	listener = socket(AF_INET, SOCK_STREAM, 0);
	MUST(!bind(listener, (struct sockaddr *)&server, length) && !listen(listener, SOMAXCONN));
	MUST(!getsockname(listener, (struct sockaddr *)&server, &length));
}

static void tcp_serve(int count)
{
	int fds[MAX_CONNECTIONS];
	char byte;

	for (int i = 0; i < count; i++)
		MUST((fds[i] = accept(listener, NULL, NULL)) >= 0);
	for (int i = 0; i < count; i++)
		MUST(read(fds[i], &byte, 1) == 0 && !close(fds[i]));
}

static void tcp_connect(int count)
{
	int fds[MAX_CONNECTIONS];

	for (int i = 0; i < count; i++) {
		fds[i] = socket(AF_INET, SOCK_STREAM, 0);
		MUST(!connect(fds[i], (struct sockaddr *)&server, sizeof(server)));
	}
	for (int i = 0; i < count; i++)
		MUST(!close(fds[i]));
}

static struct rdma_cm_id *create_id(void)
{
	struct rdma_cm_id *id;

	if (!channel)
		MUST(channel = rdma_create_event_channel());
	MUST(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	return id;
}

static void create_qp(struct rdma_cm_id *id)
{
	if (!cq)
		MUST(cq = ibv_create_cq(id->verbs, 16, NULL, NULL, 0));

	struct ibv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = 16,
			 .max_recv_wr = 16,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};

	MUST(!rdma_create_qp(id, NULL, &attr));
}

/* Takes each connection one step on, until @count events of the type @last have come. */
static void handle_events(enum rdma_cm_event_type last, int count)
{
	while (count) {
		struct rdma_cm_event *event;

		MUST(!rdma_get_cm_event(channel, &event));

		enum rdma_cm_event_type type = event->event;
		struct rdma_cm_id *id = event->id;

		if (event->status)
			errx(1, "%s, status %d", rdma_event_str(type), event->status);
		rdma_ack_cm_event(event);
		if (type == RDMA_CM_EVENT_ADDR_RESOLVED) {
			MUST(!rdma_resolve_route(id, 1000));
		} else if (type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
			create_qp(id);
			MUST(!rdma_connect(id, NULL));
		} else if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
			create_qp(id);
			MUST(!rdma_accept(id, NULL));
		} else if (type == RDMA_CM_EVENT_DISCONNECTED) {
			MUST(!rdma_disconnect(id));
			rdma_destroy_ep(id);
		}
		count -= type == last;
	}
}

static void cm_listen(void)
{
	struct rdma_cm_id *id = create_id();

	MUST(!rdma_bind_addr(id, (struct sockaddr *)&server) && !rdma_listen(id, SOMAXCONN));
	server.sin_port = rdma_get_src_port(id);
}

static void cm_serve(int count)
{
	handle_events(RDMA_CM_EVENT_DISCONNECTED, count);
}

static void cm_connect(int count)
{
	struct rdma_cm_id *ids[MAX_CONNECTIONS];

	for (int i = 0; i < count; i++) {
		ids[i] = create_id();
		MUST(!rdma_resolve_addr(ids[i], NULL, (struct sockaddr *)&server, 1000));
	}
	handle_events(RDMA_CM_EVENT_ESTABLISHED, count);
	for (int i = 0; i < count; i++)
		MUST(!rdma_disconnect(ids[i]));
	handle_events(RDMA_CM_EVENT_DISCONNECTED, count);
}

static const struct transport {
	void (*listen)(void);
	void (*serve)(int count);
	void (*connect)(int count);
} tcp = { tcp_listen, tcp_serve, tcp_connect }, cm = { cm_listen, cm_serve, cm_connect };

static int serve(const struct transport *transport, int count, int batch, int report)
{
	transport->listen();
	MUST(write(report, &server, sizeof(server)) == sizeof(server));
	transport->serve(WARM_UP);
	for (int done = 0; done < count; done += batch)
		transport->serve(batch);
	MUST(write(report, "", 1) == 1);
	return 0;
}

int main(int argc, char **argv)
{
	struct rlimit files;
	int ends[2], status;
	char finished;
	const int count = argc == 4 ? (int)strtol(argv[3], NULL, 10) : 0;

	if (count < 1 || count > MAX_CONNECTIONS)
		errx(2, "usage: connect rdma_cm|hosts|tcp one_by_one|at_once COUNT");

	const bool apart = strcmp(argv[1], "hosts") == 0;
	const struct transport *transport = strcmp(argv[1], "tcp") == 0 ? &tcp : &cm;
	int batch = strcmp(argv[2], "at_once") == 0 ? count : 1;

	MUST(!getrlimit(RLIMIT_NOFILE, &files) && !pipe(ends));
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	inet_pton(AF_INET, apart ? "127.0.0.2" : "127.0.0.1", &server.sin_addr);

	const bool serving = fork() == 0;

	if (apart)
		setenv("VERBATIM_ADDRESS", serving ? "127.0.0.2" : "127.0.0.3", 1);
	if (serving)
		return serve(transport, count, batch, ends[1]);
	close(ends[1]);
	MUST(read(ends[0], &server, sizeof(server)) == sizeof(server));
	transport->connect(WARM_UP);

	double start = now();

	for (int done = 0; done < count; done += batch)
		transport->connect(batch);
	MUST(read(ends[0], &finished, 1) == 1);
	printf("%s_%s %.2f ms\n", argv[1], argv[2], (now() - start) * 1e3);
	MUST(wait(&status) > 0 && status == 0);
	return 0;
}
