// SPDX-License-Identifier: BSD-2-Clause
/* The records that are an attribute of a node's agent, behind the LID of its endport. */
#include <string.h>

#include "mgmt/sa.h"
#include "mgmt/sma.h"

enum {
	BY_LID = 1 << 0, /* the first component of each */
	PORT_OPTIONS = 1 << 2,
	PORT_HAS_CAPABILITIES = 1 << 7,
	LINK_TO_LID = 1 << 3,
	NODE_INFO_BYTES = 40,
};

/* Set in the modifier, it asks for ports that have at least the capabilities given. */
#define MATCH_CAPABILITIES (UINT32_C(1) << 31)
#define WIDTHS(...) ((const uint16_t[]){ __VA_ARGS__, 0 })

/* Room for any of them, with a whole SMP's data after the longest header. */
struct record {
	uint8_t bytes[8 + NODE_INFO_BYTES + UMAD_LEN_SMP_DATA];
};

typedef void lister(struct sa_query *query, uint32_t port, struct record *record);

/* A port goes by any of its LIDs. */
static uint16_t list(struct sa_query *query, lister *list_port)
{
	const uint32_t only = sa_has(query, BY_LID)
				      ? sa_port_of_lid(query, get(query->request->data, AT(0, 16)))
				      : VB_NONE;

	if (sa_has(query, BY_LID) && only == VB_NONE)
		return 0;
	sa_ignore(query, BY_LID);
	sa_for_each_endport(port, query, only) {
		struct record record = { 0 };

		set(record.bytes, AT(0, 16), vb_lids_of(port).base);
		list_port(query, port, &record);
	}
	return 0;
}

/* False if the node has no such attribute, or the modifier is past its end. */
static bool fetch(const struct sa_query *query, uint32_t port, uint16_t attribute,
		  uint32_t modifier, uint8_t *to)
{
	const struct sma_request request = { query->router, port, port_number(port), modifier };

	return !sma_read(&request, attribute, to);
}

/* The highest number of a port that goes by this endport's LID. The lowest is its own. */
static unsigned int last_number(uint32_t port)
{
	return port_number(port) ?: node_port_count(vb_node_with(port));
}

static void list_node(struct sa_query *query, uint32_t port, struct record *record)
{
	fetch(query, port, UMAD_SM_ATTR_NODE_INFO, 0, record->bytes + 4);
	fetch(query, port, UMAD_SM_ATTR_NODE_DESC, 0, record->bytes + 4 + NODE_INFO_BYTES);
	sa_offer(query, record);
}

static void list_ports(struct sa_query *query, uint32_t port, struct record *record)
{
	const bool by_some = (be32toh(query->request->mad_hdr.attr_mod) & MATCH_CAPABILITIES) &&
			     sa_has(query, PORT_HAS_CAPABILITIES);
	const uint32_t needed = by_some ? get(query->request->data + 4, PORT_CAPABILITIES) : 0;
	uint8_t *info = record->bytes + 4;

	sa_ignore(query, PORT_OPTIONS | (by_some ? PORT_HAS_CAPABILITIES : 0));
	for (unsigned int number = port_number(port); number <= last_number(port); number++) {
		set(record->bytes, AT(16, 8), number);
		fetch(query, port, UMAD_SM_ATTR_PORT_INFO, number, info);
		set(info, PORT_M_KEY, 0);
		if (!(needed & ~get(info, PORT_CAPABILITIES)))
			sa_offer(query, record);
	}
}

static void list_links(struct sa_query *query, uint32_t port, struct record *record)
{
	const struct vb_topology *topology = vb_topology();

	sa_ignore(query, LINK_TO_LID);
	vb_for_each_end(end, &topology->nodes[vb_node_with(port)]) {
		const uint32_t peer = topology->ends[end].peer;

		if (vb_endport_of(end) != port || !link_is_up(&query->router->conditions, end) ||
		    (sa_has(query, LINK_TO_LID) &&
		     !vb_has_lid(vb_endport_of(peer), get(query->request->data, AT(32, 16)))))
			continue;
		set(record->bytes, AT(16, 8), port_number(end));
		set(record->bytes, AT(24, 8), port_number(peer));
		set(record->bytes, AT(32, 16), vb_lids_of(vb_endport_of(peer)).base);
		sa_offer(query, record);
	}
}

static void list_switch(struct sa_query *query, uint32_t port, struct record *record)
{
	if (fetch(query, port, UMAD_SM_ATTR_SWITCH_INFO, 0, record->bytes + 4))
		sa_offer(query, record);
}

static void list_manager(struct sa_query *query, uint32_t port, struct record *record)
{
	if (vb_has_builtin_sm(port) &&
	    fetch(query, port, UMAD_SM_ATTR_SM_INFO, 0, record->bytes + 4))
		sa_offer(query, record);
}

