/* SPDX-License-Identifier: BSD-2-Clause */
/* The link between the members of one fabric: rings in shared memory. See link/link.h. */
#ifndef VB_LINK_SHM_SHM_H
#define VB_LINK_SHM_SHM_H

#include "link/channel.h"

int shm_start(size_t published_bytes);
/* Safe after a start that failed, or none. In a forked child, shared memory is already gone. */
void shm_stop(bool forked);

void shm_lock_peers(void);
void shm_unlock_peers(void);

int shm_route(uint32_t block, struct vb_route *route);

/* Whether the process that has @block lives, but could not be met; and then why not. */
bool shm_why_apart(uint32_t block, struct vb_reason *why);

/* vb_channel_reserve() and _commit() for a whole message of RC, to a member and past the taps. */
void *shm_reserve_message(struct vb_channel *channel, enum vb_op op, uint32_t length);
void shm_commit_message(struct vb_channel *channel, const struct vb_header *header);
/* vb_route_close() for a channel that has a member. */
void shm_close(struct vb_channel *channel);
/*
 * Sends a plain ACK of RC as a piggybacked ACK (see ring.h), which wakes the peer only if it is
 * @awaited. If that fails, send it as a packet.
 */
bool shm_acknowledge(struct vb_channel *channel, uint64_t ends, uint32_t psn, bool awaited);

bool shm_poll(void);
bool shm_pending(void);
void shm_drain(void);
void shm_nudge(uint64_t now);

bool shm_want_wakeups(bool wanted);
void shm_set_spinning(bool spinning);
void shm_show_tapped(void);
void shm_wake_self(void);

#endif
