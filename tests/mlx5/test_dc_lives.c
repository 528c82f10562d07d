// SPDX-License-Identifier: BSD-2-Clause
/* What a DCT keeps of its initiators, and what becomes of that when either side ends. */
#include "dc.h"

#define LONG_MESSAGE (8 * MIB) /* more than any link takes at once */
#define FORGETTING_MS 3200     /* longer than the lease that our timeout asks for */

static struct dci open_dci(size_t size)
{
	return add_dci(open_endpoint(.size = size, .timeout = 15), 0, 0);
}

static void add_one(const struct dci *dci, struct address to, uint64_t expected)
{
	post_dc(dci, expected, .to = to, .adds_one = true);
	expect_wc(dci->ep->cq, expected, IBV_WC_SUCCESS);
	assert_int_equal(peek_word(dci->ep->buf), expected);
}

/* As a container that restarts: its DCI gets the same number, and starts at the same PSN. */
TEST(a_host_that_starts_afresh_is_not_taken_for_its_predecessor)
{
	const pid_t test = getpid();
	uint32_t numbers[3];
	struct address to;

	start_peers(2);
	setenv("VERBATIM_ADDRESS", loopback_address(test, is_peer()), 1);
	setenv("VERBATIM_FABRIC", owned_directory(), 1);
	if (is_peer()) {
		hear(to);

		struct dci dci = open_dci(KIB);

		add_one(&dci, to, my_rank() - 1);
		tell(dci.ep->qp->qp_num);
		barrier();
		return;
	}
	to = open_dct(KIB)->local;
	for (int rank = 1; rank <= 2; rank++) {
		talk_to(rank);
		tell(to);
		hear(numbers[rank]);
		if (rank == 1)
			kill_peer();
	}
	barrier();
	assert_int_equal(numbers[1], numbers[2]);
}

TEST(an_initiator_that_is_reset_is_not_taken_for_its_earlier_self)
{
	struct address to;

	start_peer();
	if (is_peer()) {
		tell(open_dct(KIB)->local);
		return;
	}

	struct dci dci = open_dci(KIB);

	hear(to);
	for (uint64_t round = 0; round < 300; round++) {
		add_one(&dci, to, round);
		set_state(dci.ep->qp, IBV_QPS_RESET);
		bring_dci_up(dci.ep);
	}
}

TEST(each_request_brings_its_own_access_key)
{
	struct address to = open_dct(KIB)->local;
	struct dci dci = open_dci(KIB);

	add_one(&dci, to, 0);
	post_dc(&dci, 1, .to = to, .adds_one = true, .key_change = 1);
	expect_wc(dci.ep->cq, 1, IBV_WC_REM_ACCESS_ERR);
}

TEST(a_target_whose_cq_has_overrun_takes_no_more)
{
	struct endpoint *target = open_dct(KIB);
	struct dci dci = add_dci(open_endpoint(.timeout = 8), 0, 0);
	struct ibv_async_event event;

	assert_ok(ibv_resize_cq(target->cq, 1));
	for (uint64_t id = 0; id < 3; id++)
		post_recv(target, .id = id, .length = KIB);
	for (uint64_t id = 0; id < 2; id++) {
		post_dc(&dci, id, .to = target->local);
		expect_wc(dci.ep->cq, id, IBV_WC_SUCCESS);
	}
	do {
		event = next_event(target->context);
		ibv_ack_async_event(&event);
	} while (event.event_type != IBV_EVENT_QP_FATAL);
	post_dc(&dci, 2, .to = target->local);
	expect_wc(dci.ep->cq, 2, IBV_WC_RETRY_EXC_ERR);
}

enum ending {
	KILLED,
	DESTROYED,
	FAILED,
	STOPPED
};

/* Rank 1 has the DCT, and rank 2 begins a message to it that cannot be finished meanwhile. */
static void begin_long_message(struct address to, enum ending ending)
{
	talk_to(1);
	stop_peer();
	talk_to(2);
	tell(to);
	barrier();
	if (ending == KILLED)
		kill_peer();
	else if (ending == STOPPED)
		stop_peer();
	talk_to(1);
	continue_peer();
}

static struct dci send_long_message(enum ending ending)
{
	struct dci dci = open_dci(LONG_MESSAGE);
	struct address to;

