/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The layouts of DEVX mailboxes. Each field is declared here once, by its first bit and its width,
 * counted from the most significant bit of its structure's first byte.
 *
 * They are those of mlx5_ifc.h, in rdma-core and in Linux. UCX's copy adds cap_2, and has the LIDs
 * of hca_vport a word too early.
 */
#ifndef VB_MLX5_PRM_H
#define VB_MLX5_PRM_H

#include <stdint.h>

#include "util/bits.h"

struct field {
	const char *name;
	uint16_t bit, width;
};

#define FIELD(structure, name, bit, width) \
	static const struct field structure##_##name = { #structure "." #name, bit, width }

static inline uint64_t get(const uint8_t *structure, struct field field)
{
	return vb_bits_get(structure, field.bit, field.width);
}

static inline void set(uint8_t *structure, struct field field, uint64_t value)
{
	vb_bits_set(structure, field.bit, field.width, value);
}

enum opcode {
	QUERY_HCA_CAP = 0x100,
	CREATE_MKEY = 0x200,
	QUERY_MKEY = 0x201,
	CREATE_CQ = 0x400,
	QUERY_CQ = 0x402,
	MODIFY_CQ = 0x403,
	CREATE_QP = 0x500,
	RST2INIT_QP = 0x502,
	INIT2RTR_QP = 0x503,
	RTR2RTS_QP = 0x504,
	RTS2RTS_QP = 0x505,
	SQERR2RTS_QP = 0x506,
	TO_ERR_QP = 0x507,
	TO_RST_QP = 0x50a,
	QUERY_QP = 0x50b,
	INIT2INIT_QP = 0x50e,
	CREATE_DCT = 0x710,
	QUERY_DCT = 0x713,
	QUERY_NIC_VPORT_CONTEXT = 0x754,
	QUERY_ROCE_ADDRESS = 0x760,
	QUERY_HCA_VPORT_CONTEXT = 0x762,
	ALLOC_Q_COUNTER = 0x771,
	QUERY_Q_COUNTER = 0x773,
	ALLOC_PD = 0x800,
	NOP = 0x80d,
	ALLOC_TRANSPORT_DOMAIN = 0x816,
	QUERY_LAG = 0x842,
	CREATE_TIR = 0x900,
	MODIFY_TIR = 0x901,
	QUERY_TIR = 0x903,
	CREATE_SQ = 0x904,
	MODIFY_SQ = 0x905,
	QUERY_SQ = 0x907,
	CREATE_RQ = 0x908,
	MODIFY_RQ = 0x909,
	QUERY_RQ = 0x90b,
	CREATE_RMP = 0x90c,
	MODIFY_RMP = 0x90d,
	QUERY_RMP = 0x90f,
	CREATE_TIS = 0x912,
	QUERY_TIS = 0x915,
	CREATE_RQT = 0x916,
	MODIFY_RQT = 0x917,
	QUERY_RQT = 0x919,
	CREATE_FLOW_TABLE = 0x930,
	QUERY_FLOW_TABLE = 0x932,
	CREATE_FLOW_GROUP = 0x933,
	SET_FLOW_TABLE_ENTRY = 0x936,
	ALLOC_FLOW_COUNTER = 0x939,
	QUERY_FLOW_COUNTER = 0x93b,
	ALLOC_PACKET_REFORMAT_CONTEXT = 0x93d,
	ALLOC_MODIFY_HEADER_CONTEXT = 0x940,
	CREATE_GENERAL_OBJECT = 0xa00,
};

enum status {
	STATUS_BAD_OPCODE = 0x02,
	STATUS_BAD_PARAMETER = 0x03,
	STATUS_BAD_RESOURCE = 0x05,
	STATUS_BAD_RESOURCE_STATE = 0x09,
	STATUS_NO_RESOURCES = 0x0f,
	STATUS_BAD_QP_STATE = 0x10,
	STATUS_TOO_MANY_CQES = 0x40,
	STATUS_BAD_INPUT_LENGTH = 0x50,
	STATUS_BAD_OUTPUT_LENGTH = 0x51,
};

/* Where the structures below lie in their mailboxes, and the sizes of both, in bytes. */
enum {
	HEADER_BYTES = 0x10,
	OBJECT_MAILBOX_BYTES = 0x110,
	CAP_BYTES = 0x1000,
	QPC_AT = 0x18,
	QPC_BYTES = 0xe8,
	CQC_AT = 0x10,
	CQC_BYTES = 0x40,
	RMPC_AT = 0x20,
	RMPC_BYTES = 0xf0,
	DCTC_AT = 0x10,
	DCTC_BYTES = 0x70,
	MKC_AT = 0x10,
	MKC_BYTES = 0x40,
	KLM_BYTES = 0x10,
};

