// SPDX-License-Identifier: BSD-2-Clause
/* The subnet management agent of every node. */
#include "mgmt/sma.h"

#include <string.h>

#include "util/clock.h"

enum {
	SM_CLASS_VERSION = 1,
	SM_IS_MASTER = 3,
	HIGHEST_PRIORITY = 15,	/* so that any other manager stands by */
	OPENSM_DEFAULT_KEY = 1, /* OpenSM ignores a manager whose key is not its own */
	M_KEY_GUARDS_READING = 2,
};

static uint16_t read_description(const struct sma_request *request, uint8_t data[UMAD_LEN_SMP_DATA])
{
	const struct vb_port_name description = vb_node_description(sma_node(request));

	memcpy(data, description.text, strlen(description.text));
	return 0;
}

static uint16_t read_node_info(const struct sma_request *request, uint8_t data[UMAD_LEN_SMP_DATA])
{
	const uint32_t node = sma_node(request);

	set(data, NODE_BASE_VERSION, UMAD_BASE_VERSION);
	set(data, NODE_CLASS_VERSION, SM_CLASS_VERSION);
	set(data, NODE_TYPE, node_type(node));
	set(data, NODE_PORT_COUNT, node_port_count(node));
	set(data, NODE_SYSTEM_GUID, node_system_guid(node));
	set(data, NODE_GUID, node_guid(node));
	set(data, NODE_PORT_GUID, port_guid(request->port));
	set(data, NODE_PARTITION_CAP, port_pkey_count(request->port));
	set(data, NODE_DEVICE_ID, vb_topology()->nodes[node].device_id);
	set(data, NODE_LOCAL_PORT, request->local_port);
	set(data, NODE_VENDOR_ID, vb_topology()->nodes[node].vendor_id);
	return 0;
}

/* That of the built-in manager, which is always at work. */
static uint16_t read_sm_info(const struct sma_request *request, uint8_t data[UMAD_LEN_SMP_DATA])
{
	set(data, SM_GUID, port_guid(request->port));
	set(data, SM_KEY, OPENSM_DEFAULT_KEY);
	set(data, SM_ACTIVITY, vb_now() / VB_MSEC);
	set(data, SM_PRIORITY, HIGHEST_PRIORITY);
	set(data, SM_STATE, SM_IS_MASTER);
	return 0;
}

static const struct attribute {
	sma_reader *read;
	sma_writer *write;
	uint16_t id;
	bool is_of_switches;
} attributes[] = {
	{ read_description, NULL, UMAD_SM_ATTR_NODE_DESC },
	{ read_node_info, NULL, UMAD_SM_ATTR_NODE_INFO },
	{ read_switch_info, write_switch_info, UMAD_SM_ATTR_SWITCH_INFO, true },
	{ read_guids, NULL, UMAD_SM_ATTR_GUID_INFO },
	{ read_port_info, write_port_info, UMAD_SM_ATTR_PORT_INFO },
	{ read_pkeys, write_pkeys, UMAD_SM_ATTR_PKEY_TABLE },
	{ read_sl_to_vl, write_sl_to_vl, UMAD_SM_ATTR_SLVL_TABLE },
	{ read_vl_arbitration, write_vl_arbitration, UMAD_SM_ATTR_VL_ARB_TABLE },
	{ read_lft, write_lft, UMAD_SM_ATTR_LINEAR_FT, true },
	{ read_mft, write_mft, UMAD_SM_ATTR_MCAST_FT, true },
	{ read_sm_info, NULL, UMAD_SM_ATTR_SM_INFO },
	{ read_extended_port_info, write_extended_port_info, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO },
};

static const struct attribute *find_attribute(uint32_t port, uint16_t id)
{
	for (const struct attribute *its = attributes; its < attributes + ARRAY_SIZE(attributes);
	     its++)
		if (its->id == id && (!its->is_of_switches || vb_is_port0(port)))
			return its;
	return NULL;
}

uint16_t sma_read(const struct sma_request *request, uint16_t id, uint8_t data[UMAD_LEN_SMP_DATA])
{
	const struct attribute *attribute = find_attribute(request->port, id);

	memset(data, 0, UMAD_LEN_SMP_DATA);
	return attribute ? attribute->read(request, data) : UMAD_STATUS_ATTR_NOT_SUPPORTED;
}

uint16_t sma_status_of(int err)
{
	if (err)
		vb_report("cannot change the fabric %s: %s", vb_fabric_dir_path(), strerror(-err));
	return err ? UMAD_STATUS_BUSY : 0;
}

/* IBA 14.2.4.1. */
static bool has_the_key(uint32_t port, const struct umad_smp *smp)
{
	unsigned int protection;
	const uint64_t m_key = port_m_key(port, &protection);

	if (!m_key || m_key == be64toh(smp->mkey) ||
	    (smp->method == UMAD_METHOD_GET && protection < M_KEY_GUARDS_READING))
		return true;
	vb_violations_add(port, VB_MKEY_VIOLATIONS, 1);
	vb_explain_refusal(NULL, "%s has dropped an SMP with a wrong M_Key",
			   vb_node_description(vb_node_with(port)).text);
	return false;
}

enum vb_sma_verdict vb_sma_admit(const struct vb_mad_arrival *at, const struct umad_smp *smp)
{
	/* A switch gives each trap the count of its changes for an id. */
	if (smp->method == UMAD_METHOD_TRAP_REPRESS) {
		if (vb_is_port0(at->port))
			vb_setting_write(at->port, changes_repressed,
					 &(uint64_t){ be64toh(smp->tid) });
		return VB_SMA_CONSUMES;
	}
	if ((smp->method & UMAD_METHOD_RESP_MASK) || smp->method == UMAD_METHOD_TRAP ||
	    (be16toh(smp->attr_id) == UMAD_SM_ATTR_SM_INFO && !vb_has_builtin_sm(at->port)))
		return VB_SMA_PASSES;
	return has_the_key(at->port, smp) ? VB_SMA_ANSWERS : VB_SMA_CONSUMES;
}

uint16_t vb_sma_answer(struct vb_router *router, const struct vb_mad_arrival *at,
		       struct umad_smp *smp)
{
	const uint16_t id = be16toh(smp->attr_id);
	const struct attribute *attribute = find_attribute(at->port, id);
	const struct sma_request request = { router, at->port,
					     port_number(at->end == VB_NONE ? at->port : at->end),
					     be32toh(smp->attr_mod), be64toh(smp->mkey) };
	uint16_t status = 0, status_of_reading;

	if (smp->class_version != SM_CLASS_VERSION)
		return UMAD_STATUS_BAD_VERSION;
	if (smp->method != UMAD_METHOD_GET && smp->method != UMAD_METHOD_SET)
		return UMAD_STATUS_METHOD_NOT_SUPPORTED;
	if (!attribute || (smp->method == UMAD_METHOD_SET && !attribute->write))
		return UMAD_STATUS_ATTR_NOT_SUPPORTED;
	if (smp->method == UMAD_METHOD_SET)
		status = attribute->write(&request, smp->data);
	status_of_reading = sma_read(&request, id, smp->data);
	return status ?: status_of_reading;
}
