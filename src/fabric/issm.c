// SPDX-License-Identifier: BSD-2-Clause
/* One file serves all ports. A manager locks the byte of its own. */
#include "fabric/issm.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>

#include "fabric/fabric.h"
#include "fabric/sharing.h"
#include "fabric/subnet.h"
#include "util/descriptor.h"

#define ISSM_FILE "issm"

static struct flock byte_of(uint32_t end)
{
	return (struct flock){ .l_type = F_WRLCK, .l_start = end, .l_len = 1 };
}

int vb_issm_open(uint32_t end, bool wait)
{
	struct flock lock = byte_of(end);
	int dir, file = -1, err;

	if (vb_has_builtin_sm(end))
		return -EAGAIN;
	dir = vb_fabric_dir_open(NULL);
	err = dir < 0 ? dir : fabric_add(dir, ISSM_FILE, S_IFREG | 0600);
	if (!err && ((file = openat(dir, ISSM_FILE, O_RDWR | O_CLOEXEC | O_NOFOLLOW)) < 0 ||
		     fcntl(file, wait ? F_OFD_SETLKW : F_OFD_SETLK, &lock)))
		err = -errno;
	vb_fd_close(&dir);
	if (err)
		vb_fd_close(&file);
	return err ?: file;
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

	if (found || port >= vb_topology()->head->adapter_ends)
		return found;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	found = is_held(vb_fabric_member() ? vb_fabric_dir() : (dir = vb_fabric_dir_open(NULL)),
			port);
	vb_fd_close(&dir);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	return found;
}
