/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The layouts of the attributes that rdma-core's headers leave out: IBA volume 1, 14.2.5 and
 * 16.1.3. A field is named by its first bit and its width.
 */
#ifndef VB_MGMT_ATTRIBUTES_H
#define VB_MGMT_ATTRIBUTES_H

#include "util/bits.h"

#define AT(bit, width) ((bit) << 8 | (width))

enum field {
	NODE_BASE_VERSION = AT(0, 8),
	NODE_CLASS_VERSION = AT(8, 8),
	NODE_TYPE = AT(16, 8),
	NODE_PORT_COUNT = AT(24, 8),
	NODE_SYSTEM_GUID = AT(32, 64),
	NODE_GUID = AT(96, 64),
	NODE_PORT_GUID = AT(160, 64),
	NODE_PARTITION_CAP = AT(224, 16),
	NODE_DEVICE_ID = AT(240, 16),
	NODE_LOCAL_PORT = AT(288, 8),
	NODE_VENDOR_ID = AT(296, 24),

	PORT_M_KEY = AT(0, 64),
	PORT_GID_PREFIX = AT(64, 64),
	PORT_LID = AT(128, 16),
	PORT_SM_LID = AT(144, 16),
	PORT_CAPABILITIES = AT(160, 32),
	PORT_M_KEY_LEASE = AT(208, 16),
	PORT_LOCAL_PORT = AT(224, 8),
	PORT_WIDTH_ENABLED = AT(232, 8),
	PORT_WIDTH_SUPPORTED = AT(240, 8),
	PORT_WIDTH_ACTIVE = AT(248, 8),
	PORT_SPEED_SUPPORTED = AT(256, 4),
	PORT_STATE = AT(260, 4),
	PORT_PHYSICAL_STATE = AT(264, 4),
	PORT_DOWN_DEFAULT_STATE = AT(268, 4),
	PORT_M_KEY_PROTECTION = AT(272, 2),
	PORT_LMC = AT(277, 3),
	PORT_SPEED_ACTIVE = AT(280, 4),
	PORT_SPEED_ENABLED = AT(284, 4),
	PORT_NEIGHBOR_MTU = AT(288, 4),
	PORT_SM_SL = AT(292, 4),
	PORT_VL_CAP = AT(296, 4),
	PORT_VL_HIGH_LIMIT = AT(304, 8),
	PORT_VL_ARBITRATION_HIGH_CAP = AT(312, 8),
	PORT_VL_ARBITRATION_LOW_CAP = AT(320, 8),
	PORT_INIT_TYPE_REPLY = AT(328, 4),
	PORT_MTU_CAP = AT(332, 4),
	PORT_VL_STALL_COUNT = AT(336, 3),
	PORT_HOQ_LIFE = AT(339, 5),
	PORT_OPERATIONAL_VLS = AT(344, 4),
	PORT_M_KEY_VIOLATIONS = AT(352, 16),
	PORT_P_KEY_VIOLATIONS = AT(368, 16),
	PORT_Q_KEY_VIOLATIONS = AT(384, 16),
	PORT_GUID_CAP = AT(400, 8),
	PORT_CLIENT_REREGISTER = AT(408, 1),
	PORT_SUBNET_TIMEOUT = AT(411, 5),
	PORT_RESPONSE_TIME = AT(419, 5),
	PORT_ERROR_THRESHOLDS = AT(424, 8),
	PORT_SPEED_EXT2_ACTIVE = AT(449, 2),
	PORT_SPEED_EXT2_SUPPORTED = AT(451, 2),
	PORT_SPEED_EXT2_ENABLED = AT(453, 3),
	PORT_CAPABILITIES2 = AT(480, 16),
	PORT_SPEED_EXT_ACTIVE = AT(496, 4),
	PORT_SPEED_EXT_SUPPORTED = AT(500, 4),
	PORT_SPEED_EXT_ENABLED = AT(507, 5),

	/* Of Mellanox's ExtendedPortInfo. Their one speed is FDR10. */
	MLNX_SPEED_SUPPORTED = AT(56, 8),
	MLNX_SPEED_ENABLED = AT(88, 8),
	MLNX_SPEED_ACTIVE = AT(120, 8),

	SWITCH_LFT_CAP = AT(0, 16),
	SWITCH_MFT_CAP = AT(32, 16),
	SWITCH_LFT_TOP = AT(48, 16),
	SWITCH_DEFAULT_PORTS = AT(64, 24),
	SWITCH_LIFE_TIME = AT(88, 5),
	SWITCH_PORT_STATE_CHANGE = AT(93, 1),

	SM_GUID = AT(0, 64),
	SM_KEY = AT(64, 64),
	SM_ACTIVITY = AT(128, 32),
	SM_PRIORITY = AT(160, 4),
	SM_STATE = AT(164, 4),

	NOTICE_IS_GENERIC = AT(0, 1),
	NOTICE_TYPE = AT(1, 7),
	NOTICE_PRODUCER = AT(8, 24),
	NOTICE_TRAP = AT(32, 16),
	NOTICE_ISSUER_LID = AT(48, 16),
	NOTICE_128_LID = AT(80, 16),
	NOTICE_144_LID = AT(96, 16),
	NOTICE_144_CAPABILITIES = AT(128, 32),

	COUNTERS_PORT_SELECT = AT(8, 8),
	COUNTERS_SELECT = AT(16, 16),
	COUNTERS_SELECT2 = AT(144, 8),
};

static inline unsigned int width_of(unsigned int field)
{
	return field & 0xff;
}

static inline uint64_t get(const uint8_t *attribute, unsigned int field)
{
	return vb_bits_get(attribute, field >> 8, width_of(field));
}

static inline void set(uint8_t *attribute, unsigned int field, uint64_t value)
{
	vb_bits_set(attribute, field >> 8, width_of(field), value);
}

/* A counter stops at its greatest value. */
static inline void set_counter(uint8_t *attribute, unsigned int field, uint64_t value)
{
	set(attribute, field, vb_min(value, UINT64_MAX >> (64 - width_of(field))));
}

#endif
