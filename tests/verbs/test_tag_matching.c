// SPDX-License-Identifier: BSD-2-Clause
/* Tag-matching SRQs. The test's own process receives, and its peer sends. */
#include <endian.h>
#include <infiniband/tm_types.h>

#include "support/harness.h"

enum {
	TAGS = 4,
	UNEXPECTED_ID = 100,
	UNEXPECTED_AT = 32768,
	CONTEXT = 0xabcd,
	MATCHED = IBV_WC_TM_MATCH | IBV_WC_TM_DATA_VALID,
};

static struct ibv_cq_ex *tag_cq;

static struct ibv_srq_init_attr_ex srq_attr(struct ibv_pd *pd)
{
	struct ibv_cq_init_attr_ex cq = { .cqe = 64,
					  .wc_flags =
						  IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_TM_INFO };

	tag_cq = owned(ibv_create_cq_ex(pd->context, &cq));
	return (struct ibv_srq_init_attr_ex){
		.attr = { .max_wr = 8, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ |
			     IBV_SRQ_INIT_ATTR_TM,
		.srq_type = IBV_SRQT_TM,
		.pd = pd,
		.cq = ibv_cq_ex_to_cq(tag_cq),
		.tm_cap = { .max_num_tags = TAGS, .max_ops = 8 },
	};
}

static struct endpoint *tag_pair(void)
{
	struct ibv_srq_init_attr_ex attr;
	struct endpoint *ep;

	start_peer();
	if (is_peer())
		return connected_endpoint();
	attr = srq_attr(owned(ibv_alloc_pd(open_context())));
	ep = connected_endpoint(.pd = attr.pd, .cq = attr.cq,
				.srq = owned(ibv_create_srq_ex(attr.pd->context, &attr)));
	post_recv(ep, .id = UNEXPECTED_ID, .offset = UNEXPECTED_AT, .length = KIB);
	return ep;
}

TEST(an_unreliable_qp_cannot_match_tags)
{
	struct ibv_srq_init_attr_ex attr = srq_attr(owned(ibv_alloc_pd(open_context())));
	struct ibv_qp_init_attr qp = { .send_cq = attr.cq, .recv_cq = attr.cq };

	qp.srq = owned(ibv_create_srq_ex(attr.pd->context, &attr));
	for (qp.qp_type = IBV_QPT_UC; qp.qp_type <= IBV_QPT_UD; qp.qp_type++)
		assert_refused(ibv_create_qp(attr.pd, &qp), EINVAL);
}

/* The buffer of tag N is the Nth 4 KiB, and N is its wr_id. */
static int add_tag(struct endpoint *ep, uint64_t tag, uint32_t length, struct ibv_ops_wr *op)
{
	struct ibv_sge sge = sge_at(ep, tag * 4 * KIB, length);
	struct ibv_ops_wr *bad;

	op->opcode = IBV_WR_TAG_ADD;
	op->tm.add = (typeof(op->tm.add)){ tag, &sge, 1, tag, UINT64_MAX };
	return ibv_post_srq_ops(ep->options.srq, op, &bad);
}

static void send_eager(struct endpoint *ep, uint64_t tag)
{
	struct ibv_tmh *header = (void *)ep->buf;

	*header =
		(struct ibv_tmh){ IBV_TMH_EAGER, .app_ctx = htobe32(CONTEXT), .tag = htobe64(tag) };
	fill_pattern(header + 1, 100, tag);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = sizeof(*header) + 100);
}

static void expect_match(struct endpoint *ep, uint64_t tag)
{
	struct ibv_poll_cq_attr attr = { 0 };
	struct ibv_wc_tm_info info;

	await_true(ibv_start_poll(tag_cq, &attr) == 0);
	assert_int_equal(tag_cq->status, IBV_WC_SUCCESS);
	assert_int_equal(tag_cq->wr_id, tag);
	assert_int_equal(ibv_wc_read_opcode(tag_cq), IBV_WC_TM_RECV);
	assert_int_equal(ibv_wc_read_wc_flags(tag_cq) & MATCHED, MATCHED);
	assert_int_equal(ibv_wc_read_byte_len(tag_cq), 100);
	ibv_wc_read_tm_info(tag_cq, &info);
	ibv_end_poll(tag_cq);
	assert_int_equal(info.tag, tag);
	assert_int_equal(info.priv, CONTEXT);
	assert_pattern(ep->buf + tag * 4 * KIB, 100, tag);
}

TEST(messages_land_by_tag_and_not_by_order, ALSO_ETHERNET)
{
	struct endpoint *ep = tag_pair();

	for (uint64_t tag = 1; tag <= 3 && !is_peer(); tag++)
		assert_ok(add_tag(ep, tag, KIB, &(struct ibv_ops_wr){ 0 }));
	barrier();
	for (uint64_t tag = 3; tag >= 1; tag--)
		is_peer() ? send_eager(ep, tag) : expect_match(ep, tag);
}

