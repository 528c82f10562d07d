// SPDX-License-Identifier: BSD-2-Clause
/* Many processes, and few descriptors. Root is exempt from the limit on those in flight. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "support/harness.h"

enum {
	LIMIT = 256,
	CROWD = SANITIZED ? 12 : 40
};

/* For ever: only the link can end a request. */
#define NO_TIMEOUT .timeout = 0, .retry_cnt = 0

static void limit_descriptors(rlim_t count)
{
	assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ count, count }));
}

/* So many must not look as often as await_true() does. */
static void wait_for_all(_Atomic int *arrived, int count)
{
	for (++*arrived; *arrived < count;)
		sleep_ms(QUIET_MS);
}

/* A few bytes each, under the context of @own. */
static struct endpoint *small_endpoint(const struct endpoint *own)
{
	return open_endpoint(.type = own->options.type, .pd = own->pd, .cq = own->cq, .size = 4096,
			     .depth = 2);
}

struct mesh {
	struct address addresses[CROWD][CROWD];
	_Atomic int listed, connected, done;
};

static _Noreturn void talk_to_all(struct mesh *mesh, int rank, enum ibv_qp_type type)
{
	struct endpoint *own = open_endpoint(.type = type, .cqe = 2 * CROWD), *eps[CROWD];
	const size_t header = type == IBV_QPT_UD ? GRH_SIZE : 0;

	for (int other = 0; other < CROWD; other++) {
		eps[other] = small_endpoint(own);
		mesh->addresses[rank][other] = eps[other]->local;
	}
	wait_for_all(&mesh->listed, CROWD);
	for (int other = 0; other < CROWD; other++) {
		eps[other]->remote = mesh->addresses[other][rank];
		bring_up(eps[other], IBV_QPS_RTS);
		post_recv(eps[other], .id = other, .offset = 200 - header, .length = 100 + header);
		fill_pattern(eps[other]->buf, 100, rank);
	}
	wait_for_all(&mesh->connected, CROWD);
	for (int other = 0; other < CROWD; other++)
		post_send(eps[other], IBV_WR_SEND, .id = other, .length = 100);
	for (int i = 0; i < 2 * CROWD; i++)
		assert_int_equal(next_wc(own->cq).status, IBV_WC_SUCCESS);
	for (int other = 0; other < CROWD; other++)
		assert_pattern(eps[other]->buf + 200, 100, other);
	wait_for_all(&mesh->done, CROWD);
	_exit(0);
}

static const struct {
	const char *name;
	enum ibv_qp_type type;
} transports[] = { { "RC", IBV_QPT_RC }, { "UD", IBV_QPT_UD } };

TEST_EACH(all_connect_to_all_at_once, transports)
{
	struct mesh *mesh = shared_memory(sizeof(*mesh));
	pid_t children[CROWD];

	limit_descriptors(LIMIT);
	for (int rank = 0; rank < CROWD; rank++)
		if (!(children[rank] = fork_bound()))
			talk_to_all(mesh, rank, row->type);
	for (int rank = 0; rank < CROWD; rank++)
		await_child(children[rank]);
}

/* Puts up to @count descriptors in flight, until @pair is closed. Returns how many. */
static int put_in_flight(int pair[2], int count)
{
	const int fds[3] = { STDERR_FILENO, STDERR_FILENO, STDERR_FILENO };
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(fds))];
	} control = { { CMSG_LEN(sizeof(fds)), SOL_SOCKET, SCM_RIGHTS } };
	const struct msghdr message = { .msg_iov = &(struct iovec){ "", 1 },
					.msg_iovlen = 1,
					.msg_control = &control,
					.msg_controllen = sizeof(control) };
	int sent = 0;

	assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair));
	memcpy(CMSG_DATA(&control.header), fds, sizeof(fds));
	while (sent < count && sendmsg(pair[0], &message, 0) > 0)
		sent += ARRAY_SIZE(fds);
	return sent;
}

static void close_pair(int pair[2])
{
	close(pair[0]);
	close(pair[1]);
}

