/* SPDX-License-Identifier: BSD-2-Clause */
/* The objects of libibverbs. Each begins with what the program sees, and points into the core. */
#ifndef VB_VERBS_OBJECTS_H
#define VB_VERBS_OBJECTS_H

#include "core/uverbs.h"
#include "device/device.h"
#include "verbs/compat.h"
#include "verbs/event_queue.h"
#include "verbs/unlocked.h"

struct user_device {
	struct ibv_device ibv;
	struct ib_device *core;
	struct user_device *older;
};

struct user_context {
	struct vb_verbs_context verbs;
	struct ib_ucontext *ucontext; /* shared with the contexts imported from this one */
	struct event_queue async_events;
	struct event_source device_events[1 + VB_MAX_PORTS]; /* its own, and by port number */
	struct ib_event_handler handler;
	struct vb_list sibling;
};

/* What libmlx5 keeps with an object. It may attach this at any time. */
struct driver_data {
	/* Called once the device's object has been destroyed, or given up in a forked child. */
	void (*release)(struct driver_data *self);
};

/*
 * A PD, MR or DM. After ibv_import_*() several handles stand for one object. Destroying it through
 * one leaves NULL in the others.
 */
struct shared_handle {
	struct ib_uobject uobject;
	struct vb_list aliases;
	uint32_t number;			 /* the same in all of them */
	struct shared_handle *next, **listed_at; /* in the table of numbers */
};

struct user_td {
	struct ibv_td ibv;
	struct ib_uobject uobject;
	atomic_t users;
};

/* A protection domain, or a parent domain over one. */
struct user_pd {
	struct ibv_pd ibv;
	struct shared_handle shared;
	struct ib_pd *core;
	atomic_t users; /* objects that point to this very struct */
	struct driver_data *driver;
	/* The rest is a parent domain's. */
	struct user_pd *base;
	struct user_td *td;
	struct vb_allocator allocator; /* zeroed if the program has none */
	struct ibv_parent_domain_init_attr attr;
};

struct dm_block {
	void *memory; /* a shared mapping of its own */
	size_t length;
	size_t offset; /* in the card's memory */
	atomic_t regions;
	const struct vb_adapter *adapter;
	unsigned int epoch;
	struct vb_list link;
};

struct user_dm {
	struct ibv_dm ibv;
	struct shared_handle shared;
	struct dm_block *block;
	struct driver_data *driver;
};

/* Part of a dma-buf, where this process has mapped it. */
struct vb_mapping {
	char *memory;
	size_t length;
};

struct user_dmah {
	struct ibv_context *context; /* all of struct ibv_dmah */
	struct ib_uobject uobject;
	atomic_t regions;
};

struct user_mr {
	struct ibv_mr ibv;
	struct shared_handle shared;
	struct ib_mr *core;
	struct dm_block *dm;
	/* The handle that made the region has these two. */
	struct vb_mapping mapping;
	struct user_dmah *dmah;
	bool null, imported;
	bool zero_based; /* as asked */
};

struct user_mw {
	struct ibv_mw ibv;
	struct ib_uobject uobject;
	struct ib_mw *core;
};

struct user_ah {
	struct ibv_ah ibv;
	struct ib_uobject uobject;
	struct ib_ah *core;
	struct ibv_ah_attr path;
	struct vb_av av;
	struct driver_data *driver;
};

struct user_xrcd {
	struct ibv_xrcd ibv;
	struct ib_uobject uobject;
	struct ib_xrcd *core;
};

struct user_channel {
	struct ibv_comp_channel ibv;
	struct ib_uobject uobject;
	struct event_queue events;
	_Atomic unsigned int references; /* the program's, and those of threads that wait */
	_Atomic bool destroyed;
};

struct user_cq {
	union {
		struct ibv_cq ibv;
		struct ibv_cq_ex ex;
	};
	struct vb_cq *hw;
	struct queue_use use;
	bool extended;		    /* made by ibv_create_cq_ex() */
	struct vb_lock polling;	    /* from ibv_start_poll() to ibv_end_poll() */
	const void *_Atomic poller; /* this_thread() of whoever holds that lock */
	struct vb_cqe current;
	struct ib_cq *core;
	struct ib_ucq_object uobject;
	struct ibv_pd *parent_domain;
	struct event_source completions, async_events;
	struct driver_data *driver;
};

