// SPDX-License-Identifier: BSD-2-Clause
/* Bounded waits that leave the cores to others. */
#include "harness.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <time.h>

/* A wait spins at first, as most end within microseconds. */
#define SPIN_MS 1
#define NAP_US 50

int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_ms(int milliseconds)
{
	poll(NULL, 0, milliseconds);
}

void keep_waiting(int64_t since_ms, const char *what)
{
	int64_t waited = now_ms() - since_ms;

	if (waited > DEADLINE_MS)
		fail_msg("process %d waited in vain for %s", my_rank(), what);
	if (waited >= SPIN_MS)
		usleep(NAP_US);
}

bool is_readable(int fd, int timeout_ms)
{
	struct pollfd watched = { .fd = fd, .events = POLLIN };
	int ready;

	do
		ready = poll(&watched, 1, timeout_ms);
	while (ready < 0 && errno == EINTR);
	assert_return_code(ready, errno);
	return watched.revents & POLLIN;
}

void set_nonblocking(int fd)
{
	assert_ok(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK));
}

static bool poll_one(struct ibv_cq *cq, struct ibv_wc *wc)
{
	int count = ibv_poll_cq(cq, 1, wc);

	assert_in_range(count, 0, 1);
	return count;
}

struct ibv_wc await_wc(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	for (int64_t since = now_ms(); !poll_one(cq, &wc);)
		keep_waiting(since, "a completion");
	return wc;
}

struct ibv_wc await_wc_with(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc wc = await_wc(cq);

	if (wc.wr_id != id || wc.status != status)
		fail_msg("process %d expected wr_id %" PRIu64 " (%s) but got %" PRIu64 " (%s)",
			 my_rank(), id, ibv_wc_status_str(status), wc.wr_id,
			 ibv_wc_status_str(wc.status));
	return wc;
}

void watch_no_wc(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	for (int waited = 0; waited < QUIET_MS; waited += 2) {
		sleep_ms(2);
		if (poll_one(cq, &wc))
			fail_msg("process %d expected no completion but got wr_id %" PRIu64 " (%s)",
				 my_rank(), wc.wr_id, ibv_wc_status_str(wc.status));
	}
}

struct ibv_async_event next_event(struct ibv_context *context)
{
	struct ibv_async_event event;

	if (!is_readable(context->async_fd, DEADLINE_MS))
		fail_msg("process %d waited in vain for an asynchronous event", my_rank());
	assert_ok(ibv_get_async_event(context, &event));
	return event;
}

void await_event(struct ibv_context *context, enum ibv_event_type type, const void *object)
{
	struct ibv_async_event event = next_event(context);

	assert_string_equal(ibv_event_type_str(event.event_type), ibv_event_type_str(type));
	/* The pointers to all kinds of object share one place. */
	assert_ptr_equal(event.element.qp, object);
	ibv_ack_async_event(&event);
}

void watch_no_event(struct ibv_context *context)
{
	if (is_readable(context->async_fd, QUIET_MS))
		fail_msg("process %d expected no event but got \"%s\"", my_rank(),
			 ibv_event_type_str(next_event(context).event_type));
}

void await_cq_event(struct ibv_cq *cq)
{
	struct ibv_cq *event_cq;
	void *cq_context;

	if (!is_readable(cq->channel->fd, DEADLINE_MS))
		fail_msg("process %d waited in vain for a completion event", my_rank());
	assert_ok(ibv_get_cq_event(cq->channel, &event_cq, &cq_context));
	assert_ptr_equal(event_cq, cq);
	assert_ptr_equal(cq_context, cq->cq_context);
	ibv_ack_cq_events(cq, 1);
}

void await_port_event(struct ibv_context *context, enum ibv_event_type type, int port)
{
	struct ibv_async_event event = next_event(context);

	assert_int_equal(event.event_type, type);
	assert_int_equal(event.element.port_num, port);
	ibv_ack_async_event(&event);
}

void expect_port_back(struct ibv_context *context, int port)
{
	if (port_attributes(context, port).link_layer == IBV_LINK_LAYER_INFINIBAND)
		await_port_event(context, IBV_EVENT_CLIENT_REREGISTER, port);
	await_port_event(context, IBV_EVENT_PORT_ACTIVE, port);
}
