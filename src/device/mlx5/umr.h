/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Indirect memory keys: a list of ranges of other keys, or such a list that repeats with
 * strides, optionally under block signatures. A send queue configures them, with a UMR.
 */
#ifndef VB_DEVICE_MLX5_UMR_H
#define VB_DEVICE_MLX5_UMR_H

#include "device/mem/signature.h"
#include "device/transport/wqe.h"

enum {
	VB_MLX5_MAX_KEY_ENTRIES = 1 << 16
};

#define VB_MLX5_MAX_MEMCPY (UINT32_C(1) << 24)

struct vb_mlx5_entry {
	uint32_t key;
	uint32_t length;
	uint64_t address;
	uint32_t stride; /* from one repetition to the next */
	uint64_t start;	 /* within one repetition; set by vb_mlx5_list_add() */
};

struct vb_mlx5_list {
	struct vb_layout layout;
	uint32_t pdn;
	uint32_t count, repeats;
	uint64_t period; /* bytes in one repetition */
	struct vb_mlx5_entry entries[];
};

/* With room for @room entries; NULL without memory. A plain list repeats once. */
struct vb_mlx5_list *vb_mlx5_list_create(uint32_t room, uint32_t repeats);
void vb_mlx5_list_add(struct vb_mlx5_list *list, struct vb_mlx5_entry entry);

enum vb_mlx5_mkey_fields {
	VB_MKEY_IOVA = 1 << 0,
	VB_MKEY_LENGTH = 1 << 1,
	VB_MKEY_TAG = 1 << 2,
	VB_MKEY_SIGNATURE = 1 << 3,
	VB_MKEY_VALID = 1 << 4,
	VB_MKEY_CHECK_FREE = 1 << 5, /* fails if the key is valid */
};

/* A change to a key. What @fields does not name stays. */
struct vb_mlx5_mkey_change {
	unsigned int fields;
	uint32_t changed_access;   /* the bits of attr.access that count */
	struct vb_mkey_attr attr;  /* its length counts bytes of memory, not of the wire */
	struct vb_mlx5_list *list; /* adopted; NULL keeps the present one */
	struct vb_sig_attr signature;
};

struct vb_mlx5_mkey_init {
	uint32_t pdn;
	uint32_t max_entries;
	uint8_t tag;
	bool configurable; /* by a UMR */
	bool remotely_invalidable;
};

/* The key starts invalid, and is destroyed with vb_mkey_destroy(). */
int vb_mlx5_mkey_create(const struct vb_mlx5_mkey_init *init, struct vb_mkey **key);
bool vb_mlx5_mkey_change(struct vb_mkey *key, struct vb_mlx5_mkey_change *change,
			 struct vb_reason *why);
/* Hands over the first signature error since the last call. */
void vb_mlx5_mkey_take_error(struct vb_mkey *key, struct vb_sig_error *error);
/* Whether @key is an indirect key that holds a signature error. Needs vb_mkeys_lock(). */
bool vb_mlx5_mkey_has_error(uint32_t key);

/* The request that makes a change to the key change.attr.key, in its turn. */
struct vb_mlx5_umr {
	struct vb_action action;
	uint32_t pdn; /* of the QP */
	struct vb_mlx5_mkey_change change;
};

/* Both return NULL without memory. */
struct vb_mlx5_umr *vb_mlx5_umr_create(uint32_t pdn, uint32_t key);
struct vb_action *vb_mlx5_memcpy_create(uint32_t pdn, const struct ibv_sge *to,
					const struct ibv_sge *from);

#endif