/* These have no component that lies in their data, which is read only for those that match. */
static bool offer_block(struct sa_query *query, uint32_t port, struct record *record,
			uint16_t attribute, uint32_t modifier)
{
	if (!sa_matches(query, record))
		return true;
	if (!fetch(query, port, attribute, modifier, record->bytes + 8))
		return false;
	sa_add(query, record);
	return !query->overflowed;
}

static void list_lft(struct sa_query *query, uint32_t port, struct record *record)
{
	uint8_t info[UMAD_LEN_SMP_DATA];

	if (!fetch(query, port, UMAD_SM_ATTR_SWITCH_INFO, 0, info))
		return;
	for (unsigned int block = 0; block <= get(info, SWITCH_LFT_TOP) / VB_BLOCK_BYTES; block++) {
		set(record->bytes, AT(16, 16), block);
		if (!offer_block(query, port, record, UMAD_SM_ATTR_LINEAR_FT, block))
			return;
	}
}

static void list_pkeys(struct sa_query *query, uint32_t port, struct record *record)
{
	set(record->bytes, AT(32, 8), port_number(port));
	for (unsigned int block = 0; block * 32 < port_pkey_count(port); block++) {
		set(record->bytes, AT(16, 16), block);
		offer_block(query, port, record, UMAD_SM_ATTR_PKEY_TABLE, block);
	}
}

static void list_guids(struct sa_query *query, uint32_t port, struct record *record)
{
	fetch(query, port, UMAD_SM_ATTR_GUID_INFO, 0, record->bytes + 8);
	sa_offer(query, record);
}

static void list_sl_to_vl(struct sa_query *query, uint32_t port, struct record *record)
{
	const unsigned int last_in = vb_is_port0(port) ? last_number(port) : 0;

	for (unsigned int out = port_number(port); out <= last_number(port); out++) {
		for (unsigned int in = 0; in <= last_in; in++) {
			set(record->bytes, AT(16, 16), in << 8 | out);
			offer_block(query, port, record, UMAD_SM_ATTR_SLVL_TABLE, in << 8 | out);
		}
	}
}

static void list_vl_arbitration(struct sa_query *query, uint32_t port, struct record *record)
{
	for (unsigned int number = port_number(port); number <= last_number(port); number++) {
		for (unsigned int block = 1; block <= 4; block++) {
			set(record->bytes, AT(16, 16), number << 8 | block);
			offer_block(query, port, record, UMAD_SM_ATTR_VL_ARB_TABLE,
				    block << 16 | number);
		}
	}
}

/* The built-in manager leads multicast packets by no table. */
static void list_nothing(struct sa_query *query, uint32_t port, struct record *record)
{
	(void)query, (void)port, (void)record;
}

#define RECORD_TYPE(name, attribute, bytes, list_port, ...)                              \
	static uint16_t find_##name(struct sa_query *query)                              \
	{                                                                                \
		return list(query, list_port);                                           \
	}                                                                                \
	const struct sa_record_type sa_##name = { UMAD_SA_ATTR_##attribute##_REC, bytes, \
						  WIDTHS(__VA_ARGS__), find_##name }

RECORD_TYPE(nodes, NODE, 108, list_node, 16, 16, 8, 8, 8, 8, 64, 64, 64, 16, 16, 32, 8, 24, 512);
RECORD_TYPE(ports, PORT_INFO, 68, list_ports, 16, 8, 8, 64, 64, 16, 16, 32, 16, 16, 8, 8, 8, 8, 4,
	    4, 4, 4, 2, 3, 3, 4, 4, 4, 4, 4, 4, 8, 8, 8, 4, 4, 3, 5, 4, 1, 1, 1, 1, 16, 16, 16, 8,
	    1, 2, 5, 3, 5, 4, 4, 16, 8, 24, 16, 4, 4, 3, 5);
RECORD_TYPE(links, LINK, 8, list_links, 16, 8, 8, 16);
RECORD_TYPE(switches, SWITCH_INFO, 24, list_switch, 16);
RECORD_TYPE(lfts, LINEAR_FT, 72, list_lft, 16, 16);
RECORD_TYPE(mfts, MCAST_FT, 72, list_nothing, 16);
RECORD_TYPE(managers, SM_INFO, 25, list_manager, 16, 16, 64, 64, 32, 4, 4);
RECORD_TYPE(pkeys, PKEY_TABLE, 72, list_pkeys, 16, 16, 8);
RECORD_TYPE(guids, GUID_INFO, 72, list_guids, 16, 8, 8, 32, 64, 64, 64, 64, 64, 64, 64, 64);
RECORD_TYPE(sl_to_vls, SLVL, 16, list_sl_to_vl, 16, 8, 8);
RECORD_TYPE(vl_arbitrations, VL_ARB, 72, list_vl_arbitration, 16, 8, 8);
