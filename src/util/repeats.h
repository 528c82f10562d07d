/* SPDX-License-Identifier: BSD-2-Clause */
/* Folding repeats: a line that was said a short while ago is only counted. */
#ifndef VB_UTIL_REPEATS_H
#define VB_UTIL_REPEATS_H

#include "util/compiler.h"

enum {
	LINE_BYTES = 768
};

/* Returns how often @line has come, with this time; or 0 if it is not to be said now. */
uint64_t repeats_count(const char line[LINE_BYTES]);
/* It could not be said, so the next is. */
void repeats_note_lost(const char line[LINE_BYTES]);
/* For a kind of line whose repeats are not worth a count: whether it is to be said now. */
bool repeats_admit_kind(const char kind[LINE_BYTES]);

/* Takes a line that has come again since it was said. Returns how often in all, or 0 at the end. */
uint64_t repeats_take_unsaid(char line[LINE_BYTES]);

#endif
