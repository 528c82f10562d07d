// SPDX-License-Identifier: BSD-2-Clause
/* The file that holds the fabric's slots and counters. */
#include "fabric/port_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/descriptor.h"
#include "util/fabric_dir.h"

/* Another layout takes another name, so that nothing has to be taken over. */
#define PORT_FILE "ports-1"

struct port_file *port_file;

static _Atomic bool mapped;

int port_file_map(int dir)
{
	int file = openat(dir, PORT_FILE, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600), err;
	void *mapping;

	if (file < 0)
		return -errno;
	fchmod(file, 0600);
	err = vb_file_reserve(file, 0, sizeof(*port_file));
	mapping = err ? MAP_FAILED
		      : mmap(port_file, sizeof(*port_file), PROT_READ | PROT_WRITE,
			     MAP_SHARED | (port_file ? MAP_FIXED : 0), file, 0);
	vb_fd_close(&file);
	if (mapping == MAP_FAILED)
		return err ?: -errno;
	if (!port_file)
		port_file = mapping;
	/* The mapping, before the word that sends readers there. */
	vb_store_release(&mapped, true);
	return 0;
}

void port_file_unmap(void)
{
	if (atomic_exchange(&mapped, false))
		(void)mmap(port_file, sizeof(*port_file), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

bool port_file_is_mapped(void)
{
	return vb_load_acquire(&mapped);
}

static int read_in(int dir, void *to, size_t offset, size_t length, struct vb_reason *why)
{
	int file = openat(dir, PORT_FILE, O_RDONLY | O_CLOEXEC | O_NOFOLLOW), err = 0;

	if (file < 0 ? errno != ENOENT : pread(file, to, length, (off_t)offset) < 0) {
		err = -errno;
		vb_reason_set(why, "cannot read %s/" PORT_FILE ": %m", vb_fabric_dir_path());
	}
	if (file >= 0)
		close(file);
	return err;
}

int port_file_read(void *to, size_t offset, size_t length, struct vb_reason *why)
{
	const int saved_errno = errno;
	int cancel_state, dir, err;

	memset(to, 0, length);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	dir = vb_fabric_dir_open(why);
	err = dir < 0 ? dir : read_in(dir, to, offset, length, why);
	if (dir >= 0)
		close(dir);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	return err;
}
