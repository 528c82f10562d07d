/* SPDX-License-Identifier: BSD-2-Clause */
/* Carrying out a request's packet, once the responder has found it in order. */
#ifndef VB_DEVICE_TRANSPORT_EXECUTE_H
#define VB_DEVICE_TRANSPORT_EXECUTE_H

#include "device/transport/transport.h"

enum verdict {
	ACCEPTED,
	NOT_READY,
	BUSY,
	INVALID,
	DENIED,
	RECEIVE_TOO_SHORT,
	RECEIVE_PROTECTED
};

#define fail(verdict, why, ...) (vb_reason_set(why, __VA_ARGS__), verdict)

struct op_rule {
	enum verdict (*execute)(struct vb_qp *qp, const struct vb_packet *packet,
				struct vb_reason *why);
	uint32_t qp_rights;
	bool answered;
};

extern const struct op_rule op_rules[VB_OP_READ_RESPONSE];

#endif
