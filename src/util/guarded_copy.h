/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Touching the program's memory, which may be unmapped or protected: a fault in one of these
 * functions makes it return false. But for vb_guarded(), they tell the program's AddressSanitizer.
 */
#ifndef VB_UTIL_GUARDED_COPY_H
#define VB_UTIL_GUARDED_COPY_H

#include <signal.h>

#include "util/compiler.h"

/* Sees that the handlers for SIGSEGV and SIGBUS are in place. They pass every other fault on. */
void vb_guarded_copy_init(void);

enum vb_emulated {
	VB_EMULATE_UAR,
	VB_EMULATE_MEMIC,
	VB_EMULATORS
};

/* Returns whether it has dealt with the fault. */
typedef bool vb_emulator_fn(const siginfo_t *info, void *context);

/* Offers those faults to @emulate first. From then on no thread really blocks the two signals. */
void vb_guarded_set_emulator(enum vb_emulated what, vb_emulator_fn *emulate);

/* Runs @work, which must take no lock. Returns false if it faulted. */
bool vb_guarded(void (*work)(void *argument), void *argument);

/* The same for @update, which changes the @length bytes of @word. */
bool vb_guarded_update(void *word, size_t length, void (*update)(void *word, void *argument),
		       void *argument);
bool vb_guarded_copy(void *to, const void *from, size_t length);

/* The same out of the program's memory, with each aligned word read whole: it may be changing. */
bool vb_guarded_fetch(void *to, const void *from, size_t length);

/* The same into it. The final aligned word lands last, whole, and once: programs spin on it. */
bool vb_guarded_place(void *to, const void *from, size_t length);

#endif
