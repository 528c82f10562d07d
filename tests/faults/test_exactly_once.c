// SPDX-License-Identifier: BSD-2-Clause
/*
 * Under any mix of faults, RC delivers exactly once and in order, or fails with the right status.
 */
#include "faults.h"

enum {
	REQUESTS = 150,
	LONGEST = 80000, /* more than two packets of the shm link */
	/* A buffer has a counter, the bytes of its own requests, and those of the partner's. */
	COUNTER = 0,
	OWN = 8,
	HALF = 3 << 20,
	PARTNERS = OWN + HALF,
};

struct request {
	enum ibv_wr_opcode opcode;
	uint32_t offset, length;
	uint32_t additions_before;
	uint64_t pattern;
};

struct side {
	struct endpoint *ep;
	struct request own[REQUESTS], partners[REQUESTS];
	uint32_t own_count, partners_count;
	uint32_t posted, completed, succeeded;
	uint32_t checked; /* of the partner's requests */
	enum ibv_wc_status failure;
};

static void plan(struct request *requests, uint64_t stream)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ,
						      IBV_WR_ATOMIC_FETCH_AND_ADD };
	struct random random = random_stream(stream);
	uint32_t offset = 0, additions = 0;

	for (struct request *request = requests; request != requests + REQUESTS; request++) {
		const uint32_t longest = random_between(&random, 0, 7) ? 3000 : LONGEST;

		*request = (struct request){ opcodes[random_next(&random) % ARRAY_SIZE(opcodes)],
					     offset, random_between(&random, 0, longest), additions,
					     random_next(&random) };
		if (request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
			request->length = 8;
			additions++;
		}
		offset += (request->length + 7) / 8 * 8;
	}
	assert_true(offset <= HALF);
}

