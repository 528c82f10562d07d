// SPDX-License-Identifier: BSD-2-Clause
/* Tasks. One sleeps on a futex, its state, until somebody makes that TASK_RUNNING. */
#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel/linux/runtime.h"
#include "util/clock.h"

#define TSAN_NAP (50 * VB_MSEC)

struct kthread {
	struct task_struct task;
	refcount_t users;
	int (*function)(void *data);
	void *data;
	bool should_stop;
	int result;
	struct completion exited;
};

static VB_THREAD_LOCAL struct task_struct *this_task;

struct task_struct *get_current(void)
{
	static _Thread_local struct task_struct own;

	if (unlikely(!this_task)) {
		own.pid = (pid_t)syscall(SYS_gettid);
		prctl(PR_GET_NAME, own.comm);
		this_task = &own;
	}
	return this_task;
}

void task_set_name(const char *name)
{
	prctl(PR_SET_NAME, name);
}

int thread_start(void *(*run)(void *argument), void *argument)
{
	pthread_t thread;

	return -(pthread_create(&thread, NULL, run, argument) ?: pthread_detach(thread));
}

void __might_sleep(const char *call)
{
	vb_might_sleep(call);
}

bool in_atomic(void)
{
	return vb_atomic_context.depth;
}

int cond_resched(void)
{
	might_sleep();
	return 0;
}

int wake_up_state(struct task_struct *task, unsigned int states)
{
	/* The waker's condition, before the state: set_current_state() has the opposite order. */
	unsigned int state = __atomic_fetch_or(&task->__state, 0, __ATOMIC_SEQ_CST);

	if (__tsan_release)
		__tsan_release(task);
	while (state & states) {
		if (try_cmpxchg(&task->__state, &state, TASK_RUNNING)) {
			syscall(SYS_futex, &task->__state, FUTEX_WAKE_PRIVATE, 1);
			return 1;
		}
	}
	return 0;
}

void task_signal(struct task_struct *task)
{
	(void)xchg(&task->signalled, true);
	wake_up_state(task, TASK_INTERRUPTIBLE | TASK_WAKEKILL);
}

static void sleep_on(unsigned int *word, unsigned int value, u64 deadline)
{
	struct timespec until;

	/* ThreadSanitizer holds a signal's handler back until the thread calls libc, as for the
	 * time. */
	if (__tsan_init)
		deadline = min(deadline, (u64)(vb_now() + TSAN_NAP));
	until = vb_timespec(deadline);
	syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, value,
		deadline == VB_NEVER ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY);
}

long __schedule_timeout(long timeout)
{
	const bool endless = timeout >= MAX_JIFFY_OFFSET;
	const u64 deadline =
		endless ? VB_NEVER
			: vb_now() + min((u64)max(timeout, 0L), VB_NEVER / 2 / VB_MSEC) * VB_MSEC;
	struct task_struct *task = get_current();
	unsigned int state;

	while ((state = smp_load_acquire(&task->__state)) != TASK_RUNNING &&
	       !signal_pending_state(state, task) && vb_time_left(deadline))
		sleep_on(&task->__state, state, deadline);
	set_current_state(TASK_RUNNING);
	if (__tsan_acquire)
		__tsan_acquire(task);
	return endless ? timeout : (long)DIV_ROUND_UP(vb_time_left(deadline), VB_MSEC);
}

long schedule_timeout(long timeout)
{
	vb_might_sleep("schedule");
	if (READ_ONCE(get_current()->__state) != TASK_RUNNING)
		return __schedule_timeout(timeout);
	sched_yield();
	return timeout;
}

struct task_struct *get_task_struct(struct task_struct *task)
{
	if (task->kthread)
		refcount_inc(&task->kthread->users);
	return task;
}

/* With the completion's lock, so that ThreadSanitizer sees the users' turns. */
void put_task_struct(struct task_struct *task)
{
	struct kthread *kthread = task->kthread;
	bool last;

	if (!kthread)
		return;
	spin_lock(&kthread->exited.wait.lock);
	last = refcount_dec_and_test(&kthread->users);
	spin_unlock(&kthread->exited.wait.lock);
	if (last)
		kfree(kthread);
}

static void *run_kthread(void *argument)
{
	struct kthread *self = argument;

	this_task = &self->task;
	self->task.pid = (pid_t)syscall(SYS_gettid);
	task_set_name(self->task.comm);
	__schedule_timeout(MAX_SCHEDULE_TIMEOUT);
	self->result = kthread_should_stop() ? -EINTR : self->function(self->data);
	complete(&self->exited);
	this_task = NULL;
	put_task_struct(&self->task);
	return NULL;
}

struct task_struct *kthread_create(int (*function)(void *data), void *data, const char *name, ...)
{
	struct kthread *kthread = kzalloc(sizeof(*kthread), GFP_KERNEL);
	va_list arguments;

	if (!kthread)
		return ERR_PTR(-ENOMEM);
	kthread->task = (struct task_struct){ .__state = TASK_UNINTERRUPTIBLE, .kthread = kthread };
	va_start(arguments, name);
	vsnprintf(kthread->task.comm, sizeof(kthread->task.comm), name, arguments);
	va_end(arguments);
	refcount_set(&kthread->users, 1);
	kthread->function = function;
	kthread->data = data;
	init_completion(&kthread->exited);
	if (!thread_start(run_kthread, kthread))
		return &kthread->task;
	kfree(kthread);
	return ERR_PTR(-ENOMEM);
}

bool kthread_should_stop(void)
{
	return get_current()->kthread &&
	       __atomic_load_n(&get_current()->kthread->should_stop, __ATOMIC_SEQ_CST);
}

int kthread_stop(struct task_struct *task)
{
	struct kthread *kthread = get_task_struct(task)->kthread;
	int result;

	(void)xchg(&kthread->should_stop, true);
	/* Since 6.1 this also ends its interruptible sleeps. */
	task_signal(task);
	wake_up_process(task);
	__wait_for_completion(__func__, &kthread->exited, TASK_UNINTERRUPTIBLE,
			      MAX_SCHEDULE_TIMEOUT);
	result = kthread->result;
	put_task_struct(task);
	return result;
}

unsigned int num_online_cpus(void)
{
	return sysconf(_SC_NPROCESSORS_ONLN);
}

unsigned int raw_smp_processor_id(void)
{
	return (unsigned int)sched_getcpu() % num_online_cpus();
}