/* What every mailbox begins with. */
FIELD(in, opcode, 0x00, 16);
FIELD(in, vhca_tunnel_id, 0x20, 16);
FIELD(in, op_mod, 0x30, 16);
FIELD(in, object_number, 0x48, 24);
FIELD(out, status, 0x00, 8);
FIELD(out, syndrome, 0x20, 32);
FIELD(out, object_number, 0x48, 24);

/* Queries that can be about another function or vport. */
FIELD(in, other_function, 0x40, 1);
FIELD(in, port_num, 0x4c, 4);
FIELD(in, function_id, 0x50, 16);

enum capability_page {
	CAP_GENERAL = 0x0,
	CAP_ETHERNET_OFFLOADS = 0x1,
	CAP_ATOMIC = 0x3,
	CAP_ROCE = 0x4,
	CAP_FLOW_TABLE = 0x7,
	CAP_QOS = 0xc,
	CAP_DEVICE_MEMORY = 0xf,
	CAP_GENERAL_2 = 0x20,
	CAP_ADVANCED_RDMA = 0x28,
	CAP_LAST = CAP_ADVANCED_RDMA,
};

FIELD(cap, hca_cap_2, 0x20, 1);
FIELD(cap, log_max_srq_sz, 0x80, 8);
FIELD(cap, log_max_qp_sz, 0x88, 8);
FIELD(cap, log_max_qp, 0x9b, 5);
FIELD(cap, log_max_srq, 0xab, 5);
FIELD(cap, log_max_cq_sz, 0xc8, 8);
FIELD(cap, log_max_cq, 0xdb, 5);
FIELD(cap, log_max_mkey, 0xea, 6);
FIELD(cap, log_max_eq, 0xfc, 4);
FIELD(cap, max_indirection, 0x100, 8);
FIELD(cap, fixed_buffer_size, 0x108, 1);
FIELD(cap, log_max_mrw_sz, 0x109, 7);
FIELD(cap, null_mkey, 0x119, 1);
FIELD(cap, log_max_klm_list_size, 0x11a, 6);
FIELD(cap, log_max_ra_req_dc, 0x12a, 6);
FIELD(cap, log_max_ra_res_dc, 0x13a, 6);
FIELD(cap, log_max_ra_req_qp, 0x14a, 6);
FIELD(cap, log_max_ra_res_qp, 0x15a, 6);
FIELD(cap, gid_table_size, 0x170, 16);
FIELD(cap, device_memory, 0x1a8, 1);
FIELD(cap, local_ca_ack_delay, 0x1ab, 5);
FIELD(cap, port_type, 0x1b6, 2);
FIELD(cap, num_ports, 0x1b8, 8);
FIELD(cap, log_max_msg, 0x1c3, 5);
FIELD(cap, cqe_version, 0x1fc, 4);
FIELD(cap, compact_address_vector, 0x200, 1);
FIELD(cap, drain_sigerr, 0x20f, 1);
FIELD(cap, sctr_data_cqe, 0x215, 1);
FIELD(cap, sho, 0x217, 1);
FIELD(cap, dct, 0x21a, 1);
FIELD(cap, roce, 0x21d, 1);
FIELD(cap, atomic, 0x21e, 1);
FIELD(cap, cq_oi, 0x220, 1);
FIELD(cap, cq_resize, 0x221, 1);
FIELD(cap, block_lb_mc, 0x228, 1);
FIELD(cap, imaicl, 0x231, 1);
FIELD(cap, xrc, 0x23c, 1);
FIELD(cap, ud, 0x23d, 1);
FIELD(cap, uc, 0x23e, 1);
FIELD(cap, rc, 0x23f, 1);
FIELD(cap, log_pg_sz, 0x258, 8);
FIELD(cap, bf, 0x260, 1);
FIELD(cap, log_bf_reg_size, 0x26b, 5);
FIELD(cap, max_wqe_sz_sq, 0x290, 16);
FIELD(cap, max_wqe_sz_rq, 0x2b0, 16);
FIELD(cap, max_wqe_sz_sq_dc, 0x2d0, 16);
FIELD(cap, max_qp_mcg, 0x2e7, 25);
FIELD(cap, log_max_mcg, 0x318, 8);
FIELD(cap, log_max_pd, 0x32b, 5);
FIELD(cap, basic_cyclic_rcv_wqe, 0x380, 1);
FIELD(cap, log_max_rmp, 0x383, 5);
FIELD(cap, log_max_wq_sz, 0x3db, 5);
FIELD(cap, general_obj_types, 0x400, 64);
FIELD(cap, device_frequency_mhz, 0x4c0, 32);
FIELD(cap, device_frequency_khz, 0x4e0, 32);
FIELD(cap, log_max_dci_stream_channels, 0x58b, 5);
FIELD(cap, log_max_dci_errored_streams, 0x593, 5);