static bool takes_a_receive(const struct request *request)
{
	return request->opcode == IBV_WR_SEND_WITH_IMM ||
	       request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static bool carries_data(const struct request *request)
{
	return takes_a_receive(request) || request->opcode == IBV_WR_RDMA_WRITE;
}

static void prepare(struct side *side)
{
	for (uint32_t i = 0; i < REQUESTS; i++) {
		const struct request *own = &side->own[i], *partners = &side->partners[i];

		if (carries_data(own))
			fill_pattern(side->ep->buf + OWN + own->offset, own->length, own->pattern);
		if (partners->opcode == IBV_WR_RDMA_READ)
			fill_pattern(side->ep->buf + PARTNERS + partners->offset, partners->length,
				     partners->pattern);
		if (takes_a_receive(partners) && i < side->partners_count)
			post_recv(side->ep, .id = REQUESTS + i,
				  .offset = PARTNERS + partners->offset,
				  .length = partners->length);
	}
}

/* What has arrived is wiped, so that a second delivery would show. */
static void check_arrivals(struct side *side, uint32_t end)
{
	for (; side->checked < end; side->checked++) {
		const struct request *request = &side->partners[side->checked];
		uint8_t *bytes = side->ep->buf + PARTNERS + request->offset;

		if (carries_data(request)) {
			assert_pattern(bytes, request->length, request->pattern);
			memset(bytes, 0, request->length);
		}
	}
}

static void take_receive(struct side *side, const struct ibv_wc *wc)
{
	const uint32_t index = wc->wr_id - REQUESTS;

	if (wc->status == IBV_WC_WR_FLUSH_ERR)
		return;
	assert_int_equal(wc->status, IBV_WC_SUCCESS);
	assert_int_equal(wc->imm_data, index);
	assert_int_equal(wc->byte_len, side->partners[index].length);
	assert_true(index >= side->checked);
	for (uint32_t earlier = side->checked; earlier < index; earlier++)
		assert_false(takes_a_receive(&side->partners[earlier]));
	check_arrivals(side, index + 1);
}

static void take_send(struct side *side, const struct ibv_wc *wc)
{
	const struct request *request = &side->own[side->completed];
	const uint8_t *bytes = side->ep->buf + OWN + request->offset;

	assert_int_equal(wc->wr_id, side->completed++);
	if (side->failure) {
		assert_int_equal(wc->status, IBV_WC_WR_FLUSH_ERR);
		return;
	}
	side->failure = wc->status;
	if (side->failure)
		return;
	side->succeeded++;
	if (request->opcode == IBV_WR_RDMA_READ)
		assert_pattern(bytes, request->length, request->pattern);
	if (request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		assert_int_equal(peek_word(bytes), request->additions_before);
}

static void take(struct side *side, struct ibv_wc wc)
{
	(wc.wr_id < REQUESTS ? take_send : take_receive)(side, &wc);
}

static void post_next(struct side *side)
{
	const struct request *request = &side->own[side->posted];
	const bool atomic = request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;

	post_send(side->ep, request->opcode, .id = side->posted, .imm = side->posted,
		  .offset = OWN + request->offset, .length = request->length, .compare_add = 1,
		  .remote_offset = atomic ? COUNTER : PARTNERS + request->offset);
	side->posted++;
}

static void check_end(struct side *side)
{
	uint32_t succeeded = side->succeeded, additions = 0;
	struct ibv_wc wc;

	exchange(succeeded);
	if (succeeded < side->partners_count)
		set_state(side->ep->qp, IBV_QPS_ERR);
	while (ibv_poll_cq(side->ep->cq, 1, &wc) > 0)
		take(side, wc);
	/* All that the partner saw succeed is here; of the rest, an unbroken run may be. */
	for (uint32_t i = side->checked; i < succeeded; i++)
		assert_false(takes_a_receive(&side->partners[i]));
	check_arrivals(side, succeeded);
	for (uint32_t i = 0; i < side->checked; i++) {
		const struct request *request = &side->partners[i];

		if (carries_data(request))
			assert_zero(side->ep->buf + PARTNERS + request->offset, request->length);
		additions += request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	}
	assert_in_range(peek_word(side->ep->buf + COUNTER), additions,
			additions + side->partners_count - side->checked);
}

/* Returns the status of this side's first request that failed. */
static enum ibv_wc_status converse(struct endpoint *ep, uint64_t stream, bool both_ways)
{
	static struct side side;
	struct random random = random_stream(stream);
	const uint32_t window = 1U << random_between(&random, 0, 7);

	side = (struct side){ ep, .own_count = both_ways || !is_peer() ? REQUESTS : 0,
			      .partners_count = both_ways || is_peer() ? REQUESTS : 0 };
	plan(side.own, 2 * stream + is_peer());
	plan(side.partners, 2 * stream + !is_peer());
	prepare(&side);
	barrier();
	while (side.completed < side.own_count) {
		while (side.posted < side.own_count && side.posted - side.completed < window)
			post_next(&side);
		take(&side, next_wc(ep->cq));
	}
	check_end(&side);
	return side.failure;
}

/* Each process has a mix of its own, which may be empty. */
static void set_mix(uint64_t stream, const char *more)
{
	static const char *const kinds[] = { "drop:", "duplicate:", "reorder:", "reorder:time=2ms,",
					     "delay:time=300us," };
	static const char *const directions[] = { "out", "in", "both" };
	struct random random = random_stream(1000 * stream + my_rank());
	char mix[512], seed[32];
	int used = snprintf(mix, sizeof(mix), "%s;rnr:rate=%u%%", more,
			    random_between(&random, 0, 1) * 10);

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (random_between(&random, 0, 1))
			used += snprintf(mix + used, sizeof(mix) - used,
					 ";%srate=%u%%,direction=%s", kinds[i],
					 random_between(&random, 1, i ? 15 : 5),
					 directions[random_between(&random, 0, 2)]);
	set_faults(mix);
	snprintf(seed, sizeof(seed), "%u", (unsigned int)random_next(&random));
	setenv("VERBATIM_SEED", seed, 1);
}

static struct endpoint *connect_at_random(uint64_t stream, uint8_t timeout, uint8_t rnr_retry)
{
	struct random random = random_stream(stream + 1);
	const enum ibv_mtu mtu = random_between(&random, IBV_MTU_256, IBV_MTU_4096);
	const uint8_t rd_atomic = 1U << random_between(&random, 0, 4);

	return connected_endpoint(.size = OWN + 2 * HALF, .depth = 256, .mtu = mtu,
				  .rd_atomic = rd_atomic, .timeout = timeout,
				  .rnr_retry = rnr_retry);
}

static const struct mix {
	const char *name;
} mixes[] = { { "a" }, { "b" }, { "c" }, { "d" }, { "e" }, { "f" },
	      { "g" }, { "h" }, { "i" }, { "j" }, { "k" }, { "l" } };

TEST_EACH(all_arrives_once_and_in_order, mixes)
{
	const uint64_t stream = 10 + row - mixes;

	start_peer();
	set_mix(stream, "");
	assert_int_equal(converse(connect_at_random(stream, 16, 7), stream, true), IBV_WC_SUCCESS);
}

static const struct ending {
	const char *name;
	const char *requesters, *responders;
	enum ibv_wc_status status;
} endings[] = {
	{ "requests_lost", "drop:nth=60,count=all", "", IBV_WC_RETRY_EXC_ERR },
	{ "answers_lost", "", "drop:nth=20,count=all", IBV_WC_RETRY_EXC_ERR },
	{ "responder_deaf", "", "drop:nth=60,count=all,direction=in", IBV_WC_RETRY_EXC_ERR },
	{ "never_ready", "", "rnr:nth=20,count=all", IBV_WC_RNR_RETRY_EXC_ERR },
	{ "remote_error", "wc-error:status=rem_access_err,nth=70", "", IBV_WC_REM_ACCESS_ERR },
	{ "local_error", "wc-error:status=loc_prot_err,nth=70", "", IBV_WC_LOC_PROT_ERR },
};

TEST_EACH(or_it_fails_with_the_right_status, endings)
{
	const uint64_t stream = 100 + row - endings;
	const bool silent = row->status == IBV_WC_RETRY_EXC_ERR;

	start_peer();
	set_mix(stream, is_peer() ? row->responders : row->requesters);
	assert_int_equal(converse(connect_at_random(stream, silent ? 12 : 16, 6), stream, false),
			 is_peer() ? IBV_WC_SUCCESS : row->status);
}
