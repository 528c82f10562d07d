// SPDX-License-Identifier: BSD-2-Clause
/* Random mixtures of requests, checked against a model of memory, from many QPs and threads. */
#include "support/harness.h"

#include <pthread.h>

enum {
	WINDOW = 8,
	LONGEST = 150000
};

/* The buffer: the area that the partner changes, then a slot for each send and each receive. */
#define AREA ((size_t)2 * LONGEST)
#define SEND_SLOT(number) (AREA + (size_t)((number) % WINDOW) * LONGEST)
#define RECEIVE_SLOT(number) (SEND_SLOT(number) + (size_t)WINDOW * LONGEST)
#define BUFFER_SIZE (AREA + (size_t)2 * WINDOW * LONGEST)

struct flow {
	struct endpoint *ep;
	uint64_t stream;
	uint32_t requests;
	uint32_t posted, completed, received, receives_posted;
	uint8_t *model;	  /* what the partner's area will hold */
	uint8_t *fetched; /* what each slot must hold after its READ or atomic */
};

/* Each side can work out any request of the other. */
static struct work request_of(const struct flow *flow, int rank, uint32_t number)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,	   IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_READ,     IBV_WR_ATOMIC_FETCH_AND_ADD,
	};
	struct random random = random_stream((flow->stream << 32 | number) * 2 + rank);
	struct work work = {
		.opcode = opcodes[random_between(&random, 0, ARRAY_SIZE(opcodes) - 1)],
		.id = number,
		.imm = number,
		.offset = SEND_SLOT(number),
		.length = random_between(&random, 0, LONGEST >> random_between(&random, 0, 16)),
		.remote_offset =
			random_between(&random, 0, LONGEST >> random_between(&random, 0, 10)),
		.compare_add = random_next(&random),
	};

	if (number + 1 == flow->requests)
		work.opcode = IBV_WR_SEND_WITH_IMM;
	if (work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		work.length = 8;
		work.remote_offset &= ~7;
	}
	/* Without a fence, a change could show in the response to an earlier READ. */
	if (work.opcode == IBV_WR_RDMA_WRITE || work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		work.flags = IBV_SEND_FENCE;
	return work;
}

