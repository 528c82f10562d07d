/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A QP's context. One lock covers its attributes, its receive queue, its requester and its
 * responder. Locks are taken in this order:
 *
 *     a channel's rx_lock or the tasks' runner; the flows of frames that come in; a table of QPs;
 *     a send queue's poster; the QP; the table of dynamic responders; one of them; a tag list;
 *     an SRQ; a CQ; a channel's tx_lock; the keys; a host's window; the known paths;
 *     a queue of tasks
 */
#ifndef VB_DEVICE_TRANSPORT_QP_CONTEXT_H
#define VB_DEVICE_TRANSPORT_QP_CONTEXT_H

#include "device/hca/adapter.h"
#include "device/sched/track_record.h"
#include "device/transport/host_window.h"
#include "device/transport/qp.h"
#include "device/transport/qp_path.h"
#include "device/transport/rate_limit.h"
#include "link/channel.h"

/* What a DCI has with the DCT that it is sending to: see dci.c. */
struct vb_dc_connection {
	uint64_t number; /* 0 if there is none */
	uint64_t key;
	uint64_t lease;
	uint64_t opened, used; /* when its first and its latest packet left */
	uint32_t first_psn;
	uint32_t fresh_psn;  /* the first that has never been sent */
	uint32_t recent_psn; /* none from here on was sent before this time: */
	uint64_t recent_since;
	bool lost_answer; /* to a cable that was down */
};

struct vb_requester {
	/* Requests: sq.completed <= next <= started <= sq.posted. */
	uint32_t next;	  /* is being sent */
	uint32_t started; /* those before it have their PSNs */
	/* PSNs, which run freely in 32 bits: acked_psn <= send_psn <= free_psn. */
	uint32_t first_psn;   /* of the connection */
	uint32_t acked_psn;   /* the oldest that is not acknowledged */
	uint32_t send_psn;    /* of the next packet */
	uint32_t free_psn;    /* the first that no request has */
	uint32_t reads;	      /* packets sent that wait for data: READs, atomics, flushes */
	uint32_t skipped;     /* PSNs that the responder has not been told of */
	uint32_t last_member; /* of a group, that has the datagram being sent */
	uint32_t peer_qpn;
	vb_port_t peer_port;
	uint16_t peer_lid;  /* see av_unicast_lid() */
	uint32_t srq_block; /* of the last XRC request to another host */
	struct vb_route route;
	uint32_t last_queued; /* the channel's count, after our last packet */
	bool stalled;	      /* for room in the channel */
	bool draining;	      /* in SQD */
	uint32_t held_up_at;  /* send_psn has been this since that time, for want of an ACK */
	uint64_t held_up_since;

	/* Recovery: see retry.c. */
	bool timer_set, rnr_waiting, went_back;
	bool one_at_a_time; /* after an RNR NAK, until a message gets through */
	bool unheard; /* on a lossless link: we know that the responder has not taken a request */
	uint8_t retries, rnr_retries, probes, extensions;
	bool probing;	  /* one packet goes, and asks what the responder has */
	bool was_lossy;	  /* its path, before it last changed */
	bool has_lost;	  /* the responder has shown a gap */
	uint8_t halvings; /* of the channel's window, after losses */
	uint32_t timed_psn;
	uint64_t timed_since, round_trip; /* 0 while nothing is being timed; smoothed */
	uint64_t rnr_ends; /* the responder's timer: the wait may be longer, but no shorter */
	uint32_t watched_psn;
	uint64_t watched_since;
	uint32_t stuck_psn; /* for `verbatim status`: acked_psn has been this since that time */
	uint64_t stuck_since;
	char *why_unheard, *why_failed; /* see reason_keep() */

	struct vb_dc_connection dc;

	/* CMA. */
	uint64_t cma_ended, cma_took;
	uint8_t cma_run;
	struct track_record loans;

	struct window_share share;
	struct pace pace;
};

/* A READ, atomic or flush that was accepted. It is kept after its answer, for duplicates. */
struct vb_response {
	uint8_t op;
	bool takes_loans;
	bool done; /* sent, and not asked for again */
	uint32_t psn;
	uint32_t key, pdn;
	uint32_t length;
	uint32_t start, sent; /* offsets */
	uint32_t unasked;     /* bytes at its end that a duplicate has left out */
	uint64_t va;	      /* or an atomic's original value */
};

enum {
	/* Half of what 24 bits can order; the largest request takes the other half. */
	MAX_PSNS_IN_FLIGHT = 1 << 22,
	RESPONSES = 2 * VB_MAX_RD_ATOMIC
};

