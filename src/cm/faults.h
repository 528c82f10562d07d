/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The faults cm-reject and cm-timeout. They strike the requests that a process sends, and those
 * that it gets, so either side can have them. All under the manager's lock.
 */
#ifndef VB_CM_FAULTS_H
#define VB_CM_FAULTS_H

#include "cm/conn.h"

struct cm_fate {
	enum cm_reject_reason reason; /* 0 if the request is not rejected, but goes unanswered */
	uint64_t wait;		      /* until a requester gives up, in ns */
};

/* Both return whether the request is struck. The first may mark @transaction. */
bool fault_on_own_request(uint64_t *transaction, struct cm_fate *fate);
bool fault_on_peer_request(uint64_t transaction, struct cm_fate *fate);

#endif
