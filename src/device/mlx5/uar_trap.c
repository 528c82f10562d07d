// SPDX-License-Identifier: BSD-2-Clause
/*
 * Trapping stores to UARs. Whatever makes that unsafe or a nuisance opens all pages for good, and
 * the store is then done again as a plain one.
 */
#include "device/mlx5/uar_trap.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device/mlx5/uar.h"
#include "device/sched/linger.h"
#include "util/clock.h"
#include "util/guarded_copy.h"
#include "util/move.h"
#include "util/process.h"
#include "util/sanitizer.h"
#include "util/segv.h"
#include "util/settings.h"
#include "util/threads_status.h"
#include "util/valgrind.h"

enum {
	MAX_UARS = 8192,
	LEAST_STACK = 32 << 10,
	LONGEST_RUN = VB_MLX5_BLUEFLAME_BYTES / 4 /* of moves that one trap takes in */
};

/* A debugger that attaches stops at one doorbell, and that takes longer than this. */
#define TRACER_CHECK_INTERVAL (50 * VB_MSEC)

enum trapping {
	UNDECIDED,
	ON,
	OFF
};

/* One range, so that the handler tells our faults from others with no lock. */
static struct {
	char *_Atomic start;
	size_t page_size, next;
	struct vb_mlx5_uar *_Atomic owners[MAX_UARS];
	_Atomic enum trapping trapping;
	_Atomic uint64_t next_tracer_check;
} pages;

struct store {
	struct vb_mlx5_uar *uar;
	uint64_t page;
	struct move move;
	ucontext_t *context;
};

static void stop_trapping(void)
{
	vb_store(&pages.trapping, OFF);
	mprotect(pages.start, MAX_UARS * pages.page_size, PROT_READ | PROT_WRITE);
}

static bool has_tracer(void)
{
	const uint64_t now = vb_now();

	if (now < vb_load(&pages.next_tracer_check))
		return false;
	vb_store(&pages.next_tracer_check, now + TRACER_CHECK_INTERVAL);
	return thread_is_traced();
}

/* A handler may have interrupted the device, and an alternate stack may be tiny. */
static bool may_work_here(const ucontext_t *context)
{
	const size_t room = (char *)__builtin_frame_address(0) - (char *)context->uc_stack.ss_sp;

	return !segv_thread.in_handler &&
	       (room >= context->uc_stack.ss_size || room >= LEAST_STACK);
}

static bool is_plain_store(const struct store *store)
{
	return store->move.stores && store->move.size >= sizeof(uint32_t) &&
	       store->move.address - store->page < pages.page_size;
}

/* BlueFlame copies a whole WQE, which would trap for each store. Its loads lie between those. */
static bool step_on(struct store *store)
{
	uint64_t loaded[2];

	while (vb_move_decode(store->context, &store->move)) {
		if (store->move.stores)
			return is_plain_store(store);
		/* Our fetch would show AddressSanitizer its own loads from shadow memory. */
		if (vb_under_asan() ||
		    !vb_guarded_fetch(loaded, vb_pointer(store->move.address), store->move.size))
			break;
		vb_move_finish(store->context, &store->move, loaded);
	}
	return false;
}

static void take_stores(void *argument)
{
	struct store *store = argument;
	struct lingering linger = { 0 };
	unsigned int run = 0;

	do {
		struct uar_doorbell doorbell;

		if (uar_is_doorbell(store->move.address - store->page, &store->move, &doorbell)) {
			if (doorbell.reg == UAR_SEND && !linger.stays)
				linger_begin(&linger);
			uar_ring(store->uar, &doorbell);
		}
		vb_move_finish(store->context, &store->move, NULL);
	} while (++run < LONGEST_RUN && step_on(store));
	linger_end(&linger);
}

static bool on_fault(const siginfo_t *info, void *context)
{
	const size_t index = ((uintptr_t)info->si_addr - (uintptr_t)pages.start) / pages.page_size;
	struct store store = { .context = context };

	if (info->si_signo != SIGSEGV || info->si_code != SEGV_ACCERR || index >= MAX_UARS ||
	    !(store.uar = pages.owners[index]))
		return false;
	store.page = (uintptr_t)pages.start + index * pages.page_size;
	if (!uar_is_inherited(store.uar) && may_work_here(context) && !has_tracer() &&
	    vb_move_decode(context, &store.move) && is_plain_store(&store))
		segv_run_in_emulator(take_stores, &store);
	else
		stop_trapping();
	return true;
}

/* Linux kills a thread that faults with the signal blocked. Only later blocking is seen by us. */
static enum trapping decide(void)
{
#ifdef __x86_64__
	if (vb_settings()->no_traps || !process_is_preloaded() || vb_under_valgrind() ||
	    __tsan_init || thread_is_traced())
		return OFF;
	vb_guarded_set_emulator(VB_EMULATE_UAR, on_fault);
	return some_thread_blocks(SIGSEGV) ? OFF : ON;
#else
	(void)on_fault;
	return OFF;
#endif
}

bool uar_traps_are_off(void)
{
	return vb_load(&pages.trapping) == OFF;
}

bool uar_page_close(void *page)
{
	if (vb_load(&pages.trapping) == UNDECIDED)
		vb_store(&pages.trapping, decide());
	if (uar_traps_are_off())
		return false;
	vb_guarded_copy_init();
	if (mprotect(page, pages.page_size, PROT_READ))
		stop_trapping();
	return !uar_traps_are_off();
}

void uar_page_open(void *page)
{
	mprotect(page, pages.page_size, PROT_READ | PROT_WRITE);
}

static bool reserve_pages(void)
{
	void *start;

	pages.page_size = getpagesize();
	start = mmap(NULL, MAX_UARS * pages.page_size, PROT_NONE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (start != MAP_FAILED)
		pages.start = start;
	return pages.start;
}

int uar_page_alloc(struct vb_mlx5_uar *uar, void **page)
{
	if (!pages.start && !reserve_pages())
		return vb_refuse(ENOMEM, "no room for UARs");
	for (size_t tries = 0; pages.owners[pages.next]; pages.next = (pages.next + 1) % MAX_UARS)
		if (++tries == MAX_UARS)
			return vb_refuse(ENOMEM, "a process has up to %d UARs", MAX_UARS);
	*page = pages.start + pages.next * pages.page_size;
	if (mprotect(*page, pages.page_size, PROT_READ | PROT_WRITE))
		return vb_refuse(ENOMEM, "no memory for a UAR");
	pages.owners[pages.next] = uar;
	return 0;
}

void uar_page_free(void *page)
{
	pages.owners[((char *)page - pages.start) / pages.page_size] = NULL;
	madvise(page, pages.page_size, MADV_DONTNEED);
	mprotect(page, pages.page_size, PROT_NONE);
}
