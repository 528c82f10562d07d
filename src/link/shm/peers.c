// SPDX-License-Identifier: BSD-2-Clause
/* The table of peers, and their memory. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fabric/directory.h"
#include "fabric/fabric_file.h"
#include "link/reactor.h"
#include "link/shm/budget.h"
#include "link/shm/peer.h"
#include "link/shm/shm.h"
#include "link/shm/shortage.h"
#include "util/clock.h"
#include "util/descriptor.h"

/* Datagrams wait so much longer for a peer's answer than for room in a ring. */
#define MEETING_TIME VB_SEC
#define LONGEST_MEETING (20 * VB_SEC)

struct shm_state shm = { .status_fd = -1 };

/* Taken after QP locks and before a channel's tx_lock. */
static pthread_mutex_t peers_mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned int peers_in_use;

/* Which peer has each block of numbers, as far as we have asked. Read with no lock. */
static _Atomic(struct peer *) *owner_of_block;

void shm_lock_peers(void)
{
	pthread_mutex_lock(&peers_mutex);
}

void shm_unlock_peers(void)
{
	pthread_mutex_unlock(&peers_mutex);
}

struct peer *peer_find(uint32_t member)
{
	for (unsigned int i = vb_load(&shm.peer_count); i--;)
		if (shm.peers[i]->in_use && shm.peers[i]->channel.member == member)
			return shm.peers[i];
	return NULL;
}

static struct peer *unused_peer(void)
{
	const unsigned int count = vb_load(&shm.peer_count);
	struct peer *peer;

	for (unsigned int i = 0; i < count; i++)
		if (!shm.peers[i]->in_use)
			return shm.peers[i];
	peer = aligned_alloc(_Alignof(struct peer), sizeof(*peer));
	if (!peer)
		return NULL;
	*peer = (struct peer){
		.channel = { .ops = &peer_channel_ops,
			     .max_payload = RING_MAX_PAYLOAD,
			     .lossless = true },
		.doorbell = -1,
		.socket = -1,
	};
	if (!channel_register(&peer->channel)) {
		free(peer);
		errno = ENOMEM;
		return NULL;
	}
	shm.peers[count] = peer;
	/* The entry, before the count that shows it. */
	vb_store_release(&shm.peer_count, count + 1);
	return peer;
}

/* A ring that nobody could read yet is made to look full. Needs the tx_lock. */
static void hold_back(struct peer *peer, struct ring *ring)
{
	budget_init_ring(peer, ring);
	peer->stalled_at = peer->out.consumed = -RING_SLOTS;
	vb_store(&ring->consumed, peer->out.consumed);
}

struct peer *peer_create(uint32_t member)
{
	struct peer *peer = unused_peer();
	struct ring *ring;

	if (!peer)
		return NULL;
	/* It only keeps the place, so that a peer who has not answered costs no descriptor. */
	ring = mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE,
		    MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (ring == MAP_FAILED)
		return NULL;
	madvise(ring, sizeof(*ring), MADV_DONTFORK);
	budget_set_peers(++peers_in_use);
	vb_lock(&peer->channel.tx_lock);
	hold_back(peer, ring);
	channel_set_member(&peer->channel, member);
	peer->created = vb_now();
	peer->channel.full_since = peer->created + MEETING_TIME;
	peer->channel.lossless = true;
	peer->sleep_woken = peer->requests_end = peer->channel.queued = 0;
	peer->cma_denied = false;
	peer->loans = (typeof(peer->loans)){ 0 };
	vb_unlock(&peer->channel.tx_lock);

	shortage_blame(member, false, 0);
	peer->in_use = true;
	return peer;
}

int peer_renew_ring(struct peer *peer)
{
	struct ring *ring = peer->out.ring;
	int fd = vb_shared_create("verbatim-ring", sizeof(*ring)), err = 0;

	if (fd < 0)
		return fd;
	/* A revocation looks at the ring of each peer that has a guard, and takes no tx_lock. */
	guard_destroy(peer);
	vb_lock(&peer->channel.tx_lock);
	if (vb_shared_map(fd, sizeof(*ring), PROT_READ | PROT_WRITE, ring)) {
		hold_back(peer, ring);
		guard_create(peer);
	} else {
		err = -errno;
		vb_fd_close(&fd);
	}
	vb_unlock(&peer->channel.tx_lock);
	return err ?: fd;
}

void peer_greeted(struct peer *peer, int socket)
{
	vb_lock(&peer->channel.tx_lock);
	peer->socket = socket;
	peer->channel.full_since = 0;
	/* As if a reader had made room, which the next poll reports. */
	vb_store(&peer->out.ring->consumed, 0);
	ring_refresh(&peer->out);
	vb_unlock(&peer->channel.tx_lock);
}

