/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How bulk data is best written into a ring. Between cores that share a cache, ordinary stores
 * give twice the bandwidth of streaming ones, which go through memory. Between cores that do not,
 * they give a sixth. Threads move, and so do a virtual machine's processors, so the writer times
 * some of its copies, and tries the other kind now and then.
 */
#ifndef VB_LINK_SHM_STORE_CHOICE_H
#define VB_LINK_SHM_STORE_CHOICE_H

#include "util/compiler.h"

enum {
	STORE_CHOICE_MIN_BYTES = 4 << 10
};

/* Zeroed memory starts with ordinary stores. */
struct store_choice {
	bool prefers_streaming;
	bool streaming; /* in the present copy */
	uint32_t copies;
	uint64_t began;	  /* in vb_ticks(); 0 unless the present copy is timed */
	uint64_t cost[2]; /* ticks for a KiB, without and with streaming; 0 if unknown */
};

/* Around a copy of at least STORE_CHOICE_MIN_BYTES. The first returns whether to stream. */
bool store_choice_begin(struct store_choice *choice);
void store_choice_end(struct store_choice *choice, uint32_t length);

#endif
