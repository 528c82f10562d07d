/* SPDX-License-Identifier: BSD-2-Clause */
/* Hashing. */
#ifndef VB_UTIL_HASH_H
#define VB_UTIL_HASH_H

#include "util/compiler.h"

/* Every bit of @word reaches the low bits of the result. */
static inline uint64_t vb_hash_word(uint64_t word)
{
	const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);

	word = (word ^ word >> 32) * golden_ratio;
	word = (word ^ word >> 32) * golden_ratio;
	return word ^ word >> 32;
}

#endif