void peer_allow_more_time(struct peer *peer)
{
	vb_lock(&peer->channel.tx_lock);
	if (peer->socket < 0)
		peer->channel.full_since =
			vb_min(vb_now() + MEETING_TIME, peer->created + LONGEST_MEETING);
	vb_unlock(&peer->channel.tx_lock);
}

/* What was sent through the last socket may not have been read. */
void peer_wake_through(struct peer *peer, int socket)
{
	vb_lock(&peer->channel.tx_lock);
	if (peer->socket >= 0) {
		peer->socket = socket;
		peer_wake(peer);
	}
	vb_unlock(&peer->channel.tx_lock);
}

/* A doorbell wakes sooner than the socket does, which is not worth a descriptor when those are few.
 */
static int keep_doorbell(int doorbell)
{
	doorbell = vb_fd_keep(fcntl(doorbell, F_DUPFD_CLOEXEC, 0));
	if (doorbell >= (int)(vb_fd_limit() / 2))
		vb_fd_close(&doorbell);
	return doorbell;
}

int peer_attach(struct peer *peer, pid_t pid, int ring_fd, int status_fd, int doorbell)
{
	struct ring *ring;

	if (peer->status_mapping)
		return -EPROTO;
	ring = vb_shared_map(ring_fd, sizeof(*ring), PROT_READ | PROT_WRITE, peer->in_mapping);
	if (!ring)
		return -errno;
	peer->in_mapping = ring;
	peer->status_mapping = vb_shared_map(status_fd, shm.status_bytes, PROT_READ, NULL);
	if (!peer->status_mapping)
		return -errno;
	doorbell = keep_doorbell(doorbell);
	vb_lock(&peer->channel.tx_lock);
	peer->doorbell = doorbell;
	peer->pid = pid;
	vb_unlock(&peer->channel.tx_lock);
	return 0;
}

static bool decide_fate(struct ring *ring, enum ring_fate fate)
{
	uint32_t offered = RING_OFFERED;

	return atomic_compare_exchange_strong(&ring->fate, &offered, fate);
}

bool peer_ring_is_withdrawn(int ring_fd)
{
	uint32_t fate = RING_OFFERED;

	return pread(ring_fd, &fate, sizeof(fate), offsetof(struct ring, fate)) > 0 &&
	       fate == RING_WITHDRAWN;
}

static void start_reading(struct peer *peer, const struct status_page *status, struct ring *ring)
{
	vb_lock(&peer->channel.tx_lock);
	peer->status = status;
	vb_store(&peer->in.consumed, 0);
	peer->costs = (struct loan_costs){ 0 };
	vb_store(&peer->in.last_piggyback, 0);
	/* The position, before pollers find the ring. */
	vb_store_release(&peer->in.ring, ring);
	vb_unlock(&peer->channel.tx_lock);
}

int peer_start_reading(struct peer *peer)
{
	if (peer->status || !peer->status_mapping)
		return 0;
	if (!decide_fate(peer->in_mapping, RING_TAKEN))
		return -EPIPE;
	start_reading(peer, peer->status_mapping, peer->in_mapping);
	return 0;
}

bool peer_is_settled(struct peer *peer)
{
	return peer->status && vb_load(&peer->out.ring->fate) == RING_TAKEN;
}

bool peer_is_needed(struct peer *peer)
{
	bool needed;

	vb_lock(&peer->channel.tx_lock);
	needed = peer->out.produced || vb_load(&peer->stalled);
	vb_unlock(&peer->channel.tx_lock);
	return needed;
}

/* Our own channel is a ring that we both write and read. */
static struct peer *create_loopback(void)
{
	struct peer *peer = peer_create(vb_fabric_member());

	if (!peer)
		return NULL;
	peer_greeted(peer, -1);
	vb_lock(&peer->channel.tx_lock);
	peer->doorbell = reactor_doorbell();
	peer->pid = 0;
	vb_unlock(&peer->channel.tx_lock);
	start_reading(peer, shm.status, peer->out.ring);
	return peer;
}

static void release_resources(struct peer *peer, bool forked)
{
	if (peer->status != shm.status)
		vb_fd_close(&peer->doorbell);
	if (peer->status_mapping && !forked)
		munmap((void *)peer->status_mapping, shm.status_bytes);
	if (!forked) {
		guard_destroy(peer);
		munmap(peer->out.ring, sizeof(struct ring));
	}
	peer->status = peer->status_mapping = NULL;
	peer->out.ring = NULL;
	peer->doorbell = peer->socket = -1;
	peer->in_use = false;
}

