/* SPDX-License-Identifier: BSD-2-Clause */
/* Queue pairs: making, changing and destroying them, and posting receives. */
#ifndef VB_DEVICE_TRANSPORT_QP_H
#define VB_DEVICE_TRANSPORT_QP_H

#include "device/hca/av.h"
#include "device/hca/numbers.h"
#include "device/queue/cq.h"
#include "device/queue/srq.h"
#include "device/transport/send_queue.h"

enum vb_qp_type {
	VB_QP_RC,
	VB_QP_UC,
	VB_QP_UD,
	VB_QP_RAW, /* Ethernet frames */
	VB_QP_XRC_SEND,
	VB_QP_XRC_RECV, /* a handle on a target that processes share */
	VB_QP_DCI,
	VB_QP_DCT,
	VB_QP_WQ, /* a receive queue for frames; RESET, RTR and ERR are its states */
	VB_QP_TYPES
};

enum vb_qp_flags {
	VB_QP_SIGNAL_ALL = 1 << 0,
	VB_QP_BLOCK_OWN_MULTICAST = 1 << 1,
	/* The process's QP 1, of type UD. Its number is vb_gsi_qpn(vb_fabric_member()). */
	VB_QP_GSI = 1 << 2,
	/* A UD QP that receives on every port, and sends by the one that each address has. */
	VB_QP_ALL_PORTS = 1 << 3,
};

#define VB_GSI_QKEY UINT32_C(0x80010000)

/* Spreads frames over work queues. */
struct vb_rss {
	struct vb_qp *const *queues; /* of type VB_QP_WQ; copied, and they outlive the QP */
	uint32_t count;		     /* a power of two */
	uint64_t fields;	     /* IBV_RX_HASH_* */
	uint8_t key[40];	     /* Toeplitz */
};

enum {
	VB_FAILED_BY_BYTES = 96
};

struct vb_qp_init {
	const struct vb_adapter *adapter; /* may be NULL under VB_QP_ALL_PORTS */
	enum vb_qp_type type;
	enum vb_driver driver;
	unsigned int flags;
	uint32_t pdn;
	struct vb_cq *send_cq, *recv_cq; /* NULL where the type has no such queue */
	struct vb_srq *srq;
	struct ibv_qp_cap cap; /* as granted */
	uint32_t send_blocks;  /* of a card's ring for that, should the program ask for it */
	uint16_t max_tso_header;
	struct vb_xrcd *xrcd; /* XRC_RECV */
	uint32_t open_qpn;    /* XRC_RECV: an existing target of the domain, or 0 for a new one */
	uint64_t dc_key;      /* DCT */
	const struct vb_rss *rss; /* RAW, which then has no queues */
	struct vb_owner owner;
	const struct vb_allocator *allocator;
};

int vb_qp_create(const struct vb_qp_init *init, struct vb_qp **qp);
/* -EBUSY while it is attached to a multicast group, a flow or an RQT. */
int vb_qp_destroy(struct vb_qp *qp);
bool vb_qp_is_attached(struct vb_qp *qp);

/*
 * In RESET: has a signaled response or a message of up to so many bytes come in its completion, as
 * far as that has room. Whoever polls it copies them to the scatter entry's address, as a pointer.
 */
void vb_qp_scatter_to_cqe(struct vb_qp *qp, uint8_t responses, uint8_t messages);

/* For explanations: the peer's @call has named this rnr_retry for QP @qpn, if that is one of ours.
 */
void vb_qp_note_rnr_origin(uint32_t qpn, const char *call, uint8_t count);

/* For RC and UC: the port that RoCE v2 sends from, as captures and flow tables see it. */
void vb_qp_set_udp_sport(struct vb_qp *qp, uint16_t port);

uint32_t vb_qp_number(const struct vb_qp *qp);
enum ibv_qp_state vb_qp_state(struct vb_qp *qp);
const char *state_name(enum ibv_qp_state state);

/*
 * The caller has checked the transition from @from, and its mask. This checks the values, and
 * applies all or none. The QP may have failed meanwhile: then only ERR and RESET succeed.
 */
int vb_qp_modify(struct vb_qp *qp, enum ibv_qp_state from, const struct ibv_qp_attr *attr,
		 int mask);
/* Fills in everything, capacities too. */
void vb_qp_query(struct vb_qp *qp, struct ibv_qp_attr *attr);

int vb_qp_post_recv(struct vb_qp *qp, uint64_t wr_id, const struct ibv_sge *sg, int num_sge);
/* The same for one scatter entry, if all goes well. Otherwise it changes and says nothing. */
bool vb_qp_try_post_recv(struct vb_qp *qp, uint64_t wr_id, const struct ibv_sge *sge);

/* Both check the QP's type and the group's address. Attaching twice counts once. */
int vb_mcast_attach(struct vb_qp *qp, const union ibv_gid *gid, uint16_t lid);
int vb_mcast_detach(struct vb_qp *qp, const union ibv_gid *gid, uint16_t lid);

/*
 * An XRC domain is known throughout the fabric by its adapter and the inode of @fd, or is a new one
 * if @fd is -1.
 * @oflags are O_CREAT and O_EXCL, as for ibv_open_xrcd().
 */
int vb_xrcd_open(const struct vb_adapter *adapter, int fd, int oflags, struct vb_xrcd **xrcd);
void vb_xrcd_close(struct vb_xrcd *xrcd);

#endif
