/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of the core share. */
#ifndef VB_CORE_CORE_H
#define VB_CORE_CORE_H

#include <endian.h>
#include <stdlib.h>

#include "check/check.h"
#include "core/uverbs.h"
#include "device/device.h"
#include "device/hca/adapter.h"
#include "device/mem/mkey.h"
#include "util/explain.h"
#include "util/hash_table.h"
#include "util/module.h"

enum {
	MAX_FAST_REG_ENTRIES = 1 << 16
};

#define refuse_pointer(error, ...) ERR_PTR(vb_refuse(error, __VA_ARGS__))
#define refuse_missing(what) vb_refuse(EINVAL, "there is no %s", what)
#define refuse_no_memory() vb_refuse(ENOMEM, "out of memory")

/* vb_device_admit(), for a call that may sleep in Linux. */
int admit_sleeping(unsigned int epoch);
/* For one that does not, and is quick: only a fault stops it. */
static inline int admit_quickly(void)
{
	return fault_is_armed(VB_BIT(VB_FAULT_CALL)) ? vb_device_admit(vb_epoch) : 0;
}

/* May a call go ahead on @object? A public control call asks one of these, once. */
#define admit(object, what) \
	(admit_unplugged(object, what) ?: vb_adapter_admit((object)->device->hw))
/* The same for a step of cleaning up, which succeeds on an adapter that has been unplugged. */
#define admit_unplugged(object, what) \
	(IS_ERR_OR_NULL(object) ? refuse_missing(what) : admit_sleeping((object)->res.epoch))
/* The same for a call that a forked child may make on what it inherited. */
#define admit_inherited(object, what) \
	(IS_ERR_OR_NULL(object) ? refuse_missing(what) : admit_sleeping(vb_epoch))
/* Whether it is one of ours, plugged in or not. */
bool is_device(const struct ib_device *device);
/* NULL if nobody has listed it. */
struct ib_device *device_of(const struct vb_adapter *adapter);
int admit_device(const struct ib_device *device, const struct ib_udata *udata);
int admit_port(const struct ib_device *device, u32 port_num);

/* Checks a further object that a call was given. */
#define check_usable(object, what) \
	(IS_ERR_OR_NULL(object) ? refuse_missing(what) : check_epoch(&(object)->res, what))
int check_epoch(const struct rdma_restrack_entry *res, const char *what);
/* The same for one that must be of the device @ours. */
#define check_part(ours, object, what) \
	(check_usable(object, what) ?: check_same_device(ours, (object)->device, what))
int check_same_device(const struct ib_device *ours, const struct ib_device *theirs,
		      const char *what);
/* Checks that nothing uses @object, whose use count is at @usecnt. */
int check_unused(const void *object, const atomic_t *usecnt, const char *what);
/* For a destruction that is void in Linux, whose callers read no result. Returns @error. */
int warn_unless_destroyed(int error, const char *what);

/* How many objects of a kind the device takes. Those that a forked child inherits count too. */
struct quota {
	const char *kind;
	int limit;
	_Atomic int used;
};

int quota_take(struct quota *quota);
void quota_return(struct quota *quota);

static inline bool inherited(const struct rdma_restrack_entry *res)
{
	return res->epoch != vb_epoch;
}

/* NULL unless @udata is from one of our own libraries. */
static inline const struct vb_udata *own_udata(const struct ib_udata *udata)
{
	return udata && udata->inbuf == udata ? udata->inbuf : NULL;
}

static inline bool is_devx(const struct ib_udata *udata)
{
	return own_udata(udata) && own_udata(udata)->devx;
}

static inline enum vb_driver driver_of(const struct ib_device *device, const struct ib_udata *udata)
{
	if (!device->hw->model->mlx5 || is_devx(udata))
		return VB_DRIVER_GENERIC;
	return own_udata(udata) ? VB_DRIVER_LIBMLX5 : VB_DRIVER_MLX5_IB;
}

static inline const struct vb_allocator *udata_allocator(const struct ib_udata *udata)
{
	return own_udata(udata) ? own_udata(udata)->allocator : NULL;
}

static inline struct rdma_restrack_entry made_by(const char *caller, const struct ib_udata *udata)
{
	return (struct rdma_restrack_entry){ udata ? NULL : caller, udata, vb_epoch };
}

/* For --check. The objects of libibverbs are known by their handles. */
#define note_made(object, kind, number) \
	((object)->res.user ? (void)0 : vb_check_made(object, NULL, kind, number))

/* Brings an object's events to its handler: at once, or later on the service thread. */
struct event_sink {
	void (*deliver)(struct event_sink *sink, const struct ib_event *raised);
	bool at_once;
	struct vb_lock lock; /* over the next two */
	_Atomic bool closed;
	struct vb_list pending;
	struct vb_task task;
};

void sink_init(struct event_sink *sink, const struct ib_udata *udata,
	       void (*deliver)(struct event_sink *sink, const struct ib_event *raised));
/* For the handlers that Linux runs in a workqueue. */
void sink_allow_sleep(struct event_sink *sink);
void sink_raise(struct event_sink *sink, int type);
/* Drops the events that wait and any to come, and waits out a handler that may use the object. */
void sink_close(struct event_sink *sink);

