/* SPDX-License-Identifier: BSD-2-Clause */
/* Getting the kernel to store the final word of a write last, whole and once. */
#ifndef VB_LINK_SHM_FINAL_WORD_H
#define VB_LINK_SHM_FINAL_WORD_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

/* Aligned to keep it from a page's last cache line, which Intel's processors copy byte by byte. */
struct final_word {
	_Alignas(128) uint8_t bytes[sizeof(uint64_t)];
};

/*
 * The kernel copies piece by piece. So this moves the last @length bytes of the *@count @pieces
 * into @word, and appends that as one or two pieces more. False if no pieces would be safe.
 */
bool final_word_set_apart(struct final_word *word, size_t length, struct iovec *pieces, int *count);

#endif
