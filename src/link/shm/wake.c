// SPDX-License-Identifier: BSD-2-Clause
/*
 * Waking whoever must act. A sleeper announces itself on its status page, fences, and looks at its
 * rings once more; a sender stores, fences, and looks at the status page. So one of them sees the
 * other, and nobody else makes a system call.
 */
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "link/reactor.h"
#include "link/shm/peer.h"
#include "link/shm/shm.h"
#include "util/clock.h"
#include "util/descriptor.h"

/*
 * A peer that seems to poll, and has taken nothing for this long, has stopped polling. A timer
 * interrupt in a virtual machine takes longer than the first, and waking a thread for nothing
 * stalls both sides. So only one-sided requests, for which a program need not poll, get that.
 */
#define ONE_SIDED_OVERDUE (20 * VB_USEC)
#define OVERDUE (200 * VB_USEC)

VB_NOINLINE void peer_wake(struct peer *peer)
{
	if (peer->doorbell >= 0)
		vb_fd_signal(peer->doorbell);
	else if (peer->socket >= 0 && vb_fds_intact())
		syscall(SYS_sendto, peer->socket, "", 1, MSG_NOSIGNAL, NULL, 0);
}

VB_INLINE void peer_wake_if_asleep(struct peer *peer)
{
	uint32_t sleep;

	if (unlikely(!peer->status)) {
		peer_wake(peer);
		return;
	}
	sleep = vb_load(&peer->status->sleep);
	if (unlikely((sleep & 1) && sleep != peer->sleep_woken)) {
		peer->sleep_woken = sleep;
		peer_wake(peer);
	}
}

/* We wait for the peer if it has not taken our requests, or has not used the room that we made. */
static void nudge(struct peer *peer, uint64_t now)
{
	struct ring *in = vb_load_acquire(&peer->in.ring);
	uint32_t position;

	if (!in || !peer->status || vb_load(&peer->status->spinning))
		return;
	if ((int32_t)(peer->requests_end - peer->out.consumed) > 0)
		ring_refresh(&peer->out);
	if ((int32_t)(peer->requests_end - peer->out.consumed) <= 0 && !vb_load(&in->stalled))
		return;
	position = peer->out.consumed + vb_load(&peer->in.consumed) + vb_load(&in->offer.state);
	if (position != peer->lag.position) {
		peer->lag.position = position;
		peer->lag.since = now;
	} else if (peer->lag.since &&
		   now > peer->lag.since + (peer->one_sided ? ONE_SIDED_OVERDUE : OVERDUE)) {
		peer->lag.since = 0;
		peer_wake(peer);
	}
}

void shm_nudge(uint64_t now)
{
	for (unsigned int i = vb_load_acquire(&shm.peer_count); i--;) {
		struct peer *peer = shm.peers[i];

		if (vb_trylock(&peer->channel.tx_lock)) {
			nudge(peer, now);
			vb_unlock(&peer->channel.tx_lock);
		}
	}
}

bool shm_want_wakeups(bool wanted)
{
	uint32_t sleep = vb_load(&shm.status->sleep);

	while ((sleep & 1) != wanted &&
	       !atomic_compare_exchange_weak(&shm.status->sleep, &sleep, sleep + 1))
		;
	/* The status page, before the caller's next look at rings and tasks. */
	vb_full_fence();
	return sleep & 1;
}

void shm_set_spinning(bool spinning)
{
	vb_store(&shm.status->spinning, spinning);
}

void shm_wake_self(void)
{
	uint32_t sleep;

	/* The caller's new work, before the status page. */
	vb_full_fence();
	sleep = vb_load(&shm.status->sleep);
	if ((sleep & 1) && atomic_exchange(&shm.sleep_woken, sleep) != sleep)
		reactor_wake();
}
