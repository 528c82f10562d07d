// SPDX-License-Identifier: BSD-2-Clause
/* This member's QP 1. One serves all ports, and outlives their adapters. */
#include "mad/gsi.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "device/mem/pd.h"
#include "device/transport/qp.h"
#include "link/link.h"
#include "link/roce/roce.h"
#include "util/fork.h"

enum {
	SENDS = 1024,
	MAX_DATAGRAM = 4096,
};

struct incoming {
	struct ibv_grh grh;
	uint8_t mad[MAD_SIZE];
};

static struct {
	struct vb_resource *pd;
	struct vb_mkey *key;
	struct vb_cq *send_cq, *recv_cq;
	struct vb_qp *qp;
	struct incoming *incoming;
	uint32_t unreaped; /* sends */
	void (*wake)(void);
} gsi;

static int post_receive(uint64_t index)
{
	/* The excess of a datagram that is too long lands here, and does not fail the QP. */
	static uint8_t excess[MAX_DATAGRAM];
	const struct ibv_sge sges[] = {
		{ (uintptr_t)&gsi.incoming[index], sizeof(struct incoming), gsi.key->attr.key },
		{ (uintptr_t)excess, sizeof(excess), gsi.key->attr.key },
	};

	return vb_qp_post_recv(gsi.qp, index, sges, ARRAY_SIZE(sges));
}

static int move_to(enum ibv_qp_state state, int mask)
{
	const struct ibv_qp_attr attr = { .qp_state = state, .qkey = VB_GSI_QKEY };

	return vb_qp_modify(gsi.qp, vb_qp_state(gsi.qp), &attr, IBV_QP_STATE | mask);
}

static int make_ready(void)
{
	int error = move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_QKEY);

	for (int i = 0; i < GSI_RECEIVES && !error; i++)
		error = post_receive(i);
	return error ?: move_to(IBV_QPS_RTR, 0) ?: move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

static void on_arrival(void *object)
{
	(void)object;
	gsi.wake();
}

/* A failure shows in the completions too. */
static void ignore_event(void *object, enum ibv_event_type type)
{
	(void)object, (void)type;
}

static int create_queues(void)
{
	const struct vb_owner owner = { &gsi, ignore_event };
	const struct vb_cq_init sends = { .entries = SENDS, .owner = owner };
	const struct vb_cq_init receives = { .entries = GSI_RECEIVES,
					     .owner = owner,
					     .notify = on_arrival };
	const struct vb_mkey_attr all_memory = { .pdn = gsi.pd->number,
						 .access = IBV_ACCESS_LOCAL_WRITE,
						 .length = UINT64_MAX };
	const int error = vb_mkey_create(VB_MKEY_REGION, &all_memory, &gsi.key) ?: vb_cq_create(&sends, &gsi.send_cq) ?: vb_cq_create(&receives, &gsi.recv_cq);
	struct vb_qp_init init = {
		.type = VB_QP_UD,
		.flags = VB_QP_GSI | VB_QP_ALL_PORTS | VB_QP_SIGNAL_ALL,
		.pdn = gsi.pd->number,
		.send_cq = gsi.send_cq,
		.recv_cq = gsi.recv_cq,
		.cap = { .max_send_wr = SENDS,
			 .max_recv_wr = GSI_RECEIVES,
			 .max_send_sge = 1,
			 .max_recv_sge = 2,
			 .max_inline_data = MAD_SIZE },
		.owner = owner,
	};

	return error ?: vb_qp_create(&init, &gsi.qp);
}

static void undo_start(void)
{
	if (gsi.qp)
		vb_qp_destroy(gsi.qp);
	if (gsi.recv_cq)
		vb_cq_destroy(gsi.recv_cq);
	if (gsi.send_cq)
		vb_cq_destroy(gsi.send_cq);
	if (gsi.key)
		vb_mkey_destroy(gsi.key);
	if (gsi.pd)
		vb_pd_free(gsi.pd);
	free(gsi.incoming);
	memset(&gsi, 0, sizeof(gsi));
}

