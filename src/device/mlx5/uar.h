/* SPDX-License-Identifier: BSD-2-Clause */
/* UARs: the pages in which a program rings for its queues. Hold no lock, unless it says so. */
#ifndef VB_DEVICE_MLX5_UAR_H
#define VB_DEVICE_MLX5_UAR_H

#include "device/mlx5/rings.h"
#include "device/sched/doorbell_poller.h"
#include "util/hash_table.h"
#include "util/move.h"

enum uar_register {
	UAR_SEND,
	UAR_ARM,
	UAR_REGISTERS
};

/* A queue at a register. It has work to do only while its record differs from its own count. */
struct uar_client {
	enum uar_register reg;
	const __be32 *record;
	const _Atomic uint32_t *count;
	/* Runs under the doorbell poller's lock. Returns whether it found work. */
	bool (*serve)(struct uar_client *self);

	struct vb_mlx5_uar *uar; /* NULL until it is connected */
	struct vb_hash_entry entry;
	uint32_t slot;
};

/* One of those that the queues of verbs share. Give it back with vb_mlx5_uar_put(). */
int uar_get_shared(struct vb_mlx5_uar **uar);

/*
 * After any store to its register the client is served: at once if the store names @number, and
 * otherwise soon. Never after uar_disconnect(), which also takes a zeroed client.
 */
int uar_connect(struct uar_client *client, struct vb_mlx5_uar *uar, uint32_t number);
void uar_disconnect(struct uar_client *client);

/* Under the doorbell poller's lock: whether a store may still lead to a client. */
bool uar_is_busy(const struct vb_mlx5_uar *uar, enum uar_register reg);
/* Whether there has ever been such a store. May be called under any lock. */
bool uar_was_rung(const struct vb_mlx5_uar *uar, enum uar_register reg);

/* A program has been given a CQE, and may soon ring. May be called under any lock. */
void uar_expect_answer(void);

/* For a store that has trapped. */
struct uar_doorbell {
	enum uar_register reg;
	uint32_t number; /* of the queue, if that could be read */
};

bool uar_is_inherited(const struct vb_mlx5_uar *uar);
/* Whether @store, at @offset of a page, completes a doorbell. */
bool uar_is_doorbell(size_t offset, const struct move *store, struct uar_doorbell *doorbell);
void uar_ring(struct vb_mlx5_uar *uar, const struct uar_doorbell *doorbell);

#endif
