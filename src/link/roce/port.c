// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sharing the UDP port. Each member binds a socket of its own with SO_REUSEPORT, and the kernel
 * steers each packet to its member (steering.c), so none depends on another's running.
 *
 * Steering names a socket by its index in the group, which Linux does not tell. A new socket comes
 * last, and when one closes, the last takes its index. So an index only ever falls, and a member
 * finds its own by a roll call: it sends a datagram to each lower one. An index beyond the group
 * may reach any socket, so all that a member hears is that its own is no higher.
 */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "link/reactor.h"
#include "link/roce/address.h"
#include "link/roce/host.h"
#include "link/roce/steering.h"
#include "util/clock.h"
#include "util/descriptor.h"

enum {
	/* A process that dies lets go of its claims, its socket and its files in any order. */
	TRIES = 100,
	CHECKS = 3,
	/* Without /proc, the roll call has to begin somewhere. */
	GUESSED_SOCKETS = 256,
};

#define PAUSE (2 * VB_MSEC)

static const long wait_for_check[CHECKS] = { VB_MSEC, 16 * VB_MSEC, 256 * VB_MSEC };

static void on_timer(struct reactor_watch *watch);
static void on_departure(struct reactor_watch *watch);

static struct {
	struct reactor_watch timer, departures;
	_Atomic unsigned int checks_left;
	uint64_t claim;
} port = { .timer = { -1, on_timer }, .departures = { -1, on_departure } };

/* Returns how many sockets have the port, or -EADDRINUSE if one of them is no member's. */
static int count_sockets(void)
{
	const uint32_t *words = vb_address()->s6_addr32;
	const bool ipv4 = roce_is_ipv4(vb_address());
	FILE *table =
		fopen(ipv4 ? "/proc/thread-self/net/udp" : "/proc/thread-self/net/udp6", "re");
	char line[256], ours[40], local[40], inode[24];
	int count = 0;

	if (!table)
		return errno == ENOENT ? GUESSED_SOCKETS : -errno;
	if (ipv4)
		snprintf(ours, sizeof(ours), "%08X:%04X", words[3], ROCE_PORT);
	else
		snprintf(ours, sizeof(ours), "%08X%08X%08X%08X:%04X", words[0], words[1], words[2],
			 words[3], ROCE_PORT);
	while (count >= 0 && fgets(line, sizeof(line), table)) {
		if (sscanf(line, "%*s %39s %*s %*s %*s %*s %*s %*s %*s %23s", local, inode) != 2 ||
		    strcmp(local, ours) != 0)
			continue;
		if (vb_claim_owner(VB_CLAIM_ADDRESS, socket_claim_key(strtoull(inode, NULL, 10))))
			count++;
		else
			count = -EADDRINUSE;
	}
	fclose(table);
	return count;
}

static int await_members_only(void)
{
	int count;

	for (int tries = 0; (count = count_sockets()) == -EADDRINUSE && tries < TRIES; tries++)
		usleep(PAUSE / VB_USEC);
	return count;
}

static int claim_socket(void)
{
	struct stat status;

	if (fstat(roce.port, &status))
		return -errno;
	port.claim = socket_claim_key(status.st_ino);
	return vb_claim(VB_CLAIM_ADDRESS, port.claim);
}

/*
 * The kernel would let another fabric of this user into the group. The first look keeps us out of
 * its group, and the second settles a race. Returns how many sockets there are, at the most.
 */
static int join_group(void)
{
	const int before = await_members_only();
	const int err = before < 0 ? before : claim_socket() ?: socket_bind_shared(roce.port);
	const int after = err ?: await_members_only();

	/* The table can skip a line while sockets close. */
	return after < 0 ? after : (int)vb_max(before + 1, after);
}

