// SPDX-License-Identifier: BSD-2-Clause
/* Work queues, indirection tables and flows. */
#include "client.h"
#include "verbs/raw_frames.h"

__attribute__((constructor)) static void use_ethernet(void)
{
	setenv("VERBATIM_LINK_LAYER", "ethernet", 1);
}

static struct ib_wq *new_wq(struct ib_pd *pd, struct ib_cq *cq)
{
	struct ib_wq_init_attr attr = { .max_wr = 3, .max_sge = 1, .cq = cq };
	struct ib_wq *wq = held(ib_create_wq(pd, &attr));

	assert_true(attr.max_wr >= 3 && attr.max_sge >= 1);
	return wq;
}

static int set_wq_state(struct ib_wq *wq, enum ib_wq_state state)
{
	return ib_modify_wq(wq, &(struct ib_wq_attr){ .wq_state = state }, IB_WQ_STATE);
}

static void post_frame_buffer(struct ib_wq *wq, u64 id, struct frame *buffer)
{
	struct ib_sge sge = dma_sge(wq->pd, buffer, sizeof(*buffer));
	const struct ib_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	assert_ok(ib_post_wq_recv(wq, &wr, NULL));
}

TEST(a_work_queue_holds_its_pd_and_its_cq)
{
	struct ib_pd *pd = new_pd();
	struct ib_cq *cq = new_cq();
	struct ib_wq *wq = new_wq(pd, cq);
	struct ib_rwq_ind_table_init_attr attr = { 1, (struct ib_wq *[]){ wq, wq } };
	struct ib_rwq_ind_table *table = held(ib_create_rwq_ind_table(the_device(), &attr));

	assert_error(ib_create_wq(pd, &(struct ib_wq_init_attr){ .max_wr = 1 }), EINVAL);
	assert_error(ib_create_wq(pd, &(struct ib_wq_init_attr){ .max_wr = 1 << 30, .cq = cq }),
		     EINVAL);
	assert_uses(pd, 1);
	assert_uses(cq, 1);
	assert_uses(wq, 2);
	assert_int_equal(ib_destroy_wq_user(wq, NULL), -EBUSY);
	destroy(table);
	destroy(wq);
	assert_uses(pd, 0);
	assert_uses(cq, 0);
}

TEST(there_are_as_many_tables_as_stated_and_no_more)
{
	const u32 limit = the_device()->attrs.rss_caps.max_rwq_indirection_tables;
	struct ib_rwq_ind_table **tables = owned_pages(limit * sizeof(void *));
	struct ib_pd *pd = new_pd();
	struct ib_wq *wq = new_wq(pd, new_cq());
	struct ib_rwq_ind_table_init_attr attr = { 0, &wq };

	for (u32 i = 0; i < limit; i++)
		assert_false(IS_ERR(tables[i] = ib_create_rwq_ind_table(the_device(), &attr)));
	assert_error(ib_create_rwq_ind_table(the_device(), &attr), ENOMEM);
	assert_uses(wq, limit);
	for (u32 i = 0; i < limit; i++)
		assert_ok(ib_destroy_rwq_ind_table(tables[i]));
	held(ib_create_rwq_ind_table(the_device(), &attr));
}

TEST(a_failed_work_queue_flushes)
{
	struct ib_cq *cq = new_cq();
	struct ib_wq *wq = new_wq(new_pd(), cq);
	struct frame buffer;

	assert_int_equal(set_wq_state(wq, IB_WQS_ERR), -EINVAL);
	assert_ok(set_wq_state(wq, IB_WQS_RDY));
	post_frame_buffer(wq, 1, &buffer);
	assert_ok(set_wq_state(wq, IB_WQS_ERR));
	assert_null(expect_completion(cq, 1, IB_WC_WR_FLUSH_ERR).qp);
	assert_int_equal(set_wq_state(wq, IB_WQS_RDY), -EINVAL);
	assert_ok(set_wq_state(wq, IB_WQS_RESET));
}

static struct ib_flow *steer_to(struct ib_qp *qp)
{
	struct ib_flow_attr *attr = owned_pages(sizeof(*attr) + 2 * sizeof(attr->flows[0]));

	*attr = (struct ib_flow_attr){ .num_of_specs = 2, .port = PORT };
	attr->flows[0].ipv4 = (struct ib_flow_spec_ipv4){ IB_FLOW_SPEC_IPV4, sizeof(attr->flows[0]),
							  .mask.tos = 0xff };
	attr->flows[1].tcp_udp =
		(struct ib_flow_spec_tcp_udp){ IB_FLOW_SPEC_UDP, sizeof(attr->flows[1]),
					       .val.dst_port = htons(DESTINATION_PORT),
					       .mask.dst_port = 0xffff };
	return held(ib_create_flow(qp, attr));
}

TEST(a_frame_reaches_the_work_queue_of_its_hash)
{
	struct ib_qp_init_attr attr = { .qp_type = IB_QPT_RAW_PACKET,
					.rx_hash = { IB_RX_HASH_SRC_IPV4 | IB_RX_HASH_DST_IPV4,
						     RSS_KEY } };
	struct frame frames[] = { udp_frame(1), udp_frame(DESTINATION_PORT) }, buffers[4];
	struct ib_cq *send_cq, *recv_cq;
	struct ib_qp *sender, *spreader;
	struct ib_wq *queues[4];
	struct ib_pd *pd;

	pd = new_pd();
	send_cq = new_cq();
	recv_cq = new_cq();
	for (int i = 0; i < 4; i++) {
		queues[i] = new_wq(pd, recv_cq);
		assert_ok(set_wq_state(queues[i], IB_WQS_RDY));
		post_frame_buffer(queues[i], i, &buffers[i]);
	}
	attr.rwq_ind_tbl = held(ib_create_rwq_ind_table(
		the_device(), &(struct ib_rwq_ind_table_init_attr){ 2, queues }));
	spreader = held(ib_create_qp(pd, &attr));
	steer_to(spreader);
	assert_int_equal(ib_destroy_qp(spreader), -EBUSY);
	assert_int_equal(ib_destroy_rwq_ind_table(attr.rwq_ind_tbl), -EBUSY);

	sender = new_qp(pd, send_cq, .qp_type = IB_QPT_RAW_PACKET);
	connect_qp(sender, 0);
	for (int i = 0; i < 2; i++)
		assert_ok(try_send_bytes(sender, i, &frames[i], sizeof(frames[i])));
	assert_int_equal(expect_completion(recv_cq, HASH_OF_ADDRESSES % 4, IB_WC_SUCCESS).byte_len,
			 sizeof(struct frame));
	assert_memory_equal(&buffers[HASH_OF_ADDRESSES % 4], &frames[1], sizeof(struct frame));
}
