/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Dynamic responders: those that no program made. A DCT has one for each initiator that is
 * connected, and an XRC target has one in each process whose SRQs it feeds. Each is a QP with no
 * number or queue of its own, so that the ordinary responder serves it.
 */
#ifndef VB_DEVICE_TRANSPORT_DYNAMIC_RESPONDER_H
#define VB_DEVICE_TRANSPORT_DYNAMIC_RESPONDER_H

#include "device/transport/transport.h"
#include "util/clock.h"
#include "util/hash_table.h"

/* How often a responder that has had packets is looked after. */
#define RESPONDER_TICK (100 * VB_MSEC)

enum responder_fate {
	RESPONDER_WATCHED,
	RESPONDER_RESTS, /* it holds nothing, and needs no look until its next packet */
	RESPONDER_ENDS
};

/* The start of an allocation of its kind's. */
struct dynamic_responder {
	struct vb_hash_entry entry;
	struct vb_list link;	/* among the watched, the resting or the ended */
	struct vb_list sibling; /* among its DCT's */
	struct vb_qp *qp;
	struct vb_route from;
	bool resting;
	unsigned int idle; /* in ticks, which do not pass while this process is stopped */
	/* At each tick, and now and then while it rests. Under both locks. */
	enum responder_fate (*review)(struct dynamic_responder *responder);
};

/* The table's lock is for all that follows, up to responders_review(). */
void responders_lock(void);
void responders_unlock(void);

/* The one with @key, of those that came by @channel unless that is NULL. Or NULL. */
struct dynamic_responder *responders_find(uint64_t key, const struct vb_channel *channel);
/* A zeroed responder of @size bytes with a QP in RESET, or NULL. */
struct dynamic_responder *responders_add(uint64_t key, size_t size, enum vb_qp_type type,
					 uint32_t qpn);
/* For one that is about to get packets. Locks its QP, and unlocks the table. */
struct vb_qp *responders_enter(struct dynamic_responder *responder);
/* Needs its QP's lock. It gives back its receive, sends nothing more, and is soon freed. */
void responders_end(struct dynamic_responder *responder);

/* Looks after those that are not resting, ahead of the tick. These need no lock held. */
void responders_review(void);
void responders_start(void);
void responders_stop(void);

/* Needs the QP's lock. Drops the message in progress and what was still to be answered. */
void responder_abandon(struct vb_qp *qp);

#endif