struct user_srq {
	struct ibv_srq ibv;
	struct vb_srq *hw;
	struct queue_use use;
	struct ib_srq *core;
	struct ib_usrq_object uobject;
	struct event_source async_events;
	struct driver_data *driver;
};

/* The requests between ibv_wr_start() and ibv_wr_complete(). */
struct wr_batch {
	struct vb_wqe *wqe; /* the latest; NULL if there is none, or after an error */
	int error;	    /* the first, which ibv_wr_complete() returns */
	bool needs_address; /* the latest has no destination yet: UD, XRC and DC */
};

struct user_qp {
	union {
		struct ibv_qp ibv;
		struct ibv_qp_ex ex;
		union vb_qp_ex compat;
	};
	struct vb_qp *hw;
	struct queue_use sending, receiving;
	enum vb_qp_type type;
	bool all_ports;
	bool extended; /* made with send_ops_flags */
	struct wr_batch batch;
	const void *_Atomic batcher; /* this_thread() of whoever has the batch open */
	struct ib_qp *core;
	struct ib_uqp_object uobject;
	struct event_source async_events;
	struct driver_data *driver; /* the place for a struct mlx5dv_qp_ex */
};

struct user_wq {
	struct ibv_wq ibv;
	struct queue_use use;
	struct ib_wq *core;
	struct ib_uwq_object uobject;
	struct event_source async_events;
};

struct user_ind_table {
	struct ibv_rwq_ind_table ibv;
	struct ib_uobject uobject;
	struct ib_rwq_ind_table *core;
};

static inline struct user_context *to_user_context(struct ibv_context *context)
{
	return container_of(context, struct user_context, verbs.known.context);
}

static inline struct ib_ucontext *to_ucontext(struct ibv_context *context)
{
	return to_user_context(context)->ucontext;
}

static inline const struct vb_adapter *to_adapter(struct ibv_context *context)
{
	return to_ucontext(context)->device->hw;
}

static inline bool is_mlx5(struct ibv_context *context)
{
	return to_adapter(context)->model->mlx5;
}

/* Each turns NULL into NULL. */
#define USER_OBJECT(name, public_type)                                        \
	static inline struct user_##name *to_user_##name(public_type *object) \
	{                                                                     \
		return (struct user_##name *)object;                          \
	}
#define CORE_OBJECT(name, public_type, core_type)                    \
	USER_OBJECT(name, public_type)                               \
	static inline core_type *to_core_##name(public_type *object) \
	{                                                            \
		return object ? to_user_##name(object)->core : NULL; \
	}

USER_OBJECT(td, struct ibv_td)
USER_OBJECT(dm, struct ibv_dm)
USER_OBJECT(dmah, struct ibv_dmah)
USER_OBJECT(channel, struct ibv_comp_channel)
CORE_OBJECT(pd, struct ibv_pd, struct ib_pd)
CORE_OBJECT(mr, struct ibv_mr, struct ib_mr)
CORE_OBJECT(mw, struct ibv_mw, struct ib_mw)
CORE_OBJECT(ah, struct ibv_ah, struct ib_ah)
CORE_OBJECT(xrcd, struct ibv_xrcd, struct ib_xrcd)
CORE_OBJECT(cq, struct ibv_cq, struct ib_cq)
CORE_OBJECT(srq, struct ibv_srq, struct ib_srq)
CORE_OBJECT(qp, struct ibv_qp, struct ib_qp)
CORE_OBJECT(wq, struct ibv_wq, struct ib_wq)
CORE_OBJECT(ind_table, struct ibv_rwq_ind_table, struct ib_rwq_ind_table)

/* The conventions of the ABI, from a negative errno or 0. Each sets errno on failure. */
static inline int return_errno(int error)
{
	if (unlikely(error))
		errno = -error;
	return -error;
}

static inline int return_minus_one(int error)
{
	return return_errno(error) ? -1 : 0;
}

static inline void *return_null(long error)
{
	errno = (int)-error;
	return NULL;
}

#endif
