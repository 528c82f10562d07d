// SPDX-License-Identifier: BSD-2-Clause
/* What the library knows of the process that it has entered. */
#include "util/process.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#pragma weak vb_precedes_libc

static _Atomic pid_t owner;
static bool preloaded;
static char name[VB_PROCESS_NAME_BYTES];

bool process_is_preloaded(void)
{
	return preloaded;
}

const char *process_name(void)
{
	return name;
}

bool process_is_vforked(void)
{
	return owner && owner != getpid();
}

void process_note_owner(void)
{
	owner = getpid();
}

static __attribute__((constructor)) void enter(void)
{
	preloaded = vb_precedes_libc && vb_precedes_libc();
	snprintf(name, sizeof(name), "%s", program_invocation_short_name ?: "");
	process_note_owner();
	/* Not through util/fork.h, which must not be installed this early. */
	pthread_atfork(NULL, NULL, process_note_owner);
}
