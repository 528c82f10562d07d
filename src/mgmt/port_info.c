// SPDX-License-Identifier: BSD-2-Clause
/* PortInfo: a port's LIDs, the state of its link, and much that is only kept. */
#include <string.h>

#include "device/hca/cut.h"
#include "device/hca/gid_table.h"
#include "mgmt/sma.h"

enum {
	/* Above it, a manager says which speeds it knows. */
	NUMBER_IN_MODIFIER = 0x3fffffff,
	RESPONSE_TIME = 16, /* 268 ms */
	VL_ARBITRATION_CAP = 8,
	M_KEY_IS_HIDDEN = 1,
	WIDTH_1X = 1,
	WIDTH_2X = 16,
	SPEED_QDR = 4,
	SPEED_FDR10 = 8,
	SPEED_FDR = 16,
	SPEED_NDR = 128,
	SPEED_XDR = 256,
};

/* What is stored, and read back. */
static const struct kept {
	enum field field;
	uint8_t initial;
	bool zero_changes_nothing;
} kept[] = {
	{ PORT_M_KEY },
	{ PORT_M_KEY_LEASE },
	{ PORT_M_KEY_PROTECTION },
	{ PORT_DOWN_DEFAULT_STATE, VB_PHYSICAL_POLLING, true },
	{ PORT_VL_HIGH_LIMIT },
	{ PORT_INIT_TYPE_REPLY },
	{ PORT_VL_STALL_COUNT },
	{ PORT_HOQ_LIFE, 31 },
	{ PORT_OPERATIONAL_VLS, VB_VL_CAP, true },
	{ PORT_ERROR_THRESHOLDS, 0x88 },
};

/* A link runs as its topology says. So what is enabled is kept only if it has that in it. */
static const struct choice {
	enum field enabled, supported, active;
} choices[] = {
	{ PORT_WIDTH_ENABLED, PORT_WIDTH_SUPPORTED, PORT_WIDTH_ACTIVE },
	{ PORT_SPEED_ENABLED, PORT_SPEED_SUPPORTED, PORT_SPEED_ACTIVE },
	{ PORT_SPEED_EXT_ENABLED, PORT_SPEED_EXT_SUPPORTED, PORT_SPEED_EXT_ACTIVE },
	{ PORT_SPEED_EXT2_ENABLED, PORT_SPEED_EXT2_SUPPORTED, PORT_SPEED_EXT2_ACTIVE },
};

static const enum field violations[VB_VIOLATIONS] = {
	[VB_MKEY_VIOLATIONS] = PORT_M_KEY_VIOLATIONS,
	[VB_PKEY_VIOLATIONS] = PORT_P_KEY_VIOLATIONS,
	[VB_QKEY_VIOLATIONS] = PORT_Q_KEY_VIOLATIONS,
};

/* *@port becomes VB_NONE for one that is there, but not in the topology. */
static bool find_port(const struct sma_request *request, uint32_t *port)
{
	const uint32_t node = sma_node(request), number = request->modifier & NUMBER_IN_MODIFIER;

	if (number > node_port_count(node))
		return false;
	*port = number ? vb_port_of_node(node, number) : request->port;
	return true;
}

static bool is_endport(uint32_t port)
{
	return port != VB_NONE && vb_endport_of(port) == port;
}

/* Its own cable; or for want of one the best of its node's. */
static struct vb_end cable_of(uint32_t node, uint32_t port)
{
	const struct vb_topology *topology = vb_topology();
	struct vb_end best = { .speed = 1, .width = WIDTH_1X };

	if (port != VB_NONE && !vb_is_port0(port))
		return topology->ends[port];
	vb_for_each_end(end, &topology->nodes[node])
		if (vb_end_rate(&topology->ends[end]) > vb_end_rate(&best))
			best = topology->ends[end];
	return best;
}

/* A switch has them for all its links. */
static uint16_t capabilities2(uint32_t port)
{
	const struct vb_topology *topology = vb_topology();
	unsigned int speeds = 0, widths = 0;

	vb_for_each_end(end, &topology->nodes[vb_node_with(port)]) {
		if (vb_endport_of(end) == port) {
			speeds |= topology->ends[end].speed;
			widths |= topology->ends[end].width;
		}
	}
	return vb_capabilities2(speeds, widths);
}

