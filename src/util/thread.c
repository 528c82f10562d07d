// SPDX-License-Identifier: BSD-2-Clause
/* The library's own threads. */
#include "util/thread.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "util/clock.h"
#include "util/lock.h"
#include "util/segv.h"
#include "util/tsan.h"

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

/*
 * glibc calls exit(0) on the thread that takes this count to zero. Ours leave it while they run, so
 * the program's last thread ends the process as it would without us. No public call does that; the
 * variable is exported for debuggers, since glibc 2.34.
 */
static _Atomic unsigned int *live_threads;

static void find_live_threads(void)
{
	live_threads = dlsym(RTLD_DEFAULT, "__nptl_nthreads");
}

static void leave_count(void)
{
	if (live_threads && !--*live_threads && is_ours)
		exit(EXIT_SUCCESS);
}

static void join_count(void)
{
	/* At zero the process is in exit() already, which must not begin again. */
	if (live_threads && !(*live_threads)++)
		++*live_threads;
}

static void finish(void *unused)
{
	(void)unused;
	join_count();
}

static void *begin(void *argument)
{
	VB_TSAN_HIDE();
	const struct launch launch = *(struct launch *)argument;

	free(argument);
	is_ours = true;
	prctl(PR_SET_NAME, launch.name);
	segv_adopt_thread();
	pthread_cleanup_push(finish, NULL);
	launch.run(launch.argument);
	pthread_cleanup_pop(true);
	vb_thread_rest();
	return NULL;
}

int vb_thread_start(pthread_t *thread, const char *name, void (*run)(void *argument),
		    void *argument)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct launch *launch = malloc(sizeof(*launch));
	sigset_t blocked, before;
	int err;

	if (!launch)
		return -ENOMEM;
	*launch = (struct launch){ name, run, argument };
	pthread_once(&once, find_live_threads);
	sigfillset(&blocked);
	/* From here on, because a thread allocates as it starts. */
	threads_at_work++;
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	/* The program's last thread may end while the new one is counted. */
	if (is_ours)
		join_count();
	err = pthread_create(thread, NULL, begin, launch);
	if (!err)
		leave_count();
	if (is_ours)
		leave_count();
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (is_ours)
		segv_unblock();
	if (err) {
		threads_at_work--;
		free(launch);
	}
	return -err;
}

void vb_thread_join(pthread_t thread)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_join(thread, NULL);
	pthread_setcancelstate(cancel_state, NULL);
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
