// SPDX-License-Identifier: BSD-2-Clause
/* Where Linux would warn. These speak without --check too, once for each place in the program. */
#include <stdarg.h>
#include <stdio.h>

#include "check/check.h"
#include "check/report.h"
#include "util/module.h"

void vb_warn(const char *format, ...)
{
	struct vb_reason what;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(what.text, sizeof(what.text), format, arguments);
	va_end(arguments);
	vb_check_start();
	report(KERNEL_WARNING, site_of_call(), "%s%s%s,", vb_current_call ?: "",
	       vb_current_call ? ": " : "", what.text);
	report_flush();
}

void vb_might_sleep(const char *call)
{
	if (likely(!vb_atomic_context.depth) || !vb_module)
		return;
	vb_check_start();
	report(SLEEP_IN_ATOMIC, site_of_call(), "%s may sleep, and was called %s,", call,
	       vb_atomic_context.outermost);
	report_flush();
}
