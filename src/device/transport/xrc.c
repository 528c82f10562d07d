// SPDX-License-Identifier: BSD-2-Clause
/*
 * XRC targets. A process with a handle belongs to two groups: that of the target's number, which
 * keeps its file, and that of its life, which no later target with the same number shares.
 */
#include "device/transport/xrc.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device/hca/numbers.h"
#include "device/transport/transport.h"
#include "util/descriptor.h"
#include "util/random.h"

struct target_file {
	_Atomic uint64_t life; /* written last */
	uint64_t domain;
	uint32_t adapter_index;
	_Atomic uint32_t revision, connection;
	_Atomic enum ibv_qp_state state;
	struct ibv_qp_attr attr;
	struct vb_av av;
};

/* A mapping of that file. All handles of this process share one. */
struct xrc_target {
	struct vb_hash_entry entry; /* by number, while it has handles */
	struct vb_list handles;
	_Atomic bool held;
	_Atomic unsigned int views;
	struct target_file *file;
	uint64_t life;
	uint32_t qpn;
	bool owns_number;
};

static struct {
	struct vb_lock lock; /* taken under a QP's */
	struct vb_hash_table targets;
} opened;

void xrc_reset(void)
{
	memset(&opened, 0, sizeof(opened));
	xrcd_reset();
}

/* Returns NULL, with errno, if it fails. */
static struct xrc_target *map_target(uint32_t qpn, bool create)
{
	struct xrc_target *target = calloc(1, sizeof(*target));
	int cancel_state, fd;

	if (!target)
		return NULL;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	fd = vb_claim_file_open(VB_CLAIM_XRC_TARGET, qpn, create);
	if (fd >= 0 && (!create || !(errno = -vb_file_reserve(fd, 0, sizeof(*target->file)))))
		target->file =
			vb_shared_map(fd, sizeof(*target->file), PROT_READ | PROT_WRITE, NULL);
	vb_fd_close(&fd);
	pthread_setcancelstate(cancel_state, NULL);
	if (!target->file) {
		free(target);
		return NULL;
	}
	target->qpn = qpn;
	/* Its life, before the rest of the file. */
	target->life = vb_load_acquire(&target->file->life);
	vb_store(&target->views, 1);
	vb_list_init(&target->handles);
	return target;
}

void xrc_target_put(struct xrc_target *target)
{
	if (!target || atomic_fetch_sub(&target->views, 1) > 1)
		return;
	munmap(target->file, sizeof(*target->file));
	free(target);
}

/* Needs the lock. */
static struct xrc_target *find_held(uint32_t qpn)
{
	struct vb_hash_entry *entry = vb_hash_find(&opened.targets, qpn);

	return entry ? container_of(entry, struct xrc_target, entry) : NULL;
}

/* The same, with a view for the caller. */
static struct xrc_target *view_held(uint32_t qpn)
{
	struct xrc_target *target = find_held(qpn);

	if (target)
		atomic_fetch_add(&target->views, 1);
	return target;
}

struct xrc_target *xrc_target_view(uint32_t qpn)
{
	struct xrc_target *target;

	vb_lock(&opened.lock);
	target = view_held(qpn);
	vb_unlock(&opened.lock);
	if (!target && vb_group_next(VB_CLAIM_XRC_TARGET, qpn, 0))
		target = map_target(qpn, false);
	return target;
}

bool xrc_target_lives(struct xrc_target *target)
{
	return vb_load(&target->held) || vb_group_next(VB_CLAIM_XRC_TARGET, target->life, 0);
}

/* A target can outlive the process that made it, whose numbers then pass to another. */
static int claim_number(void)
{
	for (;;) {
		const int qpn = number_alloc(NUMBER_RESERVED);
		const int err = qpn < 0 ? 0 : vb_group_found(VB_CLAIM_XRC_TARGET, qpn);

		if (!err)
			return qpn;
		number_free(qpn);
		if (err != -EEXIST)
			return vb_refuse(-err, "cannot claim the XRC target's number: %s",
					 strerror(-err));
	}
}

static int create_target(const struct vb_xrcd *xrcd, struct xrc_target **created)
{
	const uint64_t life = vb_random() | UINT64_C(1) << 63; /* unlike any number */
	const int qpn = claim_number();
	struct xrc_target *target;
	int err;

	if (qpn < 0)
		return qpn;
	target = map_target(qpn, true);
	err = target ? vb_group_join(VB_CLAIM_XRC_TARGET, life) : -errno;
	if (!target || err) {
		xrc_target_put(target);
		vb_claim_file_remove(VB_CLAIM_XRC_TARGET, qpn);
		number_free(qpn);
		return vb_refuse(-err, "cannot make the XRC target's file in the fabric: %s",
				 strerror(-err));
	}
	*target->file = (struct target_file){ .domain = xrcd->entry.key,
					      .adapter_index = xrcd->adapter_index,
					      .revision = 1,
					      .attr.path_mtu = IBV_MTU_4096 };
	vb_store_release(&target->file->life, life);
	target->life = life;
	target->owns_number = true;
	*created = target;
	return 0;
}

