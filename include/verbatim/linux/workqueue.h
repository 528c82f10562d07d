/* SPDX-License-Identifier: BSD-2-Clause */
/* Workqueues. A work item never runs beside itself, and may free itself. */
#ifndef VERBATIM_LINUX_WORKQUEUE_H
#define VERBATIM_LINUX_WORKQUEUE_H

#include <verbatim/linux/list.h>
#include <verbatim/linux/time.h>

struct work_struct;
typedef void (*work_func_t)(struct work_struct *work);

struct work_struct {
	work_func_t func;
	struct list_head entry;
	/* Private. */
	struct workqueue_struct *queue;
	u64 ticket; /* of its latest queueing */
	bool pending;
	unsigned int cancellers;
};

struct delayed_work {
	struct work_struct work;
	struct timer_list timer;
};

#define __WORK_INITIALIZER(name, function)                                \
	{                                                                 \
		.func = (function), .entry = LIST_HEAD_INIT((name).entry) \
	}
#define DECLARE_WORK(name, function) struct work_struct name = __WORK_INITIALIZER(name, function)
#define DECLARE_DELAYED_WORK(name, function) \
	struct delayed_work name = { .work = __WORK_INITIALIZER((name).work, function) }

static inline void INIT_WORK(struct work_struct *work, work_func_t function)
{
	*work = (struct work_struct)__WORK_INITIALIZER(*work, function);
}

static inline void INIT_DELAYED_WORK(struct delayed_work *delayed, work_func_t function)
{
	INIT_WORK(&delayed->work, function);
	timer_setup(&delayed->timer, NULL, 0);
}

#define INIT_WORK_ONSTACK INIT_WORK
#define destroy_work_on_stack(work) ((void)(work))
#define to_delayed_work(item) container_of(item, struct delayed_work, work)
#define work_pending(work) READ_ONCE((work)->pending)
#define delayed_work_pending(delayed) work_pending(&(delayed)->work)

/* No flag matters: threads are made as work needs them, and none is bound to a processor. */
enum wq_flags {
	WQ_UNBOUND = 1 << 1,
	WQ_FREEZABLE = 1 << 2,
	WQ_MEM_RECLAIM = 1 << 3,
	WQ_HIGHPRI = 1 << 4,
	WQ_CPU_INTENSIVE = 1 << 5,
	WQ_SYSFS = 1 << 6,
};

#define WQ_MAX_ACTIVE 512
#define WQ_UNBOUND_MAX_ACTIVE WQ_MAX_ACTIVE
#define WQ_DFL_ACTIVE (WQ_MAX_ACTIVE / 2)

extern struct workqueue_struct *system_wq, *system_long_wq, *system_unbound_wq, *system_highpri_wq;

__printf(1, 4) struct workqueue_struct *alloc_workqueue(const char *name, unsigned int flags,
							int max_active, ...);
#define alloc_ordered_workqueue(name, flags, ...) \
	alloc_workqueue(name, WQ_UNBOUND | (flags), 1, ##__VA_ARGS__)
#define create_singlethread_workqueue(name) alloc_ordered_workqueue("%s", WQ_MEM_RECLAIM, name)
#define create_workqueue(name) alloc_workqueue("%s", WQ_MEM_RECLAIM, 1, name)
void flush_workqueue(struct workqueue_struct *queue);
void drain_workqueue(struct workqueue_struct *queue);
void destroy_workqueue(struct workqueue_struct *queue);

/* False if it was pending already. */
bool queue_work(struct workqueue_struct *queue, struct work_struct *work);
bool queue_delayed_work(struct workqueue_struct *queue, struct delayed_work *delayed,
			unsigned long delay);
#define queue_work_on(cpu, queue, work) queue_work(queue, work)
#define schedule_work(work) queue_work(system_wq, work)
#define schedule_delayed_work(delayed, delay) queue_delayed_work(system_wq, delayed, delay)

/* True if it was pending. */
bool mod_delayed_work(struct workqueue_struct *queue, struct delayed_work *delayed,
		      unsigned long delay);
bool cancel_work(struct work_struct *work);
bool cancel_work_sync(struct work_struct *work);
bool cancel_delayed_work(struct delayed_work *delayed);
bool cancel_delayed_work_sync(struct delayed_work *delayed);

/* True if they waited. */
bool flush_work(struct work_struct *work);
bool flush_delayed_work(struct delayed_work *delayed);

#endif
