// SPDX-License-Identifier: BSD-2-Clause
/* Messages that are long enough for the kernel to copy them between the two processes. */
#include <sys/mman.h>
#include <sys/uio.h>

#include "fabric/counters.h"
#include "support/harness.h"

enum {
	PART = 5 * MIB, /* of the buffer, for each message in flight */
	IN_FLIGHT = 3,
	PIECES = 3
};

static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };

struct message {
	enum ibv_wr_opcode opcode;
	uint32_t length, from, to;
	uint32_t cuts[2][PIECES - 1]; /* of the list of each side; or 0 */
};

static struct message draw_message(struct random *random, uint32_t place)
{
	const uint32_t grain = random_between(random, 0, 1) ? 64 : 1;
	struct message message = {
		.opcode = opcodes[random_between(random, 0, 2)],
		.length = random_between(random, 180 * KIB,
					 random_between(random, 0, 3) ? MIB : PART - 8 * KIB),
		.from = place * PART + random_between(random, 1, 63) * grain,
		.to = place * PART + random_between(random, 1, 63) * grain,
	};

	for (int side = 0; side < 2; side++) {
		if (random_between(random, 0, 1))
			continue;
		message.cuts[side][0] = random_between(random, 1, message.length - 2);
		message.cuts[side][1] =
			random_between(random, message.cuts[side][0] + 1, message.length - 1);
	}
	return message;
}

static void post_message(struct endpoint *ep, const struct message *message, uint64_t id)
{
	const bool is_source = is_peer() == (message->opcode == IBV_WR_RDMA_READ);
	const uint32_t *cuts = message->cuts[is_peer()],
		       at = is_source ? message->from : message->to;
	struct ibv_sge list[PIECES] = { sge_at(ep, at, cuts[0]),
					sge_at(ep, at + cuts[0], cuts[1] - cuts[0]),
					sge_at(ep, at + cuts[1], message->length - cuts[1]) };
	const int first = cuts[0] ? 0 : PIECES - 1;

	if (!is_peer())
		post_send(ep, message->opcode, .id = id, .sges = list + first,
			  .sge_count = PIECES - first,
			  .remote_offset = is_source ? message->to : message->from);
	else if (message->opcode == IBV_WR_SEND)
		post_recv(ep, .id = id, .sges = list + first, .sge_count = PIECES - first);
}

static const struct {
	const char *name;
	int denied_rank;
} sandboxes[] = { { "both may", -1 },
		  { "the requester may not", 0 },
		  { "the responder may not", 1 } };

TEST_EACH(long_messages_of_any_shape_arrive_exactly, sandboxes)
{
	struct random random = random_stream(0);
	struct message messages[IN_FLIGHT];
	struct endpoint *ep;

	start_peer();
	if (my_rank() == row->denied_rank)
		deny_process_vm();
	ep = connected_endpoint(.size = IN_FLIGHT * PART);
	for (uint64_t seed = 0; seed < 8 * IN_FLIGHT; seed += IN_FLIGHT) {
		for (int i = 0; i < IN_FLIGHT; i++) {
			const struct message *m = &messages[i];

			messages[i] = draw_message(&random, i);
			if (is_peer() == (m->opcode == IBV_WR_RDMA_READ))
				fill_pattern(ep->buf + m->from, m->length, seed + i);
			else
				memset(ep->buf + m->to - 1, 0, m->length + 2);
		}
		barrier();
		for (int i = 0; i < IN_FLIGHT; i++)
			post_message(ep, &messages[i], i);
		for (int i = 0; i < IN_FLIGHT; i++)
			if (!is_peer() || messages[i].opcode == IBV_WR_SEND)
				expect_wc(ep->cq, i, IBV_WC_SUCCESS);
		barrier();
		for (int i = 0; i < IN_FLIGHT; i++) {
			const struct message *m = &messages[i];

			if (is_peer() == (m->opcode == IBV_WR_RDMA_READ))
				continue;
			assert_pattern(ep->buf + m->to, m->length, seed + i);
			assert_int_equal(ep->buf[m->to - 1] | ep->buf[m->to + m->length], 0);
		}
	}
}

static uint64_t counter(enum vb_counter which)
{
	uint64_t values[VB_COUNTER_COUNT];

	assert_ok(vb_counters_read(VB_NO_PORT, values, NULL));
	return values[which];
}

static bool peers_may_read_each_other(struct endpoint *ep)
{
	const struct iovec mine = { ep->buf, 1 },
			   theirs = { (void *)(uintptr_t)ep->remote.addr,
				      1 }; /* NOLINT(performance-no-int-to-ptr) */
	pid_t pid = getpid();
	bool may, partner_may;

	exchange(pid);
	partner_may = may = process_vm_readv(pid, &mine, 1, &theirs, 1, 0) == 1;
	exchange(partner_may);
	return may && partner_may;
}

TEST(a_long_write_is_counted_whole_and_passes_the_ring_by, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = (use_new_fabric(), connected_pair(.size = 8 * MIB));
	const bool by_kernel = peers_may_read_each_other(ep) && (!SANITIZED || THREAD_SANITIZED);

	if (is_peer())
		return;
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8 * MIB);
	await_true(counter(VB_COUNT_TX_BYTES) >= 8 * MIB && counter(VB_COUNT_RX_BYTES) >= 8 * MIB);
	if (by_kernel)
		assert_in_range(counter(VB_COUNT_TX_PACKETS), 1, 32);
	else
		assert_true(counter(VB_COUNT_TX_PACKETS) >= 8 * MIB / (32 * KIB));
}

