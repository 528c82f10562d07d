/* SPDX-License-Identifier: BSD-2-Clause */
/* Posting work requests on an endpoint, described by only what differs from the usual. */
#ifndef TESTS_SUPPORT_WORK_H
#define TESTS_SUPPORT_WORK_H

#include "endpoint.h"

struct work {
	enum ibv_wr_opcode opcode;
	uint64_t id;
	size_t offset; /* into ep->buf */
	uint32_t length;
	uint32_t lkey;	      /* 0: that of ep->mr */
	struct ibv_sge *sges; /* instead of the three above */
	int sge_count;
	uint64_t remote_offset; /* from ep->remote.addr */
	uint32_t rkey;		/* 0: ep->remote.rkey */
	uint32_t qkey;		/* 0: QKEY */
	unsigned int flags;	/* besides IBV_SEND_SIGNALED */
	bool unsignaled;
	uint32_t imm; /* as it stands in the request; also the key to invalidate */
	uint64_t compare_add, swap;
};

/* post_send(ep, IBV_WR_RDMA_WRITE, .id = 7, .length = 100). The try_ forms return the error. */
#define try_send(ep, ...) HERE(submit_send(ep, &(struct work){ .opcode = __VA_ARGS__ }))
#define post_send(ep, ...) assert_ok(try_send(ep, __VA_ARGS__))

/* Posts to the endpoint's SRQ, if it has one. */
#define try_recv(ep, ...) HERE(submit_recv(ep, &(struct work){ __VA_ARGS__ }))
#define post_recv(ep, ...) assert_ok(try_recv(ep, __VA_ARGS__))

/* Posts a request and awaits its completion, which must have this status. */
#define complete_send(ep, status, ...) \
	HERE(submit_and_await(ep, status, &(struct work){ .opcode = __VA_ARGS__ }))

int submit_send(struct endpoint *ep, const struct work *work);
int submit_recv(struct endpoint *ep, const struct work *work);
struct ibv_wc submit_and_await(struct endpoint *ep, enum ibv_wc_status status,
			       const struct work *work);

/* For both ends of an RC connection: WRITEs and READs by rank 0, then SENDs both ways. */
void exchange_checked_data(struct endpoint *ep);

struct ibv_sge sge_at(const struct endpoint *ep, size_t offset, uint32_t length);

/* No region has this key. */
#define BAD_KEY 0x00badbadu

#endif
