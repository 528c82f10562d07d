/* SPDX-License-Identifier: BSD-2-Clause */
/* A completion in the card's format. */
#ifndef VB_DEVICE_MLX5_CQE_H
#define VB_DEVICE_MLX5_CQE_H

#include <infiniband/mlx5dv.h>

#include "device/mlx5/rings.h"

/* An entry of 128 bytes. One of 64 is its tail alone. */
struct cqe {
	uint8_t data[VB_CQE_MAX_DATA];
	struct mlx5_cqe64 tail;
};

enum {
	CQE_HASH_AT = 12 /* in the tail */
};

/* All but the owner bit. */
void cqe_build(struct cqe *cqe, const struct vb_cqe *entry, uint32_t entry_size);

/* session.c. A run of frames whose CQEs differ in little shares one, and has a short entry each. */
enum {
	MINI_CQES = 8 /* in the place of one CQE */
};

struct mini_cqe {
	__be32 hash, byte_cnt;
};

struct session {
	uint32_t count;
	struct cqe title;
	struct mini_cqe minis[VB_MLX5_LONGEST_SESSION];
};

/* False if it does not belong to the session. An empty one takes any. */
bool session_add(struct session *session, const struct cqe *cqe, enum vb_cq_compression format);
/* What lies in the place of its entry @index, if anything. The title, at 0, must show last. */
bool session_entry(const struct session *session, uint32_t index, struct cqe *cqe);

#endif
