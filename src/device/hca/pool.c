// SPDX-License-Identifier: BSD-2-Clause
/* Allocating the device's objects from a file that other processes can read. */
#include "device/hca/pool_file.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fabric/cluster.h"
#include "fabric/fabric.h"
#include "fabric/fabric_file.h"
#include "util/clock.h"
#include "util/descriptor.h"
#include "util/lock.h"
#include "util/process.h"
#include "util/sanitizer.h"
#include "util/settings.h"

enum {
	HEAD_BYTES = POOL_FAULTS + VB_MAX_FAULTS * sizeof(struct pool_fault),
	FIRST_EXTENT = 8 << 10
};

_Static_assert(sizeof(struct pool_head) <= POOL_FAULTS && (size_t)HEAD_BYTES <= POOL_UNIT,
	       "the head and the faults must fit their places");

struct slab {
	struct pool_extent *extent; /* the newest */
	uint32_t fresh;		    /* its first slot that was never used */
	/* Freed slots wait their turn, so that a sanitizer sees a late use. */
	struct pool_slot *first_free, *last_free;
};

static struct pool {
	struct vb_lock lock;
	int file;
	struct pool_head *head; /* NULL if there is no file */
	uint64_t end;
	struct pool_extent *newest;
	struct slab slabs[POOL_KINDS];
} pool = { .file = -1 };

uint32_t pool_format(void)
{
	uint32_t format = FABRIC_VERSION * 257 + sizeof(struct pool_head);

	for (int kind = 0; kind < POOL_KINDS; kind++)
		format = format * 257 + pool_object_sizes[kind];
	return format ?: 1;
}

/* A page without blocks would raise SIGBUS on a full disk, and passing the limit SIGXFSZ. */
static void *map_file(uint64_t offset, size_t length)
{
	void *memory;
	int cancel_state, err;

	if (pool.file < 0)
		return NULL;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	err = vb_file_reserve(pool.file, offset, length);
	pthread_setcancelstate(cancel_state, NULL);
	if (err)
		return NULL;
	memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, pool.file, (off_t)offset);
	if (memory == MAP_FAILED)
		return NULL;
	/* Reading ahead would fill pages that no object has reached. */
	madvise(memory, length, MADV_RANDOM);
	return memory;
}

static void write_head(struct pool_head *head)
{
	struct stat pid_namespace = { 0 };

	stat("/proc/thread-self/ns/pid", &pid_namespace);
	head->pid = getpid();
	head->pid_namespace = pid_namespace.st_ino;
	head->host = vb_cluster()->host;
	head->networked = vb_settings()->address;
	snprintf(head->name, sizeof(head->name), "%s", process_name());
	/* The head, before the word that shows it. */
	vb_store_release(&head->format, pool_format());
}

void pool_start(void)
{
	if (vb_claim(VB_CLAIM_POOL, vb_fabric_member()))
		return;
	pool.file = vb_claim_file_open(VB_CLAIM_POOL, vb_fabric_member(), true);
	pool.head = map_file(0, HEAD_BYTES);
	if (!pool.head) {
		vb_fd_close(&pool.file);
		return;
	}
	pool.end = POOL_UNIT;
	write_head(pool.head);
	counters_copy_to(pool.head->counters);
}

struct pool_fault *pool_faults(void)
{
	return pool.head ? (void *)((char *)pool.head + POOL_FAULTS) : NULL;
}

bool pool_read_fault(int file, unsigned int index, struct pool_fault *fault)
{
	if (index >= VB_MAX_FAULTS ||
	    pread(file, fault, sizeof(*fault), POOL_FAULTS + (off_t)(index * sizeof(*fault))) !=
		    sizeof(*fault))
		return false;
	fault->text[sizeof(fault->text) - 1] = '\0';
	return *fault->text && fault->kind < VB_FAULT_KINDS;
}

static void close_file(void)
{
	counters_copy_to(NULL);
	if (pool.head)
		munmap(pool.head, HEAD_BYTES);
	vb_fd_close(&pool.file);
	pool = (struct pool){ .file = -1 };
}

void pool_stop(void)
{
	for (struct pool_extent *extent = pool.newest, *older; extent; extent = older) {
		older = extent->older;
		if (__asan_unpoison_memory_region)
			__asan_unpoison_memory_region(extent, extent->length);
		if (__lsan_unregister_root_region)
			__lsan_unregister_root_region(extent, extent->length);
		munmap(extent, extent->length);
	}
	close_file();
	vb_claim_file_remove(VB_CLAIM_POOL, vb_fabric_member());
}

