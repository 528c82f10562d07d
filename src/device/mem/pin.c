// SPDX-License-Identifier: BSD-2-Clause
/* Pins, and the table that says where their pages are. */
#include "device/mem/pin_table.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "link/cma.h"
#include "util/fork.h"
#include "util/rcu.h"
#include "util/settings.h"
#include "util/sigset.h"

enum {
	SLAB_BYTES = 256 << 10,
	HUGE_PAGE = 2 << 20
};

/* Far addresses begin so far below our own code, and span half of that. */
#define FAR_AWAY (UINT64_C(256) << 30)

struct pin_table *pin_table;
static VB_THREAD_LOCAL bool locked_here;

void pins_lock(void)
{
	const uint64_t all = ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS));
	const uint64_t blocked_before = mask_change(SIG_BLOCK, all);

	locked_here = true;
	vb_lock(&pin_table->lock);
	pin_table->held_signals = all & ~blocked_before;
}

void pins_unlock(void)
{
	const uint64_t held = pin_table->held_signals;

	vb_unlock(&pin_table->lock);
	locked_here = false;
	if (held)
		mask_change(SIG_UNBLOCK, held);
}

bool pins_locked_here(void)
{
	return locked_here;
}

static uint64_t far_start(void)
{
	return vb_align((uintptr_t)&pin_table - FAR_AWAY, HUGE_PAGE);
}

uint64_t pins_far_address(uint64_t length, uint64_t aligned_like)
{
	uint64_t offset = pin_table->far_used;

	if (offset + length > FAR_AWAY / 2)
		offset = 0;
	if (length >= HUGE_PAGE)
		offset += (aligned_like - offset) % HUGE_PAGE;
	pin_table->far_used = offset + length;
	return far_start() + offset;
}

static void *map_own(uint64_t near, size_t length, int advice)
{
	const long mapped = unhooked(SYS_mmap, near, length, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1);

	if (syscall_failed(mapped))
		return NULL;
	if (!unhooked(SYS_madvise, mapped, length, advice))
		return vb_pointer(mapped);
	unhooked(SYS_munmap, mapped, length);
	return NULL;
}

void extent_free(struct extent *extent)
{
	extent->next = pin_table->free;
	pin_table->free = extent;
}

/* A slab is never unmapped, because readers without the lock may be anywhere in it. */
struct extent *extent_alloc(void)
{
	struct extent *extent = pin_table->free;

	if (extent) {
		pin_table->free = extent->next;
		return extent;
	}
	extent = map_own(pins_far_address(SLAB_BYTES, 0), SLAB_BYTES, MADV_DONTFORK);
	for (size_t i = SLAB_BYTES / sizeof(*extent); extent && --i;)
		extent_free(&extent[i]);
	return extent;
}

static bool start(struct vb_reason *why)
{
	int err;

	if (vb_settings()->no_pinning)
		return vb_because(why, "--no-pinning turns it off");
	if (!pin_table)
		pin_table = map_own(far_start() - HUGE_PAGE, sizeof(*pin_table), MADV_WIPEONFORK);
	if (!pin_table)
		return vb_because(why, "there is no memory for its table, or no MADV_WIPEONFORK");
	err = pin_table->started ? 0 : rcu_start();
	if (err)
		return vb_because(why, "membarrier is denied (%s)", strerror(-err));
	pin_table->started = true;
	return syscall_hook_install(unmapping_hook, why);
}

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;

