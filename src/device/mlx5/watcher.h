/* SPDX-License-Identifier: BSD-2-Clause */
/* Looking at doorbell records, for programs that ring them and make no call. */
#ifndef VB_DEVICE_MLX5_WATCHER_H
#define VB_DEVICE_MLX5_WATCHER_H

#include "util/list.h"

struct watch {
	/* Runs on the service thread. Returns whether the program had rung. */
	bool (*look)(struct watch *self);
	struct vb_list link;
};

/* Hold no lock. After watch_stop() no look is under way; it is safe on a zeroed watch. */
void watch_start(struct watch *watch, bool (*look)(struct watch *));
void watch_stop(struct watch *watch);

/* A program has been shown something that it may soon answer. May be called under any lock. */
void watcher_stir(void);
/* Whether that has happened since the last look. */
bool watcher_is_stirred(void);

#endif
