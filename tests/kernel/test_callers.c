// SPDX-License-Identifier: BSD-2-Clause
/* A connection's whole life, with each call made by an awkward thread. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <rdma/rsocket.h>

#include "client.h"

static struct sockaddr_in address;
static struct rdma_event_channel *channel;
static struct rdma_cm_id *listener, *client, *server;
static struct rdma_cm_event *event;
static struct ibv_device **devices;
static struct ibv_context *context;
static struct ibv_mr *mr;
static struct ib_device *device;
static struct ib_cq *worked_cq;
static struct ibv_wc wc;
static int sockets[3];
static char buffer[16];

#define ADDRESS ((struct sockaddr *)&address)
#define QP (&(struct ibv_qp_init_attr){ .cap = { 2, 2, 1, 1 }, .qp_type = IBV_QPT_RC })

static int add(struct ib_device *added)
{
	device = added;
	return 0;
}

static struct ib_client kernel_client = { .name = "callers", .add = add };

static int get_event(enum rdma_cm_event_type type)
{
	return rdma_get_cm_event(channel, &event) || event->event != type;
}

/* Each yields 0 if it worked. */
#define STEP(call)     \
	if (!number--) \
	return note_place(__FILE__, __LINE__), (call) ? FAILED : DONE
#define EVENT(type)                            \
	STEP(get_event(RDMA_CM_EVENT_##type)); \
	STEP(rdma_ack_cm_event(event))

/* Or each case would take a second. */
const char *__tsan_default_options(void)
{
	return "atexit_sleep_ms=0";
}

enum outcome {
	DONE,
	FAILED,
	NO_SUCH_STEP
};

static enum outcome use_verbs(int number)
{
	STEP(!(devices = ibv_get_device_list(NULL)));
	STEP(!(context = ibv_open_device(*devices)));
	STEP(access("/sys/class/infiniband/mlx5_0", R_OK));
	STEP(ib_register_client(&kernel_client));
	STEP(IS_ERR(worked_cq = ib_alloc_cq(device, NULL, 8, 0, IB_POLL_WORKQUEUE)));
	STEP(ib_free_cq(worked_cq));
	STEP((ib_unregister_client(&kernel_client), 0));
	STEP(ibv_close_device(context));
	STEP((ibv_free_device_list(devices), 0));
	return NO_SUCH_STEP;
}

static enum outcome use_rdma_cm(int number)
{
	STEP(!(channel = rdma_create_event_channel()));
	STEP(rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP));
	STEP(rdma_create_id(channel, &client, NULL, RDMA_PS_TCP));
	STEP(rdma_bind_addr(listener, ADDRESS));
	STEP(rdma_listen(listener, 1));
	STEP(rdma_resolve_addr(client, NULL, rdma_get_local_addr(listener), 1000));
	EVENT(ADDR_RESOLVED);
	STEP(rdma_resolve_route(client, 1000));
	EVENT(ROUTE_RESOLVED);
	STEP(rdma_create_qp(client, NULL, QP));
	STEP(rdma_connect(client, NULL));
	STEP(get_event(RDMA_CM_EVENT_CONNECT_REQUEST));
	STEP(rdma_create_qp(server = event->id, NULL, QP));
	STEP(rdma_ack_cm_event(event));
	STEP(!(mr = rdma_reg_msgs(server, buffer, sizeof(buffer))));
	STEP(rdma_post_recv(server, NULL, buffer, 8, mr));
	STEP(rdma_accept(server, NULL));
	EVENT(ESTABLISHED);
	EVENT(ESTABLISHED);
	STEP(rdma_post_send(client, NULL, buffer + 8, 8, mr, 0));
	STEP(rdma_get_recv_comp(server, &wc) != 1 || wc.status);
	STEP(rdma_disconnect(client));
	EVENT(DISCONNECTED);
	STEP(rdma_dereg_mr(mr));
	STEP((rdma_destroy_qp(client), 0));
	STEP((rdma_destroy_qp(server), 0));
	STEP(rdma_destroy_id(client));
	STEP(rdma_destroy_id(server));
	STEP(rdma_destroy_id(listener));
	STEP((rdma_destroy_event_channel(channel), 0));
	return NO_SUCH_STEP;
}

static enum outcome use_rsockets(int number)
{
	STEP((sockets[0] = rsocket(AF_INET, SOCK_STREAM, 0)) < 0);
	STEP((sockets[1] = rsocket(AF_INET, SOCK_STREAM, 0)) < 0);
	STEP(rbind(sockets[0], ADDRESS, sizeof(address)));
	STEP(rlisten(sockets[0], 1));
	STEP(rgetsockname(sockets[0], ADDRESS, &(socklen_t){ sizeof(address) }));
	STEP(rfcntl(sockets[1], F_SETFL, O_NONBLOCK));
	STEP(rconnect(sockets[1], ADDRESS, sizeof(address)) && errno != EINPROGRESS);
	STEP((sockets[2] = raccept(sockets[0], NULL, NULL)) < 0);
	STEP(rpoll(&(struct pollfd){ sockets[1], POLLOUT }, 1, DEADLINE_MS) != 1);
	STEP(rsend(sockets[1], buffer, 8, 0) != 8);
	STEP(rrecv(sockets[2], buffer, 8, MSG_WAITALL) != 8);
	STEP(rclose(sockets[1]));
	STEP(rclose(sockets[2]));
	STEP(rclose(sockets[0]));
	return NO_SUCH_STEP;
}

static const struct life {
	const char *name;
	enum outcome (*step)(int number);
	const char *variable, *value;
} lives[] = {
	{ "verbs", use_verbs },
	{ "rdma_cm", use_rdma_cm },
	{ "rsockets", use_rsockets },
	{ "rdma_cm under --check", use_rdma_cm, "VERBATIM_CHECK", "1" },
	{ "rdma_cm under --capture", use_rdma_cm, "VERBATIM_CAPTURE" },
	{ "rdma_cm with an address", use_rdma_cm, "VERBATIM_ADDRESS" },
};

struct turn {
	const struct life *life;
	int number;
	bool cancelled;
	enum outcome outcome;
};

static void *take_turn(void *argument)
{
	struct turn *turn = argument;

	if (turn->cancelled)
		pthread_cancel(pthread_self());
	turn->outcome = turn->life->step(turn->number);
	return NULL;
}

static void live(const struct life *life, const pthread_attr_t *attr, bool cancelled)
{
	struct turn turn = { life, .cancelled = cancelled };
	const char *host = "127.0.0.1";
	char capture[PATH_MAX];

	use_new_fabric();
	if (life->value) {
		setenv(life->variable, life->value, 1);
	} else if (life->variable && strstr(life->variable, "ADDRESS")) {
		host = loopback_address(getpid(), 0);
		setenv(life->variable, host, 1);
	} else if (life->variable) {
		snprintf(capture, sizeof(capture), "%s/callers.pcapng", getenv("VERBATIM_FABRIC"));
		setenv(life->variable, capture, 1);
	}
	address = (struct sockaddr_in){ AF_INET, .sin_addr.s_addr = inet_addr(host) };
	alarm(DEADLINE_MS / 1000);
	for (; turn.outcome == DONE; turn.number++) {
		pthread_t thread;
		void *result;

		assert_ok(pthread_create(&thread, attr, take_turn, &turn));
		assert_ok(pthread_join(thread, &result));
		if (result == PTHREAD_CANCELED)
			turn.outcome = life->step(turn.number);
	}
	assert_int_equal(turn.outcome, NO_SUCH_STEP);
}

TEST_EACH(a_cancelled_call_has_done_nothing_and_holds_nothing, lives)
{
	if (THREAD_SANITIZED && row->step == use_rsockets)
		skip_test("TSan sees no lock that a thread takes once it is cancelled in ppoll()");
	live(row, NULL, true);
}

TEST_EACH(a_small_stack_is_enough, lives)
{
	pthread_attr_t attr;

	/* For the library's own threads too. Opening the device holds a few paths at once. */
	assert_ok(pthread_attr_init(&attr));
	assert_ok(pthread_attr_setstacksize(&attr,
					    SANITIZED ? 2 * MIB : 2 * (size_t)PTHREAD_STACK_MIN));
	assert_ok(pthread_setattr_default_np(&attr));
	live(row, &attr, false);
	assert_ok(pthread_attr_destroy(&attr));
}
