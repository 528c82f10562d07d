/* SPDX-License-Identifier: BSD-2-Clause */
/* Findings: each is said once for each place in the program, and all are counted. */
#ifndef VB_CHECK_REPORT_H
#define VB_CHECK_REPORT_H

#include "util/site.h"

enum finding {
	BUFFER_CHANGED,
	BUFFER_CHANGED_MAYBE, /* the same, where a peer may have done it unseen */
	REGION_IN_USE,
	MEMORY_UNMAPPED,
	STALE_KEY,
	SHORT_MESSAGE_MISPLACED,
	TOO_MANY_READS,
	SURPLUS_ACKNOWLEDGEMENT,
	DMA_AFTER_UNMAP,
	DMA_NOT_ALLOWED,
	DMA_MISMATCH,
	SLEEP_IN_ATOMIC,
	KERNEL_WARNING,
	DMA_OF_STATIC_DATA,
	TOO_MANY_READS_ALLOWED,
	DOORBELL_MISSING,
	CAPABILITY_NEEDED,
	IDLE_MEMORY_UNMAPPED, /* under a receive that no message came for */
	CQ_TOO_SMALL,
	EVENT_UNACKNOWLEDGED,
	OBJECT_LEAKED,
	FINDINGS
};

/* May be called under any lock. The text is followed by " at " and @site, if there is one. */
VB_COLD VB_PRINTF(3, 4) void report(enum finding finding, struct site site, const char *format,
				    ...);
/* Prints what has been reported. Hold no lock. */
void report_flush(void);

/* In a forked child, which answers only for itself. */
void report_reset(void);
/* From a destructor: sums up, and arranges for the exit status. */
void report_at_exit(void);

#endif
