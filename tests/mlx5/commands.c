// SPDX-License-Identifier: BSD-2-Clause
/* DEVX commands that would succeed, for the tests and the fuzzer to start from. */
#include "devx.h"

size_t carve(struct kit *kit, size_t bytes)
{
	size_t offset = kit->used;

	kit->used += (bytes + 63) & ~(size_t)63;
	return offset;
}

struct mailbox mailbox_of(enum opcode opcode, uint32_t object_number)
{
	struct mailbox mailbox = { 0 };

	set(mailbox.in, in_opcode, opcode);
	set(mailbox.in, in_object_number, object_number);
	return mailbox;
}

uint32_t number_in(const struct mailbox *mailbox)
{
	return get(mailbox->out, out_object_number);
}

struct mailbox cq_command(struct kit *kit, unsigned int log_size)
{
	struct mailbox command = mailbox_of(CREATE_CQ, 0);
	size_t bytes = (size_t)64 << log_size, offset = carve(kit, bytes);
	uint8_t *cqc = command.in + CQC_AT;

	memset(kit->umem.memory + offset, 0xff, bytes);
	set(cqc, cqc_log_cq_size, log_size);
	set(cqc, cqc_uar_page, kit->uar->page_id);
	set(cqc, cqc_dbr_umem_id, kit->umem.handle->umem_id);
	set(cqc, cqc_dbr_addr, carve(kit, 8));
	set(command.in, cq_in_cq_umem_id, kit->umem.handle->umem_id);
	set(command.in, cq_in_cq_umem_offset, offset);
	return command;
}

struct mailbox qp_command(struct kit *kit, uint32_t pdn, uint32_t cqn)
{
	struct mailbox command = mailbox_of(CREATE_QP, 0);
	uint8_t *qpc = command.in + QPC_AT;

	set(qpc, qpc_pd, pdn);
	set(qpc, qpc_cqn_snd, cqn);
	set(qpc, qpc_cqn_rcv, cqn);
	set(qpc, qpc_log_sq_size, LOG_QUEUE_DEPTH);
	set(qpc, qpc_log_rq_size, LOG_QUEUE_DEPTH);
	set(qpc, qpc_uar_page, kit->uar->page_id);
	set(qpc, qpc_dbr_umem_id, kit->umem.handle->umem_id);
	set(qpc, qpc_dbr_addr, carve(kit, 8));
	set(command.in, qp_in_wq_umem_id, kit->umem.handle->umem_id);
	set(command.in, qp_in_wq_umem_offset, carve(kit, (size_t)QUEUE_DEPTH * (16 + 64)));
	return command;
}

struct mailbox rmp_command(struct kit *kit, uint32_t pdn)
{
	struct mailbox command = mailbox_of(CREATE_RMP, 0);
	uint8_t *rmpc = command.in + RMPC_AT;

	set(rmpc, rmpc_state, 1);
	set(rmpc, rmpc_wq_type, 1);
	set(rmpc, rmpc_basic_cyclic_rcv_wqe, 1);
	set(rmpc, rmpc_pd, pdn);
	set(rmpc, rmpc_log_wq_sz, LOG_QUEUE_DEPTH);
	set(rmpc, rmpc_log_wq_stride, 4);
	set(rmpc, rmpc_dbr_umem_id, kit->umem.handle->umem_id);
	set(rmpc, rmpc_dbr_addr, carve(kit, 8));
	set(rmpc, rmpc_wq_umem_id, kit->umem.handle->umem_id);
	set(rmpc, rmpc_wq_umem_offset, carve(kit, (size_t)QUEUE_DEPTH * 16));
	return command;
}

struct mailbox dct_command(uint32_t pdn, uint32_t cqn, uint32_t rmpn, uint64_t key)
{
	struct mailbox command = mailbox_of(CREATE_DCT, 0);
	uint8_t *dctc = command.in + DCTC_AT;

	set(dctc, dctc_pd, pdn);
	set(dctc, dctc_cqn, cqn);
	set(dctc, dctc_srqn_xrqn, rmpn);
	set(dctc, dctc_rwe, 1);
	set(dctc, dctc_mtu, IBV_MTU_1024);
	set(dctc, dctc_dc_access_key, key);
	return command;
}

struct mailbox transition_command(enum opcode opcode, uint32_t qpn, const struct address *remote)
{
	struct mailbox command = mailbox_of(opcode, qpn);
	uint8_t *qpc = command.in + QPC_AT;

	set(qpc, qpc_vhca_port_num, PORT);
	set(qpc, qpc_rre, 1);
	set(qpc, qpc_rwe, 1);
	set(qpc, qpc_rae, 1);
	set(qpc, qpc_q_key, QKEY);
	set(qpc, qpc_mtu, IBV_MTU_1024);
	set(qpc, qpc_log_msg_max, 30);
	set(qpc, qpc_remote_qpn, remote->qpn);
	set(qpc, qpc_next_rcv_psn, remote->psn);
	set(qpc, qpc_rlid, remote->lid);
	set(qpc, qpc_hop_limit, 64);
	memcpy(qpc + qpc_rgid_rip.bit / 8, remote->gid.raw, sizeof(remote->gid));
	set(qpc, qpc_log_rra_max, 4);
	set(qpc, qpc_log_sra_max, 4);
	set(qpc, qpc_min_rnr_nak, 1);
	set(qpc, qpc_ack_timeout, 14);
	set(qpc, qpc_retry_count, 7);
	set(qpc, qpc_rnr_retry, 7);
	return command;
}
