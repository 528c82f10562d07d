// SPDX-License-Identifier: BSD-2-Clause
/* Which memory can be registered, and what happens when it goes away. */
#include "support/harness.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#define LENGTH ((size_t)10001)

enum kind {
	HEAP,
	STACK,
	STATIC,
	THREAD_LOCAL,
	SHARED_FILE,
	PRIVATE_FILE,
	SHARED_ANONYMOUS
};

static const struct {
	const char *name;
	enum kind kind;
} kinds[] = {
	{ "heap", HEAP },
	{ "stack", STACK },
	{ "static", STATIC },
	{ "thread-local", THREAD_LOCAL },
	{ "shared file mapping", SHARED_FILE },
	{ "private file mapping", PRIVATE_FILE },
	{ "shared anonymous mapping", SHARED_ANONYMOUS },
};

static int release(void *memory)
{
	free(memory);
	return 0;
}

static int new_file(size_t size)
{
	int file = memfd_create("test", MFD_CLOEXEC);

	assert_ok(ftruncate(file, size));
	return file;
}

static uint8_t *map(size_t size, int protection, int flags, int file)
{
	void *memory = mmap(NULL, size, protection, flags, file, 0);

	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

static uint8_t *memory_of(enum kind kind, uint8_t *on_stack)
{
	static uint8_t in_data[3 * LENGTH];
	static _Thread_local uint8_t in_thread[3 * LENGTH];
	const int protection = PROT_READ | PROT_WRITE;

	switch (kind) {
	case HEAP:
		return own_with(malloc(3 * LENGTH), release, "malloc");
	case STACK:
		return on_stack;
	case STATIC:
		return in_data;
	case THREAD_LOCAL:
		return in_thread;
	case SHARED_FILE:
		return map(3 * LENGTH, protection, MAP_SHARED, new_file(3 * LENGTH));
	case PRIVATE_FILE:
		return map(3 * LENGTH, protection, MAP_PRIVATE, new_file(3 * LENGTH));
	default:
		return map(3 * LENGTH, protection, MAP_SHARED | MAP_ANONYMOUS, -1);
	}
}

TEST_EACH(any_memory_can_be_source_and_target, kinds, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair();
	uint8_t on_stack[3 * LENGTH];
	uint8_t *memory = memory_of(row->kind, on_stack) + 1;

	use_region(ep, owned(ibv_reg_mr(ep->pd, memory, 2 * LENGTH, ACCESS_ALL)));
	assert_true(ep->mr->addr == memory && ep->mr->length == 2 * LENGTH && ep->mr->pd == ep->pd);
	fill_pattern(memory, LENGTH, my_rank());
	exchange_addresses(ep);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8, .remote_offset = LENGTH);
	barrier();
	assert_pattern(memory + LENGTH, 8, !my_rank());
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .offset = LENGTH, .length = LENGTH);
	barrier();
	assert_pattern(memory + LENGTH, LENGTH, !my_rank());
	destroy(ep->mr);
}

TEST(read_only_memory_can_only_be_read)
{
	static const char text[] = "in a read-only segment";
	struct endpoint *ep = connected_pair();
	uint8_t *own = ep->buf;
	uint32_t own_key = ep->mr->lkey;

	assert_refused(ibv_reg_mr(ep->pd, (void *)text, sizeof(text), IBV_ACCESS_LOCAL_WRITE),
		       EFAULT);
	use_region(ep,
		   owned(ibv_reg_mr(ep->pd, (void *)text, sizeof(text), IBV_ACCESS_REMOTE_READ)));
	exchange_addresses(ep);
	ep->buf = own;
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = sizeof(text),
		      .lkey = own_key);
	assert_string_equal((char *)own, text);
}

TEST(memory_that_is_not_all_there_is_refused)
{
	struct ibv_pd *pd = open_endpoint()->pd;
	size_t page = page_size();
	uint8_t *pages = owned_pages(3 * page);

	assert_refused(ibv_reg_mr(pd, NULL, page, 0), EFAULT);
	assert_refused(ibv_reg_mr(pd, pages, 3 * page + 1, 0), EFAULT);
	assert_refused(ibv_reg_mr(pd, pages - 1, 2, ACCESS_ALL), EFAULT);
	assert_refused(ibv_reg_mr(pd, pages, SIZE_MAX, 0), EINVAL);
	assert_refused(
		ibv_reg_mr(pd, map(2 * page, PROT_READ, MAP_SHARED, new_file(page)), 2 * page, 0),
		EFAULT);
	assert_ok(munmap(pages + page, page));
	assert_refused(ibv_reg_mr(pd, pages, 3 * page, 0), EFAULT);
	destroy(owned(ibv_reg_mr(pd, pages, page, ACCESS_ALL)));
}

