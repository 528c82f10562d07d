/* SPDX-License-Identifier: BSD-2-Clause */
/* Faults on demand, as the rest of the device meets them. With none set, each hook is a branch. */
#ifndef VB_DEVICE_DEBUG_FAULT_FAULT_H
#define VB_DEVICE_DEBUG_FAULT_FAULT_H

#include <infiniband/verbs.h>

#include "link/channel.h"
#include "util/fault_spec.h"

struct vb_qp;

/* A mask of the kinds that this process has been given. */
extern _Atomic unsigned int faults_armed;

static inline bool fault_is_armed(unsigned int kinds)
{
	return unlikely(vb_load(&faults_armed) & kinds);
}

/* set.c: as the device starts, before its thread does; after that thread; and in a forked child. */
void faults_start(void);
void faults_stop(void);
void faults_forget(void);
/* What `verbatim inject` asks of a running process. */
void faults_take_order(const char *order, struct vb_reason *reply);
/* For the selector qp=, which counts QPs as they are created. */
void faults_note_qp(uint32_t qpn);

/* control.c. The first two return 0, or an explained negative errno. */
int faults_admit_call(void);
int faults_pin(uint64_t address, uint64_t length);
void faults_unpin(uint64_t address, uint64_t length);
/* Whether a fault of @kind strikes a connection request. If so, it is copied to @struck. */
bool fault_strikes_connection(enum vb_fault_kind kind, struct vb_fault_spec *struck);

/* outage.c */
bool fault_port_is_down(void);
/* Brings the port and the device to the state that is due, and raises what is not yet raised. */
void outage_review(void);

/* work.c. These need the QP's lock, and return IBV_WC_SUCCESS unless a fault strikes. */
#define FAULTS_ON_RECEIVES (VB_BIT(VB_FAULT_RNR) | VB_BIT(VB_FAULT_WC_ERROR))
#define FAULT_NOT_READY IBV_WC_RNR_RETRY_EXC_ERR
enum ibv_wc_status fault_on_request(struct vb_qp *qp, enum vb_op op, struct vb_reason *why);
/* For a message that has found its receive. */
enum ibv_wc_status fault_on_receive(struct vb_qp *qp, enum vb_op op, struct vb_reason *why);
/* Fails the peer's QP too, if it would have on a card. Needs no route open. */
void fault_tell_responder(struct vb_qp *qp, enum ibv_wc_status status);
/* Acts on a VB_OP_FAULT. Needs only the channel's rx_lock. */
void fault_take_notice(struct vb_channel *channel, const struct vb_header *header);

/* packets.c: the link's taps (see vb_link_client). */
void faults_send(struct vb_channel *channel, const struct vb_header *header, const void *payload);
void faults_receive(struct vb_channel *channel, const struct vb_packet *packet);
/* The QP is reset. Needs its lock, and no route open. */
void faults_forget_qp(uint32_t qpn);
/* Sends what was still on its way, because this process is leaving. */
void faults_say_last_words(void);

#endif
