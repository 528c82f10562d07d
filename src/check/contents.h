/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading and poisoning the program's buffers. Each returns false if the memory has gone. */
#ifndef VB_CHECK_CONTENTS_H
#define VB_CHECK_CONTENTS_H

#include "util/compiler.h"

enum {
	POISON = 0xdb
};

bool contents_sum(uint64_t address, size_t length, uint64_t *sum);

/* Moves the contents to @saved, and leaves poison. */
bool contents_hide(uint64_t address, size_t length, void *saved);
/* Puts back what is still poison. It is much quicker if it is told that nobody writes there now. */
bool contents_restore(uint64_t address, size_t length, const void *saved, bool quiet);

#endif
