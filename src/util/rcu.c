// SPDX-License-Identifier: BSD-2-Clause
/* Read-copy-update, by membarrier(). */
#include "util/rcu.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/fork.h"
#include "util/lock.h"

/* About ten seconds. A signal handler may have jumped out of the reader, or wait for the writer. */
enum {
	MOST_STEPS = 10000
};

VB_THREAD_LOCAL struct rcu_reader *rcu_self;

static _Atomic(struct rcu_reader *) readers; /* never freed, so the list needs no lock */
static pthread_key_t at_thread_exit;

static void retire(void *reader)
{
	rcu_self = NULL;
	vb_store_release(&((struct rcu_reader *)reader)->taken, false);
}

static void in_child(void)
{
	for (struct rcu_reader *reader = readers; reader; reader = reader->next) {
		if (reader != rcu_self) {
			vb_store(&reader->turns, 0);
			vb_store(&reader->taken, false);
		}
	}
}

static void create_key(void)
{
	pthread_key_create(&at_thread_exit, retire);
}

static struct rcu_reader *take_reader(void)
{
	struct rcu_reader *reader;

	for (reader = readers; reader; reader = reader->next)
		if (!vb_load(&reader->taken) && !atomic_exchange(&reader->taken, true))
			return reader;
	reader = aligned_alloc(_Alignof(struct rcu_reader), sizeof(*reader));
	if (!reader)
		return NULL;
	*reader = (struct rcu_reader){ .taken = true, .next = readers };
	while (!atomic_compare_exchange_weak(&readers, &reader->next, reader))
		;
	return reader;
}

struct rcu_reader *rcu_enrol(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, create_key);
	rcu_self = take_reader();
	pthread_setspecific(at_thread_exit, rcu_self);
	return rcu_self;
}

int rcu_start(void)
{
	vb_fork_watch_child(VB_FORK_RCU, in_child);
	return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) ? -errno
											: 0;
}

void rcu_synchronize(void)
{
	/* In every thread: our stores before its reading, or its mark before our loads. */
	syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
	for (struct rcu_reader *reader = readers; reader; reader = reader->next) {
		const uint32_t turns = vb_load_acquire(&reader->turns);
		unsigned int steps = 0;

		while ((turns & 1) && reader != rcu_self && steps < MOST_STEPS &&
		       vb_load_acquire(&reader->turns) == turns)
			vb_back_off(&steps);
	}
}
