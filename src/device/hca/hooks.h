/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Every call that the device makes upward: to what lies beside the plain path, and from a queue to
 * its QPs. Each part that is named here defines its hooks. With that part unused, each is a branch.
 */
#ifndef VB_DEVICE_HCA_HOOKS_H
#define VB_DEVICE_HCA_HOOKS_H

#include <infiniband/verbs.h>

#include "link/packet.h"
#include "util/barrier.h"
#include "util/fault_spec.h"

struct access;
struct recv_ring;
struct vb_adapter;
struct vb_buffer;
struct vb_channel;
struct vb_cq;
struct vb_cqe;
struct vb_flow_object;
struct vb_mkey;
struct vb_qp;
struct vb_recv_queue;
struct vb_rqe;
struct vb_rss;
struct vb_srq;
struct vb_task;
struct vb_wqe;

/* device.c */

/* By enum pool_kind. */
extern const size_t pool_object_sizes[];

/* transport/ */

/* The task vb_cq::fail_users. */
void qps_fail_users_of_cq(struct vb_task *task);
/* The completions that posted work will bring, unless something holds it up. Hold no lock. */
uint32_t qps_completions_coming(struct vb_cq *cq);
/* Fails the QPs of @adapter, or with NULL those of all. Hold no lock. */
void qps_fail_all(const struct vb_adapter *adapter);
/* After a change that concerns every QP. Hold no lock. */
void slow_review_all(void);
void responders_forget_srq(const struct vb_srq *srq);

/* eth/ */

/* Takes the frames at the start of a run of packets, and returns what follows them. */
const struct vb_packet *frames_deliver(const struct vb_channel *channel,
				       const struct vb_packet *packet, const struct vb_packet *end);
/* For a QP that is reset, and one that is freed. frames_send() is in transport.h. */
void frames_abandon(struct vb_qp *qp);
void frames_release(struct vb_qp *qp);
int rss_create(const struct vb_rss *config, struct vb_flow_object **tir);
/* Whether the tables of RDMA let a packet through, once tap_open() has it come by. */
bool steering_passes_rdma(const struct vb_channel *channel, const struct vb_header *header,
			  bool outbound);
void flows_reset(void);

/* mlx5/: the ring behind a CQ. Under the CQ's lock, but for the last three. */

bool cq_ring_append(struct vb_cq *cq, const struct vb_cqe *entry);
/* @arming is an enum vb_cq_arming. Returns whether cq_notify() is due already. */
bool cq_ring_arm(struct vb_cq *cq, unsigned int arming);
/* Drops the entries that the program has taken from the ring. */
void cq_ring_catch_up(struct vb_cq *cq);
/* Tells the doorbell record of those that verbs have taken. */
void cq_ring_publish(struct vb_cq *cq);
/* Follows the CQ to its new capacity, into @memory, which gets the old ring in return. */
void cq_ring_move(struct vb_cq *cq, struct vb_buffer *memory);
uint32_t cq_ring_capacity(const struct vb_cq *cq);
int cq_ring_alloc(const struct vb_cq *cq, uint32_t capacity, struct vb_buffer *memory);
void cq_ring_free(struct vb_cq *cq);
/* Shows the entries of frames that it has held back to compress them. */
void cq_ring_flush(struct vb_cq *cq);

/* mlx5/: the ring behind a receive queue. Under the lock of the queue's owner, but for the last. */

/* Brings rq->posted up to date with the doorbell record. */
void recv_ring_catch_up(struct vb_recv_queue *rq);
void recv_ring_post(struct vb_recv_queue *rq, uint64_t wr_id, const struct ibv_sge *sg,
		    int num_sge);
bool recv_ring_claim(struct vb_recv_queue *rq, struct vb_rqe *to);
void recv_ring_free(struct recv_ring *ring);

/* mlx5/: the rings of a QP. Under its lock, unless it says otherwise. */

