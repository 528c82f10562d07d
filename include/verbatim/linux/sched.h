/* SPDX-License-Identifier: BSD-2-Clause */
/* Tasks, which are threads, and their sleep. */
#ifndef VERBATIM_LINUX_SCHED_H
#define VERBATIM_LINUX_SCHED_H

#include <verbatim/linux/atomic.h>

#define TASK_RUNNING 0x000
#define TASK_INTERRUPTIBLE 0x001
#define TASK_UNINTERRUPTIBLE 0x002
#define TASK_WAKEKILL 0x100
#define TASK_KILLABLE (TASK_UNINTERRUPTIBLE | TASK_WAKEKILL)
#define TASK_IDLE TASK_UNINTERRUPTIBLE
#define TASK_NORMAL (TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE)
#define TASK_COMM_LEN 16
#define MAX_SCHEDULE_TIMEOUT LONG_MAX
#define NUMA_NO_NODE (-1)

struct task_struct {
	unsigned int __state; /* a futex */
	pid_t pid;
	char comm[TASK_COMM_LEN];
	bool signalled;
	struct kthread *kthread;
};

struct task_struct *get_current(void);
#ifdef __KERNEL__ /* <infiniband/verbs.h> has it as a name, and the library includes both */
#define current get_current()
#endif
#define task_pid_nr(task) ((task)->pid)
#define set_current_state(state) ((void)xchg(&get_current()->__state, state))
#define __set_current_state set_current_state

/* SIGINT and SIGTERM go to the task that loads the module and writes to its files. */
#define signal_pending(task) __atomic_load_n(&(task)->signalled, __ATOMIC_SEQ_CST)
#define fatal_signal_pending signal_pending
#define signal_pending_state(state, task) \
	((state) & (TASK_INTERRUPTIBLE | TASK_WAKEKILL) && signal_pending(task))

void __might_sleep(const char *call);
#define might_sleep() __might_sleep(__func__)
bool in_atomic(void);
int cond_resched(void);

/* Returns the jiffies that are left. */
long schedule_timeout(long timeout);
/* The same, for a caller that has asked whether it may sleep. */
long __schedule_timeout(long timeout);
#define schedule() ((void)schedule_timeout(MAX_SCHEDULE_TIMEOUT))
#define schedule_timeout_interruptible(timeout) \
	(set_current_state(TASK_INTERRUPTIBLE), schedule_timeout(timeout))
#define schedule_timeout_uninterruptible(timeout) \
	(set_current_state(TASK_UNINTERRUPTIBLE), schedule_timeout(timeout))
int wake_up_state(struct task_struct *task, unsigned int states);
#define wake_up_process(task) wake_up_state(task, TASK_NORMAL)

/* As in Linux, the task is freed when its function returns, unless somebody holds it. */
__printf(3, 4) struct task_struct *kthread_create(int (*function)(void *data), void *data,
						  const char *name, ...);
#define kthread_run(...)                                                 \
	({                                                               \
		struct task_struct *task_ = kthread_create(__VA_ARGS__); \
		if (!IS_ERR(task_))                                      \
			wake_up_process(task_);                          \
		task_;                                                   \
	})
int kthread_stop(struct task_struct *task);
bool kthread_should_stop(void);
struct task_struct *get_task_struct(struct task_struct *task);
void put_task_struct(struct task_struct *task);

unsigned int num_online_cpus(void);
#define num_possible_cpus num_online_cpus
/* A thread can move at any time, whatever locks it holds. */
unsigned int raw_smp_processor_id(void);
#define smp_processor_id raw_smp_processor_id

#endif
