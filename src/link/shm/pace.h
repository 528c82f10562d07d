/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * When a poll had better not look. Each look at a line that the peer is about to write makes it
 * wait to get that line back. All of this is a hint, under no lock, and expires by itself.
 */
#ifndef VB_LINK_SHM_PACE_H
#define VB_LINK_SHM_PACE_H

#include "util/barrier.h"
#include "util/clock.h"
#include "util/compiler.h"

enum {
	REPLY_TICKS = 4096,  /* about what a card takes to acknowledge */
	STREAM_TICKS = 2048, /* for the writer to get ahead */
	STREAM_AFTER = 4,    /* packets */
};

struct pace {
	_Atomic bool our_turn;			/* the peer has sent a message since our last */
	_Atomic uint32_t unanswered;		/* packets since we last heard anything */
	_Atomic uint64_t reply_due, stream_due; /* in vb_ticks(); or 0 */
};

static inline void pace_note_sent(struct pace *pace)
{
	vb_bump(&pace->unanswered, 1);
	vb_store(&pace->stream_due, 0);
	if (vb_load(&pace->our_turn)) {
		vb_store(&pace->our_turn, false);
		vb_store(&pace->reply_due, vb_ticks() + REPLY_TICKS);
	}
}

static inline void pace_note_heard(struct pace *pace, bool message, bool caught_up)
{
	vb_store(&pace->reply_due, 0);
	vb_store(&pace->unanswered, 0);
	if (caught_up)
		vb_store(&pace->stream_due, vb_ticks() + STREAM_TICKS);
	if (message)
		vb_store(&pace->our_turn, true);
}

static inline bool pace_is_stream(struct pace *pace)
{
	return vb_load(&pace->unanswered) >= STREAM_AFTER;
}

static VB_INLINE bool pace_is_ahead(_Atomic uint64_t *time)
{
	const uint64_t due = vb_load(time);

	if (!due)
		return false;
	/* Another core's clock may differ, so a time that is too far ahead has passed too. */
	if (due - vb_ticks() <= REPLY_TICKS)
		return true;
	vb_store(time, 0);
	return false;
}

/* For a moment after we have caught up with a stream. */
static inline bool pace_spares_slots(struct pace *pace)
{
	return pace_is_ahead(&pace->stream_due);
}

/* While the two sides take turns, because the reply will bring the piggybacked ACK along. */
static inline bool pace_spares_piggyback(struct pace *pace)
{
	return pace_is_ahead(&pace->reply_due);
}

#endif
