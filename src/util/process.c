// SPDX-License-Identifier: BSD-2-Clause
/* What the library knows of the process that it has entered. */
#include "util/process.h"

#include <pthread.h>
#include <unistd.h>

#pragma weak vb_hidden_sigaction

static _Atomic pid_t owner;

bool process_is_preloaded(void)
{
	return vb_hidden_sigaction;
}

bool process_is_vforked(void)
{
	return owner && owner != getpid();
}

void process_note_owner(void)
{
	owner = getpid();
}

static __attribute__((constructor)) void follow_forks(void)
{
	process_note_owner();
	pthread_atfork(NULL, NULL, process_note_owner);
}
