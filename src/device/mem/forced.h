/* SPDX-License-Identifier: BSD-2-Clause */
/* Access to pages that the program has protected. A card does not look at the page table. */
#ifndef VB_DEVICE_MEM_FORCED_H
#define VB_DEVICE_MEM_FORCED_H

#include "util/compiler.h"

/* None of these allocates, and each returns false if the memory is not there. */
bool forced_read(void *to, const void *memory, size_t length);
/* As vb_guarded_place(). */
bool forced_place(void *memory, const void *from, size_t length);
/* As vb_guarded_update(). Only one thread at a time may change a word this way. */
bool forced_update(void *word, size_t length, void (*update)(void *word, void *argument),
		   void *argument);

#endif
