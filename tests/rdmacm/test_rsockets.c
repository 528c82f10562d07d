// SPDX-License-Identifier: BSD-2-Clause
/* Stream and datagram rsockets. */
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "rsockets.h"

/* Small, odd buffers and short queues, so that every ring wraps and every limit is reached. */
static int connected_streams(void)
{
	start_peer();

	int fd = new_socket(SOCK_STREAM);

	set(fd, SOL_SOCKET, SO_RCVBUF, 10007);
	set(fd, SOL_SOCKET, SO_SNDBUF, 7001);
	set(fd, SOL_RDMA, RDMA_SQSIZE, 16);
	set(fd, SOL_RDMA, RDMA_RQSIZE, 16);
	set(fd, SOL_RDMA, RDMA_IOMAPSIZE, 1);
	if (is_peer())
		listening(fd);
	barrier();
	if (!is_peer()) {
		assert_ok(rconnect(fd, LOOPBACK(SERVICE)));
		return fd;
	}

	int accepted = raccept(fd, NULL, NULL);

	assert_true(accepted >= 0);
	assert_ok(rclose(fd));
	return accepted;
}

enum {
	STREAM_BYTES = 1 << 20
};

static size_t random_piece(struct random *random, size_t left)
{
	size_t piece = random_between(random, 1, 1 << random_between(random, 0, 14));

	return piece < left ? piece : left;
}

static void *write_stream(void *argument)
{
	struct random random = random_stream(my_rank());
	char *data = malloc(STREAM_BYTES);
	int fd = *(int *)argument;
	ssize_t sent = 1;

	fill_pattern(data, STREAM_BYTES, my_rank());
	for (size_t done = 0; done < STREAM_BYTES && sent > 0; done += sent)
		sent = rsend(fd, data + done, random_piece(&random, STREAM_BYTES - done), 0);
	rshutdown(fd, SHUT_WR);
	free(data);
	return NULL;
}

TEST(both_directions_flow_at_once, ALSO_ETHERNET | ALSO_WITHOUT_PROCESS_VM)
{
	int fd = connected_streams();
	struct random random = random_stream(2 + my_rank());
	char *data = owned_pages(STREAM_BYTES);
	pthread_t writer;

	assert_ok(pthread_create(&writer, NULL, write_stream, &fd));
	for (size_t done = 0; done < STREAM_BYTES;) {
		ssize_t got = rrecv(fd, data + done, random_piece(&random, STREAM_BYTES - done), 0);

		assert_true(got > 0);
		done += got;
	}
	assert_pattern(data, STREAM_BYTES, !my_rank());
	assert_int_equal(rread(fd, data, 1), 0);
	assert_ok(pthread_join(writer, NULL));
	assert_fails(rwrite(fd, data, 1), EPIPE);
	assert_ok(rclose(fd));
}

TEST(data_outlasts_its_senders_close)
{
	int fd = connected_streams();
	char head[4] = {}, tail[8] = {};

	if (is_peer()) {
		assert_int_equal(
			rwritev(fd, (struct iovec[]){ { "ab", 2 }, { "", 0 }, { "cdefg", 5 } }, 3),
			7);
		assert_ok(rclose(fd));
	}
	barrier();
	if (is_peer())
		return;
	assert_int_equal(rrecv(fd, head, 2, MSG_PEEK), 2);
	assert_int_equal(rreadv(fd, (struct iovec[]){ { head, 3 }, { tail, 8 } }, 2), 7);
	assert_string_equal(head, "abc");
	assert_string_equal(tail, "defg");
	assert_int_equal(rrecv(fd, head, 1, MSG_WAITALL), 0);
	assert_ok(rclose(fd));
}

TEST(a_hang_up_comes_after_the_last_byte)
{
	int fd = connected_streams();
	char byte;

	if (is_peer()) {
		assert_int_equal(rwrite(fd, "x", 1), 1);
		assert_ok(rclose(fd));
		return;
	}
	await_true(rsend(fd, "", 0, 0) < 0);
	assert_int_equal(poll_for(fd, POLLIN, 0), POLLIN);
	assert_int_equal(rread(fd, &byte, 1), 1);
	assert_int_equal(poll_for(fd, POLLIN, 0), POLLIN | POLLHUP);
	assert_ok(rclose(fd));
}

