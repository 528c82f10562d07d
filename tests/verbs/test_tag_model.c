// SPDX-License-Identifier: BSD-2-Clause
/*
 * Random operations on a tag list, messages, polls and resets, against a model. Each message is
 * awaited at its sender, so the order of completions is known, however late they are polled.
 */
#include "tags.h"

enum {
	STEPS = 4000,
	QPS = 2,
	MAX_PENDING = 24, /* completions, which is fewer than there are receives */
	BUFFER = 2048,
	MTU = 1024,
	NO_QP = -1,
};

struct tag {
	uint64_t value, mask;
	uint32_t handle;
	bool posted, active;
	bool cancellable;	  /* as far as the program can know */
	bool match_was_discarded; /* so it counts as cancelled */
	int holds;		  /* the list's, and those of unpolled completions */
	uint32_t length, seed;	  /* of its message */
};

struct completion {
	struct ibv_wc wc;
	struct tag *tag;
	int qp;
};

static struct {
	struct random random;
	struct ibv_srq *srq;
	struct endpoint *receivers[QPS], *senders[QPS];
	struct tag tags[STEPS], *next;
	struct completion pending[MAX_PENDING + 2];
	int pending_count;
	uint32_t unexpected, polled_unexpected, reported;
} model;

static uint32_t below(uint32_t limit)
{
	return random_between(&model.random, 0, limit - 1);
}

static uint64_t id_of(const struct tag *tag)
{
	return tag - model.tags;
}

static size_t offset_of(const struct tag *tag)
{
	return (id_of(tag) + 1) * BUFFER;
}

static void foresee(struct tag *tag, int qp, struct ibv_wc wc)
{
	model.pending[model.pending_count++] = (struct completion){ wc, tag, qp };
	if (tag)
		tag->holds++;
}

static bool ops_are_full(void)
{
	int count = 0;

	for (int i = 0; i < model.pending_count; i++)
		count += model.pending[i].qp == NO_QP;
	return count == MAX_OPS;
}

static struct ibv_ops_wr random_op(enum ibv_ops_wr_opcode opcode)
{
	return (struct ibv_ops_wr){ .wr_id = random_next(&model.random),
				    .opcode = opcode,
				    .flags = (below(2) ? IBV_OPS_SIGNALED : 0) |
					     (below(2) ? IBV_OPS_TM_SYNC : 0),
				    .tm.unexpected_cnt = model.polled_unexpected };
}

/* Whether the program has reported every unexpected message, which makes all tags active. */
static bool synchronize(void)
{
	for (struct tag *tag = model.tags; tag < model.next; tag++)
		tag->active |= model.reported == model.unexpected;
	return model.reported == model.unexpected;
}

static void finish_op(const struct ibv_ops_wr *op, struct tag *tag, struct ibv_wc wc)
{
	if (op->flags & IBV_OPS_TM_SYNC)
		model.reported = op->tm.unexpected_cnt;
	wc.wr_id = op->wr_id;
	wc.wc_flags = synchronize() ? 0 : IBV_WC_TM_SYNC_REQ;
	if (op->flags & IBV_OPS_SIGNALED)
		foresee(tag, NO_QP, wc);
}

static void add_tag(void)
{
	static const uint64_t masks[] = { UINT64_MAX, UINT64_MAX, ~UINT64_C(1), ~UINT64_C(2), 0 };
	struct ibv_ops_wr op = random_op(IBV_WR_TAG_ADD);
	struct tag *tag = model.next;
	struct ibv_sge sge = sge_at(model.receivers[0], offset_of(tag), BUFFER);
	int held = 0, believed = 0;

	for (struct tag *other = model.tags; other < model.next; other++) {
		held += other->holds > 0;
		believed += other->holds || other->cancellable;
	}
	tag->mask = masks[below(ARRAY_SIZE(masks))];
	tag->value = below(4) & tag->mask;
	op.tm.add = (typeof(op.tm.add)){ id_of(tag), &sge, 1, tag->value, tag->mask };
	assert_int_equal(post_op(model.srq, &op), held >= TAGS || ops_are_full() ? ENOMEM : 0);
	if (held >= TAGS || ops_are_full())
		return;
	/* Only a program that has lost count of its tags gets a handle that it may still use. */
	for (struct tag *other = model.tags; other < model.next; other++) {
		if (other->handle != op.tm.handle)
			continue;
		assert_false(other->holds || (other->cancellable && believed <= TAGS));
		other->cancellable = false;
	}
	tag->handle = op.tm.handle;
	tag->holds = tag->posted = tag->cancellable = true;
	model.next++;
	finish_op(&op, tag, (struct ibv_wc){ .opcode = IBV_WC_TM_ADD });
}

static void cancel_tag(void)
{
	struct ibv_ops_wr op = random_op(IBV_WR_TAG_DEL);
	struct ibv_wc wc = { .opcode = IBV_WC_TM_DEL };
	struct tag *tag = NULL;
	uint32_t choices = 0;

	for (struct tag *other = model.tags; other < model.next; other++)
		if (other->cancellable && !below(++choices))
			tag = other;
	if (!tag || ops_are_full())
		return;
	op.tm.handle = tag->handle;
	assert_ok(post_op(model.srq, &op));
	wc.status = tag->posted || tag->match_was_discarded ? IBV_WC_SUCCESS : IBV_WC_TM_ERR;
	tag->holds -= tag->posted;
	tag->posted = tag->cancellable = false;
	finish_op(&op, tag, wc);
}

