/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The numbers of DEVX that the tests use. They are taken from mlx5_ifc.h of rdma-core 65, and from
 * mlx5_ifc.h and device.h of Linux 6.12, and never from src/: a mistake there must fail a test.
 */
#ifndef VB_TESTS_MLX5_LAYOUTS_H
#define VB_TESTS_MLX5_LAYOUTS_H

#include <infiniband/mlx5dv.h>

struct field {
	const char *name;
	size_t bit, width;
};

/* Through rdma-core's accessors. A field lies within a word, or is two whole ones. */
static inline uint64_t get(const uint8_t *base, struct field field)
{
	__be32 words[2] = { 0 };

	memcpy(words, base + field.bit / 32 * 4, (field.bit % 32 + field.width + 7) / 8);
	if (field.width == 64)
		return (uint64_t)_devx_get(words, 0, 32) << 32 | _devx_get(words, 32, 32);
	return _devx_get(words, field.bit % 32, field.width);
}

static inline void set(uint8_t *base, struct field field, uint64_t value)
{
	uint8_t *at = base + field.bit / 32 * 4;
	__be32 word;

	if (field.width == 64) {
		memcpy(at, &(__be64){ htobe64(value) }, sizeof(__be64));
		return;
	}
	memcpy(&word, at, sizeof(word));
	_devx_set(&word, value, field.bit % 32, field.width);
	memcpy(at, &word, sizeof(word));
}

enum opcode {
	QUERY_HCA_CAP = 0x100,
	CREATE_MKEY = 0x200,
	QUERY_MKEY = 0x201,
	QUERY_SPECIAL_CONTEXTS = 0x203,
	CREATE_CQ = 0x400,
	QUERY_CQ = 0x402,
	MODIFY_CQ = 0x403,
	CREATE_QP = 0x500,
	RST2INIT_QP = 0x502,
	INIT2RTR_QP = 0x503,
	RTR2RTS_QP = 0x504,
	RTS2RTS_QP = 0x505,
	TO_ERR_QP = 0x507,
	RTS2SQD_QP = 0x508,
	TO_RST_QP = 0x50a,
	QUERY_QP = 0x50b,
	INIT2INIT_QP = 0x50e,
	CREATE_DCT = 0x710,
	QUERY_DCT = 0x713,
	QUERY_ROCE_ADDRESS = 0x760,
	QUERY_HCA_VPORT_CONTEXT = 0x762,
	QUERY_HCA_VPORT_GID = 0x764,
	ALLOC_PD = 0x800,
	NOP = 0x80d,
	CREATE_RMP = 0x90c,
	MODIFY_RMP = 0x90d,
	QUERY_RMP = 0x90f,
	ALLOC_Q_COUNTER = 0x771,
	QUERY_Q_COUNTER = 0x773,
	ALLOC_TRANSPORT_DOMAIN = 0x816,
	CREATE_TIR = 0x900,
	MODIFY_TIR = 0x901,
	QUERY_TIR = 0x903,
	CREATE_SQ = 0x904,
	MODIFY_SQ = 0x905,
	QUERY_SQ = 0x907,
	CREATE_RQ = 0x908,
	MODIFY_RQ = 0x909,
	QUERY_RQ = 0x90b,
	CREATE_TIS = 0x912,
	CREATE_RQT = 0x916,
	MODIFY_RQT = 0x917,
	CREATE_FLOW_TABLE = 0x930,
	CREATE_FLOW_GROUP = 0x933,
	SET_FLOW_TABLE_ENTRY = 0x936,
	ALLOC_FLOW_COUNTER = 0x939,
	QUERY_FLOW_COUNTER = 0x93b,
	ALLOC_PACKET_REFORMAT_CONTEXT = 0x93d,
	ALLOC_MODIFY_HEADER_CONTEXT = 0x940,
	CREATE_GENERAL_OBJECT = 0xa00,
};

enum status {
	STATUS_BAD_OPCODE = 0x2,
	STATUS_BAD_PARAMETER = 0x3,
	STATUS_BAD_RESOURCE = 0x5,
	STATUS_BAD_QP_STATE = 0x10,
	STATUS_BAD_INPUT_LENGTH = 0x50,
	STATUS_BAD_OUTPUT_LENGTH = 0x51,
};

enum event_type {
	EVENT_COMPLETION = 0x0,
	EVENT_CQ_ERROR = 0x4,
	EVENT_PORT_CHANGE = 0x9,
	EVENT_SRQ_LAST_WQE = 0x13,
	EVENT_SRQ_LIMIT = 0x14,
};

