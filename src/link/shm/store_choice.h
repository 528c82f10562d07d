/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How bulk data is best written into a ring. Between cores that share a cache, ordinary stores
 * give twice the bandwidth of streaming ones, which go through memory. Between cores that do not,
 * they give a third. Threads move, and so do a virtual machine's processors, so the writer
 * times its copies and follows the faster kind.
 */
#ifndef VB_LINK_SHM_STORE_CHOICE_H
#define VB_LINK_SHM_STORE_CHOICE_H

#include "util/compiler.h"

enum {
	STORE_CHOICE_MIN_BYTES = 16 << 10
};

/* Zeroed memory starts with ordinary stores. */
struct store_choice {
	uint32_t copies;
	bool prefers_streaming;
	bool streaming;	  /* the copy in progress */
	uint64_t began;	  /* 0 unless that is being timed */
	uint32_t cost[2]; /* ns for 64 KiB, without and with streaming; 0 until measured */
};

/* Around each copy of at least STORE_CHOICE_MIN_BYTES. The end may be left out. */
void store_choice_begin(struct store_choice *choice, void *room, uint32_t length);
void store_choice_end(struct store_choice *choice, uint32_t length);

#endif
