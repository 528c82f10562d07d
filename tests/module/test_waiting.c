// SPDX-License-Identifier: BSD-2-Clause
/* Tasks, wait queues, completions, timers and workqueues. */
#include "module.h"

static DECLARE_WAIT_QUEUE_HEAD(queue);
static DECLARE_COMPLETION(started);
static DECLARE_COMPLETION(may_end);
static DECLARE_COMPLETION(ended);
static atomic_t count;

TEST(waits_return_what_linuxs_do)
{
	const unsigned long before = jiffies;
	DEFINE_SEMAPHORE(one, 1);

	assert_int_equal(wait_event_timeout(queue, false, 5), 0);
	assert_true(time_after_eq(jiffies, before + 5));
	assert_int_equal(wait_event_timeout(queue, true, 0), 1);
	assert_int_equal(wait_event_interruptible_timeout(queue, true, 77), 77);
	assert_int_equal(wait_for_completion_timeout(&ended, 1), 0);
	complete(&ended);
	complete(&ended);
	assert_true(try_wait_for_completion(&ended) && completion_done(&ended));
	assert_int_equal(wait_for_completion_timeout(&ended, 0), 1);
	assert_false(completion_done(&ended));
	complete_all(&ended);
	wait_for_completion(&ended);
	assert_ok(wait_for_completion_interruptible(&ended));
	assert_true(!down_trylock(&one) && down_trylock(&one) && down_timeout(&one, 1) == -ETIME);
}

static int sleep_deeply(void *unused)
{
	wait_event(queue, atomic_read(&count));
	complete(&ended);
	return wait_event_interruptible(queue, false);
}

TEST(a_wake_up_reaches_only_its_states_and_a_stop_interrupts)
{
	struct task_struct *task = kthread_run(sleep_deeply, NULL, "sleeper/%d", 1);

	assert_string_equal(task->comm, "sleeper/1");
	await_true(waitqueue_active(&queue));
	msleep(QUIET_MS);
	atomic_set(&count, 1);
	wake_up_interruptible(&queue);
	assert_true(waitqueue_active(&queue));
	wake_up(&queue);
	await(&ended);
	assert_int_equal(kthread_stop(task), -ERESTARTSYS);
	assert_int_equal(kthread_stop(kthread_create(sleep_deeply, NULL, "unborn")), -EINTR);
}

static DEFINE_SEMAPHORE(seats, 2);
static DEFINE_SPINLOCK(tally_lock);
static int seated, most_seated, sittings;

static int take_seats(void *unused)
{
	for (int round = 0; round < 500; round++) {
		down(&seats);
		spin_lock(&tally_lock);
		most_seated = max(most_seated, ++seated);
		spin_unlock(&tally_lock);
		schedule();
		spin_lock(&tally_lock);
		seated--;
		sittings++;
		spin_unlock(&tally_lock);
		up(&seats);
	}
	complete(&ended);
	return 0;
}

TEST(a_semaphore_loses_no_wake_up)
{
	for (int i = 0; i < 6; i++)
		kthread_run(take_seats, NULL, "sitter");
	for (int i = 0; i < 6; i++)
		await(&ended);
	assert_int_equal(sittings, 3000);
	assert_in_range(most_seated, 1, 2);
}

struct alarm {
	struct timer_list timer;
	int place;
	bool early, atomic;
};

static void ring(struct timer_list *timer)
{
	struct alarm *alarm = from_timer(alarm, timer, timer);

	alarm->place = atomic_inc_return(&count);
	alarm->early = time_before(jiffies, timer->expires);
	alarm->atomic = in_atomic();
	complete(&ended);
}