void peer_retire(struct peer *peer)
{
	for (uint32_t block = 0; block < VB_BLOCKS; block++)
		if (vb_load(&owner_of_block[block]) == peer)
			vb_store(&owner_of_block[block], NULL);

	vb_lock(&peer->channel.tx_lock);
	/* The cleared blocks, before the generation: see shm_route(). */
	atomic_fetch_add(&peer->channel.generation, 1);
	vb_store(&peer->stalled, false);
	vb_store(&peer->lending, false);
	decide_fate(peer->out.ring, RING_WITHDRAWN);
	budget_release_ring(peer);
	release_resources(peer, false);
	vb_unlock(&peer->channel.tx_lock);

	/* Zeros take the ring's place. Not through libc, where a sanitizer would see a race. */
	if (peer->in_mapping)
		syscall(SYS_mmap, peer->in_mapping, sizeof(struct ring), PROT_READ,
			MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	budget_set_peers(--peers_in_use);
}

bool shm_why_apart(uint32_t block, struct vb_reason *why)
{
	if (!fabric_is_split(block))
		return shortage_recall(vb_claim_owner(VB_CLAIM_BLOCK, block), why);
	vb_reason_set(
		why,
		"the fabric %s was removed while in use, and with it the way to the process with QPs from %#x on; start its programs anew",
		vb_fabric_dir_path(), block << VB_BLOCK_BITS);
	return true;
}

/* Returns the error for the caller. A datagram has no error completion, so it is also said here. */
static int explain_failure(uint32_t block, uint32_t member, int err)
{
	static _Atomic uint64_t last; /* requests ask again and again */
	struct vb_reason why;
	uint64_t failure;

	if (err != -ECONNREFUSED && err != -ENOENT)
		shortage_blame(member, true, err);
	else if (fabric_is_split(block))
		err = -ESTALE;
	else
		return -EHOSTUNREACH;
	failure = (uint64_t)block << 32 | -err;
	if (atomic_exchange(&last, failure) != failure && shm_why_apart(block, &why))
		vb_report("%s", why.text);
	return err;
}

static VB_COLD int find_route(uint32_t block, struct vb_route *route)
{
	const uint32_t member = vb_claim_owner(VB_CLAIM_BLOCK, block);
	struct peer *peer;
	int cancel_state, err = 0;

	*route = (struct vb_route){ 0 };
	if (!vb_fds_intact())
		return -EBADF;
	if (!member)
		return explain_failure(block, 0, -ENOENT);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	shm_lock_peers();
	peer = peer_find(member);
	if (!peer)
		peer = member == vb_fabric_member() ? create_loopback()
						    : rendezvous_connect(member);
	if (peer) {
		*route = vb_route_of(&peer->channel);
		vb_store_release(&owner_of_block[block], peer);
	} else {
		err = -errno;
	}
	shm_unlock_peers();
	pthread_setcancelstate(cancel_state, NULL);
	return err ? explain_failure(block, member, err) : 0;
}

int shm_route(uint32_t block, struct vb_route *route)
{
	_Atomic(struct peer *) *owner = &owner_of_block[block % VB_BLOCKS];
	struct peer *peer = vb_load_acquire(owner);

	if (likely(peer)) {
		*route = vb_route_of(&peer->channel);
		/* If the entry still stands, the generation was not yet that of a later peer. */
		if (likely(vb_load(owner) == peer))
			return 0;
	}
	return find_route(block % VB_BLOCKS, route);
}

void shm_show_tapped(void)
{
	vb_store(&shm.status->tapped, true);
}

static int start(size_t published_bytes)
{
	owner_of_block = calloc(VB_BLOCKS, sizeof(*owner_of_block));
	if (!owner_of_block)
		return -ENOMEM;
	shm.status_bytes = sizeof(struct status_page) + published_bytes;
	shm.status_fd = vb_shared_create("verbatim-status", shm.status_bytes);
	if (shm.status_fd < 0)
		return shm.status_fd;
	shm.status = vb_shared_map(shm.status_fd, shm.status_bytes, PROT_READ | PROT_WRITE, NULL);
	return shm.status ? rendezvous_open() : -errno;
}

int shm_start(size_t published_bytes)
{
	const int err = start(published_bytes);

	if (err)
		vb_say("cannot join the fabric (%s): this process %s", strerror(-err),
		       shortage_cause(err));
	return err;
}

void shm_stop(bool forked)
{
	rendezvous_close();
	for (unsigned int i = vb_load(&shm.peer_count); i--;) {
		struct peer *peer = shm.peers[i];

		if (peer->in_use)
			release_resources(peer, forked);
		if (peer->in_mapping && !forked)
			munmap(peer->in_mapping, sizeof(struct ring));
		free(peer);
	}
	vb_store(&shm.peer_count, 0);
	vb_store(&shm.sleep_woken, 0);
	shm.guards_lock = (struct vb_lock){ 0 };
	peers_in_use = 0;
	budget_reset();
	if (shm.status && !forked)
		munmap(shm.status, shm.status_bytes);
	shm.status = NULL;
	vb_fd_close(&shm.status_fd);
	free(owner_of_block);
	owner_of_block = NULL;
}