FIELD(cap_2, log_max_num_reserved_qpn, 0x8b, 5);

FIELD(atomic_cap, atomic_req_8B_endianness_mode, 0x40, 2);
FIELD(atomic_cap, supported_atomic_req_8B_endianness_mode_1, 0x46, 1);
FIELD(atomic_cap, atomic_operations, 0x90, 16);
FIELD(atomic_cap, atomic_size_qp, 0xb0, 16);
FIELD(atomic_cap, atomic_size_dc, 0xd0, 16);

FIELD(roce_cap, l3_type, 0x8c, 4);
FIELD(roce_cap, roce_version, 0x98, 8);
FIELD(roce_cap, r_roce_dest_udp_port, 0xb0, 16);
FIELD(roce_cap, roce_address_table_size, 0xf0, 16);

FIELD(memory_cap, memic, 0x00, 1);
/* No header has these two. rdma-core's tests read them. */
FIELD(memory_cap, increment_sizes, 0x20, 8);
FIELD(memory_cap, test_and_set_sizes, 0x30, 8);
FIELD(memory_cap, max_memic_size, 0xa0, 32);
FIELD(memory_cap, memic_operations, 0x200, 32);

FIELD(hca_vport, port_physical_state, 0x110, 4);
FIELD(hca_vport, port_state, 0x118, 4);
FIELD(hca_vport, vport_state, 0x11c, 4);
FIELD(hca_vport, system_image_guid, 0x140, 64);
FIELD(hca_vport, port_guid, 0x180, 64);
FIELD(hca_vport, node_guid, 0x1c0, 64);
FIELD(hca_vport, cap_mask1, 0x200, 32);
FIELD(hca_vport, lid, 0x300, 16);
FIELD(hca_vport, lmc, 0x318, 3);
FIELD(hca_vport, subnet_timeout, 0x31b, 5);
FIELD(hca_vport, sm_lid, 0x320, 16);

FIELD(nic_vport, roce_en, 0x1f, 1);
FIELD(nic_vport, mtu, 0x130, 16);
FIELD(nic_vport, system_image_guid, 0x140, 64);
FIELD(nic_vport, port_guid, 0x180, 64);
FIELD(nic_vport, node_guid, 0x1c0, 64);
FIELD(nic_vport, permanent_address, 0x7b0, 48);

FIELD(roce_address_in, roce_address_index, 0x40, 16);
FIELD(roce_address_in, vhca_port_num, 0x5c, 4);
FIELD(roce_address, source_mac, 0x90, 48);
FIELD(roce_address, roce_l3_type, 0xd4, 4);
FIELD(roce_address, roce_version, 0xd8, 8);

enum {
	OBJECT_TYPE_RESERVED_QPN = 0x2c,
	OBJECT_TYPE_RDMA_CTRL = 0x53,
};

FIELD(general_in, obj_type, 0x30, 16);
FIELD(general_in, log_obj_range, 0x63, 5);
FIELD(rdma_ctrl, other_vhca_id, 0xf0, 16); /* as rdma-core's tests have it */

FIELD(cqc, status, 0x00, 4);
FIELD(cqc, cqe_sz, 0x08, 3);
FIELD(cqc, cc, 0x0b, 1);
FIELD(cqc, oi, 0x0e, 1);
FIELD(cqc, cqe_comp_en, 0x11, 1);
FIELD(cqc, mini_cqe_res_format, 0x12, 2);
FIELD(cqc, st, 0x14, 4);
FIELD(cqc, cqe_compression_layout, 0x1e, 2);
FIELD(cqc, dbr_umem_id, 0x20, 32);
FIELD(cqc, log_cq_size, 0x63, 5);
FIELD(cqc, uar_page, 0x68, 24);
FIELD(cqc, cq_period, 0x84, 12);
FIELD(cqc, cq_max_count, 0x90, 16);
FIELD(cqc, c_eqn, 0xa0, 32);
FIELD(cqc, consumer_counter, 0x148, 24);
FIELD(cqc, producer_counter, 0x168, 24);
FIELD(cqc, dbr_addr, 0x1c0, 64);
FIELD(cq_in, field_select, 0x60, 32);
FIELD(cq_in, cq_umem_offset, 0x280, 64);
FIELD(cq_in, cq_umem_id, 0x2c0, 32);

