// SPDX-License-Identifier: BSD-2-Clause
/* Linux has no bindat() or connectat(). */
#include "util/socket_at.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

/* glibc's other name for clone(), which ThreadSanitizer does not take for a fork. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __clone(int (*function)(void *), void *stack, int flags, void *argument, ...);

enum {
	STACK_BYTES = 64 << 10
};

struct call {
	long number;
	int socket, dir;
	struct sockaddr_un address;
	int result;
};

static int make_call(const struct call *call)
{
	return syscall(call->number, call->socket, &call->address, sizeof(call->address)) ? -errno
											  : 0;
}

static int enter_and_call(void *argument)
{
	struct call *call = argument;

	call->result = syscall(SYS_fchdir, call->dir) ? -errno : make_call(call);
	return 0;
}

/*
 * In a brief thread with a working directory of its own. It borrows our errno while we
 * are suspended, as after vfork(). A pthread would need unshare(), which containers forbid.
 */
static int call_from_inside(struct call *call)
{
	const int flags = CLONE_VM | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_VFORK;
	const uint64_t all = UINT64_MAX;
	char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	uint64_t mask;

	if (stack == MAP_FAILED)
		return -errno;
	/* Not through libc, which leaves its own signals open. */
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof(mask));
	if (__clone(enter_and_call, stack + STACK_BYTES, flags, call) < 0)
		call->result = -errno;
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
	munmap(stack, STACK_BYTES);
	return call->result;
}

static int call_at(long number, int socket, int dir, const char *name)
{
	struct call call = { number, socket, dir, { .sun_family = AF_UNIX } };
	char *path = call.address.sun_path;
	const size_t room = sizeof(call.address.sun_path);
	const int length = snprintf(path, room, "/proc/thread-self/fd/%d/", dir);

	if (access(path, F_OK)) {
		snprintf(path, room, "%s", name);
		return call_from_inside(&call);
	}
	snprintf(path + length, room - length, "%s", name);
	return make_call(&call);
}

int vb_bind_at(int socket, int dir, const char *name)
{
	return call_at(SYS_bind, socket, dir, name);
}

int vb_connect_at(int socket, int dir, const char *name)
{
	return call_at(SYS_connect, socket, dir, name);
}
