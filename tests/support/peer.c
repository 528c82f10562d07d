// SPDX-License-Identifier: BSD-2-Clause
/* Forks peers, and carries values between every two of them over socket pairs. */
#include "harness.h"

#include <arpa/inet.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* The first byte of each packet, so that two sides which are out of step fail at once. */
enum packet_kind {
	PACKET_VALUE = 'v',
	PACKET_BARRIER = 'b',
	PACKET_FINISHED = 'f',
};

static int own_rank, partner, rank_count = 1;
static int sockets[MAX_RANKS];
static pid_t pids[MAX_RANKS];

static void keep_own_sockets(int mesh[MAX_RANKS][MAX_RANKS])
{
	for (int from = 0; from < rank_count; from++)
		for (int to = 0; to < rank_count; to++) {
			if (from == to)
				continue;
			if (from == own_rank)
				sockets[to] = mesh[from][to];
			else
				close(mesh[from][to]);
		}
}

/* Process ids keep the addresses of tests that run at the same time apart. */
const char *loopback_address(pid_t test, unsigned int host)
{
	static char text[INET_ADDRSTRLEN];
	const uint32_t address = (uint32_t)IN_LOOPBACKNET << 24 | 1 << 23 | test << 1 | host;

	return inet_ntop(AF_INET, &(struct in_addr){ htonl(address) }, text, sizeof(text));
}

void start_peers(int count)
{
	const pid_t test = getpid();
	int mesh[MAX_RANKS][MAX_RANKS] = { 0 };

	assert_int_equal(rank_count, 1);
	assert_in_range(count, 1, MAX_RANKS - 1);
	rank_count = count + 1;
	for (int from = 0; from < rank_count; from++)
		for (int to = 0; to < from; to++) {
			int pair[2];

			assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair));
			mesh[from][to] = pair[0];
			mesh[to][from] = pair[1];
		}
	for (int rank = 1; rank < rank_count && !own_rank; rank++) {
		pids[rank] = fork_bound();
		if (!pids[rank])
			own_rank = rank;
	}
	keep_own_sockets(mesh);
	partner = own_rank ? 0 : 1;
	if (getenv("TEST_APART"))
		setenv("VERBATIM_ADDRESS", loopback_address(test, is_peer()), 1);
	if (getenv("TEST_CLUSTER"))
		use_host(2 + own_rank);
}

void start_nodes(int count)
{
	start_peers(count - 1);
	use_host(my_rank() + 1);
}

void start_two_nodes(int devices)
{
	use_cluster(2, devices);
	start_nodes(2);
}

int my_rank(void)
{
	return own_rank;
}

void talk_to(int rank)
{
	assert_in_range(rank, 0, rank_count - 1);
	assert_int_not_equal(rank, own_rank);
	partner = rank;
}

static void send_packet(char kind, const void *data, size_t size)
{
	struct iovec parts[] = { { &kind, 1 }, { (void *)data, size } };
	struct msghdr packet = { .msg_iov = parts, .msg_iovlen = 2 };

	assert_true(rank_count > 1);
	if (sendmsg(sockets[partner], &packet, MSG_NOSIGNAL) != (ssize_t)size + 1)
		fail_msg("process %d cannot reach process %d", own_rank, partner);
}

static void receive_packet(char expected_kind, void *data, size_t size)
{
	char kind = 0;
	struct iovec parts[] = { { &kind, 1 }, { data, size } };
	struct msghdr packet = { .msg_iov = parts, .msg_iovlen = 2 };
	ssize_t length;

	assert_true(rank_count > 1);
	do
		length = recvmsg(sockets[partner], &packet, MSG_TRUNC);
	while (length < 0 && errno == EINTR);
	if (length <= 0)
		fail_msg("process %d has ended while process %d waits for it", partner, own_rank);
	if (kind != expected_kind || (size_t)length != size + 1)
		fail_msg("processes %d and %d are out of step", own_rank, partner);
}

void tell_bytes(const void *data, size_t size)
{
	send_packet(PACKET_VALUE, data, size);
}

void hear_bytes(void *data, size_t size)
{
	receive_packet(PACKET_VALUE, data, size);
}

void meet_partner(void)
{
	send_packet(PACKET_BARRIER, NULL, 0);
	receive_packet(PACKET_BARRIER, NULL, 0);
}

pid_t peer_pid(void)
{
	assert_int_equal(own_rank, 0);
	assert_true(pids[partner] > 0);
	return pids[partner];
}

static int await_status(int options)
{
	int status;

	assert_int_equal(waitpid(peer_pid(), &status, options), peer_pid());
	if (WIFEXITED(status) || WIFSIGNALED(status))
		pids[partner] = 0;
	return status;
}

void stop_peer(void)
{
	assert_ok(kill(peer_pid(), SIGSTOP));

	int status = await_status(WUNTRACED);

	assert_true(WIFSTOPPED(status));
}

void continue_peer(void)
{
	assert_ok(kill(peer_pid(), SIGCONT));
}

void kill_peer(void)
{
	assert_ok(kill(peer_pid(), SIGKILL));

	int status = await_status(0);

	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

void await_peer_exit(void)
{
	int status = await_status(0);

	if (status)
		fail_msg("process %d ended with wait status %#x", partner, status);
}

static void gather(enum packet_kind kind)
{
	if (own_rank) {
		partner = 0;
		send_packet(kind, NULL, 0);
		receive_packet(kind, NULL, 0);
		return;
	}
	for (partner = 1; partner < rank_count; partner++)
		if (pids[partner])
			receive_packet(kind, NULL, 0);
	for (partner = 1; partner < rank_count; partner++)
		if (pids[partner])
			send_packet(kind, NULL, 0);
}

void meet_all_ranks(void)
{
	const int chosen = partner;

	gather(PACKET_BARRIER);
	partner = chosen;
}

void peers_finish(void)
{
	gather(PACKET_FINISHED);
}

void peers_reap(void)
{
	for (partner = 1; !own_rank && partner < rank_count; partner++)
		if (pids[partner])
			await_peer_exit();
}
