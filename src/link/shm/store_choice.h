/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How bulk data is best written into a ring. Between cores that share a cache, ordinary stores
 * give three times the bandwidth of streaming ones, which go through memory. Between cores that do
 * not, they give a third. Threads move, and so do a virtual machine's processors, so the writer
 * times its flow, tries the other kind now and then, and follows the faster.
 */
#ifndef VB_LINK_SHM_STORE_CHOICE_H
#define VB_LINK_SHM_STORE_CHOICE_H

#include "util/compiler.h"

enum {
	STORE_CHOICE_MIN_BYTES = 16 << 10
};

/* Zeroed memory starts with ordinary stores. */
struct store_choice {
	bool streaming;
	uint32_t bytes; /* of this lap of the ring */
	uint32_t laps;
	uint64_t lap_began;
	uint64_t best_lap[2]; /* without and with streaming, in the last comparison */
};

/* Counts a packet of at least STORE_CHOICE_MIN_BYTES, and sets choice->streaming for the next. */
void store_choice_count(struct store_choice *choice, uint32_t length);

#endif
