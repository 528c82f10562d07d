// SPDX-License-Identifier: BSD-2-Clause
/*
 * Streams numbered messages to a second process over the first of two rails. When that fails it
 * goes on over the other, and it comes back when the port does. It needs nothing of Verbatim's:
 *
 *     cc failover.c -o failover -libverbs && verbatim run --devices 2 -- ./failover
 *
 * Then try `verbatim link down mlx5_0/1` and `verbatim link up mlx5_0/1`. Ctrl-C ends it.
 * Arguments are a command that starts the receiver on another host, as in `./failover ssh node2`.
 *
 * A send that fails may yet have arrived, with only its acknowledgement lost. So the sender takes
 * up again where the receiver says that it stands. The two talk of that, and of their addresses,
 * over the receiver's standard input and output.
 */
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	RAILS = 2,
	PORT = 1,
	DEPTH = 32,
	WORDS = 2048, /* of a message */
	NO_RAIL = -1,
};

struct rail {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
};

/* What each side tells the other when they change rails. */
struct greeting {
	int rail; /* NO_RAIL ends the stream */
	uint64_t messages;
	union ibv_gid gid;
	uint32_t qpn;
	uint16_t lid;
};

static struct rail rails[RAILS];
static uint64_t buffers[DEPTH][WORDS];
static int from_peer = STDIN_FILENO, to_peer = STDOUT_FILENO;
static volatile sig_atomic_t ending;

static void require(bool condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "failover: cannot %s\n", what);
	exit(EXIT_FAILURE);
}

static void open_rails(void)
{
	int count;
	struct ibv_device **devices = ibv_get_device_list(&count);

	require(devices && count >= RAILS, "find two adapters");
	for (struct rail *rail = rails; rail < rails + RAILS; rail++) {
		rail->context = ibv_open_device(devices[rail - rails]);
		require(rail->context, "open an adapter");
		fcntl(rail->context->async_fd, F_SETFL, O_NONBLOCK);
		rail->pd = ibv_alloc_pd(rail->context);
		require(rail->pd, "allocate a PD");
		rail->mr = ibv_reg_mr(rail->pd, buffers, sizeof(buffers), IBV_ACCESS_LOCAL_WRITE);
		require(rail->mr, "register the buffers");
	}
	ibv_free_device_list(devices);
}

/* New queues each time, so that nothing of an earlier life turns up in them. */
static void create_queues(struct rail *rail, struct greeting *ours)
{
	struct ibv_qp_init_attr init = { .cap = { DEPTH, DEPTH, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1 };
	struct ibv_port_attr port;

	init.send_cq = init.recv_cq = rail->cq = ibv_create_cq(rail->context, DEPTH, NULL, NULL, 0);
	rail->qp = rail->cq ? ibv_create_qp(rail->pd, &init) : NULL;
	require(rail->qp, "create a QP");
	require(!ibv_query_port(rail->context, PORT, &port) &&
			!ibv_query_gid(rail->context, PORT, 0, &ours->gid),
		"query the port");
	ours->lid = port.lid;
	ours->qpn = rail->qp->qp_num;
}

static void destroy_queues(struct rail *rail)
{
	require(!ibv_destroy_qp(rail->qp) && !ibv_destroy_cq(rail->cq), "destroy the queues");
}

static void connect_qp(struct ibv_qp *qp, const struct greeting *theirs)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	/* It gives up after four tries of 67 ms. */
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.ah_attr = { .grh = { .dgid = theirs->gid, .hop_limit = 1 },
			     .dlid = theirs->lid,
			     .is_global = 1,
			     .port_num = PORT },
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = theirs->qpn,
		.min_rnr_timer = 1,
		.timeout = 14,
		.retry_cnt = 3,
		.rnr_retry = 7,
	};

	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		require(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]), "connect");
}

static void tell(const struct greeting *ours)
{
	require(write(to_peer, ours, sizeof(*ours)) == sizeof(*ours), "reach the other side");
}

static void hear(struct greeting *theirs)
{
	require(read(from_peer, theirs, sizeof(*theirs)) == sizeof(*theirs), "hear the other side");
}

static struct ibv_sge slot_of(const struct rail *rail, uint64_t message)
{
	return (struct ibv_sge){ (uintptr_t)buffers[message % DEPTH], sizeof(*buffers),
				 rail->mr->lkey };
}

static void post_receive(const struct rail *rail, uint64_t message)
{
	struct ibv_sge sge = slot_of(rail, message);
	struct ibv_recv_wr *bad, request = { .sg_list = &sge, .num_sge = 1 };

	require(!ibv_post_recv(rail->qp, &request, &bad), "post a receive");
}

/* Each word of the stream holds its own place there. */
static void take_messages(const struct rail *rail, uint64_t *received)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(rail->cq, 1, &wc) == 1 && wc.status == IBV_WC_SUCCESS) {
		for (int i = 0; i < WORDS; i++)
			require(buffers[*received % DEPTH][i] == *received * WORDS + i,
				"go on: the stream is damaged");
		post_receive(rail, (*received)++ + DEPTH);
	}
}

