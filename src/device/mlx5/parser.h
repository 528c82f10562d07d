/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading a send WQE in the card's format. Nothing in it is trusted. */
#ifndef VB_DEVICE_MLX5_PARSER_H
#define VB_DEVICE_MLX5_PARSER_H

#include "device/transport/qp.h"

enum {
	WQE_SEGMENT = 16,
	WQE_MAX_SEGMENTS = 63
};

/* A piece of a message: in the WQE itself if @data is set, otherwise under a key. */
struct piece {
	const uint8_t *data;
	struct ibv_sge sge;
};

/* Its fields are those of struct vb_wqe. */
struct request {
	enum vb_wr_op op;
	uint8_t opcode;
	uint16_t stream;
	unsigned int flags;
	uint32_t imm, rkey, target;
	uint64_t remote_addr;
	struct vb_atomic_operands atomic;
	struct vb_frame_request frame;
	struct vb_action *action; /* the caller's to release */
	uint64_t dc_key;
	struct vb_av av;
	uint32_t count;
	struct piece pieces[WQE_MAX_SEGMENTS];
};

/* The QP that a WQE is for. */
struct recipient {
	enum vb_qp_type type;
	uint32_t qpn, pdn;
	vb_port_t port;
};

/* From its control segment. Zero is malformed. */
unsigned int wqe_segments(const void *wqe);

/*
 * @wqe has wqe_segments() segments, and at least one. @request points into it. Returns false with
 * a reason that names the field at fault.
 */
bool wqe_parse(const void *wqe, const struct recipient *qp, struct request *request,
	       struct vb_reason *why);

#endif
