/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * --check, a sanitizer for verbs. These are its hooks in libibverbs; without the option each does
 * nothing. On the data path it is reached through other post and poll functions, and as the
 * device's check hooks.
 */
#ifndef VB_VERBS_CHECK_CHECK_H
#define VB_VERBS_CHECK_CHECK_H

#include "verbs/objects.h"

/* Before the device is opened. */
void check_start(void);
/* After all other operations are installed. */
void check_install_ops(struct verbs_context *verbs);
void check_opened(struct ib_ucontext *context);
/* Before the objects that are left in it are destroyed. */
void check_closing(struct ib_ucontext *context);

/* When the object is complete. Sizes are those that the program asked for. */
void check_cq_created(struct user_cq *cq);
void check_cq_resized(struct user_cq *cq);
void check_srq_created(struct user_srq *srq, const struct ibv_srq_init_attr_ex *attr);
void check_srq_resized(struct user_srq *srq, uint32_t max_wr);
void check_qp_created(struct user_qp *qp, const struct ibv_qp_cap *cap);

/* Before a region's key stops leading to its memory. */
void check_region_ending(const struct user_mr *mr, const char *how);

/* With @mutex, before a destruction waits for events. Warns if that takes long. */
void check_await_events(const struct event_source *source, pthread_mutex_t *mutex,
			pthread_cond_t *cond, const uint32_t *acknowledged, uint32_t delivered);

#endif