static bool has_room_in_flight(int count)
{
	int pair[2];
	const int sent = put_in_flight(pair, count);

	close_pair(pair);
	return sent >= count;
}

/* Returns once it has ended or stopped. */
static void run_caller(const struct address *server, int signal)
{
	const pid_t caller = fork_bound();
	struct endpoint *ep;
	int status;

	if (!caller) {
		ep = open_endpoint(.size = 4096, .depth = 2);
		ep->remote = *server;
		bring_up(ep, IBV_QPS_RTS);
		raise(signal);
	}
	assert_int_equal(waitpid(caller, &status, WUNTRACED), caller);
	assert_false(WIFEXITED(status));
}

static const struct {
	const char *name;
	int signal;
} fates[] = { { "that die", SIGKILL }, { "that stop", SIGSTOP } };

/* Their greetings lie unread while the server is stopped, and then its own may. */
TEST_EACH(a_stopped_server_leaves_room_in_flight_with_callers, fates)
{
	enum {
		FEW = 96
	};
	struct address server;
	struct endpoint *ep;

	use_new_fabric();
	limit_descriptors(FEW);
	start_peer();
	if (is_peer()) {
		ep = open_endpoint();
		tell(ep->local);
		hear(ep->remote);
		bring_up(ep, IBV_QPS_RTS);
		exchange_checked_data(ep);
		return;
	}
	hear(server);
	stop_peer();
	for (int i = 0; i < FEW / 3 + 2; i++)
		run_caller(&server, row->signal);
	/* Other tests of this user may take some for a while. */
	await_true(has_room_in_flight(FEW / 2));
	ep = open_endpoint(.timeout = 16);
	ep->remote = server;
	bring_up(ep, IBV_QPS_RTS);
	post_send(ep, IBV_WR_RDMA_WRITE);
	expect_no_wc(ep->cq);
	continue_peer();
	tell(ep->local);
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	await_true(has_room_in_flight(FEW / 2));
	exchange_checked_data(ep);
}

TEST(a_meeting_waits_for_room_in_flight)
{
	struct endpoint *ep;
	int pair[2];

	limit_descriptors(64);
	start_peer();
	ep = open_endpoint();
	put_in_flight(pair, 128);
	barrier();
	connect_endpoint(ep);
	post_send(ep, IBV_WR_RDMA_WRITE);
	sleep_ms(QUIET_MS);
	close_pair(pair);
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	exchange_checked_data(ep);
}

static int hoard[LIMIT], hoarded;

static void use_up_descriptors(int but)
{
	while ((hoard[hoarded] = open("/dev/null", O_RDONLY)) >= 0)
		hoarded++;
	while (but--)
		close(hoard[--hoarded]);
}

static void free_descriptors(void)
{
	while (hoarded)
		close(hoard[--hoarded]);
}

static const struct shortage {
	const char *name;
	bool requester, responder;
	int left;
	const char *explanation;
} shortages[] = {
	{ "the responder", false, true, 2, "that process is out of descriptors" },
	{ "the requester", true, false, 0, "this process is out of descriptors" },
	{ "both", true, true, 1, "this process is out of descriptors" },
};

TEST_EACH(a_lasting_shortage_is_an_error, shortages)
{
	struct endpoint *ep;
	const char *said;

	limit_descriptors(LIMIT);
	start_peer();
	ep = open_endpoint(.timeout = row->requester ? 10 : 0);
	capture_stderr();
	if (is_peer() ? row->responder : row->requester)
		use_up_descriptors(row->left);
	connect_endpoint(ep);
	if (!is_peer()) {
		fill_pattern(ep->buf, 8, 1);
		complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE, .length = 8);
	}
	barrier();
	free_descriptors();
	said = captured_stderr();
	if (!is_peer())
		assert_contains(strstr(said, "retry counter exceeded"), row->explanation);
	barrier();
	exchange_checked_data(connected_endpoint());
	/* What has failed does not come late. */
	if (is_peer())
		assert_zero(ep->buf, 8);
}

