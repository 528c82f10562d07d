// SPDX-License-Identifier: BSD-2-Clause
/* The commands that ask about the device and its port. */
#include "device/hca/adapter.h"
#include "device/mlx5/umr.h"
#include "mlx5/command.h"
#include "mlx5/memic.h"
#include "mlx5/steering.h"
#include "sysfs/tree.h"

enum {
	ATOMIC_OPERATIONS = 0xf, /* compare and swap, fetch and add, and both under masks */
	ATOMIC_SIZES = 4 | 8,
	L3_CAP_IPV4 = 1 << 1,
	L3_CAP_IPV6 = 1 << 2,
	ROCE_V1 = 0,
	ROCE_V2 = 2,
	ROCE_PORT = 4791,
};

static void general_caps(uint8_t *cap, bool ethernet, const struct ibv_device_attr_ex *device)
{
	const struct ibv_device_attr *attr = &device->orig_attr;
	const struct {
		struct field field;
		uint64_t value;
	} settings[] = {
		{ cap_hca_cap_2, 1 },
		{ cap_log_max_srq_sz, log2_floor(attr->max_srq_wr + 1) },
		{ cap_log_max_qp_sz, log2_floor(attr->max_qp_wr) },
		{ cap_log_max_qp, log2_floor(attr->max_qp) },
		{ cap_log_max_srq, log2_floor(attr->max_srq) },
		{ cap_log_max_cq_sz, log2_floor(attr->max_cqe + 1) },
		{ cap_log_max_cq, log2_floor(attr->max_cq) },
		{ cap_log_max_mkey, log2_floor(attr->max_mr) },
		{ cap_log_max_eq, log2_floor(VB_COMP_VECTORS) },
		{ cap_max_indirection, 4 },
		{ cap_log_max_mrw_sz, 64 },
		{ cap_null_mkey, 1 },
		{ cap_log_max_klm_list_size, log2_floor(VB_MLX5_MAX_KEY_ENTRIES) },
		{ cap_log_max_ra_req_dc, log2_floor(attr->max_qp_init_rd_atom) },
		{ cap_log_max_ra_res_dc, log2_floor(attr->max_qp_rd_atom) },
		{ cap_log_max_ra_req_qp, log2_floor(attr->max_qp_init_rd_atom) },
		{ cap_log_max_ra_res_qp, log2_floor(attr->max_qp_rd_atom) },
		{ cap_gid_table_size, log2_floor(VB_INFINIBAND_GID_SLOTS / 8) },
		{ cap_device_memory, !!device->max_dm_size },
		{ cap_local_ca_ack_delay, attr->local_ca_ack_delay },
		{ cap_port_type, ethernet },
		{ cap_num_ports, attr->phys_port_cnt },
		{ cap_log_max_msg, log2_floor(VB_MAX_MESSAGE) },
		{ cap_cqe_version, 1 },
		{ cap_compact_address_vector, !ethernet },
		{ cap_fixed_buffer_size, 1 },
		{ cap_drain_sigerr, 1 },
		{ cap_sctr_data_cqe, 1 },
		{ cap_sho, 1 },
		{ cap_dct, 1 },
		{ cap_roce, ethernet },
		{ cap_atomic, attr->atomic_cap != IBV_ATOMIC_NONE },
		{ cap_cq_oi, 1 },
		{ cap_cq_resize, 1 },
		{ cap_block_lb_mc, 1 },
		{ cap_imaicl, !!(attr->device_cap_flags & IBV_DEVICE_MEM_WINDOW) },
		{ cap_xrc, !!(attr->device_cap_flags & IBV_DEVICE_XRC) },
		{ cap_ud, 1 },
		{ cap_uc, 1 },
		{ cap_rc, 1 },
		{ cap_log_pg_sz, 12 },
		{ cap_bf, 1 },
		{ cap_log_bf_reg_size, log2_floor(2 * VB_MLX5_BLUEFLAME_BYTES) },
		{ cap_max_wqe_sz_sq, VB_MLX5_MAX_WQE_BYTES + 16 },
		{ cap_max_wqe_sz_rq, VB_MLX5_MAX_RECV_WQE_BYTES },
		{ cap_max_wqe_sz_sq_dc, VB_MLX5_MAX_WQE_BYTES + 16 },
		{ cap_max_qp_mcg, attr->max_mcast_qp_attach },
		{ cap_log_max_mcg, log2_floor(attr->max_mcast_grp) },
		{ cap_log_max_pd, log2_floor(attr->max_pd) },
		{ cap_basic_cyclic_rcv_wqe, 1 },
		{ cap_log_max_rmp, log2_floor(attr->max_srq) },
		{ cap_log_max_wq_sz, log2_floor(attr->max_qp_wr) },
		{ cap_general_obj_types, UINT64_C(1) << OBJECT_TYPE_RESERVED_QPN },
		{ cap_device_frequency_mhz, VB_CLOCK_KHZ / 1000 },
		{ cap_device_frequency_khz, VB_CLOCK_KHZ },
		{ cap_log_max_dci_stream_channels, VB_MLX5_LOG_MAX_STREAMS },
		{ cap_log_max_dci_errored_streams, VB_MLX5_LOG_MAX_STREAMS },
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		set(cap, settings[i].field, settings[i].value);
	steering_general_caps(cap, ethernet);
}

static void atomic_caps(uint8_t *cap)
{
	set(cap, atomic_cap_atomic_req_8B_endianness_mode, 1);
	set(cap, atomic_cap_supported_atomic_req_8B_endianness_mode_1, 1);
	set(cap, atomic_cap_atomic_operations, ATOMIC_OPERATIONS);
	set(cap, atomic_cap_atomic_size_qp, ATOMIC_SIZES);
	set(cap, atomic_cap_atomic_size_dc, ATOMIC_SIZES);
}

static void roce_caps(uint8_t *cap)
{
	set(cap, roce_cap_l3_type, L3_CAP_IPV4 | L3_CAP_IPV6);
	set(cap, roce_cap_roce_version, 1 << ROCE_V1 | 1 << ROCE_V2);
	set(cap, roce_cap_r_roce_dest_udp_port, ROCE_PORT);
	set(cap, roce_cap_roce_address_table_size, VB_ROCE_GID_SLOTS);
}

static void memory_caps(uint8_t *cap, const struct ibv_device_attr_ex *device)
{
	set(cap, memory_cap_memic, !!device->max_dm_size);
	set(cap, memory_cap_max_memic_size, device->max_dm_size);
	set(cap, memory_cap_memic_operations, MEMIC_OPERATIONS);
	set(cap, memory_cap_increment_sizes, MEMIC_SIZES);
	set(cap, memory_cap_test_and_set_sizes, MEMIC_SIZES);
}

static void ethernet_caps(uint8_t *cap, unsigned int page)
{
	static void (*const pages[CAP_LAST + 1])(uint8_t * cap) = {
		[CAP_ETHERNET_OFFLOADS] = offload_caps,
		[CAP_ROCE] = roce_caps,
		[CAP_QOS] = qos_caps,
		[CAP_ADVANCED_RDMA] = transport_table_caps,
	};

	if (pages[page])
		pages[page](cap);
}

/* The device is function 0, and the only one. */
static int check_function(struct command *command)
{
	int err;

	if (!get(command->in, in_other_function))
		return 0;
	err = require_token(command, VB_TOKEN_CTRL_OTHER_VHCA, "naming a function or vport");
	return err ? err : require_range(command, command->in, in_function_id, 0, 0);
}

/* The page of a feature that the device lacks reads as zeros. */
int query_hca_cap(struct command *command)
{
	unsigned int page = get(command->in, in_op_mod) >> 1;
	uint8_t *cap = command->out + HEADER_BYTES;
	struct ibv_device_attr_ex device;
	int err = check_function(command);

	if (err)
		return err;
	if (page > CAP_LAST)
		return fail(command, STATUS_BAD_PARAMETER, "op_mod names the unknown page %#x",
			    page);
	vb_query_device(command_adapter(command), &device);
	if (page == CAP_GENERAL)
		general_caps(cap, command_adapter(command)->ethernet, &device);
	else if (page == CAP_GENERAL_2)
		set(cap, cap_2_log_max_num_reserved_qpn, log2_floor(VB_MAX_QP));
	else if (page == CAP_ATOMIC)
		atomic_caps(cap);
	else if (page == CAP_DEVICE_MEMORY)
		memory_caps(cap, &device);
	else if (page == CAP_FLOW_TABLE)
		flow_table_caps(cap, command_adapter(command)->ethernet);
	else if (command_adapter(command)->ethernet)
		ethernet_caps(cap, page);
	return 0;
}

static int check_port(struct command *command, bool ethernet)
{
	int err = check_function(command);

	if (!err && ethernet != command_adapter(command)->ethernet)
		return fail(command, STATUS_BAD_OPCODE, "the port is not an %s one",
			    ethernet ? "Ethernet" : "InfiniBand");
	return err ? err
		   : require_range(command, command->in, in_port_num, 0,
				   command_adapter(command)->port_count);
}

int query_hca_vport_context(struct command *command)
{
	uint8_t *vport = command->out + HEADER_BYTES;
	struct ibv_port_attr port;
	const vb_port_t id = command_port(command, get(command->in, in_port_num));
	int err = check_port(command, false);

	if (err)
		return err;
	vb_query_port(id, &port);
	set(vport, hca_vport_port_physical_state, port.phys_state);
	set(vport, hca_vport_port_state, port.state);
	set(vport, hca_vport_vport_state, port.state);
	set(vport, hca_vport_system_image_guid, be64toh(vb_system_guid(id)));
	set(vport, hca_vport_port_guid, be64toh(vb_port_guid(id)));
	set(vport, hca_vport_node_guid, be64toh(vb_node_guid(id)));
	set(vport, hca_vport_cap_mask1, port.port_cap_flags);
	set(vport, hca_vport_lid, port.lid);
	set(vport, hca_vport_lmc, port.lmc);
	set(vport, hca_vport_subnet_timeout, port.subnet_timeout);
	set(vport, hca_vport_sm_lid, port.sm_lid);
	return 0;
}

static uint64_t mac_address(vb_port_t port)
{
	uint8_t mac[6];

	vb_port_mac(port, mac);
	return get(mac, (struct field){ .width = 48 });
}

int query_nic_vport_context(struct command *command)
{
	uint8_t *vport = command->out + HEADER_BYTES;
	struct ibv_port_attr port;
	const vb_port_t id = command_port(command, 1);
	int err = check_function(command);

	if (err)
		return err;
	vb_query_port(id, &port);
	set(vport, nic_vport_roce_en, command_adapter(command)->ethernet);
	set(vport, nic_vport_mtu, vb_mtu_bytes(port.active_mtu));
	set(vport, nic_vport_system_image_guid, be64toh(vb_system_guid(id)));
	set(vport, nic_vport_port_guid, be64toh(vb_port_guid(id)));
	set(vport, nic_vport_node_guid, be64toh(vb_node_guid(id)));
	set(vport, nic_vport_permanent_address, mac_address(id));
	return 0;
}

int query_roce_address(struct command *command)
{
	const vb_port_t port =
		command_port(command, get(command->in, roce_address_in_vhca_port_num));
	uint8_t *address = command->out + HEADER_BYTES;
	struct ibv_gid_entry entry;
	int err;

	err = require_ethernet(command) ?: require_range(command, command->in, roce_address_in_vhca_port_num, 0,
			    command_adapter(command)->port_count)
		      ?: require_range(command, command->in, roce_address_in_roce_address_index, 0,
				       vb_gid_table_length(port) - 1);
	if (err || vb_query_gid(port, get(command->in, roce_address_in_roce_address_index), &entry))
		return err;
	memcpy(address, entry.gid.raw, sizeof(entry.gid));
	set(address, roce_address_source_mac, mac_address(port));
	set(address, roce_address_roce_l3_type, !vb_gid_is_ipv4(&entry.gid));
	set(address, roce_address_roce_version,
	    entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? ROCE_V2 : ROCE_V1);
	return 0;
}
