// SPDX-License-Identifier: BSD-2-Clause
/* XRC domains and targets. Each lasts as long as some member belongs to its group. */
#include "device/xrc.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "device/numbers.h"
#include "device/transport.h"
#include "util/descriptor.h"
#include "util/random.h"

struct vb_xrcd {
	struct vb_list link;
	uint64_t key;
	int fd; /* keeps the inode's number from being used again; or -1 */
};

struct target_file {
	uint64_t domain;
	_Atomic uint32_t revision, connection;
	_Atomic enum ibv_qp_state state;
	struct ibv_qp_attr attr;
};

struct xrc_target {
	struct vb_list link; /* among the handles, if it is one */
	struct target_file *file;
	uint32_t qpn;
	bool owns_number;
	const struct vb_owner *owner; /* NULL for a view */
};

/* This process's handles. A member's claim does not nest, so the last of a kind releases it. */
static struct {
	struct vb_lock lock;
	struct vb_list domains, targets;
} opened = { .domains = VB_LIST_INIT(opened.domains), .targets = VB_LIST_INIT(opened.targets) };

void xrc_reset(void)
{
	opened.lock = (struct vb_lock){ 0 };
	vb_list_init(&opened.domains);
	vb_list_init(&opened.targets);
}

static int join_domain(struct vb_xrcd *xrcd, int fd, int oflags)
{
	struct stat status;
	bool exists;
	int err;

	if (fd == -1) {
		xrcd->key = vb_random();
		return oflags & O_CREAT ? 0
					: vb_refuse(EINVAL, "a domain with no file needs O_CREAT");
	}
	if (fstat(fd, &status))
		return vb_refuse(EBADF, "descriptor %d is not open", fd);
	xrcd->key =
		vb_claim_key((uint64_t[]){ status.st_dev, status.st_ino }, 2 * sizeof(uint64_t));
	exists = vb_group_next(VB_CLAIM_XRC_DOMAIN, xrcd->key, 0);
	if (!exists && !(oflags & O_CREAT))
		return vb_refuse(EAGAIN, "the file has no XRC domain, and O_CREAT is not set");
	if (exists && (oflags & O_EXCL))
		return vb_refuse(EINVAL, "the file already has an XRC domain, and O_EXCL is set");
	xrcd->fd = vb_fd_keep(fcntl(fd, F_DUPFD_CLOEXEC, 0));
	err = xrcd->fd < 0 ? -errno : vb_group_join(VB_CLAIM_XRC_DOMAIN, xrcd->key);
	return err ? vb_refuse(-err, "cannot join the XRC domain: %s", strerror(-err)) : 0;
}

int vb_xrcd_open(int fd, int oflags, struct vb_xrcd **created)
{
	struct vb_xrcd *xrcd = malloc(sizeof(*xrcd));
	int err;

	if (!xrcd)
		return vb_refuse(ENOMEM, "no memory for an XRC domain");
	xrcd->fd = -1;
	vb_lock(&opened.lock);
	err = join_domain(xrcd, fd, oflags);
	if (!err)
		vb_list_append(&opened.domains, &xrcd->link);
	vb_unlock(&opened.lock);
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
	const struct vb_xrcd *other;
	bool last = true;

	vb_lock(&opened.lock);
	vb_list_remove(&xrcd->link);
	vb_list_for_each(other, &opened.domains, link)
		last &= other->key != xrcd->key;
	if (last)
		vb_release(VB_CLAIM_XRC_DOMAIN, xrcd->key);
	vb_unlock(&opened.lock);
	vb_fd_close(&xrcd->fd);
	free(xrcd);
}

/* Returns NULL, with errno, if it fails. */
static struct xrc_target *map_target(uint32_t qpn, int flags)
{
	struct xrc_target *target = calloc(1, sizeof(*target));
	char name[VB_CLAIM_FILE_BYTES];
	int cancel_state, fd;

	if (!target)
		return NULL;
	vb_claim_file(VB_CLAIM_XRC_TARGET, qpn, name);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	fd = openat(vb_fabric_dir(), name, O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, 0600);
	if (fd >= 0 && (!flags || !(errno = -vb_file_reserve(fd, 0, sizeof(*target->file)))))
		target->file =
			vb_shared_map(fd, sizeof(*target->file), PROT_READ | PROT_WRITE, NULL);
	vb_fd_close(&fd);
	pthread_setcancelstate(cancel_state, NULL);
	if (!target->file) {
		free(target);
		return NULL;
	}
	target->qpn = qpn;
	vb_list_init(&target->link);
	return target;
}

static void unmap_target(struct xrc_target *target)
{
	munmap(target->file, sizeof(*target->file));
	free(target);
}

struct xrc_target *xrc_target_view(uint32_t qpn)
{
	return vb_group_next(VB_CLAIM_XRC_TARGET, qpn, 0) ? map_target(qpn, 0) : NULL;
}

/* A target can outlive the process that made it, whose numbers then pass to another. */
static int unused_target_number(void)
{
	int qpn;

	while ((qpn = number_alloc(NUMBER_RESERVED)) > 0 &&
	       vb_group_next(VB_CLAIM_XRC_TARGET, qpn, 0))
		number_free(qpn);
	return qpn;
}

