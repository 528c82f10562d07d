/* SPDX-License-Identifier: BSD-2-Clause */
/* Building queues with DEVX commands. All that is made here is owned. */
#ifndef VB_TESTS_MLX5_DEVX_H
#define VB_TESTS_MLX5_DEVX_H

#include "layouts.h"
#include "rings.h"

struct mailbox {
	uint8_t in[0x400], out[0x1010];
};

struct eqe {
	uint8_t bytes[64];
};

struct umem {
	struct mlx5dv_devx_umem *handle;
	uint8_t *memory;
};

/* What queues are built from. Each takes its ring and its doorbell record from the one UMEM. */
struct kit {
	struct ibv_context *context;
	struct mlx5dv_devx_uar *uar;
	struct umem umem;
	size_t used;
};

struct devx_cq {
	struct mlx5dv_devx_obj *object;
	struct ring_cq ring;
};

struct devx_qp {
	struct mlx5dv_devx_obj *object;
	struct ring_qp ring;
};

enum {
	KIT_BYTES = 1 << 20,
	LOG_QUEUE_DEPTH = 4,
	QUEUE_DEPTH = 1 << LOG_QUEUE_DEPTH,
};

struct kit kit_for(struct ibv_context *context);
/* Returns the offset of a fresh part of the kit's UMEM. */
size_t carve(struct kit *kit, size_t bytes);

struct mailbox mailbox_of(enum opcode opcode, uint32_t object_number);
uint32_t number_in(const struct mailbox *mailbox);
struct mlx5dv_devx_obj *try_create(struct ibv_context *context, struct mailbox *mailbox);
struct mlx5dv_devx_obj *must_create(struct ibv_context *context, struct mailbox *mailbox);
int try_general(struct ibv_context *context, struct mailbox *mailbox);
int try_modify(struct mlx5dv_devx_obj *object, struct mailbox *mailbox);
struct mailbox query(struct mlx5dv_devx_obj *object, enum opcode opcode, uint32_t number);

/* Commands that would succeed. */
struct mailbox cq_command(struct kit *kit, unsigned int log_size);
struct mailbox qp_command(struct kit *kit, uint32_t pdn, uint32_t cqn);
struct mailbox rmp_command(struct kit *kit, uint32_t pdn);
struct mailbox dct_command(uint32_t pdn, uint32_t cqn, uint32_t rmpn, uint64_t key);
struct mailbox transition_command(enum opcode opcode, uint32_t qpn, const struct address *remote);

struct devx_cq make_cq(struct kit *kit, struct mailbox command);
struct devx_qp make_qp(struct kit *kit, struct mailbox command);
/* From RESET to RTS. The QP sends from PSN 0. */
void connect_devx(const struct devx_qp *qp, const struct address *remote);

struct mlx5dv_devx_event_channel *subscribed_channel(struct ibv_context *context,
						     struct mlx5dv_devx_obj *object, uint16_t type,
						     uint64_t cookie);
struct eqe await_eqe(struct mlx5dv_devx_event_channel *channel, uint64_t cookie, uint8_t type);
/* For the events that carry the number of their object. */
void expect_devx_event(struct mlx5dv_devx_event_channel *channel, uint64_t cookie, uint8_t type,
		       uint32_t number);

#endif
