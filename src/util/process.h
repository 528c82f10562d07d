/* SPDX-License-Identifier: BSD-2-Clause */
/* What the library knows of the process that it has entered. */
#ifndef VB_UTIL_PROCESS_H
#define VB_UTIL_PROCESS_H

#include <signal.h>
#include <stdbool.h>

enum {
	VB_PROCESS_NAME_BYTES = 64
};

/* These two are in util/preload. The second is the sigaction() that it hides. */
bool vb_precedes_libc(void);
int vb_hidden_sigaction(int number, const struct sigaction *action, struct sigaction *old);

/* Whether that library tells of the program's calls. After dlopen() it comes too late for that. */
bool process_is_preloaded(void);

/* The name that it began with. A daemon writes its title over the one in argv. */
const char *process_name(void);

/* Whether this is a child of vfork(), whose memory is its parent's, or of a bare clone(). */
bool process_is_vforked(void);

/* Says that the memory is this process's own. */
void process_note_owner(void);

#endif
