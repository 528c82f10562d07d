// SPDX-License-Identifier: BSD-2-Clause
/* The device as the kernel API shows it, and its clients. */
#include <stdio.h>

#include "core/core.h"
#include "util/settings.h"

static struct ib_device the_device;

/* Three numbers, packed as the mlx5 driver packs them. */
static u64 firmware_version(const char *text)
{
	char *rest;
	const u64 major = strtoul(text, &rest, 10);
	const u64 minor = *rest ? strtoul(rest + 1, &rest, 10) : 0;

	return major << 32 | minor << 16 | (*rest ? strtoul(rest + 1, NULL, 10) : 0);
}

static struct ib_device_attr kernel_attributes(const struct ibv_device_attr_ex *ex)
{
	const struct ibv_device_attr *attr = &ex->orig_attr;

	return (struct ib_device_attr){
		.fw_ver = firmware_version(attr->fw_ver),
		.sys_image_guid = attr->sys_image_guid,
		.max_mr_size = attr->max_mr_size,
		.page_size_cap = attr->page_size_cap,
		.vendor_id = attr->vendor_id,
		.vendor_part_id = attr->vendor_part_id,
		.hw_ver = attr->hw_ver,
		.max_qp = attr->max_qp,
		.max_qp_wr = attr->max_qp_wr,
		.device_cap_flags = ex->device_cap_flags_ex | attr->device_cap_flags,
		.kernel_cap_flags = IBK_INTEGRITY_HANDOVER | IBK_ON_DEMAND_PAGING |
				    IBK_SG_GAPS_REG | IBK_BLOCK_MULTICAST_LOOPBACK,
		.max_send_sge = attr->max_sge,
		.max_recv_sge = VB_MAX_RECV_SGE,
		.max_sge_rd = attr->max_sge_rd,
		.max_cq = attr->max_cq,
		.max_cqe = attr->max_cqe,
		.max_mr = attr->max_mr,
		.max_pd = attr->max_pd,
		.max_qp_rd_atom = attr->max_qp_rd_atom,
		.max_res_rd_atom = attr->max_res_rd_atom,
		.max_qp_init_rd_atom = attr->max_qp_init_rd_atom,
		.atomic_cap = (enum ib_atomic_cap)attr->atomic_cap,
		.max_mw = attr->max_mw,
		.max_mcast_grp = attr->max_mcast_grp,
		.max_mcast_qp_attach = attr->max_mcast_qp_attach,
		.max_total_mcast_qp_attach = attr->max_total_mcast_qp_attach,
		.max_ah = attr->max_ah,
		.max_srq = attr->max_srq,
		.max_srq_wr = attr->max_srq_wr,
		.max_srq_sge = attr->max_srq_sge,
		.max_fast_reg_page_list_len = MAX_FAST_REG_ENTRIES,
		.max_pi_fast_reg_page_list_len = MAX_FAST_REG_ENTRIES / 2,
		.max_pkeys = attr->max_pkeys,
		.local_ca_ack_delay = attr->local_ca_ack_delay,
		.sig_prot_cap =
			IB_PROT_T10DIF_TYPE_1 | IB_PROT_T10DIF_TYPE_2 | IB_PROT_T10DIF_TYPE_3,
		.sig_guard_cap = IB_GUARD_T10DIF_CRC | IB_GUARD_T10DIF_CSUM,
		.timestamp_mask = ex->completion_timestamp_mask,
		.hca_core_clock = ex->hca_core_clock,
		.rss_caps = { ex->rss_caps.supported_qpts, ex->rss_caps.max_rwq_indirection_tables,
			      ex->rss_caps.max_rwq_indirection_table_size },
		.max_wq_type_rq = ex->max_wq_type_rq,
		.raw_packet_caps = ex->raw_packet_caps,
		.tm_caps = { ex->tm_caps.max_rndv_hdr_size, ex->tm_caps.max_num_tags,
			     ex->tm_caps.flags, ex->tm_caps.max_ops, ex->tm_caps.max_sge },
		.max_dm_size = ex->max_dm_size,
	};
}

static void describe_device(void)
{
	struct ibv_device_attr_ex attr;

	if (vb_settings()->error) {
		vb_say("%s", vb_settings()->error);
		return;
	}
	vb_query_device(&attr);
	snprintf(the_device.name, sizeof(the_device.name), "%s", vb_model()->name);
	the_device.ops = (struct ib_device_ops){ alloc_hw_port_stats, get_hw_stats };
	the_device.num_comp_vectors = VB_COMP_VECTORS;
	the_device.node_guid = vb_node_guid();
	the_device.node_type = RDMA_NODE_IB_CA;
	the_device.phys_port_cnt = attr.orig_attr.phys_port_cnt;
	the_device.attrs = kernel_attributes(&attr);
}

struct ib_device *vb_ib_device(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, describe_device);
	return vb_settings()->error ? NULL : &the_device;
}