FIELD(qpc, state, 0x00, 4);
FIELD(qpc, st, 0x08, 8);
FIELD(qpc, pm_state, 0x13, 2);
FIELD(qpc, wq_signature, 0x20, 1);
FIELD(qpc, block_lb_mc, 0x21, 1);
FIELD(qpc, drain_sigerr, 0x25, 1);
FIELD(qpc, pd, 0x28, 24);
FIELD(qpc, mtu, 0x40, 3);
FIELD(qpc, log_msg_max, 0x43, 5);
FIELD(qpc, log_rq_size, 0x49, 4);
FIELD(qpc, log_rq_stride, 0x4d, 3);
FIELD(qpc, no_sq, 0x50, 1);
FIELD(qpc, log_sq_size, 0x51, 4);
FIELD(qpc, uar_page, 0x68, 24);
FIELD(qpc, send_dbr_mode, 0x80, 2);
FIELD(qpc, user_index, 0x88, 24);
FIELD(qpc, remote_qpn, 0xa8, 24);
/* Its primary address path. */
FIELD(qpc, pkey_index, 0xd0, 16);
FIELD(qpc, grh, 0xe8, 1);
FIELD(qpc, mlid, 0xe9, 7);
FIELD(qpc, rlid, 0xf0, 16);
FIELD(qpc, ack_timeout, 0x100, 5);
FIELD(qpc, src_addr_index, 0x108, 8);
FIELD(qpc, stat_rate, 0x114, 4);
FIELD(qpc, hop_limit, 0x118, 8);
FIELD(qpc, tclass, 0x124, 8);
FIELD(qpc, flow_label, 0x12c, 20);
FIELD(qpc, rgid_prefix, 0x140, 64);
FIELD(qpc, rgid_interface, 0x180, 64);
FIELD(qpc, dscp, 0x1ca, 6);
FIELD(qpc, eth_prio, 0x1e1, 3);
FIELD(qpc, sl, 0x1e4, 4);
FIELD(qpc, vhca_port_num, 0x1e8, 8);
/* After the two paths. */
FIELD(qpc, log_sra_max, 0x388, 3);
FIELD(qpc, retry_count, 0x38d, 3);
FIELD(qpc, rnr_retry, 0x390, 3);
FIELD(qpc, next_send_psn, 0x3c8, 24);
FIELD(qpc, log_num_dci_stream_channels, 0x3e3, 5);
FIELD(qpc, cqn_snd, 0x3e8, 24);
FIELD(qpc, log_num_dci_errored_streams, 0x403, 5);
FIELD(qpc, log_rra_max, 0x488, 3);
FIELD(qpc, rre, 0x490, 1);
FIELD(qpc, rwe, 0x491, 1);
FIELD(qpc, rae, 0x492, 1);
FIELD(qpc, min_rnr_nak, 0x4a3, 5);
FIELD(qpc, next_rcv_psn, 0x4a8, 24);
FIELD(qpc, cqn_rcv, 0x4e8, 24);
FIELD(qpc, dbr_addr, 0x500, 64);
FIELD(qpc, q_key, 0x540, 32);
FIELD(qpc, rq_type, 0x565, 3);
FIELD(qpc, srqn_rmpn_xrqn, 0x568, 24);
FIELD(qpc, hw_sq_wqebb_counter, 0x5a0, 16);
FIELD(qpc, sw_sq_wqebb_counter, 0x5b0, 16);
FIELD(qpc, hw_rq_counter, 0x5c0, 32);
FIELD(qpc, sw_rq_counter, 0x5e0, 32);
FIELD(qpc, cs_req, 0x630, 8);
FIELD(qpc, cs_res, 0x638, 8);
FIELD(qpc, dbr_umem_id, 0x720, 32);
FIELD(qp_in, opt_param_mask, 0x80, 32);
FIELD(qp_in, wq_umem_offset, 0x800, 64);
FIELD(qp_in, wq_umem_id, 0x840, 32);

