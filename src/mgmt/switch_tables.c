// SPDX-License-Identifier: BSD-2-Clause
/* SwitchInfo, and a switch's forwarding tables. */
#include <string.h>

#include "mgmt/sma.h"

static const enum field kept[] = { SWITCH_DEFAULT_PORTS, SWITCH_LIFE_TIME };

static uint16_t top_of(const struct sma_request *request)
{
	const uint32_t subnet = vb_subnet_of(request->port);
	const int stored = vb_lft_top(sma_node(request));
	uint16_t top = 0;

	if (stored >= 0)
		return stored;
	vb_for_each_endport(port) {
		const struct vb_lids lids = vb_lids_of(port);

		if (vb_subnet_of(port) == subnet)
			top = vb_max(top, lids.base + (1U << lids.lmc) - 1);
	}
	return top;
}

uint16_t read_switch_info(const struct sma_request *request, uint8_t data[UMAD_LEN_SMP_DATA])
{
	uint64_t seen;

	vb_setting_read(request->port, switch_info, data);
	vb_setting_read(request->port, changes_seen, &seen);
	set(data, SWITCH_LFT_CAP, VB_FIRST_MLID);
	set(data, SWITCH_MFT_CAP, VB_MFT_MLIDS);
	set(data, SWITCH_LFT_TOP, top_of(request));
	/* The built-in manager has always seen to it. */
	set(data, SWITCH_PORT_STATE_CHANGE,
	    vb_cluster()->external_sm &&
		    seen != switch_link_changes(&request->router->conditions, sma_node(request)));
	return 0;
}

uint16_t write_switch_info(const struct sma_request *request, const uint8_t data[UMAD_LEN_SMP_DATA])
{
	const uint64_t changes =
		switch_link_changes(&request->router->conditions, sma_node(request));
	const uint16_t top = get(data, SWITCH_LFT_TOP);
	uint8_t stored[VB_SETTING_SIZE(switch_info)] = { 0 };
	int err;

	if (top > VB_MAX_LIDS)
		return sma_refuse("a LinearFDBTop of %#x is no unicast LID", top);
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		set(stored, kept[i], get(data, kept[i]));
	err = vb_setting_write(request->port, switch_info, stored);
	if (!err && top != top_of(request))
		err = vb_lft_top_set(sma_node(request), top);
	/* A one clears it. The manager then reads the ports, and needs no trap for them. */
	if (!err && get(data, SWITCH_PORT_STATE_CHANGE))
		err = vb_setting_write(request->port, changes_seen, &changes)
			      ?: vb_setting_write(request->port, changes_repressed, &changes);
	return sma_status_of(err);
}

uint16_t read_lft(const struct sma_request *request, uint8_t data[UMAD_LEN_SMP_DATA])
{
	const uint32_t node = sma_node(request), block = request->modifier;

	if (block >= VB_LFT_BLOCKS)
		return UMAD_STATUS_INVALID_ATTR_VALUE;
	if (vb_block_read(node, block, data))
		return 0;
	for (unsigned int i = 0; i < VB_BLOCK_BYTES; i++) {
		const uint16_t lid = block * VB_BLOCK_BYTES + i;
		const uint32_t to = vb_lid_holder(vb_subnet_of(request->port), lid);

		data[i] = to != VB_NONE && port_is_present(&request->router->conditions, to)
				  ? vb_route_exit(request->router, node, to, lid)
				  : VB_NO_EXIT;
	}
	return 0;
}

uint16_t write_lft(const struct sma_request *request, const uint8_t data[UMAD_LEN_SMP_DATA])
{
	if (request->modifier >= VB_LFT_BLOCKS)
		return UMAD_STATUS_INVALID_ATTR_VALUE;
	return sma_status_of(vb_block_set(sma_node(request), request->modifier, data));
}

/* Returns 0 if the switch has no such block. */
static unsigned int find_mft_block(const struct sma_request *request)
{
	const unsigned int first = (request->modifier & 0x1ff) * VB_MLIDS_PER_BLOCK;
	const unsigned int position = request->modifier >> 28;

	return first < VB_MFT_MLIDS && 16 * position <= node_port_count(sma_node(request))
		       ? vb_mft_block(VB_FIRST_MLID + first, position)
		       : 0;
}

uint16_t read_mft(const struct sma_request *request, uint8_t data[UMAD_LEN_SMP_DATA])
{
	const unsigned int block = find_mft_block(request);

	if (!block)
		return UMAD_STATUS_INVALID_ATTR_VALUE;
	vb_block_read(sma_node(request), block, data);
	return 0;
}

uint16_t write_mft(const struct sma_request *request, const uint8_t data[UMAD_LEN_SMP_DATA])
{
	const unsigned int block = find_mft_block(request);

	return block ? sma_status_of(vb_block_set(sma_node(request), block, data))
		     : UMAD_STATUS_INVALID_ATTR_VALUE;
}