/* Whatever the parent later puts in a slot has the parent's epoch too. */
void pool_forget(void)
{
	for (struct pool_extent *extent = pool.newest; extent; extent = extent->older)
		if (!extent->hidden &&
		    mmap(extent, extent->length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED,
			 pool.file, (off_t)extent->offset) == MAP_FAILED)
			break;
	close_file();
}

static bool add_extent(enum pool_kind kind)
{
	struct slab *slab = &pool.slabs[kind];
	const uint32_t length =
		slab->extent ? vb_min(2UL * slab->extent->length, POOL_MAX_EXTENT) : FIRST_EXTENT;
	struct pool_extent *extent = map_file(pool.end, length);
	const bool hidden = !extent;

	if (hidden)
		extent = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			      0);
	if (extent == MAP_FAILED)
		return false;
	extent->kind = kind;
	extent->slots = (length - POOL_LINE) / pool_stride(kind);
	extent->length = length;
	extent->older = pool.newest;
	extent->address = (uintptr_t)extent;
	extent->offset = pool.end;
	extent->hidden = hidden;
	/* The extent's fields, before the word that shows them. */
	vb_store_release(&extent->bytes, vb_align(length, POOL_UNIT));
	if (!hidden)
		pool.end += vb_load(&extent->bytes);
	/* Or a queue's ring would seem leaked while its QP lives. */
	if (__lsan_register_root_region)
		__lsan_register_root_region(extent, length);
	pool.newest = slab->extent = extent;
	slab->fresh = 0;
	return true;
}

static struct pool_slot *take_slot(enum pool_kind kind)
{
	struct slab *slab = &pool.slabs[kind];
	const bool full = !slab->extent || slab->fresh == slab->extent->slots;
	struct pool_slot *slot = slab->first_free;

	/* A fresh slot costs a page fault, which only a sanitizer's better sight is worth. */
	if (slot && (full || !__asan_poison_memory_region)) {
		slab->first_free = slot->next_free;
		return slot;
	}
	if (full && !add_extent(kind))
		return NULL;
	slot = pool_slot_of((char *)slab->extent + pool_object_offset(kind, slab->fresh++));
	slot->kind = kind;
	vb_store(&slot->flags, slab->extent->hidden ? POOL_HIDDEN : 0);
	return slot;
}

static void count_hidden(const struct pool_slot *slot, int change)
{
	if (pool.head && (vb_load(&slot->flags) & POOL_HIDDEN))
		atomic_fetch_add(&pool.head->hidden, change);
}

void *pool_alloc(enum pool_kind kind)
{
	struct pool_slot *slot;

	vb_lock(&pool.lock);
	slot = take_slot(kind);
	vb_unlock(&pool.lock);
	if (!slot)
		return NULL;
	if (__asan_unpoison_memory_region)
		__asan_unpoison_memory_region(slot + 1, pool_object_sizes[kind]);
	memset(slot + 1, 0, pool_object_sizes[kind]);
	count_hidden(slot, 1);
	atomic_fetch_or(&slot->flags, POOL_IN_USE);
	return slot + 1;
}

void pool_free(void *object)
{
	struct pool_slot *slot = pool_slot_of(object);
	struct slab *slab = &pool.slabs[slot->kind];

	atomic_fetch_and(&slot->flags, POOL_HIDDEN);
	count_hidden(slot, -1);
	if (__asan_poison_memory_region)
		__asan_poison_memory_region(object, pool_object_sizes[slot->kind]);
	slot->next_free = NULL;
	vb_lock(&pool.lock);
	*(slab->first_free ? &slab->last_free->next_free : &slab->first_free) = slot;
	slab->last_free = slot;
	vb_unlock(&pool.lock);
}

void vb_pool_note_channel(struct vb_cq *cq)
{
	atomic_fetch_or(&pool_slot_of(cq)->flags, POOL_HAS_CHANNEL);
}

void vb_pool_note_awaited(int events)
{
	if (pool.head && !atomic_fetch_add(&pool.head->awaited_events, events))
		vb_store(&pool.head->awaited_since, vb_now());
}
