/* SPDX-License-Identifier: BSD-2-Clause */
/* What the library knows of the process that it has entered. */
#ifndef VB_UTIL_PROCESS_H
#define VB_UTIL_PROCESS_H

#include <signal.h>
#include <stdbool.h>

/* The sigaction() that the preloaded library hides. Only that library defines this. */
int vb_hidden_sigaction(int number, const struct sigaction *action, struct sigaction *old);

/* Whether the preloaded library is there, to tell of the program's calls. */
bool process_is_preloaded(void);

/* Whether this is a child of vfork(), whose memory is its parent's, or of a bare clone(). */
bool process_is_vforked(void);

/* Says that the memory is this process's own. */
void process_note_owner(void);

#endif