enum {
	CAP_ROCE = 0x4,
	CAP_DEV_MEM = 0xf,
	ROCE_VERSION_1_CAP = 1 << 0,
	ROCE_VERSION_2_CAP = 1 << 2,
	ROCE_L3_TYPE_IPV4 = 0,
	ROCE_L3_TYPE_IPV6 = 1,
	ROCE_L3_TYPE_IPV4_CAP = 1 << 1,
	ROCE_L3_TYPE_IPV6_CAP = 1 << 2,
	CQ_ERROR_OVERRUN = 1,
	PORT_CHANGE_DOWN = 1,
	PORT_CHANGE_ACTIVE = 4,
};

/* Offsets in a mailbox, and sizes, in bytes. */
enum {
	HEADER_BYTES = 0x10,
	CQC_AT = 0x10,
	DCTC_AT = 0x10,
	MKC_AT = 0x10,
	QPC_AT = 0x18,
	RMPC_AT = 0x20,
	OBJECT_MAILBOX_BYTES = 0x110,
	KLM_BYTES = 0x10,
};

#define BITS(prefix, name, at, size) \
	static const struct field prefix##_##name = { #prefix "." #name, at, size }

/* the inputs of queries */
BITS(in, opcode, 0x0, 0x10);
BITS(in, op_mod, 0x30, 0x10);
BITS(in, other_function, 0x40, 0x1);
BITS(in, object_number, 0x48, 0x18);

/* create_qp_out */
BITS(out, status, 0x0, 0x8);
BITS(out, syndrome, 0x20, 0x20);
BITS(out, object_number, 0x48, 0x18);

/* cmd_hca_cap */
BITS(cap, log_max_srq_sz, 0x80, 0x8);
BITS(cap, log_max_qp_sz, 0x88, 0x8);
BITS(cap, log_max_qp, 0x9b, 0x5);
BITS(cap, log_max_cq_sz, 0xc8, 0x8);
BITS(cap, port_type, 0x1b6, 0x2);
BITS(cap, log_max_msg, 0x1c3, 0x5);

/* roce_cap */
BITS(roce_cap, l3_type, 0x8c, 0x4);
BITS(roce_cap, roce_version, 0x98, 0x8);
BITS(roce_cap, r_roce_dest_udp_port, 0xb0, 0x10);
BITS(roce_cap, roce_address_table_size, 0xf0, 0x10);

/* device_mem_cap */
BITS(memory_cap, memic, 0x0, 0x1);
BITS(memory_cap, max_memic_size, 0xa0, 0x20);

/* hca_vport_context */
BITS(hca_vport, port_physical_state, 0x110, 0x4);
BITS(hca_vport, vport_state, 0x11c, 0x4);
BITS(hca_vport, node_guid, 0x1c0, 0x40);
BITS(hca_vport, lid, 0x300, 0x10);
BITS(hca_vport, lmc, 0x318, 0x3);
BITS(hca_vport, subnet_timeout, 0x31b, 0x5);
BITS(hca_vport, sm_lid, 0x320, 0x10);

/* query_roce_address_in */
BITS(roce_address_in, roce_address_index, 0x40, 0x10);
BITS(roce_address_in, vhca_port_num, 0x5c, 0x4);

/* roce_addr_layout */
BITS(roce_address, roce_l3_type, 0xd4, 0x4);
BITS(roce_address, roce_version, 0xd8, 0x8);

/* cqc */
BITS(cqc, dbr_umem_id, 0x20, 0x20);
BITS(cqc, log_cq_size, 0x63, 0x5);
BITS(cqc, uar_page, 0x68, 0x18);
BITS(cqc, consumer_counter, 0x148, 0x18);
BITS(cqc, producer_counter, 0x168, 0x18);
BITS(cqc, dbr_addr, 0x1c0, 0x40);

/* create_cq_in, modify_cq_in */
BITS(cq_in, cq_umem_offset, 0x280, 0x40);
BITS(cq_in, cq_umem_id, 0x2c0, 0x20);

