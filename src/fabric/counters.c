// SPDX-License-Identifier: BSD-2-Clause
/* The device's counters. */
#include "fabric/counters.h"
#include "fabric/port_file.h"

#include <string.h>

const struct vb_counter_info vb_counter_info[VB_COUNTER_COUNT] = {
#define X(constant, name, meaning) [VB_COUNT_##constant] = { name, meaning },
	VB_COUNTERS(X)
#undef X
};

static _Atomic uint64_t *own_counters;

void counters_copy_to(_Atomic uint64_t *own)
{
	own_counters = own;
}

void vb_count(vb_port_t port, enum vb_counter counter, uint64_t amount)
{
	if (!amount || vb_port_index(port) >= VB_FABRIC_PORTS)
		return;
	atomic_fetch_add_explicit(&port_file->counters[vb_port_index(port)].values[counter], amount,
				  memory_order_relaxed);
	if (own_counters)
		atomic_fetch_add_explicit(&own_counters[counter], amount, memory_order_relaxed);
}

static int add_port(unsigned int index, uint64_t sums[VB_COUNTER_COUNT], struct vb_reason *why)
{
	uint64_t values[VB_COUNTER_COUNT];
	const bool mapped = port_file_is_mapped();
	const int err = mapped ? 0
			       : port_file_read(values, offsetof(struct port_file, counters[index]),
						sizeof(values), why);

	for (int i = 0; i < VB_COUNTER_COUNT; i++)
		sums[i] += mapped ? vb_load(&port_file->counters[index].values[i]) : values[i];
	return err;
}

int vb_counters_read(vb_port_t port, uint64_t values[VB_COUNTER_COUNT], struct vb_reason *why)
{
	int err = 0;

	memset(values, 0, VB_COUNTER_COUNT * sizeof(*values));
	for (unsigned int index = 0; !err && index < VB_FABRIC_PORTS; index++)
		if (port == VB_NO_PORT || index == vb_port_index(port))
			err = add_port(index, values, why);
	return err;
}
