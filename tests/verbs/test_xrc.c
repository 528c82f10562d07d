// SPDX-License-Identifier: BSD-2-Clause
/* XRC: domains, target QPs, and SRQs that belong to different processes. */
#include "xrc.h"

#define TIMEOUT_4_MS 10

static struct ibv_xrcd *domain;

/* Rank 0 requests, and its partner responds. */
static struct endpoint *connect_xrc(int domain_file, bool wr_api)
{
	if (!is_peer())
		return connected_endpoint(.type = IBV_QPT_XRC_SEND, .size = MIB, .wr_api = wr_api,
					  .timeout = TIMEOUT_4_MS);
	domain = owned(open_domain(open_context(), domain_file, O_CREAT));
	return connect_endpoint(open_responder(domain));
}

static void aim_at(struct endpoint *ep, const struct address *inbox)
{
	ep->remote.srqn = inbox->srqn;
	ep->remote.addr = inbox->addr;
	ep->remote.rkey = inbox->rkey;
}

TEST(a_domain_is_opened_like_a_file)
{
	struct ibv_context *context = open_context();
	int file = new_domain_file();

	assert_true(device_limits(context).device_cap_flags & IBV_DEVICE_XRC);
	assert_refused(open_domain(context, file, 0), EAGAIN);
	assert_refused(open_domain(context, 9999, O_CREAT), EBADF);

	struct ibv_xrcd *first = owned(open_domain(context, file, O_CREAT | O_EXCL));

	assert_refused(open_domain(context, file, O_CREAT | O_EXCL), EINVAL);
	destroy(owned(open_domain(open_context(), file, 0)));
	destroy(first);
	assert_refused(open_domain(context, file, 0), EAGAIN);
}

TEST(a_domain_and_the_cq_of_an_srq_are_busy)
{
	domain = owned(open_domain(open_context(), -1, O_CREAT));

	struct endpoint *inbox = open_inbox(domain);

	assert_int_equal(ibv_close_xrcd(domain), EBUSY);
	assert_int_equal(ibv_destroy_cq(inbox->cq), EBUSY);
	destroy(inbox->options.srq);
	create_target(domain);
	assert_int_equal(ibv_close_xrcd(domain), EBUSY);
}

static const struct {
	const char *name;
	bool wr_api;
} apis[] = { { "ibv_post_send", false }, { "ibv_wr", true } };

TEST_EACH(every_operation_works, apis, ALSO_ETHERNET | ALSO_WITHOUT_PROCESS_VM)
{
	const size_t part = 200 * KIB;

	start_peer();

	struct endpoint *ep = connect_xrc(-1, row->wr_api);

	if (is_peer()) {
		post_recv(ep, .id = 1, .length = part);
		post_recv(ep, .id = 2);

		struct ibv_wc wc = expect_wc(ep->cq, 1, IBV_WC_SUCCESS);

		assert_int_equal(wc.byte_len, part);
		assert_int_equal(wc.qp_num, ep->local.qpn);
		assert_int_equal(expect_wc(ep->cq, 2, IBV_WC_SUCCESS).imm_data, 5);
		assert_pattern(ep->buf, part, 1);
		assert_pattern(ep->buf + part, 100, 1);
		return;
	}
	fill_pattern(ep->buf, part, 1);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = part);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE_WITH_IMM, .length = 100,
		      .remote_offset = part, .imm = 5);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .offset = part, .length = part);
	assert_pattern(ep->buf + part, part, 1);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = 2 * part,
		      .length = 8);
	assert_pattern(ep->buf + 2 * part, 8, 1);
}

TEST(xrc_qps_have_one_direction)
{
	domain = owned(open_domain(open_context(), -1, O_CREAT));

	struct endpoint *responder = open_responder(domain);
	struct endpoint *requester = open_endpoint(.type = IBV_QPT_XRC_SEND);
	struct ibv_recv_wr wr = { 0 }, *bad;

	connect_locally(requester, responder);
	assert_int_not_equal(try_recv(requester), 0);
	assert_int_not_equal(try_send(responder, IBV_WR_SEND), 0);
	assert_int_not_equal(ibv_post_recv(responder->qp, &wr, &bad), 0);
	post_recv(responder);
	complete_send(requester, IBV_WC_SUCCESS, IBV_WR_SEND);
}

static const struct {
	const char *name;
	enum {
		NO_SUCH_SRQ,
		OTHER_DOMAIN,
		OTHER_PD
	} mistake;
	enum ibv_wc_status status;
} mistakes[] = {
	{ "an SRQ that does not exist", NO_SUCH_SRQ, IBV_WC_REM_INV_REQ_ERR },
	{ "an SRQ of another domain", OTHER_DOMAIN, IBV_WC_REM_INV_REQ_ERR },
	{ "a key from the PD of another SRQ", OTHER_PD, IBV_WC_REM_ACCESS_ERR },
};

TEST_EACH(a_request_stays_within_its_domain_and_pd, mistakes)
{
	struct address other;

	start_peer();

	struct endpoint *ep = connect_xrc(-1, false);

	if (is_peer()) {
		if (row->mistake == OTHER_DOMAIN)
			domain = owned(open_domain(ep->context, -1, O_CREAT));

		struct endpoint *inbox = open_inbox(domain);

		if (row->mistake == NO_SUCH_SRQ)
			destroy(inbox->options.srq);
		tell(inbox->local);
		barrier();
		assert_zero(inbox->buf, 8);
		await_true(state_of(ep->qp) == IBV_QPS_ERR);
		return;
	}
	hear(other);
	if (row->mistake == OTHER_PD)
		other.srqn = ep->remote.srqn;
	aim_at(ep, &other);
	fill_pattern(ep->buf, 8, 1);
	complete_send(ep, row->status, IBV_WR_RDMA_WRITE, .length = 8);
	barrier();
}

