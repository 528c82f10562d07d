// SPDX-License-Identifier: BSD-2-Clause
/* The performance management agent of every node: IBA 16.1. */
#include <string.h>

#include "device/device.h"
#include "mgmt/sma.h"

enum {
	PM_CLASS_VERSION = 1,
	DATA_OFFSET = 64,
	PORT_COUNTERS = 0x12,
	PORT_COUNTERS_EXTENDED = 0x1d,
	ALL_PORTS = 0xff,
	RESPONSE_TIME = 18,

	HAS_ALL_PORTS = 1 << 8,
	HAS_EXTENDED_WIDTH = 1 << 10, /* without the counts of unicast and multicast packets */
	HAS_QP1_DROPPED = 1 << 15,
};

/* What is not listed never happens here, and reads as 0. */
static const struct counter {
	uint16_t attribute;
	uint8_t select; /* its bit of CounterSelect, and from 16 on of CounterSelect2 */
	enum vb_link_counter source;
	unsigned int field;
} counters[] = {
	{ PORT_COUNTERS, 0, VB_LINK_SYMBOL_ERRORS, AT(32, 16) },
	{ PORT_COUNTERS, 2, VB_LINK_DOWNED, AT(56, 8) },
	{ PORT_COUNTERS, 3, VB_LINK_RCV_ERRORS, AT(64, 16) },
	{ PORT_COUNTERS, 5, VB_LINK_RELAY_ERRORS, AT(96, 16) },
	{ PORT_COUNTERS, 6, VB_LINK_XMIT_DISCARDS, AT(112, 16) },
	{ PORT_COUNTERS, 17, VB_LINK_QP1_DROPPED, AT(160, 16) },
	{ PORT_COUNTERS, 11, VB_LINK_VL15_DROPPED, AT(176, 16) },
	{ PORT_COUNTERS, 12, VB_LINK_XMIT_BYTES, AT(192, 32) },
	{ PORT_COUNTERS, 13, VB_LINK_RCV_BYTES, AT(224, 32) },
	{ PORT_COUNTERS, 14, VB_LINK_XMIT_PACKETS, AT(256, 32) },
	{ PORT_COUNTERS, 15, VB_LINK_RCV_PACKETS, AT(288, 32) },
	{ PORT_COUNTERS_EXTENDED, 0, VB_LINK_XMIT_BYTES, AT(64, 64) },
	{ PORT_COUNTERS_EXTENDED, 1, VB_LINK_RCV_BYTES, AT(128, 64) },
	{ PORT_COUNTERS_EXTENDED, 2, VB_LINK_XMIT_PACKETS, AT(192, 64) },
	{ PORT_COUNTERS_EXTENDED, 3, VB_LINK_RCV_PACKETS, AT(256, 64) },
};

static uint16_t show_class(uint32_t port, uint8_t *data)
{
	const struct umad_class_port_info info = { UMAD_BASE_VERSION, PM_CLASS_VERSION,
						   htobe16(HAS_EXTENDED_WIDTH | HAS_QP1_DROPPED |
							   (vb_is_port0(port) ? HAS_ALL_PORTS : 0)),
						   htobe32(RESPONSE_TIME) };

	memcpy(data, &info, sizeof(info));
	return 0;
}

/* As a mask of enum vb_link_counter. */
static unsigned int selected(uint16_t attribute, const uint8_t *data)
{
	const uint32_t select = get(data, COUNTERS_SELECT) | get(data, COUNTERS_SELECT2) << 16;
	unsigned int mask = 0;

	for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
		if (counters[i].attribute == attribute && select >> counters[i].select & 1)
			mask |= 1U << counters[i].source;
	return mask;
}

static uint16_t show_counters(uint32_t port, uint16_t attribute, bool reset, uint8_t *data)
{
	const uint32_t node = vb_node_with(port);
	const unsigned int number = get(data, COUNTERS_PORT_SELECT) ?: port_number(port);
	const bool all = number == ALL_PORTS && vb_is_switch(node);
	uint64_t sums[VB_LINK_COUNTERS] = { 0 }, values[VB_LINK_COUNTERS];
	int err = 0;

	if (number > node_port_count(node) && !all)
		return UMAD_STATUS_INVALID_ATTR_VALUE;
	vb_device_update_counters();
	vb_for_each_end(end, &vb_topology()->nodes[node]) {
		if (!all && port_number(end) != number)
			continue;
		if (reset && !err)
			err = vb_link_counters_reset(end, selected(attribute, data));
		vb_link_counters_read(end, values);
		for (int i = 0; i < VB_LINK_COUNTERS; i++)
			sums[i] += vb_link_counter_shown(i, values[i]);
	}
	memset(data + sizeof(uint32_t), 0, UMAD_LEN_DM_DATA - sizeof(uint32_t));
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
		if (counters[i].attribute == attribute)
			set_counter(data, counters[i].field, sums[counters[i].source]);
	return sma_status_of(err);
}

uint16_t vb_pma_answer(const struct vb_mad_arrival *at, union vb_mad *mad)
{
	const uint16_t attribute = be16toh(mad->header.attr_id);
	const bool sets = mad->header.method == UMAD_METHOD_SET;

	if (mad->header.class_version != PM_CLASS_VERSION)
		return UMAD_STATUS_BAD_VERSION;
	if (!vb_mad_is_get_or_set(&mad->header))
		return UMAD_STATUS_METHOD_NOT_SUPPORTED;
	if (attribute == UMAD_ATTR_CLASS_PORT_INFO && !sets)
		return show_class(at->port, mad->bytes + DATA_OFFSET);
	if (attribute == PORT_COUNTERS || attribute == PORT_COUNTERS_EXTENDED)
		return show_counters(at->port, attribute, sets, mad->bytes + DATA_OFFSET);
	return UMAD_STATUS_ATTR_NOT_SUPPORTED;
}
