// SPDX-License-Identifier: BSD-2-Clause
/* The one place for fork(). */
#include "util/fork.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "util/barrier.h"

unsigned int vb_epoch;

static _Atomic(const struct vb_fork_handlers *) parts[VB_FORK_PARTS];
/* A mask. A part that begins to watch during a fork has no lock to give back. */
static VB_THREAD_LOCAL unsigned int prepared;

static void prepare(void)
{
	prepared = 0;
	for (int part = 0; part < VB_FORK_PARTS; part++) {
		const struct vb_fork_handlers *handlers = atomic_load(&parts[part]);

		if (handlers && handlers->prepare) {
			handlers->prepare();
			prepared |= 1U << part;
		}
	}
}

static void in_parent(void)
{
	for (int part = VB_FORK_PARTS; part--;)
		if (prepared >> part & 1)
			atomic_load(&parts[part])->parent();
}

static void in_child(void)
{
	vb_epoch++;
	for (int part = VB_FORK_PARTS; part--;) {
		const struct vb_fork_handlers *handlers = atomic_load(&parts[part]);

		if (handlers && (!handlers->prepare || prepared >> part & 1))
			handlers->child();
	}
}

/* Not at load: an allocator's own handlers must come inside ours, which allocate. */
static void install(void)
{
	pthread_atfork(prepare, in_parent, in_child);
}

void vb_fork_watch(enum vb_fork_part part, const struct vb_fork_handlers *handlers)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (likely(vb_load_acquire(&parts[part])))
		return;
	pthread_once(&once, install);
	atomic_store(&parts[part], handlers);
}

void vb_fork_disown(void *state, size_t size)
{
	static struct heirloom {
		struct heirloom *older;
		char state[];
	} * heirlooms;
	const char *bytes = state;

	if (!bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0)
		return;

	struct heirloom *heirloom = malloc(sizeof(*heirloom) + size);

	if (heirloom) {
		memcpy(heirloom->state, state, size);
		heirloom->older = __atomic_exchange_n(&heirlooms, heirloom, __ATOMIC_RELAXED);
	}
	memset(state, 0, size);
}