static void show_cable(uint8_t *data, struct vb_end cable)
{
	set(data, PORT_WIDTH_ACTIVE, cable.width);
	set(data, PORT_SPEED_ACTIVE, vb_min(cable.speed, SPEED_QDR));
	set(data, PORT_SPEED_EXT_ACTIVE, vb_min(cable.speed, SPEED_NDR) / SPEED_FDR);
	set(data, PORT_SPEED_EXT2_ACTIVE, cable.speed / SPEED_XDR);
	for (size_t i = 0; i < ARRAY_SIZE(choices); i++) {
		const unsigned int active = get(data, choices[i].active);

		set(data, choices[i].supported, active ? 2 * active - 1 : 0);
	}
	if (cable.width == WIDTH_2X)
		set(data, PORT_WIDTH_SUPPORTED, WIDTH_2X | WIDTH_1X);
}

static void show_kept(uint8_t *data, uint32_t port)
{
	uint8_t stored[UMAD_LEN_SMP_DATA] = { 0 };

	if (port != VB_NONE)
		vb_setting_read(port, port_info, stored);
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		set(data, kept[i].field, get(stored, kept[i].field) ^ kept[i].initial);
	for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
		set(data, choices[i].enabled,
		    get(stored, choices[i].enabled) ?: get(data, choices[i].supported));
}

static bool is_disabled(const struct vb_end_condition *condition)
{
	return condition->disabled || condition->state == VB_CABLE_ADMIN_DOWN;
}

static void show_link(uint8_t *data, const struct vb_conditions *conditions, uint32_t port)
{
	const bool is_end = port != VB_NONE && !vb_is_port0(port);
	const bool up = is_end ? link_is_up(conditions, port) : port != VB_NONE;
	const struct vb_end_condition condition =
		is_end ? conditions->ends[port] : (struct vb_end_condition){ 0 };
	const struct vb_link link = is_end ? vb_link_of(port, &condition)
					   : (struct vb_link){ 0, IBV_PORT_ACTIVE, IBV_MTU_4096 };

	set(data, PORT_STATE, up ? link.state : IBV_PORT_DOWN);
	set(data, PORT_PHYSICAL_STATE,
	    up			      ? VB_PHYSICAL_LINK_UP
	    : is_disabled(&condition) ? VB_PHYSICAL_DISABLED
				      : VB_PHYSICAL_POLLING);
	set(data, PORT_NEIGHBOR_MTU, link.mtu);
	set(data, PORT_MTU_CAP, condition.shape.mtu ?: IBV_MTU_4096);
	set(data, PORT_VL_CAP, VB_VL_CAP);
	set(data, PORT_VL_ARBITRATION_HIGH_CAP, VL_ARBITRATION_CAP);
	set(data, PORT_VL_ARBITRATION_LOW_CAP, VL_ARBITRATION_CAP);
}

static void show_endport(uint8_t *data, uint32_t port)
{
	const struct vb_lids lids = vb_lids_of(port);
	uint64_t counts[VB_VIOLATIONS];

	set(data, PORT_GID_PREFIX, vb_subnet_prefix(port));
	set(data, PORT_LID, lids.base);
	set(data, PORT_LMC, lids.lmc);
	set(data, PORT_SM_LID, lids.sm);
	set(data, PORT_SM_SL, lids.sm_sl);
	set(data, PORT_SUBNET_TIMEOUT, lids.subnet_timeout);
	set(data, PORT_CAPABILITIES, port_capabilities(port));
	set(data, PORT_CAPABILITIES2, capabilities2(port));
	set(data, PORT_GUID_CAP, vb_is_port0(port) ? 1 : VB_INFINIBAND_GID_SLOTS);
	set(data, PORT_RESPONSE_TIME, RESPONSE_TIME);
	vb_violations_read(port, counts);
	for (int i = 0; i < VB_VIOLATIONS; i++)
		set_counter(data, violations[i], counts[i]);
}

uint16_t read_port_info(const struct sma_request *request, uint8_t data[UMAD_LEN_SMP_DATA])
{
	uint32_t port;

	if (!find_port(request, &port))
		return UMAD_STATUS_INVALID_ATTR_VALUE;
	set(data, PORT_LOCAL_PORT, request->local_port);
	show_cable(data, cable_of(sma_node(request), port));
	show_kept(data, port);
	show_link(data, &request->router->conditions, port);
	if (is_endport(port))
		show_endport(data, port);
	if (get(data, PORT_M_KEY_PROTECTION) == M_KEY_IS_HIDDEN &&
	    get(data, PORT_M_KEY) != request->m_key)
		set(data, PORT_M_KEY, 0);
	return 0;
}

