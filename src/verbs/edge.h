/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of libibverbs share among themselves. */
#ifndef VB_VERBS_EDGE_H
#define VB_VERBS_EDGE_H

#include <stdlib.h>
#include <sys/mman.h>

#include "check/check.h"
#include "device/hca/adapter.h"
#include "verbs/driver.h"

#define refuse_null(error, ...) return_null(vb_refuse(error, __VA_ARGS__))
#define refuse_positive(error, ...) return_errno(vb_refuse(error, __VA_ARGS__))

/* The header's inline functions call these through the context. Each file installs its own. */
void install_query_ops(struct verbs_context *verbs);
void install_domain_ops(struct verbs_context *verbs);
void install_memory_ops(struct verbs_context *verbs);
void install_device_memory_ops(struct verbs_context *verbs);
void install_cq_ops(struct verbs_context *verbs);
void install_srq_ops(struct verbs_context *verbs);
void install_qp_ops(struct verbs_context *verbs);
void install_post_ops(struct verbs_context *verbs);
void install_ethernet_ops(struct verbs_context *verbs);
void install_flow_ops(struct verbs_context *verbs);
void install_absent_ops(struct verbs_context *verbs);
/* @wc_flags say which fields the program will read. */
void install_extended_poll(struct user_cq *cq, uint64_t wc_flags);
void install_batch_ops(struct user_qp *qp);

/* For --check, once each is complete. */
void check_context_ops(struct verbs_context *verbs);
void check_cq(struct user_cq *cq);
void check_srq(struct user_srq *srq);
void check_qp(struct user_qp *qp);
void check_wq(struct user_wq *wq);

/* Checks that none of the named pointers is NULL. rdma-core would crash. */
#define require(...) \
	require_all(POINTERS(__VA_ARGS__), ARRAY_SIZE(POINTERS(__VA_ARGS__)), #__VA_ARGS__)
#define POINTERS(...) ((const void *const[]){ __VA_ARGS__ })
int require_all(const void *const *pointers, size_t count, const char *names);

/* Zeroed memory for an object, or NULL with errno set. */
void *new_object(size_t size);
/* Frees an object that could not be made, and returns NULL with errno set. */
void *abandon(void *object, long error);
/* Checks that an object from @theirs may be used in @ours. */
int check_context(struct ibv_context *ours, struct ibv_context *theirs, const char *what);
/* The same for an object that may be NULL. */
#define check_belongs(ours, object, what) \
	((object) ? check_context(ours, (object)->context, what) : 0)

/* A queue that is made on a parent domain takes its memory from that domain's allocator. */
struct ib_udata *udata_for(struct vb_udata *udata, struct ibv_context *context, struct ibv_pd *pd);
void hold_pd(struct ibv_pd *pd);
void release_pd(struct ibv_pd *pd);
void release_driver_data(struct driver_data *driver);

/* Handles that can be imported. @destroy also tells their kinds apart. */
void share_handle(struct shared_handle *self, struct ibv_context *context,
		  int (*destroy)(struct ib_uobject *), struct shared_handle *original);
/* Safe twice. */
void drop_handle(struct shared_handle *self);
/* Drops @self and returns true, unless it is the last handle on a living object. */
bool drop_alias(struct shared_handle *self, bool living);
/* Call it, and use the result, under vb_objects_lock(). */
struct shared_handle *find_handle(struct ibv_context *context, uint32_t number,
				  int (*destroy)(struct ib_uobject *));
#define for_each_alias(alias, object) \
	vb_list_for_each(alias, &(object)->shared.aliases, shared.aliases)

struct ibv_mr *register_memory(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			       unsigned int access);
struct ibv_mr *register_device_memory(struct ibv_pd *pd, struct dm_block *block, uint64_t offset,
				      size_t length, unsigned int access);
int check_in_buffer(const struct ibv_buf *buf, const struct ibv_pd *pd, const void *address,
		    size_t length);

/* vb_device_admit(), for a call about the adapter or a port, which a forked child may make too. */
int admit_adapter(struct ibv_context *context);
int admit_user_port(struct ibv_context *context, uint32_t port_num);

/* Events: the core's handler for an object whose context is its struct event_source. */
void raise_async_event(struct ib_event *event, void *source);
struct event_source async_source(struct ibv_context *context, void *element);
/*
 * Drops the undelivered events, and waits until *@acknowledged has caught up with the rest. What
 * is dropped does not come back, so first make sure that the destruction will not be refused.
 */
void settle_events(struct event_source *source, pthread_mutex_t *mutex, pthread_cond_t *cond,
		   const uint32_t *acknowledged);

/* Tells threads apart, so that one which comes back for a lock that it holds does not hang. */
static inline const void *this_thread(void)
{
	return (const void *)&vb_current_call;
}

/* Posting */
static inline bool in_batch(const struct user_qp *qp)
{
	return vb_load(&qp->batcher) == this_thread();
}

/* vb_sq_begin(), for a thread that may hold the send queue already. */
static inline int begin_sending(const struct user_qp *qp)
{
	if (unlikely(in_batch(qp)))
		return vb_refuse(EINVAL,
				 "this thread has not completed or aborted its ibv_wr_start()");
	return vb_sq_begin(qp->hw);
}

int fill_bind(const struct user_qp *qp, struct vb_wqe *wqe, const struct ibv_mw *mw, uint32_t rkey,
	      const struct ibv_mw_bind_info *info);
int post_to_receive_queue(struct vb_qp *hw, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

/* Names @wr as the request that failed, and yields the positive errno. */
#define refuse_request(bad_wr, wr, error) \
	((bad_wr) ? (void)(*(bad_wr) = (wr)) : (void)0, return_errno(error))

/* libmlx5 binds a window of either type by a request. */
static inline int check_type_2(const struct ibv_mw *mw)
{
	if (mw && mw->type != IBV_MW_TYPE_2 && !is_mlx5(mw->context))
		return vb_refuse(EINVAL, "a window of type 1 is bound with ibv_bind_mw()");
	return 0;
}

static inline int fill_datagram(const struct user_qp *qp, struct vb_wqe *wqe, struct ibv_ah *ah,
				uint32_t qpn, uint32_t qkey)
{
	if (unlikely(!ah))
		return vb_refuse(EINVAL, "a datagram needs an address handle");
	if (unlikely(refuses_ah(qp, ah)))
		return -EINVAL;
	wqe->av = to_user_ah(ah)->av;
	wqe->target = qpn;
	wqe->rkey = qkey;
	return 0;
}

#endif
