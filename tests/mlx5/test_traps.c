// SPDX-License-Identifier: BSD-2-Clause
/* A store to a UAR traps, in whatever form and thread it is made, unless that would do harm. */
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <threads.h>

#include "rings.h"

#if defined(__x86_64__)
#define TRAPS (!THREAD_SANITIZED)
#else
#define TRAPS false
#endif

static struct direct d;
static uint16_t counter;

static void open_rings(void)
{
	struct endpoint *ep = open_endpoint();

	connect_locally(ep, ep);
	d = take_endpoint(ep);
}

static struct wqe record_nop(void)
{
	struct wqe wqe = wqe_of(MLX5_OPCODE_NOP, 0);

	seal(&d.qp, &wqe);
	record_sealed(&d.qp, &wqe);
	return wqe;
}

/* Only a trap has it complete before the next instruction. */
static void expect_nop(bool at_once)
{
	if (at_once && TRAPS)
		assert_true(has_cqe(&d.cq));
	expect_cqe(&d.cq, MLX5_CQE_REQ, counter++);
}

static void ring_nop(void)
{
	ring_send(&d.qp, wqe_of(MLX5_OPCODE_NOP, 0));
}

static void store_in_halves(void *to, const void *wqe)
{
	for (int half = 0; half < 2; half++)
		((volatile uint32_t *)to)[half] = ((const uint32_t *)wqe)[half];
}

static void store_by_memcpy(void *to, const void *wqe)
{
	void *(*volatile copy)(void *, const void *, size_t) = memcpy;

	copy(to, wqe, 64);
}

static void store_by_exchange(void *to, const void *wqe)
{
	__atomic_exchange_n((uint64_t *)to, *(const uint64_t *)wqe, __ATOMIC_SEQ_CST);
}

static void store_in_bytes(void *to, const void *wqe)
{
	for (int i = 0; i < 8; i++)
		((volatile uint8_t *)to)[i] = ((const uint8_t *)wqe)[i];
}

#if defined(__x86_64__)
/* The loads between the stores must have their effect, and the store behind them too. */
static void store_among_loads(void *to, const void *wqe)
{
	uint64_t seen[3] = { 0 }, word;

	__asm__ volatile("movdqu (%[wqe]), %%xmm9; movups %%xmm9, (%[to]);"
			 "mov 4(%[wqe]), %k[word]; movnti %[word], 16(%[to]);"
			 "movups 1(%[wqe]), %%xmm9; movntdq %%xmm9, 32(%[to]);"
			 "mov %[word], (%[seen]); movups %%xmm9, 8(%[seen])"
			 : [word] "=&r"(word)
			 : [to] "r"(to), [wqe] "r"(wqe), [seen] "r"(seen)
			 : "xmm9", "memory");
	assert_int_equal(seen[0], ((const uint32_t *)wqe)[1]);
	assert_memory_equal(seen + 1, (const char *)wqe + 1, 16);
}

static void store_indexed(void *to, const void *wqe)
{
	__asm__ volatile("lea -0x1018(%0), %%r13; mov $3, %%r12d; movq (%1), %%xmm1;"
			 "movq %%xmm1, 0x1000(%%r13, %%r12, 8)"
			 :
			 : "r"(to), "r"(wqe)
			 : "r12", "r13", "xmm1", "memory");
}
#endif

static const struct {
	const char *name;
	void (*store)(void *to, const void *wqe);
	bool traps;
} forms[] = {
	{ "in halves", store_in_halves, true },	     { "by memcpy", store_by_memcpy, true },
	{ "by exchange", store_by_exchange, false }, { "in bytes", store_in_bytes, false },
#if defined(__x86_64__)
	{ "among loads", store_among_loads, true },  { "indexed", store_indexed, true },
#endif
};

TEST_EACH(any_store_rings, forms)
{
	open_rings();
	for (size_t i = 0; i < 4; i++) {
		_Alignas(8) const struct wqe wqe = record_nop();

		row->store((char *)d.qp.dv.bf.reg + i % 2 * d.qp.dv.bf.size, wqe.bytes);
		expect_nop(row->traps);
	}
}

TEST(a_stream_of_doorbells_goes_to_the_poller_and_comes_back)
{
	bool trapped = false;

	open_rings();
	for (int burst = 0; burst < 50; burst++) {
		for (int i = 0; i < 50; i++)
			ring_nop();
		for (int i = 0; i < 50; i++)
			expect_nop(false);
	}
	for (int64_t since = now_ms(); TRAPS && !trapped; keep_waiting(since, "a trap")) {
		sleep_ms(QUIET_MS);
		ring_nop();
		trapped = has_cqe(&d.cq);
		expect_nop(false);
	}
}

