// SPDX-License-Identifier: BSD-2-Clause
/*
 * What each system call does to pinned pages. Those that it would discard are moved aside first,
 * and put back if it fails. All of this runs wherever the call was made: see util/syscall_hook.h.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "device/mem/forced.h"
#include "device/mem/pin_table.h"

/* Newer than the oldest supported header. */
enum {
	REMAP_AND_KEEP = 4, /* MREMAP_DONTUNMAP */
	ADVICE_DONTNEED_LOCKED = 24,
	ADVICE_GUARD_INSTALL = 102
};

struct span {
	uint64_t start, end;
};

/* What a call does, if it succeeds. */
struct effect {
	const char *name;
	struct span discarded[2];
	struct span moved;  /* to the address that it returns */
	struct span spared; /* it discards only pages that nothing pins */
	bool keeps_mapping; /* so shared pages stay with the program */
	bool punches_hole;  /* into shared pages too, wherever they are mapped */
};

static uint64_t page_up(uint64_t value)
{
	return vb_align(value, getpagesize());
}

/* Empty if the kernel will refuse it. */
static struct span pages_at(uint64_t address, uint64_t length)
{
	const uint64_t end = page_up(address + length);

	return address == page_up(address) && end > address ? (struct span){ address, end }
							    : (struct span){ 0 };
}

/* It takes no lock, so that calls which concern no pinned page cost next to nothing. */
static bool may_be_pinned(struct span span)
{
	uint32_t turns;
	bool overlaps;

	if (span.start == span.end)
		return false;
	turns = vb_load_acquire(&pin_table->changing.turns);
	overlaps = vb_ranges_overlap_racily(&pin_table->pages, span.start, span.end);
	/* The walk, before the second look at the count. */
	atomic_thread_fence(memory_order_acquire);
	return overlaps || (turns & 1) || vb_load(&pin_table->changing.turns) != turns;
}

static struct effect effect_of_brk(uint64_t wanted)
{
	const uint64_t start = page_up(wanted), longest_heap = UINT64_C(1) << 40;
	uint64_t end = start;

	if (wanted && may_be_pinned(pages_at(start, longest_heap)))
		end = vb_max(start, unhooked(SYS_brk, 0));
	return (struct effect){ "brk, as when free trims the heap",
				{ pages_at(start, end - start) } };
}

static struct effect effect_of_mremap(const uint64_t *args)
{
	const uint64_t length = page_up(args[1]), kept = vb_min(length, page_up(args[2]));

	return (struct effect){ "mremap, as in realloc",
				{ pages_at(args[0] + kept, length - kept),
				  pages_at(args[4], args[3] & MREMAP_FIXED ? args[2] : 0) },
				.moved = pages_at(args[0], kept) };
}

static struct effect effect_of_madvise(struct span pages, int advice)
{
	switch (advice) {
	case MADV_DONTNEED:
	case ADVICE_DONTNEED_LOCKED:
	case ADVICE_GUARD_INSTALL:
		return (struct effect){ "madvise", { pages }, .keeps_mapping = true };
	case MADV_REMOVE:
		return (struct effect){ "madvise", { pages }, .punches_hole = true };
	case MADV_FREE:
		return (struct effect){ .spared = pages };
	default:
		return (struct effect){ 0 };
	}
}

static uint64_t segment_size(uint64_t id)
{
	struct shmid_ds segment;

	return unhooked(SYS_shmctl, id, IPC_STAT, (uintptr_t)&segment) ? 0 : segment.shm_segsz;
}

/* Adds a line of /proc/self/maps to @segment, if it shows the next part of that. */
static void extend_segment(struct span *segment, char *line)
{
	const uint64_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);
	const size_t rights = strlen(" rw-");

	if (start == segment->end && line[rights] == 's' &&
	    strtoull(line + rights + 1, NULL, 16) == start - segment->start)
		segment->end = end;
}

/* shmdt() is told no size, and no call gives the segment of an address. */
static struct span segment_at(uint64_t address)
{
	struct span segment = { address, address };
	char block[512], line[64] = "";
	size_t used = 0;
	long maps, got;