uint64_t port_m_key(uint32_t port, unsigned int *protection)
{
	uint8_t stored[UMAD_LEN_SMP_DATA];

	vb_setting_read(port, port_info, stored);
	*protection = get(stored, PORT_M_KEY_PROTECTION);
	return get(stored, PORT_M_KEY);
}

/* Zero changes nothing, and all ones stand for all that is supported. */
static uint64_t wanted_choice(const uint8_t *data, const uint8_t *present,
			      const struct choice *choice)
{
	const uint64_t wanted = get(data, choice->enabled);

	if (wanted == (1U << width_of(choice->enabled)) - 1)
		return get(present, choice->supported);
	return wanted ?: get(present, choice->enabled);
}

/* A manager may take a link down, and a step at a time from INIT to ACTIVE. */
static bool may_enter(unsigned int state, unsigned int present)
{
	return state <= IBV_PORT_DOWN ||
	       ((state == IBV_PORT_ARMED || state == IBV_PORT_ACTIVE) && state - present <= 1);
}

/* Returns the cause of a refusal, or NULL. */
static const char *check(uint32_t port, const uint8_t *data, const uint8_t *present)
{
	const unsigned int physical = get(data, PORT_PHYSICAL_STATE);
	const bool has_cable =
		port != VB_NONE && !vb_is_port0(port) && vb_topology()->ends[port].peer != VB_NONE;

	for (const struct choice *choice = choices; choice < choices + ARRAY_SIZE(choices);
	     choice++) {
		const uint64_t wanted = wanted_choice(data, present, choice);

		if ((wanted & ~get(present, choice->supported)) ||
		    (get(present, choice->active) & ~wanted))
			return "a link keeps the width and the speed of its topology";
	}
	/* Port 0 of a switch has no link, and so no state to set. */
	if ((port == VB_NONE || !vb_is_port0(port)) &&
	    !may_enter(get(data, PORT_STATE), get(present, PORT_STATE)))
		return "its state cannot change so";
	if (physical && physical != VB_PHYSICAL_POLLING && physical != VB_PHYSICAL_DISABLED)
		return "its physical state can be set only to Polling or Disabled";
	if (physical == VB_PHYSICAL_DISABLED && !has_cable)
		return "it has no cable in the topology";
	if (get(data, PORT_NEIGHBOR_MTU) > IBV_MTU_4096 ||
	    get(data, PORT_OPERATIONAL_VLS) > VB_VL_CAP)
		return "its MTU or its number of lanes is beyond what it can do";
	if (is_endport(port) && vb_max(get(data, PORT_LID), get(data, PORT_SM_LID)) > VB_MAX_LIDS)
		return "a LID is not a unicast one";
	return NULL;
}

static int store_kept(uint32_t port, const uint8_t *data, const uint8_t *present)
{
	uint8_t stored[UMAD_LEN_SMP_DATA] = { 0 };

	for (const struct kept *its = kept; its < kept + ARRAY_SIZE(kept); its++) {
		const bool stays = its->zero_changes_nothing && !get(data, its->field);

		set(stored, its->field, get(stays ? present : data, its->field) ^ its->initial);
	}
	for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
		set(stored, choices[i].enabled, wanted_choice(data, present, &choices[i]));
	return vb_setting_write(port, port_info, stored);
}

static int store_endport(uint32_t port, const uint8_t *data)
{
	const unsigned int lmc = get(data, PORT_LMC);
	const struct vb_lids lids = {
		.base = get(data, PORT_LID) >> lmc << lmc,
		.sm = get(data, PORT_SM_LID),
		.lmc = lmc,
		.sm_sl = get(data, PORT_SM_SL),
		.subnet_timeout = get(data, PORT_SUBNET_TIMEOUT),
		.reregistrations =
			vb_lids_of(port).reregistrations + get(data, PORT_CLIENT_REREGISTER),
	};
	int err = vb_subnet_prefix_set(port, get(data, PORT_GID_PREFIX)) ?: vb_lids_set(port, lids);
	uint64_t counts[VB_VIOLATIONS];

	vb_violations_read(port, counts);
	for (int i = 0; i < VB_VIOLATIONS && !err; i++)
		if (!get(data, violations[i]))
			err = vb_violations_add(port, i, -(int64_t)counts[i]);
	return err;
}