TEST(a_tag_waits_until_the_unexpected_have_been_seen)
{
	struct endpoint *ep = tag_pair();
	struct ibv_ops_wr add = { .wr_id = 50, .flags = IBV_OPS_SIGNALED }, *bad;
	struct ibv_ops_wr sync = { 51, .opcode = IBV_WR_TAG_SYNC,
				   .flags = IBV_OPS_SIGNALED | IBV_OPS_TM_SYNC,
				   .tm.unexpected_cnt = 1 };

	if (is_peer()) {
		send_eager(ep, 2);
		barrier();
		send_eager(ep, 2);
		return;
	}
	assert_false(expect_wc(ep->cq, UNEXPECTED_ID, IBV_WC_SUCCESS).wc_flags & IBV_WC_TM_MATCH);
	assert_pattern(ep->buf + UNEXPECTED_AT + sizeof(struct ibv_tmh), 100, 2);
	assert_ok(add_tag(ep, 2, KIB, &add));
	assert_true(expect_wc(ep->cq, 50, IBV_WC_SUCCESS).wc_flags & IBV_WC_TM_SYNC_REQ);
	assert_ok(ibv_post_srq_ops(ep->options.srq, &sync, &bad));
	assert_false(expect_wc(ep->cq, 51, IBV_WC_SUCCESS).wc_flags & IBV_WC_TM_SYNC_REQ);
	barrier();
	expect_match(ep, 2);
}

TEST(a_deleted_tag_matches_no_more_and_frees_its_place)
{
	struct endpoint *ep = tag_pair();
	struct ibv_ops_wr op = { 0 }, *bad;

	if (is_peer()) {
		barrier();
		send_eager(ep, TAGS);
		return;
	}
	for (uint64_t tag = 1; tag <= TAGS; tag++)
		assert_ok(add_tag(ep, tag, KIB, &op));
	assert_int_equal(add_tag(ep, 5, KIB, &(struct ibv_ops_wr){ 0 }), ENOMEM);
	op.opcode = IBV_WR_TAG_DEL;
	assert_ok(ibv_post_srq_ops(ep->options.srq, &op, &bad));
	assert_ok(add_tag(ep, 5, KIB, &op));
	barrier();
	expect_wc(ep->cq, UNEXPECTED_ID, IBV_WC_SUCCESS);
}

TEST(a_rendezvous_is_fetched_and_finished_by_the_device, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = tag_pair();
	struct {
		struct ibv_tmh tmh;
		struct ibv_rvh rvh;
	} *request = (void *)ep->buf;

	if (!is_peer()) {
		assert_ok(add_tag(ep, 1, 16 * KIB, &(struct ibv_ops_wr){ 0 }));
		barrier();
		assert_int_equal(expect_wc(ep->cq, 1, IBV_WC_SUCCESS).wc_flags & MATCHED,
				 IBV_WC_TM_MATCH);
		assert_true(expect_wc(ep->cq, 1, IBV_WC_SUCCESS).wc_flags & IBV_WC_TM_DATA_VALID);
		assert_pattern(ep->buf + 4 * KIB, 10000, 9);
		return;
	}
	request[0].tmh = (struct ibv_tmh){ IBV_TMH_RNDV, .tag = htobe64(1) };
	request[0].rvh = (struct ibv_rvh){ htobe64(ep->local.addr + KIB), htobe32(ep->mr->rkey),
					   htobe32(10000) };
	fill_pattern(ep->buf + KIB, 10000, 9);
	post_recv(ep, .id = 2, .offset = sizeof(*request), .length = sizeof(*request));
	barrier();
	post_send(ep, IBV_WR_SEND, .length = sizeof(*request), .unsignaled = true);
	expect_wc(ep->cq, 2, IBV_WC_SUCCESS);
	assert_int_equal(request[1].tmh.opcode, IBV_TMH_FIN);
}

TEST(the_limits_of_a_tag_list_hold)
{
	struct ibv_srq_init_attr_ex attr = srq_attr(owned(ibv_alloc_pd(open_context())));
	struct ibv_device_attr_ex limits;

	assert_ok(ibv_query_device_ex(attr.pd->context, NULL, &limits));
	attr.tm_cap.max_num_tags = limits.tm_caps.max_num_tags + 1;
	assert_refused(ibv_create_srq_ex(attr.pd->context, &attr), EINVAL);
	attr.tm_cap.max_num_tags--;
	owned(ibv_create_srq_ex(attr.pd->context, &attr));
	assert_int_equal(ibv_destroy_cq(attr.cq), EBUSY);
	attr.comp_mask &= ~IBV_SRQ_INIT_ATTR_CQ;
	assert_refused(ibv_create_srq_ex(attr.pd->context, &attr), EINVAL);
}
