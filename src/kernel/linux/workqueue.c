// SPDX-License-Identifier: BSD-2-Clause
/*
 * Workqueues. All share one lock and one pool of threads, which grows while work waits and every
 * thread is busy. So work may sleep until other work has run, as in Linux.
 */
#include "kernel/linux/runtime.h"

struct workqueue_struct {
	int max_active, active;
	struct list_head waiting; /* in the order of their tickets */
	struct list_head backlog; /* among the queues that have work waiting */
};

/* A run, by what can be compared after the work has freed itself. */
struct run {
	const struct work_struct *work;
	struct workqueue_struct *queue;
	u64 ticket;
	struct task_struct *task;
	struct list_head link;
};

static struct {
	pthread_mutex_t lock;
	pthread_cond_t work_came, work_went;
	struct list_head backlog, runs;
	u64 last_ticket;
	unsigned int idle; /* threads, with those that are starting */
} pool = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER,
	   LIST_HEAD_INIT(pool.backlog), LIST_HEAD_INIT(pool.runs) };

#define SYSTEM_QUEUE(name)                                                                      \
	static struct workqueue_struct name##_queue = { WQ_DFL_ACTIVE, 0,                       \
							LIST_HEAD_INIT(name##_queue.waiting),   \
							LIST_HEAD_INIT(name##_queue.backlog) }; \
	struct workqueue_struct *name = &name##_queue

SYSTEM_QUEUE(system_wq);
SYSTEM_QUEUE(system_long_wq);
SYSTEM_QUEUE(system_unbound_wq);
SYSTEM_QUEUE(system_highpri_wq);
SYSTEM_QUEUE(cm_wq);

/* Every static function needs the lock, but for the threads' and the timers' own. */
static struct run *run_of(const struct work_struct *work)
{
	struct run *run;

	list_for_each_entry(run, &pool.runs, link)
		if (run->work == work)
			return run;
	return NULL;
}

static struct work_struct *find_runnable(void)
{
	struct workqueue_struct *queue;
	struct work_struct *work;

	list_for_each_entry(queue, &pool.backlog, backlog) {
		if (queue->active >= queue->max_active)
			continue;
		list_for_each_entry(work, &queue->waiting, entry) {
			if (!run_of(work))
				return work;
			if (queue->max_active == 1)
				break;
		}
	}
	return NULL;
}

static void take_off(struct work_struct *work)
{
	list_del_init(&work->entry);
	if (list_empty(&work->queue->waiting))
		list_del_init(&work->queue->backlog);
	WRITE_ONCE(work->pending, false);
}

static void *worker(void *unused);

/* One thread at a time: it calls the next if it leaves work behind. */
static void call_worker(void)
{
	if (!find_runnable())
		return;
	if (pool.idle)
		pthread_cond_signal(&pool.work_came);
	else if (!thread_start(worker, NULL))
		pool.idle++;
	else if (list_empty(&pool.runs))
		panic("no thread can be started for a workqueue");
}

static void run_work(struct work_struct *work)
{
	struct run run = { work, work->queue, work->ticket, get_current() };
	const work_func_t function = work->func;

	take_off(work);
	if (!list_empty(&run.queue->backlog))
		list_move_tail(&run.queue->backlog, &pool.backlog);
	list_add(&run.link, &pool.runs);
	run.queue->active++;
	pool.idle--;
	call_worker();

	pthread_mutex_unlock(&pool.lock);
	function(work);
	if (in_atomic())
		panic("the work function %ps has returned with a spinlock held", function);
	pthread_mutex_lock(&pool.lock);

	pool.idle++;
	run.queue->active--;
	list_del(&run.link);
	pthread_cond_broadcast(&pool.work_went);
}

static void *worker(void *unused)
{
	task_set_name("kworker");

	LOCKED(&pool.lock);

	for (;;) {
		struct work_struct *work = find_runnable();

		if (work)
			run_work(work);
		else
			pthread_cond_wait(&pool.work_came, &pool.lock);
	}
	return unused;
}

static void enqueue(struct work_struct *work)
{
	work->ticket = ++pool.last_ticket;
	list_add_tail(&work->entry, &work->queue->waiting);
	if (list_empty(&work->queue->backlog))
		list_add_tail(&work->queue->backlog, &pool.backlog);
	call_worker();
}

static bool make_pending(struct workqueue_struct *queue, struct work_struct *work)
{
	if (!queue || !work->func)
		panic("work is queued %s", queue ? "before INIT_WORK()" : "on no workqueue");
	if (work->pending || work->cancellers)
		return false;
	work->queue = queue;
	WRITE_ONCE(work->pending, true);
	return true;
}

bool queue_work(struct workqueue_struct *queue, struct work_struct *work)
{
	LOCKED(&pool.lock);

	if (!make_pending(queue, work))
		return false;
	enqueue(work);
	return true;
}

static void delay_ended(struct timer_list *timer)
{
	LOCKED(&pool.lock);

	enqueue(&container_of(timer, struct delayed_work, timer)->work);
	pthread_cond_broadcast(&pool.work_went);
}

static bool enqueue_in(struct workqueue_struct *queue, struct delayed_work *delayed,
		       unsigned long delay)
{
	if (!make_pending(queue, &delayed->work))
		return false;
	delayed->timer.function = delay_ended;
	/* The present jiffy has begun already, and does not count. */
	if (delay)
		mod_timer(&delayed->timer, jiffies + delay + 1);
	else
		enqueue(&delayed->work);
	return true;
}

bool queue_delayed_work(struct workqueue_struct *queue, struct delayed_work *delayed,
			unsigned long delay)
{
	LOCKED(&pool.lock);

	return enqueue_in(queue, delayed, delay);
}

/* Returns whether the work was still waiting for its timer. If so, that is now off. */
static bool stop_delay(struct delayed_work *delayed)
{
	while (delayed->work.pending && list_empty(&delayed->work.entry)) {
		if (del_timer(&delayed->timer))
			return true;
		/* It has just fired. */
		pthread_cond_wait(&pool.work_went, &pool.lock);
	}
	return false;
}

/* @delayed is NULL for plain work. */
static bool withdraw(struct work_struct *work, struct delayed_work *delayed)
{
	if (delayed && stop_delay(delayed)) {
		WRITE_ONCE(work->pending, false);
		return true;
	}
	if (!work->pending || list_empty(&work->entry))
		return false;
	take_off(work);
	pthread_cond_broadcast(&pool.work_went);
	call_worker();
	return true;
}

static void await_other_task(const struct run *run)
{
	if (run && run->task == get_current())
		panic("deadlock: work waits for itself, or for its own workqueue");
	pthread_cond_wait(&pool.work_went, &pool.lock);
}

static bool withdraw_and_wait(struct work_struct *work, struct delayed_work *delayed)
{
	bool was_pending;

	work->cancellers++;
	was_pending = withdraw(work, delayed);
	for (const struct run *run; (run = run_of(work));)
		await_other_task(run);
	work->cancellers--;
	return was_pending;
}

bool mod_delayed_work(struct workqueue_struct *queue, struct delayed_work *delayed,
		      unsigned long delay)
{
	LOCKED(&pool.lock);
	const bool was_pending = withdraw(&delayed->work, delayed);

	enqueue_in(queue, delayed, delay);
	return was_pending;
}

bool cancel_work(struct work_struct *work)
{
	LOCKED(&pool.lock);

	return withdraw(work, NULL);
}

bool cancel_delayed_work(struct delayed_work *delayed)
{
	LOCKED(&pool.lock);

	return withdraw(&delayed->work, delayed);
}

bool cancel_work_sync(struct work_struct *work)
{
	might_sleep();

	LOCKED(&pool.lock);

	return withdraw_and_wait(work, NULL);
}

bool cancel_delayed_work_sync(struct delayed_work *delayed)
{
	might_sleep();

	LOCKED(&pool.lock);

	return withdraw_and_wait(&delayed->work, delayed);
}

/* Waits for the run that is queued, or else under way. Later ones do not count. */
static bool await_last_run(struct work_struct *work)
{
	const u64 ticket = work->ticket;
	bool waited = false;

	for (;; waited = true) {
		const struct run *run = run_of(work);

		if (run ? run->ticket > ticket
			: work->ticket != ticket || !work->pending || list_empty(&work->entry))
			return waited;
		await_other_task(run);
	}
}

bool flush_work(struct work_struct *work)
{
	might_sleep();

	LOCKED(&pool.lock);

	return await_last_run(work);
}

bool flush_delayed_work(struct delayed_work *delayed)
{
	might_sleep();

	LOCKED(&pool.lock);

	if (stop_delay(delayed))
		enqueue(&delayed->work);
	return await_last_run(&delayed->work);
}

static const struct run *run_up_to(const struct workqueue_struct *queue, u64 ticket)
{
	const struct run *run, *found = NULL;

	list_for_each_entry(run, &pool.runs, link)
		if (run->queue == queue && run->ticket <= ticket &&
		    (!found || run->task == get_current()))
			found = run;
	return found;
}

static void await_tickets(struct workqueue_struct *queue, u64 ticket)
{
	for (;;) {
		const struct work_struct *next =
			list_first_entry_or_null(&queue->waiting, struct work_struct, entry);
		const struct run *run = run_up_to(queue, ticket);

		if (!run && (!next || next->ticket > ticket))
			return;
		await_other_task(run);
	}
}

void flush_workqueue(struct workqueue_struct *queue)
{
	might_sleep();

	LOCKED(&pool.lock);

	await_tickets(queue, pool.last_ticket);
}

void drain_workqueue(struct workqueue_struct *queue)
{
	might_sleep();

	LOCKED(&pool.lock);

	await_tickets(queue, U64_MAX);
}

struct workqueue_struct *alloc_workqueue(const char *name, unsigned int flags, int max_active, ...)
{
	struct workqueue_struct *queue = kzalloc(sizeof(*queue), GFP_KERNEL);

	(void)name, (void)flags;
	if (!queue)
		return NULL;
	queue->max_active = clamp(max_active ?: WQ_DFL_ACTIVE, 1, WQ_MAX_ACTIVE);
	INIT_LIST_HEAD(&queue->waiting);
	INIT_LIST_HEAD(&queue->backlog);
	return queue;
}

void destroy_workqueue(struct workqueue_struct *queue)
{
	drain_workqueue(queue);
	kfree(queue);
}
