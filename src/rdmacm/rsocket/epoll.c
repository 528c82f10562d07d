// SPDX-License-Identifier: BSD-2-Clause
/* epoll for rsockets: a list of interests, given to rs_poll(). It is always level-triggered. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "rdmacm/rsocket/rsocket.h"

enum {
	POLL_EVENTS = EPOLLIN | EPOLLPRI | EPOLLOUT | EPOLLRDNORM | EPOLLWRNORM | EPOLLRDHUP
};

struct interest {
	struct vb_list link;
	struct vb_hash_entry by_fd;
	int fd;
	uint64_t serial; /* of the rsocket, whose closing ends the interest; or 0 */
	struct epoll_event event;
	uint64_t changed_at; /* the instance's serial that came with the last change */
	bool spent;	     /* EPOLLONESHOT */
};

struct rs_epoll {
	uint64_t first_serial; /* of its slot, which tells it from later instances there */
	struct vb_list interests;
	struct vb_hash_table by_fd;
};

/* What one round of repoll_wait() polls. The first entry is the instance itself. */
struct round {
	nfds_t count;
	struct pollfd *fds;
	uint64_t serials[];
};

/* Declares @name: the locked instance of @fd, or NULL. */
#define RS_EPOLL(name, fd)         \
	RS_HOLD(rs_find_slot(fd)); \
	struct rs_epoll *name = rs_held.slot ? rs_held.slot->epoll : NULL

static int create_epoll(void)
{
	/* It only holds the number. */
	const int fd = eventfd(0, EFD_CLOEXEC);
	struct rs_slot *slot;

	if (fd < 0) {
		const int error = errno;

		return vb_refuse(error, "no descriptor for an epoll instance: %s", strerror(error));
	}

	struct rs_epoll *epoll = calloc(1, sizeof(*epoll));
	int error = epoll ? rs_make_slot(fd, &slot)
			  : vb_refuse(ENOMEM, "no memory for an epoll instance");

	if (error) {
		free(epoll);
		close(fd);
		return error;
	}

	RS_HOLD(slot);

	rs_renew_slot(slot);
	epoll->first_serial = slot->serial;
	vb_list_init(&epoll->interests);
	slot->epoll = epoll;
	return fd;
}

int repoll_create(int flags)
{
	VB_CALL();

	(void)flags; /* the instance cannot outlive an exec in any case */
	return cm_result(create_epoll());
}

bool rs_epoll_close(int fd)
{
	RS_EPOLL(epoll, fd);
	struct interest *interest;

	if (!epoll)
		return false;
	vb_hash_forget(&epoll->by_fd);
	vb_list_for_each_safe(interest, &epoll->interests, link)
		free(interest);
	free(epoll);
	rs_held.slot->epoll = NULL;
	rs_held.slot->serial = 0;
	rs_wake_sleepers(rs_held.slot);
	close(fd);
	return true;
}

/* Returns 0, or -EBADF if the program has no such descriptor. */
static int find_serial(int fd, uint64_t *serial)
{
	RS_SOCKET(socket, fd);

	*serial = socket ? socket->slot->serial : 0;
	if (rs_held.slot && rs_held.slot->epoll)
		return vb_refuse(EPERM, "an instance of repoll cannot watch another");
	if (!socket && ((rs_held.slot && rs_held.slot->hidden) || fcntl(fd, F_GETFD) < 0))
		return vb_refuse(EBADF, "descriptor %d is not open", fd);
	return 0;
}

static void forget(struct rs_epoll *epoll, struct interest *interest)
{
	vb_list_remove(&interest->link);
	vb_hash_remove(&epoll->by_fd, &interest->by_fd);
	free(interest);
}

static struct interest *find_interest(struct rs_epoll *epoll, int fd)
{
	struct vb_hash_entry *entry = vb_hash_find(&epoll->by_fd, fd);

	return entry ? container_of(entry, struct interest, by_fd) : NULL;
}

static int refuse_epoll(int epfd)
{
	return vb_refuse(EBADF, "descriptor %d is not from repoll_create()", epfd);
}

static int control(int epfd, int op, int fd, uint64_t serial, const struct epoll_event *event)
{
	RS_EPOLL(epoll, epfd);

	if (!epoll)
		return refuse_epoll(epfd);

	struct interest *interest = find_interest(epoll, fd);

	if (interest && interest->serial != serial) {
		forget(epoll, interest);
		interest = NULL;
	}
	if (op == EPOLL_CTL_ADD && interest)
		return vb_refuse(EEXIST, "descriptor %d has been added already", fd);
	if (op != EPOLL_CTL_ADD && !interest)
		return vb_refuse(ENOENT, "descriptor %d has not been added", fd);

	if (op == EPOLL_CTL_ADD) {
		interest = calloc(1, sizeof(*interest));
		if (!interest)
			return vb_refuse(ENOMEM, "no memory to watch a descriptor");
		interest->fd = fd;
		interest->serial = serial;
		vb_list_append(&epoll->interests, &interest->link);
		vb_hash_add(&epoll->by_fd, &interest->by_fd, fd);
	}
	rs_renew_slot(rs_held.slot);
	if (op == EPOLL_CTL_DEL) {
		forget(epoll, interest);
	} else {
		interest->event = *event;
		interest->changed_at = rs_held.slot->serial;
		interest->spent = false;
	}
	return 0;
}

