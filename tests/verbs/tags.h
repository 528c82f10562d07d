/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tests of tag matching share: an SRQ, and the messages of ibv_post_srq_ops(3). */
#ifndef TESTS_VERBS_TAGS_H
#define TESTS_VERBS_TAGS_H

#include <endian.h>
#include <infiniband/tm_types.h>

#include "support/harness.h"

enum {
	TAGS = 4,
	MAX_OPS = 8,
	RECEIVES = 31,
	CONTEXT = 0xabcd,
	MATCHED = IBV_WC_TM_MATCH | IBV_WC_TM_DATA_VALID,
	RENDEZVOUS_DATA_AT = 1024, /* in the sender's buffer */
};

struct rendezvous {
	struct ibv_tmh tmh;
	struct ibv_rvh rvh;
};

static struct ibv_cq_ex *tag_cq;

static inline struct ibv_srq_init_attr_ex srq_attr(struct ibv_pd *pd)
{
	struct ibv_cq_init_attr_ex cq = { .cqe = 255,
					  .wc_flags =
						  IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_TM_INFO };

	tag_cq = owned(ibv_create_cq_ex(pd->context, &cq));
	return (struct ibv_srq_init_attr_ex){
		.attr = { .max_wr = RECEIVES, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ |
			     IBV_SRQ_INIT_ATTR_TM,
		.srq_type = IBV_SRQT_TM,
		.pd = pd,
		.cq = ibv_cq_ex_to_cq(tag_cq),
		.tm_cap = { .max_num_tags = TAGS, .max_ops = MAX_OPS },
	};
}

static inline struct ibv_srq *open_tag_srq(void)
{
	struct ibv_srq_init_attr_ex attr = srq_attr(owned(ibv_alloc_pd(open_context())));

	return owned(ibv_create_srq_ex(attr.pd->context, &attr));
}

/* Its sends complete in ep->cq, and its receives in tag_cq. */
#define tag_endpoint(tag_srq, ...)                                                               \
	open_endpoint(.pd = (tag_srq)->pd, .srq = (tag_srq), .recv_cq = ibv_cq_ex_to_cq(tag_cq), \
		      __VA_ARGS__)

static inline int post_op(struct ibv_srq *srq, struct ibv_ops_wr *op)
{
	struct ibv_ops_wr *bad;

	return ibv_post_srq_ops(srq, op, &bad);
}

/* The next completion of the SRQ, read as libmlx5 requires. */
static inline struct ibv_wc next_tag_wc(struct ibv_wc_tm_info *info)
{
	struct ibv_poll_cq_attr attr = { 0 };
	struct ibv_wc wc;

	await_true(ibv_start_poll(tag_cq, &attr) == 0);
	wc = (struct ibv_wc){ .wr_id = tag_cq->wr_id,
			      .status = tag_cq->status,
			      .opcode = ibv_wc_read_opcode(tag_cq),
			      .byte_len = ibv_wc_read_byte_len(tag_cq),
			      .wc_flags = ibv_wc_read_wc_flags(tag_cq) };
	if (info)
		ibv_wc_read_tm_info(tag_cq, info);
	ibv_end_poll(tag_cq);
	return wc;
}

#define expect_tag_wc(id, status, flags) HERE(await_tag_wc(id, status, flags))
static inline struct ibv_wc await_tag_wc(uint64_t id, enum ibv_wc_status status, unsigned int flags)
{
	const struct ibv_wc wc = next_tag_wc(NULL);

	assert_int_equal(wc.wr_id, id);
	assert_int_equal(wc.status, status);
	assert_int_equal(wc.wc_flags, flags);
	return wc;
}

/* Returns the length of the message, which starts the endpoint's buffer. */
static inline uint32_t write_eager(struct endpoint *ep, uint64_t tag, uint32_t length,
				   uint64_t seed)
{
	struct ibv_tmh *header = (void *)ep->buf;

	*header =
		(struct ibv_tmh){ IBV_TMH_EAGER, .app_ctx = htobe32(CONTEXT), .tag = htobe64(tag) };
	fill_pattern(header + 1, length, seed);
	return sizeof(*header) + length;
}

static inline uint32_t write_rendezvous(struct endpoint *ep, uint64_t tag, uint32_t length,
					uint64_t seed)
{
	*(struct rendezvous *)ep->buf = (struct rendezvous){
		{ IBV_TMH_RNDV, .app_ctx = htobe32(CONTEXT), .tag = htobe64(tag) },
		{ htobe64(ep->local.addr + RENDEZVOUS_DATA_AT), htobe32(ep->mr->rkey),
		  htobe32(length) },
	};
	fill_pattern(ep->buf + RENDEZVOUS_DATA_AT, length, seed);
	return sizeof(struct rendezvous);
}

/* Asks for a rendezvous that a tag awaits, and returns when the receiver's device has finished. */
static inline void send_rendezvous(struct endpoint *ep, uint64_t tag, uint32_t length,
				   uint64_t seed)
{
	const struct rendezvous *finish = (struct rendezvous *)ep->buf + 1;

	post_recv(ep, .id = 1, .offset = sizeof(*finish), .length = sizeof(*finish));
	post_send(ep, IBV_WR_SEND, .id = 1, .length = write_rendezvous(ep, tag, length, seed));
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	assert_int_equal(finish->tmh.opcode, IBV_TMH_FIN);
	assert_int_equal(be64toh(finish->tmh.tag), tag);
}

#endif
