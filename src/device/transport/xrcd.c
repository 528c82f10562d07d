// SPDX-License-Identifier: BSD-2-Clause
/* XRC domains. One of a file lasts as long as some member belongs to the group of its inode. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "device/transport/xrc.h"
#include "fabric/fabric.h"
#include "util/descriptor.h"
#include "util/hash.h"
#include "util/random.h"

/* This process's handles. A member's claim does not nest, so the last on a domain releases it. */
static struct {
	struct vb_lock lock;
	struct vb_hash_table table;
} domains;

void xrcd_reset(void)
{
	memset(&domains, 0, sizeof(domains));
}

static int join(uint64_t key, int oflags)
{
	int err;

	if (!(oflags & O_CREAT))
		err = vb_group_join_existing(VB_CLAIM_XRC_DOMAIN, key);
	else if (oflags & O_EXCL)
		err = vb_group_found(VB_CLAIM_XRC_DOMAIN, key);
	else
		err = vb_group_join(VB_CLAIM_XRC_DOMAIN, key);
	return !err && (oflags & (O_CREAT | O_EXCL)) == O_EXCL ? -EEXIST : err;
}

static void leave_if_last(uint64_t key)
{
	if (!vb_hash_find(&domains.table, key))
		vb_release(VB_CLAIM_XRC_DOMAIN, key);
}

static int open_by_file(struct vb_xrcd *xrcd, int fd, int oflags)
{
	struct stat status;
	uint64_t key;
	int err;

	if (fstat(fd, &status))
		return vb_refuse(EBADF, "descriptor %d is not open", fd);
	key = vb_hash_bytes((uint64_t[]){ status.st_dev, status.st_ino, xrcd->adapter_index,
					  vb_cluster()->host },
			    4 * sizeof(uint64_t));
	xrcd->fd = vb_fd_keep(fcntl(fd, F_DUPFD_CLOEXEC, 0));
	if (xrcd->fd < 0)
		return vb_refuse(EMFILE, "no descriptor to keep the domain's file open");
	vb_lock(&domains.lock);
	err = join(key, oflags);
	if (err)
		leave_if_last(key);
	else
		vb_hash_add(&domains.table, &xrcd->entry, key);
	vb_unlock(&domains.lock);
	if (err == -ENOENT)
		return vb_refuse(EAGAIN, "the file has no XRC domain, and O_CREAT is not set");
	if (err == -EEXIST)
		return vb_refuse(EINVAL, "the file already has an XRC domain, and O_EXCL is set");
	return err ? vb_refuse(-err, "cannot join the XRC domain: %s", strerror(-err)) : 0;
}

int vb_xrcd_open(const struct vb_adapter *adapter, int fd, int oflags, struct vb_xrcd **created)
{
	struct vb_xrcd *xrcd;
	int err;

	if (fd == -1 && !(oflags & O_CREAT))
		return vb_refuse(EINVAL, "a domain with no file needs O_CREAT");
	xrcd = malloc(sizeof(*xrcd));
	if (!xrcd)
		return vb_refuse(ENOMEM, "no memory for an XRC domain");
	*xrcd = (struct vb_xrcd){ .entry.key = vb_random(),
				  .adapter_index = adapter->index,
				  .fd = -1 };
	err = fd == -1 ? 0 : open_by_file(xrcd, fd, oflags);
	if (err) {
		vb_fd_close(&xrcd->fd);
		free(xrcd);
		return err;
	}
	*created = xrcd;
	return 0;
}

void vb_xrcd_close(struct vb_xrcd *xrcd)
{
	if (xrcd->fd >= 0) {
		vb_lock(&domains.lock);
		vb_hash_remove(&domains.table, &xrcd->entry);
		leave_if_last(xrcd->entry.key);
		vb_unlock(&domains.lock);
	}
	vb_fd_close(&xrcd->fd);
	free(xrcd);
}
