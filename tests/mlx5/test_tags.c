// SPDX-License-Identifier: BSD-2-Clause
/* Tag matching with what is the card's own: DC targets, and a send ring that has been taken. */
#include "dc.h"
#include "rings.h"
#include "verbs/tags.h"

static void add_tag(struct endpoint *ep, uint64_t tag)
{
	struct ibv_sge sge = sge_at(ep, 0, KIB);

	assert_ok(post_op(ep->options.srq,
			  &(struct ibv_ops_wr){ .opcode = IBV_WR_TAG_ADD,
						.tm.add = { tag, &sge, 1, tag, UINT64_MAX } }));
}

TEST(a_dct_matches_tags_and_leaves_a_rendezvous_to_the_program)
{
	struct ibv_srq *srq = open_tag_srq();
	struct endpoint *target = tag_endpoint(srq), *ep = open_endpoint();
	const struct dci dci = add_dci(ep, 0, 0);

	add_dct(target);
	add_tag(target, 1);
	add_tag(target, 2);
	post_dc(&dci, 0, .to = target->local, .length = write_eager(ep, 2, 100, 5));
	assert_int_equal(expect_tag_wc(2, IBV_WC_SUCCESS, MATCHED).byte_len, 100);
	assert_pattern(target->buf, 100, 5);
	expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	post_dc(&dci, 0, .to = target->local, .length = write_rendezvous(ep, 1, 100, 5));
	expect_tag_wc(1, IBV_WC_TM_RNDV_INCOMPLETE, MATCHED);
	assert_memory_equal(target->buf, ep->buf, sizeof(struct rendezvous));
}

TEST(wqes_keep_their_counters_between_rendezvous)
{
	struct ibv_srq *srq = open_tag_srq();
	struct endpoint *ep = tag_endpoint(srq, .depth = 2), *sender = open_endpoint();
	struct direct d;

	connect_locally(ep, sender);
	d = take_endpoint(ep);
	for (uint32_t i = 0; i < 40; i++) {
		struct wqe write = wqe_of(MLX5_OPCODE_RDMA_WRITE, 0);

		add_tag(ep, 1);
		send_rendezvous(sender, 1, KIB, i);
		expect_tag_wc(1, IBV_WC_SUCCESS, IBV_WC_TM_MATCH);
		expect_tag_wc(1, IBV_WC_SUCCESS, IBV_WC_TM_DATA_VALID);
		/* Data of both kinds, which a request of verbs has no room for. */
		add_remote(&write, ep->remote.addr + 8 * KIB, ep->remote.rkey);
		add_inline(&write, ep->buf, 100);
		add_pointer(&write, sge_at(ep, 100, KIB - 100));
		assert_int_equal(be32toh(expect_cqe(&d.cq, MLX5_CQE_REQ, ring_send(&d.qp, write))
						 .good.sop_drop_qpn) >>
					 24,
				 MLX5_OPCODE_RDMA_WRITE);
		assert_pattern(sender->buf + 8 * KIB, KIB, i);
	}
}
