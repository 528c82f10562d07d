/* SPDX-License-Identifier: BSD-2-Clause */
/* Faults on demand, for the layers above. Those below have device/hca/hooks.h. */
#ifndef VB_DEVICE_DEBUG_FAULT_FAULT_H
#define VB_DEVICE_DEBUG_FAULT_FAULT_H

#include "device/hca/hooks.h"
#include "link/channel.h"

/* set.c: as the device starts, before its thread does; after that thread; and in a forked child. */
void faults_start(void);
void faults_stop(void);
void faults_forget(void);
/* What `verbatim inject` asks of a running process. No new fault strikes before the second. */
void faults_accept_order(const char *order, struct vb_reason *reply);
void faults_take_effect(void);
/* blame.c: those that end by then, before they are forgotten. VB_NEVER gives all. */
void faults_report_unstruck(uint64_t until);
/* control.c. The first returns 0, or an explained negative errno. */
int faults_admit_call(void);
/* Whether a fault of @kind strikes a connection request. If so, it is copied to @struck. */
bool fault_strikes_connection(enum vb_fault_kind kind, struct vb_fault_spec *struck);

/* packets.c: the link's taps (see vb_link_client). */
void faults_send(struct vb_channel *channel, const struct vb_header *header, const void *payload);
void faults_receive(struct vb_channel *channel, const struct vb_packet *packet);
/* Sends what was still on its way, because this process is leaving. */
void faults_say_last_words(void);

#endif