enum {
	MESSAGES = 60
};

static void receive_every_other(struct endpoint *ep, uint32_t first)
{
	for (uint32_t i = first; i < MESSAGES; i += 2) {
		post_recv(ep, .id = i, .length = 5000);
		assert_int_equal(expect_wc(ep->cq, i, IBV_WC_SUCCESS).imm_data, i);
		assert_pattern(ep->buf, 5000, 1);
	}
}

TEST(one_connection_reaches_the_srqs_of_several_processes, ALSO_WITHOUT_PROCESS_VM)
{
	int file = new_domain_file();
	struct address inboxes[2];
	struct endpoint *ep;

	start_peers(2);
	if (my_rank() == 2) {
		ep = open_inbox(owned(open_domain(open_context(), file, O_CREAT)));
		tell(ep->local);
	} else {
		ep = connect_xrc(file, false);
	}
	if (is_peer()) {
		receive_every_other(ep, my_rank() - 1);
		return;
	}
	inboxes[0] = ep->remote;
	talk_to(2);
	hear(inboxes[1]);
	fill_pattern(ep->buf, 5000, 1);
	for (uint32_t i = 0; i < MESSAGES; i++) {
		aim_at(ep, &inboxes[i % 2]);
		post_send(ep, IBV_WR_SEND_WITH_IMM, .id = i, .imm = i, .length = 5000);
	}
	for (uint32_t i = 0; i < MESSAGES; i++)
		expect_wc(ep->cq, i, IBV_WC_SUCCESS);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .offset = 5000, .length = 5000);
	assert_pattern(ep->buf + 5000, 5000, 1);
}

static const struct {
	const char *name;
	bool killed;
} creators[] = { { "destroys its handle", false }, { "is killed", true } };

/* Rank 1 creates the target QP, and rank 2 opens it. */
static void hold_target(int file)
{
	uint32_t number;

	domain = owned(open_domain(open_context(), file, O_CREAT));
	hear(number);

	struct ibv_qp *target = owned(open_target(domain, number));
	struct endpoint *inbox = open_inbox(domain);

	assert_int_equal(target->qp_num, number);
	assert_int_equal(state_of(target), IBV_QPS_RTS);
	post_recv(inbox);
	post_recv(inbox);
	tell(inbox->local);
	expect_wc(inbox->cq, 0, IBV_WC_SUCCESS);
	destroy(target);
	assert_refused(open_target(domain, number), EINVAL);
	barrier();
}

TEST_EACH(a_target_qp_lives_while_any_process_holds_it, creators)
{
	int file = new_domain_file();
	struct address inbox;

	start_peers(2);
	if (my_rank() == 2) {
		hold_target(file);
		return;
	}

	struct endpoint *ep = connect_xrc(file, false);

	if (is_peer()) {
		barrier();
		destroy(ep->qp);
		barrier();
		return;
	}
	talk_to(2);
	tell(ep->remote.qpn);
	hear(inbox);
	talk_to(1);
	if (row->killed) {
		kill_peer();
	} else {
		barrier();
		barrier();
	}
	aim_at(ep, &inbox);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
	talk_to(2);
	barrier();
	complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_SEND);
}

TEST(handles_share_the_state_of_their_target_qp)
{
	domain = owned(open_domain(open_context(), -1, O_CREAT));

	struct endpoint *responder = open_responder(domain);
	struct ibv_qp *handle = owned(open_target(domain, responder->local.qpn));

	assert_refused(open_target(domain, responder->local.qpn + 1), EINVAL);
	assert_refused(
		open_target(owned(open_domain(domain->context, -1, O_CREAT)), responder->local.qpn),
		EINVAL);
	bring_up(responder, IBV_QPS_INIT);
	assert_int_equal(state_of(handle), IBV_QPS_INIT);
	set_state(handle, IBV_QPS_ERR);
	assert_int_equal(state_of(responder->qp), IBV_QPS_ERR);
}

TEST(a_request_to_the_srq_of_a_killed_process_fails)
{
	start_peer();

	struct endpoint *ep = connect_xrc(-1, false);

	if (is_peer())
		return;
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
	kill_peer();
	complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE, .length = 8);
}

TEST(a_target_qp_can_be_reset_and_connected_again)
{
	start_peer();

	struct endpoint *ep = connect_xrc(-1, false);

	for (uint32_t round = 0; round < 3; round++) {
		if (is_peer()) {
			post_recv(ep, .id = round);
			expect_wc(ep->cq, round, IBV_WC_SUCCESS);
			set_state(ep->qp, IBV_QPS_ERR);
			barrier();
		} else {
			complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
			barrier();
			complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE);
		}
		barrier();
		set_state(ep->qp, IBV_QPS_RESET);
		connect_endpoint(ep);
	}
}

TEST(only_the_mlx5_model_numbers_a_basic_srq, ALSO_GENERIC)
{
	struct ibv_pd *pd = owned(ibv_alloc_pd(open_context()));
	struct ibv_srq *srq =
		owned(ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr.max_wr = 1 }));
	const bool mlx5 = !strcmp(pd->context->device->name, "mlx5_0");
	uint32_t number = 0;

	assert_int_equal(ibv_get_srq_num(srq, &number), mlx5 ? 0 : EOPNOTSUPP);
	assert_int_equal(number != 0, mlx5);
}
