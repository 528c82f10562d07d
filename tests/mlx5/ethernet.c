// SPDX-License-Identifier: BSD-2-Clause
/* DEVX commands for Ethernet's queues and for flow tables. */
#include "ethernet.h"

struct mailbox queue_command(struct kit *kit, enum opcode opcode, uint32_t pdn, uint32_t cqn,
			     uint32_t number)
{
	const unsigned int log_stride = opcode == CREATE_SQ ? 6 : 4;
	struct mailbox command = mailbox_of(opcode, 0);
	uint8_t *context = command.in + QUEUE_AT, *wq = command.in + WQ_AT;

	set(context, queue_cqn, cqn);
	set(context, opcode == CREATE_SQ ? sqc_tis_num_0 : rqc_counter_set_id, number);
	set(context, sqc_tis_lst_sz, opcode == CREATE_SQ);
	set(wq, wq_wq_type, 1);
	set(wq, wq_pd, pdn);
	set(wq, wq_uar_page, kit->uar->page_id);
	set(wq, wq_log_wq_stride, log_stride);
	set(wq, wq_log_wq_sz, LOG_QUEUE_DEPTH);
	set(wq, wq_dbr_umem_id, kit->umem.handle->umem_id);
	set(wq, wq_dbr_addr, carve(kit, 8));
	set(wq, wq_wq_umem_id, kit->umem.handle->umem_id);
	set(wq, wq_wq_umem_offset, carve(kit, (size_t)QUEUE_DEPTH << log_stride));
	return command;
}

struct mailbox ready_command(enum opcode opcode, uint32_t number)
{
	struct mailbox command = mailbox_of(opcode, number);

	set(command.in + QUEUE_AT, queue_state, 1);
	return command;
}

struct mailbox tis_command(uint32_t domain)
{
	struct mailbox command = mailbox_of(CREATE_TIS, 0);

	set(command.in + QUEUE_AT, tisc_transport_domain, domain);
	return command;
}

struct mailbox tir_command(uint32_t domain, uint32_t rqn)
{
	struct mailbox command = mailbox_of(CREATE_TIR, 0);

	set(command.in + QUEUE_AT, tirc_inline_rqn, rqn);
	set(command.in + QUEUE_AT, tirc_transport_domain, domain);
	return command;
}

static struct mailbox flow_command(enum opcode opcode, unsigned int type, uint32_t table)
{
	struct mailbox command = mailbox_of(opcode, 0);

	set(command.in, flow_in_table_type, type);
	set(command.in, flow_in_table_id, table);
	return command;
}

struct mailbox table_command(unsigned int type)
{
	struct mailbox command = flow_command(CREATE_FLOW_TABLE, type, 0);

	set(command.in, table_in_level, 64);
	set(command.in, table_in_log_size, 1);
	return command;
}

struct mailbox group_command(unsigned int type, uint32_t table)
{
	struct mailbox command = flow_command(CREATE_FLOW_GROUP, type, table);

	set(command.in, group_in_end_flow_index, 1);
	return command;
}

struct mailbox entry_command(unsigned int type, uint32_t table, uint32_t group, unsigned int action,
			     uint32_t counter)
{
	struct mailbox command = flow_command(SET_FLOW_TABLE_ENTRY, type, table);
	uint8_t *context = command.in + FLOW_CONTEXT_AT;

	set(context, flow_context_group_id, group);
	set(context, flow_context_action, action | ACTION_COUNT);
	set(context, flow_context_flow_counter_list_size, 1);
	set(context, flow_context_flow_counter_id_0, counter);
	return command;
}
