// SPDX-License-Identifier: BSD-2-Clause
/* Descriptors and shared memory that the library holds. */
#include "util/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Higher numbers would make the kernel grow the table, which stalls a threaded program. */
enum {
	FIRST_KEPT_FD = 40
};

int vb_fd_keep(int fd)
{
	int moved;

	if (fd < 0 || fd >= FIRST_KEPT_FD)
		return fd;
	moved = fcntl(fd, F_DUPFD_CLOEXEC, FIRST_KEPT_FD);
	if (moved < 0)
		return fd;
	vb_fd_close(&fd);
	return moved;
}

void vb_fd_close(int *fd)
{
	const int saved_errno = errno;
	int cancel_state;

	/* Through libc, or ThreadSanitizer would see a race with the number's next use. */
	if (*fd >= 0) {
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

	syscall(SYS_write, fd, &one, sizeof(one));
}

int vb_shared_create(const char *name, size_t size)
{
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0)
		return -errno;
	if (ftruncate(fd, (off_t)size)) {
		vb_fd_close(&fd);
		return -errno;
	}
	fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW);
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
