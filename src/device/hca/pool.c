// SPDX-License-Identifier: BSD-2-Clause
/* Allocating the device's objects from a file that other processes can read. */
#include "device/hca/pool_file.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device/mem/mkey.h"
#include "device/transport/transport.h"
#include "fabric/fabric.h"
#include "fabric/fabric_file.h"
#include "util/clock.h"
#include "util/descriptor.h"
#include "util/settings.h"

/*
 * These are there if the program has the sanitizer, whether or not we were built with it. Without
 * the roots, a queue's ring would seem leaked while its QP lives.
 */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__attribute__((weak)) void __asan_poison_memory_region(const volatile void *at, size_t size);
__attribute__((weak)) void __asan_unpoison_memory_region(const volatile void *at, size_t size);
__attribute__((weak)) void __lsan_register_root_region(const void *at, size_t size);
__attribute__((weak)) void __lsan_unregister_root_region(const void *at, size_t size);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

enum {
	HEAD_BYTES = 4096,
	FIRST_EXTENT = 8 << 10
};

_Static_assert(sizeof(struct store_head) <= HEAD_BYTES, "the head must fit its page");

struct shelf {
	struct store_extent *extent; /* the newest */
	uint32_t fresh;		     /* its first slot that was never used */
	/* Freed slots wait their turn, so that a sanitizer sees a late use. */
	struct store_slot *first_free, *last_free;
};

static struct store {
	struct vb_lock lock;
	int file;
	struct store_head *head; /* NULL if there is no file */
	uint64_t end;
	struct store_extent *newest;
	struct shelf shelves[STORE_KINDS];
} store = { .file = -1 };

size_t store_object_size(enum store_kind kind)
{
	const size_t sizes[STORE_KINDS] = {
		[STORE_QP] = sizeof(struct vb_qp) + rqe_size(VB_MAX_RECV_SGE),
		[STORE_CQ] = sizeof(struct vb_cq),
		[STORE_SRQ] = sizeof(struct vb_srq),
		[STORE_KEY] = sizeof(struct vb_key),
	};

	return sizes[kind];
}

uint32_t store_format(void)
{
	uint32_t format = FABRIC_VERSION * 257 + sizeof(struct store_head);

	for (int kind = 0; kind < STORE_KINDS; kind++)
		format = format * 257 + store_object_size(kind);
	return format ?: 1;
}

/* A page without blocks would raise SIGBUS on a full disk, and passing the limit SIGXFSZ. */
static void *map_file(uint64_t offset, size_t length)
{
	void *memory;
	int cancel_state, err;

	if (store.file < 0)
		return NULL;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	err = vb_file_reserve(store.file, offset, length);
	pthread_setcancelstate(cancel_state, NULL);
	if (err)
		return NULL;
	memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, store.file, (off_t)offset);
	if (memory == MAP_FAILED)
		return NULL;
	/* Reading ahead would fill pages that no object has reached. */
	madvise(memory, length, MADV_RANDOM);
	return memory;
}

static void write_head(struct store_head *head)
{
	struct stat pid_namespace = { 0 };

	stat("/proc/thread-self/ns/pid", &pid_namespace);
	head->pid = getpid();
	head->pid_namespace = pid_namespace.st_ino;
	head->networked = vb_settings()->address;
	snprintf(head->name, sizeof(head->name), "%s", program_invocation_short_name ?: "");
	/* The head, before the word that shows it. */
	vb_store_release(&head->format, store_format());
}

void store_start(void)
{
	if (vb_claim(VB_CLAIM_STORE, vb_fabric_member()))
		return;
	store.file = vb_claim_file_open(VB_CLAIM_STORE, vb_fabric_member(), true);
	store.head = map_file(0, HEAD_BYTES);
	if (!store.head) {
		vb_fd_close(&store.file);
		return;
	}
	store.end = STORE_UNIT;
	write_head(store.head);
	counters_copy_to(store.head->counters);
}

static void close_file(void)
{
	counters_copy_to(NULL);
	if (store.head)
		munmap(store.head, HEAD_BYTES);
	vb_fd_close(&store.file);
	store = (struct store){ .file = -1 };
}

