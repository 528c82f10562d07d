// SPDX-License-Identifier: BSD-2-Clause
/* epoll for rsockets: a list of interests, given to rs_poll(). It is always level-triggered. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "rdmacm/rs.h"

enum {
	POLL_EVENTS = EPOLLIN | EPOLLPRI | EPOLLOUT | EPOLLRDNORM | EPOLLWRNORM | EPOLLRDHUP
};

struct interest {
	struct vb_list link;
	int fd;
	uint64_t serial; /* of the rsocket, whose closing ends the interest; or 0 */
	struct epoll_event event;
	bool spent; /* EPOLLONESHOT */
};

struct rs_epoll {
	int fd; /* an eventfd, readable after a change of the interests */
	struct vb_list interests;
	size_t count;
};

static int create_epoll(void)
{
	struct rs_epoll *epoll = calloc(1, sizeof(*epoll));
	struct rs_slot *slot;

	if (!epoll)
		return vb_refuse(ENOMEM, "no memory for an epoll instance");
	vb_list_init(&epoll->interests);
	epoll->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	int error = epoll->fd < 0 ? vb_refuse(EMFILE, "no descriptor for an epoll instance")
				  : rs_make_slot(epoll->fd, &slot);

	if (error) {
		rs_epoll_destroy(epoll);
		return error;
	}

	RS_HOLD(slot);

	slot->epoll = epoll;
	return epoll->fd;
}

int repoll_create(int flags)
{
	VB_CALL();

	(void)flags; /* the instance cannot outlive an exec in any case */
	return cm_result(create_epoll());
}

void rs_epoll_destroy(struct rs_epoll *epoll)
{
	struct interest *interest;

	vb_list_for_each_safe(interest, &epoll->interests, link)
		free(interest);
	if (epoll->fd >= 0)
		close(epoll->fd);
	free(epoll);
}

static uint64_t serial_of(int fd)
{
	RS_SOCKET(socket, fd);

	return socket ? socket->serial : 0;
}

static void forget(struct rs_epoll *epoll, struct interest *interest)
{
	vb_list_remove(&interest->link);
	epoll->count--;
	free(interest);
}

static struct interest *find_interest(struct rs_epoll *epoll, int fd)
{
	struct interest *interest;

	vb_list_for_each(interest, &epoll->interests, link)
		if (interest->fd == fd)
			return interest;
	return NULL;
}

static int refuse_epoll(int epfd)
{
	return vb_refuse(EBADF, "descriptor %d is not from repoll_create()", epfd);
}

static int control(int epfd, int op, int fd, uint64_t serial, const struct epoll_event *event)
{
	RS_HOLD(rs_find_slot(epfd));
	struct rs_epoll *epoll = rs_held.slot ? rs_held.slot->epoll : NULL;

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
		vb_list_append(&epoll->interests, &interest->link);
		epoll->count++;
	}
	if (op == EPOLL_CTL_DEL)
		forget(epoll, interest);
	else
		*interest = (struct interest){ interest->link, fd, serial, *event, false };
	eventfd_write(epoll->fd, 1);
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
	if (fcntl(fd, F_GETFD) < 0)
		return cm_result(vb_refuse(EBADF, "descriptor %d is not open", fd));
	return cm_result(control(epfd, op, fd, serial_of(fd), event));
}

/* Returns the number of entries in *@fds, of which the first is the instance itself. */
static int list_interests(int epfd, struct pollfd **fds)
{
	RS_HOLD(rs_find_slot(epfd));
	struct rs_epoll *epoll = rs_held.slot ? rs_held.slot->epoll : NULL;
	struct interest *interest;
	eventfd_t changes;
	int count = 0;

	if (!epoll)
		return refuse_epoll(epfd);
	*fds = calloc(epoll->count + 1, sizeof(**fds));
	if (!*fds)
		return vb_refuse(ENOMEM, "no memory to watch %zu descriptors", epoll->count);
	eventfd_read(epoll->fd, &changes);
	(*fds)[count++] = (struct pollfd){ epfd, POLLIN, 0 };
	vb_list_for_each(interest, &epoll->interests, link)
		if (!interest->spent)
			(*fds)[count++] =
				(struct pollfd){ interest->fd,
						 (short)(interest->event.events & POLL_EVENTS), 0 };
	return count;
}

static bool report(int epfd, const struct pollfd *entry, uint64_t serial, struct epoll_event *event)
{
	RS_HOLD(rs_find_slot(epfd));
	struct rs_epoll *epoll = rs_held.slot->epoll;
	struct interest *interest = epoll ? find_interest(epoll, entry->fd) : NULL;

	if (!interest || interest->spent)
		return false;
	if (entry->revents & POLLNVAL || interest->serial != serial) {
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

static int poll_list(struct pollfd *fds, int count, uint64_t deadline)
{
	int ready;

	pthread_cleanup_push(free, fds);
	ready = rs_poll(fds, count, deadline);
	pthread_cleanup_pop(false);
	return ready;
}

static int wait_once(int epfd, struct epoll_event *events, int room, uint64_t deadline)
{
	struct pollfd *fds;
	int count = list_interests(epfd, &fds), reported = 0;

	if (count < 0)
		return count;

	int ready = poll_list(fds, count, deadline);

	for (int i = 1; ready > 0 && i < count && reported < room; i++)
		if (fds[i].revents)
			reported += report(epfd, &fds[i], serial_of(fds[i].fd), &events[reported]);
	free(fds);
	return ready < 0 ? ready : reported;
}

int repoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
	VB_CALL();
	uint64_t deadline = rs_deadline_ms(timeout);
	int reported;

	if (!events || maxevents <= 0)
		return cm_result(vb_refuse(EINVAL, "there is no room for an event"));
	do
		reported = wait_once(epfd, events, maxevents, deadline);
	while (!reported && vb_now() < deadline);
	return cm_result(reported);
}
