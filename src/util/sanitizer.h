/* SPDX-License-Identifier: BSD-2-Clause */
/* What a program's sanitizers are told. These are there if it has one, however we were built. */
#ifndef VB_UTIL_SANITIZER_H
#define VB_UTIL_SANITIZER_H

#include "util/compiler.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__attribute__((weak)) void __asan_loadN(void *at, long size);
__attribute__((weak)) void __asan_storeN(void *at, long size);
__attribute__((weak)) void __asan_poison_memory_region(const volatile void *at, size_t size);
__attribute__((weak)) void __asan_unpoison_memory_region(const volatile void *at, size_t size);
__attribute__((weak)) void __lsan_register_root_region(const void *at, size_t size);
__attribute__((weak)) void __lsan_unregister_root_region(const void *at, size_t size);
__attribute__((weak)) void __tsan_init(void);
__attribute__((weak)) void __tsan_acquire(void *address);
__attribute__((weak)) void __tsan_release(void *address);
/* Every runtime has these. */
__attribute__((weak)) void __sanitizer_print_stack_trace(void);
__attribute__((weak)) void __sanitizer_set_report_path(const char *path);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static inline bool vb_under_asan(void)
{
	return unlikely(__asan_loadN);
}

/* Before the device reads or writes the program's memory. */
static inline void vb_asan_read(const void *memory, size_t length)
{
	if (vb_under_asan())
		__asan_loadN((void *)memory, (long)length);
}

static inline void vb_asan_write(void *memory, size_t length)
{
	if (vb_under_asan())
		__asan_storeN(memory, (long)length);
}

#endif
