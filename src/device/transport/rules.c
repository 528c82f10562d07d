// SPDX-License-Identifier: BSD-2-Clause
/* The transport's tables. */
#include "device/transport/qp_types.h"
#include "device/transport/transport.h"

enum {
	RELIABLE = RC | XRC_SEND | DCI,
	CONNECTED = RELIABLE | UC,
	ANY = CONNECTED | UD | RAW,
};

/* clang-format off */
const struct qp_rule qp_rules[VB_QP_TYPES] = {
	[VB_QP_RC]       = { "RC", VB_SERVICE_RC, .sends = true, .receives = true, .reliable = true },
	[VB_QP_UC]       = { "UC", VB_SERVICE_UC, .sends = true, .receives = true },
	[VB_QP_UD]       = { "UD", VB_SERVICE_UD, .sends = true, .receives = true },
	[VB_QP_RAW]      = { "RAW_PACKET", VB_SERVICE_RAW, .sends = true, .receives = true },
	[VB_QP_XRC_SEND] = { "XRC_SEND", VB_SERVICE_XRC, .sends = true, .reliable = true },
	[VB_QP_XRC_RECV] = { "XRC_RECV", VB_SERVICE_XRC, .reliable = true },
	[VB_QP_DCI]      = { "DCI", VB_SERVICE_DC, .sends = true, .reliable = true },
	[VB_QP_DCT]      = { "DCT", VB_SERVICE_DC, .reliable = true },
	[VB_QP_WQ]       = { "WQ", VB_SERVICE_RAW, .receives = true },
};

#define FETCHES .answered = true, .lands_here = true

const struct wr_rule wr_rules[VB_WR_OPS] = {
	[VB_WR_WRITE]            = { "WRITE", CONNECTED, IBV_WC_RDMA_WRITE, .op = VB_OP_WRITE },
	[VB_WR_WRITE_IMM]        = { "WRITE_WITH_IMM", CONNECTED, IBV_WC_RDMA_WRITE, .op = VB_OP_WRITE,
				     .last_flags = VB_IMMEDIATE },
	[VB_WR_SEND]             = { "SEND", ANY, IBV_WC_SEND, .op = VB_OP_SEND },
	[VB_WR_SEND_IMM]         = { "SEND_WITH_IMM", CONNECTED | UD, IBV_WC_SEND, .op = VB_OP_SEND,
				     .last_flags = VB_IMMEDIATE },
	[VB_WR_SEND_INV]         = { "SEND_WITH_INV", CONNECTED, IBV_WC_SEND, .op = VB_OP_SEND,
				     .last_flags = VB_INVALIDATE },
	[VB_WR_READ]             = { "READ", RELIABLE, IBV_WC_RDMA_READ, VB_OP_READ, FETCHES },
	[VB_WR_CMP_SWAP]         = { "ATOMIC_CMP_AND_SWP", RELIABLE, IBV_WC_COMP_SWAP,
				     VB_OP_CMP_SWAP, FETCHES },
	[VB_WR_FETCH_ADD]        = { "ATOMIC_FETCH_AND_ADD", RELIABLE, IBV_WC_FETCH_ADD,
				     VB_OP_FETCH_ADD, FETCHES },
	[VB_WR_MASKED_CMP_SWAP]  = { "MASKED_CMP_AND_SWP", RELIABLE, IBV_WC_COMP_SWAP,
				     VB_OP_MASKED_CMP_SWAP, FETCHES },
	[VB_WR_MASKED_FETCH_ADD] = { "MASKED_FETCH_AND_ADD", RELIABLE, IBV_WC_FETCH_ADD,
				     VB_OP_MASKED_FETCH_ADD, FETCHES },
	[VB_WR_ATOMIC_WRITE]     = { "ATOMIC_WRITE", RELIABLE, VB_WC_ATOMIC_WRITE, VB_OP_ATOMIC_WRITE,
				     .answered = true },
	[VB_WR_FLUSH]            = { "FLUSH", RELIABLE, VB_WC_FLUSH, VB_OP_FLUSH, .answered = true },
	[VB_WR_TSO]              = { "TSO", RAW, IBV_WC_TSO, .op = VB_OP_SEND },
	[VB_WR_LOCAL_INV]        = { "LOCAL_INV", CONNECTED, IBV_WC_LOCAL_INV, .local = true },
	[VB_WR_BIND_WINDOW]      = { "BIND_MW", CONNECTED, IBV_WC_BIND_MW, .local = true },
	[VB_WR_ACTION]           = { "local request", ANY, IBV_WC_SEND, .local = true },
	[VB_WR_NOP]              = { "NOP", ANY, IBV_WC_SEND, .local = true },
};
/* clang-format on */

const char *state_name(enum ibv_qp_state state)
{
	static const char *const names[] = {
		[IBV_QPS_RESET] = "RESET", [IBV_QPS_INIT] = "INIT", [IBV_QPS_RTR] = "RTR",
		[IBV_QPS_RTS] = "RTS",	   [IBV_QPS_SQD] = "SQD",   [IBV_QPS_SQE] = "SQE",
		[IBV_QPS_ERR] = "ERR",
	};

	return (size_t)state < ARRAY_SIZE(names) ? names[state] : "an unknown state";
}
