// SPDX-License-Identifier: BSD-2-Clause
/* What /proc says of this process's threads. */
#include "util/threads_status.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/clock.h"
#include "util/lock.h"
#include "util/sigset.h"
#include "util/syscall_hook.h"

/* The C library blocks all signals while it starts a thread. */
#define LONGEST_MOMENT (50 * VB_MSEC)

/* Returns where the value of the line with @label is, in @text; or NULL. */
static const char *find_in_status(int directory, const char *path, const char *label, char *text,
				  size_t size)
{
	const long fd = unhooked(SYS_openat, directory, (uintptr_t)path, O_RDONLY | O_CLOEXEC);
	const char *line;
	ssize_t length;

	if (fd < 0)
		return NULL;
	length = unhooked(SYS_read, fd, (uintptr_t)text, size - 1);
	unhooked(SYS_close, fd);
	text[length > 0 ? length : 0] = '\0';
	line = strstr(text, label);
	return line ? line + strlen(label) : NULL;
}

bool thread_is_traced(void)
{
	char text[256];
	const char *tracer = find_in_status(AT_FDCWD, "/proc/thread-self/status", "\nTracerPid:\t",
					    text, sizeof(text));

	return !tracer || *tracer != '0';
}

/* A thread that has ended blocks nothing. */
static bool thread_blocks(int tasks, const char *id, int signal)
{
	char path[NAME_MAX + sizeof("/status")], text[8192];
	const char *mask;

	snprintf(path, sizeof(path), "%s/status", id);
	mask = find_in_status(tasks, path, "\nSigBlk:\t", text, sizeof(text));
	return mask ? strtoull(mask, NULL, 16) & SIGNAL_BIT(signal)
		    : !faccessat(tasks, id, F_OK, 0);
}

bool some_thread_blocks(int signal)
{
	const uint64_t deadline = vb_now() + LONGEST_MOMENT;
	DIR *tasks = opendir("/proc/self/task");
	bool blocks = !tasks;

	for (const struct dirent *task; !blocks && (task = readdir(tasks));) {
		unsigned int steps = 0;

		while (task->d_name[0] != '.' &&
		       (blocks = thread_blocks(dirfd(tasks), task->d_name, signal)) &&
		       vb_now() < deadline)
			vb_back_off(&steps);
	}
	if (tasks)
		closedir(tasks);
	return blocks;
}
