/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The pages of UARs. A closed one is read-only, so that a store to it traps, and the thread that
 * rings does the device's work by itself. An open one is plain memory, for the doorbell poller.
 */
#ifndef VB_DEVICE_MLX5_UAR_TRAP_H
#define VB_DEVICE_MLX5_UAR_TRAP_H

#include "device/mlx5/rings.h"

/* These need the doorbell poller's lock. A new page is open. */
int uar_page_alloc(struct vb_mlx5_uar *uar, void **page);
void uar_page_free(void *page);
/* False if this process cannot have traps. */
bool uar_page_close(void *page);
void uar_page_open(void *page);

/* Whether this process has turned out to need the poller. May be called under any lock. */
bool uar_traps_are_off(void);

#endif
