// SPDX-License-Identifier: BSD-2-Clause
/* The CM protocol on a wire that loses, repeats and reorders, and its format byte by byte. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "util/clock.h"
#include "world.h"

#include <cmocka.h>

/* One side of a connection, and the events that it has had. */
struct side {
	struct vb_cm_id *id;
	int count[RDMA_CM_EVENT_TIMEWAIT_EXIT + 1];
	int status;
};

#define SERVER_QP 0x123456

static struct side client, server;
static struct vb_cm_id *listener;
static const struct vb_cm_param param = {
	.private_data = "hello",
	.private_data_len = 5,
	.responder_resources = 1,
	.initiator_depth = 2,
	.retry_count = 6,
	.rnr_retry_count = 5,
	.qp_num = 0xabcdef,
};

/* No two connections may name the same QP, at either end. */
static const struct vb_cm_param *with_qp(uint32_t qp_num)
{
	static struct vb_cm_param copy;

	copy = param;
	copy.qp_num = qp_num;
	return &copy;
}

static int note(void *context, const struct vb_cm_event *event)
{
	struct side *side = context;

	side->count[event->type]++;
	side->status = event->status;
	if (event->request) {
		side->id = event->request;
		*event->request_context = side;
	}
	return 0;
}

static void begin(enum rdma_port_space ps)
{
	world_begin(true);
	client = server = (struct side){};
	listener = world_listen(ps, note, &server);
	client.id = world_connect(ps, note, &client, &param);
}

static void end(void)
{
	vb_cm_destroy_id(client.id);
	if (server.id)
		vb_cm_destroy_id(server.id);
	vb_cm_destroy_id(listener);
	world_end();
}

static void deliver_all(void)
{
	while (world_wire_length)
		world_deliver(world_take(0).mad, MAD_SIZE);
}

static int accept_request(void)
{
	return vb_cm_accept(server.id, with_qp(SERVER_QP), &(struct ibv_ece){});
}

static void assert_bytes(const uint8_t *mad, size_t offset, const char *bytes, size_t length)
{
	assert_memory_equal(mad + offset, bytes, length);
}

/* The offsets are those of a capture of Linux's CM. */
static void messages_have_the_standard_format(void **state)
{
	(void)state;
	begin(RDMA_PS_TCP);

	const struct world_packet req = world_wire[0];

	assert_bytes(req.mad, 0, "\x01\x07\x02\x03\0\0\0\0", 8);
	assert_bytes(req.mad, 16, "\0\x10\0\0\0\0\0\0\0\x01", 10);
	assert_bytes(req.mad, 32, "\0\0\0\0\x01\x06\x1d\x2f\x01\x02\x03\x04\x05\x06\x07\x08", 16);
	assert_bytes(req.mad, 56, "\xab\xcd\xef\x01\0\0\0\x02\0\0\0\xa0", 12);
	assert_bytes(req.mad, 71, "\xa6\xff\xff\x35\xf0\xff\xff\xff\xff", 9);
	assert_bytes(req.mad, 106, "\xff\xff\x7f\x02\0\x01", 6);
	assert_bytes(req.mad, 116, "\0\x40\0\x98", 4);
	assert_bytes(req.mad, 164, "\0\x40", 2);
	assert_bytes(req.mad, 196, "\x7f\0\0\x01hello", 9);
	deliver_all();
	assert_int_equal(accept_request(), 0);

	const struct world_packet rep = world_wire[0];

	assert_memory_equal(rep.mad + 8, req.mad + 8, 8);
	assert_memory_equal(rep.mad + 28, req.mad + 24, 4);
	assert_bytes(rep.mad, 16, "\0\x13", 2);
	assert_bytes(rep.mad, 36, "\x12\x34\x56", 3);
	assert_bytes(rep.mad, 48, "\x01\x02\0\xa0\x01\x02\x03\x04\x05\x06\x07\x08hello", 17);
	deliver_all();
	assert_int_equal(vb_cm_establish(client.id), 0);
	assert_int_equal(vb_cm_disconnect(client.id), 1);
	assert_bytes(world_wire[0].mad, 16, "\0\x14", 2);
	assert_bytes(world_wire[1].mad, 16, "\0\x15", 2);
	assert_bytes(world_wire[1].mad, 32, "\x12\x34\x56", 3);
	end();
}

/* Loses a quarter, repeats a quarter, and delivers in any order. */
static void misbehave(unsigned int *seed)
{
	if (!world_wire_length || rand_r(seed) % 4 == 0) {
		world_wait(20 * VB_MSEC);
		return;
	}

	size_t index = rand_r(seed) % world_wire_length;
	int fate = rand_r(seed) % 4;
	struct world_packet packet = fate == 0 ? world_wire[index] : world_take(index);

	if (fate != 1)
		world_deliver(packet.mad, MAD_SIZE);
}

