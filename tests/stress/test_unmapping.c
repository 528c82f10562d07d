// SPDX-License-Identifier: BSD-2-Clause
/*
 * Threads give registered memory up, in every way, while a peer's threads write and read it. The
 * peer must find its own data again, and the pages that come next must get none of it.
 */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "support/harness.h"

#define SIZE (128 * KIB)
/* More than an arena has to spare, so that it has a mapping of its own. */
#define BLOCK (8 * SIZE)

enum {
	THREADS = 8
};

enum way {
	UNMAP,
	MAP_OVER,
	DISCARD,
	MOVE_AWAY,
	FREE,
	WAYS
};

/* What a thread and its partner share. Each only raises its own two counts. */
static struct lane {
	uint64_t address;
	uint32_t rkey;
	atomic_uint lent, recalled;
	atomic_uint returned, trips;
	atomic_bool over;
} * lanes;

static struct endpoint *endpoints[THREADS];

static uint8_t *map(void *address, int flags)
{
	uint8_t *memory = mmap(address, SIZE, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

/* Returns new pages, at the same address unless another thread has been quicker. */
static uint8_t *give_up(uint8_t *memory, enum way way)
{
	uint8_t *elsewhere;

	switch (way) {
	case MAP_OVER:
		return map(memory, MAP_FIXED);
	case DISCARD:
		assert_ok(madvise(memory, SIZE, MADV_DONTNEED));
		return memory;
	case FREE:
		free(memory);
		return malloc(BLOCK);
	case MOVE_AWAY:
		elsewhere = map(NULL, 0);
		assert_ptr_equal(
			mremap(memory, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere),
			elsewhere);
		assert_ok(munmap(elsewhere, SIZE));
		return map(memory, 0);
	default:
		assert_ok(munmap(memory, SIZE));
		return map(memory, 0);
	}
}

static void await_trips(struct lane *lane, unsigned int more)
{
	const unsigned int before = lane->trips;

	await_true(lane->trips - before >= more);
}

static void lend_once(struct lane *lane, struct ibv_pd *pd, enum way way, uint64_t seed)
{
	uint8_t *memory = way == FREE ? malloc(BLOCK) : map(NULL, 0);
	struct ibv_mr *mr = ibv_reg_mr(pd, memory, SIZE, ACCESS_ALL);

	assert_non_null(mr);
	lane->address = (uintptr_t)memory;
	lane->rkey = mr->rkey;
	lane->lent++;
	await_trips(lane, 1);
	memory = give_up(memory, way);
	fill_pattern(memory, SIZE, seed);
	await_trips(lane, 3);
	lane->recalled++;
	await_true(lane->returned == lane->recalled);
	assert_pattern(memory, SIZE, seed);
	assert_ok(ibv_dereg_mr(mr));
	if (way == FREE)
		free(memory);
	else
		assert_ok(munmap(memory, SIZE));
}

static void *lend(void *argument)
{
	struct lane *lane = argument;
	const int64_t end = now_ms() + 1000 * strtol(getenv("SOAK_SECONDS") ?: "2", NULL, 10);
	struct random random = random_stream(lane - lanes);

	/* A sanitizer's free() keeps the pages, and reports their use. */
	for (int round = 0; round < WAYS || now_ms() < end; round++)
		lend_once(lane, endpoints[lane - lanes]->pd, round % (SANITIZED ? FREE : WAYS),
			  random_next(&random));
	lane->over = true;
	return NULL;
}

/* Half of the WRITEs are of one word, which may go straight into the peer's memory. */
static void make_trip(struct endpoint *ep, struct random *random)
{
	const uint32_t length = random_between(random, 0, 1) ? 8 : random_between(random, 1, SIZE);
	const uint32_t offset = random_between(random, 0, SIZE - length) & -8;
	const uint64_t seed = random_next(random);

	fill_pattern(ep->buf, length, seed);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = length,
		      .remote_offset = offset);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .offset = SIZE, .length = length,
		      .remote_offset = offset);
	assert_pattern(ep->buf + SIZE, length, seed);
}

static void *borrow(void *argument)
{
	struct lane *lane = argument;
	struct endpoint *ep = endpoints[lane - lanes];
	struct random random = random_stream(THREADS + (lane - lanes));

	for (;; lane->returned++) {
		await_true(lane->over || lane->lent != lane->returned);
		if (lane->lent == lane->returned)
			return NULL;
		ep->remote.addr = lane->address;
		ep->remote.rkey = lane->rkey;
		for (; lane->recalled == lane->returned; lane->trips++)
			make_trip(ep, &random);
	}
}

TEST(no_byte_lands_in_new_pages)
{
	pthread_t threads[THREADS];

	setenv("VERBATIM_QUIET", "1", 1);
	mallopt(M_MMAP_THRESHOLD, SIZE / 2);
	lanes = shared_memory(THREADS * sizeof(*lanes));
	start_peer();
	for (int i = 0; i < THREADS; i++)
		endpoints[i] = connected_endpoint(.size = 2 * SIZE, .timeout = 18);
	for (int i = 0; i < THREADS; i++)
		assert_ok(pthread_create(&threads[i], NULL, is_peer() ? borrow : lend, &lanes[i]));
	for (int i = 0; i < THREADS; i++)
		assert_ok(pthread_join(threads[i], NULL));
}