FIELD(rmpc, state, 0x08, 4);
FIELD(rmpc, basic_cyclic_rcv_wqe, 0x20, 1);
/* Its work queue. */
FIELD(rmpc, wq_type, 0x180, 4);
FIELD(rmpc, lwm, 0x1b0, 16);
FIELD(rmpc, pd, 0x1c8, 24);
FIELD(rmpc, dbr_addr, 0x200, 64);
FIELD(rmpc, hw_counter, 0x240, 32);
FIELD(rmpc, sw_counter, 0x260, 32);
FIELD(rmpc, log_wq_stride, 0x28c, 4);
FIELD(rmpc, log_wq_sz, 0x29b, 5);
FIELD(rmpc, dbr_umem_id, 0x2c0, 32);
FIELD(rmpc, wq_umem_id, 0x2e0, 32);
FIELD(rmpc, wq_umem_offset, 0x300, 64);
FIELD(rmp_in, rmp_state, 0x40, 4);
FIELD(rmp_in, modify_lwm, 0xbf, 1);

FIELD(dctc, state, 0x04, 4);
FIELD(dctc, user_index, 0x28, 24);
FIELD(dctc, cqn, 0x48, 24);
FIELD(dctc, rre, 0x6c, 1);
FIELD(dctc, rwe, 0x6d, 1);
FIELD(dctc, rae, 0x6e, 1);
FIELD(dctc, cs_res, 0x88, 8);
FIELD(dctc, min_rnr_nak, 0x93, 5);
FIELD(dctc, srqn_xrqn, 0xa8, 24);
FIELD(dctc, pd, 0xc8, 24);
FIELD(dctc, tclass, 0xe0, 8);
FIELD(dctc, flow_label, 0xec, 20);
FIELD(dctc, dc_access_key, 0x100, 64);
FIELD(dctc, mtu, 0x145, 3);
FIELD(dctc, port, 0x148, 8);
FIELD(dctc, pkey_index, 0x150, 16);
FIELD(dctc, my_addr_index, 0x168, 8);
FIELD(dctc, hop_limit, 0x178, 8);

FIELD(mkc, free, 0x01, 1);
FIELD(mkc, access_mode_4_2, 0x03, 3);
FIELD(mkc, umr_en, 0x10, 1);
FIELD(mkc, a, 0x11, 1);
FIELD(mkc, rw, 0x12, 1);
FIELD(mkc, rr, 0x13, 1);
FIELD(mkc, lw, 0x14, 1);
FIELD(mkc, access_mode_1_0, 0x16, 2);
FIELD(mkc, mkey_7_0, 0x38, 8);
FIELD(mkc, length64, 0x60, 1);
FIELD(mkc, bsf_en, 0x61, 1);
FIELD(mkc, en_rinval, 0x67, 1);
FIELD(mkc, pd, 0x68, 24);
FIELD(mkc, start_addr, 0x80, 64);
FIELD(mkc, len, 0xc0, 64);
FIELD(mkc, translations_octword_size, 0x1a0, 32);
FIELD(mkc, log_entity_size, 0x1db, 5);
FIELD(mkey_in, translations_octword_actual_size, 0x300, 32);
FIELD(mkey_in, mkey_umem_id, 0x320, 32);
FIELD(mkey_in, mkey_umem_offset, 0x340, 64);
FIELD(klm, byte_count, 0x00, 32);
FIELD(klm, mkey, 0x20, 32);
FIELD(klm, address, 0x40, 64);

/* An event queue entry, as an event channel delivers it. */
enum event_type {
	EVENT_COMPLETION = 0x00,
	EVENT_PATH_MIGRATED = 0x01,
	EVENT_COMM_ESTABLISHED = 0x02,
	EVENT_SQ_DRAINED = 0x03,
	EVENT_CQ_ERROR = 0x04,
	EVENT_WQ_CATASTROPHIC = 0x05,
	EVENT_PATH_MIGRATION_FAILED = 0x07,
	EVENT_PORT_CHANGE = 0x09,
	EVENT_WQ_INVALID_REQUEST = 0x10,
	EVENT_WQ_ACCESS_ERROR = 0x11,
	EVENT_SRQ_CATASTROPHIC = 0x12,
	EVENT_SRQ_LAST_WQE = 0x13,
	EVENT_SRQ_LIMIT = 0x14,
	EVENT_XRQ_ERROR = 0x18,
	EVENT_DCT_DRAINED = 0x1c,
	EVENT_DCT_KEY_VIOLATION = 0x1d,
};

FIELD(eqe, type, 0x08, 8);
FIELD(eqe, sub_type, 0x18, 8);
/* Its data, whose form depends on the type. */
FIELD(eqe, failed_cqn, 0x108, 24);
FIELD(eqe, port, 0x140, 4);
FIELD(eqe, cq_syndrome, 0x158, 8);
FIELD(eqe, queue_type, 0x1a0, 8);
FIELD(eqe, object_number, 0x1c8, 24);

#endif
