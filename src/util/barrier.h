/* SPDX-License-Identifier: BSD-2-Clause */
/* All memory ordering goes through these names, over C11 atomics. */
#ifndef VB_UTIL_BARRIER_H
#define VB_UTIL_BARRIER_H

#include <stdatomic.h>

#define vb_load(p) atomic_load_explicit(p, memory_order_relaxed)
#define vb_store(p, value) atomic_store_explicit(p, value, memory_order_relaxed)
#define vb_load_acquire(p) atomic_load_explicit(p, memory_order_acquire)
#define vb_store_release(p, value) atomic_store_explicit(p, value, memory_order_release)

/* Adds to a counter that others may read, but that has one writer at a time. */
#define vb_bump(p, amount) vb_store(p, vb_load(p) + (amount))

/* Orders earlier stores before later loads. */
static inline void vb_full_fence(void)
{
#ifdef __SANITIZE_THREAD__
	/* ThreadSanitizer has no model of fences, and gcc refuses them under it. */
	_Atomic int word = 0;

	atomic_fetch_add(&word, 1);
#else
	atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* Brings a cache line here, ready to be written. */
static inline void vb_prefetch_for_write(const void *address)
{
#if defined(__x86_64__)
	/* The builtin would give a plain prefetch, unless the whole build asked for this one. */
	__asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
	__builtin_prefetch(address, 1);
#endif
}

/* The body of a busy wait. */
static inline void vb_cpu_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

#endif
