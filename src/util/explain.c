// SPDX-License-Identifier: BSD-2-Clause
/* Lines for people, on stderr. */
#include "util/explain.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/barrier.h"
#include "util/clock.h"
#include "util/process.h"
#include "util/repeats.h"
#include "util/settings.h"
#include "util/stderr.h"

enum {
	REPORTS_PER_SECOND = 10
};

/* How long a line waits for a reader of stderr that has fallen behind. */
#define PATIENCE (200 * VB_MSEC)
#define DATA_PATH_PATIENCE (10 * VB_MSEC)

VB_THREAD_LOCAL const char *vb_current_call;
VB_THREAD_LOCAL bool vb_call_admitted;

static bool write_line(const char *line, size_t length, uint64_t patience)
{
	static _Atomic unsigned int lost;
	const unsigned int missed = atomic_exchange(&lost, 0);
	char note[80];

	if (missed && !stderr_write(note,
				    snprintf(note, sizeof(note),
					     "verbatim: %u line%s lost while stderr was full\n",
					     missed, missed == 1 ? " was" : "s were"),
				    patience))
		lost += missed + 1;
	else if (!stderr_write(line, length, patience))
		lost++;
	else
		return true;
	return false;
}

/* The process comes last, so that a line's start says what has happened. */
static bool print_line(const char *text, uint64_t times, uint64_t patience)
{
	const char *host = vb_settings()->host;
	char line[LINE_BYTES + 256], count[56] = "";
	size_t length;

	if (times > 1)
		snprintf(count, sizeof(count), " (%" PRIu64 " times%s)", times,
			 times == 2 ? "; more are only counted" : "");
	length = snprintf(line, sizeof(line), "verbatim: %s%s [%s %d%s%.64s]", text, count,
			  process_name(), getpid(), host ? " on " : "", host ?: "");
	/* Parts of a line come from other processes and from the environment. */
	for (size_t i = 0; i < length; i++)
		if ((unsigned char)line[i] < ' ' || line[i] == 0x7f)
			line[i] = '?';
	line[length++] = '\n';
	return write_line(line, length, patience);
}

/* Counts a report against the present second. Racing threads may let a line more through. */
static bool report_allowed(void)
{
	static _Atomic uint64_t second_began, reports;
	const uint64_t now = vb_now();
	uint64_t earlier;

	if (now - vb_load(&second_began) >= VB_SEC) {
		vb_store(&second_began, now);
		vb_store(&reports, 0);
	}
	earlier = atomic_fetch_add(&reports, 1);
	if (earlier == REPORTS_PER_SECOND)
		vb_say("further errors in this second are not explained");
	return earlier < REPORTS_PER_SECOND;
}

VB_PRINTF(3, 0)
static void say(bool is_report, const char *lead, const char *format, va_list args)
{
	const int saved_errno = errno;
	char text[LINE_BYTES];
	const size_t length = stpcpy(text, lead) - text;
	uint64_t times;

	vsnprintf(text + length, sizeof(text) - length, format, args);
	times = repeats_count(text);
	if (times && ((is_report && !report_allowed()) ||
		      !print_line(text, times, is_report ? DATA_PATH_PATIENCE : PATIENCE)))
		repeats_note_lost(text);
	errno = saved_errno;
}

void explain_at_exit(void)
{
	char text[LINE_BYTES];

	for (uint64_t times; (times = repeats_take_unsaid(text));)
		print_line(text, times, PATIENCE);
}

void vb_reason_set(struct vb_reason *why, const char *format, ...)
{
	va_list args;

	if (!why)
		return;
	va_start(args, format);
	vsnprintf(why->text, sizeof(why->text), format, args);
	va_end(args);
}

void reason_keep(char **kept, const char *text)
{
	free(*kept);
	*kept = text ? strdup(text) : NULL;
}

void vb_say(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say(false, "", format, args);
	va_end(args);
}

void vb_report(const char *format, ...)
{
	va_list args;

	if (vb_settings()->quiet)
		return;
	va_start(args, format);
	say(true, "", format, args);
	va_end(args);
}

void vb_explain_refusal(const char *subject, const char *format, ...)
{
	const int saved_errno = errno;
	char lead[LINE_BYTES / 4] = "";
	va_list args;

	if (vb_settings()->explain) {
		if (vb_current_call || subject)
			snprintf(lead, sizeof(lead), "%s%s%s: ", vb_current_call ?: "",
				 vb_current_call && subject ? " " : "", subject ?: "");
		errno = saved_errno; /* for %m */
		va_start(args, format);
		say(false, lead, format, args);
		va_end(args);
	}
	errno = saved_errno;
}

bool vb_probe_is_new(const char *format)
{
	char kind[LINE_BYTES];

	if (!vb_settings()->explain)
		return false;
	snprintf(kind, sizeof(kind), "%s %s", vb_current_call ?: "", format);
	return repeats_admit_kind(kind);
}
