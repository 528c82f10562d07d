// SPDX-License-Identifier: BSD-2-Clause
/* A worker: a sending thread, a receiving thread, and one that changes things under them. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "soak.h"

void give_up(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: process %d: not so: %s (errno %d)\n", file, line, getpid(),
		condition, errno);
	_exit(1);
}

uint64_t worker_seed(const struct worker *worker)
{
	return (worker->soak->seed << 32 | atomic_fetch_add(&worker->soak->starts, 1)) * 2 + 1;
}

static uint64_t pattern_word(uint64_t seed, uint32_t offset)
{
	return (seed + 1) * UINT64_C(0x9e3779b97f4a7c15) + offset * UINT64_C(0x100000001b3);
}

void fill(uint8_t *bytes, uint32_t length, uint64_t seed)
{
	for (uint32_t at = 0; at < length; at += sizeof(uint64_t)) {
		const uint64_t word = pattern_word(seed, at);

		memcpy(bytes + at, &word, length - at < sizeof(word) ? length - at : sizeof(word));
	}
}

bool holds(const uint8_t *bytes, uint32_t length, uint64_t seed)
{
	static _Thread_local uint8_t expected[MAX_MESSAGE];

	fill(expected, length, seed);
	return !memcmp(bytes, expected, length);
}

uint32_t message_length(uint32_t connection, uint32_t sequence)
{
	uint64_t state = ((uint64_t)connection << 32 | sequence) * 2 + 1;

	if (draw(&state, 4))
		return draw(&state, 300);
	return draw(&state, (draw(&state, 8) ? USUAL_MESSAGE : MAX_MESSAGE) + 1);
}

/* Polls for a while, as a polling program, and then sleeps, as one that leaves it to the device. */
void take_a_breath(unsigned int *idle_polls)
{
	if (++*idle_polls > 40)
		usleep(*idle_polls < 60 ? 200 : 2000);
}

static void fork_a_child(const struct worker *worker, bool exec)
{
	const pid_t child = fork();
	struct ibv_wc wc;
	int status;

	check(child >= 0);
	if (!child && exec)
		execlp("true", "true", NULL);
	/* What it inherited must neither work nor hang. */
	if (!child)
		_exit(ibv_poll_cq(worker->recv_cq, 1, &wc) > 0);
	check(waitpid(child, &status, 0) == child && status == 0);
}

static void do_a_chore(const struct worker *worker, uint64_t *random)
{
	static uint8_t memory[4096];
	const uint32_t chore = draw(random, 64);
	struct ibv_mr *mr;

	if (chore < 32) {
		check(!ibv_resize_cq(chore % 2 ? worker->send_cq : worker->recv_cq,
				     CQ_ENTRIES + (int)draw(random, 2000)));
	} else if (chore < 52) {
		check((mr = ibv_reg_mr(worker->pd, memory, sizeof(memory),
				       IBV_ACCESS_REMOTE_READ)));
		check(!ibv_dereg_mr(mr));
	} else if (chore < 62) {
		check(!ibv_destroy_qp(create_rc(worker, worker->send_cq, NULL)));
	} else {
		fork_a_child(worker, chore % 2);
	}
	worker->soak->chores++;
}

int worker_main(struct soak *soak, int index)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct worker worker = { .soak = soak, .index = index };
	uint64_t random = worker_seed(&worker);
	struct ibv_context *context;
	pthread_t sender, receiver;

	check(devices && devices[0] && (context = ibv_open_device(devices[0])));
	check((worker.pd = ibv_alloc_pd(context)));
	check((worker.send_cq = ibv_create_cq(context, CQ_ENTRIES, NULL, NULL, 0)));
	check((worker.recv_cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(
		       context, &(struct ibv_cq_init_attr_ex){ .cqe = CQ_ENTRIES }))));
	check(!pthread_create(&sender, NULL, sender_thread, &worker));
	check(!pthread_create(&receiver, NULL, receiver_thread, &worker));
	while (!soak->over) {
		do_a_chore(&worker, &random);
		usleep(draw(&random, 8000));
	}
	check(!pthread_join(sender, NULL) && !pthread_join(receiver, NULL));
	check(!ibv_destroy_cq(worker.send_cq) && !ibv_destroy_cq(worker.recv_cq));
	check(!ibv_dealloc_pd(worker.pd) && !ibv_close_device(context));
	ibv_free_device_list(devices);
	return 0;
}