int admit_device(const struct ib_device *device, const struct ib_udata *udata)
{
	if (device != &the_device)
		return vb_refuse(EINVAL, "that is not the device which add() was given");
	return vb_device_admit(own_udata(udata) ? own_udata(udata)->context->epoch : vb_epoch);
}

int admit_port(const struct ib_device *device, u32 port_num)
{
	const int error = admit_device(device, NULL);

	if (!error && port_num != VB_PORT)
		return vb_refuse(EINVAL, "there is no port %u, only port %d", port_num, VB_PORT);
	return error;
}

int ib_register_client(struct ib_client *client)
{
	VB_CALL();
	struct ib_device *device = vb_ib_device();
	int error;

	if (!client)
		return refuse_missing("client");
	if (client->registered && client->epoch == vb_epoch)
		return vb_refuse(EEXIST, "the client is registered already");
	error = vb_device_admit(vb_epoch) ?: device ? vb_device_get() : 0;
	if (error)
		return error;
	client->registered = true;
	client->epoch = vb_epoch;
	client->data = NULL;
	vb_current_call = NULL; /* what the client calls is explained under its own name */
	client->added = device && (!client->add || client->add(device) == 0);
	return 0;
}

void ib_unregister_client(struct ib_client *client)
{
	if (!client || !client->registered) {
		vb_say("ib_unregister_client: the client is not registered");
		return;
	}
	if (client->added && client->remove)
		client->remove(&the_device, client->data);
	client->registered = client->added = false;
	client->data = NULL;
	if (client->epoch == vb_epoch && vb_ib_device())
		vb_device_put();
}

void *ib_get_client_data(struct ib_device *device, struct ib_client *client)
{
	return device == &the_device && client ? client->data : NULL;
}

void ib_set_client_data(struct ib_device *device, struct ib_client *client, void *data)
{
	if (device == &the_device && client)
		client->data = data;
}

int ib_query_port(struct ib_device *device, u32 port_num, struct ib_port_attr *port_attr)
{
	VB_CALL();
	const int error = port_attr ? admit_port(device, port_num) : refuse_missing("result");
	struct ibv_port_attr port;
	struct ibv_gid_entry first;

	if (error)
		return error;
	vb_query_port(&port);
	vb_query_gid(0, &first);
	*port_attr = (struct ib_port_attr){
		.subnet_prefix = vb_is_ethernet() ? 0 : be64toh(first.gid.global.subnet_prefix),
		.state = (enum ib_port_state)port.state,
		.max_mtu = (enum ib_mtu)port.max_mtu,
		.active_mtu = (enum ib_mtu)port.active_mtu,
		.gid_tbl_len = port.gid_tbl_len,
		.ip_gids = vb_is_ethernet(),
		.port_cap_flags = port.port_cap_flags & ~IBV_PORT_IP_BASED_GIDS,
		.max_msg_sz = port.max_msg_sz,
		.bad_pkey_cntr = port.bad_pkey_cntr,
		.qkey_viol_cntr = port.qkey_viol_cntr,
		.pkey_tbl_len = port.pkey_tbl_len,
		.sm_lid = port.sm_lid,
		.lid = port.lid,
		.lmc = port.lmc,
		.max_vl_num = port.max_vl_num,
		.sm_sl = port.sm_sl,
		.subnet_timeout = port.subnet_timeout,
		.init_type_reply = port.init_type_reply,
		.active_width = port.active_width,
		.active_speed = port.active_speed,
		.phys_state = port.phys_state,
		.port_cap_flags2 = port.port_cap_flags2,
	};
	return 0;
}

int ib_query_pkey(struct ib_device *device, u32 port_num, u16 index, u16 *pkey)
{
	VB_CALL();
	const int error = pkey ? admit_port(device, port_num) : refuse_missing("result");

	if (error)
		return error;
	if (index >= VB_PKEY_TABLE_LENGTH)
		return vb_refuse(EINVAL, "index %u is past the P_Key table, whose length is %d",
				 index, VB_PKEY_TABLE_LENGTH);
	*pkey = VB_DEFAULT_PKEY;
	return 0;
}

int ib_find_pkey(struct ib_device *device, u32 port_num, u16 pkey, u16 *index)
{
	VB_CALL();
	const int error = index ? admit_port(device, port_num) : refuse_missing("result");
	const u16 full_member = 0x8000;

	if (error)
		return error;
	if ((pkey | full_member) != VB_DEFAULT_PKEY)
		return vb_refuse(ENOENT, "the port has no P_Key %#x, only %#x", pkey,
				 VB_DEFAULT_PKEY);
	*index = 0;
	return 0;
}

enum rdma_link_layer rdma_port_get_link_layer(struct ib_device *device, u32 port_num)
{
	if (device != &the_device || port_num != VB_PORT)
		return IB_LINK_LAYER_UNSPECIFIED;
	return vb_is_ethernet() ? IB_LINK_LAYER_ETHERNET : IB_LINK_LAYER_INFINIBAND;
}
