/* SPDX-License-Identifier: BSD-2-Clause */
/* Clocks, pauses and timers. A jiffy is a millisecond. */
#ifndef VERBATIM_LINUX_TIME_H
#define VERBATIM_LINUX_TIME_H

#include <verbatim/linux/sched.h>

#undef HZ
#define HZ 1000
#define MSEC_PER_SEC 1000L
#define USEC_PER_MSEC 1000L
#define USEC_PER_SEC 1000000L
#define NSEC_PER_USEC 1000L
#define NSEC_PER_MSEC 1000000L
#define NSEC_PER_SEC 1000000000L
#define MAX_JIFFY_OFFSET (LONG_MAX / 2 - 1)

ktime_t ktime_get(void);
ktime_t ktime_get_real(void);
#define ktime_get_ns() ((u64)ktime_get())
#define ktime_get_seconds() (ktime_get() / NSEC_PER_SEC)
#define ktime_get_real_seconds() (ktime_get_real() / NSEC_PER_SEC)
#define get_cycles() ((cycles_t)ktime_get())
#define ktime_add(a, b) ((a) + (b))
#define ktime_sub(a, b) ((a) - (b))
#define ktime_add_ms(when, ms) ((when) + (s64)(ms)*NSEC_PER_MSEC)
#define ktime_after(a, b) ((a) > (b))
#define ktime_before(a, b) ((a) < (b))
#define ktime_to_ns(when) ((s64)(when))
#define ktime_to_us(when) ((s64)(when) / NSEC_PER_USEC)
#define ktime_to_ms(when) ((s64)(when) / NSEC_PER_MSEC)
#define ktime_us_delta(later, earlier) ktime_to_us((later) - (earlier))
#define ktime_ms_delta(later, earlier) ktime_to_ms((later) - (earlier))

#define get_jiffies_64() (ktime_get_ns() / NSEC_PER_MSEC)
#define jiffies ((unsigned long)get_jiffies_64())
#define time_after(a, b) ((long)((b) - (a)) < 0)
#define time_after_eq(a, b) ((long)((a) - (b)) >= 0)
#define time_before(a, b) time_after(b, a)
#define time_before_eq(a, b) time_after_eq(b, a)
#define jiffies_to_msecs(count) ((unsigned int)(count))
#define jiffies_to_usecs(count) ((unsigned int)((count)*USEC_PER_MSEC))
#define usecs_to_jiffies(us) DIV_ROUND_UP((unsigned long)(us), USEC_PER_MSEC)

static inline unsigned long msecs_to_jiffies(unsigned int ms)
{
	return (int)ms < 0 ? MAX_JIFFY_OFFSET : ms;
}

void msleep(unsigned int ms);
/* Returns the milliseconds that a signal has cut off. */
unsigned long msleep_interruptible(unsigned int ms);
void usleep_range(unsigned long least, unsigned long most);
#define ssleep(seconds) msleep((seconds)*MSEC_PER_SEC)
/* These two do not count as sleep. */
void udelay(unsigned long us);
#define mdelay(ms) udelay((ms)*USEC_PER_MSEC)

/* Its function runs on the device's service thread, and may not sleep. */
struct timer_list {
	unsigned long expires;
	void (*function)(struct timer_list *timer);
	bool pending;
	u64 node[7]; /* private */
};

#define DEFINE_TIMER(name, function_) struct timer_list name = { .function = (function_) }
#define timer_setup(timer, function_, flags) \
	((void)(*(timer) = (struct timer_list){ .function = (function_) }))
#define from_timer(variable, timer, member) container_of(timer, __typeof__(*(variable)), member)
#define timer_pending(timer) READ_ONCE((timer)->pending)

/* All return whether it was pending. */
int mod_timer(struct timer_list *timer, unsigned long expires);
int del_timer(struct timer_list *timer);
int del_timer_sync(struct timer_list *timer);
int timer_shutdown_sync(struct timer_list *timer);
#define add_timer(timer) ((void)mod_timer(timer, (timer)->expires))
#define timer_delete del_timer
#define timer_delete_sync del_timer_sync

#endif