	if (!may_be_pinned((struct span){ address, UINT64_MAX }))
		return segment;
	maps = unhooked(SYS_openat, AT_FDCWD, (uintptr_t) "/proc/thread-self/maps",
			O_RDONLY | O_CLOEXEC);
	while ((got = unhooked(SYS_read, maps, (uintptr_t)block, sizeof(block))) > 0) {
		for (long i = 0; i < got; i++) {
			if (block[i] == '\n')
				extend_segment(&segment, line);
			else if (used < sizeof(line) - 1)
				line[used++] = block[i];
			used = block[i] == '\n' ? 0 : used;
		}
	}
	unhooked(SYS_close, maps);
	return segment;
}

static struct effect effect_of(const struct syscall *call)
{
	const uint64_t *args = call->args;

	switch (call->number_or_result) {
	case SYS_munmap:
		return (struct effect){ "munmap, as in the free of a large block",
					{ pages_at(args[0], args[1]) } };
	case SYS_mmap:
		return (struct effect){ "mmap with MAP_FIXED",
					{ pages_at(args[0], args[3] & MAP_FIXED ? args[1] : 0) } };
	case SYS_mremap:
		return effect_of_mremap(args);
	case SYS_madvise:
		return effect_of_madvise(pages_at(args[0], args[1]), (int)args[2]);
	case SYS_brk:
		return effect_of_brk(args[0]);
	case SYS_shmat:
		return (struct effect){ "shmat with SHM_REMAP",
					{ pages_at(args[1] & -(uint64_t)getpagesize(),
						   args[2] & SHM_REMAP ? segment_size(args[0])
								       : 0) } };
	case SYS_shmdt:
		return (struct effect){ "shmdt", { segment_at(args[0]) } };
	default:
		return (struct effect){ 0 };
	}
}

/* The first run of pinned pages in @span. Empty, and at its end, if there is none. */
static struct span first_pinned(struct span span)
{
	struct vb_range *range = vb_ranges_first(&pin_table->pages, span.start, span.end);
	struct span run = { span.end, span.end };

	if (span.start == span.end || !range)
		return run;
	run.start = run.end = vb_max(span.start, range->start);
	for (; range && range->start <= run.end && run.end < span.end;
	     range = vb_ranges_next(range, span.start, span.end))
		run.end = vb_min(vb_max(run.end, range->end), span.end);
	return run;
}

/* Leaves the old mapping, so that no other thread's can take its place. May shorten @length. */
static long move_aside(uint64_t from, uint64_t *length, uint64_t hint)
{
	const uint64_t page = getpagesize(), whole = *length;
	long to;

	/* One call moves no more than one mapping. */
	while ((to = unhooked(SYS_mremap, from, *length, *length, MREMAP_MAYMOVE | REMAP_AND_KEEP,
			      hint)) == -EFAULT &&
	       *length > page)
		*length = page_up(*length / 2);
	if (syscall_failed(to))
		*length = whole;
	return to;
}

static uint64_t copy_aside(uint64_t from, uint64_t length, uint64_t hint)
{
	const long to = unhooked(SYS_mmap, hint, length, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1);

	if (syscall_failed(to))
		return 0;
	if (forced_read(vb_pointer(to), vb_pointer(from), length))
		return to;
	unhooked(SYS_munmap, to, length);
	return 0;
}

static bool is_resident(uint64_t page)
{
	uint8_t state = 0;

	unhooked(SYS_mincore, page, 1, (uintptr_t)&state);
	return state & 1;
}

/*
 * Saves the first pages of @run, and describes that in @move: from `registered` to `now`, where
 * `aside` tells that they have left their old mapping.
 */
static void save(struct extent *move, struct span run, const struct effect *effect)
{
	uint64_t length = run.end - run.start;
	const uint64_t hint = pins_far_address(length, run.start);
	const long moved = effect->punches_hole ? -EINVAL : move_aside(run.start, &length, hint);
	/* Huge pages do not move. Nor do any before Linux 5.13, or under valgrind. */
	const bool aside = !syscall_failed(moved) && (uint64_t)moved != run.start;
	const uint64_t to = aside ? (uint64_t)moved : copy_aside(run.start, length, hint);
	const bool stays = aside && effect->keeps_mapping && is_resident(run.start);

	*move = (struct extent){ .registered = { run.start, run.start + length },
				 .now = { to, to + length },
				 .departure = stays ? NULL : effect->name,
				 .aside = aside };
}