static void in_child(void)
{
	starting = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

/* The first call sets it up. */
static bool is_available(struct vb_reason *why)
{
	bool available;

	vb_fork_watch_child(VB_FORK_PINS, in_child);
	pthread_mutex_lock(&starting);
	available = start(why);
	pthread_mutex_unlock(&starting);
	return available;
}

static uint64_t length_of(const struct vb_range *range)
{
	return range->end - range->start;
}

static void set_in_place(struct vb_pin *pin, bool in_place)
{
	vb_store(&pin->in_place, in_place);
	if (pin->published)
		vb_store(pin->published, in_place);
}

static void list(struct extent *extent)
{
	vb_ranges_add(&extent->pin->extents, &extent->registered);
	if (!length_of(&extent->now))
		return;
	vb_lock(&pin_table->changing);
	vb_ranges_add(&pin_table->pages, &extent->now);
	vb_unlock(&pin_table->changing);
}

static void unlist(struct extent *extent)
{
	vb_ranges_remove(&extent->pin->extents, &extent->registered);
	if (!length_of(&extent->now))
		return;
	vb_lock(&pin_table->changing);
	vb_ranges_remove(&pin_table->pages, &extent->now);
	vb_unlock(&pin_table->changing);
}

/* Narrows an unlisted extent to the registered addresses from @start to @end. */
static void narrow(struct extent *extent, uint64_t start, uint64_t end)
{
	start = vb_max(start, extent->registered.start);
	end = vb_min(end, extent->registered.end);
	if (length_of(&extent->now)) {
		extent->now.start += start - extent->registered.start;
		extent->now.end = extent->now.start + (end - start);
	}
	extent->registered = (struct vb_range){ start, end };
}

/* Lists for @pin what @model has from @start to @end. */
static bool add_part(struct vb_pin *pin, const struct extent *model, uint64_t start, uint64_t end)
{
	struct extent *part = extent_alloc();

	if (!part)
		return false;
	*part = *model;
	part->pin = pin;
	narrow(part, start, end);
	list(part);
	return true;
}

/* Unmaps what no extent has any more. */
static void drop_pages(uint64_t start, uint64_t end)
{
	while (start < end) {
		const struct vb_range *kept = vb_ranges_first(&pin_table->pages, start, end);
		const uint64_t until = kept ? kept->start : end;

		if (until > start)
			unhooked(SYS_munmap, start, until - start);
		start = kept ? kept->end : end;
	}
}

static void drop_extent(struct extent *extent)
{
	unlist(extent);
	if (extent->aside)
		drop_pages(extent->now.start, extent->now.end);
	extent_free(extent);
}

static struct extent *first_extent(const struct vb_pin *pin, uint64_t start, uint64_t end)
{
	struct vb_range *range = vb_ranges_first(&pin->extents, start, end);

	return range ? container_of(range, struct extent, registered) : NULL;
}

static void drop_extents(struct vb_pin *pin)
{
	while (pin->extents.root)
		drop_extent(container_of(pin->extents.root, struct extent, registered));
}

static bool add_extents(struct vb_pin *pin, uint64_t start, uint64_t end,
			const struct vb_pin *whole)
{
	if (!whole)
		return add_part(pin, &(struct extent){ { start, end }, { start, end } }, start,
				end);
	for (const struct extent *model; start < end && (model = first_extent(whole, start, end));
	     start = model->registered.end)
		if (!add_part(pin, model, start, end))
			return false;
	return true;
}

/* Gives all of @from's extents to @to. */
static void hand_over(struct vb_pin *to, const struct vb_pin *from)
{
	to->extents = from->extents;
	for (struct vb_range *range = vb_ranges_first(&to->extents, 0, UINT64_MAX); range;
	     range = vb_ranges_next(range, 0, UINT64_MAX))
		container_of(range, struct extent, registered)->pin = to;
}

static bool may_pin(void)
{
	static atomic_flag explained = ATOMIC_FLAG_INIT;
	struct vb_reason why;

	if (is_available(&why))
		return true;
	if (!atomic_flag_test_and_set(&explained))
		vb_explain_refusal(NULL, "memory is not pinned: %s", why.text);
	return false;
}

bool pin_set(struct vb_pin *pin, uint64_t address, uint64_t length, const struct vb_pin *whole)
{
	const uint64_t page = getpagesize();
	const bool pins = length && may_pin();
	struct vb_pin fresh = { 0 };
	bool done;

	if (!pins && !pin->pinned) {
		set_in_place(pin, !pin->watched);
		return true;
	}
	pins_lock();
	done = !pins || add_extents(&fresh, address - address % page,
				    vb_align(address + length, page), whole);
	drop_extents(done ? pin : &fresh);
	if (done) {
		hand_over(pin, &fresh);
		pin->pinned = pins;
		pin->displaced = whole && whole->displaced;
		set_in_place(pin, !pin->displaced);
	}
	pins_unlock();
	return done;
}

void pin_publish(struct vb_pin *pin, _Atomic bool *copy)
{
	const bool pinned = pin->pinned;

	if (pinned)
		pins_lock();
	pin->published = copy;
	set_in_place(pin, vb_load(&pin->in_place));
	if (pinned)
		pins_unlock();
}

void pins_reset(void)
{
	/* A forked child has none, and may have only one thread. */
	if (!pin_table || !pin_table->started)
		return;
	pins_lock();
	while (pin_table->pages.root)
		drop_extents(container_of(pin_table->pages.root, struct extent, now)->pin);
	pins_unlock();
}

bool pin_visit(const struct vb_pin *pin, uint64_t address, size_t length, pin_visit_fn *visit,
	       void *argument, const char **departure)
{
	size_t done = 0;

	if (!pin->pinned)
		return visit(vb_pointer(address), 0, length, argument);
	pins_lock();
	while (done < length) {
		const uint64_t at = address + done;
		const struct extent *extent = first_extent(pin, at, at + 1);
		size_t piece;

		if (!extent)
			break;
		*departure = extent->departure ?: *departure;
		piece = vb_min(length - done, extent->registered.end - at);
		if (!length_of(&extent->now) ||
		    !visit(vb_pointer(extent->now.start + (at - extent->registered.start)), done,
			   piece, argument))
			break;
		done += piece;
	}
	pins_unlock();
	return done == length;
}

#define for_each_extent_at(range, start, end)                                                \
	for (struct vb_range *range = vb_ranges_first(&pin_table->pages, start, end); range; \
	     (range) = vb_ranges_next(range, start, end))

void pins_freeze(uint64_t start, uint64_t end)
{
	bool in_use = false, published = false;

	for_each_extent_at(range, start, end)
	{
		struct vb_pin *pin = container_of(range, struct extent, now)->pin;

		in_use |= vb_load(&pin->in_place);
		published |= vb_load(&pin->in_place) && pin->published;
		set_in_place(pin, false);
	}
	if (in_use)
		rcu_synchronize();
	if (published)
		vb_cma_revoke();
}

void pins_thaw(uint64_t start, uint64_t end)
{
	for_each_extent_at(range, start, end)
	{
		struct vb_pin *pin = container_of(range, struct extent, now)->pin;

		set_in_place(pin, !pin->displaced);
	}
}

/* Without memory to split an extent, the parts beside the range are lost. */
void pins_relocate(uint64_t start, uint64_t end, uint64_t to, const char *departure, bool aside)
{
	for (struct vb_range *range; (range = vb_ranges_first(&pin_table->pages, start, end));) {
		struct extent *extent = container_of(range, struct extent, now);
		const uint64_t shift = extent->registered.start - range->start;
		const uint64_t first = vb_max(start, range->start), last = vb_min(end, range->end);

		unlist(extent);
		if (first > range->start)
			add_part(extent->pin, extent, 0, first + shift);
		if (last < range->end)
			add_part(extent->pin, extent, last + shift, UINT64_MAX);
		narrow(extent, first + shift, last + shift);
		extent->now = to ? (struct vb_range){ to + (first - start), to + (last - start) }
				 : (struct vb_range){ 0 };
		extent->departure = extent->departure ?: departure;
		extent->aside = aside;
		extent->pin->displaced = true;
		list(extent);
	}
}

static bool holds_mark(void *memory, size_t offset, size_t length, void *mark)
{
	(void)offset;
	return memcmp(memory, mark, length) == 0;
}

bool vb_pinning_works(struct vb_reason *why)
{
	char mark[] = "pinned", *page;
	const char *departure = NULL;
	struct vb_pin pin = { 0 };
	bool kept;

	if (!is_available(why))
		return false;
	page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED)
		return vb_because(why, "there is no memory");
	memcpy(page, mark, sizeof(mark));
	kept = pin_set(&pin, (uintptr_t)page, 1, NULL);
	munmap(page, 1);
	kept = kept && !vb_load(&pin.in_place) &&
	       pin_visit(&pin, (uintptr_t)page, sizeof(mark), holds_mark, mark, &departure);
	pin_set(&pin, 0, 0, NULL);
	return kept || vb_because(why, "the hook on system calls does not keep an unmapped page");
}
