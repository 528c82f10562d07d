// SPDX-License-Identifier: BSD-2-Clause
/* Destroying objects: what is in use stays, events are waited for, and nothing is left behind. */
#include "support/harness.h"

#include <pthread.h>
#include <stdatomic.h>

static struct ibv_srq *create_srq(struct ibv_pd *pd)
{
	return ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 4, 1, 0 } });
}

TEST(what_a_qp_uses_is_busy_and_goes_on_working)
{
	struct ibv_pd *pd = owned(ibv_alloc_pd(open_context()));
	struct ibv_srq *srq = owned(create_srq(pd));
	struct ibv_cq *recv_cq = owned(ibv_create_cq(pd->context, 4, NULL, NULL, 0));
	struct endpoint *ep =
		open_endpoint(.pd = pd, .srq = srq, .recv_cq = recv_cq, .channel = true);

	assert_int_equal(ibv_destroy_cq(ep->cq), EBUSY);
	assert_int_equal(ibv_destroy_cq(recv_cq), EBUSY);
	assert_int_equal(ibv_destroy_srq(srq), EBUSY);
	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	assert_int_equal(ibv_destroy_comp_channel(ep->channel), EBUSY);

	connect_locally(ep, ep);
	post_recv(ep, .length = 8);
	assert_ok(ibv_req_notify_cq(ep->cq, 0));
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .offset = 8, .length = 8);
	expect_cq_event(ep->cq);
	expect_wc(recv_cq, 0, IBV_WC_SUCCESS);
}

static const struct {
	const char *name;
	enum pd_user {
		REGION,
		WINDOW,
		ADDRESS,
		SRQ,
		QP
	} user;
} pd_users[] = {
	{ "MR", REGION }, { "MW", WINDOW }, { "AH", ADDRESS }, { "SRQ", SRQ }, { "QP", QP }
};

static void *use_pd(struct ibv_pd *pd, enum pd_user user)
{
	struct ibv_cq *cq = owned(ibv_create_cq(pd->context, 1, NULL, NULL, 0));
	struct ibv_qp_init_attr qp = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_ah_attr path = { .dlid = 1, .port_num = PORT };

	switch (user) {
	case REGION:
		return owned(ibv_reg_mr(pd, owned_pages(1), 1, 0));
	case WINDOW:
		return owned(ibv_alloc_mw(pd, IBV_MW_TYPE_1));
	case ADDRESS:
		return owned(ibv_create_ah(pd, &path));
	case SRQ:
		return owned(create_srq(pd));
	default:
		return owned(ibv_create_qp(pd, &qp));
	}
}

TEST_EACH(a_pd_is_busy_until_its_last_user_goes, pd_users)
{
	struct ibv_pd *pd = owned(ibv_alloc_pd(open_context()));
	void *first = use_pd(pd, row->user), *second = use_pd(pd, row->user);

	destroy(first);
	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	destroy(second);
	destroy(pd);
}

struct destroyer {
	destructor_fn destructor;
	void *object;
	pthread_t thread;
	atomic_bool returned;
};

static void *run_destroyer(void *argument)
{
	struct destroyer *destroyer = argument;

	assert_ok(destroyer->destructor(destroyer->object));
	destroyer->returned = true;
	return NULL;
}

static void assert_destroy_blocks(struct destroyer *destroyer)
{
	disown(destroyer->object);
	assert_ok(pthread_create(&destroyer->thread, NULL, run_destroyer, destroyer));
	sleep_ms(QUIET_MS);
	assert_false(destroyer->returned);
}

static void assert_destroy_returns(struct destroyer *destroyer)
{
	await_true(destroyer->returned);
	assert_ok(pthread_join(destroyer->thread, NULL));
}

TEST(destroying_a_cq_waits_for_its_completion_events)
{
	struct endpoint *ep = open_endpoint(.channel = true);
	struct destroyer destroyer = { destruct_ibv_cq, .object = ep->cq };
	struct ibv_cq *cq;
	void *cq_context;

	bring_up(ep, IBV_QPS_INIT);
	set_state(ep->qp, IBV_QPS_ERR);
	for (int i = 0; i < 3; i++) {
		assert_ok(ibv_req_notify_cq(ep->cq, 0));
		post_recv(ep);
		assert_ok(ibv_get_cq_event(ep->channel, &cq, &cq_context));
		next_wc(cq);
	}
	destroy(ep->qp);
	ibv_ack_cq_events(cq, 1);
	assert_destroy_blocks(&destroyer);
	ibv_ack_cq_events(cq, 2);
	assert_destroy_returns(&destroyer);
}

