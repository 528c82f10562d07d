// SPDX-License-Identifier: BSD-2-Clause
/* Runs the tasks that may sleep, so that they do not hold up the service thread. */
#include "device/sched/worker.h"

#include <errno.h>
#include <semaphore.h>
#include <string.h>

#include "device/sched/task.h"
#include "util/explain.h"
#include "util/module.h"
#include "util/thread.h"

static struct {
	pthread_t thread;
	sem_t wakeup;
	_Atomic bool stopping;
} worker;

static void work(void *unused)
{
	(void)unused;
	while (!worker.stopping) {
		vb_tasks_run(VB_WORKER_TASKS, UINT32_MAX);
		vb_thread_rest();
		sem_wait(&worker.wakeup);
		vb_thread_resume();
	}
}

int worker_start(void)
{
	int err;

	if (!vb_module)
		return 0;
	worker.stopping = false;
	sem_init(&worker.wakeup, 0, 0);
	err = vb_thread_start(&worker.thread, "verbatim-events", work, NULL);
	return err ? vb_refuse(-err, "cannot start the thread for events: %s", strerror(-err)) : 0;
}

void worker_stop(void)
{
	if (!vb_module)
		return;
	worker.stopping = true;
	worker_wake();
	vb_thread_join(worker.thread);
}

void worker_wake(void)
{
	sem_post(&worker.wakeup);
}