TEST(a_full_stream_does_not_block_if_asked)
{
	int fd = connected_streams();
	char data[20000] = {};

	assert_fails(rrecv(fd, data, 1, MSG_DONTWAIT), EAGAIN);
	barrier();
	if (!is_peer()) {
		assert_int_equal(rsend(fd, data, 10007, 0), 10007);
		assert_ok(rfcntl(fd, F_SETFL, O_NONBLOCK));
		assert_fails(rsend(fd, data, 1, 0), EAGAIN);
		assert_int_equal(poll_for(fd, POLLOUT, QUIET_MS), 0);
	}
	barrier();
	if (is_peer())
		assert_int_equal(rrecv(fd, data, 10007, MSG_WAITALL), 10007);
	else
		assert_int_equal(poll_for(fd, POLLOUT, DEADLINE_MS), POLLOUT);
	barrier();
	assert_ok(rclose(fd));
}

TEST(a_killed_peer_ends_the_stream)
{
	int fd = connected_streams();
	char byte;

	barrier();
	if (is_peer())
		return;
	kill_peer();
	assert_int_equal(rread(fd, &byte, 1), 0);
	assert_fails(rwrite(fd, &byte, 1), ECONNRESET);
	assert_ok(rclose(fd));
}

TEST(iowrite_lands_in_the_mapped_buffer)
{
	enum {
		SIZE = 50000,
		OFFSET = 1000
	};
	int fd = connected_streams();
	char *buffer = owned_pages(SIZE), byte = 0;

	if (is_peer()) {
		assert_int_equal(riomap(fd, buffer, SIZE, PROT_WRITE, 0, OFFSET), OFFSET);
		assert_fails(riomap(fd, &byte, 1, PROT_WRITE, 0, -1), ENOMEM);
		assert_int_equal(rwrite(fd, &byte, 1), 1);
		assert_int_equal(rread(fd, &byte, 1), 1);
		assert_zero(buffer, 8);
		assert_pattern(buffer + 8, SIZE - 8, 4);
		assert_ok(riounmap(fd, buffer, SIZE));
		assert_fails(riounmap(fd, buffer, SIZE), EINVAL);
	} else {
		fill_pattern(buffer, SIZE, 4);
		assert_int_equal(rread(fd, &byte, 1), 1);
		assert_fails(riowrite(fd, buffer, 1, OFFSET - 1, 0), EINVAL);
		assert_int_equal(riowrite(fd, buffer, SIZE, OFFSET + 8, 0), SIZE - 8);
		assert_int_equal(rwrite(fd, &byte, 1), 1);
	}
	assert_ok(rclose(fd));
}

TEST(one_thread_can_connect_and_then_accept)
{
	int listener = listening(new_socket(SOCK_STREAM | SOCK_NONBLOCK));
	int client = new_socket(SOCK_STREAM);
	struct sockaddr_in seen, own;
	socklen_t length = sizeof(seen);

	assert_fails(raccept(listener, NULL, NULL), EAGAIN);
	assert_fails(rgetpeername(client, (struct sockaddr *)&seen, &length), ENOTCONN);
	assert_fails(rwrite(client, "", 1), ENOTCONN);
	assert_ok(rconnect(client, LOOPBACK(SERVICE)));
	assert_fails(rconnect(client, LOOPBACK(SERVICE)), EISCONN);
	assert_int_equal(poll_for(listener, POLLIN, DEADLINE_MS), POLLIN);

	int server = raccept(listener, (struct sockaddr *)&seen, &length);

	assert_ok(rgetsockname(client, (struct sockaddr *)&own, &length));
	assert_address((struct sockaddr *)&seen, "127.0.0.1", ntohs(own.sin_port));
	assert_ok(rclose(server) | rclose(client) | rclose(listener));
	assert_fails(rclose(server), EBADF);
}

TEST(a_refusal_is_reported_either_way)
{
	int fd = new_socket(SOCK_STREAM), error;
	socklen_t length = sizeof(error);

	assert_fails(rconnect(fd, LOOPBACK(SERVICE)), ECONNREFUSED);
	assert_ok(rclose(fd));

	fd = new_socket(SOCK_STREAM | SOCK_NONBLOCK);
	assert_fails(rconnect(fd, LOOPBACK(SERVICE)), EINPROGRESS);
	assert_true(poll_for(fd, POLLOUT, DEADLINE_MS) & POLLERR);
	assert_ok(rgetsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &length));
	assert_int_equal(error, ECONNREFUSED);
	assert_fails(rsetsockopt(fd, IPPROTO_TCP, TCP_CORK, &error, length), EOPNOTSUPP);
	assert_ok(rclose(fd));
}

