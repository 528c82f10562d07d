// SPDX-License-Identifier: BSD-2-Clause
/* A region means its pages, whatever the program does with their addresses: see pin_user_pages().
 */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/harness.h"

#define SIZE (256 * KIB)
#define READ_WRITE (PROT_READ | PROT_WRITE)

static uint8_t *map_at(void *address, size_t size, int flags)
{
	uint8_t *memory = mmap(address, size, READ_WRITE, MAP_ANONYMOUS | flags, -1, 0);

	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

static uint8_t *private_pages(void)
{
	return map_at(NULL, SIZE, MAP_PRIVATE);
}

static uint8_t *shared_pages(void)
{
	return map_at(NULL, SIZE, MAP_SHARED);
}

static uint8_t *attached_pages(void)
{
	const int id = shmget(IPC_PRIVATE, SIZE, 0600);
	uint8_t *memory = shmat(id, NULL, 0);

	assert_ok(shmctl(id, IPC_RMID, NULL));
	return memory;
}

static void map_anew(uint8_t *memory)
{
	map_at(memory, SIZE, MAP_PRIVATE | MAP_FIXED_NOREPLACE);
}

static void unmap(uint8_t *memory)
{
	assert_ok(munmap(memory, SIZE));
	map_anew(memory);
}

static void unmap_by_number(uint8_t *memory)
{
	assert_ok(syscall(SYS_munmap, memory, SIZE));
	map_anew(memory);
}

static void unmap_in_pieces(uint8_t *memory)
{
	for (size_t first = 0; first < 3; first++)
		for (size_t at = first * page_size(); at < SIZE; at += 3 * page_size())
			assert_ok(munmap(memory + at, page_size()));
	map_anew(memory);
}

static void map_over(uint8_t *memory)
{
	map_at(memory, SIZE, MAP_PRIVATE | MAP_FIXED);
}

static void move_over(uint8_t *memory)
{
	assert_ptr_equal(mremap(private_pages(), SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, memory),
			 memory);
}

static void shrink(uint8_t *memory)
{
	assert_ptr_equal(mremap(memory, SIZE, page_size(), 0), memory);
	assert_ok(munmap(memory, page_size()));
	map_anew(memory);
}

static void discard(uint8_t *memory)
{
	assert_ok(madvise(memory, SIZE, MADV_DONTNEED));
}

static void detach(uint8_t *memory)
{
	assert_ok(shmdt(memory));
	map_anew(memory);
}

/* Each leaves zeros at the address. */
static const struct {
	const char *name;
	uint8_t *(*get)(void);
	void (*give_up)(uint8_t *memory);
	const char *call;
} departures[] = {
	{ "munmap", private_pages, unmap, "munmap" },
	{ "munmap of shared pages", shared_pages, unmap, "munmap" },
	{ "munmap by syscall()", private_pages, unmap_by_number, "munmap" },
	{ "munmap page by page", private_pages, unmap_in_pieces, "munmap" },
	{ "MAP_FIXED", private_pages, map_over, "MAP_FIXED" },
	{ "mremap onto it", private_pages, move_over, "mremap" },
	{ "mremap that shrinks", private_pages, shrink, " by m" },
	{ "MADV_DONTNEED", private_pages, discard, "madvise" },
	{ "shmdt", attached_pages, detach, "shmdt" },
};

/* The peer, or its own endpoint, lends @memory with a pattern in it. */
static void lend(struct endpoint *ep, uint8_t *memory, size_t size)
{
	fill_pattern(memory, size, 1);
	use_region(ep, owned(ibv_reg_mr(ep->pd, memory, size, ACCESS_ALL)));
}

/* What was there is read, and what is written stays. */
static void use_remote_pages(struct endpoint *ep, size_t size)
{
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = size);
	assert_pattern(ep->buf, size, 1);
	fill_pattern(ep->buf, size, 2);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = size);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8);
	assert_pattern(ep->buf, 8, 2);
	memset(ep->buf, 0, size);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = size);
	assert_pattern(ep->buf, size, 2);
}

TEST_EACH(a_peer_goes_on_in_the_old_pages_and_the_first_use_is_explained, departures,
	  ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair(.size = SIZE);
	const char *said;

	if (is_peer())
		lend(ep, row->get(), SIZE);
	exchange_addresses(ep);
	if (!is_peer()) {
		/* So that the way to write there directly is known. */
		fill_pattern(ep->buf, SIZE, 1);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
		barrier();
		barrier();
		use_remote_pages(ep, SIZE);
		barrier();
		return;
	}
	barrier();
	row->give_up(ep->buf);
	capture_stderr();
	barrier();
	barrier();
	said = captured_stderr();
	assert_zero(ep->buf, SIZE);
	assert_contains(said, "is stale");
	assert_contains(said, row->call);
	assert_int_equal(count_lines(said), 1);
}

static struct endpoint *user, *lender;

static void connect_to_lender(uint8_t *memory, size_t size)
{
	setenv("VERBATIM_QUIET", "1", 1);
	user = open_endpoint(.size = SIZE);
	lender = open_endpoint();
	lend(lender, memory, size);
	connect_locally(user, lender);
}