static int create_target(const struct vb_xrcd *xrcd, struct xrc_target **created)
{
	const int qpn = unused_target_number();
	struct xrc_target *target = NULL;
	int err;

	if (qpn < 0)
		return qpn;
	err = vb_group_join(VB_CLAIM_XRC_TARGET, qpn);
	if (!err && !(target = map_target(qpn, O_CREAT)))
		err = -errno;
	if (!target) {
		vb_claim_file_remove(VB_CLAIM_XRC_TARGET, qpn);
		number_free(qpn);
		return vb_refuse(-err, "cannot make the XRC target's file in the fabric: %s",
				 strerror(-err));
	}
	*target->file = (struct target_file){ .domain = xrcd->key,
					      .revision = 1,
					      .attr.path_mtu = IBV_MTU_4096 };
	target->owns_number = true;
	*created = target;
	return 0;
}

static int join_target(const struct vb_xrcd *xrcd, uint32_t qpn, struct xrc_target **joined)
{
	struct xrc_target *target;

	errno = 0;
	target = xrc_target_view(qpn);
	if (!target && errno == ENOMEM)
		return vb_refuse(ENOMEM, "no memory for a handle on an XRC target");
	if (target && target->file->domain == xrcd->key &&
	    !vb_group_join(VB_CLAIM_XRC_TARGET, qpn)) {
		*joined = target;
		return 0;
	}
	if (target)
		unmap_target(target);
	return vb_refuse(EINVAL, "the XRC domain has no target QP %#x", qpn);
}

int xrc_target_open(struct vb_qp *qp, const struct vb_xrcd *xrcd, uint32_t qpn)
{
	struct xrc_target *target = NULL;
	int err;

	if (!xrcd)
		return vb_refuse(EINVAL, "an XRC target needs an XRC domain");
	/* Not under the lock, which comes after that of the numbers. */
	err = qpn ? 0 : create_target(xrcd, &target);
	vb_lock(&opened.lock);
	if (qpn)
		err = join_target(xrcd, qpn, &target);
	if (target) {
		target->owner = &qp->owner;
		vb_list_append(&opened.targets, &target->link);
		qp->xrc = target;
		qp->qpn = target->qpn;
	}
	vb_unlock(&opened.lock);
	return err;
}

static void close_handle(struct xrc_target *target)
{
	const struct xrc_target *other;
	bool last = true;

	vb_lock(&opened.lock);
	vb_list_remove(&target->link);
	vb_list_for_each(other, &opened.targets, link)
		last &= other->qpn != target->qpn;
	if (last)
		vb_claim_file_remove(VB_CLAIM_XRC_TARGET, target->qpn);
	if (last && !vb_group_next(VB_CLAIM_XRC_TARGET, target->qpn, 0))
		vb_store(&target->file->revision, 0);
	vb_unlock(&opened.lock);
	if (target->owns_number)
		number_free(target->qpn);
}

void xrc_target_close(struct xrc_target *target)
{
	if (!target)
		return;
	if (target->owner)
		close_handle(target);
	unmap_target(target);
}

static void set_state(struct target_file *file, enum ibv_qp_state state)
{
	vb_store(&file->state, state);
	/* The attributes and the state, before the revision that makes responders read them. */
	atomic_fetch_add_explicit(&file->revision, 1, memory_order_release);
}

int xrc_target_modify(struct xrc_target *target, enum ibv_qp_state from,
		      const struct ibv_qp_attr *attr, int mask)
{
	const enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : from;
	struct target_file *file = target->file;
	const int err = qp_check_unmoved(target->qpn, xrc_target_state(target), from, to);

	if (err)
		return err;
	vb_lock(&opened.lock);
	qp_attr_merge(&file->attr, attr, mask);
	if (to == IBV_QPS_RTR && from != IBV_QPS_RTR)
		atomic_fetch_add(&file->connection, 1);
	set_state(file, to);
	vb_unlock(&opened.lock);
	return 0;
}

void xrc_target_query(struct xrc_target *target, struct ibv_qp_attr *attr)
{
	vb_lock(&opened.lock);
	*attr = target->file->attr;
	vb_unlock(&opened.lock);
	attr->qp_state = attr->cur_qp_state = xrc_target_state(target);
	/* It is shared memory, and becomes a shift. */
	attr->path_mtu = vb_min(vb_max(attr->path_mtu, IBV_MTU_256), IBV_MTU_4096);
}

enum ibv_qp_state xrc_target_state(struct xrc_target *target)
{
	return vb_min(vb_load(&target->file->state), IBV_QPS_ERR);
}

uint32_t xrc_target_revision(struct xrc_target *target)
{
	return vb_load_acquire(&target->file->revision);
}

uint32_t xrc_target_connection(struct xrc_target *target)
{
	return vb_load(&target->file->connection);
}

bool xrc_target_serves(const struct xrc_target *target, const struct vb_srq *srq)
{
	return srq->xrcd && srq->xrcd->key == target->file->domain;
}

void xrc_target_fail(struct xrc_target *target, enum ibv_event_type event)
{
	const struct xrc_target *handle;

	vb_lock(&opened.lock);
	set_state(target->file, IBV_QPS_ERR);
	vb_list_for_each(handle, &opened.targets, link)
		if (handle->qpn == target->qpn && event != NO_EVENT)
			vb_raise(handle->owner, event);
	vb_unlock(&opened.lock);
}
