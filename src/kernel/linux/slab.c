// SPDX-License-Identifier: BSD-2-Clause
/* Allocation. Each object is one of the C library's, of just its size, so that ASan sees its ends.
 */
#include <malloc.h>

#include "device/device.h"
#include "kernel/linux/runtime.h"
#include "util/ranges.h"

enum {
	SMALLEST_ALIGNMENT = 8
};

struct kmem_cache {
	size_t size, alignment;
	void (*constructor)(void *object);
	atomic_t objects;
	char name[32];
};

static struct {
	pthread_mutex_t lock;
	struct vb_ranges areas;
	atomic_t count;
} vmalloced = { PTHREAD_MUTEX_INITIALIZER };

/* Not by VB_CALL(), which would order all callers in ThreadSanitizer's eyes. */
static bool is_failed_by_fault(void)
{
	const char *const outer = vb_call_enter("kmalloc");
	const int error = vb_device_admit(vb_epoch);

	vb_call_leave(&outer);
	return error;
}

static void *allocate(size_t size, size_t alignment, gfp_t flags)
{
	void *memory;

	if (flags & __GFP_DIRECT_RECLAIM)
		vb_might_sleep("an allocation without GFP_ATOMIC");
	if ((!(flags & __GFP_NOFAIL) && is_failed_by_fault()) ||
	    posix_memalign(&memory, alignment, size))
		return NULL;
	/* All that krealloc() will take for its size. */
	if (flags & __GFP_ZERO)
		explicit_bzero(memory, malloc_usable_size(memory));
	return memory;
}

/* SLUB has a cache for each power of two, and for 96 and 192. Larger sizes take whole pages. */
static size_t alignment_of(size_t size)
{
	if (size > 64 && size <= 96)
		return 32;
	if (size > 128 && size <= 192)
		return 64;
	return max_t(size_t, roundup_pow_of_two(size), SMALLEST_ALIGNMENT);
}

void *kmalloc(size_t size, gfp_t flags)
{
	if (size <= KMALLOC_MAX_SIZE)
		return size ? allocate(size, alignment_of(size), flags) : ZERO_SIZE_PTR;
	if (!(flags & __GFP_NOWARN))
		vb_warn("kmalloc gives at most %lu bytes, not %zu", KMALLOC_MAX_SIZE, size);
	return NULL;
}

void kfree(const void *memory)
{
	if (!ZERO_OR_NULL_PTR(memory))
		free((void *)memory);
}

void *krealloc(const void *memory, size_t size, gfp_t flags)
{
	void *moved = kmalloc(size, flags);

	if (!moved || ZERO_OR_NULL_PTR(memory))
		return moved;
	if (size)
		memcpy(moved, memory, min(size, malloc_usable_size((void *)memory)));
	kfree(memory);
	return moved;
}

void *kmemdup(const void *memory, size_t size, gfp_t flags)
{
	void *copy = kmalloc(size, flags);

	return ZERO_OR_NULL_PTR(copy) ? copy : memcpy(copy, memory, size);
}

char *kstrndup(const char *text, size_t most, gfp_t flags)
{
	const size_t length = text ? strnlen(text, most) : 0;
	char *copy = text ? kzalloc(length + 1, flags) : NULL;

	return copy ? memcpy(copy, text, length) : NULL;
}

char *kasprintf(gfp_t flags, const char *format, ...)
{
	va_list arguments;
	size_t size;
	char *text;

	va_start(arguments, format);
	size = vsnprintf(NULL, 0, format, arguments) + 1;
	va_end(arguments);
	text = kmalloc(size, flags);
	va_start(arguments, format);
	if (text)
		vsnprintf(text, size, format, arguments);
	va_end(arguments);
	return text;
}