/* A completion names its owner. Those that are no QP are told by this bit of the pointer. */
#define NOT_A_QP 1

struct vb_owner other_owner(struct event_sink *sink);

struct core_device {
	struct ib_device ib;
	struct ib_gid_attr *gids[VB_MAX_PORTS]; /* made on demand, under vb_objects_lock() */
	struct vb_kernel_device function;
	struct core_device *older;
};

struct core_cq {
	struct ib_cq ib;
	struct event_sink events;
	struct vb_task completion;
	struct vb_lock resizing;  /* until ib.cqe shows the new size */
	struct cq_poller *poller; /* of a CQ from ib_alloc_cq() */
	struct vb_list in_pool;
};

struct drain_marker {
	struct ib_cqe cqe;
	_Atomic bool reached;
};

struct core_qp {
	struct ib_qp ib;
	enum vb_qp_type type;
	enum vb_driver driver;
	struct event_sink events;
	struct ib_qp_init_attr init;
	pthread_mutex_t changing; /* over modifications, and the groups */
	struct vb_list groups;
	struct vb_hash_table groups_by_gid;
	struct vb_list uncounted; /* linked while it holds no use counts */
	struct drain_marker send_marker, recv_marker;
	_Atomic bool last_wqe_reached;
	struct vb_lock pools; /* over the pools of regions */
};

struct core_ah {
	struct ib_ah ib;
	struct ibv_ah_attr path;
	struct vb_av av;
};

struct core_mr {
	struct ib_mr ib;
	struct fast_reg *fast_reg; /* of a region from ib_alloc_mr*() */
	bool pinned_writable;
};

#define to_device(device) container_of(device, struct core_device, ib)
#define to_cq(cq) container_of(cq, struct core_cq, ib)
#define to_qp(qp) container_of(qp, struct core_qp, ib)
#define to_ah(ah) container_of(ah, struct core_ah, ib)
#define to_mr(mr) container_of(mr, struct core_mr, ib)

/* ah.c */
int check_sgid_attr(const struct ib_device *device, const struct rdma_ah_attr *attr);
void resolve_dmac(const struct ib_device *device, struct rdma_ah_attr *attr);

/* gid.c. A new reference to the entry that @attr sends from, or NULL if it has no GRH. */
const struct ib_gid_attr *hold_source_gid(struct ib_device *device,
					  const struct rdma_ah_attr *attr);
/* The same for a slot of a table; NULL if it is empty. */
const struct ib_gid_attr *hold_gid(struct ib_device *device, u32 port_num, int index);

/* cq.c */
struct ib_cq *cq_create(struct ib_device *device, const struct ib_cq_init_attr *attr,
			const struct ib_udata *udata, const char *caller);
void cq_destroy(struct ib_cq *cq);

/* cq_poller.c */
#define IN_SOFTIRQ "in a callback of an IB_POLL_SOFTIRQ CQ"
void cq_stop_worker(struct ib_cq *cq);
/* Linux spreads CQs over no more vectors than there are processors. */
unsigned int cq_usable_vectors(void);
bool cq_in_callback(const struct ib_cq *cq);
int cq_process(struct ib_cq *cq, int budget);

/* cq_pool.c. Frees the shared CQs that nobody uses: all, or those of adapters that have gone. */
void cq_pool_trim(bool all);

/* rw.c, for a QP with cap.max_rdma_ctxs. */
void rw_make_room(struct ib_device *device, struct ib_qp_init_attr *attr);
int rw_fill_pools(struct ib_qp *qp, u32 contexts);

/* mr.c. Neither asks for admission or counts the domain. */
struct ib_mr *mr_create(struct ib_pd *pd, enum ib_mr_type type, enum vb_mkey_kind kind,
			const struct vb_mkey_attr *attr);
int mr_destroy(struct ib_mr *mr);
int check_access(unsigned int access);

/* fast_reg.c */
int fast_reg_destroy_key(struct ib_mr *mr);
void fast_reg_put(struct fast_reg *fast_reg);
/* What IB_WR_REG_MR or IB_WR_REG_MR_INTEGRITY does when its turn comes. */
int fast_reg_action(const struct ib_qp *qp, const struct ib_reg_wr *wr, struct vb_action **action);

/* qp.c. Whether a QP that has taken no use counts refers to @object. */
bool uncounted_qp_uses(const void *object);

/* qp_state.c. @prefix is how the caller spells the constants: "IB" or "IBV". */
int check_transition(const struct core_qp *qp, enum ib_qp_state from, enum ib_qp_state to, int mask,
		     const char *prefix);

/* dma.c */
int check_scatterlist(const struct scatterlist *sg, int nents, const unsigned int *offset);

/* stats.c */
struct rdma_hw_stats *alloc_hw_port_stats(struct ib_device *device, u32 port_num);
int get_hw_stats(struct ib_device *device, struct rdma_hw_stats *stats, u32 port_num, int index);

/* wq.c */
void describe_rss(struct vb_rss *rss, const struct ib_rwq_ind_table *table,
		  const struct ib_rx_hash_conf *hash);

#endif
