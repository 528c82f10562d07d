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

enum {
	ENDS_PER_READ = 16
};

static _Atomic uint64_t *own_counters;

void counters_copy_to(_Atomic uint64_t *own)
{
	own_counters = own;
}

static struct port_counters *counters_of(uint32_t end)
{
	return (struct port_counters *)PORT_FILE_PART(counters) + end;
}

void vb_count(vb_port_t port, enum vb_counter counter, uint64_t amount)
{
	const uint32_t end = amount ? vb_port_end(port) : VB_NONE;

	if (end == VB_NONE)
		return;
	atomic_fetch_add_explicit(&counters_of(end)->values[counter], amount, memory_order_relaxed);
	if (own_counters)
		atomic_fetch_add_explicit(&own_counters[counter], amount, memory_order_relaxed);
}

void counters_clear(uint32_t end)
{
	for (int i = 0; i < VB_COUNTER_COUNT; i++)
		vb_store(&counters_of(end)->values[i], 0);
}

int vb_counters_sum(uint32_t first, uint32_t count, uint64_t sums[VB_COUNTER_COUNT],
		    struct vb_reason *why)
{
	const bool mapped = port_file_is_mapped();
	struct port_counters copies[ENDS_PER_READ];
	int err = 0;

	memset(sums, 0, VB_COUNTER_COUNT * sizeof(*sums));
	for (uint32_t i = 0; !err && i < count; i++) {
		struct port_counters *its =
			mapped ? counters_of(first + i) : &copies[i % ENDS_PER_READ];

		if (its == copies)
			err = port_file_read(
				copies, port_file_layout().counters + (first + i) * sizeof(*its),
				vb_min(count - i, ENDS_PER_READ) * sizeof(*its), why);
		for (int counter = 0; counter < VB_COUNTER_COUNT; counter++)
			sums[counter] += vb_load(&its->values[counter]);
	}
	return err;
}

int vb_counters_read(vb_port_t port, uint64_t values[VB_COUNTER_COUNT], struct vb_reason *why)
{
	if (port == VB_NO_PORT)
		return vb_counters_sum(0, vb_topology()->head->adapter_ends, values, why);
	return vb_counters_sum(vb_port_end(port), 1, values, why);
}