TEST(select_and_epoll_mix_rsockets_with_other_descriptors)
{
	int fd = connected_streams(), epoll = repoll_create(0), ends[2];
	struct epoll_event events[2] = { { EPOLLIN | EPOLLONESHOT, { .u32 = 1 } },
					 { EPOLLIN, { .u32 = 2 } } };
	fd_set readable;

	assert_ok(pipe(ends));
	assert_ok(repoll_ctl(epoll, EPOLL_CTL_ADD, fd, &events[0]));
	assert_ok(repoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &events[1]));
	assert_fails(repoll_ctl(epoll, EPOLL_CTL_ADD, fd, &events[0]), EEXIST);
	assert_int_equal(repoll_wait(epoll, events, 2, QUIET_MS), 0);
	barrier();
	assert_int_equal(rwrite(fd, "", 1), 1);

	FD_ZERO(&readable);
	FD_SET(fd, &readable);
	FD_SET(ends[0], &readable);
	assert_int_equal(rselect(FD_SETSIZE, &readable, NULL, NULL, NULL), 1);
	assert_true(FD_ISSET(fd, &readable) && !FD_ISSET(ends[0], &readable));
	assert_int_equal(repoll_wait(epoll, events, 2, -1), 1);
	assert_int_equal(events[0].data.u32, 1);

	assert_int_equal(write(ends[1], "", 1), 1);
	assert_int_equal(repoll_wait(epoll, events, 2, -1), 1);
	assert_int_equal(events[0].data.u32, 2);
	assert_ok(rclose(epoll) | rclose(fd) | close(ends[0]) | close(ends[1]));
}

static void *read_forever(void *fd)
{
	char byte;

	rread(*(int *)fd, &byte, 1);
	return NULL;
}

TEST(a_reader_can_be_cancelled_or_time_out)
{
	int fd = connected_streams();
	struct timeval timeout = { 0, 10000 };
	pthread_t reader;
	void *result;

	assert_ok(pthread_create(&reader, NULL, read_forever, &fd));
	sleep_ms(QUIET_MS);
	assert_ok(pthread_cancel(reader));
	assert_ok(pthread_join(reader, &result));
	assert_ptr_equal(result, PTHREAD_CANCELED);
	assert_ok(rsetsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)));
	assert_fails(rread(fd, &result, 1), EAGAIN);
	barrier();
	assert_ok(rclose(fd));
}

TEST(accepting_and_connecting_time_out)
{
	struct timeval timeout = { 0, 1000 };

	start_peer();

	int fd = new_socket(SOCK_STREAM);

	assert_fails(rsetsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ 0, 1000000 },
				 sizeof(timeout)),
		     EDOM);
	assert_ok(rsetsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)));
	assert_ok(rsetsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)));
	if (is_peer())
		assert_fails(raccept(listening(fd), NULL, NULL), EAGAIN);
	barrier();
	if (!is_peer()) {
		stop_peer();
		assert_fails(rconnect(fd, LOOPBACK(SERVICE)), EINPROGRESS);
		continue_peer();
		assert_int_equal(poll_for(fd, POLLOUT, DEADLINE_MS), POLLOUT);
	}
	barrier();
	assert_ok(rclose(fd));
}

static void ignore_signal(int number)
{
	(void)number;
}

static const struct {
	const char *name;
	int flags, seconds;
	bool restarts;
} handlers[] = {
	{ "plain", 0, 0, false },
	{ "restart", SA_RESTART, 0, true },
	{ "restart_with_timeout", SA_RESTART, 1000, false },
};

TEST_EACH(a_signal_interrupts_as_its_handler_says, handlers)
{
	int fd = connected_streams();
	struct sigaction action = { .sa_handler = ignore_signal, .sa_flags = row->flags };
	struct timeval timeout = { row->seconds, 0 };
	struct sigevent signal = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	const struct timespec often = { 0, 2000000 };
	timer_t timer;
	char byte;

	if (is_peer()) {
		if (row->restarts) {
			sleep_ms(QUIET_MS);
			assert_int_equal(rwrite(fd, "x", 1), 1);
		}
	} else {
		assert_ok(rsetsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)));
		assert_ok(sigaction(SIGUSR1, &action, NULL));
		assert_ok(timer_create(CLOCK_MONOTONIC, &signal, &timer));
		assert_ok(timer_settime(timer, 0, &(struct itimerspec){ often, often }, NULL));
		if (row->restarts)
			assert_int_equal(rread(fd, &byte, 1), 1);
		else
			assert_fails(rread(fd, &byte, 1), EINTR);
		assert_ok(timer_delete(timer));
	}
	barrier();
	assert_ok(rclose(fd));
}

