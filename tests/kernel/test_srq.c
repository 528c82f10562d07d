// SPDX-License-Identifier: BSD-2-Clause
/* ib_create_srq_user() for each type of SRQ, and XRC domains. */
#include <endian.h>
#include <infiniband/tm_types.h>

#include "client.h"

struct parts {
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_xrcd *xrcd;
	struct ib_srq_init_attr attr;
};

static struct parts parts_for(enum ib_srq_type type)
{
	struct parts parts = { .attr = { .attr = { .max_wr = 5, .max_sge = 1 },
					 .srq_type = type } };

	parts.pd = new_pd();
	parts.cq = parts.attr.ext.cq = new_cq();
	parts.xrcd = parts.attr.ext.xrc.xrcd = held(ib_alloc_xrcd_user(the_device(), NULL, NULL));
	if (type == IB_SRQT_TM)
		parts.attr.ext.tag_matching.max_num_tags = 4;
	return parts;
}

static void assert_counts(const struct parts *parts, int pd, int cq, int xrcd)
{
	assert_uses(parts->pd, pd);
	assert_uses(parts->cq, cq);
	assert_uses(parts->xrcd, xrcd);
}

static const struct {
	const char *name;
	enum ib_srq_type type;
	int cq, xrcd;
} types[] = {
	{ "basic", IB_SRQT_BASIC, 0, 0 },
	{ "xrc", IB_SRQT_XRC, 1, 1 },
	{ "tag_matching", IB_SRQT_TM, 1, 0 },
};

TEST_EACH(an_srq_holds_what_its_type_needs, types)
{
	struct parts parts = parts_for(row->type);
	struct ib_srq *srq = held(ib_create_srq(parts.pd, &parts.attr));

	assert_counts(&parts, 1, row->cq, row->xrcd);
	assert_uses(srq, 0);
	assert_int_equal(srq->srq_type, row->type);
	assert_int_equal(ib_dealloc_pd(parts.pd), -EBUSY);
	if (row->cq)
		assert_int_equal(ib_destroy_cq(parts.cq), -EBUSY);
	if (row->xrcd)
		assert_int_equal(ib_dealloc_xrcd_user(parts.xrcd, NULL), -EBUSY);
	destroy(srq);
	assert_counts(&parts, 0, 0, 0);
}

TEST_EACH(a_refusal_returns_every_count, types, ALSO_GENERIC)
{
	struct parts parts = parts_for(row->type);
	const struct ib_device_attr *limits = &the_device()->attrs;
	const struct ib_srq_attr sizes[] = { { 0, 1, 0 },
					     { limits->max_srq_wr + 1, 1, 0 },
					     { 1, limits->max_srq_sge + 1, 0 } };

	/* A ConnectX takes the first. */
	for (size_t i = on_mlx5(); i < ARRAY_SIZE(sizes); i++) {
		parts.attr.attr = sizes[i];
		assert_error(ib_create_srq(parts.pd, &parts.attr), EINVAL);
		assert_counts(&parts, 0, 0, 0);
	}
}

TEST_EACH(exactly_the_granted_receives_fit, types, ALSO_GENERIC)
{
	struct parts parts = parts_for(row->type);
	struct ib_recv_wr wr = { 0 };
	const struct ib_recv_wr *bad = NULL;
	struct ib_srq_attr queried;
	struct ib_srq *srq;

	parts.attr.attr.max_sge = 0;
	srq = held(ib_create_srq(parts.pd, &parts.attr));
	assert_in_range(parts.attr.attr.max_wr, 5, 64);
	assert_int_equal(parts.attr.attr.max_sge, !on_mlx5());
	assert_ok(ib_query_srq(srq, &queried));
	assert_memory_equal(&queried, &parts.attr.attr, sizeof(queried));
	for (u32 i = 0; i < queried.max_wr; i++)
		assert_ok(ib_post_srq_recv(srq, &wr, &bad));
	assert_int_equal(ib_post_srq_recv(srq, &wr, &bad), -ENOMEM);
	assert_ptr_equal(bad, &wr);
}

TEST(what_would_crash_the_kernel_is_refused)
{
	struct parts parts;

	setenv("VERBATIM_EXPLAIN", "1", 1);
	parts = parts_for(IB_SRQT_XRC);
	parts.attr.ext.cq = NULL;
	capture_stderr();
	assert_error(ib_create_srq(parts.pd, &parts.attr), EINVAL);
	assert_contains(captured_stderr(), "ib_create_srq_user: an XRC SRQ needs a CQ");
	parts.attr.srq_type = IB_SRQT_TM;
	assert_error(ib_create_srq(parts.pd, &parts.attr), EINVAL);
	parts.attr.srq_type = 3;
	assert_error(ib_create_srq(parts.pd, &parts.attr), EOPNOTSUPP);
	assert_error(ib_create_srq(parts.pd, NULL), EINVAL);
	assert_error(ib_create_srq(ERR_PTR(-ENOMEM), &parts.attr), EINVAL);
	assert_counts(&parts, 0, 0, 0);
}

TEST(the_uobject_and_the_inode_are_only_stored)
{
	struct parts parts = parts_for(IB_SRQT_XRC);
	void *inaccessible = (char *)owned_pages(page_size()) + page_size();
	struct ib_udata udata = { inaccessible, inaccessible, 64, 64 };
	struct ib_srq *srq;

	parts.attr.ext.xrc.xrcd = NULL;
	srq = held(ib_create_srq_user(parts.pd, &parts.attr, inaccessible, &udata));
	assert_ptr_equal(srq->uobject, inaccessible);
	assert_counts(&parts, 1, 1, 0);
	assert_ptr_equal(held(ib_alloc_xrcd_user(the_device(), inaccessible, &udata))->inode,
			 inaccessible);
}

