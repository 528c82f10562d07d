// SPDX-License-Identifier: BSD-2-Clause
/* The library's own threads. */
#include "util/thread.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "util/clock.h"
#include "util/lock.h"

/* A thread may be in a callback of the program, and wait there for the one that forks. */
#define FORK_PATIENCE VB_SEC

struct launch {
	const char *name;
	void (*run)(void *argument);
	void *argument;
};

/* Each side changes its count and then reads the other's, both sequentially consistent. */
static _Atomic unsigned int threads_at_work, forks_waiting;
static VB_THREAD_LOCAL bool is_ours;

static void *begin(void *argument)
{
	const struct launch launch = *(struct launch *)argument;

	free(argument);
	is_ours = true;
	prctl(PR_SET_NAME, launch.name);
	launch.run(launch.argument);
	vb_thread_rest();
	return NULL;
}

int vb_thread_start(pthread_t *thread, const char *name, void (*run)(void *argument),
		    void *argument)
{
	struct launch *launch = malloc(sizeof(*launch));
	sigset_t blocked, before;
	int err;

	if (!launch)
		return -ENOMEM;
	*launch = (struct launch){ name, run, argument };
	/* Faults are for any thread: see util/guarded_copy.h. */
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	/* From here on, because a thread allocates as it starts. */
	threads_at_work++;
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	err = pthread_create(thread, NULL, begin, launch);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (err) {
		threads_at_work--;
		free(launch);
	}
	return -err;
}

void vb_thread_rest(void)
{
	if (is_ours)
		threads_at_work--;
}

void vb_thread_resume(void)
{
	unsigned int steps = 0;

	if (!is_ours)
		return;
	for (threads_at_work++; forks_waiting; threads_at_work++) {
		threads_at_work--;
		while (forks_waiting)
			vb_back_off(&steps);
	}
}

void vb_threads_before_fork(void)
{
	const uint64_t deadline = vb_now() + FORK_PATIENCE;
	unsigned int steps = 0;

	forks_waiting++;
	while (threads_at_work > is_ours && vb_now() < deadline)
		vb_back_off(&steps);
}

void vb_threads_after_fork(bool in_child)
{
	if (in_child) {
		threads_at_work = is_ours;
		forks_waiting = 0;
	} else {
		forks_waiting--;
	}
}
