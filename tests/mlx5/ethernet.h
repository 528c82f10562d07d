/* SPDX-License-Identifier: BSD-2-Clause */
/* DEVX commands for Ethernet's queues and for flow tables. The numbers are from mlx5_ifc.h. */
#ifndef VB_TESTS_MLX5_ETHERNET_H
#define VB_TESTS_MLX5_ETHERNET_H

#include "devx.h"

enum {
	QUEUE_AT = 0x20,
	WQ_AT = QUEUE_AT + 0x30,
	FLOW_CONTEXT_AT = 0x40,
	MATCH_BYTES = 0x180,
	INNER_HEADERS_AT = 0x80,

	TABLE_NIC_RX = 0x0,
	TABLE_RDMA_TRANSPORT_TX = 0xe,
	ACTION_ALLOW = 1 << 0,
	ACTION_DROP = 1 << 1,
	ACTION_COUNT = 1 << 3,
	MATCH_OUTER = 1 << 0,
	MATCH_INNER = 1 << 2,
	MATCH_MISC2 = 1 << 3,
};

/* Both rqc and sqc, and their commands */
BITS(queue_in, state, 0x40, 0x4);
BITS(queue, state, 0x8, 0x4);
BITS(queue, cqn, 0x48, 0x18);
BITS(rqc, counter_set_id, 0x60, 0x8);
BITS(sqc, tis_lst_sz, 0x100, 0x10);
BITS(sqc, tis_num_0, 0x168, 0x18);
BITS(wq, wq_type, 0x0, 0x4);
BITS(wq, pd, 0x48, 0x18);
BITS(wq, uar_page, 0x68, 0x18);
BITS(wq, dbr_addr, 0x80, 0x40);
BITS(wq, log_wq_stride, 0x10c, 0x4);
BITS(wq, log_wq_sz, 0x11b, 0x5);
BITS(wq, dbr_umem_id, 0x140, 0x20);
BITS(wq, wq_umem_id, 0x160, 0x20);
BITS(wq, wq_umem_offset, 0x180, 0x40);
BITS(tisc, transport_domain, 0x128, 0x18);
BITS(tirc, inline_rqn, 0xe8, 0x18);
BITS(tirc, transport_domain, 0x128, 0x18);
BITS(rqtc, rqt_max_size, 0xb0, 0x10);
BITS(rqtc, rqt_actual_size, 0xd0, 0x10);
BITS(rqtc, rq_num_0, 0x788, 0x18);
BITS(q_counter_in, counter_set_id, 0xf8, 0x8);
BITS(q_counter_out, out_of_buffer, 0x180, 0x20);
BITS(compression, cqe_comp_en, 0x11, 0x1); /* in cqc */

BITS(flow_in, table_type, 0x80, 0x8);
BITS(flow_in, table_id, 0xa8, 0x18);
BITS(table_in, level, 0xc8, 0x8);
BITS(table_in, log_size, 0xd8, 0x8);
BITS(group_in, end_flow_index, 0x120, 0x20);
BITS(flow_context, group_id, 0x20, 0x20);
BITS(flow_context, action, 0x70, 0x10);
BITS(flow_context, flow_counter_list_size, 0xa8, 0x18);
BITS(flow_context, flow_counter_id_0, 0x1800, 0x20);
BITS(counter_in, flow_counter_id, 0xe0, 0x20);
BITS(counter_out, packets, 0x80, 0x40);
BITS(reformat_in, reformat_type, 0xe0, 0x8);
BITS(reformat_in, reformat_data_size, 0xf6, 0xa);
BITS(modify_header_in, num_of_actions, 0x78, 0x8);
BITS(modify_header_in, action_0, 0x80, 0x40);

/* fte_match_param */
BITS(match, metadata_reg_c_2, 0x720, 0x20);
BITS(match, udp_sport, 0xe0, 0x10);
BITS(match, udp_dport, 0xf0, 0x10);
BITS(match, reserved, 0xc8, 0x8);

/* Commands that would succeed. @number is the TIS of an SQ, or the set of counters of an RQ. */
struct mailbox queue_command(struct kit *kit, enum opcode opcode, uint32_t pdn, uint32_t cqn,
			     uint32_t number);
struct mailbox ready_command(enum opcode opcode, uint32_t number);
struct mailbox tis_command(uint32_t domain);
struct mailbox tir_command(uint32_t domain, uint32_t rqn);
struct mailbox table_command(unsigned int type);
/* Of two entries that match everything. */
struct mailbox group_command(unsigned int type, uint32_t table);
struct mailbox entry_command(unsigned int type, uint32_t table, uint32_t group, unsigned int action,
			     uint32_t counter);

#endif
