/* SPDX-License-Identifier: BSD-2-Clause */
/* The links together, as the device sees them. */
#ifndef VB_LINK_LINK_H
#define VB_LINK_LINK_H

#include "link/channel.h"

/* Joins the fabric. @published_bytes is the size of the table that peers can read. */
int vb_link_start(const struct vb_link_client *client, size_t published_bytes);
/* Nothing else may be using the link. */
void vb_link_stop(void);

/* Around fork(). The child drops what it inherited, and may then start anew. */
void vb_link_before_fork(void);
void vb_link_after_fork(bool in_child);

/* From now on every packet passes the taps of vb_link_client, and peers take no short cut. */
void vb_link_tap(void);

/* vb_fabric_claim_block(), with other hosts' packets for the block steered to this member. */
int vb_link_claim_block(void);
/* The route to the member that has this QP or SRQ number. Returns 0 or negative errno. */
int vb_link_route(uint32_t number, struct vb_route *route);

/* Delivers one batch from each channel that has any. Returns whether there was work. */
bool vb_link_poll(void);
/* Whether the next poll would find work. */
bool vb_link_pending(void);
/* Returns when all that had arrived at the call is delivered. */
void vb_link_drain(void);
/* For a thread that finds no work: wakes the peers that have let ours lie. */
void vb_link_nudge(uint64_t now);

/*
 * Whether peers wake the service thread for each burst. After turning it on, poll once more:
 * this ends with a full fence. Returns whether they did before.
 */
bool vb_link_want_wakeups(bool wanted);
/* Tells peers that the service thread answers at once. */
void vb_link_set_spinning(bool spinning);
/* The service thread's sleep. @timeout and the result are as for reactor_wait(). */
bool vb_link_sleep(uint64_t timeout);
void vb_link_wake(void);
/* The same, but only if it wants wakeups and has not yet had this one. */
void vb_link_wake_if_wanted(void);

#endif
