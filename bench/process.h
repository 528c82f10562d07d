/* SPDX-License-Identifier: BSD-2-Clause */
/* What all benchmarks share: meters, and a team of processes. */
#ifndef VB_BENCH_PROCESS_H
#define VB_BENCH_PROCESS_H

#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : err(1, "%s", #condition))
#define MIB (1UL << 20)

static inline double seconds_on(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec + now.tv_nsec * 1e-9;
}

static inline double now(void)
{
	return seconds_on(CLOCK_MONOTONIC);
}

static inline int by_value(const void *a, const void *b)
{
	const double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

/* Sorts them. */
static inline double percentile(double *values, int count, int percent)
{
	qsort(values, count, sizeof(*values), by_value);
	return values[count * percent / 100];
}

static inline double resident_mib(void)
{
	FILE *statm = fopen("/proc/self/statm", "r");
	long pages;

	MUST(statm && fscanf(statm, "%*d %ld", &pages) == 1);
	fclose(statm);
	return (double)pages * getpagesize() / MIB;
}

/* @sharing is MAP_SHARED or MAP_PRIVATE. */
static inline void *map_zeros(size_t size, int sharing)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	MUST(memory != MAP_FAILED);
	return memory;
}

struct team {
	pthread_barrier_t *barrier;
	int *offers;
	int rank;
};

/* Returns in each of @size new processes. The caller waits for them, and fails with the first. */
static inline struct team start_team(int size)
{
	pthread_barrier_t *barrier = map_zeros(sizeof(*barrier), MAP_SHARED);
	int *offers = map_zeros(size * sizeof(*offers), MAP_SHARED);
	pthread_barrierattr_t shared;
	int status;

	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	MUST(!pthread_barrier_init(barrier, &shared, size));
	for (int rank = 0; rank < size; rank++) {
		const pid_t child = fork();

		MUST(child >= 0);
		if (!child) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			return (struct team){ barrier, offers, rank };
		}
	}
	while (wait(&status) > 0)
		if (status)
			errx(1, "a process ended with the status %#x", status);
	exit(0);
}

/* Keeps one of the cores that the process was given. Threads that start later share it. */
static inline void take_core(int nth)
{
	cpu_set_t given, one;

	MUST(!sched_getaffinity(0, sizeof(given), &given));
	CPU_ZERO(&one);
	for (int core = 0; core < CPU_SETSIZE; core++)
		if (CPU_ISSET(core, &given) && !nth--)
			CPU_SET(core, &one);
	if (sched_setaffinity(0, sizeof(one), &one))
		errx(1, "two cores are needed");
}

/* Returns in two processes, each with a core of its own. */
static inline struct team start_pair(void)
{
	const struct team team = start_team(2);

	take_core(team.rank);
	return team;
}

static inline void meet(struct team team)
{
	pthread_barrier_wait(team.barrier);
}

/* In a pair: returns the other's @value. */
static inline int trade(struct team team, int value)
{
	team.offers[team.rank] = value;
	meet(team);
	value = team.offers[!team.rank];
	meet(team);
	return value;
}

#endif