int repoll_ctl(int epfd, int op, int fd, struct epoll_event *event)
{
	VB_CALL();

	if ((op != EPOLL_CTL_ADD && op != EPOLL_CTL_MOD && op != EPOLL_CTL_DEL) || fd == epfd ||
	    (op != EPOLL_CTL_DEL && !event))
		return cm_result(vb_refuse(
			EINVAL,
			"operation %d is unknown, lacks its event, or is on the instance itself",
			op));

	uint64_t serial;
	int error = find_serial(fd, &serial);

	return cm_result(error ? error : control(epfd, op, fd, serial, event));
}

static void add_entry(struct round *round, int fd, short events, uint64_t serial)
{
	round->fds[round->count] = (struct pollfd){ fd, events, 0 };
	round->serials[round->count++] = serial;
}

/* *@instance is 0 in the first round of a call. */
static int begin_round(int epfd, uint64_t *instance, struct round **result)
{
	RS_EPOLL(epoll, epfd);
	struct interest *interest;

	if (!epoll || (*instance && *instance != epoll->first_serial))
		return refuse_epoll(epfd);
	*instance = epoll->first_serial;

	const size_t most = epoll->by_fd.count + 1;
	struct round *round =
		calloc(1, sizeof(*round) + most * (sizeof(uint64_t) + sizeof(struct pollfd)));

	if (!round)
		return vb_refuse(ENOMEM, "no memory to watch %zu descriptors", most);
	round->fds = (struct pollfd *)&round->serials[most];
	add_entry(round, epfd, POLLIN, rs_held.slot->serial);
	vb_list_for_each(interest, &epoll->interests, link)
		if (!interest->spent)
			add_entry(round, interest->fd,
				  (short)(interest->event.events & POLL_EVENTS), interest->serial);
	*result = round;
	return 0;
}

/* @entry was listed when the instance had the serial @listed_at. */
static bool report(struct rs_epoll *epoll, const struct pollfd *entry, uint64_t listed_at,
		   struct epoll_event *event)
{
	struct interest *interest = find_interest(epoll, entry->fd);

	if (!interest || interest->spent || interest->changed_at > listed_at)
		return false;
	if (entry->revents & POLLNVAL) {
		forget(epoll, interest);
		return false;
	}
	/* The bits of poll(2) and of epoll(7) are the same. */
	*event = (struct epoll_event){ (uint16_t)entry->revents, interest->event.data };
	interest->spent = interest->event.events & EPOLLONESHOT;
	/* To the back, so that all take turns when more are ready than the caller has room for. */
	vb_list_remove(&interest->link);
	vb_list_append(&epoll->interests, &interest->link);
	return true;
}

static int end_round(int epfd, const struct round *round, struct epoll_event *events, int room)
{
	RS_EPOLL(epoll, epfd);
	int reported = 0;

	for (nfds_t i = 1; epoll && i < round->count && reported < room; i++)
		if (round->fds[i].revents)
			reported +=
				report(epoll, &round->fds[i], round->serials[0], &events[reported]);
	return reported;
}

static int poll_round(struct round *round, uint64_t deadline)
{
	int ready;

	pthread_cleanup_push(free, round);
	ready = rs_poll(round->fds, round->serials, round->count, deadline);
	pthread_cleanup_pop(false);
	return ready;
}

static int wait_once(int epfd, uint64_t *instance, struct epoll_event *events, int room,
		     uint64_t deadline)
{
	struct round *round;
	int result = begin_round(epfd, instance, &round);

	if (result)
		return result;
	result = poll_round(round, deadline);
	if (result > 0)
		result = end_round(epfd, round, events, room);
	free(round);
	return result;
}

int repoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
	VB_CALL();
	uint64_t deadline = vb_deadline_ms(timeout), instance = 0;
	int reported;

	if (!events || maxevents <= 0)
		return cm_result(vb_refuse(EINVAL, "there is no room for an event"));
	do
		reported = wait_once(epfd, &instance, events, maxevents, deadline);
	while (!reported && vb_now() < deadline);
	return cm_result(reported);
}
