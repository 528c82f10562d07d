/* SPDX-License-Identifier: BSD-2-Clause */
/* A requester's share of another host's window. All of this needs the QP's lock. */
#ifndef VB_DEVICE_TRANSPORT_HOST_WINDOW_H
#define VB_DEVICE_TRANSPORT_HOST_WINDOW_H

#include "link/channel.h"

struct vb_qp;

/* All sizes are of the receiver's buffer, where a short packet takes more than its bytes. */
struct window_share {
	struct vb_channel *channel;    /* NULL if it has no share, and then the rest is zero */
	uint32_t credit, spent;	       /* in this run of the requester */
	uint32_t psns;		       /* that were in flight when held was last set */
	bool refused, was_in_line;     /* in this run; as it began */
	bool timed_out;		       /* since its last answer */
	uint64_t unanswered[VB_LANES]; /* when a packet went that has met with silence; or 0 */

	/* Under the window's lock. */
	enum vb_lane_kind lane;
	struct vb_list waiting, holding;
	uint32_t wanted, granted, held;
	bool must_probe; /* with what is granted */
	uint64_t sent_at, answered_at, alarm;
};

/*
 * Takes room for a packet that carries or asks for @bytes. If there is none, the QP waits in line,
 * and its work is scheduled when its turn has come.
 */
bool host_window_take(struct vb_qp *qp, uint32_t bytes);
/* Whether the next packet may have to wait. Then this one must ask for an ACK. */
bool host_window_is_spent(const struct vb_qp *qp);

/* Around each run of a requester that has a share. One that @goes_on keeps its credit. */
void host_window_begin_run(struct vb_qp *qp);
/* Returns whether it waits in line with nothing in flight. */
bool host_window_end_run(struct vb_qp *qp, bool goes_on);

/* What became of its packets. Call these once its PSNs have moved. */
void host_window_answered(struct vb_qp *qp);
void host_window_lost(struct vb_qp *qp);
void host_window_unanswered(struct vb_qp *qp);
void host_window_leave(struct vb_qp *qp);

/* Whether a probe is worth sending. While the host answers nobody, one QP's serves for all. */
bool host_window_wants_probe(struct vb_qp *qp);
/* Whether other QPs have lately timed out, and then been answered. */
bool host_window_is_congested(struct vb_qp *qp);
/* How long the host has lately taken to answer any of its QPs; or 0. */
uint64_t host_window_round_trip(const struct vb_qp *qp);
/* How long an RNR retry should wait, up to @longest, lest those of all QPs keep a core busy. */
uint64_t host_window_pace_rnr(struct vb_qp *qp, uint64_t longest);

#endif
