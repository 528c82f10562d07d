/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The library's own threads. A program does not know of them, and forks as if it were alone. Had
 * one of them the allocator's lock just then, the child would hang on it: glibc guards against
 * that, but not every allocator does, and ASan's does not. So a fork waits until they all rest.
 */
#ifndef VB_UTIL_THREAD_H
#define VB_UTIL_THREAD_H

#include <pthread.h>
#include <stdbool.h>

/*
 * The thread takes none of the program's signals, and does not keep the process alive. Returns 0
 * or negative errno, unexplained.
 */
int vb_thread_start(pthread_t *thread, const char *name, void (*run)(void *argument),
		    void *argument);

/* No cancellation point. */
void vb_thread_join(pthread_t thread);

/* Around a sleep, with no lock held. On a thread of the program they do nothing. */
void vb_thread_rest(void);
void vb_thread_resume(void);

void vb_threads_before_fork(void);
void vb_threads_after_fork(bool in_child);

#endif