#define HAD(side, event) ((side).count[RDMA_CM_EVENT_##event])

#define MISBEHAVE_UNTIL(condition)                                         \
	for (uint64_t start = world_now(); !(condition); misbehave(&seed)) \
	assert_true(world_now() - start < 60 * VB_SEC)

static void every_event_comes_once_whatever_the_wire_does(void **state)
{
	(void)state;
	for (unsigned int round = 0, seed = 1; round < 3000; round++) {
		begin(RDMA_PS_TCP);
		MISBEHAVE_UNTIL(server.id && rand_r(&seed) % 4 == 0);
		assert_int_equal(accept_request(), 0);
		MISBEHAVE_UNTIL(HAD(client, CONNECT_RESPONSE) && rand_r(&seed) % 4 == 0);
		assert_int_equal(vb_cm_establish(client.id), 0);
		if (round % 3 != 0)
			assert_true(vb_cm_disconnect(client.id) >= 0);
		if (round % 3 != 1)
			assert_true(vb_cm_disconnect(server.id) >= 0);
		MISBEHAVE_UNTIL(HAD(client, DISCONNECTED) && HAD(server, DISCONNECTED) &&
				!world_wire_length);

		assert_int_equal(HAD(server, CONNECT_REQUEST), 1);
		assert_int_equal(HAD(client, CONNECT_RESPONSE), 1);
		assert_int_equal(HAD(server, ESTABLISHED), 1);
		assert_int_equal(HAD(client, DISCONNECTED) + HAD(server, DISCONNECTED), 2);
		assert_int_equal(HAD(client, REJECTED) + HAD(server, REJECTED), 0);
		end();
	}
}

static void a_lost_answer_is_repeated_without_a_new_request(void **state)
{
	(void)state;
	for (int datagrams = 0; datagrams < 2; datagrams++) {
		begin(datagrams ? RDMA_PS_UDP : RDMA_PS_TCP);
		deliver_all();
		assert_int_equal(datagrams ? accept_request()
					   : vb_cm_reject(server.id, CM_REJ_CONSUMER, NULL, 0),
				 0);
		world_take(0);
		world_wait(50 * VB_MSEC);
		deliver_all();
		assert_int_equal(datagrams ? HAD(client, ESTABLISHED) : HAD(client, REJECTED), 1);
		assert_int_equal(HAD(server, CONNECT_REQUEST), 1);
		end();
	}
}

static void silence_ends_in_a_time_out(void **state)
{
	(void)state;
	begin(RDMA_PS_TCP);
	deliver_all();
	assert_int_equal(accept_request(), 0);
	world_wait(60 * VB_SEC);
	assert_int_equal(HAD(client, UNREACHABLE) + HAD(server, UNREACHABLE), 0);
	world_wait(20 * VB_SEC);
	assert_int_equal(HAD(client, UNREACHABLE) + HAD(server, UNREACHABLE), 2);
	assert_int_equal(client.status, -ETIMEDOUT);
	end();
}

static void a_slow_listener_is_given_more_time_but_not_all(void **state)
{
	int seconds = 0;

	(void)state;
	begin(RDMA_PS_TCP);
	for (; !HAD(client, UNREACHABLE) && seconds < 3600; seconds++) {
		deliver_all();
		world_wait(VB_SEC);
	}
	assert_in_range(seconds, 600, 1800);
	end();
}

static void an_unanswered_disconnect_ends_too(void **state)
{
	(void)state;
	begin(RDMA_PS_TCP);
	deliver_all();
	assert_int_equal(accept_request(), 0);
	deliver_all();
	assert_int_equal(vb_cm_establish(client.id), 0);
	assert_int_equal(vb_cm_disconnect(client.id), 1);
	world_wait(70 * VB_SEC);
	assert_int_equal(HAD(client, DISCONNECTED), 1);
	assert_int_equal(client.status, -ETIMEDOUT);
	end();
}

static void a_bad_request_is_rejected_with_its_reason(void **state)
{
	static const struct {
		uint8_t offset, value, reason;
	} faults[] = {
		{ 39, 0, CM_REJ_INVALID_SERVICE_ID }, { 67, 0xa4, CM_REJ_INVALID_TRANSPORT },
		{ 74, 0x55, CM_REJ_INVALID_MTU },     { 95, 9, CM_REJ_INVALID_GID },
		{ 111, 9, CM_REJ_INVALID_GID },	      { 165, 0x50, CM_REJ_INVALID_SERVICE_ID },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
		begin(RDMA_PS_TCP);
		world_wire[0].mad[faults[i].offset] = faults[i].value;
		deliver_all();
		assert_null(server.id);
		assert_int_equal(HAD(client, REJECTED), 1);
		assert_int_equal(client.status, faults[i].reason);
		end();
	}
}