/* Needs the lock. Returns 0, or an unexplained negative errno. */
static int join_groups(const struct vb_xrcd *xrcd, uint32_t qpn, struct xrc_target **joined)
{
	int err = vb_group_join_existing(VB_CLAIM_XRC_TARGET, qpn);

	if (err)
		return err;
	*joined = map_target(qpn, false);
	if (!*joined)
		err = -errno;
	else if (!(*joined)->life || (*joined)->file->domain != xrcd->entry.key)
		err = -ENOENT;
	else
		err = vb_group_join_existing(VB_CLAIM_XRC_TARGET, (*joined)->life);
	if (err)
		vb_claim_file_remove(VB_CLAIM_XRC_TARGET, qpn);
	return err;
}

/* Needs the lock. */
static int join_target(const struct vb_xrcd *xrcd, uint32_t qpn, struct xrc_target **joined)
{
	int err;

	*joined = view_held(qpn);
	if (*joined)
		err = (*joined)->file->domain == xrcd->entry.key ? 0 : -ENOENT;
	else
		err = join_groups(xrcd, qpn, joined);
	if (!err)
		return 0;
	xrc_target_put(*joined);
	*joined = NULL;
	if (err == -ENOENT || err == -EPROTO)
		return vb_refuse(EINVAL, "the XRC domain has no target QP %#x", qpn);
	return vb_refuse(-err, "cannot open the file of XRC target QP %#x: %s", qpn,
			 strerror(-err));
}

/* Needs the lock. The QP takes over the caller's view. */
static void add_handle(struct xrc_target *target, struct vb_qp *qp)
{
	if (vb_list_empty(&target->handles))
		vb_hash_add(&opened.targets, &target->entry, target->qpn);
	vb_list_append(&target->handles, &qp->xrc_handles);
	vb_store(&target->held, true);
	qp->xrc = target;
	qp->qpn = target->qpn;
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
	if (target)
		add_handle(target, qp);
	vb_unlock(&opened.lock);
	return err;
}

void xrc_target_close(struct vb_qp *qp)
{
	struct xrc_target *target = qp->xrc;
	bool last;

	vb_lock(&opened.lock);
	vb_list_remove(&qp->xrc_handles);
	last = vb_list_empty(&target->handles);
	if (last) {
		vb_hash_remove(&opened.targets, &target->entry);
		vb_store(&target->held, false);
		vb_release(VB_CLAIM_XRC_TARGET, target->life);
		vb_claim_file_remove(VB_CLAIM_XRC_TARGET, target->qpn);
	}
	vb_unlock(&opened.lock);
	if (last && target->owns_number)
		number_free(target->qpn);
}

static void set_state(struct target_file *file, enum ibv_qp_state state)
{
	vb_store(&file->state, state);
	/* The attributes and the state, before the revision that makes responders read them. */
	atomic_fetch_add_explicit(&file->revision, 1, memory_order_release);
}

int xrc_target_modify(struct xrc_target *target, enum ibv_qp_state from,
		      const struct ibv_qp_attr *attr, int mask, const struct vb_av *av)
{
	const enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : from;
	struct target_file *file = target->file;
	const int err = qp_check_unmoved(target->qpn, xrc_target_state(target), from, to);

	if (err)
		return err;
	vb_lock(&opened.lock);
	qp_attr_merge(&file->attr, attr, mask);
	if (av)
		file->av = *av;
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

struct vb_av xrc_target_av(struct xrc_target *target)
{
	struct vb_av av;

	vb_lock(&opened.lock);
	av = target->file->av;
	vb_unlock(&opened.lock);
	/* It is shared memory, and becomes an index. */
	av.src_port = vb_own_port(vb_port_slot(av.src_port), vb_port_number(av.src_port));
	return av;
}

/* A target fails with its adapter, whichever process notices. */
enum ibv_qp_state xrc_target_state(struct xrc_target *target)
{
	const enum ibv_qp_state state = vb_min(vb_load(&target->file->state), IBV_QPS_ERR);

	return state != IBV_QPS_RESET && xrc_target_is_unplugged(target) ? IBV_QPS_ERR : state;
}

bool xrc_target_is_unplugged(const struct xrc_target *target)
{
	const uint32_t index = target->file->adapter_index;
	const struct vb_slot slot = vb_slot_of(vb_own_port(vb_index_slot(index), 1));

	return vb_slot_is_unplugged(&slot) ||
	       vb_adapter_index(vb_index_slot(index), &slot) != index;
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
	return srq->xrcd && srq->xrcd->entry.key == target->file->domain;
}

void xrc_target_fail(struct xrc_target *target, enum ibv_event_type event)
{
	struct xrc_target *held;
	struct vb_qp *handle;

	vb_lock(&opened.lock);
	set_state(target->file, IBV_QPS_ERR);
	held = event == NO_EVENT ? NULL : find_held(target->qpn);
	if (held)
		vb_list_for_each(handle, &held->handles, xrc_handles)
			vb_raise(&handle->owner, event);
	vb_unlock(&opened.lock);
}
