/* SPDX-License-Identifier: BSD-2-Clause */
/* What ties the objects of libibverbs to the context that they were made in. */
#ifndef VB_CORE_UCONTEXT_H
#define VB_CORE_UCONTEXT_H

#include <verbatim/ib_verbs.h>

#include "device/hca/resource.h"
#include "device/transport/qp.h"
#include "util/list.h"

/* One opening of the device. */
struct ib_ucontext {
	struct ib_device *device;
	struct vb_resource *resource;
	unsigned int epoch;
	struct vb_list uobjects; /* oldest first */
	uint32_t next_handle;
	bool devx;
	unsigned int permissions; /* 1 << enum vb_token, for each token shown at opening */
	void *driver;		  /* libmlx5's own state, which it frees through a uobject */
};

/* The record of one handle. */
struct ib_uobject {
	struct ib_ucontext *context;
	uint32_t handle;
	unsigned int epoch;
	struct vb_list link;
	bool internal; /* the program never sees it, so it is no leak */
	/*
	 * Destroys the object when its context closes: calls vb_uobject_remove(), and frees. After
	 * an error, such as -EBUSY, it is tried again once other objects have gone. In a forked
	 * child it must leave the device alone (vb_ucontext_inherited).
	 */
	int (*destroy)(struct ib_uobject *uobject);
};

struct ib_ucq_object {
	struct ib_uobject uobject;
};

struct ib_usrq_object {
	struct ib_uobject uobject;
};

struct ib_uqp_object {
	struct ib_uobject uobject;
};

struct ib_uwq_object {
	struct ib_uobject uobject;
};

/*
 * The udata of our own user-space libraries. The handlers of an object that is made with it are
 * called at once, with device locks held (device/hca/owner.h), instead of on the service thread.
 */
struct vb_udata {
	struct ib_udata base;
	struct ib_ucontext *context;
	const struct vb_allocator *allocator; /* of a parent domain, or NULL */
	enum vb_qp_type driver_qp_type;	      /* of an IB_QPT_DRIVER: VB_QP_DCI or VB_QP_DCT */
	uint64_t dc_key;		      /* of a DCT */
	bool all_ports;			      /* a UD QP with VB_QP_ALL_PORTS */
	bool devx;			      /* the firmware's rules alone apply */
	uint64_t send_ops;	 /* of a QP: the IBV_QP_EX_WITH_* that its requests need room for */
	uint32_t cqe_size;	 /* of a CQ of libmlx5's */
	uint16_t max_tso_header; /* of a raw QP */
	uint32_t max_tag_ops;	 /* of a tag-matching SRQ */
};

/* Fills in the base and the context, and leaves the other fields as they are. */
static inline struct ib_udata *vb_udata_init(struct vb_udata *udata, struct ib_ucontext *context)
{
	udata->base = (struct ib_udata){ .inbuf = udata, .inlen = sizeof(*udata) };
	udata->context = context;
	return &udata->base;
}

/* Those that are plugged in, which this does not start. Returns their number, or -ENOMEM. */
int vb_ib_devices(struct ib_device *devices[VB_MAX_ADAPTERS]);
/* NULL without memory. */
struct ib_device *vb_ib_device_of(const struct vb_adapter *adapter);

/* Starts the device. */
int vb_ucontext_open(struct ib_ucontext *context, struct ib_device *device);
/* vb_device_admit() for a call that makes something in @context, or asks its adapter. */
int vb_ucontext_admit(const struct ib_ucontext *context);
/* Destroys the objects that are left, newest first; in a forked child, those that it has made. */
void vb_ucontext_close(struct ib_ucontext *context);
bool vb_ucontext_inherited(const struct ib_ucontext *context);

void vb_uobject_add(struct ib_ucontext *context, struct ib_uobject *uobject,
		    int (*destroy)(struct ib_uobject *uobject));
void vb_uobject_remove(struct ib_uobject *uobject);

/*
 * The lock on the lists of objects, for short holds. It is recursive, and open in a forked child.
 * Take no other lock and call no device function under it.
 */
void vb_objects_lock(void);
void vb_objects_unlock(void);

#endif
