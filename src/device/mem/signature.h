/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Block signatures: a layout over another, that adds, checks, strips or passes on the CRC or
 * the T10-DIF tuple behind each block of data.
 *
 * Memory and the wire each have their own form. The key's offsets and its length count the bytes
 * on the wire. What comes in is checked and what goes out is generated, in either direction.
 * A bad signature does not fail the transfer: the first one is kept for the owner to ask for.
 */
#ifndef VB_DEVICE_MEM_SIGNATURE_H
#define VB_DEVICE_MEM_SIGNATURE_H

#include "device/mem/mkey.h"

enum {
	VB_SIG_MAX_BLOCK = 4160,
	VB_SIG_MAX_BYTES = 8
};

enum vb_sig_type {
	VB_SIG_NONE,
	VB_SIG_CRC32,
	VB_SIG_CRC32C,
	VB_SIG_T10DIF_CRC,
	VB_SIG_T10DIF_CHECKSUM, /* the guard is an Internet checksum */
};

struct vb_sig_domain {
	enum vb_sig_type type;
	uint32_t block_size; /* of the data alone: 512, 520, 4048, 4096 or 4160 */
	uint32_t seed;	     /* 0, or all ones in the guard's width */
	/* T10-DIF only. */
	uint16_t app_tag;
	uint32_t ref_tag;    /* of the key's first block */
	bool ref_remap;	     /* the reference tag counts blocks */
	bool app_escape;     /* a block whose application tag is all ones is not checked */
	bool app_ref_escape; /* nor one in which both tags are */
};

/* Bit 7 of a mask stands for a signature's first byte. */
struct vb_sig_attr {
	struct vb_sig_domain memory, wire;
	uint8_t check_mask;
	uint8_t copy_mask; /* bytes passed on, not generated; see vb_sig_default_copy_mask() */
};

enum vb_sig_error_type {
	VB_SIG_GOOD,
	VB_SIG_BAD_GUARD,
	VB_SIG_BAD_APP_TAG,
	VB_SIG_BAD_REF_TAG,
};

/* Read and cleared under vb_mkeys_lock(). */
struct vb_sig_error {
	enum vb_sig_error_type type;
	uint32_t computed; /* from the data, or from the domain's tags */
	uint32_t found;	   /* in the signature */
	uint64_t offset;   /* of the block, in bytes of data alone */
};

struct vb_signature {
	struct vb_layout layout;
	struct vb_sig_attr attr;
	struct vb_layout *data;
	struct vb_layout *metadata; /* NULL if each signature follows its block in @data */
	struct vb_sig_error *error;
	uint8_t arriving[VB_SIG_MAX_BYTES]; /* a signature that comes in pieces */
};

/* For control and post calls: returns 0, or an explained -EINVAL. */
int vb_sig_check(const struct vb_sig_attr *attr);

/* What a card passes on unless told otherwise: the fields that both domains agree on. */
uint8_t vb_sig_default_copy_mask(const struct vb_sig_attr *attr);

/* The length of @data_length bytes of data with @domain's signatures among them, and back. */
uint64_t vb_sig_signed_length(const struct vb_sig_domain *domain, uint64_t data_length);
uint64_t vb_sig_data_length(const struct vb_sig_domain *domain, uint64_t signed_length);

/*
 * A layout for vb_mkey_configure(), or NULL without memory. @attr has passed vb_sig_check().
 * On success it adopts @data and @metadata, which are long enough for the key's length.
 * *@error outlives it.
 */
struct vb_layout *vb_signature_create(const struct vb_sig_attr *attr, struct vb_layout *data,
				      struct vb_layout *metadata, struct vb_sig_error *error);

/* The functions of such a layout, for an owner that fills in a struct vb_signature by itself. */
bool vb_signature_transfer(struct vb_layout *self, uint64_t offset, void *bytes, size_t length,
			   enum vb_direction direction, struct vb_reason *why);
bool vb_signature_update(struct vb_layout *self, uint64_t offset, const struct vb_update *update,
			 struct vb_reason *why);

#endif
