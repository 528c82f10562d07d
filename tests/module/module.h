/* SPDX-License-Identifier: BSD-2-Clause */
/* The harness beside Linux's headers, and one end of an rdma_cm connection. */
#ifndef TESTS_MODULE_MODULE_H
#define TESTS_MODULE_MODULE_H

#include "support/harness.h"

#undef barrier

#include <linux/module.h>
#include <rdma/ib_cm.h>
#include <rdma/rw.h>

#define SERVICE 7471
#define PORT_ADDRESS "127.2.0.1" /* of the first port */
#define PATIENCE msecs_to_jiffies(DEADLINE_MS)

#define await(completion) assert_true(HERE(wait_for_completion_timeout(completion, PATIENCE)))

struct seen {
	struct rdma_cm_id *id;
	struct rdma_cm_event event;
	u8 data[U8_MAX];
};

/* The context of an id. Its handler notes each event, after it has asked react(). */
struct side {
	struct rdma_cm_id *id;
	int (*_Atomic react)(struct side *side, struct rdma_cm_id *id, struct rdma_cm_event *event);
	struct side *child; /* becomes the context of a request */
	struct seen events[32];
	atomic_t noted;
	int taken;
	struct completion news;
	struct ib_pd *pd;
	struct ib_cq *cq;
};

/* It lasts as long as the test. */
struct sockaddr *address(const char *host, int port);
/* With no id yet. What it has at the test's end is destroyed. */
struct side *new_side(void);
struct side *side_with_id(enum rdma_ucm_port_space ps);
/* It has a child. */
struct side *listen_on(const char *host, enum rdma_ucm_port_space ps);
struct side *route_to(const char *host, enum rdma_ucm_port_space ps);
void add_qp(struct side *side, enum ib_poll_context context);
/* Returns the client. Both ends have a QP. */
struct side *connect_to(struct side *listener, enum ib_poll_context context);

#define expect_cm(side, type, status) HERE(await_cm_event(side, RDMA_CM_EVENT_##type, status))
const struct seen *await_cm_event(struct side *side, enum rdma_cm_event_type type, int status);
void expect_no_cm(struct side *side);
struct ib_qp_attr query(struct ib_qp *qp);

#endif
