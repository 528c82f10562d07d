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

/* FNV-1a. It is the same in every process, so it can make a claim's key of a longer name. */
static inline uint64_t vb_hash_bytes(const void *bytes, size_t length)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);

	for (size_t i = 0; i < length; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
	/* Some callers use only the low bits. */
	return hash ^ hash >> 40;
}

#endif
