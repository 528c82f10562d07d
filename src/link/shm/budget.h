/* SPDX-License-Identifier: BSD-2-Clause */
/* How a process shares memory out among the rings that it writes. */
#ifndef VB_LINK_SHM_BUDGET_H
#define VB_LINK_SHM_BUDGET_H

#include "link/shm/peer.h"

/* These need the peers' mutex, and no tx_lock. The first follows each change of their number. */
void budget_set_peers(unsigned int count);
/* For a process that has none left, or a forked child. */
void budget_reset(void);

/* These need the peer's tx_lock. */
void budget_init_ring(struct peer *peer, struct ring *ring);
void budget_release_ring(struct peer *peer);
/* Gives a ring that is tight for @length more room, if there is any; and always enough. */
VB_COLD void budget_grow(struct peer *peer, uint32_t length);

#endif
