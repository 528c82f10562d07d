// SPDX-License-Identifier: BSD-2-Clause
/* The DEVX commands that Linux passes on to the firmware, by each call (hw/mlx5/devx.c). */
#include "mlx5/command.h"

enum {
	FIRST_GENERAL = 0xb00,
	LAST_GENERAL = 0xcff,
};

/*
 * Those that the device has are in its own table. A query or a change must fit its object, so none
 * is here for a kind of object that cannot be made.
 */
static const struct {
	uint16_t opcode;
	enum entry entry;
} absent[] = {
	{ 0x101, ENTRY_GENERAL }, /* QUERY_ADAPTER */
	{ 0x10a, ENTRY_GENERAL }, /* QUERY_ISSI */
	{ 0x740, ENTRY_GENERAL }, /* QUERY_ESW_FUNCTIONS */
	{ 0x750, ENTRY_GENERAL }, /* QUERY_VPORT_STATE */
	{ 0x752, ENTRY_GENERAL }, /* QUERY_ESW_VPORT_CONTEXT */
	{ 0x76f, ENTRY_GENERAL }, /* QUERY_VNIC_ENV */
	{ 0x770, ENTRY_GENERAL }, /* QUERY_VPORT_COUNTER */
	{ 0x80a, ENTRY_GENERAL }, /* GET_DROPPED_PACKET_LOG */
	{ 0x822, ENTRY_GENERAL }, /* QUERY_CONG_STATUS */
	{ 0x824, ENTRY_GENERAL }, /* QUERY_CONG_PARAMS */
	{ 0x826, ENTRY_GENERAL }, /* QUERY_CONG_STATISTICS */
	{ 0x600, ENTRY_CREATE },  /* CREATE_PSV */
	{ 0x700, ENTRY_CREATE },  /* CREATE_SRQ */
	{ 0x705, ENTRY_CREATE },  /* CREATE_XRC_SRQ */
	{ 0x717, ENTRY_CREATE },  /* CREATE_XRQ */
	{ 0x782, ENTRY_CREATE },  /* CREATE_SCHEDULING_ELEMENT */
	{ 0x806, ENTRY_CREATE },  /* ATTACH_TO_MCG */
	{ 0x80e, ENTRY_CREATE },  /* ALLOC_XRCD */
	{ 0x827, ENTRY_CREATE },  /* ADD_VXLAN_UDP_DPORT */
	{ 0x829, ENTRY_CREATE },  /* SET_L2_TABLE_ENTRY */
	{ 0x702, ENTRY_QUERY },	  /* QUERY_SRQ */
	{ 0x707, ENTRY_QUERY },	  /* QUERY_XRC_SRQ */
	{ 0x719, ENTRY_QUERY },	  /* QUERY_XRQ */
	{ 0x935, ENTRY_QUERY },	  /* QUERY_FLOW_GROUP */
	{ 0x937, ENTRY_QUERY },	  /* QUERY_FLOW_TABLE_ENTRY */
	{ 0xa02, ENTRY_QUERY },	  /* QUERY_GENERAL_OBJECT */
	{ 0x703, ENTRY_MODIFY },  /* ARM_RQ */
	{ 0x708, ENTRY_MODIFY },  /* ARM_XRC_SRQ */
	{ 0x714, ENTRY_MODIFY },  /* ARM_DCT_FOR_KEY_VIOLATION */
	{ 0x71a, ENTRY_MODIFY },  /* ARM_XRQ */
	{ 0x913, ENTRY_MODIFY },  /* MODIFY_TIS */
	{ 0x93c, ENTRY_MODIFY },  /* MODIFY_FLOW_TABLE */
	{ 0xa01, ENTRY_MODIFY },  /* MODIFY_GENERAL_OBJECT */
};

bool is_allowed_but_absent(unsigned int opcode, enum entry entry)
{
	for (size_t i = 0; i < ARRAY_SIZE(absent); i++)
		if (absent[i].opcode == opcode && absent[i].entry == entry)
			return true;
	return entry == ENTRY_GENERAL && opcode >= FIRST_GENERAL && opcode <= LAST_GENERAL;
}
