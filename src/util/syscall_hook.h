/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Seeing the system calls by which a process changes its mappings, before the kernel does.
 *
 * Interposing munmap() would miss glibc's own calls, and UCX, libfabric and Open MPI overwrite its
 * first instructions. So the hook lies beneath them all, at the instruction that enters the kernel.
 */
#ifndef VB_UTIL_SYSCALL_HOOK_H
#define VB_UTIL_SYSCALL_HOOK_H

#include "util/explain.h"

struct syscall {
	long number_or_result; /* a failure is a negative errno */
	uint64_t args[6];
};

/*
 * Returns true if it has made the call itself, and left the result. It sees other calls too. It
 * runs wherever the call was made: under malloc's lock, in a signal handler, inside a sanitizer.
 */
typedef bool syscall_hook_fn(struct syscall *call);

/* One thread at a time. A later call takes in what other libraries have redirected since. */
bool syscall_hook_install(syscall_hook_fn *hook, struct vb_reason *why);

/* Past the hook, and past errno. */
long syscall_unhooked(const struct syscall *call);

#define unhooked(number, ...) syscall_unhooked(&(struct syscall){ number, { __VA_ARGS__ } })

static inline bool syscall_failed(long result)
{
	return result < 0 && result > -4096;
}

#endif
