/* SPDX-License-Identifier: BSD-2-Clause */
/* This member's QP 1, which carries the manager's messages. All under the manager's lock. */
#ifndef VB_MAD_GSI_H
#define VB_MAD_GSI_H

#include "device/hca/av.h"

enum {
	MAD_SIZE = 256,
	GSI_RECEIVES = 2048,
	GSI_BATCH = 32,
	GSI_POLLS_TO_EMPTY = GSI_RECEIVES / GSI_BATCH,
};

/* The QP 1 of another host. Those of our own fabric have numbers of their own. */
enum {
	GSI_REMOTE_QPN = 1
};

/* A QP 1 that we exchange messages with. */
struct gsi_peer {
	uint32_t qpn;
	struct vb_av av; /* global only on Ethernet */
};

/* @wake is called, from any thread and with no regard to the lock, when gsi_poll() has work. */
int gsi_start(void (*wake)(void));

/* Makes the link to @peer now, so that a want of descriptors or memory is the caller's error. */
int gsi_reach(const struct gsi_peer *peer);

/* A datagram may be lost, and so this cannot fail. */
void gsi_send(const struct gsi_peer *to, const uint8_t mad[MAD_SIZE]);

/* Hands a bounded number of messages to @receive. Returns whether more may be waiting. */
bool gsi_poll(void (*receive)(const uint8_t *mad, size_t length, const struct gsi_peer *from));

/* Asks for one call of @wake. Returns whether messages have come before that took effect. */
bool gsi_arm(void);

#endif
