// SPDX-License-Identifier: BSD-2-Clause
/* The faults cm-reject and cm-timeout. */
#include "cm/faults.h"

#include "device/debug/fault/fault.h"

#define CM_FAULTS (VB_BIT(VB_FAULT_CM_REJECT) | VB_BIT(VB_FAULT_CM_TIMEOUT))

/*
 * If both sides have a fault, nth=1 must strike one request and not two. So the upper half of
 * the transaction id says which kinds have had their chance at the requester.
 */
#define JUDGED UINT32_C(0x76620000)

static bool judge(unsigned int kinds, struct cm_fate *fate)
{
	struct vb_fault_spec fault;

	*fate = (struct cm_fate){ 0 };
	if ((kinds & VB_BIT(VB_FAULT_CM_TIMEOUT)) &&
	    fault_strikes_connection(VB_FAULT_CM_TIMEOUT, &fault)) {
		fate->wait = fault.time;
		return true;
	}
	if ((kinds & VB_BIT(VB_FAULT_CM_REJECT)) &&
	    fault_strikes_connection(VB_FAULT_CM_REJECT, &fault))
		fate->reason = fault.reason;
	return fate->reason;
}

bool fault_on_own_request(uint64_t *transaction, struct cm_fate *fate)
{
	const unsigned int kinds = vb_load(&faults_armed) & CM_FAULTS;

	if (kinds)
		*transaction = (uint64_t)(JUDGED | kinds) << 32 | (uint32_t)*transaction;
	return judge(kinds, fate);
}

bool fault_on_peer_request(uint64_t transaction, struct cm_fate *fate)
{
	/* A request that is struck comes again, and must fare the same. */
	static struct {
		uint64_t transaction;
		struct cm_fate fate;
	} struck[256];
	static size_t strikes;
	const uint32_t mark = transaction >> 32;

	for (size_t i = 0; i < vb_min(strikes, ARRAY_SIZE(struck)); i++) {
		if (struck[i].transaction == transaction) {
			*fate = struck[i].fate;
			return true;
		}
	}
	if (!judge((mark & ~CM_FAULTS) == JUDGED ? ~mark : CM_FAULTS, fate))
		return false;
	struck[strikes % ARRAY_SIZE(struck)].transaction = transaction;
	struck[strikes++ % ARRAY_SIZE(struck)].fate = *fate;
	return true;
}
