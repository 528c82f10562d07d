// SPDX-License-Identifier: BSD-2-Clause
/* Random resizes, checked against a model, while another process sends and threads poll. */
#include "support/harness.h"

#include <pthread.h>
#include <stdatomic.h>

static const struct {
	const char *name;
	uint64_t stream;
} seeds[] = { { "1", 1 }, { "2", 2 }, { "3", 3 } };

static int rounded_size(int asked)
{
	int size = 1;

	while (size < asked)
		size = 2 * size + 1;
	return size;
}

/* The peer keeps its send queue full of numbered messages, which wait there for receives. */
static void send_numbers(struct endpoint *ep, uint32_t count)
{
	for (uint32_t sent = 0, completed = 0; completed < count; completed++) {
		for (; sent < count && sent - completed < ep->cap.max_send_wr; sent++)
			post_send(ep, IBV_WR_SEND_WITH_IMM, .id = sent, .imm = sent);
		expect_wc(ep->cq, completed, IBV_WC_SUCCESS);
	}
}

static void check_number(const struct ibv_wc *wc, uint32_t number)
{
	assert_int_equal(wc->status, IBV_WC_SUCCESS);
	assert_int_equal(wc->wr_id, number);
	assert_int_equal(wc->imm_data, number);
}

/* Counts of receives. Those between `arrived` and `posted` may or may not have completed. */
struct model {
	struct endpoint *ep;
	struct random random;
	uint32_t polled, arrived, posted;
	int size;
};

static void post_some(struct model *model, uint32_t total)
{
	uint32_t count = random_between(&model->random, 1, 40);

	for (; count && model->posted < total; count--) {
		if ((int)(model->posted - model->polled) >= model->size ||
		    try_recv(model->ep, .id = model->posted))
			return;
		model->posted++;
	}
}

static void poll_some(struct model *model)
{
	struct ibv_wc wc[32];
	int wanted = random_between(&model->random, 1, ARRAY_SIZE(wc));
	int count = ibv_poll_cq(model->ep->cq, wanted, wc);

	assert_in_range(count, 0, wanted);
	for (int i = 0; i < count; i++)
		check_number(&wc[i], model->polled++);
	if (count < wanted)
		assert_true(model->polled >= model->arrived);
	if (model->arrived < model->polled)
		model->arrived = model->polled;
}

/* A refusal proves that more than `asked` completions wait, and later polls must find them. */
static void resize_randomly(struct model *model)
{
	int at_most = model->posted - model->polled, at_least = model->arrived - model->polled;
	int asked = random_between(&model->random, 0, 1) ? at_most + 300 : at_most + 2;

	asked = random_between(&model->random, 1, asked);
	/* A size that is granted, but too small for all receives, would rightly overrun later. */
	if (asked >= at_least && rounded_size(asked) < at_most)
		return;

	int error = ibv_resize_cq(model->ep->cq, asked);

	if (error) {
		assert_int_equal(error, EINVAL);
		assert_true(asked < at_most);
		if (asked >= at_least)
			model->arrived = model->polled + asked + 1;
	} else {
		assert_true(asked >= at_least);
		model->size = rounded_size(asked);
	}
	assert_int_equal(model->ep->cq->cqe, model->size);
}

TEST_EACH(resizes_under_traffic_follow_the_model, seeds)
{
	const uint32_t total = THREAD_SANITIZED ? 2000 : 10000;
	struct endpoint *ep = connected_pair(.depth = 256, .cqe = 511);
	struct model model = { .ep = ep, .random = random_stream(row->stream), .size = 511 };
	int64_t last_progress = now_ms();

	if (is_peer()) {
		send_numbers(ep, total);
		return;
	}
	while (model.polled < total) {
		uint32_t before = model.polled;

		post_some(&model, total);
		for (int i = random_between(&model.random, 0, 3); i; i--)
			resize_randomly(&model);
		poll_some(&model);
		if (model.polled == before)
			keep_waiting(last_progress, "a message");
		else
			last_progress = now_ms();
	}
	assert_false(is_readable(ep->context->async_fd, 0));
}

enum {
	WINDOW = 63,
	MESSAGES = THREAD_SANITIZED ? 3000 : 20000,
	POLLERS = 2
};

static struct {
	struct endpoint *ep;
	struct ibv_cq_ex *cq;
	atomic_uint received;
	atomic_bool seen[MESSAGES];
} shared;

static bool poll_number(bool extended, uint32_t *number)
{
	struct ibv_wc wc;

	if (!extended) {
		if (ibv_poll_cq(shared.ep->cq, 1, &wc) != 1)
			return false;
	} else {
		if (ibv_start_poll(shared.cq, &(struct ibv_poll_cq_attr){ 0 }))
			return false;
		wc.status = shared.cq->status;
		wc.imm_data = ibv_wc_read_imm_data(shared.cq);
		ibv_end_poll(shared.cq);
	}
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	*number = wc.imm_data;
	return true;
}

static void *poll_and_repost(void *extended)
{
	int64_t since = now_ms();

	for (uint32_t number, lowest = 0; shared.received < MESSAGES;) {
		if (!poll_number(extended, &number)) {
			keep_waiting(since, "a message");
			continue;
		}
		assert_in_range(number, lowest, MESSAGES - 1);
		assert_false(atomic_exchange(&shared.seen[number], true));
		lowest = number + 1;
		post_recv(shared.ep);
		shared.received++;
		since = now_ms();
	}
	return NULL;
}

TEST_EACH(polling_threads_lose_and_repeat_nothing, seeds)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 255, .wc_flags = IBV_WC_EX_WITH_IMM };
	struct random random = random_stream(row->stream);
	pthread_t pollers[POLLERS];

	start_peer();
	shared.cq = owned(ibv_create_cq_ex(open_context(), &attr));
	shared.ep = connected_endpoint(.cq = ibv_cq_ex_to_cq(shared.cq), .depth = 128);
	if (is_peer()) {
		send_numbers(shared.ep, MESSAGES);
		return;
	}
	for (int i = 0; i < WINDOW; i++)
		post_recv(shared.ep);
	for (int i = 0; i < POLLERS; i++)
		assert_ok(pthread_create(&pollers[i], NULL, poll_and_repost, i ? &shared : NULL));
	while (shared.received < MESSAGES) {
		int asked =
			random_between(&random, WINDOW, WINDOW << random_between(&random, 0, 5));

		assert_ok(ibv_resize_cq(shared.ep->cq, asked));
		assert_int_equal(shared.ep->cq->cqe, rounded_size(asked));
		usleep(random_between(&random, 0, 50));
	}
	for (int i = 0; i < POLLERS; i++)
		assert_ok(pthread_join(pollers[i], NULL));
	assert_false(is_readable(shared.ep->context->async_fd, 0));
}
