/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages, warnings and formats. The formats have Linux's extensions of %p. */
#ifndef VERBATIM_LINUX_PRINTK_H
#define VERBATIM_LINUX_PRINTK_H

#include <verbatim/linux/base.h>

#define KERN_EMERG \
	"\001"     \
	"0"
#define KERN_ALERT \
	"\001"     \
	"1"
#define KERN_CRIT \
	"\001"    \
	"2"
#define KERN_ERR \
	"\001"   \
	"3"
#define KERN_WARNING \
	"\001"       \
	"4"
#define KERN_NOTICE \
	"\001"      \
	"5"
#define KERN_INFO \
	"\001"    \
	"6"
#define KERN_DEBUG \
	"\001"     \
	"7"
#define KERN_CONT \
	"\001"    \
	"c"

__printf(1, 0) int vprintk(const char *format, va_list arguments);
__printf(1, 2) int printk(const char *format, ...);
void dump_stack(void);

#undef snprintf
#undef sprintf
#undef vsnprintf
#define snprintf kernel_snprintf
#define sprintf(buffer, ...) kernel_snprintf(buffer, INT_MAX, __VA_ARGS__)
#define vsnprintf kernel_vsnprintf
__printf(3, 0) int vsnprintf(char *buffer, size_t size, const char *format, va_list arguments);
__printf(3, 4) int snprintf(char *buffer, size_t size, const char *format, ...);
__printf(3, 4) int scnprintf(char *buffer, size_t size, const char *format, ...);

/* For %pV. */
struct va_format {
	const char *fmt;
	va_list *va;
};

/* Set by the argument "dyndbg". */
extern bool printk_debugging;

#ifndef pr_fmt
#define pr_fmt(format) format
#endif

#define no_printk(...)                       \
	({                                   \
		if (0)                       \
			printk(__VA_ARGS__); \
		0;                           \
	})
#define __printk_if(condition, ...) ({ (void)((condition) && printk(__VA_ARGS__)); })

#ifdef DEBUG
#define __printk_debug(...) __printk_if(true, __VA_ARGS__)
#else
#define __printk_debug(...) __printk_if(printk_debugging, __VA_ARGS__)
#endif

/* Whether this is the first time that this place of the source is reached. */
#define __first_time()                                                   \
	({                                                               \
		static bool reached_;                                    \
		!__atomic_exchange_n(&reached_, true, __ATOMIC_RELAXED); \
	})

/* Ten in five seconds. Zeroed memory is a new one. */
struct ratelimit_state {
	unsigned long begin;
	int printed;
};

bool __ratelimit(struct ratelimit_state *state);

#define printk_ratelimit()                            \
	({                                            \
		static struct ratelimit_state limit_; \
		__ratelimit(&limit_);                 \
	})
#define printk_once(...) __printk_if(__first_time(), __VA_ARGS__)
#define printk_ratelimited(...) __printk_if(printk_ratelimit(), __VA_ARGS__)

#define pr_emerg(format, ...) printk(KERN_EMERG pr_fmt(format), ##__VA_ARGS__)
#define pr_alert(format, ...) printk(KERN_ALERT pr_fmt(format), ##__VA_ARGS__)
#define pr_crit(format, ...) printk(KERN_CRIT pr_fmt(format), ##__VA_ARGS__)
#define pr_err(format, ...) printk(KERN_ERR pr_fmt(format), ##__VA_ARGS__)
#define pr_warn(format, ...) printk(KERN_WARNING pr_fmt(format), ##__VA_ARGS__)
#define pr_notice(format, ...) printk(KERN_NOTICE pr_fmt(format), ##__VA_ARGS__)
#define pr_info(format, ...) printk(KERN_INFO pr_fmt(format), ##__VA_ARGS__)
#define pr_cont(format, ...) printk(KERN_CONT format, ##__VA_ARGS__)
#define pr_debug(format, ...) __printk_debug(KERN_DEBUG pr_fmt(format), ##__VA_ARGS__)
#define pr_devel pr_debug
#define pr_debug_ratelimited pr_debug
#define pr_err_once(format, ...) printk_once(KERN_ERR pr_fmt(format), ##__VA_ARGS__)
#define pr_warn_once(format, ...) printk_once(KERN_WARNING pr_fmt(format), ##__VA_ARGS__)
#define pr_info_once(format, ...) printk_once(KERN_INFO pr_fmt(format), ##__VA_ARGS__)
#define pr_err_ratelimited(format, ...) printk_ratelimited(KERN_ERR pr_fmt(format), ##__VA_ARGS__)
#define pr_warn_ratelimited(format, ...) \
	printk_ratelimited(KERN_WARNING pr_fmt(format), ##__VA_ARGS__)
#define pr_info_ratelimited(format, ...) printk_ratelimited(KERN_INFO pr_fmt(format), ##__VA_ARGS__)

/* struct device is in <verbatim/ib_device.h>. */
#define dev_name(dev) ((dev)->name)
#define dev_to_node(dev) ((dev)->numa_node)
#define dev_printk(level, dev, format, ...) \
	printk(level "%s: " format, dev_name(dev), ##__VA_ARGS__)
#define dev_err(dev, ...) dev_printk(KERN_ERR, dev, __VA_ARGS__)
#define dev_warn(dev, ...) dev_printk(KERN_WARNING, dev, __VA_ARGS__)
#define dev_notice(dev, ...) dev_printk(KERN_NOTICE, dev, __VA_ARGS__)
#define dev_info(dev, ...) dev_printk(KERN_INFO, dev, __VA_ARGS__)
#define dev_dbg(dev, format, ...) \
	__printk_debug(KERN_DEBUG "%s: " format, dev_name(dev), ##__VA_ARGS__)

/* A warning is an error of --check. A bug ends the program with SIGABRT. */
__cold __printf(3, 4) void warn_slowpath_fmt(const char *file, int line, const char *format, ...);
__cold __noreturn __printf(1, 2) void panic(const char *format, ...);

#define __warn_if(condition, also, ...)                                     \
	({                                                                  \
		const bool warn_ = (condition);                             \
		if (unlikely(warn_) && (also))                              \
			warn_slowpath_fmt(__FILE__, __LINE__, __VA_ARGS__); \
		warn_;                                                      \
	})
#define WARN(condition, ...) __warn_if(condition, true, __VA_ARGS__)
#define WARN_ONCE(condition, ...) __warn_if(condition, __first_time(), __VA_ARGS__)
#define WARN_ON(condition) WARN(condition, "%s", #condition)
#define WARN_ON_ONCE(condition) WARN_ONCE(condition, "%s", #condition)
#define BUG() panic("kernel BUG at %s:%d", __FILE__, __LINE__)
#define BUG_ON(condition)                \
	do {                             \
		if (unlikely(condition)) \
			BUG();           \
	} while (0)

/* No tracepoint is ever on. */
#define DECLARE_TRACEPOINT(name) struct tracepoint
#define tracepoint_enabled(name) false

#endif
