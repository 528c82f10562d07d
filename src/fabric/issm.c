// SPDX-License-Identifier: BSD-2-Clause
/* One file serves all ports. A manager locks the byte of its own. */
#include "fabric/issm.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>

#include "fabric/fabric.h"
#include "fabric/sharing.h"
#include "fabric/subnet_tables.h"
#include "util/descriptor.h"

#define ISSM_FILE "issm"

static struct flock byte_of(uint32_t end)
{
	return (struct flock){ .l_type = F_WRLCK, .l_start = end, .l_len = 1 };
}

int vb_issm_open(uint32_t end, bool wait)
{
	struct flock lock = byte_of(end);
	int file, err;

	if (vb_has_builtin_sm(end))
		return -EAGAIN;
	err = fabric_add(vb_fabric_dir(), ISSM_FILE, S_IFREG | 0600)
		      ?: tables_write(PORT_TABLE(end, has_had_sm), &(uint64_t){ true },
				      sizeof(uint64_t));
	if (err < 0)
		return err;
	file = openat(vb_fabric_dir(), ISSM_FILE, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
	if (file >= 0 && !fcntl(file, wait ? F_OFD_SETLKW : F_OFD_SETLK, &lock))
		return file;
	err = -errno;
	vb_fd_close(&file);
	return err;
}

static bool is_held(int dir, uint32_t end)
{
	int file = openat(dir, ISSM_FILE, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	struct flock lock = byte_of(end);
	const bool held = file >= 0 && !fcntl(file, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;

	vb_fd_close(&file);
	return held;
}

bool vb_has_sm(uint32_t port)
{
	const int saved_errno = errno;
	bool found = vb_has_builtin_sm(port);
	int cancel_state, dir = -1;
	uint64_t has_had_sm;

	tables_read(&has_had_sm, PORT_TABLE(port, has_had_sm), sizeof(has_had_sm));
	if (found || !has_had_sm)
		return found;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	found = is_held(vb_fabric_member() ? vb_fabric_dir() : (dir = vb_fabric_dir_open(NULL)),
			port);
	vb_fd_close(&dir);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	return found;
}
