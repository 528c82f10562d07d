/* SPDX-License-Identifier: BSD-2-Clause */
/* What the QPs of one host's channel share. The device does the work: see
 * device/transport/host_window.c. */
#ifndef VB_LINK_HOST_WINDOW_H
#define VB_LINK_HOST_WINDOW_H

#include "util/list.h"
#include "util/lock.h"

enum vb_lane_kind {
	VB_LANE_MAIN,
	VB_LANE_SILENT, /* probes, and retries after a timeout */
	VB_LANE_RNR,	/* retries after an RNR NAK */
	VB_LANES
};

struct vb_lane {
	struct vb_list waiting; /* in the order of their turns */
	struct vb_list holding; /* in the order in which they last sent */
	uint32_t limit, used;
	_Atomic uint64_t round_trip; /* the recent peak */
	uint64_t newest_answered;    /* when that packet was sent */
	uint64_t learnt_at, shrunk_at, silent_at;
};

struct vb_host_window {
	struct vb_lock lock;
	struct vb_lane lanes[VB_LANES];
	uint64_t answered_at, probed_at, congested_at, next_rnr_retry;
};

static inline void vb_host_window_init(struct vb_host_window *window)
{
	for (int kind = 0; kind < VB_LANES; kind++) {
		vb_list_init(&window->lanes[kind].waiting);
		vb_list_init(&window->lanes[kind].holding);
	}
}

#endif
