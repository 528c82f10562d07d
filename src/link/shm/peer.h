/* SPDX-License-Identifier: BSD-2-Clause */
/* Another member of the fabric, or this one, as the far end of a channel. */
#ifndef VB_LINK_SHM_PEER_H
#define VB_LINK_SHM_PEER_H

#include <sys/types.h>

#include "link/channel.h"
#include "link/shm/loan_choice.h"
#include "link/shm/pace.h"
#include "link/shm/ring.h"
#include "util/list.h"

/* Each member's status page is written by it alone, and mapped by all its peers. */
struct status_page {
	/* Odd while the service thread wants to be woken. Each such time has its own value. */
	VB_CACHE_ALIGNED _Atomic uint32_t sleep;
	_Atomic bool tapped; /* by faults or a capture, which must see every packet */
	VB_CACHE_ALIGNED _Atomic bool spinning;
	_Alignas(4096) uint8_t published[];
};

struct connection;

enum {
	LOANS_IN_FLIGHT = 4
};

struct peer {
	struct vb_channel channel;

	/* Under the channel's rx_lock. */
	struct ring_reader in;
	struct ring *in_mapping; /* never unmapped while the link runs: pollers peek with no lock */
	struct loan_costs costs;
	uint32_t bulk_end; /* in.consumed after the last batch of bulk data, and its vb_ticks() */
	uint64_t bulk_ended;

	struct pace pace;

	/* Under the channel's tx_lock. */
	VB_CACHE_ALIGNED _Atomic bool stalled;
	_Atomic bool lending;
	uint32_t stalled_at; /* out.consumed when the ring was found full */
	bool unflushed;
	const struct status_page *status; /* NULL until we read its ring */
	int doorbell;			  /* -1 until its hello has come, or to save a descriptor */
	int socket; /* stands in for the doorbell; -1 until we have greeted; a connection owns it */
	uint32_t sleep_woken;  /* the last value of status->sleep that we woke it from */
	uint32_t requests_end; /* out.produced after the last packet that it must act on */
	bool one_sided;	       /* that packet */
	struct {
		uint64_t since; /* 0 once it has been woken for this */
		uint32_t position;
	} lag;
	pid_t pid; /* 0 if it is in another PID namespace */
	bool cma_denied;
	bool guard_page; /* which of its two we use */
	uint32_t visits;
	struct {
		bool has_tried; /* to read its memory */
		uint64_t count;
		uint64_t bytes;			/* that could have been lent */
		uint32_t ends[LOANS_IN_FLIGHT]; /* out.produced after each of the latest */
	} loans;
	uint32_t charged, produced_at_sweep; /* see budget.c */
	struct ring_writer out;

	/* Under the peers' mutex. */
	bool in_use;
	uint64_t created;
	struct connection *connections[2];	  /* that it made, and that we made */
	const struct status_page *status_mapping; /* NULL until its hello has come */

	/* Under shm.guards_lock too, which is all that a revocation takes. */
	void *guard;
	uint64_t barred_visitor; /* the mark of the last visit whose guard page we closed */
};

struct shm_state {
	struct status_page *status;
	size_t status_bytes;
	int status_fd;
	struct vb_lock guards_lock;
	_Atomic uint32_t sleep_woken;	 /* as in struct peer, for our own service thread */
	_Atomic unsigned int peer_count; /* of entries below, in use or not */
	struct peer *peers[VB_MAX_CHANNELS];
};

extern struct shm_state shm;
extern const struct vb_channel_ops peer_channel_ops;

static inline struct peer *to_peer(struct vb_channel *channel)
{
	return container_of(channel, struct peer, channel);
}

/* Needs the tx_lock. */
static inline bool peer_allows_short_cuts(const struct peer *peer)
{
	return peer->channel.lossless && peer->status && !vb_load(&peer->status->tapped) &&
	       !vb_load(&channels_tapped);
}

/* The same for calls of process_vm_readv() and process_vm_writev(). */
static inline bool peer_allows_visits(const struct peer *peer)
{
	return peer_allows_short_cuts(peer) && peer->pid && !peer->cma_denied &&
	       peer->out.ring->guard && peer->in_mapping->guard;
}

/* peers.c. These need the peers' mutex (shm_lock_peers). */
struct peer *peer_find(uint32_t member);
/* Its ring is as if full until peer_greeted(). Returns NULL, with errno, if it fails. */
struct peer *peer_create(uint32_t member);
/* Puts a new ring in the place of the unused one. Returns it for a hello, or negative errno. */
int peer_renew_ring(struct peer *peer);
void peer_greeted(struct peer *peer, int socket);
void peer_wake_through(struct peer *peer, int socket);
/* Takes what the peer's hello brought. It adopts none of the descriptors. */
int peer_attach(struct peer *peer, pid_t pid, int ring_fd, int status_fd, int doorbell);
void peer_retire(struct peer *peer);

/* These are for the thread that attends to the sockets, and need no mutex. */
bool peer_ring_is_withdrawn(int ring_fd);
/* Does nothing unless its hello has come. Returns 0, or -EPIPE if it has given up. */
int peer_start_reading(struct peer *peer);
/* Keeps datagrams that wait for the meeting from being dropped, for a while. */
void peer_allow_more_time(struct peer *peer);
/* Whether each side reads the other's ring. */
bool peer_is_settled(struct peer *peer);
/* Whether anything was sent to it, or waits to be. */
bool peer_is_needed(struct peer *peer);

/* wake.c. Both need the tx_lock; the second a full fence after the store that the peer must see. */
void peer_wake(struct peer *peer);
void peer_wake_if_asleep(struct peer *peer);

/* send.c. Needs the tx_lock. Asks to be told of room. If it returns true, look once more. */
bool peer_stall(struct peer *peer);

/* loan.c. Takes the tx_lock by itself. Returns whether it has copied half of a loan. */
bool loan_help(struct peer *peer);
/* Needs the rx_lock. @began is in vb_ticks(). */
void loan_note_cost(struct peer *peer, bool lent, uint64_t began, uint32_t bytes);

/* receive.c. Delivers all that a departed peer left, and stops reading its ring. */
void peer_drain_last(struct peer *peer);

/* rendezvous.c */
int rendezvous_open(void);
void rendezvous_close(void);
/* Takes the rings that peers have handed over, ahead of the service thread. Hold no lock. */
void rendezvous_catch_up(void);
/* Needs the peers' mutex. The channel can be used at once. NULL, with errno, if it fails. */
struct peer *rendezvous_connect(uint32_t member);

/* cma.c. Needs the peers' mutex. */
void guard_create(struct peer *peer);
void guard_destroy(struct peer *peer);
/* For a visitor, under the tx_lock: where its first byte must go, and what to do if it cannot. */
uint64_t guard_to_pass(const struct peer *peer);
void guard_was_closed(struct peer *peer);
/* Returns when the peer's present visit can copy no more. Hold no tx_lock. */
void cma_outwait_visitor(struct peer *peer);

enum cma_direction {
	CMA_PULL,
	CMA_PUSH
};

/* cma_copy.c, for a visitor. Returns 0; -EAGAIN if its guard page was closed; or another error. */
int cma_copy(struct peer *peer, enum cma_direction direction, void *local, uint64_t remote,
	     size_t length);

#endif
