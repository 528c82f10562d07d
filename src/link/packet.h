/* SPDX-License-Identifier: BSD-2-Clause */
/* What the requester and the responder say to each other, whichever link carries it. */
#ifndef VB_LINK_PACKET_H
#define VB_LINK_PACKET_H

#include <stdbool.h>
#include <stdint.h>

#include "fabric/port_id.h"

enum vb_service {
	VB_SERVICE_RC,
	VB_SERVICE_UC,
	VB_SERVICE_UD,
	VB_SERVICE_XRC,
	VB_SERVICE_DC,
	VB_SERVICE_RAW,
	VB_SERVICE_RELAY, /* between members, for the RoCE link: never reaches the device */
	VB_SERVICE_MAD,	  /* between members: a management datagram that has been routed already */
	/* Beside one of those, until the packet has arrived: see vb_packet::arrives. */
	VB_SERVICE_TIMED = 0x80
};

enum vb_op {
	VB_OP_SEND,
	VB_OP_WRITE,
	VB_OP_READ,
	VB_OP_CMP_SWAP, /* these four carry a struct vb_atomic_operands, and act on total bytes */
	VB_OP_FETCH_ADD,
	VB_OP_MASKED_CMP_SWAP,
	VB_OP_MASKED_FETCH_ADD,
	VB_OP_ATOMIC_WRITE,
	VB_OP_FLUSH,	  /* imm has the placement types, and the selectivity above them */
	VB_OP_CONNECT,	  /* of DC: va has the access key, and total the lease in ms */
	VB_OP_DISCONNECT, /* of DC or XRC: the initiator will send no more. Neither takes a PSN. */
	VB_OP_LOAN,	  /* stands for packets in the middle of a SEND or WRITE: see link/loan.h */
	VB_OP_READ_RESPONSE, /* answers a flush too, with no bytes */
	VB_OP_ATOMIC_ACK,    /* va has the original value */
	VB_OP_LOAN_RESPONSE, /* stands for packets of a READ's answer */
	VB_OP_ACK,	     /* a NAK may carry its reason as text */
	/* Not of InfiniBand: on a link that loses nothing, says why a request was ignored. */
	VB_OP_IGNORED,
	VB_OP_FAULT, /* nor this: what one member tells another of its faults. It names no QP. */
	VB_OPS
};

enum vb_packet_flags {
	VB_FIRST = 1 << 0,
	VB_LAST = 1 << 1,
	VB_IMMEDIATE = 1 << 2,
	VB_INVALIDATE = 1 << 3,
	VB_SOLICITED = 1 << 4,
	/* A member acknowledges every message, and this only has it wake the requester for that. */
	VB_ACK_REQUEST = 1 << 5,
	/* All earlier PSNs are complete, though this responder may not have seen them. */
	VB_SKIP = 1 << 6,
	VB_GRH = 1 << 7, /* a datagram's payload starts with its route header */
};

/* The syndrome of an acknowledgement, as in the AETH. */
enum {
	VB_SYNDROME_KIND = 0x60,
	VB_SYNDROME_ACK = 0x1f, /* with no credit count */
	VB_SYNDROME_RNR = 0x20, /* with the timer's code in the low bits */
	VB_SYNDROME_NAK = 0x60,
	VB_NAK_SEQUENCE = VB_SYNDROME_NAK,
	VB_NAK_INVALID_REQUEST,
	VB_NAK_ACCESS,
	VB_NAK_OPERATION,
	VB_NAK_NOT_CONNECTED, /* of DC. It alone does not acknowledge the PSNs before it. */
	VB_NAK_LOAN,	      /* between members: send the bytes themselves */
};

enum {
	VB_FLUSH_GLOBAL = 1 << 0,
	VB_FLUSH_PERSISTENT = 1 << 1,
	VB_FLUSH_SELECTIVITY_SHIFT = 4
};

enum {
	VB_GRH_BYTES = 40,
	VB_MULTICAST_QPN = 0xffffff,
	VB_PSN_MASK = 0xffffff
};

/* A packet takes one PSN for each path MTU that it carries or asks for, and at least one. */
struct vb_header {
	uint8_t op, service, flags;
	union {
		uint8_t mtu; /* of a connected request: enum ibv_mtu, or 0 if unknown */
		uint8_t syndrome;
		uint8_t sl; /* of a datagram */
	};
	uint32_t psn; /* only the low 24 bits count, but under VB_SKIP */
	union {
		struct {
			uint32_t dest_qpn : 24, dest_port : 8; /* the low bytes of vb_port_t */
			uint32_t src_qpn : 24, src_port : 8;   /* the QP is 0 if it is unknown */
		};
		uint64_t ends; /* all four */
	};
	uint16_t length; /* of the payload */
	uint16_t pkey;
	/*
	 * In network order; or a key to invalidate; or a response's MSN. A member's READ that takes
	 * loans has its max_rd_atomic here.
	 */
	uint32_t imm;
	uint64_t va;  /* of a datagram: its source LID, its destination's path bits, and its MLID */
	uint32_t key; /* R_Key or Q_Key; in a response, the enum ibv_mtu or 0 */
	/* Of the message, in its first packet; may be 0 for a SEND. A member's response has its
	 * max_dest_rd_atomic here. */
	uint32_t total;
	union {
		uint32_t srqn;
		uint64_t connection; /* of DC, in both directions */
	};
};

struct vb_atomic_operands {
	uint64_t compare_add, swap;
	/* For an addition: the top bit of each field, where no carry passes. */
	uint64_t compare_mask;
	uint64_t swap_mask;
};

struct vb_packet {
	struct vb_header header;
	const uint8_t *payload; /* valid until the delivery returns */
	uint64_t arrives; /* under VB_SERVICE_TIMED: when its cables have brought it, by vb_now() */
};

/* The part of vb_header::ends that names the two ports. */
static inline uint64_t vb_ends_ports(uint64_t ends)
{
	return ends & ((struct vb_header){ .dest_port = UINT8_MAX, .src_port = UINT8_MAX }).ends;
}

/* The vb_header::ends of an answer. */
static inline uint64_t vb_ends_reversed(uint64_t ends)
{
	return ends << 32 | ends >> 32;
}

static inline bool vb_is_response(const struct vb_header *header)
{
	return header->op >= VB_OP_READ_RESPONSE;
}

/* Whether its receiver gets no completion, and so need not be polling. */
static inline bool vb_is_one_sided(const struct vb_header *header)
{
	return header->op != VB_OP_SEND && !vb_is_response(header) &&
	       !(header->flags & VB_IMMEDIATE);
}

static inline bool vb_is_control(const struct vb_header *header)
{
	return header->op == VB_OP_CONNECT || header->op == VB_OP_DISCONNECT;
}

/* How far @a is ahead of @b. */
static inline int32_t vb_psn_diff(uint32_t a, uint32_t b)
{
	return (int32_t)((a - b) << 8) / 256;
}

#endif
