// SPDX-License-Identifier: BSD-2-Clause
/* This member's QP 1, as a client of the kernel verbs API. */
#include "mad/gsi.h"

#include <errno.h>
#include <stdlib.h>
#include <verbatim/ib_verbs.h>

#include "core/ucontext.h"
#include "device/hca/identity.h"
#include "device/transport/qp.h"
#include "link/link.h"
#include "link/roce/roce.h"
#include "util/fork.h"

enum {
	SENDS = 1024,
	HOP_LIMIT = 64,
	MAX_DATAGRAM = 4096,
};

struct incoming {
	struct ib_grh grh;
	uint8_t mad[MAD_SIZE];
};

struct outgoing {
	struct ib_ah *ah;
	uint8_t mad[MAD_SIZE];
};

static struct {
	struct ib_pd *pd;
	struct ib_cq *send_cq, *recv_cq;
	struct ib_qp *qp;
	struct incoming *incoming;
	struct outgoing *outgoing; /* a ring */
	uint32_t sent, completed;
	void (*wake)(void);
} gsi;

static int post_receive(uint64_t index)
{
	/* The excess of a datagram that is too long lands here, and does not fail the QP. */
	static uint8_t excess[MAX_DATAGRAM];
	struct ib_sge sges[] = {
		{ (uintptr_t)&gsi.incoming[index], sizeof(struct incoming),
		  gsi.pd->local_dma_lkey },
		{ (uintptr_t)excess, sizeof(excess), gsi.pd->local_dma_lkey },
	};
	struct ib_recv_wr request = { .wr_id = index,
				      .sg_list = sges,
				      .num_sge = ARRAY_SIZE(sges) };

	return ib_post_recv(gsi.qp, &request, NULL);
}

static int move_to(enum ib_qp_state state, int mask)
{
	struct ib_qp_attr attr = { .qp_state = state, .qkey = VB_GSI_QKEY };

	return ib_modify_qp(gsi.qp, &attr, IB_QP_STATE | mask);
}

static int make_ready(void)
{
	int error = move_to(IB_QPS_INIT, IB_QP_PKEY_INDEX | IB_QP_QKEY);

	for (int i = 0; i < GSI_RECEIVES && !error; i++)
		error = post_receive(i);
	if (!error)
		error = move_to(IB_QPS_RTR, 0);
	if (!error)
		error = move_to(IB_QPS_RTS, IB_QP_SQ_PSN);
	return error;
}

static void on_arrival(struct ib_cq *cq, void *context)
{
	(void)cq;
	(void)context;
	gsi.wake();
}

static int create_queues(struct ib_device *device)
{
	gsi.pd = ib_alloc_pd(device, 0);
	if (IS_ERR(gsi.pd))
		return (int)PTR_ERR(gsi.pd);
	gsi.send_cq =
		ib_create_cq(device, NULL, NULL, NULL, &(struct ib_cq_init_attr){ .cqe = SENDS });
	if (IS_ERR(gsi.send_cq))
		return (int)PTR_ERR(gsi.send_cq);
	gsi.recv_cq = ib_create_cq(device, on_arrival, NULL, NULL,
				   &(struct ib_cq_init_attr){ .cqe = GSI_RECEIVES });
	if (IS_ERR(gsi.recv_cq))
		return (int)PTR_ERR(gsi.recv_cq);

	struct ib_qp_init_attr attr = {
		.qp_type = IB_QPT_GSI,
		.port_num = VB_PORT,
		.send_cq = gsi.send_cq,
		.recv_cq = gsi.recv_cq,
		.cap = { .max_send_wr = SENDS,
			 .max_recv_wr = GSI_RECEIVES,
			 .max_send_sge = 1,
			 .max_recv_sge = 2 },
		.sq_sig_type = IB_SIGNAL_ALL_WR,
	};

	gsi.qp = ib_create_qp(gsi.pd, &attr);
	return PTR_ERR_OR_ZERO(gsi.qp);
}

static void undo_start(void)
{
	if (!IS_ERR_OR_NULL(gsi.qp))
		ib_destroy_qp(gsi.qp);
	if (!IS_ERR_OR_NULL(gsi.recv_cq))
		ib_destroy_cq(gsi.recv_cq);
	if (!IS_ERR_OR_NULL(gsi.send_cq))
		ib_destroy_cq(gsi.send_cq);
	if (!IS_ERR_OR_NULL(gsi.pd))
		ib_dealloc_pd(gsi.pd);
	free(gsi.incoming);
	free(gsi.outgoing);
	memset(&gsi, 0, sizeof(gsi));
}

