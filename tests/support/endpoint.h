/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint is a QP with all it needs: context, PD, CQ and a registered buffer. All are owned. */
#ifndef TESTS_SUPPORT_ENDPOINT_H
#define TESTS_SUPPORT_ENDPOINT_H

#include <infiniband/verbs.h>

#include "peer.h"

#define PORT 1
#define QKEY 0x11223344
#define GRH_SIZE 40
#define ACCESS_REMOTE (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define ACCESS_ALL (IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE)

struct endpoint_options {
	enum ibv_qp_type type;
	int device; /* its place in the list */
	uint8_t port;
	size_t size;	/* of the buffer */
	uint32_t depth; /* of each work queue */
	uint32_t sges;
	uint32_t max_inline;
	int cqe; /* 0: room for both queues */
	bool signal_all;
	bool channel;		/* the CQ gets a completion channel */
	bool wr_api;		/* post_send() goes through ibv_wr_* */
	uint64_t more_send_ops; /* with wr_api: beyond the transport's usual opcodes */
	bool global;		/* use a GRH on InfiniBand too */
	uint8_t gid_index;
	uint16_t pkey_index;
	unsigned int mr_access, qp_access;
	enum ibv_mtu mtu;
	uint8_t timeout, retry_cnt, rnr_retry, min_rnr_timer, rd_atomic;
	/* Objects to use instead of new ones. Without a PD or a CQ the device is opened anew. */
	struct ibv_pd *pd;
	struct ibv_cq *cq, *recv_cq;
	struct ibv_srq *srq;
};

/* What a partner must know. */
struct address {
	union ibv_gid gid;
	uint64_t addr;
	uint32_t rkey, qpn, psn, srqn;
	uint16_t lid;
};

struct endpoint {
	struct endpoint_options options;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_qp_cap cap; /* as granted */
	struct ibv_ah *ah;     /* UD: leads to the partner */
	struct ibv_mr *mr;
	uint8_t *buf;
	struct address local, remote;
};

/* Options are designated initializers that override these: open_endpoint(.type = IBV_QPT_UD). */
#pragma GCC diagnostic ignored "-Woverride-init"
#define ENDPOINT_OPTIONS(...)                                    \
	(&(struct endpoint_options){ .type = IBV_QPT_RC,         \
				     .port = PORT,               \
				     .size = 65536,              \
				     .depth = 64,                \
				     .sges = 4,                  \
				     .max_inline = 64,           \
				     .mr_access = ACCESS_ALL,    \
				     .qp_access = ACCESS_REMOTE, \
				     .mtu = IBV_MTU_1024,        \
				     .timeout = 14,              \
				     .retry_cnt = 7,             \
				     .rnr_retry = 7,             \
				     .min_rnr_timer = 1,         \
				     .rd_atomic = 16,            \
				     __VA_ARGS__ })

/* The QP is in RESET. */
#define open_endpoint(...) HERE(open_endpoint_with(ENDPOINT_OPTIONS(__VA_ARGS__)))
/* Opens an endpoint and connects it to the one that the partner opens. */
#define connected_endpoint(...) connect_endpoint(open_endpoint(__VA_ARGS__))
/* Starts a peer, and connects one endpoint in each process. Options are evaluated in both. */
#define connected_pair(...) (start_peer(), connected_endpoint(__VA_ARGS__))

struct ibv_context *open_context(void);
struct ibv_context *open_adapter(int place);
struct ibv_device_attr device_limits(struct ibv_context *context);
struct ibv_port_attr port_attributes(struct ibv_context *context, int number);
struct endpoint *open_endpoint_with(const struct endpoint_options *options);
/* Makes the region the endpoint's buffer. The partner learns of it by exchange_addresses(). */
void use_region(struct endpoint *ep, struct ibv_mr *mr);

/* Exchanges addresses with the partner, goes to RTS, and waits until the partner has too. */
struct endpoint *connect_endpoint(struct endpoint *ep);
void exchange_addresses(struct endpoint *ep);
/* Connects two endpoints of this process, or one to itself. */
void connect_locally(struct endpoint *a, struct endpoint *b);

/* The path to ep->remote. */
struct ibv_ah_attr path_to_remote(const struct endpoint *ep);
/* Fills in the step up into INIT, RTR or RTS, and returns exactly its required mask. */
int step_attributes(const struct endpoint *ep, enum ibv_qp_state state, struct ibv_qp_attr *attr);
/* Takes every step from the present state up to INIT, RTR or RTS, towards ep->remote. */
void bring_up(struct endpoint *ep, enum ibv_qp_state state);
/* A transition that needs no attributes, such as to ERR, RESET or SQD. */
void set_state(struct ibv_qp *qp, enum ibv_qp_state state);
enum ibv_qp_state state_of(struct ibv_qp *qp);

#endif