static bool fetches(const struct work *work)
{
	return work->opcode == IBV_WR_RDMA_READ || work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static void post_next(struct flow *flow)
{
	struct work work = request_of(flow, my_rank(), flow->posted++);
	uint8_t *target = flow->model + work.remote_offset;

	if (fetches(&work))
		memcpy(flow->fetched + work.offset, target, work.length);
	else
		fill_pattern(flow->ep->buf + work.offset, work.length, work.id);
	if (work.opcode == IBV_WR_RDMA_WRITE)
		fill_pattern(target, work.length, work.id);
	if (work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		*(uint64_t *)target += work.compare_add;
	if (!fetches(&work) && work.length <= flow->ep->cap.max_inline_data && work.id % 2)
		work.flags |= IBV_SEND_INLINE;
	assert_ok(submit_send(flow->ep, &work));
}

static void post_receive(struct flow *flow)
{
	size_t offset = RECEIVE_SLOT(flow->receives_posted++);

	post_recv(flow->ep, .id = offset, .offset = offset, .length = LONGEST);
}

static void check_receive(struct flow *flow, const struct ibv_wc *wc)
{
	struct work sent;

	do
		sent = request_of(flow, !my_rank(), flow->received++);
	while (sent.opcode != IBV_WR_SEND_WITH_IMM);
	assert_int_equal(wc->imm_data, sent.imm);
	assert_int_equal(wc->byte_len, sent.length);
	assert_pattern(flow->ep->buf + wc->wr_id, sent.length, sent.id);
	post_receive(flow);
}

static void check_request(struct flow *flow, const struct ibv_wc *wc)
{
	struct work work = request_of(flow, my_rank(), flow->completed++);

	assert_int_equal(wc->wr_id, work.id);
	if (fetches(&work))
		assert_ok(memcmp(flow->ep->buf + work.offset, flow->fetched + work.offset,
				 work.length));
}

static void *run_flow(void *argument)
{
	struct flow *flow = argument;
	struct random random = random_stream(flow->stream);

	for (int i = random_between(&random, 1, WINDOW); i; i--)
		post_receive(flow);
	while (flow->completed < flow->requests || flow->received < flow->requests) {
		uint32_t window = random_between(&random, 1, WINDOW);

		while (flow->posted < flow->requests && flow->posted - flow->completed < window)
			post_next(flow);

		struct ibv_wc wc = next_wc(flow->ep->cq);

		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		(wc.opcode & IBV_WC_RECV ? check_receive : check_request)(flow, &wc);
	}
	post_send(flow->ep, IBV_WR_RDMA_READ, .offset = AREA, .length = AREA);
	expect_wc(flow->ep->cq, 0, IBV_WC_SUCCESS);
	assert_ok(memcmp(flow->ep->buf + AREA, flow->model, AREA));
	return NULL;
}

/* Long enough for the requester to suspect a loss and to send again. */
static void pause_peer(struct random *random)
{
	usleep(random_between(random, 0, 5000));
	stop_peer();
	sleep_ms(250);
	continue_peer();
}

static const struct {
	const char *name;
	int threads, pauses;
	uint32_t requests;
} loads[] = {
	{ "one QP", 1, 0, 5000 },
	{ "four QPs, each with a thread", 4, 0, 1000 },
	{ "a peer that is stopped now and then", 4, 2, 1000 },
};

TEST_EACH(random_requests_both_ways_follow_the_model, loads, ALSO_WITHOUT_PROCESS_VM)
{
	struct random random = random_stream(0);
	struct flow flows[4];
	pthread_t threads[4];

	start_peer();

	struct ibv_pd *pd = owned(ibv_alloc_pd(open_context()));

	for (int i = 0; i < row->threads; i++)
		flows[i] = (struct flow){
			.ep = connected_endpoint(.pd = pd, .size = BUFFER_SIZE, .wr_api = i % 2,
						 .rd_atomic = 1 << i, .mtu = IBV_MTU_4096 - i),
			.stream = i,
			.requests = row->requests / (THREAD_SANITIZED ? 4 : 1),
			.model = owned_pages(AREA),
			.fetched = owned_pages(BUFFER_SIZE),
		};
	for (int i = 0; i < row->threads; i++)
		assert_ok(pthread_create(&threads[i], NULL, run_flow, &flows[i]));
	for (int i = 0; !is_peer() && i < row->pauses; i++)
		pause_peer(&random);
	for (int i = 0; i < row->threads; i++)
		assert_ok(pthread_join(threads[i], NULL));
}

enum {
	POSTERS = 3,
	POSTS = 2000
};

static void *post_increments(void *ep)
{
	for (int i = 0; i < POSTS; i++)
		await_true(!try_send(ep, IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = 8, .length = 8,
				     .compare_add = 1));
	return NULL;
}

static const struct {
	const char *name;
	bool wr_api;
} apis[] = { { "ibv_post_send", false }, { "ibv_wr", true } };

TEST_EACH(threads_can_share_a_qp, apis)
{
	struct endpoint *ep = connected_pair(.wr_api = row->wr_api);
	pthread_t threads[POSTERS];

	for (int i = 0; i < POSTERS; i++)
		assert_ok(pthread_create(&threads[i], NULL, post_increments, ep));
	for (int i = 0; i < POSTERS * POSTS; i++)
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	for (int i = 0; i < POSTERS; i++)
		assert_ok(pthread_join(threads[i], NULL));
	barrier();
	assert_int_equal(peek_word(ep->buf), POSTERS * POSTS);
}

TEST(hundreds_of_qps_share_a_cq)
{
	enum {
		QPS = 300
	};
	struct endpoint *first = connected_pair(.cqe = 2 * QPS), *eps[QPS];

	for (int i = 0; i < QPS; i++) {
		eps[i] = connected_endpoint(.pd = first->pd, .cq = first->cq, .depth = 1,
					    .size = 20000);
		fill_pattern(eps[i]->buf, 10000, i);
	}
	for (int i = 0; i < QPS; i++)
		post_send(eps[i], IBV_WR_SEND, .id = i, .length = 10000);
	for (int i = 0; i < QPS; i++)
		post_recv(eps[i], .id = i, .offset = 10000, .length = 10000);
	for (int i = 0; i < 2 * QPS; i++) {
		struct ibv_wc wc = next_wc(first->cq);

		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(wc.qp_num, eps[wc.wr_id]->local.qpn);
	}
	for (int i = 0; i < QPS; i++)
		assert_pattern(eps[i]->buf + 10000, 10000, i);
}
