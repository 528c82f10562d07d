// SPDX-License-Identifier: BSD-2-Clause
/*
 * A cable's queue serves packets in the order in which they were sent, so senders share it by
 * taking turns. Each sends for the length of a turn, and again when its last packet is within a
 * turn of leaving. A turn is long enough that the cable stays busy while a sender waits for a core.
 */
#include "device/transport/qp_path.h"

#include "device/transport/transport.h"

#define TURN (2 * VB_MSEC)
/* After a loss, all that is queued goes again. */
#define LOSSY_TURN (TURN / 16)
/* Behind a longer queue, a turn is one packet. */
#define LONGEST_QUEUE (16 * TURN)
#define SLOW_RATE UINT64_C(1000000000)

enum {
	/* For each delay. Its receiver holds them in memory. */
	MOST_IN_FLIGHT = 128 << 20,
	LONGEST_TURN_BYTES = 16 << 20,
	LEAST_COST = 32, /* of a packet, so that empty ones end a turn too */
	LONGEST_WIRE_PACKET = 4096,
};

static bool is_impaired(const struct vb_path *path)
{
	return path->cut || path->shape.mtu || vb_is_shaped(&path->shape);
}

VB_NOINLINE void qp_find_path(struct vb_qp *qp, vb_port_t from, vb_port_t to, uint16_t dlid)
{
	struct qp_path *path = &qp->path;

	qp->req.was_lossy |= qp_path_loses(path);
	*path = (struct qp_path){ conditions_version(), from, to, dlid };
	if (!(path->version & (VB_BROKEN | VB_SHAPED | VB_NARROWED | VB_MANAGED)) &&
	    vb_ports_share_subnet(from, to))
		return;
	path->out = vb_path_between(from, to);
	if (!path->out.cut && dlid && !vb_has_lid(vb_port_end(to), dlid))
		path->out = (struct vb_path){ .lid = dlid, .cut = VB_CUT_BY_LID };
	if (qp_rules[qp->type].reliable)
		path->back = vb_path_between(to, from);
	path->is_impaired = is_impaired(&path->out) || is_impaired(&path->back);
}

bool qp_path_is_fine_grained(const struct qp_path *path)
{
	return path->out.shape.loss || (path->out.shape.rate && path->out.shape.rate < SLOW_RATE);
}

uint64_t qp_path_latency(const struct qp_path *path)
{
	const uint64_t rate = path->back.shape.rate;

	return qp_path_round_trip(path) + (rate ? 2 * vb_time_for(LONGEST_WIRE_PACKET, rate) : 0);
}

bool pace_admits(struct vb_qp *qp, struct pace *pace)
{
	const struct vb_shape *shape = &qp->path.out.shape;
	const uint64_t turn = qp_path_loses(&qp->path) ? LOSSY_TURN : TURN;
	const uint64_t landing = pace->flight_began + shape->delay;
	uint64_t now, resumes;

	if (pace->credit > 0 || !(shape->rate || shape->delay))
		return true;
	now = vb_now();
	resumes = vb_max(pace->departs - vb_min(pace->departs, turn),
			 pace->flight_bytes >= MOST_IN_FLIGHT ? landing : 0);
	if (now < resumes) {
		qp_resume_at(qp, resumes);
		return false;
	}
	if (now >= landing) {
		pace->flight_began = now;
		pace->flight_bytes = 0;
	}
	pace->credit = (int64_t)vb_min((shape->rate ?: UINT64_MAX) / (8 * VB_SEC / turn) + 1,
				       LONGEST_TURN_BYTES);
	return true;
}

void pace_note_sent(struct pace *pace, const struct vb_channel *channel, uint32_t bytes)
{
	pace->credit -= (int64_t)vb_max(bytes, LEAST_COST);
	pace->flight_bytes += bytes;
	pace->departs = channel->passage.departs;
	if (pace->credit < 0 || pace->departs > vb_now() + LONGEST_QUEUE)
		pace->credit = 0;
}
