/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A member that lacks what a new peer takes tries again and again. If the shortage lasts, it shows
 * that by a claim, which needs no descriptor, so that those who wait for it can give up.
 */
#ifndef VB_LINK_SHM_SHORTAGE_H
#define VB_LINK_SHM_SHORTAGE_H

#include "util/explain.h"

/* The negative errno of a step that failed; or 0 when the shortage is over. One thread at a time.
 */
void shortage_note(int err);
/* Whether we have one that may yet be brief. */
bool shortage_is_young(void);
/* After the link has stopped, or in a forked child. */
void shortage_forget(void);

/* The negative errno of @member's lasting shortage, or 0. */
int shortage_of(uint32_t member);
/* The end of a sentence about a process that has met @err, with the mend. */
const char *shortage_cause(int err);
/* Keeps why we could not meet @member: it or, if @ours, this process had @err. 0 forgets. */
void shortage_blame(uint32_t member, bool ours, int err);
bool shortage_recall(uint32_t member, struct vb_reason *why);

#endif