/* Completions that wait for their acknowledgement to go out: see responder_settle(). */
struct vb_staging {
	struct vb_cq *cq;
	unsigned int count;
	struct vb_cqe entries[VB_MAX_BATCH];
	uint8_t data[VB_MAX_BATCH][VB_CQE_MAX_DATA];
};

struct vb_responder {
	uint32_t psn; /* expected next */
	uint32_t msn;
	bool established;
	bool was_written; /* by a WRITE with no completion, since the QP last posted a lone request
			   */
	bool nak_sent; /* so later packets are dropped in silence, until the expected one comes */

	/* The message in progress. */
	bool in_message;
	uint8_t op;
	uint32_t offset, total, key;
	uint64_t va;
	uint8_t tail[sizeof(uint64_t)]; /* the end of a WRITE, while it comes in two packets */

	/* The receive that it has claimed. A UC message that broke off leaves it for the next. */
	bool holding;
	struct vb_rqe *receive;
	struct vb_tag_match *match; /* NULL unless the SRQ matches tags */
	struct vb_staging *staging; /* NULL outside a delivery */

	/* What is still to be sent: responses first, and then one ACK or NAK. */
	struct vb_route route;
	uint64_t connection; /* of DC */
	uint32_t accepted, answered;
	uint32_t answered_once; /* where @answered was when a duplicate last moved it back */
	bool ack_due, ack_is_awaited;
	uint8_t syndrome;
	uint32_t ack_psn;
	char *nak_reason;	       /* see reason_keep() */
	struct vb_response *responses; /* RESPONSES of them, from the first need on */
	struct pace pace;
};

/*
 * Why a QP needs the requester or the responder, and not the fast path. A bit may stay set for
 * longer than it must. Whatever makes one true sets it, and slow.c alone clears them.
 */
enum qp_slow {
	SLOW_SETUP =
		1
		<< 0, /* its type, state, address or cables, or something that watches the device */
	SLOW_REQUESTER = 1 << 1, /* it has a backlog, or recovers */
	SLOW_RESPONDER = 1 << 2, /* it is within a message, or owes an answer */
	SLOW_ALL = SLOW_SETUP | SLOW_REQUESTER | SLOW_RESPONDER
};

struct rnr_origin {
	const char *call; /* or NULL */
	uint8_t count;
};

struct vb_qp {
	struct vb_lock lock;
	_Atomic enum ibv_qp_state state; /* changes under the lock */
	unsigned int slow;		 /* enum qp_slow */
	enum vb_qp_type type;
	unsigned int flags, epoch;
	uint32_t qpn, pdn;
	unsigned int mtu_shift;
	uint16_t pkey;	 /* at attr.pkey_index, for the fast path: see slow.c */
	uint8_t driver;	 /* enum vb_driver */
	bool is_limited; /* it has, or has had, some of its limits */
	uint8_t scatter_responses, scatter_messages; /* see vb_qp_scatter_to_cqe() */
	struct vb_cq *send_cq, *recv_cq;
	struct vb_srq *srq;
	struct vb_owner owner;

	struct vb_send_queue sq;
	struct vb_requester req;
	struct vb_recv_queue rq;
	struct vb_responder resp;

	struct ibv_qp_attr attr;	  /* all but the state and the PSNs, which have moved on */
	struct vb_av av;		  /* of a connected QP: attr.ah_attr, resolved */
	uint64_t ends;			  /* the vb_header::ends of what it sends to that peer */
	const struct vb_adapter *adapter; /* NULL for a dynamic responder, and for mad/'s QP 1 */
	uint32_t adapter_index;
	vb_port_t port;
	struct qp_path path;
	struct vb_task work, timer;
	uint64_t resumes;	      /* the time that its work is set for, or 0 */
	_Atomic uint32_t attachments; /* to multicast groups, flows and RQTs */
	struct rnr_origin rnr_origin;
	uint64_t dc_key;
	struct xrc_target *xrc;	    /* of an XRC_RECV, or of its responder */
	struct vb_list xrc_handles; /* its link among that target's handles in this process */
	struct vb_flow_object *rss; /* the TIR of a raw QP that has no queues */
	struct {
		uint32_t transport_domain;
		_Atomic bool strips_vlan;
		struct vb_flow_object *misses;
		struct outbound *outbound;
	} frames; /* see device/eth */
	struct vb_rate_limit *limits[VB_RATE_ROLES];
	_Atomic uint16_t udp_sport;	    /* 0 unless the program has chosen one */
	struct dynamic_responder *dynamic;  /* if it is one */
	struct vb_list responders;	    /* of a DCT */
	char failed_by[VB_FAILED_BY_BYTES]; /* the text of a fault, or empty */
};

static inline enum ibv_qp_state qp_state(struct vb_qp *qp)
{
	return vb_load(&qp->state);
}

#endif