TEST(a_stream_needs_no_further_descriptor)
{
	int fd = connected_streams();
	char byte;

	assert_int_equal(rwrite(fd, "x", 1), 1);
	assert_int_equal(rread(fd, &byte, 1), 1);
	barrier();
	if (is_peer()) {
		barrier();
		assert_int_equal(rwrite(fd, "y", 1), 1);
	} else {
		deny_descriptors(true);
		assert_fails(rsocket(AF_INET, SOCK_STREAM, 0), EMFILE);
		assert_int_equal(poll_for(fd, POLLIN, QUIET_MS), 0);
		barrier();
		assert_int_equal(rread(fd, &byte, 1), 1);
		deny_descriptors(false);
	}
	assert_ok(rclose(fd));
}

TEST(bad_buffers_are_refused)
{
	int fd = new_socket(SOCK_DGRAM);
	struct iovec huge[] = { { &fd, SIZE_MAX / 2 }, { &fd, SIZE_MAX / 2 }, { &fd, 3 } };

	assert_fails(rsendto(fd, NULL, 1, 0, LOOPBACK(SERVICE)), EFAULT);
	assert_fails(rrecv(fd, NULL, 1, MSG_DONTWAIT), EFAULT);
	assert_fails(rwritev(fd, huge, ARRAY_SIZE(huge)), EINVAL);
	assert_ok(rclose(fd));
}

TEST(options_of_tcp_and_ip_are_kept)
{
	static const int options[][2] = { { IPPROTO_TCP, TCP_KEEPCNT },
					  { IPPROTO_TCP, TCP_KEEPINTVL },
					  { IPPROTO_IP, IP_TOS } };
	int fd = new_socket(SOCK_STREAM), value;
	socklen_t length = sizeof(value);

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		set(fd, options[i][0], options[i][1], 32);
		assert_ok(rgetsockopt(fd, options[i][0], options[i][1], &value, &length));
		assert_int_equal(value, 32);
	}
	assert_ok(rclose(fd));
}

TEST(datagrams_keep_their_bounds_and_their_sender, ALSO_ETHERNET)
{
	start_peer();

	int fd = new_socket(SOCK_DGRAM);
	struct sockaddr_in from;
	socklen_t length = sizeof(from);
	char data[5000];

	if (is_peer())
		assert_ok(rbind(fd, address("0.0.0.0", SERVICE), sizeof(from)));
	barrier();
	if (is_peer()) {
		assert_int_equal(
			rrecvfrom(fd, data, sizeof(data), 0, (struct sockaddr *)&from, &length),
			3000);
		assert_pattern(data, 3000, 1);
		assert_address((struct sockaddr *)&from, "127.0.0.1", -1);
		assert_int_equal(rsendto(fd, "first", 5, 0, (struct sockaddr *)&from, length), 5);
		assert_int_equal(rsendto(fd, "second", 6, 0, (struct sockaddr *)&from, length), 6);
	} else {
		fill_pattern(data, sizeof(data), 1);
		assert_fails(rsend(fd, data, 1, 0), EDESTADDRREQ);
		assert_int_equal(rsendto(fd, data, 1, 0, LOOPBACK(SERVICE + 1)), 1);
		assert_ok(rconnect(fd, LOOPBACK(SERVICE)));
		assert_fails(rsend(fd, data, sizeof(data), 0), EMSGSIZE);
		assert_int_equal(rsend(fd, data, 3000, 0), 3000);
		assert_int_equal(rrecv(fd, data, 2, 0), 2);
		assert_int_equal(rrecv(fd, data, sizeof(data), 0), 6);
		assert_memory_equal(data, "second", 6);
	}
	barrier();
	assert_ok(rclose(fd));
}

TEST(a_datagram_rsocket_can_send_to_itself)
{
	int fd = new_socket(SOCK_DGRAM);
	char data[4];

	assert_ok(rbind(fd, LOOPBACK(SERVICE)));
	assert_int_equal(rsendto(fd, "me", 3, 0, LOOPBACK(SERVICE)), 3);
	assert_int_equal(rread(fd, data, sizeof(data)), 3);
	assert_string_equal(data, "me");
	assert_ok(rclose(fd));
}
