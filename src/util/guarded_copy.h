/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Touching the program's memory. A card pins what is registered, so a program may unmap it and
 * come to no harm. We cannot pin: a fault in one of these functions makes it return false.
 */
#ifndef VB_UTIL_GUARDED_COPY_H
#define VB_UTIL_GUARDED_COPY_H

#include <signal.h>

#include "util/compiler.h"

/*
 * For functions that touch the program's memory themselves. ThreadSanitizer must not see them, as
 * it does not see a card: they are ordered through other processes, so it would report races.
 */
#if __has_attribute(disable_sanitizer_instrumentation)
#define VB_DMA __attribute__((disable_sanitizer_instrumentation))
#else
#define VB_DMA __attribute__((no_sanitize("thread")))
#endif

/* Installs the handlers for SIGSEGV and SIGBUS. They pass every other fault on. */
void vb_guarded_copy_init(void);

/* Offers those faults to @emulate first, which returns whether it has done what faulted. */
void vb_guarded_set_emulator(bool (*emulate)(const siginfo_t *info, void *context));

/* Runs @work, which must take no lock. Returns false if it faulted. */
bool vb_guarded(void (*work)(void *argument), void *argument);

bool vb_guarded_copy(void *to, const void *from, size_t length);

/* The same, but the final aligned word lands last, whole, and once: programs spin on it. */
bool vb_guarded_place(void *to, const void *from, size_t length);

/* How many of the @length bytes at @address share the aligned 8-byte word of the last one. */
static inline size_t vb_final_bytes(uint64_t address, size_t length)
{
	return vb_min(length, (address + length - 1) % sizeof(uint64_t) + 1);
}

#endif