static void block_all(void)
{
	sigset_t all;

	sigfillset(&all);
	assert_ok(pthread_sigmask(SIG_BLOCK, &all, NULL));
}

static void *ring_when_open(void *opened)
{
	sigset_t blocked;

	if (opened)
		pthread_barrier_wait(opened);
	ring_nop();
	expect_nop(!opened);
	assert_ok(pthread_sigmask(SIG_BLOCK, NULL, &blocked));
	assert_true(sigismember(&blocked, SIGSEGV));
	return NULL;
}

static int ring_in_c11_thread(void *unused)
{
	return ring_when_open(unused) != NULL;
}

TEST(threads_that_begin_with_all_signals_blocked_can_ring)
{
	pthread_t thread;
	thrd_t c11_thread;

	open_rings();
	block_all();
	ring_when_open(NULL);
	assert_ok(pthread_create(&thread, NULL, ring_when_open, NULL));
	assert_ok(pthread_join(thread, NULL));
	/* The sanitizers do not know those. */
	if (!SANITIZED) {
		assert_int_equal(thrd_create(&c11_thread, ring_in_c11_thread, NULL), thrd_success);
		assert_int_equal(thrd_join(c11_thread, NULL), thrd_success);
	}
}

TEST(a_thread_that_blocked_all_signals_beforehand_can_ring)
{
	pthread_barrier_t opened;
	pthread_t thread;

	assert_ok(pthread_barrier_init(&opened, NULL, 2));
	block_all();
	assert_ok(pthread_create(&thread, NULL, ring_when_open, &opened));
	open_rings();
	pthread_barrier_wait(&opened);
	assert_ok(pthread_join(thread, NULL));
}

static void ring_in_handler(int number)
{
	(void)number;
	ring_nop();
}

TEST(a_handler_that_blocks_all_signals_can_ring)
{
	struct sigaction action = { .sa_handler = ring_in_handler };

	open_rings();
	sigfillset(&action.sa_mask);
	assert_ok(sigaction(SIGUSR1, &action, NULL));
	assert_ok(raise(SIGUSR1));
	expect_nop(false);
}

static const struct {
	const char *name;
	size_t size;
	bool traps;
} stacks[] = { { "small", 20 * KIB, false }, { "large", 128 * KIB, true } };

TEST_EACH(the_programs_own_handler_and_its_stack_are_spared, stacks)
{
	static uint8_t room[256 * KIB];
	const stack_t stack = { .ss_sp = room + sizeof(room) - row->size, .ss_size = row->size };
	const struct sigaction crash = { .sa_handler = _exit, .sa_flags = SA_ONSTACK };
	stack_t before;

	open_rings();
	assert_ok(sigaltstack(&stack, &before));
	assert_ok(sigaction(SIGSEGV, &crash, NULL));
	ring_nop();
	expect_nop(row->traps);
	assert_zero(room, sizeof(room) - row->size);
	assert_ok(sigaltstack(&before, NULL));
}

TEST(a_store_in_a_forked_child_does_nothing)
{
	pid_t child;

	open_rings();
	child = fork_bound();
	if (!child) {
		ring_nop();
		_exit(has_cqe(&d.cq));
	}
	await_child(child);
	expect_no_cqe(&d.cq);
}

static const struct {
	const char *name;
	bool late;
} tracers[] = { { "from the start", false }, { "that attaches later", true } };

TEST_EACH(a_debugger_stops_at_one_doorbell_at_most, tracers)
{
	const pid_t child = fork_bound();
	int status, stops = 0;

	if (!child) {
		if (row->late) {
			open_rings();
			ring_nop();
			expect_nop(true);
		}
		assert_ok(ptrace(PTRACE_TRACEME, 0, NULL, NULL));
		if (!row->late)
			open_rings();
		/* As long as a person takes at least. */
		sleep_ms(row->late ? 100 : 0);
		for (int i = 0; i < 10; i++) {
			ring_nop();
			expect_nop(false);
		}
		_exit(0);
	}
	while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
		stops += WSTOPSIG(status) == SIGSEGV;
		assert_ok(ptrace(PTRACE_CONT, child, NULL, (long)WSTOPSIG(status)));
	}
	assert_int_equal(status, 0);
	assert_int_equal(stops, row->late && TRAPS);
}
