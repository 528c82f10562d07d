// SPDX-License-Identifier: BSD-2-Clause
/* The table of rsockets by descriptor, and the attendant. */
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "rdmacm/rsocket/rsocket.h"
#include "util/barrier.h"
#include "util/descriptor.h"
#include "util/fork.h"
#include "util/thread.h"

enum {
	PAGE_SLOTS = 256,
	PAGES = 4096,
};

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
	_Atomic(struct rs_slot *) pages[PAGES];
	struct rdma_event_channel *channel;
} table;

/* A forked child has none of its parent's rsockets, and no attendant. */
static void forget_parent(void)
{
	pthread_mutex_init(&table_lock, NULL);
	vb_fork_disown(&table, sizeof(table));
}

static void lock_table(void)
{
	vb_fork_watch_child(VB_FORK_RSOCKETS, forget_parent);
	pthread_mutex_lock(&table_lock);
}

struct rs_slot *rs_find_slot(int fd)
{
	if (fd < 0 || fd >= PAGES * PAGE_SLOTS)
		return NULL;

	/* Pairs with the store that publishes an initialized page. */
	struct rs_slot *page = vb_load_acquire(&table.pages[fd / PAGE_SLOTS]);

	return page ? &page[fd % PAGE_SLOTS] : NULL;
}

static void add_page(int number)
{
	struct rs_slot *page = calloc(PAGE_SLOTS, sizeof(*page));
	pthread_condattr_t monotonic;

	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	for (int i = 0; page && i < PAGE_SLOTS; i++) {
		pthread_mutex_init(&page[i].lock, NULL);
		pthread_cond_init(&page[i].changed, &monotonic);
		vb_list_init(&page[i].sleepers);
	}
	pthread_condattr_destroy(&monotonic);
	vb_store_release(&table.pages[number], page);
}

int rs_make_slot(int fd, struct rs_slot **slot)
{
	if (fd >= PAGES * PAGE_SLOTS)
		return vb_refuse(EMFILE, "descriptor %d is too high for an rsocket", fd);
	lock_table();
	if (!rs_find_slot(fd))
		add_page(fd / PAGE_SLOTS);
	pthread_mutex_unlock(&table_lock);
	*slot = rs_find_slot(fd);
	return *slot ? 0 : vb_refuse(ENOMEM, "no memory for the table of rsockets");
}

int rs_refuse_descriptor(int fd)
{
	return vb_refuse(EBADF, "descriptor %d is not an rsocket of this process", fd);
}

struct rs_hold rs_hold(struct rs_slot *slot)
{
	struct rs_hold hold = { .slot = slot };

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &hold.cancel_state);
	if (slot)
		pthread_mutex_lock(&slot->lock);
	return hold;
}

void rs_let_go(struct rs_hold *hold)
{
	if (hold->slot)
		pthread_mutex_unlock(&hold->slot->lock);
	pthread_setcancelstate(hold->cancel_state, NULL);
}

void rs_wake_sleepers(struct rs_slot *slot)
{
	struct rs_sleeper *sleeper;

	vb_list_for_each(sleeper, &slot->sleepers, link)
		eventfd_write(sleeper->alarm, 1);
	pthread_cond_broadcast(&slot->changed);
}

void rs_renew_slot(struct rs_slot *slot)
{
	static _Atomic uint64_t serials;

	slot->serial = ++serials;
	rs_wake_sleepers(slot);
}

/* The socket outlives the event, because destroying its id waits for the acknowledgement. */
static bool deliver(const struct rdma_cm_event *event)
{
	struct rsocket *socket = event->id->context;
	RS_HOLD(socket->slot);

	if (socket->slot->socket != socket)
		return false;

	bool keep = socket->ops->event(socket, event);

	rs_wake_sleepers(socket->slot);
	return keep;
}

static bool await_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	struct pollfd any = { channel->fd, POLLIN };

	vb_thread_rest();
	poll(&any, 1, -1);
	vb_thread_resume();
	if ((any.revents & POLLNVAL) || !vb_fds_intact())
		return false;
	return rdma_get_cm_event(channel, event) == 0 || errno == EINTR || errno == EAGAIN;
}

static void attend(void *channel)
{
	struct rdma_cm_event *event = NULL;

	while (await_event(channel, &event)) {
		if (!event)
			continue;

		struct rdma_cm_id *request = event->listen_id ? event->id : NULL;

		if (!request && event->id->ps == RDMA_PS_UDP)
			rs_datagram_answer(event);
		else if (!deliver(event) && request)
			rdma_destroy_id(request);
		rdma_ack_cm_event(event);
		event = NULL;
	}
}

static int start_attendant(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	pthread_t thread;

	if (!channel)
		return -errno;
	fcntl(channel->fd, F_SETFL, O_NONBLOCK);

	const int error = vb_thread_start(&thread, "rsocket", attend, channel);

	if (error) {
		rdma_destroy_event_channel(channel);
		return vb_refuse(-error, "cannot start the thread that serves rsockets: %s",
				 strerror(-error));
	}
	pthread_detach(thread);
	table.channel = channel;
	return 0;
}

int rs_attendant_channel(struct rdma_event_channel **channel)
{
	lock_table();

	int error = table.channel ? 0 : start_attendant();

	*channel = table.channel;
	pthread_mutex_unlock(&table_lock);
	return error;
}
