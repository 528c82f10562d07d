/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Cross-memory attach (CMA), which users know as the direct path: a requester that writes its
 * peer's memory by itself, after checking the table which that peer publishes. Between
 * vb_cma_enter() and vb_cma_leave() it is a visitor. Both, and the copy, need the channel's
 * tx_lock.
 */
#ifndef VB_LINK_CMA_H
#define VB_LINK_CMA_H

#include <sys/uio.h>

#include "link/channel.h"

/* Our own table, zeroed at the start. */
void *vb_published(void);

/* Whether a visit is possible, and faster than asking the peer. A hint, which needs the tx_lock. */
bool vb_cma_worthwhile(struct vb_channel *channel);

/* Returns the peer's table. */
const void *vb_cma_enter(struct vb_channel *channel);
void vb_cma_leave(struct vb_channel *channel);

/* Whether the kernel would store the final word of such a WRITE whole and once. */
bool vb_cma_lands_whole(uint64_t address, size_t length);

enum {
	VB_CMA_SPARE_PIECES = 2
};

/*
 * The caller's @pieces begin at @local[1]. That array is ours to change, and has room for
 * VB_CMA_SPARE_PIECES beyond their number. False if the final word was not copied.
 */
bool vb_cma_write(struct vb_channel *channel, struct iovec *local, int pieces, uint64_t address,
		  size_t length);

/* Whether another process has ever written our memory on this path. A hint, for --check. */
bool vb_cma_was_written(void);

/*
 * Call after withdrawing something from our table. On return no visitor acts on it any more. It may
 * be called under malloc's lock.
 */
void vb_cma_revoke(void);

#endif