static void call_roll(void)
{
	const struct roce_flow flow = { *vb_address(), *vb_address() };
	struct roll_call calls[MAX_GSO_BATCHES];
	struct gso_batch gso_batches[MAX_GSO_BATCHES];

	for (uint32_t index = 0; index < steering_index();) {
		unsigned int count = 0;

		do {
			calls[count] =
				(struct roll_call){ ROLL_CALL_OPCODE, .index = htonl(index) };
			gso_batches[count] = (struct gso_batch){ (uint8_t *)&calls[count],
								 sizeof(*calls), sizeof(*calls) };
			count++;
		} while (++index < steering_index() && count < MAX_GSO_BATCHES);
		socket_send(roce.sender, &flow, gso_batches, count);
	}
}

bool port_take_roll_call(const struct roce_flow *flow, const struct gso_batch *gso)
{
	struct roll_call call;

	if (likely(gso->length != sizeof(call)) || *gso->bytes != ROLL_CALL_OPCODE ||
	    !IN6_ARE_ADDR_EQUAL(&flow->source, &flow->destination))
		return false;
	memcpy(&call, gso->bytes, sizeof(call));
	steering_lower_index(ntohl(call.index));
	return true;
}

static void check_in(unsigned int checks_left)
{
	const struct itimerspec when = { .it_value.tv_nsec = wait_for_check[CHECKS - checks_left] };

	timerfd_settime(port.timer.fd, 0, &when, NULL);
}

void port_check_soon(void)
{
	if (atomic_exchange(&port.checks_left, CHECKS) != CHECKS && vb_fds_intact())
		check_in(CHECKS);
}

void port_suspect_steering(void)
{
	if (!vb_load(&port.checks_left))
		port_check_soon();
}

static void on_timer(struct reactor_watch *watch)
{
	unsigned int left = vb_load(&port.checks_left);
	uint64_t expirations;

	if (read(watch->fd, &expirations, sizeof(expirations)) < 0)
		return;
	while (left && !atomic_compare_exchange_weak(&port.checks_left, &left, left - 1))
		;
	if (left > 1)
		check_in(left - 1);
	steering_confirm(left <= 1);
	call_roll();
}

static void on_departure(struct reactor_watch *watch)
{
	char events[sizeof(struct inotify_event) + NAME_MAX + 1];

	if (read(watch->fd, events, sizeof(events)) > 0 && steering_index())
		port_check_soon();
}

/*
 * However a member ends, its mapping of the steering file closes. We can do without the news:
 * whoever gets our packets after a move passes them on, unless it is stopped.
 */
static void watch_departures(void)
{
	char path[PATH_MAX];

	steering_path(path);
	port.departures.fd = vb_fd_keep(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
	if (inotify_add_watch(port.departures.fd, path, IN_CLOSE_WRITE) < 0 ||
	    reactor_add(&port.departures))
		vb_fd_close(&port.departures.fd);
}

static int start(void)
{
	int sockets, err;

	port.timer.fd = vb_fd_keep(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
	err = port.timer.fd < 0 ? -errno : reactor_add(&port.timer) ?: steering_open();
	if (err)
		return err;
	roce.port = socket_open();
	sockets = roce.port < 0 ? roce.port : join_group();
	if (sockets < 0)
		return sockets;
	if (sockets > 1)
		watch_departures();
	steering_start(sockets - 1);
	return 0;
}

int port_start(void)
{
	struct vb_reason why;
	const int err = start();

	if (err) {
		socket_explain(err, &why);
		vb_say("%s", why.text);
	}
	return err;
}

void port_stop(bool forked)
{
	/* Before the others hear that we have gone, so that their first roll call is right. */
	vb_fd_close(&roce.port);
	if (port.claim && !forked)
		vb_release(VB_CLAIM_ADDRESS, port.claim);
	port.claim = 0;
	vb_fd_close(&port.departures.fd);
	vb_fd_close(&port.timer.fd);
	vb_store(&port.checks_left, 0);
	steering_close(forked);
}

int vb_address_check(struct vb_reason *why)
{
	int fd = socket_open(), result = fd < 0 ? fd : socket_bind(fd, ROCE_PORT);

	if (result == -EADDRINUSE && !vb_fabric_join()) {
		if (await_members_only() > 0)
			result = 0;
		vb_fabric_leave();
	}
	if (result)
		socket_explain(result, why);
	else
		result = (int)socket_receive_room(fd);
	vb_fd_close(&fd);
	return result;
}
