// SPDX-License-Identifier: BSD-2-Clause
/* select(2) for rsockets. As for Linux, a set is as long as nfds says, whatever FD_SETSIZE is. */
#include <limits.h>
#include <stdlib.h>

#include "rdmacm/rsocket/rsocket.h"

enum {
	READ_SET,
	WRITE_SET,
	EXCEPT_SET,
	SETS,
	WORD_BITS = CHAR_BIT * sizeof(unsigned long),
};

/* What each set asks for, and what else makes it ready. */
static const short set_events[SETS] = { POLLIN, POLLOUT, POLLPRI };
static const short set_also[SETS] = { POLLHUP | POLLERR, POLLERR, 0 };

static unsigned long bit_of(int fd)
{
	return 1UL << fd % WORD_BITS;
}

/* Returns the number of descriptors in the sets. @fds may be NULL. */
static nfds_t gather(int limit, unsigned long *sets[SETS], struct pollfd *fds)
{
	nfds_t count = 0;

	for (int word = 0; (long)word * WORD_BITS < limit; word++) {
		unsigned long any = 0;

		for (int set = 0; set < SETS; set++)
			any |= sets[set] ? sets[set][word] : 0;
		for (; any; any &= any - 1) {
			struct pollfd entry = { .fd = word * WORD_BITS + __builtin_ctzl(any) };

			if (entry.fd >= limit)
				break;
			for (int set = 0; set < SETS; set++)
				if (sets[set] && sets[set][word] & bit_of(entry.fd))
					entry.events = (short)(entry.events | set_events[set]);
			if (fds)
				fds[count] = entry;
			count++;
		}
	}
	return count;
}

static bool is_ready(const struct pollfd *entry, int set)
{
	return (entry->events & set_events[set]) &&
	       (entry->revents & (set_events[set] | set_also[set]));
}

/* Returns the number of bits that are ready, or a negative errno. */
static int count_ready(struct pollfd *fds, nfds_t count)
{
	int ready = 0;

	for (nfds_t i = 0; i < count; i++) {
		const int before = ready;

		if (fds[i].revents & POLLNVAL)
			return vb_refuse(EBADF, "descriptor %d is not open", fds[i].fd);
		for (int set = 0; set < SETS; set++)
			ready += is_ready(&fds[i], set);
		/* A hang-up that none of its sets asks for would end each further poll too. */
		if (fds[i].revents && ready == before)
			fds[i].fd = ~fds[i].fd;
	}
	return ready;
}

static void scatter(const struct pollfd *fds, nfds_t count, unsigned long *sets[SETS])
{
	for (nfds_t i = 0; i < count; i++) {
		const int fd = fds[i].fd < 0 ? ~fds[i].fd : fds[i].fd;

		for (int set = 0; set < SETS; set++)
			if (sets[set] && !is_ready(&fds[i], set))
				sets[set][fd / WORD_BITS] &= ~bit_of(fd);
	}
}

static int await_ready(struct pollfd *fds, nfds_t count, uint64_t deadline)
{
	for (;;) {
		int ready = rs_poll(fds, NULL, count, deadline);

		if (ready <= 0)
			return ready;
		ready = count_ready(fds, count);
		if (ready)
			return ready;
	}
}

static int await_cancellably(struct pollfd *fds, nfds_t count, uint64_t deadline)
{
	int ready;

	pthread_cleanup_push(free, fds);
	ready = await_ready(fds, count, deadline);
	pthread_cleanup_pop(false);
	return ready;
}

int rselect(int nfds, fd_set *readfds, fd_set *writefds, fd_set *exceptfds, struct timeval *timeout)
{
	VB_CALL();
	unsigned long *sets[SETS] = { (void *)readfds, (void *)writefds, (void *)exceptfds };
	int ready;

	if (nfds < 0 || (timeout && (timeout->tv_sec < 0 || timeout->tv_usec < 0)))
		return cm_result(vb_refuse(EINVAL, "nfds or the time-out is negative"));

	const nfds_t count = gather(nfds, sets, NULL);
	struct pollfd *fds = calloc(count + 1, sizeof(*fds));

	if (!fds)
		return cm_result(vb_refuse(ENOMEM, "no memory to watch %lu descriptors", count));
	gather(nfds, sets, fds);
	ready = await_cancellably(fds, count, timeout ? rs_deadline_after(timeout) : VB_NEVER);
	if (ready >= 0)
		scatter(fds, count, sets);
	free(fds);
	return cm_result(ready);
}
