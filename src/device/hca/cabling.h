/* SPDX-License-Identifier: BSD-2-Clause */
/* How this process follows the fabric's cables and slots, and tells its program of them. */
#ifndef VB_DEVICE_HCA_CABLING_H
#define VB_DEVICE_HCA_CABLING_H

#include "device/hca/cut.h"
#include "util/barrier.h"

/* The version of the conditions at the last review. */
extern _Atomic uint64_t reviewed_version;

/* For a new member. Returns 0 or an explained negative errno. */
int cabling_start(void);
/* Acts on what has changed since the last call. Cheap if nothing has. Hold no lock. */
void cabling_review(void);

/*
 * Whether a packet that has come is lost, and why. One that was sent before the cable was pulled
 * is delivered ahead of the review; one that was sent after its return may come ahead of that.
 */
static inline bool cabling_drops(vb_port_t from, vb_port_t to, struct vb_reason *why)
{
	return unlikely(vb_load(&reviewed_version) & (VB_BROKEN | VB_MANAGED)) &&
	       vb_ports_explain_cut(from, to, why);
}

#endif
