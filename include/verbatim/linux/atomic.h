/* SPDX-License-Identifier: BSD-2-Clause */
/* Barriers, atomic words and reference counts. They are the compiler's, so ThreadSanitizer sees
 * them. */
#ifndef VERBATIM_LINUX_ATOMIC_H
#define VERBATIM_LINUX_ATOMIC_H

#include <verbatim/linux/printk.h>

#define barrier() __asm__ __volatile__("" ::: "memory")
#define cpu_relax() barrier()
#define smp_mb() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define smp_rmb() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define smp_wmb() __atomic_thread_fence(__ATOMIC_RELEASE)
#define mb() smp_mb()
#define rmb() smp_rmb()
#define wmb() smp_wmb()
#define dma_rmb() smp_rmb()
#define dma_wmb() smp_wmb()
/* Every operation below is a full barrier already. */
#define smp_mb__before_atomic() barrier()
#define smp_mb__after_atomic() barrier()

#define READ_ONCE(word) __atomic_load_n(&(word), __ATOMIC_RELAXED)
#define WRITE_ONCE(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELAXED)
#define smp_load_acquire(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)
#define smp_store_release(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_RELEASE)
#define xchg(pointer, value) __atomic_exchange_n(pointer, value, __ATOMIC_SEQ_CST)
#define try_cmpxchg(pointer, old, value) \
	__atomic_compare_exchange_n(pointer, old, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)
#define cmpxchg(pointer, old, value)                            \
	({                                                      \
		__typeof__((void)0, *(pointer)) found_ = (old); \
		(void)try_cmpxchg(pointer, &found_, value);     \
		found_;                                         \
	})

typedef struct {
	s64 counter;
} atomic64_t;

typedef struct {
	long counter;
} atomic_long_t;

#define ATOMIC_INIT(value) \
	{                  \
		(value)    \
	}
#define ATOMIC64_INIT ATOMIC_INIT
#define ATOMIC_LONG_INIT ATOMIC_INIT

/* The parentheses keep <stdatomic.h> away, which has macros of two of these names. */
#define __ATOMIC_FUNCTION(result, name, parameters, value) \
	static inline result(name) parameters              \
	{                                                  \
		return (result)(value);                    \
	}
#define __ATOMIC_APPLY(op, operand) __atomic_##op(&v->counter, operand, __ATOMIC_SEQ_CST)

