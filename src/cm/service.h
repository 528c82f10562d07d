/* SPDX-License-Identifier: BSD-2-Clause */
/* The manager's lock, and the work that the service thread does for it. */
#ifndef VB_CM_SERVICE_H
#define VB_CM_SERVICE_H

#include "util/compiler.h"

/* A thread cannot be cancelled while it holds the lock. Returns what cm_unlock() needs. */
int cm_lock(void);
void cm_unlock(const int *cancel_state);

/* Holds the lock to the end of the enclosing block. */
#define CM_LOCKED() \
	const int cm_cancel_state __attribute__((cleanup(cm_unlock), unused)) = cm_lock()

/* Handles the messages that have arrived. Under the lock. */
void cm_catch_up(void);

#endif
