/* SPDX-License-Identifier: BSD-2-Clause */
/* What libmlx5 keeps for an open device: the objects that programs know by number. */
#ifndef VB_MLX5_CONTEXT_H
#define VB_MLX5_CONTEXT_H

#include <infiniband/mlx5dv.h>
#include <pthread.h>

#include "device/mlx5/rings.h"
#include "util/hash_table.h"
#include "verbs/driver.h"

enum {
	COMPRESSION_FORMATS = MLX5DV_CQE_RES_FORMAT_HASH | MLX5DV_CQE_RES_FORMAT_CSUM |
			      MLX5DV_CQE_RES_FORMAT_CSUM_STRIDX
};

enum kind {
	KIND_PD,
	KIND_CQ,
	KIND_QP,
	KIND_RMP,
	KIND_DCT,
	KIND_MKEY,
	KIND_UMEM,
	KIND_UAR,
	KIND_RESERVED_QPN,
	KIND_CHANNEL,
	KIND_RDMA_CTRL,
	KIND_VAR,
	KIND_TRANSPORT_DOMAIN,
	KIND_TIS,
	KIND_TIR,
	KIND_RQ,
	KIND_SQ,
	KIND_RQT,
	KIND_Q_COUNTER,
	KIND_FLOW_TABLE,
	KIND_FLOW_GROUP,
	KIND_FLOW_ENTRY,
	KIND_FLOW_COUNTER,
	KIND_REFORMAT,
	KIND_MODIFY_HEADER,
	KIND_MATCHER,
	KIND_DR_DOMAIN,
	KIND_DR_TABLE,
	KIND_DR_MATCHER,
	KIND_DR_RULE,
	KIND_DR_ACTION,
	KIND_PACING,
	KIND_SCHEDULING_NODE,
	KIND_SCHEDULING_LEAF,
	KINDS
};

struct direct_context {
	struct ib_uobject uobject;
	pthread_mutex_t lock;		     /* recursive; held through each control call */
	struct vb_hash_table objects[KINDS]; /* by number */
	uint32_t last_number;		     /* of the kinds that the device does not number */

	struct vb_lock events_lock; /* taken under the device's locks */
	struct vb_list port_subscriptions;
	struct vb_observer observer;
	bool observing;
};

struct object {
	union {
		struct mlx5dv_devx_umem umem;
		struct mlx5dv_devx_uar uar;
		struct mlx5dv_mkey mkey;
		struct mlx5dv_devx_event_channel channel;
		struct mlx5dv_devx_cmd_comp completions;
		struct mlx5dv_pp pacing;
		struct mlx5dv_var var;
	} handle;
	enum kind kind;
	uint32_t number;
	struct direct_context *context;
	struct vb_hash_entry entry; /* zeroed until the object has its number */
	struct ib_uobject uobject;  /* unless verbs made the object */
	struct driver_data driver;  /* if verbs did, and have given out its number */
	/* Destroys what is behind the object. Not called in a forked child. May be NULL. */
	int (*destroy)(struct object *self);

	unsigned int users;
	struct object *uses[4];
	struct vb_list children, sibling; /* see object_publish_within() */
	struct vb_list subscriptions;
	uint8_t *description; /* the context that it was created with, or NULL */
	union {
		struct {
			struct ib_pd *pd;
			const struct user_pd *verbs_pd;
		};
		struct ib_cq *cq;
		struct ib_qp *qp;
		struct ib_srq *srq;
		struct vb_mlx5_uar *uar;
		struct {
			struct vb_mkey *key;
			struct ib_pd *key_pd;
			uint32_t key_flags, key_entries; /* of mlx5dv_create_mkey() */
		};
		struct {
			char *memory;
			size_t length;
			struct vb_mkey *pin; /* of a UMEM */
			bool is_mapped;	     /* by us, from a dma-buf */
		};
		struct ib_wq *wq;
		struct {
			struct vb_flow_action action; /* that names it, if one can */
			uint32_t level;		      /* of a table of direct rules */
		};
		struct {
			struct vb_flow *flow;
			struct mlx5dv_dr_action **dr_actions;
			size_t dr_action_count;
		};
		struct {
			enum vb_flow_domain domain;
			bool refuses_duplicates;
		};
		struct mlx5dv_dr_action *dr_action;
		struct ibv_context *verbs_context; /* of a matcher, for its flows */
		struct {
			uint32_t kbps;
			bool is_dedicated;
		};
		struct {
			struct vb_rate_limit *limit;
			unsigned int depth;
		};
		struct {
			int writer;
			bool omits_data, overflowed;
		};
	};
};

static inline const struct vb_adapter *direct_adapter(const struct direct_context *direct)
{
	return direct->uobject.context->device->hw;
}

/* 0, or an explained -EINVAL. */
#define refuse_if_null(argument) ((argument) ? 0 : vb_refuse(EINVAL, #argument " is NULL"))

/* Admits a call on @context: 0, or an explained error, such as for another model. */
int direct_admit(struct ibv_context *context);

/* Both admit the call and take the context's lock, which context_leave() releases. */
int context_enter(struct ibv_context *context, struct direct_context **direct);
int devx_enter(struct ibv_context *context, struct direct_context **direct);
/* The same for a call that has only an object. */
int object_enter(struct object *object);
void context_leave(struct direct_context *direct);

/* The functions below need the lock. An object is made, filled in, then published or discarded. */
struct object *object_new(struct direct_context *direct, enum kind kind);
void object_publish(struct object *object, uint32_t number, int (*destroy)(struct object *));
void object_discard(struct object *object);
/* It gets a copy of @description. */
struct object *object_new_described(struct direct_context *direct, enum kind kind,
				    const void *description, size_t length);
/* For the kinds that the device does not number. */
void object_publish_anew(struct object *object, int (*destroy)(struct object *));
/* The same, as a child of @parent, which it uses first. */
void object_publish_within(struct object *object, struct object *parent,
			   int (*destroy)(struct object *));
/* Keeps @used from being destroyed while @object lives. */
void object_use(struct object *object, struct object *used);
void object_unuse(struct object *object, struct object *used);
struct object *object_find(struct direct_context *direct, enum kind kind, uint32_t number);
/* Lets commands name an object of verbs, until verbs release *@slot. NULL without memory. */
struct object *object_adopt(struct direct_context *direct, enum kind kind, uint32_t number,
			    struct driver_data **slot);

/* Publishes a channel that is read at @ends[0] and written at @ends[1], or closes both. */
struct object *channel_publish(struct direct_context *direct, const int ends[2]);

/* Takes the lock itself. -EBUSY while another object uses this one. */
int object_destroy(struct object *object);
/* Takes the lock itself, to count one user less. */
void object_let_go(struct object *object);
/* object_destroy() for a call that has a result, and so can be made to fail. */
int object_admit_and_destroy(struct object *object);
const char *kind_name(enum kind kind);

#define handle_to_object(pointer) ((struct object *)(pointer))

#endif