int gsi_start(void (*wake)(void))
{
	struct ib_device *device = vb_ib_device();
	int error;

	vb_fork_disown(&gsi, sizeof(gsi));
	gsi.wake = wake;
	gsi.incoming = calloc(GSI_RECEIVES, sizeof(*gsi.incoming));
	gsi.outgoing = calloc(SENDS, sizeof(*gsi.outgoing));
	if (!gsi.incoming || !gsi.outgoing)
		error = vb_refuse(ENOMEM, "no memory for the connection manager's messages");
	else
		error = device ? create_queues(device) : -ENODEV;
	if (!error)
		error = make_ready();
	if (!error)
		error = vb_managers_join();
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
	struct ib_wc wc[GSI_BATCH];
	int count = ib_poll_cq(gsi.send_cq, GSI_BATCH, wc);

	for (int i = 0; i < count; i++) {
		rdma_destroy_ah(gsi.outgoing[gsi.completed++ % SENDS].ah, 0);
		/* One bad message must not silence the manager. */
		if (wc[i].status != IB_WC_SUCCESS && wc[i].status != IB_WC_WR_FLUSH_ERR)
			move_to(IB_QPS_RTS, 0);
	}
}

static struct ib_ah *create_ah(const struct gsi_peer *peer)
{
	struct rdma_ah_attr attr = {
		.type = rdma_ah_find_type(gsi.pd->device, VB_PORT),
		.port_num = VB_PORT,
	};

	rdma_ah_set_dlid(&attr, VB_LID);
	if (vb_is_ethernet()) {
		rdma_ah_set_grh(&attr, NULL, 0, peer->gid_index, HOP_LIMIT, 0);
		rdma_ah_set_dgid_raw(&attr, &peer->gid);
	}
	return rdma_create_user_ah(gsi.pd, &attr, NULL);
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
	if (gsi.sent - gsi.completed >= GSI_BATCH)
		reap_sends();
	if (gsi.sent - gsi.completed == SENDS)
		return;

	struct outgoing *slot = &gsi.outgoing[gsi.sent % SENDS];

	slot->ah = create_ah(to);
	if (IS_ERR(slot->ah))
		return;
	memcpy(slot->mad, mad, MAD_SIZE);

	struct ib_sge sge = { (uintptr_t)slot->mad, MAD_SIZE, gsi.pd->local_dma_lkey };
	struct ib_ud_wr request = {
		.wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 },
		.ah = slot->ah,
		.remote_qpn = to->qpn,
		.remote_qkey = VB_GSI_QKEY,
		.port_num = VB_PORT,
	};

	if (ib_post_send(gsi.qp, &request.wr, NULL))
		rdma_destroy_ah(slot->ah, 0);
	else
		gsi.sent++;
}

static bool find_sender(const struct ib_wc *wc, const struct ib_grh *grh, struct gsi_peer *peer)
{
	struct rdma_ah_attr attr;

	*peer = (struct gsi_peer){ .qpn = wc->src_qp };
	if (!vb_is_ethernet())
		return true;
	if (ib_init_ah_attr_from_wc(gsi.pd->device, VB_PORT, wc, grh, &attr))
		return false;
	memcpy(&peer->gid, &attr.grh.dgid, sizeof(peer->gid));
	peer->gid_index = attr.grh.sgid_index;
	rdma_destroy_ah_attr(&attr);
	return true;
}

/* Starts a QP that has failed anew, without what was flushed. */
static void recover(void)
{
	struct ib_wc wc[GSI_BATCH];

	move_to(IB_QPS_RESET, 0);
	while (ib_poll_cq(gsi.recv_cq, GSI_BATCH, wc) > 0 ||
	       ib_poll_cq(gsi.send_cq, GSI_BATCH, wc) > 0)
		;
	while (gsi.completed != gsi.sent)
		rdma_destroy_ah(gsi.outgoing[gsi.completed++ % SENDS].ah, 0);
	make_ready();
}

bool gsi_poll(void (*receive)(const uint8_t *mad, size_t length, const struct gsi_peer *from))
{
	struct ib_wc wc[GSI_BATCH];
	int count = ib_poll_cq(gsi.recv_cq, GSI_BATCH, wc);
	bool failed = false;

	for (int i = 0; i < count; i++) {
		const struct incoming *slot = &gsi.incoming[wc[i].wr_id];
		struct gsi_peer from;

		if (wc[i].status != IB_WC_SUCCESS) {
			failed = true;
			continue;
		}
		if (find_sender(&wc[i], &slot->grh, &from))
			receive(slot->mad, wc[i].byte_len - sizeof(slot->grh), &from);
		post_receive(wc[i].wr_id);
	}
	if (failed)
		recover();
	return count == GSI_BATCH;
}

bool gsi_arm(void)
{
	return ib_req_notify_cq(gsi.recv_cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS) > 0;
}
