/* SPDX-License-Identifier: BSD-2-Clause */
/* Driving the card's rings by hand, as UCX does: no call between a WQE and its CQE. */
#ifndef VB_TESTS_MLX5_RINGS_H
#define VB_TESTS_MLX5_RINGS_H

#include <infiniband/mlx5dv.h>

#include "support/harness.h"

/* A QP that is connected to itself fails as the responder, before it hears of that. */
#define REFUSED_IN_LOOP IBV_WC_WR_FLUSH_ERR

struct ring_qp {
	struct mlx5dv_qp dv;
	uint32_t qpn;
	uint16_t sent, received; /* the two producer counters */
};

struct ring_cq {
	struct mlx5dv_cq dv;
	uint32_t taken, events;
	bool hides_index; /* never writes the consumer index */
};

struct wqe {
	uint8_t bytes[1024];
	size_t length;
};

struct cqe {
	uint8_t data[64];
	union {
		struct mlx5_cqe64 good;
		struct mlx5_err_cqe bad;
	};
};

/* An endpoint whose QP and CQ have been taken. */
struct direct {
	struct endpoint *ep;
	struct ring_qp qp;
	struct ring_cq cq;
};

struct ring_qp take_qp(struct ibv_qp *qp);
struct ring_cq take_cq(struct ibv_cq *cq);
struct direct take_endpoint(struct endpoint *ep);
uint32_t pdn_of(struct ibv_pd *pd);

/* A signaled request. @imm is in host order. */
struct wqe wqe_of(uint8_t opcode, uint32_t imm);
struct mlx5_wqe_ctrl_seg *control_of(struct wqe *wqe);
void add_segment(struct wqe *wqe, const void *segment, size_t length);
void add_pointer(struct wqe *wqe, struct ibv_sge sge);
void add_inline(struct wqe *wqe, const void *data, uint32_t length);
void add_remote(struct wqe *wqe, uint64_t address, uint32_t rkey);
void add_address(struct wqe *wqe, struct ibv_ah *ah, uint32_t qpn, uint64_t key);
struct wqe send_of(struct ibv_sge sge);

/* Fills in the control segment's index, QP number and size. */
void seal(const struct ring_qp *qp, struct wqe *wqe);
/* These return the WQE's counter. Two take it as it is, and the first makes no store to the UAR. */
uint16_t record_sealed(struct ring_qp *qp, const struct wqe *wqe);
uint16_t ring_sealed(struct ring_qp *qp, const struct wqe *wqe);
uint16_t ring_send(struct ring_qp *qp, struct wqe wqe);
uint16_t ring_recv(struct ring_qp *qp, struct ibv_sge sge);
void write_record(__be32 *record, uint32_t value);
void ring_arm(struct ring_cq *cq, bool solicited);

bool has_cqe(const struct ring_cq *cq);
struct cqe await_cqe(struct ring_cq *cq, uint8_t opcode, uint16_t counter);
#define expect_cqe(cq, opcode, counter) HERE(await_cqe(cq, opcode, counter))
#define expect_no_cqe(cq) (sleep_ms(QUIET_MS), assert_false(has_cqe(cq)))

/* An RC QP with the card's own operations, in the place of the endpoint's, connected to itself. */
struct mlx5dv_qp_ex *loop_with(struct endpoint *ep, uint64_t operations, uint32_t flags);

#endif