void *__vmalloc(unsigned long size, gfp_t flags)
{
	void *memory =
		size && size <= LONG_MAX / 2 ? allocate(PAGE_ALIGN(size), PAGE_SIZE, flags) : NULL;
	struct vb_range *area = memory ? malloc(sizeof(*area)) : NULL;

	if (!area) {
		free(memory);
		return NULL;
	}
	*area = (struct vb_range){ (uintptr_t)memory, (uintptr_t)memory + PAGE_ALIGN(size) };

	LOCKED(&vmalloced.lock);

	vb_ranges_add(&vmalloced.areas, area);
	atomic_inc(&vmalloced.count);
	return memory;
}

static struct vb_range *area_of(const void *address)
{
	return vb_ranges_first(&vmalloced.areas, (uintptr_t)address, (uintptr_t)address + 1);
}

bool is_vmalloc_addr(const void *address)
{
	if (!atomic_read(&vmalloced.count))
		return false;

	LOCKED(&vmalloced.lock);

	return area_of(address);
}

void vfree(const void *memory)
{
	LOCKED(&vmalloced.lock);
	struct vb_range *area = area_of(memory);

	if (area && area->start == (uintptr_t)memory) {
		vb_ranges_remove(&vmalloced.areas, area);
		atomic_dec(&vmalloced.count);
		free(area);
		free((void *)memory);
	} else if (memory) {
		vb_warn("vfree: %p is not from vmalloc()", memory);
	}
}

void *kvmalloc(size_t size, gfp_t flags)
{
	if (size <= KMALLOC_MAX_SIZE)
		return kmalloc(size, flags);
	return size <= INT_MAX ? __vmalloc(size, flags) : NULL;
}

void kvfree(const void *memory)
{
	(is_vmalloc_addr(memory) ? vfree : kfree)(memory);
}

static bool is_on_stack(const void *address)
{
	static VB_THREAD_LOCAL void *base;
	static VB_THREAD_LOCAL size_t size;
	pthread_attr_t attributes;

	if (!size && !pthread_getattr_np(pthread_self(), &attributes)) {
		pthread_attr_getstack(&attributes, &base, &size);
		pthread_attr_destroy(&attributes);
	}
	/* Above this frame: with no limit on the stack, its range may hold the heap. */
	return address > __builtin_frame_address(0) && (uintptr_t)address - (uintptr_t)base < size;
}

/* Linux's stacks are vmalloc memory too. */
const char *unmappable_memory(const void *address)
{
	if (is_on_stack(address))
		return "the stack";
	return is_vmalloc_addr(address) ? "memory from vmalloc()" : NULL;
}

struct kmem_cache *kmem_cache_create(const char *name, unsigned int size, unsigned int align,
				     unsigned int flags, void (*constructor)(void *object))
{
	struct kmem_cache *cache = kzalloc(sizeof(*cache), GFP_KERNEL);
	const size_t line = flags & SLAB_HWCACHE_ALIGN
				    ? min_t(size_t, roundup_pow_of_two(size), L1_CACHE_BYTES)
				    : 0;

	if (!cache)
		return NULL;
	cache->size = size;
	cache->alignment = max3(line, roundup_pow_of_two(align), (size_t)SMALLEST_ALIGNMENT);
	cache->constructor = constructor;
	strscpy(cache->name, name);
	return cache;
}

void kmem_cache_destroy(struct kmem_cache *cache)
{
	if (cache && atomic_read(&cache->objects))
		vb_warn("the cache %s still has %d objects", cache->name,
			atomic_read(&cache->objects));
	else
		kfree(cache);
}

void *kmem_cache_alloc(struct kmem_cache *cache, gfp_t flags)
{
	void *object = allocate(cache->size, cache->alignment, flags);

	if (!object)
		return NULL;
	if (cache->constructor)
		cache->constructor(object);
	atomic_inc(&cache->objects);
	return object;
}

void kmem_cache_free(struct kmem_cache *cache, void *object)
{
	if (object)
		atomic_dec(&cache->objects);
	free(object);
}
