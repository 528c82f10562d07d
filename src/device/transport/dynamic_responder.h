/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Guests: responders that no program made. A DCT has one for each initiator that is connected, and
 * an XRC target has one in each process whose SRQs it feeds. Each is a QP with no number or queue
 * of its own, so that the ordinary responder serves it.
 */
#ifndef VB_DEVICE_TRANSPORT_DYNAMIC_RESPONDER_H
#define VB_DEVICE_TRANSPORT_DYNAMIC_RESPONDER_H

#include "device/transport/transport.h"
#include "util/clock.h"
#include "util/hash_table.h"

/* How often a guest that has had packets is looked after. */
#define GUEST_TICK (100 * VB_MSEC)

enum guest_fate {
	GUEST_WATCHED,
	GUEST_RESTS, /* it holds nothing, and needs no look until its next packet */
	GUEST_ENDS
};

/* The start of an allocation of its kind's. */
struct guest {
	struct vb_hash_entry entry;
	struct vb_list link;	/* among the watched, the resting or the ended */
	struct vb_list sibling; /* among its DCT's */
	struct vb_qp *qp;
	struct vb_route from;
	bool resting;
	unsigned int idle; /* in ticks, which do not pass while this process is stopped */
	/* At each tick, and now and then while it rests. Under both locks. */
	enum guest_fate (*review)(struct guest *guest);
};

/* The table's lock is for all that follows, up to guests_review(). */
void guests_lock(void);
void guests_unlock(void);

/* The one with @key, of those that came by @channel unless that is NULL. Or NULL. */
struct guest *guest_find(uint64_t key, const struct vb_channel *channel);
/* A zeroed guest of @size bytes with a QP in RESET, or NULL. */
struct guest *guest_create(uint64_t key, size_t size, enum vb_qp_type type, uint32_t qpn);
/* For one that is about to get packets. Locks its QP, and unlocks the table. */
struct vb_qp *guest_enter(struct guest *guest);
/* Needs its QP's lock. It gives back its receive, sends nothing more, and is soon freed. */
void guest_end(struct guest *guest);

/* Looks after those that are not resting, ahead of the tick. These need no lock held. */
void guests_review(void);
void guests_forget_srq(const struct vb_srq *srq);
void guests_start(void);
void guests_stop(void);

/* Needs the QP's lock. Drops the message in progress and what was still to be answered. */
void guest_abandon(struct vb_qp *qp);

#endif
