/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A write can raise SIGPIPE, SIGXFSZ or SIGTTOU. Between these two calls it only fails, or in the
 * last case succeeds. Signals that the program had pending stay so.
 */
#ifndef VB_UTIL_QUIET_WRITE_H
#define VB_UTIL_QUIET_WRITE_H

#include <stdint.h>

struct quiet_write {
	uint64_t mask, pending;
};

void quiet_write_begin(struct quiet_write *quiet);
/* @result is that of the write, which has left its errno. Keeps that. */
void quiet_write_end(struct quiet_write *quiet, long result);

#endif
