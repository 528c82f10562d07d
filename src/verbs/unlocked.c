// SPDX-License-Identifier: BSD-2-Clause
/* Queues that libmlx5 does not lock. */
#include "verbs/edge.h"

struct queue_use queue_use_in(struct ibv_context *context, struct ibv_pd *pd)
{
	const char *setting = getenv("MLX5_SINGLE_THREADED");
	struct queue_use use = { 0 };

	if (is_mlx5(context) && setting && !strcmp(setting, "1"))
		use.why_unlocked = "MLX5_SINGLE_THREADED=1";
	else if (is_mlx5(context) && pd && to_user_pd(pd)->td)
		use.why_unlocked = "its thread domain";
	return use;
}

void queue_claim(struct queue_use *use, const char *call)
{
	if (likely(!atomic_exchange_explicit(&use->busy, true, memory_order_relaxed)))
		return;
	vb_say("%s: multithreading violation: the queue is in use, and %s says that it needs no lock; libmlx5 aborts here",
	       call, use->why_unlocked);
	abort();
}
