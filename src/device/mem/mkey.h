/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Memory keys. A key is a 24-bit index and an 8-bit tag, and is both the lkey and the rkey.
 *
 * A region's key never changes between registration and deregistration, so it is used with no
 * lock, by peers too. Windows and indirect keys change on the data path; one lock covers them.
 */
#ifndef VB_DEVICE_MEM_MKEY_H
#define VB_DEVICE_MEM_MKEY_H

#include <infiniband/verbs.h>

#include "device/mem/pin.h"
#include "util/explain.h"

/* Access flags beside IBV_ACCESS_*, newer than the oldest supported header. */
enum {
	VB_ACCESS_FLUSH_GLOBAL = 1 << 8,
	VB_ACCESS_FLUSH_PERSISTENT = 1 << 9
};

/* A region's protection domain when any may use it, as with the kernel's local DMA key. */
#define VB_ANY_PD UINT32_MAX

enum vb_direction {
	VB_FROM_MEMORY,
	VB_TO_MEMORY
};

enum vb_mkey_kind {
	VB_MKEY_REGION,
	VB_MKEY_DMA,  /* for vb_mkey_create(): a region whose addresses come from ib_dma_map_*() */
	VB_MKEY_NULL, /* reads zeros, and discards what is written */
	VB_MKEY_MW_1,
	VB_MKEY_MW_2,
	VB_MKEY_INDIRECT, /* its bytes are wherever a vb_layout says */
};

/* What a key allows: all that an access is checked against. */
struct vb_mkey_attr {
	uint32_t key;
	uint32_t pdn;
	uint32_t access; /* IBV_ACCESS_*; local reading is always allowed */
	uint64_t iova, length;
	uint64_t address; /* where iova is in the owner's memory, for a region */
};

/* A change to one word, which must be made where the word lies: other processes may share it. */
struct vb_update {
	void (*run)(void *word, void *argument);
	void *argument;
	size_t length;
};

/* The bytes behind an indirect key: a page list, a list of other keys, a signature engine. */
struct vb_layout {
	/*
	 * Moves @length bytes at @offset from the key's start. The range is checked. A message
	 * comes in pieces, in order, and a piece may come again. Returns false with a reason.
	 */
	bool (*transfer)(struct vb_layout *self, uint64_t offset, void *bytes, size_t length,
			 enum vb_direction direction, struct vb_reason *why);
	/* Does an atomic on the word there. Returns false with a reason, unless it lies together.
	 */
	bool (*update)(struct vb_layout *self, uint64_t offset, const struct vb_update *update,
		       struct vb_reason *why);
	void (*release)(struct vb_layout *self);
};

struct vb_mkey {
	struct vb_mkey_attr attr;
	enum vb_mkey_kind kind;
	bool valid;
	bool remotely_invalidable;
	uint32_t slot;
	struct vb_layout *layout; /* of an indirect key */
	struct vb_mkey *parent;	  /* of a bound window: the key that it looks into */
	uint32_t qpn;		  /* of a bound type 2 window: the only QP that may use it */
	uint32_t windows;	  /* bound to this key */
	struct vb_pin pin;	  /* of a region; no other key is ever in place */
	uint64_t charged;	  /* bytes that count as locked */
	_Atomic bool told_stale;
};

/* What a request to bind a memory window says. */
struct vb_bind {
	uint32_t window; /* its key, with any tag */
	uint8_t new_tag; /* a card is given only this, the low byte of the new key */
	uint32_t region; /* a key; ignored if the length is 0 */
	uint32_t access;
	uint64_t address, length;
};

/*
 * Checks that memory is there and allows @access, and faults it in, as Linux does to pin it.
 * Returns -EFAULT if not. On-demand regions and kernel-style ones skip it.
 */
int vb_memory_probe(uint64_t address, uint64_t length, bool writable);

/*
 * @attr->key is ignored: the new key is in (*@key)->attr.key. Windows and indirect keys start
 * invalid, and take only the domain from @attr.
 */
int vb_mkey_create(enum vb_mkey_kind kind, const struct vb_mkey_attr *attr, struct vb_mkey **key);
/* The same, but the new key has the tag of @attr->key. A region lies in the pages of @umem. */
int vb_mkey_create_tagged(enum vb_mkey_kind kind, const struct vb_mkey_attr *attr,
			  const struct vb_mkey *umem, struct vb_mkey **key);
/*
 * Gives a region other attributes under the same key, and with @pins_anew the pages that are at its
 * addresses now. -EINVAL while a window is bound to it.
 */
int vb_mkey_reregister(struct vb_mkey *key, const struct vb_mkey_attr *attr, bool pins_anew);
/* No access under the key lands after this returns 0. -EBUSY while a window is bound to it. */
int vb_mkey_destroy(struct vb_mkey *key);

/* Checks one range as a QP of domain @pdn would. For control calls. */
bool vb_mkey_probe(uint32_t key, uint32_t pdn, uint64_t iova, uint64_t length, uint32_t access,
		   struct vb_mkey_attr *attr, struct vb_reason *why);

/*
 * The functions below need the lock on changing keys, which is recursive. It is already held in
 * vb_action::run and the functions of a vb_layout.
 */
void vb_mkeys_lock(void);
void vb_mkeys_unlock(void);

/* The key with the index of @key, whatever its tag and state; or NULL. */
struct vb_mkey *vb_mkey_find(uint32_t key);

/*
 * Makes an indirect key valid with @attr (key, access, iova, length; only the tag of the key may
 * differ). It adopts @layout and releases the one before; NULL keeps that.
 */
void vb_mkey_configure(struct vb_mkey *key, const struct vb_mkey_attr *attr,
		       struct vb_layout *layout);

/* Makes a type 2 window or an indirect key invalid. Its layout stays until it is replaced. */
bool vb_mkey_invalidate(uint32_t key, uint32_t pdn, bool remotely, struct vb_reason *why);

/* A checked local access under another key, for layouts and actions. Nests four deep. */
bool vb_mkey_transfer(uint32_t key, uint32_t pdn, uint64_t iova, void *bytes, size_t length,
		      enum vb_direction direction, struct vb_reason *why);
/* The same for vb_layout::update. */
bool vb_mkey_update(uint32_t key, uint32_t pdn, uint64_t iova, const struct vb_update *update,
		    struct vb_reason *why);

#endif
