/* SPDX-License-Identifier: BSD-2-Clause */
/* The layouts of Ethernet's queues and of flow steering, as prm.h has the others. */
#ifndef VB_MLX5_PRM_FLOWS_H
#define VB_MLX5_PRM_FLOWS_H

#include "mlx5/prm.h"

enum {
	QUEUE_AT = 0x20, /* the context of a TIR, a TIS, an RQ, an SQ or an RQT */
	QUEUE_BYTES = 0xf0,
	TISC_BYTES = 0xa0,
	TIR_KEY_AT = 0x28,
	WQ_AT = 0x30, /* in an RQ's or an SQ's */
	FLOW_TABLE_BYTES = 0x40,
	FLOW_MATCH_AT = 0x40, /* in a group's mailbox, and in an entry's context */
	FLOW_CONTEXT_AT = 0x40,
	FLOW_CONTEXT_BYTES = 0x300,
	FLOW_LIST_ENTRY_BYTES = 8,
	FLOW_GROUP_BYTES = 0x400,
	REFORMAT_DATA_AT = 0x22,
	Q_COUNTERS_BYTES = 0x100,
};

FIELD(queue_in, state, 0x40, 4);
FIELD(queue_in, modify_bitmask, 0x80, 64);

FIELD(wq, wq_type, 0x00, 4);
FIELD(wq, wq_signature, 0x04, 1);
FIELD(wq, pd, 0x48, 24);
FIELD(wq, uar_page, 0x68, 24);
FIELD(wq, dbr_addr, 0x80, 64);
FIELD(wq, hw_counter, 0xc0, 32);
FIELD(wq, sw_counter, 0xe0, 32);
FIELD(wq, log_wq_stride, 0x10c, 4);
FIELD(wq, log_wq_sz, 0x11b, 5);
FIELD(wq, dbr_umem_id, 0x140, 32);
FIELD(wq, wq_umem_id, 0x160, 32);
FIELD(wq, wq_umem_offset, 0x180, 64);

/* The rqc and the sqc have these in common. */
FIELD(queue, state, 0x08, 4);
FIELD(queue, hairpin, 0x0e, 1);
FIELD(queue, user_index, 0x28, 24);
FIELD(queue, cqn, 0x48, 24);
FIELD(rqc, delay_drop_en, 0x01, 1);
FIELD(rqc, scatter_fcs, 0x02, 1);
FIELD(rqc, vsd, 0x03, 1);
FIELD(rqc, mem_rq_type, 0x04, 4);
FIELD(rqc, counter_set_id, 0x60, 8);
FIELD(sqc, cd_master, 0x01, 1);
FIELD(sqc, allow_multi_pkt_send_wqe, 0x04, 1);
FIELD(sqc, allow_swp, 0x0d, 1);
FIELD(sqc, non_wire, 0x0f, 1);
FIELD(sqc, packet_pacing_rate_limit_index, 0xf0, 16);
FIELD(sqc, tis_lst_sz, 0x100, 16);
FIELD(sqc, tis_num_0, 0x168, 24);

FIELD(tisc, tls_en, 0x01, 1);
FIELD(tisc, transport_domain, 0x128, 24);

FIELD(rqtc, rqt_max_size, 0xb0, 16);
FIELD(rqtc, rqt_actual_size, 0xd0, 16);
FIELD(rqt_entry, rq_num, 0x08, 24);

FIELD(tirc, disp_type, 0x20, 4);
FIELD(tirc, tls_en, 0x24, 1);
FIELD(tirc, lro_enable_mask, 0x94, 4);
FIELD(tirc, inline_rqn, 0xe8, 24);
FIELD(tirc, rx_hash_symmetric, 0x100, 1);
FIELD(tirc, tunneled_offload_en, 0x102, 1);
FIELD(tirc, indirect_table, 0x108, 24);
FIELD(tirc, rx_hash_fn, 0x120, 4);
FIELD(tirc, self_lb_block, 0x126, 2); /* despite its name, each bit lets frames through */
FIELD(tirc, transport_domain, 0x128, 24);
FIELD(tirc, rx_hash_field_selector_outer, 0x280, 32);
FIELD(tirc, rx_hash_field_selector_inner, 0x2a0, 32);

FIELD(q_counter_in, clear, 0xc0, 1);
FIELD(q_counter_in, counter_set_id, 0xf8, 8);
FIELD(q_counter_out, out_of_buffer, 0x180, 32);

/* Tables, groups and entries have the first three in common. */
FIELD(flow_in, other_vport, 0x40, 1);
FIELD(flow_in, table_type, 0x80, 8);
FIELD(flow_in, table_id, 0xa8, 24);
FIELD(flow_table, reformat_en, 0xc0, 1);
FIELD(flow_table, decap_en, 0xc1, 1);
FIELD(flow_table, sw_owner, 0xc2, 1);
FIELD(flow_table, table_miss_action, 0xc4, 4);
FIELD(flow_table, level, 0xc8, 8);
FIELD(flow_table, log_size, 0xd8, 8);
FIELD(flow_table, table_miss_id, 0xe8, 24);
FIELD(flow_group, start_flow_index, 0xe0, 32);
FIELD(flow_group, end_flow_index, 0x120, 32);
FIELD(flow_group, match_criteria_enable, 0x1f8, 8);
FIELD(fte_in, ignore_flow_level, 0xc0, 1);
FIELD(fte_in, flow_index, 0x100, 32);
FIELD(flow_context, push_vlan, 0x00, 32);
FIELD(flow_context, group_id, 0x20, 32);
FIELD(flow_context, flow_tag, 0x48, 24);
FIELD(flow_context, action, 0x70, 16);
FIELD(flow_context, extended_destination, 0x80, 1);
FIELD(flow_context, destination_list_size, 0x88, 24);
FIELD(flow_context, flow_counter_list_size, 0xa8, 24);
FIELD(flow_context, packet_reformat_id, 0xc0, 32);
FIELD(flow_context, modify_header_id, 0xe0, 32);
FIELD(flow_context, push_vlan_2, 0x100, 32);
FIELD(destination, destination_type, 0x00, 8);
FIELD(destination, destination_id, 0x08, 24);
FIELD(destination, flow_counter_id, 0x00, 32);

FIELD(counter_in, flow_counter_bulk_log_size, 0x73, 5);
FIELD(counter_in, flow_counter_bulk, 0x78, 8);
FIELD(counter_in, clear, 0xc0, 1);
FIELD(counter_in, dump_to_memory, 0xc1, 1);
FIELD(counter_in, num_of_counters, 0xd0, 16);
FIELD(counter_in, flow_counter_id, 0xe0, 32);
FIELD(counter_out, flow_counter_id, 0x40, 32);
FIELD(reformat_in, reformat_type, 0xe0, 8);
FIELD(reformat_in, reformat_data_size, 0xf6, 10);
FIELD(modify_header_in, table_type, 0x60, 8);
FIELD(modify_header_in, num_of_actions, 0x78, 8);

enum {
	METER_BYTES = 0x20
};

FIELD(meter, bucket_overflow, 0x01, 1);
FIELD(meter, meter_mode, 0x06, 2);
/* Each is five bits of an exponent, and eight of a mantissa. */
FIELD(meter, cbs, 0x43, 13);
FIELD(meter, cir, 0x53, 13);
FIELD(meter, ebs, 0x83, 13);
FIELD(meter, eir, 0x93, 13);

#endif