static int store_link(const struct vb_conditions *conditions, uint32_t end, const uint8_t *data)
{
	const struct vb_link present = vb_link_of(end, &conditions->ends[end]);
	const unsigned int mtu = get(data, PORT_NEIGHBOR_MTU);
	struct vb_link link = present;

	if (get(data, PORT_STATE) > IBV_PORT_INIT)
		link.state = get(data, PORT_STATE);
	link.mtu = mtu ?: link.mtu;
	return memcmp(&link, &present, sizeof(link)) != 0 ? vb_link_set(end, link) : 0;
}

static bool pull(const struct vb_conditions *conditions, void *end)
{
	vb_cable_set(conditions, *(uint32_t *)end, VB_CABLE_DOWN);
	conditions->ends[*(uint32_t *)end].disabled = true;
	return true;
}

/* The other end stays down if it has been disabled itself. */
static bool mend(const struct vb_conditions *conditions, void *context)
{
	const uint32_t end = *(uint32_t *)context, peer = vb_topology()->ends[end].peer;
	const struct vb_end_condition other = conditions->ends[peer];

	vb_cable_set(conditions, end, VB_CABLE_UP);
	if (is_disabled(&other))
		conditions->ends[peer] = other;
	return true;
}

/* A link that is told to go down or to poll trains anew. */
static int move_cable(struct vb_router *router, uint32_t end, const uint8_t *data)
{
	const unsigned int physical = get(data, PORT_PHYSICAL_STATE);
	const bool up = link_is_up(&router->conditions, end);
	int err = 0;

	if (vb_topology()->ends[end].peer == VB_NONE ||
	    (!physical && !(up && get(data, PORT_STATE) == IBV_PORT_DOWN)))
		return 0;
	if (up || physical == VB_PHYSICAL_DISABLED)
		err = vb_conditions_change(pull, &end);
	if (!err && physical != VB_PHYSICAL_DISABLED)
		err = vb_conditions_change(mend, &end);
	*router = (struct vb_router){ conditions_of(conditions_version()), router->hops };
	return err;
}

uint16_t write_port_info(const struct sma_request *request, const uint8_t data[UMAD_LEN_SMP_DATA])
{
	uint8_t present[UMAD_LEN_SMP_DATA] = { 0 };
	const char *cause;
	uint32_t port;
	int err;

	if (!find_port(request, &port) || read_port_info(request, present))
		return UMAD_STATUS_INVALID_ATTR_VALUE;
	cause = check(port, data, present);
	if (cause)
		return sma_refuse("%s refuses a PortInfo: %s",
				  vb_node_port_name(sma_node(request),
						    (request->modifier & NUMBER_IN_MODIFIER)
							    ?: port_number(port))
					  .text,
				  cause);
	if (port == VB_NONE)
		return 0;
	err = store_kept(port, data, present);
	if (!err && is_endport(port))
		err = store_endport(port, data);
	if (!err && !vb_is_port0(port))
		err = store_link(&request->router->conditions, port, data)
			      ?: move_cable(request->router, port, data);
	return sma_status_of(err);
}

uint16_t read_extended_port_info(const struct sma_request *request, uint8_t data[UMAD_LEN_SMP_DATA])
{
	uint32_t port;
	bool is_fdr10;

	if (!find_port(request, &port))
		return UMAD_STATUS_INVALID_ATTR_VALUE;
	is_fdr10 = cable_of(sma_node(request), port).speed == SPEED_FDR10;
	set(data, MLNX_SPEED_SUPPORTED, is_fdr10);
	set(data, MLNX_SPEED_ENABLED, is_fdr10);
	set(data, MLNX_SPEED_ACTIVE, is_fdr10);
	return 0;
}

uint16_t write_extended_port_info(const struct sma_request *request,
				  const uint8_t data[UMAD_LEN_SMP_DATA])
{
	uint8_t present[UMAD_LEN_SMP_DATA] = { 0 };
	const uint16_t status = read_extended_port_info(request, present);

	if (!status && get(data, MLNX_SPEED_ENABLED) != get(present, MLNX_SPEED_ENABLED))
		return sma_refuse("a link keeps the speed of its topology");
	return status;
}
