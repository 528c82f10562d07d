// SPDX-License-Identifier: BSD-2-Clause
/*
 * The CPU time for a round of rdma_cm's calls, beside many idle ids of one kind. A round binds,
 * listens, connects, migrates, disconnects, joins, leaves, and destroys with events queued.
 */
#include <netinet/in.h>
#include <rdma/rdma_cma.h>
#include <string.h>

#include "process.h"

enum {
	ROUNDS = 2000,
	BUSY_PORT = 1024,
	SHARED_PORT,
	IDLE_PORT,
	LONGEST_TIMEWAIT = 22,
};

/* The events of the crowded channel are never fetched. */
static struct rdma_event_channel *channel, *crowded;
static struct rdma_cm_id *member; /* of many groups */

#define ADDRESS(host, port) \
	((struct sockaddr *)&(struct sockaddr_in){ AF_INET, htons(port), { htonl(host) }, {} })
#define LOCAL(port) ADDRESS(0x7f020001, port) /* the first port: 127.2.0.1 */
#define GROUP(number) ADDRESS(0xef000000 + (number), 0)

static struct rdma_cm_id *create_id(struct rdma_event_channel *on, enum rdma_port_space ps)
{
	struct rdma_cm_id *id;

	MUST(!rdma_create_id(on, &id, NULL, ps));
	return id;
}

static struct rdma_cm_id *await(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	MUST(!rdma_get_cm_event(channel, &event));
	if (event->event != type)
		errx(1, "%s, not %s", rdma_event_str(event->event), rdma_event_str(type));

	struct rdma_cm_id *id = event->id;

	rdma_ack_cm_event(event);
	return id;
}

static struct rdma_cm_id *bind_id(enum rdma_port_space ps, int port, int reuse)
{
	struct rdma_cm_id *id = create_id(channel, ps);

	MUST(!rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &reuse, sizeof(reuse)));
	MUST(!rdma_bind_addr(id, LOCAL(port)));
	return id;
}

static struct rdma_cm_id *listen_on(int port)
{
	struct rdma_cm_id *id = bind_id(RDMA_PS_TCP, port, 0);

	MUST(!rdma_listen(id, 1));
	return id;
}

/* Returns the client. */
static struct rdma_cm_id *connect_ids(uint8_t ack_timeout, struct rdma_cm_id **server)
{
	struct rdma_cm_id *listener = listen_on(BUSY_PORT), *id = create_id(channel, RDMA_PS_TCP);
	static struct rdma_conn_param param;

	param.qp_num += 2;
	MUST(!rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &ack_timeout, 1));
	MUST(!rdma_resolve_addr(id, NULL, LOCAL(BUSY_PORT), 1000));
	MUST(!rdma_resolve_route(await(RDMA_CM_EVENT_ADDR_RESOLVED), 1000));
	MUST(!rdma_connect(await(RDMA_CM_EVENT_ROUTE_RESOLVED), &param));
	MUST(!rdma_accept(await(RDMA_CM_EVENT_CONNECT_REQUEST),
			  &(struct rdma_conn_param){ .qp_num = param.qp_num + 1 }));
	MUST(!rdma_establish(await(RDMA_CM_EVENT_CONNECT_RESPONSE)));
	*server = await(RDMA_CM_EVENT_ESTABLISHED);
	MUST(!rdma_destroy_id(listener));
	return id;
}

/* Leaves both ends in time-wait, for as long as @ack_timeout says. */
static void connect_and_destroy(uint8_t ack_timeout)
{
	struct rdma_cm_id *server, *client = connect_ids(ack_timeout, &server);

	MUST(!rdma_migrate_id(client, crowded) && !rdma_disconnect(client));
	MUST(!rdma_destroy_id(await(RDMA_CM_EVENT_DISCONNECTED)) && !rdma_destroy_id(client));
}

static struct rdma_cm_id *queue_event(void)
{
	struct rdma_cm_id *id = create_id(crowded, RDMA_PS_TCP);

	MUST(!rdma_resolve_addr(id, NULL, LOCAL(BUSY_PORT), 1000));
	return id;
}

static void add_idle(const char *kind, int number)
{
	struct rdma_cm_id *server;

	if (!strcmp(kind, "bound"))
		bind_id(RDMA_PS_TCP, 0, 0);
	else if (!strcmp(kind, "sharing"))
		bind_id(RDMA_PS_TCP, SHARED_PORT, 1);
	else if (!strcmp(kind, "listening"))
		listen_on(IDLE_PORT + number);
	else if (!strcmp(kind, "connected"))
		connect_ids(0, &server);
	else if (!strcmp(kind, "timewait"))
		connect_and_destroy(LONGEST_TIMEWAIT);
	else if (!strcmp(kind, "joined"))
		MUST(!rdma_join_multicast(member, GROUP(1 + number), NULL));
	else if (!strcmp(kind, "queued"))
		queue_event();
	else
		errx(2, "there is no kind '%s'", kind);
}

static void one_round(void)
{
	struct rdma_cm_id *id = queue_event();

	MUST(!rdma_migrate_id(id, channel) && !rdma_migrate_id(id, crowded) &&
	     !rdma_destroy_id(id));
	MUST(!rdma_destroy_id(bind_id(RDMA_PS_TCP, SHARED_PORT, 1)));
	MUST(!rdma_join_multicast(member, GROUP(0), NULL) &&
	     !rdma_leave_multicast(member, GROUP(0)));
	/* Its time-wait is short, so timers expire all the while. */
	connect_and_destroy(14);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: connect_idle KIND COUNT");
	MUST((channel = rdma_create_event_channel()) && (crowded = rdma_create_event_channel()));
	member = bind_id(RDMA_PS_UDP, 0, 0);
	MUST(!rdma_migrate_id(member, crowded));
	for (int i = (int)strtol(argv[2], NULL, 10); i--;)
		add_idle(argv[1], i);

	const double start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);

	for (int i = 0; i < ROUNDS; i++)
		one_round();
	printf("round %.2f us\n", (seconds_on(CLOCK_PROCESS_CPUTIME_ID) - start) * 1e6 / ROUNDS);
	return 0;
}