TEST_EACH(a_brief_shortage_is_waited_out, shortages)
{
	struct endpoint *ep;

	limit_descriptors(LIMIT);
	start_peer();
	ep = open_endpoint(.timeout = 18);
	if (is_peer() ? row->responder : row->requester)
		use_up_descriptors(row->left);
	connect_endpoint(ep);
	post_send(ep, IBV_WR_RDMA_WRITE);
	sleep_ms(QUIET_MS);
	free_descriptors();
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	exchange_checked_data(ep);
}

TEST(a_process_that_is_short_serves_its_old_peers)
{
	struct endpoint *old = NULL, *new = NULL;

	limit_descriptors(LIMIT);
	deny_process_vm();
	start_peers(2);
	if (my_rank() != 2)
		old = connected_endpoint();
	if (old && is_peer())
		complete_send(old, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE);
	barrier_of_all();
	if (my_rank() != 1) {
		talk_to(2 - my_rank());
		new = open_endpoint(NO_TIMEOUT);
		if (!is_peer())
			use_up_descriptors(0);
		connect_endpoint(new);
	}
	barrier_of_all();
	if (my_rank() == 2)
		complete_send(new, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE);
	for (int i = 0; my_rank() == 1 && i < 5000; i++)
		complete_send(old, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = 8);
	barrier_of_all();
	free_descriptors();
}

struct star {
	struct address server[CROWD], client[CROWD];
	_Atomic int listed, ready, served, done;
};

static _Noreturn void be_client(struct star *star, int rank, int clients)
{
	struct endpoint *ep = open_endpoint(.size = 4096, .depth = 2, .channel = true, NO_TIMEOUT);
	struct ibv_wc wc;

	star->client[rank] = ep->local;
	star->listed++;
	wait_for_all(&star->ready, clients + 1);
	ep->remote = star->server[rank];
	bring_up(ep, IBV_QPS_RTS);
	capture_stderr();
	assert_ok(ibv_req_notify_cq(ep->cq, 0));
	post_send(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8, .compare_add = 1);
	expect_cq_event(ep->cq);
	wc = next_wc(ep->cq);
	if (wc.status) {
		assert_int_equal(wc.status, IBV_WC_RETRY_EXC_ERR);
		assert_contains(captured_stderr(), "that process is out of descriptors");
	}
	star->served += !wc.status;
	wait_for_all(&star->done, clients);
	_exit(0);
}

TEST(peers_beyond_the_limit_are_refused)
{
	struct star *star = shared_memory(sizeof(*star));
	const int clients = ARRAY_SIZE(star->client), spare = 4 + clients / 2;
	struct endpoint *own, *eps[CROWD];
	pid_t children[CROWD];
	uint64_t added = 0;

	use_new_fabric();
	limit_descriptors(LIMIT);
	for (int rank = 0; rank < clients; rank++)
		if (!(children[rank] = fork_bound()))
			be_client(star, rank, clients);
	own = open_endpoint();
	await_true(star->listed == clients);
	capture_stderr();
	use_up_descriptors(spare);
	for (int rank = 0; rank < clients; rank++) {
		eps[rank] = small_endpoint(own);
		eps[rank]->remote = star->client[rank];
		star->server[rank] = eps[rank]->local;
		bring_up(eps[rank], IBV_QPS_RTR);
	}
	star->ready++;
	await_true(star->done == clients);
	free_descriptors();
	captured_stderr();
	for (int rank = 0; rank < clients; rank++) {
		await_child(children[rank]);
		added += peek_word(eps[rank]->buf);
	}
	assert_in_range(star->served, clients / 6, spare);
	assert_int_equal(added, star->served);
}

TEST(closed_standard_descriptors_stay_closed)
{
	const int saved = dup(STDERR_FILENO);
	struct endpoint *ep;
	bool taken = false;

	start_peer();
	/* Nothing is free where the library would rather keep its own. */
	limit_descriptors(40);
	ep = open_endpoint();
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		close(fd);
	exchange_checked_data(connect_endpoint(ep));
	sleep_ms(QUIET_MS);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		taken |= fcntl(fd, F_GETFD) >= 0;
	dup2(saved, STDERR_FILENO);
	assert_false(taken);
}
