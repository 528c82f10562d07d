/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tests of librdmacm share. All that these functions make is owned by the harness. */
#ifndef VB_TESTS_RDMACM_CM_H
#define VB_TESTS_RDMACM_CM_H

#include <errno.h>
#include <infiniband/ib.h>
#include <rdma/rdma_verbs.h>
#include <string.h>

#include "support/harness.h"

#define SERVICE 7471
#define PORT_ADDRESS "127.2.0.1" /* of the first port */

/* As <rdma/rdma_cma.h> numbers them in releases after the oldest supported one. */
enum {
	CM_EVENT_ADDRINFO_RESOLVED = 16,
	CM_EVENT_ADDRINFO_ERROR = 17,
	CM_EVENT_USER = 18,
};

enum {
	NO_LISTENER = 8,
	CONSUMER_REJECTED = 28,
};

/* A call of librdmacm returns -1, with this errno. */
#define assert_fails(call, error)                \
	do {                                     \
		errno = 0;                       \
		long result_ = (long)(call);     \
		int errno_ = errno;              \
		assert_int_equal(result_, -1);   \
		assert_int_equal(errno_, error); \
	} while (0)

/* An IPv4 or IPv6 address. It lasts for the next few calls. */
struct sockaddr *address(const char *host, uint16_t port);
void check_address(const struct sockaddr *actual, const char *host, int port);
/* A negative port stands for any but 0. */
#define assert_address(actual, host, port) HERE(check_address(actual, host, port))

struct rdma_event_channel *new_channel(void);
struct rdma_cm_id *new_id(struct rdma_event_channel *channel, enum rdma_port_space ps);
/* Its QP and SRQ are destroyed with it. */
struct rdma_cm_id *own_id(struct rdma_cm_id *id);
void set_flag(struct rdma_cm_id *id, int option, int value);

/* An event, acknowledged already. The id of a request is owned. */
struct seen {
	struct rdma_cm_event event;
	uint8_t data[256];
};

struct seen await_cm_event(struct rdma_event_channel *channel, int type, int status);
#define expect_cm(channel, type, status) HERE(await_cm_event(channel, RDMA_CM_EVENT_##type, status))
#define expect_no_cm(channel) assert_false(is_readable((channel)->fd, QUIET_MS))

/* Each has a channel of its own. */
struct rdma_cm_id *listen_on(const char *host, uint16_t port, enum rdma_port_space ps);
struct rdma_cm_id *route_to(const char *host, uint16_t port, enum rdma_port_space ps);

/* Gives the id a QP, with CQs of its own. */
void add_qp(struct rdma_cm_id *id);
/* Starts a peer that listens on SERVICE, and returns its listener there, and a routed id here. */
struct rdma_cm_id *listener_and_client(const char *host, enum rdma_port_space ps);
/* Connects those two with QPs. The peer gets the id of the request. */
struct rdma_cm_id *establish(struct rdma_cm_id *id);
/* Both steps, on loopback. */
struct rdma_cm_id *connected_ids(void);

/* While @denied, opening a descriptor gives EMFILE. */
void deny_descriptors(bool denied);

/* A registered buffer of one page. */
struct ibv_mr *new_buffer(struct rdma_cm_id *id);
/* Sends a checked message each way. */
void exchange_messages(struct rdma_cm_id *id);

#endif
