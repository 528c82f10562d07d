// SPDX-License-Identifier: BSD-2-Clause
/* The harness's peers, for two programs on two hosts: RANK is 0 or 1, and rank 0 is at MEET_AT. */
#include "support/harness.h"

#include <err.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include "interop/tcp_peer.h"

#define MEETING_PORT "18600"
#define CONNECT_TRIES 3000

static int rank, stream = -1;

static int accept_partner(const struct addrinfo *place)
{
	int listener = socket(place->ai_family, SOCK_STREAM, 0), accepted;

	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (bind(listener, place->ai_addr, place->ai_addrlen) || listen(listener, 1))
		err(EXIT_FAILURE, "cannot listen");
	accepted = accept(listener, NULL, NULL);
	close(listener);
	return accepted;
}

static int call_partner(const struct addrinfo *place)
{
	for (int tries = 0; tries < CONNECT_TRIES; tries++) {
		int fd = socket(place->ai_family, SOCK_STREAM, 0);

		if (!connect(fd, place->ai_addr, place->ai_addrlen))
			return fd;
		close(fd);
		sleep_ms(20);
	}
	return -1;
}

/* Once, for every case to inherit. */
__attribute__((constructor)) static void meet(void)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM };
	const char *rank_text = getenv("RANK");
	struct addrinfo *place;

	if (!rank_text || getaddrinfo(getenv("MEET_AT"), MEETING_PORT, &hints, &place))
		errx(EXIT_FAILURE, "set RANK and MEET_AT, or use `make interop`");
	rank = *rank_text == '1';
	stream = rank ? call_partner(place) : accept_partner(place);
	freeaddrinfo(place);
	if (stream < 0)
		errx(EXIT_FAILURE, "the other side did not come");
	setsockopt(stream, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
}

union ibv_gid own_gid(void)
{
	union ibv_gid gid = { .raw = { [10] = 0xff, 0xff } };
	union {
		struct sockaddr any;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
	} own = { 0 };

	assert_ok(getsockname(stream, &own.any, &(socklen_t){ sizeof(own) }));
	if (own.any.sa_family == AF_INET)
		memcpy(gid.raw + 12, &own.in.sin_addr, sizeof(own.in.sin_addr));
	else
		memcpy(gid.raw, &own.in6.sin6_addr, sizeof(gid));
	return gid;
}

int my_rank(void)
{
	return rank;
}

void start_peers(int count)
{
	assert_int_equal(count, 1);
}

void tell_bytes(const void *data, size_t size)
{
	assert_int_equal(send(stream, data, size, MSG_NOSIGNAL), size);
}

void hear_bytes(void *data, size_t size)
{
	assert_int_equal(recv(stream, data, size, MSG_WAITALL), size);
}

static void meet_with(char sign)
{
	char heard = sign;

	exchange(heard);
	assert_int_equal(heard, sign);
}

void meet_partner(void)
{
	meet_with('b');
}

void peers_finish(void)
{
	meet_with('f');
}

void peers_reap(void)
{
}
