/* SPDX-License-Identifier: BSD-2-Clause */
/* Checked access to memory under keys. All of it needs a channel's lock, or vb_mkeys_lock(). */
#ifndef VB_DEVICE_MEM_ACCESS_H
#define VB_DEVICE_MEM_ACCESS_H

#include <sys/uio.h>

#include "device/mem/mkey.h"

struct access {
	uint32_t key;
	uint32_t pdn, qpn; /* of the QP that it goes through */
	uint32_t rights;   /* IBV_ACCESS_*; 0 to read locally */
	uint64_t iova, length;
};

/* A scatter list, and the domain of its QP. */
struct scatter {
	const struct ibv_sge *sg;
	uint32_t count;
	uint32_t pdn;
};

/* mkey.c */
int mkeys_start(void);
void mkeys_reset(void);
/* Gives a window's region back, and makes the window invalid. Needs vb_mkeys_lock(). */
void mw_unbind(struct vb_mkey *window);

/* mw.c. Needs vb_mkeys_lock(). */
bool mw_bind(const struct vb_bind *bind, uint32_t pdn, uint32_t qpn, struct vb_reason *why);
/* For a SEND with invalidation that QP @qpn received. Takes the lock itself. */
bool key_invalidate_remotely(uint32_t key, uint32_t pdn, uint32_t qpn, struct vb_reason *why);

/* "lkey" or "rkey". */
const char *access_key_word(const struct access *access);
/* Names one of @flags, for explanations. */
const char *access_flag_name(uint32_t flags);

static inline bool mkey_covers(const struct vb_mkey_attr *attr, uint64_t iova, uint64_t length)
{
	return iova >= attr->iova && length <= attr->length &&
	       iova - attr->iova <= attr->length - length;
}

/* The one rule of access, for the responder and for a peer by CMA alike. */
static inline bool mkey_allows(const struct vb_mkey_attr *attr, const struct access *access)
{
	return attr->key == access->key && (attr->pdn == access->pdn || attr->pdn == VB_ANY_PD) &&
	       !(access->rights & ~attr->access) && mkey_covers(attr, access->iova, access->length);
}

static inline uint64_t mkey_address(const struct vb_mkey_attr *attr, uint64_t iova)
{
	return attr->address + (iova - attr->iova);
}

/* A region that allows the access and has its pages in place. Or NULL, which decides nothing. */
const struct vb_mkey *access_find_region(const struct access *access);
/* Under RCU: where the bytes of such a region are. Or NULL, which decides nothing. */
void *access_locate(const struct access *access);
/* access_transfer() for such a region, if all goes well. Otherwise it says nothing. */
bool access_try_transfer(const struct access *access, void *bytes, enum vb_direction direction);
bool access_check(const struct access *access, struct vb_reason *why);
bool access_transfer(const struct access *access, void *bytes, enum vb_direction direction,
		     struct vb_reason *why);

bool access_update(const struct access *access, const struct vb_update *update,
		   struct vb_reason *why);
/* Writes the pages of a file mapping to their storage. With @whole_key, all that the key covers. */
bool access_flush(const struct access *access, bool whole_key, struct vb_reason *why);

uint64_t scatter_capacity(const struct scatter *list);
/* Checks the first @length bytes, which the list has. */
bool scatter_check(const struct scatter *list, uint64_t length, enum vb_direction direction,
		   struct vb_reason *why);
/* Moves @length bytes at @offset, which the list has. */
bool scatter_transfer(const struct scatter *list, uint64_t offset, void *bytes, size_t length,
		      enum vb_direction direction, struct vb_reason *why);
/* Under RCU: fills one piece for each entry. False unless all may be read, and are in place. */
bool scatter_resolve(const struct scatter *list, struct iovec *pieces);

#endif
