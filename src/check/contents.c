// SPDX-License-Identifier: BSD-2-Clause
/* Checksums and poison. */
#include "check/contents.h"

#include <string.h>

#include "util/guarded_copy.h"

#define POISON_WORD (UINT64_C(0x0101010101010101) * POISON)

struct job {
	uint8_t *memory;
	size_t length;
	uint8_t *saved;
	uint64_t sum;
};

typedef uint64_t lanes __attribute__((vector_size(16)));

static uint64_t mix(uint64_t sum, uint64_t word)
{
	sum = (sum ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return sum ^ sum >> 32;
}

/* Fletcher's sums in eight lanes, which run at the speed of a copy; the second sees order. */
static uint64_t sum_lines(const uint8_t *memory, size_t lines)
{
	lanes first[4] = { 0 }, second[4] = { 0 };
	uint64_t sum = 0;

	for (; lines--; memory += sizeof(first)) {
#pragma GCC unroll 4
		for (int i = 0; i < 4; i++) {
			lanes words;

			memcpy(&words, memory + i * sizeof(words), sizeof(words));
			first[i] += words;
			second[i] += first[i];
		}
	}
	for (int i = 0; i < 4; i++)
		sum += mix(mix(mix(mix(i, first[i][0]), first[i][1]), second[i][0]), second[i][1]);
	return sum;
}

static void sum(void *argument)
{
	struct job *job = argument;
	size_t done = job->length / 64 * 64;
	uint64_t word;

	job->sum = done ? sum_lines(job->memory, done / 64) : 0;
	for (; job->length - done >= sizeof(word); done += sizeof(word)) {
		memcpy(&word, job->memory + done, sizeof(word));
		job->sum = mix(job->sum, word);
	}
	for (word = 0; done < job->length; done++)
		word = word << 8 | job->memory[done];
	job->sum = mix(job->sum, word);
}

bool contents_sum(uint64_t address, size_t length, uint64_t *result)
{
	struct job job = { .memory = vb_pointer(address), .length = length };
	const bool mapped = vb_guarded(sum, &job);

	*result = job.sum;
	return mapped;
}

static void hide(void *argument)
{
	const struct job *job = argument;

	memcpy(job->saved, job->memory, job->length);
	memset(job->memory, POISON, job->length);
}

bool contents_hide(uint64_t address, size_t length, void *saved)
{
	return vb_guarded(hide, &(struct job){ vb_pointer(address), length, saved, 0 });
}

static bool is_all_poison(const struct job *job)
{
	return *job->memory == POISON && !memcmp(job->memory, job->memory + 1, job->length - 1);
}

/* By words, because data may well have single bytes that look like poison. */
static void restore_words(void *argument)
{
	const struct job *job = argument;

	for (size_t done = 0, step; done < job->length; done += step) {
		uint8_t *at = job->memory + done;
		uint64_t expected = POISON_WORD, word;

		step = vb_min(sizeof(word) - (uintptr_t)at % sizeof(word), job->length - done);
		if (step == sizeof(word)) {
			memcpy(&word, job->saved + done, sizeof(word));
			__atomic_compare_exchange_n((uint64_t *)at, &expected, word, false,
						    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
		} else if (!memcmp(at, &expected, step)) {
			memcpy(at, job->saved + done, step);
		}
	}
}

static void restore_at_once(void *argument)
{
	const struct job *job = argument;

	if (is_all_poison(job))
		memcpy(job->memory, job->saved, job->length);
	else
		restore_words(argument);
}

bool contents_restore(uint64_t address, size_t length, const void *saved, bool quiet)
{
	return vb_guarded(quiet ? restore_at_once : restore_words,
			  &(struct job){ vb_pointer(address), length, (uint8_t *)saved, 0 });
}
