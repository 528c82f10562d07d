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

#include "link/fabric.h"
#include "link/reactor.h"
#include "link/shm/peer.h"
#include "link/shm/shm.h"
#include "util/descriptor.h"

/* What all of a process's rings together may use for bulk data. */
enum {
	DATA_BUDGET = 8 << 20
};

struct shm_state shm = { .board_fd = -1 };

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

/*
 * Rings that grew while peers were few shrink again. A busy one gets its turn with the next
 * peer.
 */
static void share_budget(void)
{
	const uint32_t limit = vb_min(RING_MAX_DATA, DATA_BUDGET / vb_max(peers_in_use, 1));

	vb_store(&shm.data_limit, limit);
	for (unsigned int i = vb_load(&shm.peer_count); limit < RING_MAX_DATA && i--;) {
		struct peer *peer = shm.peers[i];

		vb_lock(&peer->channel.tx_lock);
		if (peer->in_use)
			ring_trim(&peer->out, limit);
		vb_unlock(&peer->channel.tx_lock);
	}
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
		.bell = -1,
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

struct peer *peer_create(uint32_t member, int *ring_fd)
{
	struct peer *peer = unused_peer();
	struct ring *ring;

	if (!peer)
		return NULL;
	*ring_fd = vb_shared_create("verbatim-ring", sizeof(*ring));
	if (*ring_fd < 0) {
		errno = -*ring_fd;
		return NULL;
	}
	ring = vb_shared_map(*ring_fd, sizeof(*ring), PROT_READ | PROT_WRITE, NULL);
	if (!ring) {
		vb_fd_close(ring_fd);
		return NULL;
	}
	vb_lock(&peer->channel.tx_lock);
	ring_writer_init(&peer->out, ring);
	peer->channel.member = member;
	peer->channel.full_since = 0;
	peer->channel.lossless = true;
	peer->sleep_woken = peer->requests_end = peer->channel.queued = 0;
	peer->direct_denied = false;
	vb_unlock(&peer->channel.tx_lock);

	peer->in_use = true;
	guard_create(peer);
	peers_in_use++;
	share_budget();
	return peer;
}

static void start_reading(struct peer *peer, struct ring *ring)
{
	vb_store(&peer->in.consumed, 0);
	vb_store(&peer->in.last_receipt, 0);
	/* The position, before pollers find the ring. */
	vb_store_release(&peer->in.ring, ring);
}

int peer_attach(struct peer *peer, pid_t pid, int ring_fd, int board_fd, int bell)
{
	struct ring *ring =
		vb_shared_map(ring_fd, sizeof(*ring), PROT_READ | PROT_WRITE, peer->in_mapping);
	struct board *board;

	if (!ring)
		return -errno;
	peer->in_mapping = ring;
	board = vb_shared_map(board_fd, shm.board_bytes, PROT_READ, NULL);
	if (!board)
		return -errno;
	bell = vb_fd_keep(fcntl(bell, F_DUPFD_CLOEXEC, 0));
	if (bell < 0) {
		munmap(board, shm.board_bytes);
		return -EMFILE;
	}
	vb_lock(&peer->channel.tx_lock);
	peer->board = board;
	peer->bell = bell;
	peer->pid = pid;
	start_reading(peer, ring);
	vb_unlock(&peer->channel.tx_lock);
	return 0;
}

/* Our own channel is a ring that we both write and read. */
static struct peer *create_loopback(void)
{
	int ring_fd;
	struct peer *peer = peer_create(vb_fabric_member(), &ring_fd);

	if (!peer)
		return NULL;
	vb_fd_close(&ring_fd);
	vb_lock(&peer->channel.tx_lock);
	peer->board = shm.board;
	peer->bell = reactor_bell();
	peer->pid = 0;
	start_reading(peer, peer->out.ring);
	vb_unlock(&peer->channel.tx_lock);
	return peer;
}

static void release_resources(struct peer *peer, bool forked)
{
	if (peer->board != shm.board) {
		vb_fd_close(&peer->bell);
		if (peer->board && !forked)
			munmap((void *)peer->board, shm.board_bytes);
	}
	if (!forked) {
		guard_destroy(peer);
		munmap(peer->out.ring, sizeof(struct ring));
	}
	peer->board = NULL;
	peer->out.ring = NULL;
	peer->socket = -1;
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
	release_resources(peer, false);
	vb_unlock(&peer->channel.tx_lock);

	/* Zeros take the ring's place. Not through libc, where a sanitizer would see a race. */
	if (peer->in_mapping)
		syscall(SYS_mmap, peer->in_mapping, sizeof(struct ring), PROT_READ,
			MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	peers_in_use--;
	share_budget();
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
		return -EHOSTUNREACH;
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
		err = errno == ECONNREFUSED || errno == ENOENT ? -EHOSTUNREACH : -errno;
	}
	shm_unlock_peers();
	pthread_setcancelstate(cancel_state, NULL);
	return err;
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
	vb_store(&shm.board->tapped, true);
}

int shm_start(size_t published_bytes)
{
	owner_of_block = calloc(VB_BLOCKS, sizeof(*owner_of_block));
	if (!owner_of_block)
		return -ENOMEM;
	shm.board_bytes = sizeof(struct board) + published_bytes;
	shm.board_fd = vb_fd_keep(vb_shared_create("verbatim-board", shm.board_bytes));
	if (shm.board_fd < 0)
		return shm.board_fd;
	shm.board = vb_shared_map(shm.board_fd, shm.board_bytes, PROT_READ | PROT_WRITE, NULL);
	return shm.board ? rendezvous_open() : -errno;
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
	peers_in_use = 0;
	if (shm.board && !forked)
		munmap(shm.board, shm.board_bytes);
	shm.board = NULL;
	vb_fd_close(&shm.board_fd);
	free(owner_of_block);
	owner_of_block = NULL;
}
