// SPDX-License-Identifier: BSD-2-Clause
/* The mean one-way time of 8 bytes between two busy-polled UDP sockets on loopback, a core each. */
#include <arpa/inet.h>
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/clock.h"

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

static void take_core(int nth)
{
	cpu_set_t allowed, one;

	CPU_ZERO(&one);
	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		err(1, "sched_getaffinity");
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && !nth--)
			CPU_SET(cpu, &one);
	if (sched_setaffinity(0, sizeof(one), &one))
		errx(1, "two cores are needed");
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
	const struct side ours = open_side(), theirs = open_side();
	const pid_t child = fork();
	uint64_t start;

	if (child < 0)
		err(1, "fork");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	take_core(!child);
	start = vb_now();
	for (int i = 0; i < ROUND_TRIPS; i++) {
		if (child)
			give(&ours, &theirs);
		take(child ? &ours : &theirs);
		if (!child)
			give(&theirs, &ours);
	}
	if (child) {
		printf("udp_latency %.3f us\n", (double)(vb_now() - start) / 2e3 / ROUND_TRIPS);
		waitpid(child, NULL, 0);
	}
	return 0;
}