static void send_unexpected(int qp, uint32_t length)
{
	complete_send(model.senders[qp], IBV_WC_SUCCESS, IBV_WR_SEND, .length = length);
	foresee(NULL, qp, (struct ibv_wc){ .opcode = IBV_WC_TM_RECV, .byte_len = length });
	model.unexpected++;
}

static void send_message(void)
{
	const int qp = (int)below(QPS);
	const bool eager = below(3);
	const uint32_t value = below(4), length = below(BUFFER + 1), seed = below(1000);
	struct endpoint *sender = model.senders[qp];
	const uint32_t bytes =
		(eager ? write_eager : write_rendezvous)(sender, value, length, seed);
	struct ibv_wc wc = { .opcode = IBV_WC_TM_RECV, .wc_flags = IBV_WC_TM_MATCH };
	struct tag *tag = NULL;

	for (struct tag *other = model.tags; other < model.next; other++)
		if (!tag && other->posted && other->active && (value & other->mask) == other->value)
			tag = other;
	if (!tag) {
		send_unexpected(qp, bytes);
		return;
	}
	if (eager)
		complete_send(sender, IBV_WC_SUCCESS, IBV_WR_SEND, .length = bytes);
	else
		send_rendezvous(sender, value, length, seed);
	tag->posted = false;
	tag->holds--;
	tag->length = length;
	tag->seed = seed;
	wc.wr_id = id_of(tag);
	if (!eager || bytes > MTU) {
		foresee(tag, qp, wc);
		wc.wc_flags = 0;
	}
	wc.wc_flags |= IBV_WC_TM_DATA_VALID;
	wc.byte_len = length;
	foresee(tag, qp, wc);
}

/* Removes a completion that was polled or discarded. The SRQ has room for just its receive. */
static struct completion retire(int index)
{
	const struct completion done = model.pending[index];

	memmove(&model.pending[index], &model.pending[index + 1],
		(--model.pending_count - index) * sizeof(done));
	if (done.tag)
		done.tag->holds--;
	else
		post_recv(model.receivers[0], .length = BUFFER + sizeof(struct ibv_tmh));
	return done;
}

static void poll_one(void)
{
	struct completion due;
	struct ibv_wc wc;

	if (!model.pending_count)
		return;
	wc = next_tag_wc(NULL);
	due = retire(0);
	assert_int_equal(wc.wr_id, due.wc.wr_id);
	assert_int_equal(wc.status, due.wc.status);
	assert_int_equal(wc.opcode, due.wc.opcode);
	assert_int_equal(wc.wc_flags, due.wc.wc_flags);
	if (!due.tag || (wc.wc_flags & IBV_WC_TM_DATA_VALID))
		assert_int_equal(wc.byte_len, due.wc.byte_len);
	model.polled_unexpected += !due.tag;
	if (due.tag && (wc.wc_flags & IBV_WC_TM_DATA_VALID)) {
		assert_pattern(model.receivers[0]->buf + offset_of(due.tag), due.tag->length,
			       due.tag->seed);
		due.tag->cancellable = false;
	}
}

static void reconnect(void)
{
	const int qp = (int)below(QPS);

	set_state(model.receivers[qp]->qp, IBV_QPS_RESET);
	set_state(model.senders[qp]->qp, IBV_QPS_RESET);
	connect_locally(model.receivers[qp], model.senders[qp]);
	for (int i = model.pending_count; i--;) {
		struct completion lost;

		if (model.pending[i].qp != qp)
			continue;
		lost = retire(i);
		if (lost.tag)
			lost.tag->match_was_discarded |= lost.wc.wc_flags & IBV_WC_TM_MATCH;
		else
			model.unexpected--;
	}
	synchronize();
}

TEST(every_tag_is_matched_or_cancelled_once_and_in_order)
{
	static void (*const steps[])(void) = { add_tag,	     add_tag,	   add_tag,  cancel_tag,
					       send_message, send_message, poll_one, poll_one,
					       poll_one,     poll_one,	   poll_one };

	model.random = random_stream(0);
	model.next = model.tags;
	model.srq = open_tag_srq();
	for (int qp = 0; qp < QPS; qp++) {
		model.receivers[qp] = tag_endpoint(model.srq, .size = (STEPS + 1) * (size_t)BUFFER);
		model.senders[qp] = open_endpoint(.rnr_retry = 0);
		connect_locally(model.receivers[qp], model.senders[qp]);
	}
	for (int i = 0; i < RECEIVES; i++)
		post_recv(model.receivers[0], .length = BUFFER + sizeof(struct ibv_tmh));
	for (int step = 0; step < STEPS; step++) {
		if (model.pending_count >= MAX_PENDING)
			poll_one();
		else if (below(40))
			steps[below(ARRAY_SIZE(steps))]();
		else
			reconnect();
	}
	while (model.pending_count)
		poll_one();
	expect_no_wc(ibv_cq_ex_to_cq(tag_cq));
	assert_int_equal(try_recv(model.receivers[0], .length = BUFFER), ENOMEM);
}