/* Only a handler that runs with no lock of the device held can do this. */
static void refill(struct ib_event *event, void *log)
{
	if (ib_post_srq_recv(event->element.srq, &(struct ib_recv_wr){ .wr_id = 9 }, NULL) == 0)
		log_event(event, log);
}

TEST(the_limit_event_comes_once_and_may_post)
{
	static struct event_log log;
	struct parts parts = parts_for(IB_SRQT_BASIC);
	struct ib_srq_attr limit = { .srq_limit = 2 };
	struct endpoint *ep;
	struct ib_srq *srq;

	parts.attr.event_handler = refill;
	parts.attr.srq_context = &log;
	srq = held(ib_create_srq(parts.pd, &parts.attr));
	ep = verbs_partner(new_qp(parts.pd, parts.cq, .srq = srq));
	assert_int_equal(ib_destroy_srq(srq), -EBUSY);
	for (int i = 0; i < 2; i++)
		assert_ok(ib_post_srq_recv(srq, &(struct ib_recv_wr){ .wr_id = 9 }, NULL));
	assert_ok(ib_modify_srq(srq, &limit, IB_SRQ_LIMIT));
	for (int i = 0; i < 3; i++) {
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
		expect_completion(parts.cq, 9, IB_WC_SUCCESS);
	}
	await_true(logged(&log, IB_EVENT_SRQ_LIMIT_REACHED) == 1);
	assert_ptr_equal(log.element, srq);
	assert_ok(ib_query_srq(srq, &limit));
	assert_int_equal(limit.srq_limit, 0);
}

TEST(an_xrc_srq_receives_through_a_target)
{
	struct parts parts = parts_for(IB_SRQT_XRC);
	struct ib_srq *srq = held(ib_create_srq(parts.pd, &parts.attr));
	struct ib_cq *send_cq = new_cq();
	struct ib_qp *initiator = new_qp(parts.pd, send_cq, .qp_type = IB_QPT_XRC_INI);
	struct ib_qp *target =
		new_qp(parts.pd, NULL, .qp_type = IB_QPT_XRC_TGT, .xrcd = parts.xrcd);
	struct ib_qp_open_attr open = { .qp_num = target->qp_num, .qp_type = IB_QPT_XRC_TGT };
	struct ib_qp *again = ib_open_qp(parts.xrcd, &open);
	char sent[] = "over XRC", received[16] = "";
	struct ib_sge sge = dma_sge(parts.pd, sent, sizeof(sent));
	const struct ib_send_wr wr = { .sg_list = &sge,
				       .num_sge = 1,
				       .opcode = IB_WR_SEND,
				       .remote_srqn = srq->ext.xrc.srq_num };

	assert_null(target->pd);
	assert_int_equal(PTR_ERR_OR_ZERO(again), 0);
	connect_qps(initiator, target);
	destroy(target);
	assert_ok(try_srq_recv_bytes(srq, 7, received, sizeof(received)));
	assert_ok(ib_post_send(initiator, &wr, NULL));
	expect_completion(send_cq, 0, IB_WC_SUCCESS);
	assert_int_equal(expect_completion(parts.cq, 7, IB_WC_SUCCESS).byte_len, sizeof(sent));
	assert_string_equal(received, sent);
	assert_int_equal(ib_close_qp(initiator), -EINVAL);
	assert_ok(ib_close_qp(again));
	assert_error(ib_open_qp(parts.xrcd, &open), EINVAL);
	assert_uses(parts.xrcd, 1);
}

TEST(a_tag_matching_srq_matches_tags)
{
	struct parts parts = parts_for(IB_SRQT_TM);
	struct ib_srq *srq = held(ib_create_srq(parts.pd, &parts.attr));
	struct endpoint *ep = verbs_partner(new_qp(parts.pd, parts.cq, .srq = srq));
	char *buffers = owned_pages(256);
	struct ib_sge sge = dma_sge(parts.pd, buffers, 100);
	struct ib_ops_wr add = { .wr_id = 1,
				 .opcode = IB_WR_TAG_ADD,
				 .flags = IB_OPS_SIGNALED,
				 .recv = { .wr_id = 2, .sg_list = &sge, .num_sge = 1 },
				 .tag = 0x4200,
				 .mask = 0xff00 };
	struct ibv_tmh *header = (void *)ep->buf;
	struct ib_wc wc;

	assert_ok(try_srq_recv_bytes(srq, 3, buffers + 128, 128));
	assert_ok(ib_post_srq_ops(srq, &add, NULL));
	assert_int_equal(expect_completion(parts.cq, 1, IB_WC_SUCCESS).opcode, IB_WC_TM_ADD);
	*header = (struct ibv_tmh){ .opcode = IBV_TMH_EAGER, .tag = htobe64(0x4217) };
	fill_pattern(header + 1, 100, 1);

	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = sizeof(*header) + 100);
	wc = expect_completion(parts.cq, 2, IB_WC_SUCCESS);
	assert_int_equal(wc.wc_flags, IB_WC_TM_MATCH | IB_WC_TM_DATA_VALID);
	assert_int_equal(wc.tm.tag, 0x4217);
	assert_pattern(buffers, 100, 1);

	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = sizeof(*header) + 100);
	assert_false(expect_completion(parts.cq, 3, IB_WC_SUCCESS).wc_flags & IB_WC_TM_MATCH);
	assert_pattern(buffers + 128 + sizeof(*header), 100, 1);
}
