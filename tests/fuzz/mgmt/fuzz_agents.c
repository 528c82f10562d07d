// SPDX-License-Identifier: BSD-2-Clause
/* The management agents under libFuzzer, in a cluster that each input leaves to the next. */
#include "fabric/subnet.h"
#include "mad/agent.h"
#include "mgmt/random_mad.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool mend_cables(const struct vb_conditions *conditions, void *unused)
{
	(void)unused;
	for (uint32_t end = 0; end < vb_topology()->head->ends; end++)
		vb_cable_set(conditions, end, VB_CABLE_UP);
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static unsigned int runs;

	send_bytes(data, size);
	/* Or else it would soon have cut itself off. */
	if (++runs % 64 == 0) {
		MAD_LOCKED();

		vb_subnet_heal();
		vb_conditions_change(mend_cables, NULL);
	}
	return 0;
}
