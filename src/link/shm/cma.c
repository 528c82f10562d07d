// SPDX-License-Identifier: BSD-2-Clause
/*
 * Visits by CMA, and how a host revokes what a visitor may act on.
 *
 * A visitor may be stopped between its check and its copy, for any time. So the first byte of
 * every copy goes to a guard page, which the host keeps for that peer. To revoke, the host
 * closes the guard: a copy that has not begun then fails whole, and one that has begun ends
 * before its thread can stop. The guard's random address also defeats the reuse of a process id.
 *
 * There are two such pages, and a visitor's mark names the one that it uses. The host opens the
 * other as it closes that one, and a visitor that finds its own closed goes over to it.
 */
#include "link/cma.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fabric/fabric.h"
#include "link/shm/peer.h"
#include "link/shm/shm.h"
#include "util/clock.h"
#include "util/random.h"
#include "util/sanitizer.h"
#include "util/settings.h"
#include "util/syscall_hook.h"
#include "util/valgrind.h"

enum {
	PATIENT_STEPS = 128,
	GUARD_PAGES = 2
};

/* A visitor's mark has the visit's serial number, its guard page, and the thread's id. */
#define MARK_PAGE_SHIFT 32
#define MARK_SERIAL_SHIFT 33

/* Of a few microseconds' work, however long its thread may wait for a core. */
#define LONGEST_COPY (2 * VB_SEC)

static bool written_by_departed; /* under the peers' mutex */

void *vb_published(void)
{
	return shm.status->published;
}

/* Neither valgrind nor AddressSanitizer sees what a visitor writes. */
static bool direct_allowed(void)
{
	return !vb_settings()->no_direct && !vb_under_valgrind() && !vb_under_asan();
}

void guard_create(struct peer *peer)
{
	const size_t page = getpagesize();
	const uint64_t offset = vb_random() % (UINT64_C(1) << 35) & ~(page - 1);
	void *guard;

	if (!direct_allowed())
		return;
	guard = mmap(vb_pointer((uintptr_t)peer->out.ring - offset), GUARD_PAGES * page,
		     PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (guard == MAP_FAILED)
		return;
	madvise(guard, GUARD_PAGES * page, MADV_DONTFORK);
	vb_lock(&shm.guards_lock);
	peer->guard = guard;
	vb_unlock(&shm.guards_lock);
	peer->out.ring->guard = (uintptr_t)guard;
}

static bool has_written(const struct peer *peer)
{
	return peer->guard && peer->channel.member != vb_fabric_member() &&
	       vb_load(&peer->out.ring->visitor_wrote);
}

bool vb_cma_was_written(void)
{
	bool written;

	shm_lock_peers();
	written = written_by_departed;
	for (unsigned int i = vb_load(&shm.peer_count); i--;)
		written |= has_written(shm.peers[i]);
	shm_unlock_peers();
	return written;
}

void guard_destroy(struct peer *peer)
{
	void *guard = peer->guard;

	written_by_departed |= has_written(peer);
	vb_lock(&shm.guards_lock);
	peer->guard = NULL;
	peer->barred_visitor = 0;
	vb_unlock(&shm.guards_lock);
	if (guard)
		munmap(guard, GUARD_PAGES * (size_t)getpagesize());
}

bool vb_cma_worthwhile(struct vb_channel *channel)
{
	struct peer *peer = to_peer(channel);

	return channel->member && peer_allows_visits(peer) && !vb_load(&peer->status->spinning);
}

const void *vb_cma_enter(struct vb_channel *channel)
{
	static VB_THREAD_LOCAL uint32_t tid, tid_member; /* a forked child is another member */
	struct peer *peer = to_peer(channel);

	if (tid_member != vb_fabric_member()) {
		tid = gettid();
		tid_member = vb_fabric_member();
	}
	vb_store(&peer->in_mapping->visitor, (uint64_t)++peer->visits << MARK_SERIAL_SHIFT |
						     (uint64_t)peer->guard_page << MARK_PAGE_SHIFT |
						     tid);
	/* Our mark, before the table: the host withdraws, fences, and reads the mark. */
	vb_full_fence();
	return peer->status->published;
}

uint64_t guard_to_pass(const struct peer *peer)
{
	return peer->in_mapping->guard + (uint64_t)peer->guard_page * getpagesize();
}

void guard_was_closed(struct peer *peer)
{
	peer->guard_page = !peer->guard_page;
}

void vb_cma_leave(struct vb_channel *channel)
{
	/* The copy, before the end of the visit. */
	vb_store_release(&to_peer(channel)->in_mapping->visitor, 0);
}

/*
 * A thread that is stopped, dead or in an ordinary sleep is not inside the copy. Its id stands for
 * its process too, whose hello we may not have read yet.
 */
static bool may_be_copying(pid_t tid, uint64_t waited)
{
	char text[128];
	const char *name_end;
	ssize_t length;
	long fd;

	snprintf(text, sizeof(text), "/proc/%d/task/%d/stat", tid, tid);
	fd = unhooked(SYS_openat, AT_FDCWD, (uintptr_t)text, O_RDONLY | O_CLOEXEC);
	/* After chroot(), or with no descriptor to spare, only the thread's end or time tells. */
	if (fd < 0)
		return waited < LONGEST_COPY && (!kill(tid, 0) || errno == EPERM);
	length = unhooked(SYS_read, fd, (uintptr_t)text, sizeof(text) - 1);
	unhooked(SYS_close, fd);
	text[length > 0 ? length : 0] = '\0';
	name_end = strrchr(text, ')');
	return name_end && name_end[1] && (name_end[2] == 'R' || name_end[2] == 'D');
}

/* Earlier visits are over, so whatever was barred at the other page is. */
static bool bar(struct peer *peer, uint64_t visit)
{
	const size_t page = getpagesize(), used = visit >> MARK_PAGE_SHIFT & 1;

	mprotect((char *)peer->guard + !used * page, page, PROT_READ | PROT_WRITE);
	return !mprotect((char *)peer->guard + used * page, page, PROT_NONE);
}

static void await_visitor(struct peer *peer)
{
	_Atomic uint64_t *mark = &peer->out.ring->visitor;
	const uint64_t visit = vb_load_acquire(mark);
	unsigned int steps = 0;
	uint64_t barred_at = 0;

	if (visit && visit == peer->barred_visitor)
		return;
	while (visit && vb_load_acquire(mark) == visit) {
		if (steps == PATIENT_STEPS && bar(peer, visit)) {
			peer->barred_visitor = visit;
			barred_at = vb_now();
		}
		if (barred_at && !may_be_copying((pid_t)visit, vb_now() - barred_at))
			return;
		vb_back_off(&steps);
	}
}

void cma_outwait_visitor(struct peer *peer)
{
	vb_lock(&shm.guards_lock);
	await_visitor(peer);
	vb_unlock(&shm.guards_lock);
}

void vb_cma_revoke(void)
{
	/* The withdrawal, before the visitors' marks: see vb_cma_enter(). */
	vb_full_fence();
	vb_lock(&shm.guards_lock);
	for (unsigned int i = vb_load_acquire(&shm.peer_count); i--;)
		if (shm.peers[i]->guard)
			await_visitor(shm.peers[i]);
	vb_unlock(&shm.guards_lock);
}