/* Takes in what the program has rung for. Hold no lock. */
void send_ring_poll(struct vb_qp *qp);
/* Gives the requests that verbs are committing their places in the ring. */
void send_ring_account(struct vb_qp *qp);
/* In ERR a receive is flushed as soon as its record shows it. */
void mlx5_qp_failed(struct vb_qp *qp);
void mlx5_qp_reset(struct vb_qp *qp);
/* Hold no lock. */
void mlx5_qp_free(struct vb_qp *qp);
/* Whether @wqe, the next to begin, must wait for all earlier ones and then ask mlx5_admit(). */
bool mlx5_holds_back(struct vb_qp *qp, const struct vb_wqe *wqe);
bool mlx5_admit(struct vb_qp *qp, struct vb_wqe *wqe);
/* Completes the oldest request with an error, if that need not fail the QP. */
bool mlx5_fail_stream(struct vb_qp *qp, enum ibv_wc_status status, const char *why);

/* debug/ */

/* From now until the device stops every packet comes by, so nothing uses CMA. */
void tap_open(void);

/* debug/fault/ */

/* A mask of the kinds that this process has been given. */
extern _Atomic unsigned int faults_armed;

static inline bool fault_is_armed(unsigned int kinds)
{
	return unlikely(vb_load(&faults_armed) & kinds);
}

/* For the selector qp=, which counts QPs as they are created. */
void faults_note_qp(uint32_t qpn);
/* Returns 0, or an explained negative errno. */
int faults_pin(uint64_t address, uint64_t length);
void faults_unpin(uint64_t address, uint64_t length);
/* Whether a fault has this process's ports down, be the device started or not. */
bool fault_port_looks_down(void);
/* Brings the port and the device to the state that is due, and raises what is not yet raised. */
void outage_review(void);

/* These need the QP's lock, and return IBV_WC_SUCCESS unless a fault strikes. */
#define FAULTS_ON_RECEIVES (VB_BIT(VB_FAULT_RNR) | VB_BIT(VB_FAULT_WC_ERROR))
#define FAULT_NOT_READY IBV_WC_RNR_RETRY_EXC_ERR
enum ibv_wc_status fault_on_request(struct vb_qp *qp, enum vb_op op, struct vb_reason *why);
/* For a message that has found its receive. */
enum ibv_wc_status fault_on_receive(struct vb_qp *qp, enum vb_op op, struct vb_reason *why);
/* For a QP that gives up waiting: names a fault of these @kinds, its own or the peer's, if any. */
bool fault_blame(struct vb_qp *qp, unsigned int kinds, struct vb_reason *culprit);
/* Fails the peer's QP too, if it would have on a card. Needs no route open. */
void fault_tell_responder(struct vb_qp *qp, enum ibv_wc_status status);
/* Acts on a VB_OP_FAULT. Needs only the channel's rx_lock. */
void fault_take_notice(struct vb_channel *channel, const struct vb_header *header);
/* The QP is reset. Needs its lock, and no route open. */
void faults_forget_qp(uint32_t qpn);

/* check/ */

/* Each is called under the QP's lock, unless it says otherwise. */
struct vb_check_hooks {
	/*
	 * The requests from @first on have been posted. Returns true to have them wait for
	 * vb_qp_run_and_unlock(), for the QP's task, or for whatever else moves the queue.
	 */
	bool (*posted)(struct vb_qp *qp, uint32_t first);
	/* A receive has its data and its completion, which is about to show. */
	void (*received)(struct vb_qp *qp, struct vb_cqe *entry);
	/* A peer's request is about to use this memory. */
	void (*accessing)(const struct access *access);
	/* The device is about to read or write at an address of the kernel's DMA API. */
	void (*dma)(uint64_t address, uint64_t length, bool writing);
	/* A region has other pages now, or none. No lock. */
	void (*pinned)(const struct vb_mkey *region, int64_t more_locked);
	/* Pages of a region that have left the program by @departure were used, for the first time.
	 */
	void (*stale)(const struct vb_mkey *region, const char *departure);
	/* A response says that the peer takes only @limit READs at once, fewer than the QP may
	 * send. */
	void (*overasked)(const struct vb_qp *qp, uint32_t limit);
	/* The doorbell record has long been so many blocks ahead, with no doorbell. No lock. */
	void (*unrung)(const struct vb_qp *qp, uint32_t blocks);
	/* The QP is about to discard its work, and those of its completions that are unpolled. */
	void (*resetting)(struct vb_qp *qp);
	/* The same for an SRQ, with no lock. */
	void (*destroying)(struct vb_srq *srq);
};

/* NULL without --check. Set once, before the device is first started. */
extern const struct vb_check_hooks *vb_check_hooks;

#endif