	fill_pattern(dci.ep->buf, LONG_MESSAGE, 1);
	hear(to);
	post_dc(&dci, 1, .to = to, .length = LONG_MESSAGE);
	if (ending == DESTROYED)
		destroy(dci.ep->qp);
	else if (ending == FAILED)
		set_state(dci.ep->qp, IBV_QPS_ERR);
	barrier();
	return dci;
}

/* Returns once the message has taken the one receive. */
static struct endpoint *receive_long_message(void)
{
	struct endpoint *ep = open_dct(LONG_MESSAGE);

	post_recv(ep, .id = 7, .length = LONG_MESSAGE);
	tell(ep->local);
	await_true(peek_byte(ep->buf));
	return ep;
}

static const struct {
	const char *name;
	enum ending ending;
	bool target_ends;
} endings[] = {
	{ "its initiator is killed", KILLED, false },
	{ "its initiator is destroyed", DESTROYED, false },
	{ "its initiator fails", FAILED, false },
	{ "its target is destroyed", STOPPED, true },
};

TEST_EACH(the_receive_of_an_unfinished_message_serves_the_next, endings)
{
	struct address to;

	start_peers(2);
	if (my_rank() == 2) {
		send_long_message(row->ending);
	} else if (my_rank() == 1) {
		struct endpoint *ep = receive_long_message();

		if (row->target_ends) {
			destroy(ep->qp);
			add_dct(ep);
		}
		tell(ep->local);
		assert_int_equal(expect_wc(ep->cq, 7, IBV_WC_SUCCESS).byte_len, 100);
		expect_no_wc(ep->cq);
	} else {
		struct dci dci = open_dci(KIB);

		hear(to);
		begin_long_message(to, row->ending);
		hear(to);
		post_dc(&dci, 1, .to = to);
		expect_wc(dci.ep->cq, 1, IBV_WC_SUCCESS);
		talk_to(2);
		if (row->ending == STOPPED)
			kill_peer();
	}
}

TEST(a_message_that_paused_until_it_was_forgotten_arrives_whole_and_once)
{
	struct address to;

	start_peers(2);
	if (my_rank() == 2) {
		expect_wc(send_long_message(STOPPED).ep->cq, 1, IBV_WC_SUCCESS);
	} else if (my_rank() == 1) {
		struct endpoint *ep = receive_long_message();

		post_recv(ep, .id = 8, .length = LONG_MESSAGE);
		barrier();
		assert_int_equal(expect_wc(ep->cq, 7, IBV_WC_SUCCESS).byte_len, LONG_MESSAGE);
		assert_pattern(ep->buf, LONG_MESSAGE, 1);
		expect_no_wc(ep->cq);
	} else {
		hear(to);
		begin_long_message(to, STOPPED);
		barrier();
		sleep_ms(FORGETTING_MS);
		talk_to(2);
		continue_peer();
	}
}

TEST(a_target_outlives_its_initiators_in_flat_memory)
{
	const uint64_t initiators = SANITIZED ? 300 : 4000;
	struct address to;

	start_peer();
	if (!is_peer()) {
		tell(open_dct(KIB)->local);
		barrier();

		const size_t before = resident_bytes();

		barrier();
		assert_true(SANITIZED || resident_bytes() < before + 2 * MIB);
		return;
	}

	struct endpoint *ep = open_endpoint(.depth = 1, .size = KIB);

	hear(to);
	for (uint64_t count = 0; count < initiators; count++) {
		struct dci dci = add_dci(ep, 0, 0);

		add_one(&dci, to, count);
		/* It keeps its number, so that each has another. */
		set_state(ep->qp, IBV_QPS_RESET);
		if (count == 100)
			barrier();
	}
	barrier();
}

TEST(each_request_is_carried_out_once_on_a_bad_link)
{
	struct address targets[2];

	start_peer();
	setenv("VERBATIM_FAULT", "drop:rate=5%;duplicate:rate=10%;reorder:rate=10%", 1);
	if (is_peer()) {
		tell(open_dct(KIB)->local);
		tell(open_dct(KIB)->local);
		return;
	}

	struct dci dci = open_dci(KIB);
	struct random random = random_stream(0);
	uint64_t counts[2] = { 0 };

	hear(targets[0]);
	hear(targets[1]);
	for (int round = 0; round < 300; round++) {
		const uint32_t which = random_between(&random, 0, 1);

		add_one(&dci, targets[which], counts[which]++);
		if (!random_between(&random, 0, 7)) {
			set_state(dci.ep->qp, IBV_QPS_RESET);
			bring_dci_up(dci.ep);
		}
	}
}
