/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Moving words that the program may be looking at or changing. A card moves each aligned word
 * whole. memcpy() does not: its loads and stores overlap, come in any order, and may be of bytes.
 */
#ifndef VB_UTIL_WORD_COPY_H
#define VB_UTIL_WORD_COPY_H

#include "util/compiler.h"

/* How many of the @length bytes at @address share the aligned 8-byte word of the last one. */
static inline size_t vb_final_bytes(uint64_t address, size_t length)
{
	return vb_min(length, (address + length - 1) % sizeof(uint64_t) + 1);
}

/* Stores 1 to 8 bytes of one aligned word at once, and after all earlier stores. */
void vb_store_whole(void *to, const void *from, size_t length);

/* Reads each byte once, each aligned 2, 4 or 8 of them by one load, and no other byte. */
void vb_fetch(void *to, const void *from, size_t length);

#endif