TEST(timers_ring_in_order_and_never_early)
{
	struct alarm alarms[3] = { 0 };
	unsigned long now;

	for (int i = 0; i < 3; i++) {
		timer_setup(&alarms[i].timer, ring, 0);
		assert_false(mod_timer(&alarms[i].timer, jiffies + 100 * HZ));
	}
	now = jiffies;
	assert_true(mod_timer(&alarms[1].timer, now + 5));
	assert_true(mod_timer(&alarms[0].timer, now + 200));
	await(&ended);
	await(&ended);
	assert_true(alarms[1].place == 1 && alarms[0].place == 2);
	assert_true(!alarms[0].early && !alarms[1].early && alarms[0].atomic);
	assert_true(!del_timer_sync(&alarms[0].timer) && timer_shutdown_sync(&alarms[2].timer));
	assert_true(!mod_timer(&alarms[2].timer, now) && !timer_pending(&alarms[2].timer));
}

static void block(struct work_struct *work)
{
	complete(&started);
	wait_for_completion(&may_end);
	atomic_inc(&count);
}

static void unblock(struct work_struct *work)
{
	complete(&may_end);
}

TEST(work_may_wait_for_other_work_and_never_runs_beside_itself)
{
	DECLARE_WORK(first, block);
	DECLARE_WORK(second, unblock);

	assert_true(schedule_work(&first));
	await(&started);
	assert_true(schedule_work(&first) && !schedule_work(&first) && work_pending(&first));
	assert_false(wait_for_completion_timeout(&started, QUIET_MS));
	schedule_work(&second);
	await(&started);
	complete(&may_end);
	flush_work(&first);
	assert_int_equal(atomic_read(&count), 2);
	flush_work(&second);
	assert_false(flush_work(&first) || cancel_work_sync(&first));
}

struct job {
	struct work_struct work;
	int number;
};

static void count_in_order(struct work_struct *work)
{
	struct job *job = container_of(work, struct job, work);

	atomic_cmpxchg(&count, job->number, job->number + 1);
	kfree(job);
}

TEST(an_ordered_queue_keeps_the_order_of_work_that_frees_itself)
{
	struct workqueue_struct *ordered = alloc_ordered_workqueue("ordered", 0);

	for (int i = 0; i < 2000; i++) {
		struct job *job = kmalloc(sizeof(*job), GFP_KERNEL);

		INIT_WORK(&job->work, count_in_order);
		job->number = i;
		queue_work(ordered, &job->work);
		if (i == 1000) {
			flush_workqueue(ordered);
			assert_int_equal(atomic_read(&count), 1001);
		}
	}
	destroy_workqueue(ordered);
	assert_int_equal(atomic_read(&count), 2000);
}

static void tick(struct work_struct *work)
{
	atomic_inc(&count);
}

TEST(delayed_work_waits_unless_it_is_flushed)
{
	DECLARE_DELAYED_WORK(delayed, tick);
	const ktime_t before = ktime_get();

	assert_true(schedule_delayed_work(&delayed, 100 * HZ) &&
		    !schedule_delayed_work(&delayed, 0));
	assert_true(mod_delayed_work(system_wq, &delayed, 10));
	await_true(atomic_read(&count));
	assert_true(ktime_ms_delta(ktime_get(), before) >= 10);
	assert_true(schedule_delayed_work(&delayed, 100 * HZ) && flush_delayed_work(&delayed));
	assert_int_equal(atomic_read(&count), 2);
	assert_true(schedule_delayed_work(&delayed, 100 * HZ) && cancel_delayed_work(&delayed));
	assert_false(cancel_delayed_work_sync(&delayed) || delayed_work_pending(&delayed));
}

static void tick_again(struct work_struct *work)
{
	schedule_delayed_work(to_delayed_work(work), atomic_inc_return(&count) % 2);
}

/* The sanitizers see a run that comes after the cancellation. */
TEST(work_that_queues_itself_can_be_cancelled_and_freed)
{
	struct random random = random_stream(1);

	for (int round = 0; round < 100; round++) {
		struct delayed_work *delayed = kmalloc(sizeof(*delayed), GFP_KERNEL);

		INIT_DELAYED_WORK(delayed, tick_again);
		schedule_delayed_work(delayed, round % 2);
		udelay(random_between(&random, 0, 2500));
		cancel_delayed_work_sync(delayed);
		assert_false(delayed_work_pending(delayed) || timer_pending(&delayed->timer));
		kfree(delayed);
	}
	assert_true(atomic_read(&count) > 0);
}