TEST(a_stale_key_sends_the_old_data_and_a_new_one_the_new)
{
	uint8_t *memory = private_pages();

	connect_to_lender(memory, SIZE);
	unmap(memory);
	fill_pattern(memory, SIZE, 3);
	complete_send(lender, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = SIZE);
	assert_pattern(user->buf, SIZE, 1);
	assert_ok(ibv_rereg_mr(lender->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0));
	complete_send(lender, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = SIZE);
	assert_pattern(user->buf, SIZE, 1);
	assert_ok(ibv_rereg_mr(lender->mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, memory, SIZE, 0));
	complete_send(lender, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = SIZE);
	assert_pattern(user->buf, SIZE, 3);
}

TEST(pages_that_the_program_moves_take_the_region_along)
{
	uint8_t *memory = private_pages(), *place = private_pages();

	connect_to_lender(memory, SIZE);
	assert_ptr_equal(mremap(memory, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, place), place);
	map_anew(memory);
	use_remote_pages(user, SIZE);
	assert_pattern(place, SIZE, 2);
	assert_zero(memory, SIZE);
}

TEST(protection_does_not_stop_the_device)
{
	uint8_t *memory = private_pages();

	connect_to_lender(memory, SIZE);
	assert_ok(mprotect(memory, SIZE, PROT_NONE));
	use_remote_pages(user, SIZE);
	assert_ok(mprotect(memory, SIZE, PROT_READ));
	assert_pattern(memory, SIZE, 2);
}

TEST(the_part_that_stays_is_still_the_programs)
{
	uint8_t *memory = private_pages();

	connect_to_lender(memory, SIZE);
	map_at(memory + SIZE / 2, SIZE / 2, MAP_PRIVATE | MAP_FIXED);
	use_remote_pages(user, SIZE);
	assert_pattern(memory, SIZE / 2, 2);
	assert_zero(memory + SIZE / 2, SIZE / 2);
}

TEST(a_call_that_fails_changes_nothing)
{
	uint8_t *memory = private_pages();

	connect_to_lender(memory, SIZE);
	assert_int_equal(munmap(memory + 1, SIZE), -1);
	assert_ptr_equal(mmap(memory, SIZE, READ_WRITE, MAP_PRIVATE | MAP_FIXED, -1, 0),
			 MAP_FAILED);
	assert_int_equal(errno, EBADF);
	use_remote_pages(user, SIZE);
	assert_pattern(memory, SIZE, 2);
}

static const struct {
	const char *name;
	int mmap_threshold;
} heaps[] = { { "a mapped chunk", SIZE / 2 }, { "the top of the heap", 4 * SIZE } };

TEST_EACH(memory_that_free_gives_back_stays_with_its_region, heaps)
{
	struct ibv_mr *mr;
	uint8_t *chunk, *again;
	uintptr_t start;

	if (SANITIZED)
		skip_test("a sanitizer has an allocator of its own");
	connect_to_lender(private_pages(), SIZE);
	assert_true(mallopt(M_MMAP_THRESHOLD, row->mmap_threshold) && mallopt(M_TOP_PAD, 0));
	chunk = malloc(2 * SIZE);
	/* What the region allocates must not lie above it. */
	start = (uintptr_t)chunk + SIZE;
	fill_pattern(chunk + SIZE, SIZE, 1);
	mr = owned(ibv_reg_mr(lender->pd, chunk + SIZE, SIZE, ACCESS_ALL));
	free(chunk);
	malloc_trim(0);
	again = calloc(2, SIZE);
	user->remote.addr = start;
	user->remote.rkey = mr->rkey;
	/* Not the last page, which the heap may have kept. */
	use_remote_pages(user, SIZE - 2 * page_size());
	assert_zero(again, 2 * SIZE);
	free(again);
}

TEST(the_old_pages_go_with_the_last_region_that_has_them)
{
	const size_t size = 64 * MIB;
	uint8_t *memory = map_at(NULL, size, MAP_PRIVATE);
	struct ibv_pd *pd = owned(ibv_alloc_pd(open_context()));
	struct ibv_mr *first = owned(ibv_reg_mr(pd, memory, size, ACCESS_ALL));
	struct ibv_mr *second = owned(ibv_reg_mr(pd, memory, size, ACCESS_ALL));
	const size_t before = resident_bytes();

	assert_ok(munmap(memory, size));
	destroy(first);
	assert_in_range(resident_bytes(), before - size / 8, before + size / 8);
	destroy(second);
	assert_true(resident_bytes() < before - size / 2);
}

TEST(a_child_may_unmap_what_its_parent_has_registered)
{
	uint8_t *memory = private_pages();
	pid_t child;

	connect_to_lender(memory, SIZE);
	child = fork_bound();
	if (!child) {
		unmap(memory);
		_exit(0);
	}
	await_child(child);
	use_remote_pages(user, SIZE);
	assert_pattern(memory, SIZE, 2);
}

static const struct {
	const char *name;
	unsigned int access;
	const char *variable;
} followers[] = { { "on demand", IBV_ACCESS_ON_DEMAND, "UNUSED" },
		  { "under --no-pinning", 0, "VERBATIM_NO_PINNING" } };

TEST_EACH(a_region_follows_its_addresses, followers)
{
	uint8_t *memory = private_pages();

	setenv(row->variable, "1", 1);
	connect_to_lender(private_pages(), SIZE);
	user->remote.addr = (uintptr_t)memory;
	user->remote.rkey =
		owned(ibv_reg_mr(lender->pd, memory, SIZE, ACCESS_ALL | row->access))->rkey;
	unmap(memory);
	fill_pattern(memory, SIZE, 1);
	use_remote_pages(user, SIZE);
	assert_pattern(memory, SIZE, 2);
}
