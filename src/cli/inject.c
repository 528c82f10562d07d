// SPDX-License-Identifier: BSD-2-Clause
/* verbatim inject: hands faults to the fabric's running programs, through each member's socket. */
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/cli.h"
#include "fabric/fabric.h"
#include "link/channel.h"
#include "util/clock.h"
#include "util/fabric_dir.h"
#include "util/fault_spec.h"
#include "util/settings.h"
#include "util/socket_at.h"

#define MEMBER_PREFIX "member-"
#define PATIENCE (3 * VB_SEC)

struct tally {
	int members, reached, refused;
};

static char *make_order(char **operands)
{
	char *order = format_string("%" PRIu64, vb_settings()->seed);
	struct vb_reason why;

	if (!*operands)
		die(EXIT_USAGE,
		    "inject needs a fault, or " VB_CLEAR_FAULTS "; see verbatim faults");
	for (char **operand = operands; *operand; operand++) {
		const bool clear = !strcasecmp(*operand, VB_CLEAR_FAULTS) && !operands[1];
		char *longer;

		if (**operand == '-')
			die(EXIT_USAGE, "options such as '%s' must come before the faults",
			    *operand);
		if (!clear && vb_faults_parse(*operand, NULL, &why) < 0)
			die(EXIT_USAGE, "bad fault '%s': %s", *operand, why.text);
		longer = format_string("%s%c%s", order, operand == operands ? ' ' : ';',
				       clear ? VB_CLEAR_FAULTS : *operand);
		free(order);
		order = longer;
	}
	if (strlen(order) >= VB_ORDER_BYTES)
		die(EXIT_USAGE, "the faults have more than %d characters; inject them in parts",
		    VB_ORDER_BYTES - 1);
	return order;
}

/* Returns the connection, or -1 if the member has gone. */
static int send_order(DIR *fabric, const char *name, const char order[VB_ORDER_BYTES])
{
	const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0)
		die(EXIT_FAILURE, "cannot make a socket: %s", strerror(errno));
	if (!vb_connect_at(fd, dirfd(fabric), name) &&
	    send(fd, order, VB_ORDER_BYTES, MSG_NOSIGNAL) > 0)
		return fd;
	close(fd);
	return -1;
}

/* A process chooses its own name. */
static void print_reply(FILE *stream, const char *lead, char *reply)
{
	for (char *c = reply; *c; c++)
		if (*c < ' ' || *c > '~')
			*c = '?';
	fprintf(stream, "%sprocess %s\n", lead, reply);
}

static void await_reply(int fd, uint64_t deadline, struct tally *tally)
{
	struct pollfd wanted = { .fd = fd, .events = POLLIN };
	const uint64_t left = deadline - vb_min(deadline, vb_now());
	struct vb_reason reply = { "" };
	socklen_t size = sizeof(struct ucred);
	struct ucred member = { 0 };

	tally->members++;
	if (!poll(&wanted, 1, (int)(vb_max(left, PATIENCE / 10) / VB_MSEC))) {
		getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &member, &size);
		printf("process %d is stopped or busy, and gets it when it goes on\n", member.pid);
		tally->reached++;
	} else if (recv(fd, reply.text, sizeof(reply.text) - 1, 0) <= 0) {
		tally->members--;
	} else if (*reply.text == VB_ORDER_TAKEN) {
		print_reply(stdout, "", reply.text + 1);
		tally->reached++;
	} else if (*reply.text == VB_ORDER_REFUSED) {
		print_reply(stderr, "verbatim: refused by ", reply.text + 1);
		tally->refused++;
	}
}

static int inject_main(char **operands)
{
	char *text = make_order(operands), order[VB_ORDER_BYTES] = "";
	const uint64_t deadline = vb_now() + PATIENCE;
	struct tally tally = { 0 };
	DIR *fabric;

	snprintf(order, sizeof(order), "%s", text);
	free(text);
	require_fabric();
	fabric = vb_fabric_list_sockets();
	if (!fabric && errno != ENOENT)
		die(EXIT_FAILURE, "cannot read %s: %s", vb_fabric_dir_path(), strerror(errno));
	for (const struct dirent *entry; fabric && (entry = readdir(fabric));) {
		const int fd = strncmp(entry->d_name, MEMBER_PREFIX, strlen(MEMBER_PREFIX))
				       ? -1
				       : send_order(fabric, entry->d_name, order);

		if (fd >= 0) {
			await_reply(fd, deadline, &tally);
			close(fd);
		}
	}
	if (fabric)
		closedir(fabric);
	if (!tally.members)
		die(EXIT_FAILURE, "no program has the device open in the fabric %s",
		    vb_fabric_dir_path());
	if (!tally.reached && !tally.refused)
		die(EXIT_FAILURE,
		    "process= names none of the fabric's programs; see verbatim status");
	return tally.refused ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct subcommand inject_subcommand = {
	.name = "inject",
	.operands = "FAULT... | " VB_CLEAR_FAULTS,
	.summary = "Give faults to the fabric's running programs, or take all theirs away.",
	.main = inject_main,
};
