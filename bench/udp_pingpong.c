// SPDX-License-Identifier: BSD-2-Clause
/* The mean one-way time of 8 bytes between two busy-polled UDP sockets on loopback, a core each. */
#include <arpa/inet.h>
#include <stdint.h>

#include "process.h"

enum {
	ROUND_TRIPS = 100000
};

struct side {
	int socket;
	struct sockaddr_in address;
};

static struct side open_side(void)
{
	struct side side = { socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0),
			     { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } } };
	socklen_t length = sizeof(side.address);

	if (bind(side.socket, (void *)&side.address, length) ||
	    getsockname(side.socket, (void *)&side.address, &length))
		err(1, "socket");
	return side;
}

static void give(const struct side *from, const struct side *to)
{
	const uint64_t word = 0;

	if (sendto(from->socket, &word, sizeof(word), 0, (const void *)&to->address,
		   sizeof(to->address)) < 0)
		err(1, "sendto");
}

static void take(const struct side *side)
{
	uint64_t word;

	while (recv(side->socket, &word, sizeof(word), 0) < 0)
		;
}

int main(void)
{
	const struct side sides[] = { open_side(), open_side() };
	const struct team team = start_pair();
	const struct side *ours = &sides[team.rank], *theirs = &sides[!team.rank];
	const double start = now();

	for (int i = 0; i < ROUND_TRIPS; i++) {
		if (!team.rank)
			give(ours, theirs);
		take(ours);
		if (team.rank)
			give(ours, theirs);
	}
	if (!team.rank)
		printf("udp_latency %.3f us\n", (now() - start) / ROUND_TRIPS / 2 * 1e6);
	return 0;
}
