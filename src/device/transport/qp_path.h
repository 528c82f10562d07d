/* SPDX-License-Identifier: BSD-2-Clause */
/* What the fabric's cables do to a QP's packets. All of this needs the QP's lock. */
#ifndef VB_DEVICE_TRANSPORT_QP_PATH_H
#define VB_DEVICE_TRANSPORT_QP_PATH_H

#include "fabric/path.h"

struct vb_channel;
struct vb_qp;

/* To its peer and back, under one version of the conditions. */
struct qp_path {
	uint64_t version;
	vb_port_t from, to;
	uint16_t dlid;	  /* that @to must have, or 0 */
	bool is_impaired; /* or else the rest is zero */
	struct vb_path out, back;
};

/* How a requester or a responder takes its turns on a shaped path. */
struct pace {
	int64_t credit;	  /* the bytes that are left of this turn */
	uint64_t departs; /* its last packet */
	uint64_t flight_began, flight_bytes;
};

void qp_find_path(struct vb_qp *qp, vb_port_t from, vb_port_t to, uint16_t dlid);
/* Whether it may send a packet now. If not, its work is scheduled for when it may. */
bool pace_admits(struct vb_qp *qp, struct pace *pace);
/* For the packet that it has just sent, with the route still open. */
void pace_note_sent(struct pace *pace, const struct vb_channel *channel, uint32_t bytes);
/* How much longer than without it an answer may take. */
uint64_t qp_path_latency(const struct qp_path *path);

static inline uint64_t qp_path_round_trip(const struct qp_path *path)
{
	return path->out.shape.delay + path->back.shape.delay;
}

static inline bool qp_path_loses(const struct qp_path *path)
{
	return path->out.shape.loss || path->back.shape.loss;
}

/* Whether packets must be as short as on a wire, since each may be lost or take long. */
bool qp_path_is_fine_grained(const struct qp_path *path);

#endif
