// SPDX-License-Identifier: BSD-2-Clause
/* DC initiators and targets: addresses, keys and streams. */
#include "dc.h"
#include "devx.h"

TEST(one_initiator_reaches_targets_in_two_processes, ALSO_ETHERNET)
{
	struct address targets[2];
	struct dci dci;

	start_peers(2);
	if (is_peer()) {
		struct endpoint *ep = open_dct(4 * KIB);

		tell(ep->local);
		for (uint64_t i = 0; i < 10; i++) {
			post_recv(ep, .id = i, .length = 100);
			assert_int_equal(expect_wc(ep->cq, i, IBV_WC_SUCCESS).qp_num,
					 ep->qp->qp_num);
			assert_pattern(ep->buf, 100, 4);
		}
		return;
	}
	dci = add_dci(open_endpoint(), 0, 0);
	fill_pattern(dci.ep->buf, 100, 4);
	for (int rank = 1; rank <= 2; rank++) {
		talk_to(rank);
		hear(targets[rank - 1]);
	}
	for (uint64_t i = 0; i < 20; i++)
		post_dc(&dci, i, .to = targets[i % 2]);
	for (uint64_t i = 0; i < 20; i++)
		expect_wc(dci.ep->cq, i, IBV_WC_SUCCESS);
}

TEST(a_wrong_key_changes_nothing_and_the_target_lives_on)
{
	struct endpoint *target = open_dct(4 * KIB);
	struct dci bad = add_dci(open_endpoint(), 0, 0), good = add_dci(open_endpoint(), 0, 0);

	fill_pattern(bad.ep->buf, 100, 1);
	post_dc(&bad, 1, .to = target->local, .writes = true, .key_change = 1);
	assert_int_not_equal(next_wc(bad.ep->cq).status, IBV_WC_SUCCESS);
	assert_int_equal(state_of(bad.ep->qp), IBV_QPS_ERR);
	assert_zero(target->buf, 100);
	post_dc(&good, 2, .to = target->local, .writes = true);
	expect_wc(good.ep->cq, 2, IBV_WC_SUCCESS);
}

static const struct {
	const char *name;
	uint32_t lkey_change, rkey_change;
	enum ibv_wc_status status;
} errors[] = {
	{ "local", 1, 0, IBV_WC_LOC_PROT_ERR },
	{ "remote", 0, 1, IBV_WC_REM_ACCESS_ERR },
};

TEST_EACH(an_error_stops_only_its_stream, errors)
{
	struct address to = open_dct(4 * KIB)->local, bad = to;
	struct dci dci = add_dci(open_endpoint(), 2, 1);
	struct ibv_cq *cq = dci.ep->cq;

	bad.rkey ^= row->rkey_change;
	post_dc(&dci, 1, .to = bad, .writes = true, .stream = 1, .lkey_change = row->lkey_change);
	post_dc(&dci, 2, .to = to, .writes = true, .stream = 1);
	post_dc(&dci, 3, .to = to, .writes = true, .stream = 2);
	expect_wc(cq, 1, row->status);
	expect_wc(cq, 2, IBV_WC_WR_FLUSH_ERR);
	expect_wc(cq, 3, IBV_WC_SUCCESS);

	assert_int_equal(mlx5dv_dci_stream_id_reset(dci.ep->qp, 2), EINVAL);
	assert_ok(mlx5dv_dci_stream_id_reset(dci.ep->qp, 1));
	post_dc(&dci, 4, .to = to, .writes = true, .stream = 1);
	expect_wc(cq, 4, IBV_WC_SUCCESS);

	for (uint16_t stream = 0; stream < 2; stream++) {
		assert_int_equal(state_of(dci.ep->qp), IBV_QPS_RTS);
		post_dc(&dci, 5, .to = bad, .writes = true, .stream = stream,
			.lkey_change = row->lkey_change);
		expect_wc(cq, 5, row->status);
	}
	assert_int_equal(state_of(dci.ep->qp), IBV_QPS_ERR);
}

TEST(devx_builds_both_ends, ALSO_ETHERNET)
{
	struct endpoint *ep = open_endpoint();
	struct kit kit = kit_for(ep->context);
	struct devx_cq cq = make_cq(&kit, cq_command(&kit, 3));
	struct mailbox rmp = rmp_command(&kit, pdn_of(ep->pd)), made;
	struct mailbox command = qp_command(&kit, pdn_of(ep->pd), cq.ring.dv.cqn);
	struct wqe wqe = wqe_of(MLX5_OPCODE_RDMA_WRITE, 0);
	struct mlx5dv_devx_obj *dct;
	struct ibv_ah_attr path;
	struct devx_qp dci;

	must_create(ep->context, &rmp);
	made = dct_command(pdn_of(ep->pd), cq.ring.dv.cqn, number_in(&rmp), DC_KEY);
	dct = must_create(ep->context, &made);
	set(command.in + QPC_AT, qpc_st, 5);
	set(command.in + QPC_AT, qpc_rq_type, 3);
	dci = make_qp(&kit, command);
	connect_devx(&dci, &ep->local);

	ep->remote = ep->local;
	path = path_to_remote(ep);
	add_address(&wqe, owned(ibv_create_ah(ep->pd, &path)), number_in(&made), DC_KEY);
	add_remote(&wqe, ep->local.addr, ep->local.rkey);
	add_inline(&wqe, "dynamic", 8);
	expect_cqe(&cq.ring, MLX5_CQE_REQ, ring_send(&dci.ring, wqe));
	assert_string_equal((char *)ep->buf, "dynamic");
	assert_int_equal(get(query(dct, QUERY_DCT, number_in(&made)).out + DCTC_AT, dctc_state), 0);
}
