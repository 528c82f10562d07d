/* SPDX-License-Identifier: BSD-2-Clause */
/* The handler for SIGSEGV and SIGBUS, for util/guarded_copy.c. */
#ifndef VB_UTIL_SEGV_H
#define VB_UTIL_SEGV_H

#include <setjmp.h>
#include <stdatomic.h>

#include "util/compiler.h"

extern VB_THREAD_LOCAL sigjmp_buf *volatile segv_escape;

void segv_install(void);

/* A macro, because the function that calls sigsetjmp() must stay on the stack. */
#define RETURN_GUARDED(statement)                                                                 \
	do {                                                                                      \
		sigjmp_buf here;                                                                  \
                                                                                                  \
		if (unlikely(sigsetjmp(here, 0)))                                                 \
			return false;                                                             \
		segv_escape = &here;                                                              \
		atomic_signal_fence(memory_order_seq_cst); /* the guard, then the access */       \
		statement;                                                                        \
		atomic_signal_fence(memory_order_seq_cst); /* the access, then the guard's end */ \
		segv_escape = NULL;                                                               \
		return true;                                                                      \
	} while (0)

#endif