static const struct {
	const char *name;
	enum {
		DEREGISTER,
		FAIL_QP,
		RESET_QP,
		DESTROY_QP,
		DESTROY_FAILED_QP
	} revocation;
} revocations[] = { { "dereg", DEREGISTER },
		    { "error state", FAIL_QP },
		    { "reset", RESET_QP },
		    { "destroy", DESTROY_QP },
		    { "destroy after an error", DESTROY_FAILED_QP } };

TEST_EACH(a_send_buffer_that_is_taken_back_is_read_no_more, revocations)
{
	struct endpoint *ep = connected_pair(.size = MIB, .timeout = 8);

	if (is_peer()) {
		post_recv(ep, .length = 8);
		post_recv(ep, .length = MIB);
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
		barrier();
		barrier();
		sleep_ms(QUIET_MS);
		/* Which waits for all that has come. */
		set_state(ep->qp, IBV_QPS_ERR);
		assert_zero(ep->buf, MIB);
		return;
	}
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 8);
	barrier();
	stop_peer();
	post_send(ep, IBV_WR_SEND, .length = MIB);
	sleep_ms(QUIET_MS);
	if (row->revocation == FAIL_QP || row->revocation == DESTROY_FAILED_QP)
		set_state(ep->qp, IBV_QPS_ERR);
	if (row->revocation == DEREGISTER)
		destroy(ep->mr);
	else if (row->revocation == RESET_QP)
		set_state(ep->qp, IBV_QPS_RESET);
	else if (row->revocation != FAIL_QP)
		destroy(ep->qp);
	memset(ep->buf, 0xff, MIB);
	continue_peer();
	barrier();
}

/* The sender copies half of each message into the receiver, who must not depend on that. */
TEST(a_sender_that_is_stopped_again_and_again_holds_nothing_up)
{
	struct endpoint *ep = connected_pair(.size = 2 * MIB);

	if (is_peer()) {
		for (uint64_t seed = 0; seed < 2; seed++)
			fill_pattern(ep->buf + seed * MIB, MIB, seed);
		for (uint64_t count = 0; count < 60; count++)
			complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .offset = count % 2 * MIB,
				      .length = MIB);
		return;
	}
	for (uint64_t count = 0; count < 60; count++) {
		post_recv(ep, .length = MIB);
		usleep(count * 3);
		stop_peer();
		destroy(owned(ibv_reg_mr(ep->pd, ep->buf, 8, ACCESS_ALL)));
		continue_peer();
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
		assert_pattern(ep->buf, MIB, count % 2);
	}
}

static const struct {
	const char *name;
	enum ibv_wr_opcode opcode;
	int rank; /* that protects a page */
} protections[] = { { "the source of a WRITE", IBV_WR_RDMA_WRITE, 0 },
		    { "the target of a WRITE", IBV_WR_RDMA_WRITE, 1 },
		    { "the source of a READ", IBV_WR_RDMA_READ, 1 },
		    { "the target of a READ", IBV_WR_RDMA_READ, 0 } };

/* A card reaches pinned pages whatever their protection. With no retries, none may be spent. */
TEST_EACH(pages_that_the_kernel_will_not_copy_arrive_all_the_same, protections)
{
	struct endpoint *ep = connected_pair(.size = 2 * MIB, .retry_cnt = 0);
	const bool is_source = is_peer() == (row->opcode == IBV_WR_RDMA_READ);
	uint8_t *page = ep->buf + 3 * MIB / 4;

	if (is_source)
		fill_pattern(ep->buf, 2 * MIB, 1);
	if (my_rank() == row->rank)
		assert_ok(mprotect(page, page_size(), PROT_NONE));
	barrier();
	if (!is_peer()) {
		complete_send(ep, IBV_WC_SUCCESS, row->opcode, .length = 8);
		for (size_t i = 0; i < 2; i++)
			post_send(ep, row->opcode, .id = i, .offset = i * MIB, .length = MIB,
				  .remote_offset = i * MIB);
		for (size_t i = 0; i < 2; i++)
			expect_wc(ep->cq, i, IBV_WC_SUCCESS);
	}
	barrier();
	assert_ok(mprotect(page, page_size(), PROT_READ | PROT_WRITE));
	assert_pattern(ep->buf, 2 * MIB, 1);
}

/* The kernel's copy tears words for some of these: see link/shm/cma_copy.c. */
static const struct {
	const char *name;
	uint32_t from, to;
} alignments[] = { { "aligned", 0, 0 },
		   { "alike within a cache line", 24, 88 },
		   { "to a little further on", 0, 8 },
		   { "to an odd address", 0, 3 } };

TEST_EACH(a_long_read_gets_changing_words_whole, alignments)
{
	const uint64_t each_byte = 0x0101010101010101;
	const size_t length = 256 * KIB, done = length + KIB;
	struct endpoint *ep = connected_pair(.size = 2 * length);

	for (uint8_t count = 0; is_peer() && !peek_byte(ep->buf + done); count++)
		for (size_t at = 0; at < length; at += 8)
			poke_word(ep->buf + (at * 73) % length, count * each_byte);
	if (is_peer())
		return;
	for (int64_t end = now_ms() + 60; now_ms() < end;) {
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .offset = row->to,
			      .length = length, .remote_offset = row->from);
		for (size_t at = 0; at < length; at += 8) {
			uint64_t word;

			memcpy(&word, ep->buf + row->to + at, sizeof(word));
			if (word != (uint8_t)word * each_byte)
				fail_msg("the word was %#llx", (unsigned long long)word);
		}
	}
	ep->buf[done] = 1;
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .offset = done, .length = 1,
		      .remote_offset = done);
}
