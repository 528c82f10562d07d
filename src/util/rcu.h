/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Read-copy-update, for a writer that must not wait for any lock: one inside malloc(), say. A
 * reader pays two plain stores, and neither locks nor allocates between them.
 */
#ifndef VB_UTIL_RCU_H
#define VB_UTIL_RCU_H

#include "util/barrier.h"
#include "util/compiler.h"

struct rcu_reader {
	VB_CACHE_ALIGNED _Atomic uint32_t turns; /* odd while it reads */
	_Atomic bool taken;			 /* by a thread */
	struct rcu_reader *next;
};

extern VB_THREAD_LOCAL struct rcu_reader *rcu_self;

/* Before the first rcu_synchronize() of a process. Returns 0, or negative errno. */
int rcu_start(void);
/* Waits out every other thread that is reading now. It may be called from a signal handler. */
void rcu_synchronize(void);

VB_COLD struct rcu_reader *rcu_enrol(void);

/* Returns NULL, and has not begun, if there is no memory for a thread's first time. */
static inline struct rcu_reader *rcu_read_begin(void)
{
	struct rcu_reader *reader = likely(rcu_self) ? rcu_self : rcu_enrol();

	if (likely(reader))
		vb_bump(&reader->turns, 1);
	/* The mark, before the reading. The writer has the processor's fence done for us. */
	atomic_signal_fence(memory_order_seq_cst);
	return reader;
}

static inline void rcu_read_end(struct rcu_reader *reader)
{
	/* The reading, before the mark. */
	vb_store_release(&reader->turns, vb_load(&reader->turns) + 1);
}

#endif
