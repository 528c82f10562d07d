// SPDX-License-Identifier: BSD-2-Clause
/* Threads that poll, and not enough cores for them. bench/crowd.c has what that costs. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#include "support/harness.h"
#include "support/spin.h"

enum {
	ROUNDS = 20
};

static struct poller {
	struct endpoint *ep;
	pthread_t thread;
	atomic_long done;
	atomic_int tid;
} pollers[SANITIZED ? 16 : 64];

static atomic_bool stopping, parked;
static sem_t release;

static void *keep_adding(void *argument)
{
	struct poller *self = argument;

	self->tid = gettid();
	for (; !stopping; self->done++) {
		spin_for_fetch_add(self->ep);
		assert_int_equal(peek_word(self->ep->buf), self->done);
	}
	return NULL;
}

static void start_pollers(size_t count)
{
	for (size_t i = 0; i < count; i++)
		assert_ok(pthread_create(&pollers[i].thread, NULL, keep_adding, &pollers[i]));
}

static void stop_pollers(size_t count)
{
	stopping = true;
	while (count--)
		assert_ok(pthread_join(pollers[count].thread, NULL));
}

TEST(every_thread_of_a_crowd_gets_its_completions)
{
	keep_one_core();
	start_peer();
	for (size_t i = 0; i < ARRAY_SIZE(pollers); i++)
		pollers[i].ep = connected_endpoint(.size = 16, .timeout = 0);
	if (is_peer())
		return;
	start_pollers(ARRAY_SIZE(pollers));
	for (size_t i = 0; i < ARRAY_SIZE(pollers); i++)
		await_true(pollers[i].done >= ROUNDS);
	stop_pollers(ARRAY_SIZE(pollers));
}

static void park(int number)
{
	(void)number;
	parked = true;
	while (sem_wait(&release))
		;
	parked = false;
}

static long times_slept(const struct poller *poller)
{
	char line[256];
	long count = -1;

	snprintf(line, sizeof(line), "/proc/self/task/%d/status", poller->tid);

	FILE *status = fopen(line, "re");

	assert_non_null(status);
	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, "voluntary", strlen("voluntary")))
			count = strtol(strchr(line, ':') + 1, NULL, 10);
	fclose(status);
	return count;
}

TEST(a_poller_works_or_sleeps_wherever_another_has_lost_its_core)
{
	if (THREAD_SANITIZED)
		skip_test("TSan does not let a signal interrupt the library");
	assert_ok(sem_init(&release, 0, 0));
	signal(SIGUSR1, park);
	for (int i = 0; i < 2; i++) {
		pollers[i].ep = open_endpoint(.timeout = 0);
		connect_locally(pollers[i].ep, pollers[i].ep);
	}
	start_pollers(2);
	for (int round = 0; round < ROUNDS; round++) {
		const long before = pollers[0].done;

		await_true(pollers[0].done > before + 10 && pollers[1].done);
		assert_ok(pthread_kill(pollers[0].thread, SIGUSR1));
		await_true(parked);

		const long done = pollers[1].done, slept = times_slept(&pollers[1]);

		await_true(pollers[1].done > done + 10 || times_slept(&pollers[1]) > slept + 10);
		assert_ok(sem_post(&release));
		await_true(!parked);
	}
	stop_pollers(2);
}
