// SPDX-License-Identifier: BSD-2-Clause
/* Marks on blocks of numbers that outlast the fabric's directory. */
#include "fabric/anchor.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "fabric/directory.h"
#include "fabric/fabric.h"
#include "util/descriptor.h"
#include "util/hash.h"

static struct {
	int root;
	off_t first; /* of this path's bytes, one for each block */
} anchor = { .root = -1 };

void anchor_open(void)
{
	char *path = realpath(vb_fabric_dir_path(), NULL);

	if (!path)
		return;
	anchor.first = (off_t)(vb_hash_bytes(path, strlen(path)) * VB_BLOCKS & INT64_MAX);
	anchor.root = vb_fd_keep(open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	free(path);
}

void anchor_close(bool forked)
{
	/* Closing would not do if a child that has not yet called exec shares the description. */
	if (!forked && vb_fds_intact())
		fcntl(anchor.root, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK });
	vb_fd_close(&anchor.root);
}

bool anchor_is_marked(uint32_t block)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = anchor.first + block, .l_len = 1 };

	return !fcntl(anchor.root, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

void anchor_mark(uint32_t block, bool ours)
{
	struct flock lock = { .l_type = ours ? F_RDLCK : F_UNLCK,
			      .l_start = anchor.first + block,
			      .l_len = 1 };

	fcntl(anchor.root, F_OFD_SETLK, &lock);
}