enum {
	BURST = 2000
};

static struct vb_cm_id *requesters[BURST], *requests[BURST];
static int request_count;

static int keep_request(void *context, const struct vb_cm_event *event)
{
	if (event->request) {
		requests[request_count++] = event->request;
		*event->request_context = context;
	}
	return note(context, &(struct vb_cm_event){ .type = event->type });
}

static void begin_burst(void)
{
	world_begin(true);
	client = server = (struct side){};
	request_count = 0;
	listener = world_listen(RDMA_PS_TCP, keep_request, &server);
	for (int i = 0; i < BURST; i++)
		requesters[i] = world_connect(RDMA_PS_TCP, note, &client, with_qp(i));
}

static void end_burst(void)
{
	for (int i = 0; i < BURST; i++)
		vb_cm_destroy_id(requesters[i]);
	while (request_count)
		vb_cm_destroy_id(requests[--request_count]);
	vb_cm_destroy_id(listener);
	world_end();
}

/* The wire holds 256 messages, and no time passes in which one could be repeated. */
static void a_burst_loses_nothing(void **state)
{
	(void)state;
	begin_burst();
	for (int i = 0; i < BURST; i++) {
		deliver_all();
		assert_true(i < request_count);
		assert_int_equal(
			vb_cm_accept(requests[i], with_qp(SERVER_QP + i), &(struct ibv_ece){}), 0);
		deliver_all();
		assert_int_equal(vb_cm_establish(requesters[i]), 0);
	}
	deliver_all();
	assert_int_equal(HAD(server, ESTABLISHED), BURST);
	for (int i = 0; i < BURST; i++)
		assert_int_equal(vb_cm_disconnect(requesters[i]), 1);
	deliver_all();
	assert_int_equal(HAD(client, DISCONNECTED) + HAD(server, DISCONNECTED), 2 * BURST);
	end_burst();
}

static void a_listener_may_gather_all_requests_before_it_answers(void **state)
{
	(void)state;
	begin_burst();
	for (int ms = 0; ms < 1000; ms++) {
		deliver_all();
		world_wait(VB_MSEC);
	}
	assert_int_equal(request_count, BURST);
	end_burst();
}

static void a_burst_into_silence_times_out_together(void **state)
{
	(void)state;
	begin_burst();
	world_wait(60 * VB_SEC);
	assert_int_equal(HAD(client, UNREACHABLE), 0);
	world_wait(15 * VB_SEC);
	assert_int_equal(HAD(client, UNREACHABLE), BURST);
	end_burst();
}

static void the_first_timer_is_the_earliest(void **state)
{
	struct cm_timer timers[100] = {};
	struct cm_deadline heap[ARRAY_SIZE(timers) + 1];
	struct cm_timers all = { .heap = heap };
	uint64_t due[ARRAY_SIZE(timers)];
	unsigned int seed = 1;

	(void)state;
	memset(due, 0xff, sizeof(due));
	for (int step = 0; step < 20000; step++) {
		struct cm_timer *first = timers_first(&all).timer;
		size_t which = first && step % 5 == 0 ? (size_t)(first - timers)
						      : rand_r(&seed) % ARRAY_SIZE(timers);
		uint64_t earliest = VB_NEVER;

		due[which] = rand_r(&seed) % 3 ? (uint64_t)rand_r(&seed) % 1000 : VB_NEVER;
		if (due[which] == VB_NEVER)
			timers_stop(&all, &timers[which]);
		else
			timers_set(&all, &timers[which], due[which]);
		for (size_t i = 0; i < ARRAY_SIZE(due); i++)
			earliest = vb_min(earliest, due[i]);
		assert_int_equal(timers_first(&all).due, earliest);
		assert_true(!all.count || due[timers_first(&all).timer - timers] == earliest);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(messages_have_the_standard_format),
		cmocka_unit_test(every_event_comes_once_whatever_the_wire_does),
		cmocka_unit_test(a_lost_answer_is_repeated_without_a_new_request),
		cmocka_unit_test(silence_ends_in_a_time_out),
		cmocka_unit_test(a_slow_listener_is_given_more_time_but_not_all),
		cmocka_unit_test(an_unanswered_disconnect_ends_too),
		cmocka_unit_test(a_bad_request_is_rejected_with_its_reason),
		cmocka_unit_test(a_burst_loses_nothing),
		cmocka_unit_test(a_listener_may_gather_all_requests_before_it_answers),
		cmocka_unit_test(a_burst_into_silence_times_out_together),
		cmocka_unit_test(the_first_timer_is_the_earliest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
