/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of libverbatim-kernel share, and no module sees. */
#ifndef VB_KERNEL_LINUX_RUNTIME_H
#define VB_KERNEL_LINUX_RUNTIME_H

#include <verbatim/linux.h>

#include "check/check.h"
#include "util/module.h"

#pragma GCC visibility push(hidden)

/* Holds a lock of this library to the end of the block. It is no spinlock, so nothing is reported.
 */
#define LOCKED(lock)                                                                     \
	pthread_mutex_t *const locked_ __attribute__((cleanup(unlock_at_end), unused)) = \
		(pthread_mutex_lock(lock), (lock))

static inline void unlock_at_end(pthread_mutex_t *const *lock)
{
	pthread_mutex_unlock(*lock);
}

/* runtime.c. Starts the device unless it runs, for the rest of the process's life. */
int runtime_start(void);
/* Whether a fault or a missing object stops the current call. */
int admit(const void *object, const char *what);

/* sched.c. The first is safe in a signal handler. */
void task_signal(struct task_struct *task);
int thread_start(void *(*run)(void *argument), void *argument);
void task_set_name(const char *name);

/* slab.c */
const char *unmappable_memory(const void *address);

/* timer.c */
bool timers_are_pending(void);

/* workqueue.c: for the handlers of rdma_cm, so that no module's flush waits for them. */
extern struct workqueue_struct *cm_wq;

/* proc_fs.c. They return 0 or a negative errno. */
int proc_write(const char *path, const char *text, size_t length);
int proc_read(const char *path, FILE *to);

/* module.c: the struct module_part of all modules, in the order of linking. */
extern struct list_head module_parts;

#pragma GCC visibility pop

#endif
