/* SPDX-License-Identifier: BSD-2-Clause */
/* How this process follows the fabric's cables and slots, and tells its program of them. */
#ifndef VB_DEVICE_HCA_CABLING_H
#define VB_DEVICE_HCA_CABLING_H

#include "device/hca/port.h"
#include "util/barrier.h"

/* A mask, by vb_port_index(), of the ports that were down at the last review. */
extern _Atomic uint64_t ports_seen_down;

/* For a new member. Returns 0 or an explained negative errno. */
int cabling_start(void);
/* Acts on what has changed since the last call. Cheap if nothing has. Hold no lock. */
void cabling_review(void);

/* Whether QPs between these ports must look at their cables. */
static inline bool cabling_suspects(vb_port_t a, vb_port_t b)
{
	const uint64_t down = vb_load(&ports_seen_down);

	return unlikely(down) && (down >> a % VB_FABRIC_PORTS | down >> b % VB_FABRIC_PORTS) & 1;
}

/*
 * Whether a packet that has come is lost, and why. One that was sent before the cable was pulled
 * is delivered ahead of the review; one that was sent after its return may come ahead of that.
 */
static inline bool cabling_drops(vb_port_t from, vb_port_t to, struct vb_reason *why)
{
	return cabling_suspects(from, to) && vb_ports_explain_cut(to, from, why);
}

#endif
