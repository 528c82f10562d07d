/* SPDX-License-Identifier: BSD-2-Clause */
/* The fabric's one file: a page that all members map, and the inode that carries their claims. */
#ifndef VB_LINK_FABRIC_FILE_H
#define VB_LINK_FABRIC_FILE_H

#include "link/counters.h"
#include "util/barrier.h"

/* Covers all that members share: this file, rings, packets and published tables. */
enum {
	FABRIC_VERSION = 2
};

#define FABRIC_FILE "fabric"

struct fabric_page {
	_Atomic uint32_t version;
	_Atomic uint32_t last_block; /* where the search for a free one goes on */
	_Atomic uint32_t greetings;  /* by anyone: shows with no system call that none waits */
	VB_CACHE_ALIGNED _Atomic uint64_t counters[VB_COUNTER_COUNT];
};

/* NULL unless this process is a member. */
extern struct fabric_page *fabric_page;

#endif