static void save_all(struct extent **moves, struct span span, const struct effect *effect)
{
	for (struct span run; (run = first_pinned(span)).start != span.end;) {
		struct extent *move = extent_alloc();

		if (!move) {
			pins_relocate(run.start, run.end, 0, effect->name, false);
			continue;
		}
		save(move, run, effect);
		span.start = move->registered.end;
		move->next = *moves;
		*moves = move;
	}
}

static bool overlap(struct span span, const struct vb_range *range)
{
	return span.start < range->end && range->start < span.end;
}

static void commit(const struct extent *move, const struct effect *effect)
{
	const uint64_t length = move->now.end - move->now.start;
	uint64_t to = move->now.start;

	/* The call may name a hole, and the kernel may have chosen that. */
	if (overlap(effect->discarded[0], &move->now) || overlap(effect->discarded[1], &move->now))
		to = 0;
	if (to)
		unhooked(SYS_madvise, to, length, MADV_DONTFORK);
	pins_relocate(move->registered.start, move->registered.end, to, move->departure, true);
}

static void undo(const struct extent *move)
{
	const uint64_t length = move->now.end - move->now.start;

	if (move->aside)
		unhooked(SYS_mremap, move->now.start, length, length, MREMAP_MAYMOVE | MREMAP_FIXED,
			 move->registered.start);
	else if (move->now.start)
		unhooked(SYS_munmap, move->now.start, length);
}

static bool took_effect(const struct syscall *call, long result)
{
	if (call->number_or_result == SYS_brk)
		return (uint64_t)result == call->args[0];
	/* Advice is followed on both sides of a hole. */
	return !syscall_failed(result) ||
	       (call->number_or_result == SYS_madvise && result == -ENOMEM);
}

static void for_each_span(const struct effect *effect, void (*apply)(uint64_t start, uint64_t end))
{
	const struct span spans[] = { effect->discarded[0], effect->discarded[1], effect->moved };

	for (size_t i = 0; i < ARRAY_SIZE(spans); i++)
		if (spans[i].start != spans[i].end)
			apply(spans[i].start, spans[i].end);
}

static long call_keeping_pages(const struct syscall *call, const struct effect *effect)
{
	const struct span moved = effect->moved;
	struct extent *moves = NULL;
	long result;

	for_each_span(effect, pins_freeze);
	for (size_t i = 0; i < ARRAY_SIZE(effect->discarded); i++)
		save_all(&moves, effect->discarded[i], effect);
	result = syscall_unhooked(call);
	for (struct extent *move; (move = moves); extent_free(move)) {
		moves = move->next;
		if (took_effect(call, result))
			commit(move, effect);
		else
			undo(move);
	}
	if (moved.start != moved.end && took_effect(call, result) &&
	    (uint64_t)result != moved.start)
		pins_relocate(moved.start, moved.end, result, effect->name, false);
	for_each_span(effect, pins_thaw);
	return result;
}

static long call_on_unpinned(struct syscall call, struct span span)
{
	long result = 0;

	for (struct span run; span.start != span.end && !result; span.start = run.end) {
		run = first_pinned(span);
		call.args[0] = span.start;
		call.args[1] = run.start - span.start;
		result = syscall_unhooked(&call);
	}
	return result;
}

/* Linux refuses to discard locked pages, and moving them would unlock them. */
static bool is_refused_as_locked(const struct syscall *call)
{
	return call->number_or_result == SYS_madvise && call->args[2] != ADVICE_DONTNEED_LOCKED &&
	       unhooked(SYS_msync, call->args[0], call->args[1], MS_INVALIDATE) == -EBUSY;
}

static VB_NOINLINE bool intervene(struct syscall *call, const struct effect *effect)
{
	const int saved_errno = errno;

	if (pins_locked_here() || is_refused_as_locked(call))
		return false;
	pins_lock();
	call->number_or_result = effect->spared.end ? call_on_unpinned(*call, effect->spared)
						    : call_keeping_pages(call, effect);
	pins_unlock();
	errno = saved_errno;
	return true;
}

bool unmapping_hook(struct syscall *call)
{
	const struct effect effect = effect_of(call);

	return (may_be_pinned(effect.discarded[0]) || may_be_pinned(effect.discarded[1]) ||
		may_be_pinned(effect.moved) || may_be_pinned(effect.spared)) &&
	       intervene(call, &effect);
}
