/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Saying why. Inside the project an error is a negative errno, and the place that refuses
 * something returns it through vb_refuse(), which under --explain prints
 *
 *     verbatim: CALL: REASON [PROGRAM PID]
 *
 * CALL is the outermost function on this thread's stack that began with VB_CALL().
 */
#ifndef VB_UTIL_EXPLAIN_H
#define VB_UTIL_EXPLAIN_H

#include "util/tsan.h"

/* One line of text, for a caller that decides later whether and where to say it. */
struct vb_reason {
	char text[400];
};

/* @why may be NULL. */
VB_COLD VB_PRINTF(2, 3) void vb_reason_set(struct vb_reason *why, const char *format, ...);

/* Replaces *@kept, which is NULL or allocated, by a copy of @text; by NULL if there is none. */
VB_COLD void reason_keep(char **kept, const char *text);

/* For checks that return a truth value: gives the reason, and yields false. */
#define vb_because(why, ...) (vb_reason_set(why, __VA_ARGS__), false)

/* Says how often the lines came whose repeats were folded. */
void explain_at_exit(void);

/* Prints one line on stderr, under any options. Keeps errno, and is no cancellation point. */
VB_COLD VB_PRINTF(1, 2) void vb_say(const char *format, ...);

/* The same for failures of the data path: silent under --quiet, and limited in rate. */
VB_COLD VB_PRINTF(1, 2) void vb_report(const char *format, ...);

VB_COLD VB_PRINTF(2, 3) void vb_explain_refusal(const char *subject, const char *format, ...);

/* Explains, and yields the negative of the errno value @error. */
#define vb_refuse(error, ...) vb_refuse_about(NULL, error, __VA_ARGS__)

/* With a subject after the call's name: "ibv_modify_qp INIT->RTR: ...". */
#define vb_refuse_about(subject, error, ...) (vb_explain_refusal(subject, __VA_ARGS__), -(error))

/*
 * For what programs find out by trying, such as a limit or a feature. The first refusal is
 * explained, and those like it that follow are not.
 */
#define vb_refuse_probe(error, format, ...) \
	(vb_probe_is_new(format) ? vb_refuse(error, format, ##__VA_ARGS__) : -(error))
VB_COLD bool vb_probe_is_new(const char *format);

extern VB_THREAD_LOCAL const char *vb_current_call;
/* Whether that call has been past vb_device_admit(). */
extern VB_THREAD_LOCAL bool vb_call_admitted;

static inline const char *vb_call_enter(const char *name)
{
	const char *outer = vb_current_call;

	if (!outer) {
		vb_current_call = name;
		vb_call_admitted = false;
	}
	return outer;
}

static inline void vb_call_leave(const char *const *outer)
{
	vb_current_call = *outer;
}

/* For exit handlers: a signal handler has called exit() inside a call, whose locks stay held. */
static inline bool vb_call_is_interrupted(void)
{
	return vb_current_call;
}

/* The first statement of a public function. It is cheap enough for the data path. */
#define VB_CALL_NAMED(name)                                                               \
	VB_TSAN_HIDE();                                                                   \
	const char *const vb_outer_call __attribute__((cleanup(vb_call_leave), unused)) = \
		vb_call_enter(name)
#define VB_CALL() VB_CALL_NAMED(__func__)

#endif
