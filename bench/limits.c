// SPDX-License-Identifier: BSD-2-Clause
/*
 * Usage: limits store|cma|copy
 * What this machine can do at best: the one-way time of a word that is stored in shared memory or
 * written with process_vm_writev, or the rates at which one core copies. Each is a median.
 */
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/uio.h>

#include "process.h"

enum {
	ROUNDS = 5,
	STORE_PINGS = 2000,
	CMA_PINGS = 20000,
	LARGEST_COPY = 8 << 20,
};

struct word {
	_Alignas(128) _Atomic uint64_t value;
};

static pid_t peer;

static struct team start_peers(void)
{
	const struct team team = start_pair();

	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	peer = trade(team, getpid());
	return team;
}

static void cma_write(void *to, void *from, size_t size)
{
	const struct iovec local = { from, size }, remote = { to, size };

	MUST(process_vm_writev(peer, &local, 1, &remote, 1, 0) == (ssize_t)size);
}

static void give(struct word *word, uint64_t value, bool cma)
{
	if (cma)
		cma_write(word, &value, sizeof(value));
	else
		atomic_store_explicit(&word->value, value, memory_order_release);
}

static void ping_pong(bool cma)
{
	struct word *words = map_zeros(2 * sizeof(*words), cma ? MAP_PRIVATE : MAP_SHARED);
	const int pings = cma ? CMA_PINGS : STORE_PINGS;
	const struct team team = start_peers();
	double took[ROUNDS];
	uint64_t count = 0;

	for (int round = 0; round < ROUNDS; round++) {
		const double start = now();

		for (int i = 0; i < pings; i++) {
			count++;
			if (!team.rank)
				give(&words[1], count, cma);
			while (atomic_load(&words[team.rank].value) != count)
				;
			if (team.rank)
				give(&words[0], count, cma);
		}
		took[round] = (now() - start) / pings / 2 * 1e6;
	}
	if (!team.rank)
		printf("%s_latency %.3f us\n", cma ? "cma" : "store", percentile(took, ROUNDS, 50));
}

static void copy_rate(char *to, char *from, size_t size, bool cma)
{
	double rates[ROUNDS];

	for (int round = 0; round < ROUNDS; round++) {
		const double start = now();

		for (size_t copied = 0; copied < 256 * MIB; copied += size) {
			if (cma)
				cma_write(to, from, size);
			else
				memcpy(to, from, size);
			atomic_signal_fence(memory_order_seq_cst); /* so that no copy is left out */
		}
		rates[round] = 256 / (now() - start);
	}
	printf("%s_%zu %.0f MiB/s\n", cma ? "cma" : "memcpy", size, percentile(rates, ROUNDS, 50));
}

static void copy_rates(void)
{
	static const size_t sizes[] = { 4096, 65536, MIB, LARGEST_COPY, 0 };
	char *from = memset(map_zeros(LARGEST_COPY, MAP_PRIVATE), 1, LARGEST_COPY);
	char *to = map_zeros(LARGEST_COPY, MAP_PRIVATE);
	const struct team team = start_peers();

	for (const size_t *size = sizes; *size && !team.rank; size++) {
		copy_rate(to, from, *size, false);
		copy_rate(to, from, *size, true);
	}
	meet(team);
}

int main(int argc, char **argv)
{
	const char *what = argc == 2 ? argv[1] : "";

	if (!strcmp(what, "store") || !strcmp(what, "cma"))
		ping_pong(!strcmp(what, "cma"));
	else if (!strcmp(what, "copy"))
		copy_rates();
	else
		errx(2, "usage: limits store|cma|copy");
	return 0;
}
