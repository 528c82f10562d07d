// SPDX-License-Identifier: BSD-2-Clause
/* Stores to a UAR: what they start, and that none is lost among the many queues that share one. */
#include "rings.h"

enum {
	SHARERS = 200,
	MAX_OTHERS = 100 * SHARERS
};

static struct endpoint *ep;

static struct ibv_qp *small_qp(struct ibv_cq *cq)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC, .send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1 }
	};

	return owned(ibv_create_qp(ep->pd, &attr));
}

static void loop(struct ibv_qp *qp)
{
	struct endpoint copy = *ep;

	copy.qp = qp;
	copy.local.qpn = qp->qp_num;
	connect_locally(&copy, &copy);
}

static struct wqe sealed_nop(const struct ring_qp *qp)
{
	struct wqe wqe = wqe_of(MLX5_OPCODE_NOP, 0);

	seal(qp, &wqe);
	return wqe;
}

static void record_nop(struct ring_qp *qp)
{
	const struct wqe wqe = sealed_nop(qp);

	record_sealed(qp, &wqe);
}

static void ring_nop(struct ring_qp *qp)
{
	ring_send(qp, wqe_of(MLX5_OPCODE_NOP, 0));
}

TEST(a_record_alone_starts_nothing)
{
	struct direct d;

	ep = open_endpoint();
	connect_locally(ep, ep);
	d = take_endpoint(ep);
	for (uint16_t counter = 0; counter < 4; counter += 2) {
		sleep_ms(QUIET_MS);
		record_nop(&d.qp);
		expect_no_cqe(&d.cq);
		ring_nop(&d.qp);
		expect_cqe(&d.cq, MLX5_CQE_REQ, counter);
		expect_cqe(&d.cq, MLX5_CQE_REQ, counter + 1);
	}
}

TEST(the_same_value_rings_again)
{
	struct direct d;
	struct wqe first;

	ep = open_endpoint();
	connect_locally(ep, ep);
	d = take_endpoint(ep);
	first = sealed_nop(&d.qp);
	for (uint16_t counter = 0; counter < 3; counter++) {
		record_nop(&d.qp);
		memcpy(d.qp.dv.bf.reg, first.bytes, sizeof(uint64_t));
		expect_cqe(&d.cq, MLX5_CQE_REQ, counter);
	}
}

TEST(one_doorbell_serves_a_ring_that_is_longer_than_the_qps_depth)
{
	struct direct d;

	ep = open_endpoint(.depth = 4, .cqe = 64);
	connect_locally(ep, ep);
	d = take_endpoint(ep);
	assert_true(d.qp.dv.sq.wqe_cnt >= 16);
	for (int i = 1; i < 16; i++)
		record_nop(&d.qp);
	ring_nop(&d.qp);
	for (uint16_t counter = 0; counter < 16; counter++)
		expect_cqe(&d.cq, MLX5_CQE_REQ, counter);
}

/* Leaving a store out stands for its being overwritten before the device has looked. */
TEST(a_store_starts_every_qp_whose_doorbell_it_has_hidden)
{
	struct random random = random_stream(0);
	struct ibv_qp *qps[SHARERS];
	struct ring_qp rings[SHARERS];

	ep = open_endpoint(.cqe = SHARERS);
	for (int count = 0, tries = 0; count < SHARERS; tries++) {
		assert_true(tries < MAX_OTHERS);
		qps[count] = small_qp(ep->cq);
		rings[count] = take_qp(qps[count]);
		if (rings[count].dv.bf.reg == rings[0].dv.bf.reg)
			loop(qps[count++]);
	}
	for (uint32_t count = SHARERS; count > 1; count--) {
		const uint32_t gone = random_between(&random, 0, count - 1);
		const uint32_t odds = random_between(&random, 1, count);
		int posted = 1;

		for (uint32_t i = 0; i < count; i++) {
			if (i != gone && !random_between(&random, 0, odds)) {
				record_nop(&rings[i]);
				posted++;
			}
		}
		ring_nop(&rings[gone]);
		/* It goes while the others may still be sought. */
		for (; posted; posted--)
			if (expect_wc(ep->cq, 0, IBV_WC_SUCCESS).qp_num == rings[gone].qpn)
				destroy(qps[gone]);
		qps[gone] = qps[count - 1];
		rings[gone] = rings[count - 1];
	}
	expect_no_wc(ep->cq);
}

TEST(a_store_arms_a_cq_whose_doorbell_it_has_hidden)
{
	struct direct d;
	struct ring_cq other;

	ep = open_endpoint(.channel = true);
	connect_locally(ep, ep);
	d = take_endpoint(ep);
	for (int tries = 0; !tries || other.dv.cq_uar != d.cq.dv.cq_uar; tries++) {
		assert_true(tries < MAX_OTHERS);
		other = take_cq(owned(ibv_create_cq(ep->context, 1, NULL, NULL, 0)));
	}
	ring_nop(&d.qp);
	await_true(has_cqe(&d.cq));
	write_record(&d.cq.dv.dbrec[1], 0);
	expect_no_cq_event(ep->cq);
	ring_arm(&other, false);
	expect_cq_event(ep->cq);
}

TEST(a_failed_qp_flushes_what_its_record_shows_among_many)
{
	struct ring_qp rings[SHARERS];

	ep = open_endpoint();
	for (int i = 0; i < SHARERS; i++) {
		struct ibv_qp *qp = small_qp(ep->cq);

		loop(qp);
		/* Before and after its rings are taken. */
		if (i % 2)
			set_state(qp, IBV_QPS_ERR);
		rings[i] = take_qp(qp);
		set_state(qp, IBV_QPS_ERR);
	}
	for (int i = 0; i < SHARERS; i += 7) {
		ring_recv(&rings[i], sge_at(ep, 0, 8));
		assert_int_equal(expect_wc(ep->cq, 0, IBV_WC_WR_FLUSH_ERR).qp_num, rings[i].qpn);
	}
}