void store_stop(void)
{
	for (struct store_extent *extent = store.newest, *older; extent; extent = older) {
		older = extent->older;
		if (__asan_unpoison_memory_region)
			__asan_unpoison_memory_region(extent, extent->length);
		if (__lsan_unregister_root_region)
			__lsan_unregister_root_region(extent, extent->length);
		munmap(extent, extent->length);
	}
	close_file();
	vb_claim_file_remove(VB_CLAIM_STORE, vb_fabric_member());
}

/* Whatever the parent later puts in a slot has the parent's epoch too. */
void store_forget(void)
{
	for (struct store_extent *extent = store.newest; extent; extent = extent->older)
		if (!extent->hidden &&
		    mmap(extent, extent->length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED,
			 store.file, (off_t)extent->offset) == MAP_FAILED)
			break;
	close_file();
}

static bool add_extent(enum store_kind kind)
{
	struct shelf *shelf = &store.shelves[kind];
	const uint32_t length = shelf->extent
					? vb_min(2UL * shelf->extent->length, STORE_MAX_EXTENT)
					: FIRST_EXTENT;
	struct store_extent *extent = map_file(store.end, length);
	const bool hidden = !extent;

	if (hidden)
		extent = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			      0);
	if (extent == MAP_FAILED)
		return false;
	extent->kind = kind;
	extent->slots = (length - STORE_LINE) / store_stride(kind);
	extent->length = length;
	extent->older = store.newest;
	extent->address = (uintptr_t)extent;
	extent->offset = store.end;
	extent->hidden = hidden;
	/* The extent's fields, before the word that shows them. */
	vb_store_release(&extent->bytes, vb_align(length, STORE_UNIT));
	if (!hidden)
		store.end += vb_load(&extent->bytes);
	if (__lsan_register_root_region)
		__lsan_register_root_region(extent, length);
	store.newest = shelf->extent = extent;
	shelf->fresh = 0;
	return true;
}

static struct store_slot *take_slot(enum store_kind kind)
{
	struct shelf *shelf = &store.shelves[kind];
	const bool full = !shelf->extent || shelf->fresh == shelf->extent->slots;
	struct store_slot *slot = shelf->first_free;

	/* A fresh slot costs a page fault, which only a sanitizer's better sight is worth. */
	if (slot && (full || !__asan_poison_memory_region)) {
		shelf->first_free = slot->next_free;
		return slot;
	}
	if (full && !add_extent(kind))
		return NULL;
	slot = store_slot_of((char *)shelf->extent + store_object_offset(kind, shelf->fresh++));
	slot->kind = kind;
	vb_store(&slot->flags, shelf->extent->hidden ? STORE_HIDDEN : 0);
	return slot;
}

static void count_hidden(const struct store_slot *slot, int change)
{
	if (store.head && (vb_load(&slot->flags) & STORE_HIDDEN))
		atomic_fetch_add(&store.head->hidden, change);
}

void *store_alloc(enum store_kind kind)
{
	struct store_slot *slot;

	vb_lock(&store.lock);
	slot = take_slot(kind);
	vb_unlock(&store.lock);
	if (!slot)
		return NULL;
	if (__asan_unpoison_memory_region)
		__asan_unpoison_memory_region(slot + 1, store_object_size(kind));
	memset(slot + 1, 0, store_object_size(kind));
	count_hidden(slot, 1);
	atomic_fetch_or(&slot->flags, STORE_IN_USE);
	return slot + 1;
}

void store_free(void *object)
{
	struct store_slot *slot = store_slot_of(object);
	struct shelf *shelf = &store.shelves[slot->kind];

	atomic_fetch_and(&slot->flags, STORE_HIDDEN);
	count_hidden(slot, -1);
	if (__asan_poison_memory_region)
		__asan_poison_memory_region(object, store_object_size(slot->kind));
	slot->next_free = NULL;
	vb_lock(&store.lock);
	*(shelf->first_free ? &shelf->last_free->next_free : &shelf->first_free) = slot;
	shelf->last_free = slot;
	vb_unlock(&store.lock);
}

void vb_store_note_channel(struct vb_cq *cq)
{
	atomic_fetch_or(&store_slot_of(cq)->flags, STORE_HAS_CHANNEL);
}

void vb_store_note_awaited(int events)
{
	if (store.head && !atomic_fetch_add(&store.head->awaited_events, events))
		vb_store(&store.head->awaited_since, vb_now());
}
