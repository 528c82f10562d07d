/* SPDX-License-Identifier: BSD-2-Clause */
/* Waiting for completions, events and conditions. Missing the deadline fails the test. */
#ifndef TESTS_SUPPORT_AWAIT_H
#define TESTS_SUPPORT_AWAIT_H

#include <infiniband/verbs.h>

#include "runner.h"

/* Generous, because it is only ever reached by a test that fails. */
#define DEADLINE_MS 20000
/* How long "nothing happens" is watched. */
#define QUIET_MS 20

int64_t now_ms(void);
void sleep_ms(int milliseconds);

/* Gives the core away briefly, and fails the test once `what` has taken until the deadline. */
void keep_waiting(int64_t since_ms, const char *what);

#define await_true(condition)                                \
	for (int64_t since_ = HERE(now_ms()); !(condition);) \
	keep_waiting(since_, #condition)

bool is_readable(int fd, int timeout_ms);
void set_nonblocking(int fd);

/* The next completion, whatever it is. */
#define next_wc(cq) HERE(await_wc(cq))
/* The next completion, which must have this wr_id and status. */
#define expect_wc(cq, id, status) HERE(await_wc_with(cq, id, status))
#define expect_no_wc(cq) HERE(watch_no_wc(cq))

/* The next asynchronous event, which must be of this type and about this object. Acknowledged. */
#define expect_event(context, type, object) HERE(await_event(context, type, object))
#define expect_port_event(context, type, port) \
	HERE(await_port_event(context, IBV_EVENT_##type, port))
#define expect_no_event(context) HERE(watch_no_event(context))

/* The next event on the CQ's channel, which must be for this CQ. Acknowledged. */
#define expect_cq_event(cq) HERE(await_cq_event(cq))
#define expect_no_cq_event(cq) assert_false(is_readable((cq)->channel->fd, QUIET_MS))

struct ibv_wc await_wc(struct ibv_cq *cq);
struct ibv_wc await_wc_with(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status);
void watch_no_wc(struct ibv_cq *cq);
/* Not acknowledged. */
struct ibv_async_event next_event(struct ibv_context *context);
void await_event(struct ibv_context *context, enum ibv_event_type type, const void *object);
void await_port_event(struct ibv_context *context, enum ibv_event_type type, int port);
/* The events of a cable that is plugged in again. */
void expect_port_back(struct ibv_context *context, int port);
void watch_no_event(struct ibv_context *context);
void await_cq_event(struct ibv_cq *cq);

#endif
