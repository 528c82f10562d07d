// SPDX-License-Identifier: BSD-2-Clause
/*
 * What this machine can do at best, for the ratios of the benchmarks.
 *
 * Prints one "name value unit" line for each figure, the median of ROUNDS. The two processes are
 * pinned to the first two CPUs that they may use. With the argument "latency" it stops after those.
 */
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
	ROUNDS = 5,
	PINGS = 100000,
	MAX_COPY = 8 << 20,
	CACHE_LINE = 128
};

typedef void (*signal_fn)(pid_t peer, _Atomic uint64_t *word, uint64_t value);

static int cpus[2];

static double now(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec * 1e-9;
}

static int by_value(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

static double median(double *v)
{
	qsort(v, ROUNDS, sizeof(*v), by_value);
	return v[ROUNDS / 2];
}

static void find_cpus(void)
{
	cpu_set_t set;
	int found = 0;

	sched_getaffinity(0, sizeof(set), &set);
	for (int cpu = 0; cpu < CPU_SETSIZE && found < 2; cpu++)
		if (CPU_ISSET(cpu, &set))
			cpus[found++] = cpu;
	if (found < 2)
		errx(1, "two CPUs are needed");
}

static void pin(int side)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpus[side], &set);
	sched_setaffinity(0, sizeof(set), &set);
}

static char *map(size_t size, int sharing)
{
	char *p = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

	if (p == MAP_FAILED)
		err(1, "mmap");
	return memset(p, 0, size);
}

static void cma_write(pid_t peer, void *to, void *from, size_t size)
{
	struct iovec local = { from, size }, remote = { to, size };

	if (process_vm_writev(peer, &local, 1, &remote, 1, 0) != (ssize_t)size)
		err(1, "process_vm_writev");
}

static void signal_by_store(pid_t peer, _Atomic uint64_t *word, uint64_t value)
{
	(void)peer;
	atomic_store_explicit(word, value, memory_order_release);
}

static void signal_by_cma(pid_t peer, _Atomic uint64_t *word, uint64_t value)
{
	cma_write(peer, (void *)word, &value, sizeof(value));
}

static void await(_Atomic uint64_t *word, uint64_t value)
{
	while (atomic_load_explicit(word, memory_order_acquire) != value)
		;
}

/* Half a round trip, in microseconds. */
static double ping_pong(int sharing, signal_fn signal)
{
	char *page = map(4096, sharing);
	_Atomic uint64_t *ping = (void *)page, *pong = (void *)(page + CACHE_LINE);
	double took[ROUNDS];
	pid_t child = fork();

	if (child == 0) {
		pid_t parent = getppid();

		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pin(1);
		for (uint64_t n = 1; n <= ROUNDS * PINGS; n++) {
			await(ping, n);
			signal(parent, pong, n);
		}
		_exit(0);
	}
	for (uint64_t round = 0, n = 1; round < ROUNDS; round++) {
		double start = now();

		for (int i = 0; i < PINGS; i++, n++) {
			signal(child, ping, n);
			await(pong, n);
		}
		took[round] = (now() - start) / PINGS / 2 * 1e6;
	}
	waitpid(child, NULL, 0);
	return median(took);
}

/* One core copying the same buffer over and over, in MiB/s; by memcpy if peer is 0. */
static double copy_rate(pid_t peer, char *to, char *from, size_t size)
{
	size_t copies = (1ul << 30) / size;
	double rate[ROUNDS];

	for (int round = 0; round < ROUNDS; round++) {
		double start = now();

		for (size_t i = 0; i < copies; i++) {
			if (peer)
				cma_write(peer, to, from, size);
			else
				memcpy(to, from, size);
			__asm__ volatile("" ::: "memory");
		}
		rate[round] = 1024 / (now() - start);
	}
	return median(rate);
}

int main(int argc, char **argv)
{
	static const size_t sizes[] = { 4096, 65536, 1 << 20, MAX_COPY };
	char *from = map(MAX_COPY, MAP_PRIVATE), *to = map(MAX_COPY, MAP_PRIVATE);
	pid_t idle;

	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	find_cpus();
	pin(0);
	printf("store_latency %.3f us\n", ping_pong(MAP_SHARED, signal_by_store));
	printf("cma_latency %.3f us\n", ping_pong(MAP_PRIVATE, signal_by_cma));
	fflush(stdout);
	if (argc > 1 && !strcmp(argv[1], "latency"))
		return 0;

	idle = fork();
	if (idle == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pause();
	}
	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
		printf("memcpy_%zu %.0f MiB/s\n", sizes[i], copy_rate(0, to, from, sizes[i]));
		printf("cma_%zu %.0f MiB/s\n", sizes[i], copy_rate(idle, to, from, sizes[i]));
	}
	kill(idle, SIGKILL);
	return 0;
}