int gsi_start(void (*wake)(void))
{
	int error;

	vb_fork_disown(&gsi, sizeof(gsi));
	gsi.wake = wake;
	gsi.incoming = calloc(GSI_RECEIVES, sizeof(*gsi.incoming));
	if (!gsi.incoming)
		return vb_refuse(ENOMEM, "no memory for the connection manager's messages");
	error = vb_pd_alloc(NULL, &gsi.pd) ?: create_queues() ?: make_ready() ?: vb_managers_join();
	if (error) {
		undo_start();
		return error;
	}
	if (gsi_arm())
		wake();
	return 0;
}

static void reap_sends(void)
{
	struct ibv_wc wc[GSI_BATCH];
	const int count = vb_cq_poll(gsi.send_cq, GSI_BATCH, wc);

	for (int i = 0; i < count; i++, gsi.unreaped--)
		/* One bad message must not silence the manager. */
		if (wc[i].status != IBV_WC_SUCCESS && vb_qp_state(gsi.qp) == IBV_QPS_SQE)
			move_to(IBV_QPS_RTS, 0);
}

int gsi_reach(const struct gsi_peer *peer)
{
	struct vb_route route;
	int error = peer->qpn == GSI_REMOTE_QPN ? 0 : vb_link_route(peer->qpn, &route);

	/* That a peer has left is an outcome, which an event reports. */
	if (error != -EMFILE && error != -ENFILE && error != -ENOMEM)
		return 0;
	return vb_refuse(-error, "cannot reach the listener's process: %s", strerror(-error));
}

void gsi_send(const struct gsi_peer *to, const uint8_t mad[MAD_SIZE])
{
	struct vb_wqe *wqe;

	if (gsi.unreaped >= GSI_BATCH)
		reap_sends();
	if (gsi.unreaped == SENDS || vb_sq_begin(gsi.qp))
		return;
	if (vb_sq_add(gsi.qp, VB_WR_SEND, 0, 0, &wqe) ||
	    vb_wqe_add_inline(gsi.qp, wqe, mad, MAD_SIZE)) {
		vb_sq_abort(gsi.qp);
		return;
	}
	wqe->av = to->av;
	wqe->target = to->qpn;
	wqe->rkey = VB_GSI_QKEY;
	gsi.unreaped++;
	vb_sq_commit(gsi.qp);
}

/* Starts a QP that has failed anew, without what was flushed. */
static void recover(void)
{
	struct ibv_wc wc[GSI_BATCH];

	move_to(IBV_QPS_RESET, 0);
	while (vb_cq_poll(gsi.recv_cq, GSI_BATCH, wc) > 0 ||
	       vb_cq_poll(gsi.send_cq, GSI_BATCH, wc) > 0)
		;
	gsi.unreaped = 0;
	make_ready();
}

bool gsi_poll(void (*receive)(const uint8_t *mad, size_t length, const struct gsi_peer *from))
{
	struct vb_cqe entries[GSI_BATCH];
	const int count = vb_cq_poll_entries(gsi.recv_cq, GSI_BATCH, entries);
	bool failed = false;

	for (int i = 0; i < count; i++) {
		const struct ibv_wc *wc = &entries[i].wc;
		const struct incoming *slot = &gsi.incoming[wc->wr_id];
		struct gsi_peer from = { .qpn = wc->src_qp };

		if (wc->status != IBV_WC_SUCCESS) {
			failed = true;
			continue;
		}
		if (vb_av_reply(entries[i].mark, wc->slid,
				wc->wc_flags & IBV_WC_GRH ? &slot->grh : NULL, &from.av))
			receive(slot->mad, wc->byte_len - sizeof(slot->grh), &from);
		post_receive(wc->wr_id);
	}
	if (failed)
		recover();
	return count == GSI_BATCH;
}

bool gsi_arm(void)
{
	return vb_cq_arm(gsi.recv_cq, VB_CQ_ARMED) > 0;
}
