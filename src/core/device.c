// SPDX-License-Identifier: BSD-2-Clause
/* The adapters and their ports, as the kernel API shows them. */
#include <stdio.h>

#include "core/core.h"
#include "device/hca/pkey.h"
#include "util/settings.h"

enum {
	NO_NUMA_NODE = -1
};

/* All that there have been. They are added under vb_objects_lock(), and never freed. */
static _Atomic(struct core_device *) newest;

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
	const typeof(ex->odp_caps.per_transport_caps) *odp = &ex->odp_caps.per_transport_caps;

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
		.odp_caps = { ex->odp_caps.general_caps,
			      { odp->rc_odp_caps, odp->uc_odp_caps, odp->ud_odp_caps,
				ex->xrc_odp_caps } },
	};
}

static struct ib_device *create_device(struct vb_adapter *adapter)
{
	struct core_device *device = calloc(1, sizeof(*device));
	struct ibv_device_attr_ex attr;

	if (!device)
		return NULL;
	vb_query_device(adapter, &attr);
	device->ib = (struct ib_device){
		.ops = { alloc_hw_port_stats, get_hw_stats },
		.num_comp_vectors = VB_COMP_VECTORS,
		.node_guid = attr.orig_attr.node_guid,
		.node_type = RDMA_NODE_IB_CA,
		.phys_port_cnt = adapter->port_count,
		.attrs = kernel_attributes(&attr),
		.hw = adapter,
		.dev = { device->ib.name, &device->function, NO_NUMA_NODE },
		.dma_device = &device->function,
		.index = adapter->index,
	};
	device->ib.attrs.max_sgl_rd = adapter->model->max_sgl_rd;
	device->function = (struct vb_kernel_device){ device->ib.name, NULL, NO_NUMA_NODE };
	snprintf(device->ib.name, sizeof(device->ib.name), "%s", adapter->name);
	device->older = vb_load(&newest);
	/* The device, before the list that shows it. */
	vb_store_release(&newest, device);
	return &device->ib;
}

struct ib_device *device_of(const struct vb_adapter *adapter)
{
	for (struct core_device *each = vb_load_acquire(&newest); each; each = each->older)
		if (each->ib.hw == adapter)
			return &each->ib;
	return NULL;
}

struct ib_device *vb_ib_device_of(const struct vb_adapter *adapter)
{
	struct ib_device *device;

	vb_objects_lock();
	device = device_of(adapter) ?: create_device((struct vb_adapter *)adapter);
	vb_objects_unlock();
	return device;
}

bool is_device(const struct ib_device *device)
{
	for (struct core_device *each = vb_load_acquire(&newest); each; each = each->older)
		if (&each->ib == device)
			return true;
	return false;
}

int vb_ib_devices(struct ib_device *devices[VB_MAX_ADAPTERS])
{
	static atomic_flag complained = ATOMIC_FLAG_INIT;
	struct vb_adapter *adapters[VB_MAX_ADAPTERS];
	const int count = (int)vb_adapters_list(adapters);
	bool complete = true;

	if (vb_cluster()->error && !atomic_flag_test_and_set(&complained))
		vb_say("%s", vb_cluster()->error);
	vb_check_start();
	for (int i = 0; i < count; i++) {
		devices[i] = vb_ib_device_of(adapters[i]);
		complete &= !!devices[i];
	}
	return complete ? count : refuse_no_memory();
}

int admit_device(const struct ib_device *device, const struct ib_udata *udata)
{
	if (!is_device(device))
		return vb_refuse(EINVAL, "that is not a device which add() was given");
	return admit_sleeping(own_udata(udata) ? own_udata(udata)->context->epoch : vb_epoch)
		       ?: vb_adapter_admit(device->hw);
}

int admit_port(const struct ib_device *device, u32 port_num)
{
	return admit_device(device, NULL) ?: vb_adapter_check_port(device->hw, port_num);
}

int ib_query_port(struct ib_device *device, u32 port_num, struct ib_port_attr *port_attr)
{
	VB_CALL();
	const int error = port_attr ? admit_port(device, port_num) : refuse_missing("result");
	struct ibv_port_attr port;
	vb_port_t id;

	if (error)
		return error;
	id = vb_adapter_port(device->hw, port_num);
	vb_query_port(id, &port);
	*port_attr = (struct ib_port_attr){
		.subnet_prefix =
			device->hw->ethernet ? 0 : be64toh(vb_port_gid(id, 0).global.subnet_prefix),
		.state = (enum ib_port_state)port.state,
		.max_mtu = (enum ib_mtu)port.max_mtu,
		.active_mtu = (enum ib_mtu)port.active_mtu,
		.gid_tbl_len = port.gid_tbl_len,
		.ip_gids = device->hw->ethernet,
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
		.active_speed = vb_port_link(id)->speed,
		.phys_state = port.phys_state,
		.port_cap_flags2 = port.port_cap_flags2,
	};
	return 0;
}

int ib_query_pkey(struct ib_device *device, u32 port_num, u16 index, u16 *pkey)
{
	VB_CALL();
	const int error = pkey ? admit_port(device, port_num) : refuse_missing("result");
	vb_port_t id;

	if (error)
		return error;
	id = vb_adapter_port(device->hw, port_num);
	if (index >= vb_pkey_table_length(id))
		return vb_refuse(EINVAL, "index %u is past the P_Key table, whose length is %u",
				 index, vb_pkey_table_length(id));
	*pkey = vb_port_pkey(id, index);
	return 0;
}

/* As in Linux, a full member's entry is preferred to a limited one's. */
int ib_find_pkey(struct ib_device *device, u32 port_num, u16 pkey, u16 *index)
{
	VB_CALL();
	const int error = index ? admit_port(device, port_num) : refuse_missing("result");
	vb_port_t id;
	int found;

	if (error)
		return error;
	id = vb_adapter_port(device->hw, port_num);
	found = vb_port_find_pkey(id, pkey | VB_PKEY_FULL_MEMBER);
	if (found < 0)
		found = vb_port_find_pkey(id, pkey & ~VB_PKEY_FULL_MEMBER);
	if (found < 0)
		return vb_refuse(ENOENT, "%s has no P_Key %#x", vb_port_name(id).text, pkey);
	*index = found;
	return 0;
}

enum rdma_link_layer rdma_port_get_link_layer(struct ib_device *device, u32 port_num)
{
	if (!is_device(device) || port_num - 1 >= device->phys_port_cnt)
		return IB_LINK_LAYER_UNSPECIFIED;
	return device->hw->ethernet ? IB_LINK_LAYER_ETHERNET : IB_LINK_LAYER_INFINIBAND;
}
