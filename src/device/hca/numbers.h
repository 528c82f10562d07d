/* SPDX-License-Identifier: BSD-2-Clause */
/* QP and SRQ numbers. They are unique in the fabric, and tell which member has the object. */
#ifndef VB_DEVICE_HCA_NUMBERS_H
#define VB_DEVICE_HCA_NUMBERS_H

#include "fabric/fabric.h"
#include "util/barrier.h"

struct vb_qp;

enum number_kind {
	NUMBER_FREE,
	NUMBER_QP,
	NUMBER_SRQ,
	NUMBER_RESERVED,
	NUMBER_KINDS
};

struct number_block {
	uint32_t first;
	_Atomic uint8_t kinds[VB_BLOCK_SIZE];
	_Atomic(void *) objects[VB_BLOCK_SIZE];
};

extern _Atomic(struct number_block *) *number_blocks;

int numbers_start(void);
void numbers_reset(void);

/* Both return the number, or negative errno. */
int number_alloc(enum number_kind kind);
int number_alloc_gsi(void);
/* Lets packets find @object. After NULL, quiesce the channels before freeing it or the number. */
void number_publish(uint32_t number, void *object);
void number_free(uint32_t number);

/* Calls @visit under the table's lock, which comes before those of QPs. */
void numbers_for_each_qp(void (*visit)(struct vb_qp *qp, void *argument), void *argument);

/* The same for one, if this process has it. */
void numbers_for_qp(uint32_t qpn, void (*visit)(struct vb_qp *qp, void *argument), void *argument);

/* Needs a channel's lock, for as long as the object is used. */
static inline void *number_find(uint32_t number, enum number_kind kind)
{
	struct number_block *block =
		vb_load_acquire(&number_blocks[(number >> VB_BLOCK_BITS) % VB_BLOCKS]);
	void *object = block ? vb_load_acquire(&block->objects[number % VB_BLOCK_SIZE]) : NULL;

	return object && vb_load(&block->kinds[number % VB_BLOCK_SIZE]) == kind ? object : NULL;
}

/*
 * Every member has a QP 1 of its own. A datagram reaches it under this number, which is also the
 * src_qp of what it sends. Its receiver is woken at once.
 */
uint32_t vb_gsi_qpn(uint32_t member);
/* The member that a QP number belongs to, or 0. */
uint32_t vb_qpn_member(uint32_t qpn);

/* A number that no QP of the fabric has or gets, until it is released. Or negative errno. */
int vb_qpn_reserve(void);
void vb_qpn_release(uint32_t qpn);

#endif
