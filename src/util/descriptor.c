// SPDX-License-Identifier: BSD-2-Clause
/* Descriptors and shared memory that the library holds. */
#include "util/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/barrier.h"
#include "util/explain.h"

/* Higher numbers would make the kernel grow the table, which stalls a threaded program. */
enum {
	FIRST_KEPT_FD = 40
};

static struct {
	_Atomic int fd;
	_Atomic uint64_t device, inode;
	_Atomic bool lost;
} sentinel = { .fd = -1 };

void vb_fd_set_sentinel(int fd)
{
	struct stat status = { 0 };

	if (fd >= 0 && fstat(fd, &status))
		fd = -1;
	vb_store(&sentinel.fd, -1);
	vb_store(&sentinel.device, status.st_dev);
	vb_store(&sentinel.inode, status.st_ino);
	vb_store(&sentinel.lost, false);
	vb_store_release(&sentinel.fd, fd);
}

bool vb_fds_intact(void)
{
	const int fd = vb_load_acquire(&sentinel.fd), saved_errno = errno;
	struct stat status;

	if (fd < 0 || (!vb_load(&sentinel.lost) && !fstat(fd, &status) &&
		       status.st_dev == vb_load(&sentinel.device) &&
		       status.st_ino == vb_load(&sentinel.inode)))
		return true;
	errno = saved_errno;
	/* Unless the watch has ended meanwhile. */
	if (vb_load(&sentinel.fd) != fd)
		return true;
	if (!atomic_exchange(&sentinel.lost, true))
		vb_say("the program has closed the device's descriptors, so its peers take it for dead; close the device and open it again");
	return false;
}

int vb_fd_keep(int fd)
{
	int moved;

	if (fd < 0 || fd >= FIRST_KEPT_FD)
		return fd;
	moved = fcntl(fd, F_DUPFD_CLOEXEC, FIRST_KEPT_FD);
	if (moved < 0 && fd > STDERR_FILENO)
		return fd;
	if (moved < 0)
		moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	vb_fd_close(&fd);
	return moved;
}

size_t vb_fd_limit(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return vb_min(limit.rlim_cur, INT_MAX);
}

/* Taking them to see would make the program's own calls fail meanwhile. */
bool vb_fds_are_free(size_t count)
{
	struct pollfd batch[64];

	/* From the top, where most are. A number that is not open polls as invalid. */
	for (size_t end = vb_fd_limit(), size; count && end > STDERR_FILENO + 1; end -= size) {
		size = vb_min(end - (STDERR_FILENO + 1), ARRAY_SIZE(batch));
		for (size_t i = 0; i < size; i++)
			batch[i] = (struct pollfd){ .fd = (int)(end - 1 - i) };
		if (poll(batch, size, 0) < 0)
			return true;
		for (size_t i = 0; i < size && count; i++)
			count -= batch[i].revents == POLLNVAL;
	}
	return !count;
}

void vb_fd_close(int *fd)
{
	const int saved_errno = errno;
	int cancel_state;

	/* Through libc, or ThreadSanitizer would see a race with the number's next use. */
	if (*fd >= 0 && (*fd < FIRST_KEPT_FD || vb_fds_intact())) {
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		close(*fd);
		pthread_setcancelstate(cancel_state, NULL);
	}
	*fd = -1;
	errno = saved_errno;
}

void vb_fd_signal(int fd)
{
	static const uint64_t one = 1;

	if (fd < FIRST_KEPT_FD || vb_fds_intact())
		syscall(SYS_write, fd, &one, sizeof(one));
}

/* Going past this limit would end the program with SIGXFSZ. */
static bool exceeds_file_limit(size_t size)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < size;
}

int vb_file_reserve(int fd, size_t offset, size_t length)
{
	int err;

	if (exceeds_file_limit(offset + length))
		return -EFBIG;
	do
		err = posix_fallocate(fd, (off_t)offset, (off_t)length);
	while (err == EINTR);
	return -err;
}

int vb_file_write(int fd, const void *data, size_t length)
{
	if (exceeds_file_limit(length))
		return -EFBIG;
	errno = ENOSPC;
	return pwrite(fd, data, length, 0) == (ssize_t)length ? 0 : -errno;
}

int vb_shared_create(const char *name, size_t size)
{
	int fd;

	if (exceeds_file_limit(size))
		return -EFBIG;
	fd = vb_fd_keep(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
	if (fd < 0)
		return -errno;
	if (ftruncate(fd, (off_t)size)) {
		vb_fd_close(&fd);
		return -errno;
	}
	fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW);
	/* A receiver may get it as its closed stdout for a moment. A write there then fails. */
	lseek(fd, 0, SEEK_END);
	return fd;
}

void *vb_shared_map(int fd, size_t size, int protection, void *where)
{
	struct stat status;
	void *memory;

	if (fstat(fd, &status))
		return NULL;
	if ((size_t)status.st_size < size) {
		errno = EPROTO;
		return NULL;
	}
	memory = mmap(where, size, protection, MAP_SHARED | (where ? MAP_FIXED : 0), fd, 0);
	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_DONTFORK);
	return memory;
}
