/* SPDX-License-Identifier: BSD-2-Clause */
/* A send request, in the one form that every way of posting is translated to. */
#ifndef VB_DEVICE_TRANSPORT_WQE_H
#define VB_DEVICE_TRANSPORT_WQE_H

#include <infiniband/verbs.h>

#include "device/hca/av.h"
#include "device/mem/mkey.h"
#include "link/packet.h"
#include "util/explain.h"

struct vb_qp;

/* Completion opcodes beside IBV_WC_*. */
enum {
	VB_WC_FLUSH = 8,
	VB_WC_ATOMIC_WRITE = 9
};

enum vb_wr_op {
	VB_WR_WRITE,
	VB_WR_WRITE_IMM,
	VB_WR_SEND,
	VB_WR_SEND_IMM,
	VB_WR_SEND_INV,
	VB_WR_READ,
	VB_WR_CMP_SWAP,
	VB_WR_FETCH_ADD,
	VB_WR_MASKED_CMP_SWAP, /* both of 4 or 8 bytes, as their scatter list says */
	VB_WR_MASKED_FETCH_ADD,
	VB_WR_ATOMIC_WRITE, /* its 8 bytes are inline data, or one scatter entry */
	VB_WR_FLUSH,
	VB_WR_TSO,
	VB_WR_LOCAL_INV,
	VB_WR_BIND_WINDOW,
	VB_WR_ACTION,
	VB_WR_NOP,
	VB_WR_OPS
};

/* Any other local work that takes its turn in a send queue, such as configuring a key. */
struct vb_action {
	const char *name; /* for explanations */
	enum ibv_wc_opcode wc_opcode;
	/* Runs when all earlier requests are complete, under the QP's lock and vb_mkeys_lock(). */
	enum ibv_wc_status (*run)(struct vb_action *self, struct vb_qp *qp, struct vb_reason *why);
	/* Called once: after the run, or in its place when the request is flushed or abandoned. */
	void (*release)(struct vb_action *self);
};

enum {
	VB_CHECKSUM_L3 = 1 << 0,
	VB_CHECKSUM_L4 = 1 << 1,
	VB_CHECKSUM_INNER_SHIFT = 2, /* the same two of a tunnel's payload */
};

/* What a raw QP is to do with a frame. A request of verbs has only the first two, for TSO. */
struct vb_frame_request {
	uint16_t mss, header_bytes;
	uint8_t checksums;
	__be32 metadata;
};

enum vb_wqe_origin {
	VB_WQE_VERBS,
	VB_WQE_RING, /* a program wrote it into an mlx5 ring */
	VB_WQE_RAW,  /* or posted it in that format */
};

struct vb_wqe {
	/* Set by vb_sq_add() and vb_wqe_set_*(). */
	uint64_t wr_id;
	uint8_t op;    /* enum vb_wr_op */
	uint8_t flags; /* IBV_SEND_* */
	uint8_t num_sge;
	/* A poster that found the request malformed sets the error to complete with. */
	uint8_t status;
	uint32_t length;

	/* The requester's. */
	uint32_t first_psn, end_psn;
	bool internal;	 /* the device posted it, for a rendezvous */
	uint8_t origin;	 /* enum vb_wqe_origin */
	uint8_t opcode;	 /* in the mlx5 format, unless verbs built it */
	bool after_skip; /* the PSNs before it were used without telling the responder */

	/* The poster's, as far as the operation and the QP's type use them. */
	uint16_t cookie; /* comes back in the completion */
	uint16_t stream; /* of a DCI */
	uint32_t imm;	 /* in network order; or the key to invalidate, in host order */
	uint32_t rkey;	 /* for UD, the Q_Key */
	uint32_t target; /* UD: the QP; XRC: the SRQ; DC: the DCT */
	uint64_t remote_addr;
	union {
		struct vb_atomic_operands atomic;
		struct {
			uint32_t length;
			uint8_t placement, selectivity; /* IBV_FLUSH_* */
		} flush;
		struct vb_bind bind;
		struct vb_frame_request frame;
		struct vb_action *action; /* adopted by the queue; set it right after vb_sq_add() */
	};
	uint64_t dc_key;
	struct vb_av av; /* UD and DC */

	struct ibv_sge sg[]; /* or the data itself, under IBV_SEND_INLINE */
};

#endif
