/* SPDX-License-Identifier: BSD-2-Clause */
/* Test data: patterns that show misplaced bytes, and seeded random numbers. */
#ifndef TESTS_SUPPORT_DATA_H
#define TESTS_SUPPORT_DATA_H

#include "runner.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* A pattern depends on its seed and on the distance from its start, and has no zero byte. */
void fill_pattern(void *memory, size_t length, uint64_t seed);
void check_pattern(const void *memory, size_t length, uint64_t seed);
void check_zero(const void *memory, size_t length);

#define assert_pattern(memory, length, seed) HERE(check_pattern(memory, length, seed))
#define assert_zero(memory, length) HERE(check_zero(memory, length))

/* For memory that the device may be using, as in programs that spin on it. */
uint8_t peek_byte(const void *address);
uint64_t peek_word(const void *address);
void poke_word(void *address, uint64_t value);

struct random {
	uint64_t state;
};

/* The same stream gives the same numbers in every process. TEST_SEED changes all streams. */
struct random random_stream(uint64_t stream);
uint64_t random_next(struct random *random);
/* From low to high, both included. */
uint32_t random_between(struct random *random, uint32_t low, uint32_t high);

#endif
