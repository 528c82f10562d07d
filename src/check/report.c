// SPDX-License-Identifier: BSD-2-Clause
/* Saying findings, and failing the program for them when it ends. */
#include "check/report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check/check.h"
#include "link/cma.h"
#include "util/journal.h"
#include "util/lock.h"
#include "util/module.h"

enum {
	EXIT_CHECK_FAILED = 66,
	MAX_PLACES = 256
};

enum severity {
	WARNING,
	ERROR_IN_MODULE, /* other programs can read the call's result */
	ERROR,
};

static const struct {
	const char *name;
	enum severity severity;
} rules[FINDINGS] = {
	[BUFFER_CHANGED] = { "send buffer changed", ERROR },
	[BUFFER_CHANGED_MAYBE] = { "send buffer changed, perhaps by a peer's WRITE", WARNING },
	[REGION_IN_USE] = { "region in use", ERROR },
	[MEMORY_UNMAPPED] = { "memory unmapped", ERROR },
	[STALE_KEY] = { "stale key", ERROR },
	[SHORT_MESSAGE_MISPLACED] = { "small receive into a region with an iova", ERROR },
	[TOO_MANY_READS] = { "max_rd_atomic above the peer's limit", ERROR },
	[SURPLUS_ACKNOWLEDGEMENT] = { "surplus acknowledgement", ERROR },
	[DMA_AFTER_UNMAP] = { "DMA after unmap", ERROR },
	[DMA_NOT_ALLOWED] = { "DMA outside its mapping", ERROR_IN_MODULE },
	[DMA_MISMATCH] = { "unmap unlike its map", ERROR_IN_MODULE },
	[SLEEP_IN_ATOMIC] = { "sleeping function called from invalid context", ERROR },
	[KERNEL_WARNING] = { "Linux would warn", ERROR_IN_MODULE },
	[DMA_OF_STATIC_DATA] = { "DMA of static data", WARNING },
	[TOO_MANY_READS_ALLOWED] = { "max_rd_atomic above the peer's limit", WARNING },
	[DOORBELL_MISSING] = { "doorbell record with no doorbell", WARNING },
	[CAPABILITY_NEEDED] = { "capability", WARNING },
	[IDLE_MEMORY_UNMAPPED] = { "memory unmapped under an unused receive", WARNING },
	[CQ_TOO_SMALL] = { "CQ too small", WARNING },
	[EVENT_UNACKNOWLEDGED] = { "event not acknowledged", WARNING },
	[OBJECT_LEAKED] = { "leak", WARNING },
};

static bool is_always_error(enum finding finding)
{
	return rules[finding].severity >= (vb_module ? ERROR_IN_MODULE : ERROR);
}

struct place {
	enum finding finding;
	struct site site;
	uint64_t times;
	char *text; /* until it is said */
};

static struct {
	struct vb_lock lock;
	_Atomic size_t count, said;
	_Atomic bool failed; /* and a sweep has been told */
	struct place places[MAX_PLACES];
	uint64_t unplaced[FINDINGS]; /* for which there was no room above */
} reports;

static struct place *find_place(enum finding finding, struct site site)
{
	const size_t count = vb_load(&reports.count);
	struct place *place = reports.places;

	for (; place < reports.places + count; place++)
		if (place->finding == finding && place->site.at == site.at &&
		    place->site.from == site.from)
			return place;
	/* Warnings leave room for errors. */
	if (count >= (is_always_error(finding) || finding == BUFFER_CHANGED_MAYBE ? MAX_PLACES
										  : MAX_PLACES / 2))
		return NULL;
	*place = (struct place){ finding, site, 0, NULL };
	vb_store(&reports.count, count + 1);
	return place;
}

void report(enum finding finding, struct site site, const char *format, ...)
{
	struct place *place;
	va_list arguments;

	vb_lock(&reports.lock);
	place = find_place(finding, site);
	va_start(arguments, format);
	if (!place)
		reports.unplaced[finding]++;
	else if (!place->times++ && vasprintf(&place->text, format, arguments) < 0)
		place->text = NULL;
	va_end(arguments);
	vb_unlock(&reports.lock);
}

/* Memory that peers may write was changed by the program only if none of them ever wrote unseen. */
static bool is_error(enum finding finding)
{
	static _Atomic bool written;

	if (finding != BUFFER_CHANGED_MAYBE)
		return is_always_error(finding);
	if (!vb_load(&written))
		vb_store(&written, vb_cma_was_written());
	return !vb_load(&written);
}

static void say(const struct place *place, bool error)
{
	const enum finding finding =
		error && place->finding == BUFFER_CHANGED_MAYBE ? BUFFER_CHANGED : place->finding;
	struct vb_reason site, times = { "" };
	char text[LINE_BYTES];

	if (place->times > 1)
		vb_reason_set(&times, " (%llu times)", (unsigned long long)place->times);
	snprintf(text, sizeof(text), "%s: %s%s%s%s", rules[finding].name, place->text ?: "found",
		 place->site.at ? " at " : "", place->site.at ? site_text(place->site, &site) : "",
		 times.text);
	vb_say("%s: %s",
	       !vb_checking() ? "warning"
	       : error	      ? "check: error"
			      : "check: warning",
	       text);
	if (error && vb_checking() && vb_journal_is_of_sweep() &&
	    !atomic_exchange(&reports.failed, true))
		journal_add(VB_ENTRY_CHECK_ERROR, text);
}

static bool take_unsaid(struct place *taken, size_t *index)
{
	bool any;

	vb_lock(&reports.lock);
	*index = vb_load(&reports.said);
	any = *index < vb_load(&reports.count);
	if (any) {
		*taken = reports.places[*index];
		reports.places[*index].text = NULL;
		vb_store(&reports.said, *index + 1);
	}
	vb_unlock(&reports.lock);
	return any;
}

/* Of each place, once it is said. */
static _Atomic bool was_error[MAX_PLACES];

static VB_COLD void say_unsaid(void)
{
	const int saved_errno = errno;
	struct place place;
	size_t index;

	while (take_unsaid(&place, &index)) {
		vb_store(&was_error[index], is_error(place.finding));
		say(&place, vb_load(&was_error[index]));
		free(place.text);
	}
	errno = saved_errno;
}

void report_flush(void)
{
	if (unlikely(vb_load(&reports.said) != vb_load(&reports.count)))
		say_unsaid();
}

void report_reset(void)
{
	reports.lock = (struct vb_lock){ 0 };
	vb_store(&reports.count, 0);
	vb_store(&reports.said, 0);
	memset(reports.unplaced, 0, sizeof(reports.unplaced));
}

/* The C library goes on with the handlers that are left, and flushes the streams. */
static void fail_at_exit(int status, void *unused)
{
	(void)unused;
	if (!(status & 0xff))
		exit(EXIT_CHECK_FAILED);
}

void report_at_exit(void)
{
	unsigned long long errors = 0, warnings = 0;

	report_flush();
	vb_lock(&reports.lock);
	for (size_t i = 0; i < vb_load(&reports.count); i++)
		*(vb_load(&was_error[i]) ? &errors : &warnings) += reports.places[i].times;
	for (int finding = 0; finding < FINDINGS; finding++)
		*(is_always_error(finding) ? &errors : &warnings) += reports.unplaced[finding];
	vb_unlock(&reports.lock);
	if (errors || warnings)
		vb_say("check: %llu error%s, %llu warning%s", errors, errors == 1 ? "" : "s",
		       warnings, warnings == 1 ? "" : "s");
	/* A handler that is added now runs after all destructors. */
	if (errors)
		on_exit(fail_at_exit, NULL);
}
