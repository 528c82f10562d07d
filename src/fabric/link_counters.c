// SPDX-License-Identifier: BSD-2-Clause
/* The counters at each end of a cable. */
#include "fabric/link_counters.h"

#include <errno.h>
#include <stdlib.h>

#include "fabric/subnet.h"

static struct link_events *events_of(uint32_t end)
{
	return (struct link_events *)PORT_FILE_PART(link_events) + end;
}

void vb_link_count(uint32_t end, enum vb_link_event event, uint64_t amount)
{
	atomic_fetch_add_explicit(&events_of(end)->counts[event], amount, memory_order_relaxed);
}

static void read_events(uint32_t end, uint64_t counts[VB_LINK_EVENTS])
{
	port_file_load(counts, port_file_layout().link_events + end * sizeof(struct link_events),
		       sizeof(struct link_events));
}

/* No channel counts an operation on the direct path. */
static void take_from_adapter(uint32_t end, uint64_t totals[VB_LINK_COUNTERS])
{
	uint64_t own[VB_COUNTER_COUNT];

	vb_counters_sum(end, 1, own, NULL);
	totals[VB_LINK_XMIT_BYTES] = vb_bytes_sent(own);
	totals[VB_LINK_RCV_BYTES] = own[VB_COUNT_RX_BYTES] + own[VB_COUNT_DIRECT_RX_BYTES];
	totals[VB_LINK_XMIT_PACKETS] = own[VB_COUNT_TX_PACKETS] + own[VB_COUNT_DIRECT];
	totals[VB_LINK_RCV_PACKETS] = own[VB_COUNT_RX_PACKETS] + own[VB_COUNT_DIRECT_RX];
	totals[VB_LINK_DOWNED] = own[VB_COUNT_LINK_DOWNED];
	totals[VB_LINK_RCV_ERRORS] += own[VB_COUNT_RX_ERRORS];
	totals[VB_LINK_XMIT_DISCARDS] = own[VB_COUNT_TX_DISCARDS];
}

/* A packet that a cable loses arrives with a bad symbol, and fails its CRC. */
static void read_totals(uint32_t end, uint64_t totals[VB_LINK_COUNTERS])
{
	const uint32_t peer = vb_topology()->ends[end].peer;
	uint64_t near[VB_LINK_EVENTS], far[VB_LINK_EVENTS] = { 0 };

	read_events(end, near);
	if (peer != VB_NONE)
		read_events(peer, far);
	totals[VB_LINK_XMIT_BYTES] = near[VB_LEFT_BYTES];
	totals[VB_LINK_RCV_BYTES] = far[VB_LEFT_BYTES] - far[VB_LOST_BYTES];
	totals[VB_LINK_XMIT_PACKETS] = near[VB_LEFT_PACKETS];
	totals[VB_LINK_RCV_PACKETS] = far[VB_LEFT_PACKETS] - far[VB_LOST_PACKETS];
	totals[VB_LINK_SYMBOL_ERRORS] = totals[VB_LINK_RCV_ERRORS] = far[VB_LOST_PACKETS];
	totals[VB_LINK_DOWNED] = (conditions_read_end(end).changes + 1) / 2;
	totals[VB_LINK_RELAY_ERRORS] = near[VB_NOT_RELAYED];
	totals[VB_LINK_XMIT_DISCARDS] = near[VB_NOT_SENT];
	totals[VB_LINK_VL15_DROPPED] = near[VB_DROPPED_SMPS];
	totals[VB_LINK_QP1_DROPPED] = near[VB_DROPPED_GMPS];
	if (end < vb_topology()->head->adapter_ends)
		take_from_adapter(end, totals);
}

void vb_link_counters_read(uint32_t end, uint64_t values[VB_LINK_COUNTERS])
{
	uint64_t at_reset[VB_LINK_COUNTERS];

	vb_setting_read(end, counters_at_reset, at_reset);
	read_totals(end, values);
	for (int i = 0; i < VB_LINK_COUNTERS; i++)
		values[i] -= vb_min(values[i], at_reset[i]);
}

int vb_link_counters_reset(uint32_t end, unsigned int which)
{
	uint64_t at_reset[VB_LINK_COUNTERS], totals[VB_LINK_COUNTERS];

	vb_setting_read(end, counters_at_reset, at_reset);
	read_totals(end, totals);
	for (int i = 0; i < VB_LINK_COUNTERS; i++)
		if (which >> i & 1)
			at_reset[i] = totals[i];
	return vb_setting_write(end, counters_at_reset, at_reset);
}

void link_counters_clear(uint32_t end)
{
	const uint32_t peer = vb_topology()->ends[end].peer;

	vb_store(&events_of(end)->counts[VB_DROPPED_SMPS], 0);
	vb_store(&events_of(end)->counts[VB_DROPPED_GMPS], 0);
	if (peer != VB_NONE)
		vb_store(&events_of(peer)->counts[VB_LOST_PACKETS], 0);
	vb_setting_write(end, violation_offsets, NULL);
	vb_setting_write(end, counters_at_reset, NULL);
}

int vb_loads_read(uint64_t *bytes, struct vb_reason *why)
{
	const uint32_t ends = vb_topology()->head->ends;
	struct link_events *events = calloc(ends, sizeof(*events));
	const int err = events ? port_file_read(events, port_file_layout().link_events,
						ends * sizeof(*events), why)
			       : -ENOMEM;

	if (!events)
		vb_reason_set(why, "out of memory");
	for (uint32_t end = 0; !err && end < ends; end++)
		bytes[end] = vb_load(&events[end].counts[VB_LEFT_BYTES]);
	free(events);
	return err;
}
