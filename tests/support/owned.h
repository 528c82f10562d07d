/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Objects that the harness destroys, newest first, when the test ends. That must succeed too.
 * Each thread has its own, and any but the test's calls destroy_all_owned() itself.
 */
#ifndef TESTS_SUPPORT_OWNED_H
#define TESTS_SUPPORT_OWNED_H

#include <infiniband/verbs.h>

#include "runner.h"

/* Returns 0 on success. */
typedef int (*destructor_fn)(void *object);

/* Fails the test, naming `what` and errno, if the object is NULL. Returns the object. */
void *own_with(void *object, destructor_fn destructor, const char *what);
/* Destroys an owned object now. */
void destroy_owned(void *object);
/* The test has destroyed the object itself, or leaves it on purpose. */
void disown(void *object);
void destroy_all_owned(void);

#define destroy(object) HERE(destroy_owned(object))

#define FOR_EACH_OWNED_TYPE(X)                        \
	X(ibv_context, ibv_close_device)              \
	X(ibv_pd, ibv_dealloc_pd)                     \
	X(ibv_td, ibv_dealloc_td)                     \
	X(ibv_mr, ibv_dereg_mr)                       \
	X(ibv_mw, ibv_dealloc_mw)                     \
	X(ibv_dm, ibv_free_dm)                        \
	X(ibv_ah, ibv_destroy_ah)                     \
	X(ibv_comp_channel, ibv_destroy_comp_channel) \
	X(ibv_cq, ibv_destroy_cq)                     \
	X(ibv_cq_ex, ibv_destroy_cq)                  \
	X(ibv_srq, ibv_destroy_srq)                   \
	X(ibv_qp, ibv_destroy_qp)                     \
	X(ibv_xrcd, ibv_close_xrcd)

#define DECLARE_DESTRUCTOR(type, function) int destruct_##type(void *object);
FOR_EACH_OWNED_TYPE(DECLARE_DESTRUCTOR)

#define DESTRUCTOR_CHOICE(type, function) , struct type * : destruct_##type
#define DESTRUCTOR_OF(call) _Generic((call)FOR_EACH_OWNED_TYPE(DESTRUCTOR_CHOICE))

/* struct ibv_pd *pd = owned(ibv_alloc_pd(context)); */
#define owned(call) HERE(owned_quietly(call))
/* For helpers, which leave their caller's line noted. */
#define owned_quietly(call) (typeof(call))own_with(call, DESTRUCTOR_OF(call), #call)

/* Zeroed, page-aligned memory with an inaccessible page on either side. */
void *owned_pages(size_t size);

/* The path of a new directory, which is removed with all that is in it. */
const char *owned_directory(void);

#endif
