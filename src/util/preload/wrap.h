/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Standing in for calls of the C library.
 *
 * The wrappers get their names through asm labels. That keeps them apart from the declarations in
 * the system's headers, which vary with the glibc version and promise that no path is NULL.
 */
#ifndef VB_UTIL_PRELOAD_WRAP_H
#define VB_UTIL_PRELOAD_WRAP_H

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>

typedef const char *text;

static inline void *find_next(void *_Atomic *cache, const char *name, const char *version)
{
	void *next = atomic_load_explicit(cache, memory_order_relaxed);

	if (!next) {
		int saved_errno = errno;

		next = version ? dlvsym(RTLD_NEXT, name, version) : dlsym(RTLD_NEXT, name);
		atomic_store_explicit(cache, next, memory_order_relaxed);
		errno = saved_errno;
	}
	return next;
}

/*
 * Begins the wrapper of @name, in which next_NAME() gives the function that it hides. That is
 * looked up at load, because dlsym takes a lock and the first call may come from a signal handler.
 */
#define WRAP_AT(version, type, name, parameters)                       \
	type wrap_##name parameters __asm__(#name);                    \
	static __typeof__(wrap_##name) *next_##name(void)              \
	{                                                              \
		static void *_Atomic cache;                            \
		return find_next(&cache, #name, version);              \
	}                                                              \
	__attribute__((constructor)) static void look_up_##name(void)  \
	{                                                              \
		if (!next_##name())                                    \
			dlerror(); /* it is not the program's error */ \
	}                                                              \
	type wrap_##name parameters

#define WRAP(type, name, parameters) WRAP_AT(NULL, type, name, parameters)

#endif
