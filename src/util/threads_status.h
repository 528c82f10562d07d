/* SPDX-License-Identifier: BSD-2-Clause */
/* What /proc says of this process's threads. Where it cannot be read, both answer true. */
#ifndef VB_UTIL_THREADS_STATUS_H
#define VB_UTIL_THREADS_STATUS_H

#include <stdbool.h>

/* Whether a debugger or a tracer has the calling thread. It may be called from a signal handler. */
bool thread_is_traced(void);

/* Whether any has @signal blocked, and not only for a moment. */
bool some_thread_blocks(int signal);

#endif