static void receive(void)
{
	struct greeting ours = { 0 }, theirs;
	struct rail *rail = NULL;

	for (;;) {
		const bool called =
			poll(&(struct pollfd){ from_peer, POLLIN, 0 }, 1, rail ? 0 : -1) > 0;

		if (rail)
			take_messages(rail, &ours.messages);
		if (!called)
			continue;
		hear(&theirs);
		if (rail)
			destroy_queues(rail);
		if (theirs.rail == NO_RAIL)
			break;
		rail = &rails[theirs.rail];
		create_queues(rail, &ours);
		connect_qp(rail->qp, &theirs);
		for (int i = 0; i < DEPTH; i++)
			post_receive(rail, ours.messages + i);
		tell(&ours);
	}
	require(ours.messages == theirs.messages, "account for every message");
}

static bool is_active(const struct rail *rail)
{
	struct ibv_port_attr port;

	return !ibv_query_port(rail->context, PORT, &port) && port.state == IBV_PORT_ACTIVE;
}

static bool has_come_back(const struct rail *rail)
{
	struct ibv_async_event event;
	bool active = false;

	while (!ibv_get_async_event(rail->context, &event)) {
		active |= event.event_type == IBV_EVENT_PORT_ACTIVE;
		ibv_ack_async_event(&event);
	}
	return active && is_active(rail);
}

static void post_send(const struct rail *rail, uint64_t message)
{
	struct ibv_sge sge = slot_of(rail, message);
	struct ibv_send_wr *bad, request = { .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND };

	for (int i = 0; i < WORDS; i++)
		buffers[message % DEPTH][i] = message * WORDS + i;
	require(!ibv_post_send(rail->qp, &request, &bad), "post a send");
}

/* Sends from message *@done on. Returns false if the rail fails, and true once it is to be left. */
static bool stream(const struct rail *rail, uint64_t *done)
{
	uint64_t posted = *done;
	bool leaving = false;
	struct ibv_wc wc;

	while (!leaving || *done < posted) {
		leaving = leaving || ending || (rail != rails && has_come_back(rails));
		while (!leaving && posted < *done + DEPTH)
			post_send(rail, posted++);
		for (; ibv_poll_cq(rail->cq, 1, &wc) == 1; ++*done)
			if (wc.status != IBV_WC_SUCCESS)
				return false;
	}
	return true;
}

/* Returns the number of messages. */
static uint64_t send_all(void)
{
	struct greeting ours = { .rail = NO_RAIL }, theirs;
	bool settled = false;

	while (!ending || !settled) {
		/* Our port may be up, and the rail be broken further on. */
		const bool first_has_failed = ours.rail == 0 && !settled;

		ours.rail = is_active(&rails[0]) && !first_has_failed ? 0 : 1;

		struct rail *rail = &rails[ours.rail];

		require(is_active(rail), "go on: both rails are down");
		create_queues(rail, &ours);
		tell(&ours);
		hear(&theirs);
		connect_qp(rail->qp, &theirs);
		ours.messages = theirs.messages;
		printf("on %s from message %" PRIu64 "\n", rail->context->device->name,
		       ours.messages);
		fflush(stdout);
		settled = stream(rail, &ours.messages);
		destroy_queues(rail);
	}
	ours.rail = NO_RAIL;
	tell(&ours);
	return ours.messages;
}

static void note_signal(int number)
{
	(void)number;
	ending = true;
}

/* Runs our arguments, followed by this program and --receive. */
static pid_t start_receiver(int argc, char **argv)
{
	char *command[argc + 2];
	pid_t receiver;
	int ends[2];

	memcpy((void *)command, (void *)(argv + 1), (argc - 1) * sizeof(*argv));
	command[argc - 1] = realpath("/proc/self/exe", NULL);
	command[argc] = "--receive";
	command[argc + 1] = NULL;
	require(command[argc - 1], "find this program");
	require(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "make a socket");
	receiver = fork();
	require(receiver >= 0, "fork");
	if (!receiver) {
		signal(SIGINT, SIG_IGN);
		dup2(ends[1], STDIN_FILENO);
		dup2(ends[1], STDOUT_FILENO);
		require(!execvp(*command, command), "start the receiver");
	}
	free(command[argc - 1]);
	close(ends[1]);
	from_peer = to_peer = ends[0];
	return receiver;
}

int main(int argc, char **argv)
{
	uint64_t messages;
	pid_t receiver;
	int status;

	if (argc == 2 && !strcmp(argv[1], "--receive")) {
		open_rails();
		receive();
		return EXIT_SUCCESS;
	}
	signal(SIGINT, note_signal);
	receiver = start_receiver(argc, argv);
	open_rails();
	messages = send_all();
	require(waitpid(receiver, &status, 0) == receiver && !status, "end the receiver");
	printf("received %" PRIu64 " bytes, all in order\n", messages * sizeof(*buffers));
	return EXIT_SUCCESS;
}