TEST(remote_changes_need_local_write)
{
	struct endpoint *ep = open_endpoint();

	assert_refused(ibv_reg_mr(ep->pd, ep->buf, 8, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	assert_refused(ibv_reg_mr(ep->pd, ep->buf, 8, IBV_ACCESS_REMOTE_ATOMIC), EINVAL);
	assert_refused(ibv_reg_mr(ep->pd, ep->buf, 8, 1 << 15), EINVAL);
	owned(ibv_reg_mr(ep->pd, ep->buf, 8, ACCESS_ALL | IBV_ACCESS_RELAXED_ORDERING));
	/* Optional flags that the device does not know are ignored. */
	owned(ibv_reg_mr(ep->pd, ep->buf, 8, IBV_ACCESS_OPTIONAL_FIRST << 5));
}

TEST(registering_changes_neither_contents_nor_behaviour)
{
	struct ibv_pd *pd = open_endpoint()->pd;
	uint8_t *pages = owned_pages(MIB);

	fill_pattern(pages, MIB, 1);
	owned(ibv_reg_mr(pd, pages, MIB, ACCESS_ALL));
	assert_pattern(pages, MIB, 1);
	assert_ok(madvise(pages, MIB, MADV_DONTNEED));
	assert_zero(pages, MIB);
}

TEST(many_overlapping_regions_have_their_own_keys, ALSO_WITHOUT_PROCESS_VM)
{
	enum {
		COUNT = 5000
	};
	struct endpoint *ep = connected_pair();
	static uint32_t keys[COUNT];

	for (int i = 0; i < COUNT; i++)
		keys[i] = owned(ibv_reg_mr(ep->pd, ep->buf + i, 2, ACCESS_ALL))->rkey;
	exchange(keys);
	for (int i = 0; !is_peer() && i < COUNT; i += 7)
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = 2, .remote_offset = i,
			      .rkey = keys[i]);
}

TEST(a_key_is_not_soon_given_out_again)
{
	struct endpoint *ep = open_endpoint();
	uint32_t old_key = ep->mr->rkey;

	destroy(ep->mr);
	for (int i = 0; i < 1000; i++) {
		struct ibv_mr *mr = owned(ibv_reg_mr(ep->pd, ep->buf, 8, ACCESS_ALL));

		assert_int_not_equal(mr->rkey, old_key);
		destroy(mr);
	}
}

static const struct loss {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t length;
	int rank; /* whose memory goes; rank 0 requests */
	enum ibv_wc_status status;
} losses[] = {
	{ "source of a SEND", IBV_WR_SEND, 8, 0, IBV_WC_LOC_PROT_ERR },
	{ "source of a WRITE", IBV_WR_RDMA_WRITE, 8, 0, IBV_WC_LOC_PROT_ERR },
	{ "source of a long WRITE", IBV_WR_RDMA_WRITE, MIB, 0, IBV_WC_LOC_PROT_ERR },
	{ "sink of a READ", IBV_WR_RDMA_READ, 8, 0, IBV_WC_LOC_PROT_ERR },
	{ "sink of an atomic", IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 0, IBV_WC_LOC_PROT_ERR },
	{ "receive", IBV_WR_SEND, 100, 1, IBV_WC_REM_OP_ERR },
	{ "target of a WRITE", IBV_WR_RDMA_WRITE, 8, 1, IBV_WC_REM_ACCESS_ERR },
	{ "target of a long WRITE", IBV_WR_RDMA_WRITE, MIB, 1, IBV_WC_REM_ACCESS_ERR },
	{ "target of a READ", IBV_WR_RDMA_READ, 8, 1, IBV_WC_REM_ACCESS_ERR },
	{ "target of an atomic", IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 1, IBV_WC_REM_ACCESS_ERR },
};

static void request_after(struct endpoint *ep, const struct loss *loss)
{
	if (is_peer())
		post_recv(ep, .length = 100);
	barrier();
	if (!is_peer())
		complete_send(ep, loss->status, loss->opcode, .length = loss->length);
}

TEST_EACH(memory_unmapped_under_a_region_on_demand_is_a_protection_error, losses,
	  ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep =
		connected_pair(.size = MIB, .mr_access = ACCESS_ALL | IBV_ACCESS_ON_DEMAND);

	/* A plain munmap would leave a hole that the next mapping might fill. */
	if (my_rank() == row->rank)
		assert_ptr_equal(mmap(ep->buf, MIB, PROT_NONE,
				      MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
				 ep->buf);
	request_after(ep, row);
}

TEST_EACH(a_file_cut_short_under_a_region_is_a_protection_error, losses)
{
	struct endpoint *ep = connected_pair();
	int file = new_file(MIB);
	uint8_t *memory = map(MIB, PROT_READ | PROT_WRITE, MAP_SHARED, file);

	use_region(ep, owned(ibv_reg_mr(ep->pd, memory, MIB, ACCESS_ALL)));
	exchange_addresses(ep);
	if (my_rank() == row->rank)
		assert_ok(ftruncate(file, 0));
	request_after(ep, row);
}

static void leave_quietly(int signal_number)
{
	(void)signal_number;
	_exit(0);
}

TEST(the_programs_own_faults_still_reach_its_handler)
{
	pid_t child = fork_bound();

	if (!child) {
		signal(SIGSEGV, leave_quietly);

		struct endpoint *ep = open_endpoint();

		connect_locally(ep, ep);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8,
			      .remote_offset = 8);
		peek_byte(ep->buf - 1);
		_exit(1);
	}
	await_child(child);
}
