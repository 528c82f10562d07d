/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Memory. It all comes from the C library's allocator, so sanitizers and valgrind watch it, and
 * the fault call:name=kmalloc fails any of it.
 */
#ifndef VERBATIM_LINUX_SLAB_H
#define VERBATIM_LINUX_SLAB_H

#include <verbatim/ib_dma.h>
#include <verbatim/linux/bitops.h>

#define __GFP_HIGH 0x1U
#define __GFP_DIRECT_RECLAIM 0x2U /* the call may sleep */
#define __GFP_IO 0x4U
#define __GFP_FS 0x8U
#define __GFP_ZERO 0x10U
#define __GFP_NOWARN 0x20U
#define __GFP_NOFAIL 0x40U
#define __GFP_NORETRY 0x80U
#define __GFP_COMP 0x100U
#define GFP_NOWAIT __GFP_NOWARN
#define GFP_ATOMIC __GFP_HIGH
#define GFP_NOIO __GFP_DIRECT_RECLAIM
#define GFP_NOFS (GFP_NOIO | __GFP_IO)
#define GFP_KERNEL (GFP_NOFS | __GFP_FS)

#define MAX_PAGE_ORDER 10
#define KMALLOC_MAX_SIZE (PAGE_SIZE << MAX_PAGE_ORDER)
#define ZERO_SIZE_PTR ((void *)16)
#define ZERO_OR_NULL_PTR(pointer) ((unsigned long)(pointer) <= (unsigned long)ZERO_SIZE_PTR)

/* Aligned as SLUB's caches are: mostly to the next power of two. */
void *kmalloc(size_t size, gfp_t flags);
void *krealloc(const void *memory, size_t size, gfp_t flags);
void kfree(const void *memory);
void *kmemdup(const void *memory, size_t size, gfp_t flags);
char *kstrndup(const char *text, size_t most, gfp_t flags);
__printf(2, 3) char *kasprintf(gfp_t flags, const char *format, ...);
#define kzalloc(size, flags) kmalloc(size, (flags) | __GFP_ZERO)
#define kmalloc_array(count, size, flags) kmalloc(size_mul(count, size), flags)
#define kcalloc(count, size, flags) kzalloc(size_mul(count, size), flags)
#define kmalloc_node(size, flags, node) ((void)(node), kmalloc(size, flags))
#define kzalloc_node(size, flags, node) ((void)(node), kzalloc(size, flags))
#define kcalloc_node(count, size, flags, node) ((void)(node), kcalloc(count, size, flags))
#define kstrdup(text, flags) kstrndup(text, KMALLOC_MAX_SIZE, flags)

/* As in Linux, ib_dma_map_single() refuses this memory: map its pages. */
void *__vmalloc(unsigned long size, gfp_t flags);
void vfree(const void *memory);
bool is_vmalloc_addr(const void *address);
#define vmalloc(size) __vmalloc(size, GFP_KERNEL)
#define vzalloc(size) __vmalloc(size, GFP_KERNEL | __GFP_ZERO)
#define vmalloc_to_page virt_to_page

void *kvmalloc(size_t size, gfp_t flags);
void kvfree(const void *memory);
#define kvzalloc(size, flags) kvmalloc(size, (flags) | __GFP_ZERO)
#define kvmalloc_array(count, size, flags) kvmalloc(size_mul(count, size), flags)
#define kvcalloc(count, size, flags) kvzalloc(size_mul(count, size), flags)

#define SLAB_HWCACHE_ALIGN 0x1U

struct kmem_cache *kmem_cache_create(const char *name, unsigned int size, unsigned int align,
				     unsigned int flags, void (*constructor)(void *object));
void kmem_cache_destroy(struct kmem_cache *cache);
void *kmem_cache_alloc(struct kmem_cache *cache, gfp_t flags);
void kmem_cache_free(struct kmem_cache *cache, void *object);
#define kmem_cache_zalloc(cache, flags) kmem_cache_alloc(cache, (flags) | __GFP_ZERO)
#define KMEM_CACHE(tag, flags) \
	kmem_cache_create(#tag, sizeof(struct tag), __alignof__(struct tag), flags, NULL)

/* It is the page itself, so that the next struct is the next page. */
struct page {
	char bytes[PAGE_SIZE];
};

#define get_order(size) order_base_2(DIV_ROUND_UP(size, PAGE_SIZE))
#define nth_page(page, n) ((page) + (n))
#define alloc_pages(flags, order) ((struct page *)kmalloc(PAGE_SIZE << (order), flags))
#define alloc_page(flags) alloc_pages(flags, 0)
#define __free_pages(page, order) ((void)(order), kfree(page))
#define __free_page(page) kfree(page)
#define __get_free_pages(flags, order) ((unsigned long)alloc_pages(flags, order))
#define __get_free_page(flags) __get_free_pages(flags, 0)
#define get_zeroed_page(flags) __get_free_page((flags) | __GFP_ZERO)
#define free_pages(address, order) __free_pages((void *)(address), order)
#define free_page(address) free_pages(address, 0)
#define kmap_local_page page_address
#define kunmap_local(address) ((void)(address))

#endif
