/* SPDX-License-Identifier: BSD-2-Clause */
/* The little of the kernel's own vocabulary that its verbs API is written in. */
#ifndef VERBATIM_KERNEL_TYPES_H
#define VERBATIM_KERNEL_TYPES_H

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <verbatim/list_head.h>

/* A module gets the numbers alone, since errno is an ordinary name there. */
#ifdef VERBATIM_MODULE
#include <linux/errno.h>
#else
#include <errno.h>
#endif

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s8 s8;
typedef __s16 s16;
typedef __s32 s32;
typedef __s64 s64;
typedef u64 dma_addr_t;

#ifndef container_of
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#endif

/* Names the owner of the objects that a file creates. */
#if !defined(KBUILD_MODNAME) && defined(VERBATIM_MODULE) && defined(__FILE_NAME__)
#define KBUILD_MODNAME __FILE_NAME__
#elif !defined(KBUILD_MODNAME)
#define KBUILD_MODNAME __FILE__
#endif

#ifndef PAGE_SIZE
#define PAGE_SHIFT 12
#define PAGE_SIZE (1UL << PAGE_SHIFT)
#define PAGE_MASK (~(PAGE_SIZE - 1))
#endif

#define MAX_ERRNO 4095

static inline void *ERR_PTR(long error)
{
	return (void *)error; /* NOLINT(performance-no-int-to-ptr) */
}

static inline long PTR_ERR(const void *pointer)
{
	return (long)pointer;
}

static inline bool IS_ERR(const void *pointer)
{
	return (uintptr_t)pointer >= (uintptr_t)-MAX_ERRNO;
}

static inline bool IS_ERR_OR_NULL(const void *pointer)
{
	return !pointer || IS_ERR(pointer);
}

static inline void *ERR_CAST(const void *pointer)
{
	return (void *)pointer;
}

static inline int PTR_ERR_OR_ZERO(const void *pointer)
{
	return IS_ERR(pointer) ? (int)PTR_ERR(pointer) : 0;
}

typedef struct {
	int counter;
} atomic_t;

static inline int atomic_read(const atomic_t *value)
{
	return __atomic_load_n(&value->counter, __ATOMIC_ACQUIRE);
}

static inline void atomic_set(atomic_t *value, int to)
{
	__atomic_store_n(&value->counter, to, __ATOMIC_RELEASE);
}

static inline void atomic_inc(atomic_t *value)
{
	__atomic_add_fetch(&value->counter, 1, __ATOMIC_SEQ_CST);
}

static inline void atomic_dec(atomic_t *value)
{
	__atomic_sub_fetch(&value->counter, 1, __ATOMIC_SEQ_CST);
}

static inline bool atomic_dec_and_test(atomic_t *value)
{
	return __atomic_sub_fetch(&value->counter, 1, __ATOMIC_SEQ_CST) == 0;
}

#endif