static const struct {
	const char *name;
	enum ibv_event_type type;
	destructor_fn destructor;
} events[] = {
	{ "QP", IBV_EVENT_QP_LAST_WQE_REACHED, destruct_ibv_qp },
	{ "SRQ", IBV_EVENT_SRQ_LIMIT_REACHED, destruct_ibv_srq },
	{ "CQ", IBV_EVENT_CQ_ERR, destruct_ibv_cq },
};

/* Makes the event wait on the context, and leaves its object free to be destroyed. */
static void *raise_event(struct ibv_context *context, enum ibv_event_type type)
{
	struct ibv_srq *srq = owned(create_srq(owned(ibv_alloc_pd(context))));
	struct endpoint *ep = open_endpoint(.pd = srq->pd, .srq = srq, .cqe = 1);

	connect_locally(ep, ep);
	if (type == IBV_EVENT_QP_LAST_WQE_REACHED) {
		set_state(ep->qp, IBV_QPS_ERR);
		return ep->qp;
	}
	if (type == IBV_EVENT_SRQ_LIMIT_REACHED)
		assert_ok(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = 1 },
					 IBV_SRQ_LIMIT));
	post_recv(ep);
	post_send(ep, IBV_WR_SEND, .unsignaled = type != IBV_EVENT_CQ_ERR);
	assert_true(is_readable(context->async_fd, DEADLINE_MS));
	destroy(ep->qp);
	return type == IBV_EVENT_CQ_ERR ? (void *)ep->cq : srq;
}

TEST_EACH(destroying_waits_for_an_event_that_was_read, events)
{
	struct ibv_context *context = open_context();
	struct destroyer destroyer = { row->destructor, .object = raise_event(context, row->type) };
	struct ibv_async_event event = next_event(context);

	assert_int_equal(event.event_type, row->type);
	assert_destroy_blocks(&destroyer);
	ibv_ack_async_event(&event);
	assert_destroy_returns(&destroyer);
}

TEST_EACH(an_unread_event_goes_with_its_object, events)
{
	struct ibv_context *context = open_context();
	struct ibv_async_event event;

	destroy(raise_event(context, row->type));
	expect_no_event(context);
	set_nonblocking(context->async_fd);
	assert_int_equal(ibv_get_async_event(context, &event), -1);
	assert_int_equal(errno, EAGAIN);
}

TEST(an_event_goes_only_to_the_context_of_its_object)
{
	struct ibv_context *context = open_context(), *other = open_context();
	void *qp = raise_event(context, IBV_EVENT_QP_LAST_WQE_REACHED);

	expect_no_event(other);
	expect_event(context, IBV_EVENT_QP_LAST_WQE_REACHED, qp);
}

static void use_everything(struct endpoint *ep)
{
	assert_ok(ibv_req_notify_cq(ep->cq, 0));
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8, .remote_offset = 8);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = 16, .length = 8,
		      .remote_offset = 24);
	barrier();
}

TEST(closing_leaves_no_descriptor_thread_or_mapping)
{
	start_peer();

	/* TSan starts a thread of its own along with the first one. */
	size_t threads = count_threads() + THREAD_SANITIZED;
	size_t descriptors = count_descriptors(), mappings = count_shared_mappings();

	for (int round = 0; round < 5; round++) {
		use_everything(connected_endpoint(.channel = true));
		destroy_all_owned();
		assert_int_equal(count_descriptors(), descriptors);
		assert_int_equal(count_shared_mappings(), mappings);
		await_true(count_threads() <= threads);
	}
}

TEST(peers_that_have_left_cost_nothing)
{
	enum {
		PEERS = 6
	};

	start_peers(PEERS);
	if (is_peer()) {
		use_everything(connected_endpoint());
		if (my_rank() % 2)
			destroy_all_owned();
		_exit(0);
	}

	struct endpoint *first = open_endpoint();
	size_t descriptors = count_descriptors(), mappings = count_shared_mappings();

	for (int rank = 1; rank <= PEERS; rank++) {
		talk_to(rank);

		struct endpoint *ep = connected_endpoint(.pd = first->pd);

		use_everything(ep);
		await_peer_exit();
		destroy(ep->qp);
	}
	await_true(count_descriptors() <= descriptors && count_shared_mappings() <= mappings);
}

TEST(closing_a_context_ends_the_objects_left_in_it, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair(.timeout = 10, .retry_cnt = 1);

	if (!is_peer()) {
		barrier();
		fill_pattern(ep->buf, 8, 1);
		complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE, .length = 8);
		barrier();
		return;
	}
	open_context();
	disown(ep->qp);
	disown(ep->cq);
	disown(ep->mr);
	disown(ep->pd);
	destroy(ep->context);
	barrier();
	barrier();
	assert_zero(ep->buf, 8);
}
