// SPDX-License-Identifier: BSD-2-Clause
/* Writing to the program's stderr. Plain system calls keep cancellation and sanitizers out. */
#include "util/stderr.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <termios.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/compiler.h"
#include "util/process.h"
#include "util/quiet_write.h"

/* The file that the process began with, or last put there on purpose. */
static struct {
	_Atomic uint64_t device, inode;
	_Atomic bool noted, vacated;
} chosen;

static _Atomic bool stalled;

static void note_file(void)
{
	const int saved_errno = errno;
	struct stat status = { 0 };

	chosen.vacated = fstat(STDERR_FILENO, &status);
	chosen.device = status.st_dev;
	chosen.inode = status.st_ino;
	chosen.noted = true;
	errno = saved_errno;
}

/* dup2() and exec both leave this flag clear, and most programs open their files with it. */
static bool closes_on_exec(void)
{
	return fcntl(STDERR_FILENO, F_GETFD) == FD_CLOEXEC;
}

static __attribute__((constructor)) void note_first_file(void)
{
	const int saved_errno = errno;

	if (!chosen.noted) {
		note_file();
		chosen.vacated |= closes_on_exec();
	}
	errno = saved_errno;
}

void vb_stderr_vacated(void)
{
	if (!process_is_vforked())
		chosen.vacated = chosen.noted = true;
}

void vb_stderr_redirected(void)
{
	if (!process_is_vforked())
		note_file();
}

/* Once descriptor 2 is closed, the next file that the program opens gets that number. */
static bool is_stderr(struct stat *status)
{
	note_first_file();
	if (fstat(STDERR_FILENO, status))
		return false;
	if (S_ISCHR(status->st_mode) && tcgetsid(STDERR_FILENO) == getsid(0))
		return true;
	if (chosen.vacated)
		return false;
	if (status->st_dev == chosen.device && status->st_ino == chosen.inode)
		return true;
	/* It has been replaced without a close that we saw, and so by a bare dup3(). */
	return process_is_preloaded() && !closes_on_exec();
}

static bool await_room(uint64_t deadline)
{
	struct pollfd out = { .fd = STDERR_FILENO, .events = POLLOUT };
	long ready;

	do {
		const uint64_t left = deadline - vb_min(deadline, vb_now());
		struct timespec timeout = { (time_t)(left / VB_SEC), (long)(left % VB_SEC) };

		ready = syscall(SYS_ppoll, &out, 1, &timeout, NULL, 0);
	} while (ready < 0 && errno == EINTR);
	return ready;
}

/* O_NONBLOCK belongs to the open file, which others share. So this takes one of its own. */
static long write_reopened(const char *text, size_t length)
{
	const long fd = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/fd/2",
				O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	const long written = syscall(SYS_write, fd < 0 ? STDERR_FILENO : fd, text, length);

	if (fd >= 0)
		syscall(SYS_close, fd);
	return written;
}

/* Another writer may have taken the room that we saw. */
static long write_at_once(const struct stat *status, const char *text, size_t length)
{
	const struct iovec all = { (void *)text, length };

	if (S_ISSOCK(status->st_mode))
		return syscall(SYS_sendto, STDERR_FILENO, text, length, MSG_DONTWAIT, NULL, 0);
	if (S_ISFIFO(status->st_mode)) {
		const long written =
			syscall(SYS_pwritev2, STDERR_FILENO, &all, 1, -1L, -1L, RWF_NOWAIT);

		/* Linux has that flag only for pipes without a name, and only since 6.4. */
		if (written >= 0 || errno != EOPNOTSUPP)
			return written;
	}
	if (S_ISFIFO(status->st_mode) || isatty(STDERR_FILENO))
		return write_reopened(text, length);
	return syscall(SYS_write, STDERR_FILENO, text, length);
}

static bool write_all(const char *text, size_t length, uint64_t deadline)
{
	struct stat status;

	while (length && is_stderr(&status)) {
		struct quiet_write quiet;
		long written;

		/* Descriptor 2 may be another file after a wait. */
		if (!await_room(0)) {
			if (vb_now() >= deadline || !await_room(deadline))
				return false;
			continue;
		}
		quiet_write_begin(&quiet);
		written = write_at_once(&status, text, length);
		quiet_write_end(&quiet, written);
		if (written > 0) {
			text += written;
			length -= written;
		} else if (!written || (errno != EAGAIN && errno != EINTR)) {
			break;
		} else if (vb_now() >= deadline) {
			return false;
		}
	}
	return true;
}

bool stderr_write(const char *line, size_t length, uint64_t patience)
{
	const bool written = write_all(line, length, stalled ? 0 : vb_now() + patience);

	stalled = !written;
	return written;
}
