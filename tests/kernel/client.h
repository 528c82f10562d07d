/* SPDX-License-Identifier: BSD-2-Clause */
/* A kernel-style client for the tests. All that it makes is destroyed when the test ends. */
#ifndef TESTS_KERNEL_CLIENT_H
#define TESTS_KERNEL_CLIENT_H

#include <verbatim/ib_verbs.h>

#include "support/harness.h"

#define FOR_EACH_HELD_TYPE(X)                                 \
	X(ib_pd, ib_dealloc_pd(object))                       \
	X(ib_mr, ib_dereg_mr(object))                         \
	X(ib_ah, rdma_destroy_ah(object, 0))                  \
	X(ib_cq, ib_destroy_cq(object))                       \
	X(ib_srq, ib_destroy_srq(object))                     \
	X(ib_qp, ib_destroy_qp(object))                       \
	X(ib_xrcd, ib_dealloc_xrcd_user(object, NULL))        \
	X(ib_wq, ib_destroy_wq_user(object, NULL))            \
	X(ib_rwq_ind_table, ib_destroy_rwq_ind_table(object)) \
	X(ib_flow, ib_destroy_flow(object))
FOR_EACH_HELD_TYPE(DECLARE_DESTRUCTOR)

/* owned(), for a call that returns ERR_PTR. */
#define held(call)                                       \
	HERE((typeof(call))own_with(null_if_error(call), \
				    _Generic((call)FOR_EACH_HELD_TYPE(DESTRUCTOR_CHOICE)), #call))
void *null_if_error(void *result);

#define assert_error(call, error) assert_int_equal(PTR_ERR(call), -(error))
#define assert_uses(object, count) assert_int_equal(atomic_read(&(object)->usecnt), count)

/* The first call registers a client. */
struct ib_device *the_device(void);
struct ib_pd *new_pd(void);
/* For ib_poll_cq(). */
struct ib_cq *new_cq(void);

/* An RC QP with queues of 16, unless the further initializers say otherwise. */
#define QP_ATTR(cq, ...)                                             \
	(&(struct ib_qp_init_attr){ .send_cq = (cq),                 \
				    .recv_cq = (cq),                 \
				    .cap = { 16, 16, 2, 2, 64, 0 },  \
				    .sq_sig_type = IB_SIGNAL_ALL_WR, \
				    .qp_type = IB_QPT_RC,            \
				    __VA_ARGS__ })
#define new_qp(pd, ...) held(ib_create_qp(pd, QP_ATTR(__VA_ARGS__)))

/* The way to any QP of the fabric. */
struct rdma_ah_attr local_path(void);
/* Goes from RESET to RTS, towards the QP @qpn if the type is connected. */
void connect_qp(struct ib_qp *qp, u32 qpn);
void connect_qps(struct ib_qp *a, struct ib_qp *b);
/* Opens an endpoint of libibverbs in this process, and connects it to @qp. */
struct endpoint *verbs_partner(struct ib_qp *qp);
void set_qp_state(struct ib_qp *qp, enum ib_qp_state state);

struct ib_sge dma_sge(const struct ib_pd *pd, void *memory, u32 length);
int try_send_bytes(struct ib_qp *qp, u64 id, void *memory, u32 length);
int try_recv_bytes(struct ib_qp *qp, u64 id, void *memory, u32 length);
int try_srq_recv_bytes(struct ib_srq *srq, u64 id, void *memory, u32 length);

/* The next completion, which must have this wr_id and status. */
#define expect_completion(cq, id, status) HERE(await_completion(cq, id, status))
struct ib_wc await_completion(struct ib_cq *cq, u64 id, enum ib_wc_status status);

/* An event handler that counts into the struct event_log which is its context. */
struct event_log {
	atomic_t counts[IB_EVENT_WQ_FATAL + 1];
	void *_Atomic element;
};

void log_event(struct ib_event *event, void *log);
#define logged(log, type) atomic_read(&(log)->counts[type])

#endif
