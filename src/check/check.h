/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * --check, a sanitizer for verbs. The device calls it through its hooks, and the APIs through
 * these. Those of the data path are called only while vb_checking(); the others ask for themselves.
 */
#ifndef VB_CHECK_CHECK_H
#define VB_CHECK_CHECK_H

#include <verbatim/kernel_types.h>

#include "device/hca/hooks.h"
#include "util/site.h"

static inline bool vb_checking(void)
{
	return unlikely(vb_check_hooks);
}

/* Before the device is first started. */
void vb_check_start(void);

/* Around a call that posts requests, or polls by itself. Requests from elsewhere are not checked.
 */
void vb_check_enter(const struct site *site);
void vb_check_leave(void);

/* vb_qp_post_recv() and vb_srq_post(). @users counts the SRQ's QPs. */
int vb_check_post_recv(struct vb_qp *qp, const struct ibv_recv_wr *wr, struct site site);
int vb_check_post_srq_recv(struct vb_srq *srq, const atomic_t *users, const struct ibv_recv_wr *wr,
			   struct site site);

/* Around a poll. The second poisons what a failure leaves undefined. */
void vb_check_polling(void);
void vb_check_polled(struct vb_cqe *entries, int count);

/*
 * The program has made @object, by the current call. If it is still there when @owner ends, or the
 * process, it has leaked. @kind may be NULL, for one with no number.
 */
void vb_check_made(const void *object, const void *owner, const char *kind, uint32_t number);
void vb_check_name(const void *object, const char *kind, uint32_t number);
/* For what these know of, and anything else. */
void vb_check_gone(const void *object);
/* Before the objects that are left in it are destroyed. */
void vb_check_owner_ending(const void *owner);

/* One of an object's two kinds of event. */
struct check_events {
	const uint32_t *delivered, *acknowledged;
	const void *const *taken_at;
};

void vb_check_watch_events(const void *object, struct check_events events);
/* A destruction has waited long for so many. */
void vb_check_events_awaited(uint32_t missing, const void *taken_at);
void vb_check_surplus_acknowledged(uint32_t surplus, struct site site);

/* The device's queues, with the sizes that were asked. They end with vb_check_gone(). */
void vb_check_cq_sized(const struct vb_cq *cq);
void vb_check_srq_sized(const struct vb_srq *srq, uint32_t max_wr);
void vb_check_qp_sized(const struct vb_qp *qp, uint32_t max_send_wr, uint32_t max_recv_wr);
/* The current call has set its max_rd_atomic. */
void vb_check_reads_set(const struct vb_qp *qp);

/* Before a region's key stops leading to its memory. */
void vb_check_region_ending(const struct vb_mkey *region, const char *how);

/* Only while vb_checking(). @direction is an enum dma_data_direction. */
void vb_check_dma_mapped(uint64_t address, uint64_t size, int direction, struct site site);
void vb_check_dma_unmapped(uint64_t address, uint64_t size, int direction, struct site site);

/* As Linux's WARN() and might_sleep(), with or without --check. Hold no lock of the device. */
VB_COLD VB_PRINTF(1, 2) void vb_warn(const char *format, ...);
void vb_might_sleep(const char *call);

/* On a card, the current call would be refused without @capability, because of @what. */
void vb_check_capability(const char *capability, const char *what);

#endif
