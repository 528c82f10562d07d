// SPDX-License-Identifier: BSD-2-Clause
/*
 * A server and its one client, which both sleep in epoll_wait() as event loops do: over "rdma" or
 * "tcp". The client asks as fast as it can, and then with pauses in which all threads fall asleep.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>

#include "setup.h"

enum {
	MESSAGE = 64,
	DEPTH = 16,
	BUSY_REQUESTS = 30000,
	SPARSE_REQUESTS = 500,
	PAUSE_US = 1000
};

static struct ibv_qp *qp; /* NULL over TCP */
static struct ibv_mr *mr;
static int fd, epoll;

static void connect_rdma(struct team team)
{
	struct ibv_pd *pd = open_pd();
	struct ibv_comp_channel *channel = ibv_create_comp_channel(pd->context);
	struct ibv_cq *cq = ibv_create_cq(pd->context, 2 * DEPTH, NULL, channel, 0);

	MUST(channel && cq && !ibv_req_notify_cq(cq, 0));
	fd = channel->fd;
	mr = register_zeros(pd, MESSAGE);
	qp = create_qp(pd, cq, DEPTH, DEPTH);
	connect_qp(qp, trade(team, (int)qp->qp_num));
	for (int i = 0; i < DEPTH; i++)
		post_recv(qp, mr, MESSAGE);
}

static void connect_tcp(struct team team)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t length = sizeof(address);

	fd = socket(AF_INET, SOCK_STREAM, 0);
	MUST(!bind(fd, (struct sockaddr *)&address, length));
	MUST(!getsockname(fd, (struct sockaddr *)&address, &length));
	MUST(!team.rank || !listen(fd, 1));
	address.sin_port = trade(team, address.sin_port);
	if (team.rank)
		fd = accept(fd, NULL, NULL);
	else
		MUST(!connect(fd, (struct sockaddr *)&address, length));
	MUST(!setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
}

static void send_message(void)
{
	if (qp)
		post_send(qp, mr, MESSAGE);
	else
		MUST(write(fd, (char[MESSAGE]){ 0 }, MESSAGE) == MESSAGE);
}

/* The steps of ibv_get_cq_event(3). Returns how many messages had come. */
static int take_completions(void)
{
	struct ibv_cq *cq;
	struct ibv_wc wc;
	int messages = 0;
	void *unused;

	MUST(!ibv_get_cq_event(qp->recv_cq->channel, &cq, &unused));
	ibv_ack_cq_events(cq, 1);
	MUST(!ibv_req_notify_cq(cq, 0));
	while (ibv_poll_cq(cq, 1, &wc)) {
		MUST(wc.status == IBV_WC_SUCCESS);
		if (wc.opcode == IBV_WC_RECV) {
			post_recv(qp, mr, MESSAGE);
			messages++;
		}
	}
	return messages;
}

static void await_message(void)
{
	struct epoll_event event;

	do
		MUST(epoll_wait(epoll, &event, 1, -1) == 1);
	while (qp && !take_completions());
	MUST(qp || read(fd, (char[MESSAGE]){ 0 }, MESSAGE) == MESSAGE);
}

/* Returns the seconds that it took. */
static double ask(void)
{
	const double start = now();

	send_message();
	await_message();
	return now() - start;
}

static void run_client(void)
{
	double busy = 0, sparse[SPARSE_REQUESTS];

	for (int i = 0; i < BUSY_REQUESTS; i++)
		busy += ask();
	for (int i = 0; i < SPARSE_REQUESTS; i++) {
		usleep(PAUSE_US);
		sparse[i] = ask();
	}
	printf("requests %.1f k/s\n", BUSY_REQUESTS / busy / 1e3);
	printf("after_a_pause %.1f us\n", percentile(sparse, SPARSE_REQUESTS, 50) * 1e6);
}

int main(int argc, char **argv)
{
	const struct team team = start_pair();

	if (argc > 1 && !strcmp(argv[1], "tcp"))
		connect_tcp(team);
	else
		connect_rdma(team);
	epoll = epoll_create1(0);
	MUST(!fcntl(fd, F_SETFL, O_NONBLOCK));
	MUST(!epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }));
	meet(team);
	if (!team.rank)
		run_client();
	for (int i = 0; team.rank && i < BUSY_REQUESTS + SPARSE_REQUESTS; i++) {
		await_message();
		send_message();
	}
	meet(team);
	return 0;
}