/* clang-format off */
/* What <verbatim/kernel_types.h> has for atomic_t. */
#define __DEFINE_ATOMIC_BASICS(a, T) \
	__ATOMIC_FUNCTION(T, a##_read, (const a##_t *v), smp_load_acquire(&v->counter)) \
	__ATOMIC_FUNCTION(void, a##_set, (a##_t *v, T n), xchg(&v->counter, n)) \
	__ATOMIC_FUNCTION(void, a##_inc, (a##_t *v), __ATOMIC_APPLY(add_fetch, 1)) \
	__ATOMIC_FUNCTION(void, a##_dec, (a##_t *v), __ATOMIC_APPLY(sub_fetch, 1)) \
	__ATOMIC_FUNCTION(bool, a##_dec_and_test, (a##_t *v), !__ATOMIC_APPLY(sub_fetch, 1))

#define __DEFINE_ATOMIC(a, T) \
	__ATOMIC_FUNCTION(void, a##_add, (T n, a##_t *v), __ATOMIC_APPLY(add_fetch, n)) \
	__ATOMIC_FUNCTION(void, a##_sub, (T n, a##_t *v), __ATOMIC_APPLY(sub_fetch, n)) \
	__ATOMIC_FUNCTION(void, a##_or, (T n, a##_t *v), __ATOMIC_APPLY(or_fetch, n)) \
	__ATOMIC_FUNCTION(void, a##_and, (T n, a##_t *v), __ATOMIC_APPLY(and_fetch, n)) \
	__ATOMIC_FUNCTION(T, a##_add_return, (T n, a##_t *v), __ATOMIC_APPLY(add_fetch, n)) \
	__ATOMIC_FUNCTION(T, a##_sub_return, (T n, a##_t *v), __ATOMIC_APPLY(sub_fetch, n)) \
	__ATOMIC_FUNCTION(T, a##_inc_return, (a##_t *v), __ATOMIC_APPLY(add_fetch, 1)) \
	__ATOMIC_FUNCTION(T, a##_dec_return, (a##_t *v), __ATOMIC_APPLY(sub_fetch, 1)) \
	__ATOMIC_FUNCTION(T, a##_fetch_add, (T n, a##_t *v), __ATOMIC_APPLY(fetch_add, n)) \
	__ATOMIC_FUNCTION(T, a##_fetch_sub, (T n, a##_t *v), __ATOMIC_APPLY(fetch_sub, n)) \
	__ATOMIC_FUNCTION(T, a##_fetch_inc, (a##_t *v), __ATOMIC_APPLY(fetch_add, 1)) \
	__ATOMIC_FUNCTION(T, a##_fetch_dec, (a##_t *v), __ATOMIC_APPLY(fetch_sub, 1)) \
	__ATOMIC_FUNCTION(bool, a##_sub_and_test, (T n, a##_t *v), !a##_sub_return(n, v)) \
	__ATOMIC_FUNCTION(bool, a##_inc_and_test, (a##_t *v), !a##_inc_return(v)) \
	__ATOMIC_FUNCTION(T, a##_xchg, (a##_t *v, T n), xchg(&v->counter, n)) \
	__ATOMIC_FUNCTION(T, a##_cmpxchg, (a##_t *v, T old, T n), cmpxchg(&v->counter, old, n)) \
	__ATOMIC_FUNCTION(bool, a##_try_cmpxchg, (a##_t *v, T *old, T n), \
			  try_cmpxchg(&v->counter, old, n)) \
	static inline bool a##_add_unless(a##_t *v, T n, T unless) \
	{ \
		T seen = a##_read(v); \
\
		while (seen != unless && !a##_try_cmpxchg(v, &seen, (T)((u64)seen + n))) \
			; \
		return seen != unless; \
	} \
	static inline T a##_dec_if_positive(a##_t *v) \
	{ \
		T seen = a##_read(v); \
\
		while (seen > 0 && !a##_try_cmpxchg(v, &seen, seen - 1)) \
			; \
		return seen - 1; \
	} \
	__ATOMIC_FUNCTION(bool, a##_inc_not_zero, (a##_t *v), a##_add_unless(v, 1, 0))

__DEFINE_ATOMIC(atomic, int)
__DEFINE_ATOMIC_BASICS(atomic64, s64)
__DEFINE_ATOMIC(atomic64, s64)
__DEFINE_ATOMIC_BASICS(atomic_long, long)
__DEFINE_ATOMIC(atomic_long, long)

typedef struct {
	atomic_t refs;
} refcount_t;
/* clang-format on */

#define REFCOUNT_INIT(count)       \
	{                          \
		ATOMIC_INIT(count) \
	}
#define refcount_set(counter, count) atomic_set(&(counter)->refs, count)
#define refcount_read(counter) ((unsigned int)atomic_read(&(counter)->refs))
#define refcount_inc_not_zero(counter) atomic_inc_not_zero(&(counter)->refs)
#define refcount_inc(counter) refcount_add(1, counter)
#define refcount_dec_and_test(counter) refcount_sub_and_test(1, counter)

/* A count that has gone wrong is set far from 0, so that its object leaks and is not freed again.
 */
static inline bool __refcount_saturate(refcount_t *counter, const char *why)
{
	refcount_set(counter, INT_MIN / 2);
	WARN(true, "refcount_t: %s", why);
	return false;
}

static inline void refcount_add(int count, refcount_t *counter)
{
	if (atomic_add_return(count, &counter->refs) <= count)
		__refcount_saturate(counter, "addition on 0; use-after-free");
}

static inline bool refcount_sub_and_test(int count, refcount_t *counter)
{
	const int left = atomic_sub_return(count, &counter->refs);

	return left < 0 ? __refcount_saturate(counter, "underflow; use-after-free") : !left;
}

static inline void refcount_dec(refcount_t *counter)
{
	if (refcount_dec_and_test(counter))
		__refcount_saturate(counter, "decrement hit 0; leaking memory");
}

struct kref {
	refcount_t refcount;
};

#define KREF_INIT(count)             \
	{                            \
		REFCOUNT_INIT(count) \
	}
#define kref_init(kref) refcount_set(&(kref)->refcount, 1)
#define kref_read(kref) refcount_read(&(kref)->refcount)
#define kref_get(kref) refcount_inc(&(kref)->refcount)
#define kref_get_unless_zero(kref) refcount_inc_not_zero(&(kref)->refcount)

static inline int kref_put(struct kref *kref, void (*release)(struct kref *kref))
{
	if (!refcount_dec_and_test(&kref->refcount))
		return 0;
	release(kref);
	return 1;
}

#endif
