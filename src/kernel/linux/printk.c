// SPDX-License-Identifier: BSD-2-Clause
/* The kernel's log, which is stderr. */
#include <execinfo.h>
#include <unistd.h>

#include "kernel/linux/runtime.h"

enum {
	RECORD_BYTES = 1024,
	LEVEL_MARK = '\001',
	RATELIMIT_INTERVAL = 5 * HZ,
	RATELIMIT_BURST = 10,
};

bool printk_debugging;

static struct {
	pthread_mutex_t lock;
	bool line_is_open;
} kernel_log = { PTHREAD_MUTEX_INITIALIZER };

/* Only KERN_CONT goes on with a line that has no end yet. */
static void emit(char *text, bool continues)
{
	LOCKED(&kernel_log.lock);

	fprintf(stderr, "%s%s", kernel_log.line_is_open && !continues ? "\n" : "", text);
	kernel_log.line_is_open =
		*text ? text[strlen(text) - 1] != '\n' : kernel_log.line_is_open && continues;
}

int vprintk(const char *format, va_list arguments)
{
	char record[RECORD_BYTES], *text = record;
	bool continues = false;

	vsnprintf(record, sizeof(record), format, arguments);
	for (; text[0] == LEVEL_MARK && text[1]; text += 2)
		continues |= text[1] == 'c';
	emit(text, continues);
	return (int)strlen(text);
}

int printk(const char *format, ...)
{
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vprintk(format, arguments);
	va_end(arguments);
	return length;
}

static __attribute__((destructor)) void end_line(void)
{
	emit("", false);
}

bool __ratelimit(struct ratelimit_state *state)
{
	LOCKED(&kernel_log.lock);

	if (!state->printed || time_after(jiffies, state->begin + RATELIMIT_INTERVAL))
		*state = (struct ratelimit_state){ .begin = jiffies };
	return state->printed < RATELIMIT_BURST && ++state->printed;
}

void dump_stack(void)
{
	void *frames[32];

	end_line();
	/* A sanitizer knows the files and lines too. */
	if (__sanitizer_print_stack_trace)
		__sanitizer_print_stack_trace();
	else
		backtrace_symbols_fd(frames, backtrace(frames, ARRAY_SIZE(frames)), STDERR_FILENO);
}

void warn_slowpath_fmt(const char *file, int line, const char *format, ...)
{
	char text[RECORD_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	end_line();
	vb_warn("WARNING at %s:%d: %s", basename(file), line, strim(text));
}

void panic(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	printk("BUG: %pV\n", &(struct va_format){ format, &arguments });
	va_end(arguments);
	dump_stack();
	abort();
}
