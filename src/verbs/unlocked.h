/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Queues that libmlx5 does not lock: all under MLX5_SINGLE_THREADED=1, and those of a thread
 * domain. It ends a program that uses one from two threads at once, and so does this.
 */
#ifndef VB_VERBS_UNLOCKED_H
#define VB_VERBS_UNLOCKED_H

#include <infiniband/verbs.h>

#include "util/barrier.h"
#include "util/compiler.h"

struct queue_use {
	const char *why_unlocked; /* or NULL */
	_Atomic bool busy;
};

/* For a queue of @pd, which is NULL for a CQ. */
struct queue_use queue_use_in(struct ibv_context *context, struct ibv_pd *pd);
void queue_claim(struct queue_use *use, const char *call);

static inline void queue_enter(struct queue_use *use, const char *call)
{
	if (unlikely(use->why_unlocked))
		queue_claim(use, call);
}

/* It orders nothing: the program must. */
static inline void queue_leave(struct queue_use *use)
{
	if (unlikely(use->why_unlocked))
		vb_store(&use->busy, false);
}

#endif
