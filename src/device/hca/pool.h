/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where QPs, CQs, SRQs and keys live: in a mapped file of the fabric. So `verbatim status` can
 * read them while the process is stopped, and the data path does nothing to be seen.
 */
#ifndef VB_DEVICE_HCA_POOL_H
#define VB_DEVICE_HCA_POOL_H

#include <stdint.h>

enum pool_kind {
	POOL_QP,
	POOL_CQ,
	POOL_SRQ,
	POOL_MKEY,
	POOL_PD,
	POOL_CONTEXT,
	POOL_CM_ID,
	POOL_KINDS
};

/* Needs the fabric. Objects for which the disk has no room work as usual, and are not seen. */
void pool_start(void);
/* When no object is left. */
void pool_stop(void);
/* In a forked child, whose inherited objects stay readable. */
void pool_forget(void);

/* A zeroed object, or NULL. A QP is followed by room for one receive. */
void *pool_alloc(enum pool_kind kind);
void pool_free(void *object);

/* What only the layers above know: that a CQ's events go to a completion channel. */
struct vb_cq;
void vb_pool_note_channel(struct vb_cq *cq);
/* That a thread begins (positive) or ends (negative) to wait for events to be acknowledged. */
void vb_pool_note_awaited(int events);

#endif