/* qpc */
BITS(qpc, state, 0x0, 0x4);
BITS(qpc, st, 0x8, 0x8);
BITS(qpc, pd, 0x28, 0x18);
BITS(qpc, mtu, 0x40, 0x3);
BITS(qpc, log_msg_max, 0x43, 0x5);
BITS(qpc, log_rq_size, 0x49, 0x4);
BITS(qpc, log_rq_stride, 0x4d, 0x3);
BITS(qpc, log_sq_size, 0x51, 0x4);
BITS(qpc, uar_page, 0x68, 0x18);
BITS(qpc, user_index, 0x88, 0x18);
BITS(qpc, remote_qpn, 0xa8, 0x18);
BITS(qpc, rlid, 0xf0, 0x10);
BITS(qpc, ack_timeout, 0x100, 0x5);
BITS(qpc, hop_limit, 0x118, 0x8);
BITS(qpc, rgid_rip, 0x140, 0x80);
BITS(qpc, vhca_port_num, 0x1e8, 0x8);
BITS(qpc, log_sra_max, 0x388, 0x3);
BITS(qpc, retry_count, 0x38d, 0x3);
BITS(qpc, rnr_retry, 0x390, 0x3);
BITS(qpc, cqn_snd, 0x3e8, 0x18);
BITS(qpc, log_rra_max, 0x488, 0x3);
BITS(qpc, rre, 0x490, 0x1);
BITS(qpc, rwe, 0x491, 0x1);
BITS(qpc, rae, 0x492, 0x1);
BITS(qpc, min_rnr_nak, 0x4a3, 0x5);
BITS(qpc, next_rcv_psn, 0x4a8, 0x18);
BITS(qpc, cqn_rcv, 0x4e8, 0x18);
BITS(qpc, dbr_addr, 0x500, 0x40);
BITS(qpc, q_key, 0x540, 0x20);
BITS(qpc, rq_type, 0x565, 0x3);
BITS(qpc, srqn_rmpn_xrqn, 0x568, 0x18);
BITS(qpc, dbr_umem_id, 0x720, 0x20);

/* create_qp_in, rst2init_qp_in */
BITS(qp_in, wq_umem_offset, 0x800, 0x40);
BITS(qp_in, wq_umem_id, 0x840, 0x20);

/* rmpc */
BITS(rmpc, state, 0x8, 0x4);
BITS(rmpc, basic_cyclic_rcv_wqe, 0x20, 0x1);
BITS(rmpc, wq_type, 0x180, 0x4);
BITS(rmpc, lwm, 0x1b0, 0x10);
BITS(rmpc, pd, 0x1c8, 0x18);
BITS(rmpc, dbr_addr, 0x200, 0x40);
BITS(rmpc, hw_counter, 0x240, 0x20);
BITS(rmpc, log_wq_stride, 0x28c, 0x4);
BITS(rmpc, log_wq_sz, 0x29b, 0x5);
BITS(rmpc, dbr_umem_id, 0x2c0, 0x20);
BITS(rmpc, wq_umem_id, 0x2e0, 0x20);
BITS(rmpc, wq_umem_offset, 0x300, 0x40);

/* modify_rmp_in */
BITS(rmp_in, rmp_state, 0x40, 0x4);
BITS(rmp_in, modify_lwm, 0xbf, 0x1);

/* dctc */
BITS(dctc, state, 0x4, 0x4);
BITS(dctc, cqn, 0x48, 0x18);
BITS(dctc, rwe, 0x6d, 0x1);
BITS(dctc, srqn_xrqn, 0xa8, 0x18);
BITS(dctc, pd, 0xc8, 0x18);
BITS(dctc, dc_access_key, 0x100, 0x40);
BITS(dctc, mtu, 0x145, 0x3);

/* mkc */
BITS(mkc, rw, 0x12, 0x1);
BITS(mkc, lw, 0x14, 0x1);
BITS(mkc, access_mode_1_0, 0x16, 0x2);
BITS(mkc, mkey_7_0, 0x38, 0x8);
BITS(mkc, pd, 0x68, 0x18);
BITS(mkc, start_addr, 0x80, 0x40);
BITS(mkc, len, 0xc0, 0x40);
BITS(mkc, translations_octword_size, 0x1a0, 0x20);

/* create_mkey_in */
BITS(mkey_in, translations_octword_actual_size, 0x300, 0x20);
BITS(mkey_in, mkey_umem_id, 0x320, 0x20);
BITS(mkey_in, mkey_umem_offset, 0x340, 0x40);

/* klm */
BITS(klm, byte_count, 0x0, 0x20);
BITS(klm, mkey, 0x20, 0x20);
BITS(klm, address, 0x40, 0x40);

/* eqe */
BITS(eqe, event_type, 0x8, 0x8);
BITS(eqe, event_sub_type, 0x18, 0x8);
BITS(eqe, cqn, 0x108, 0x18);
BITS(eqe, port_num, 0x140, 0x4);
BITS(eqe, syndrome, 0x158, 0x8);
BITS(eqe, qpn_rqn_sqn, 0x1c8, 0x18);

#endif
