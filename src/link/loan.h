/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Long messages, copied once. In place of its bytes the sender lends a range of its memory. The
 * receiver has the kernel copy one half, and offers the other to the sender, so both cores work.
 *
 * Both look the loan up in the table that the lender publishes, as visitors do (see link/cma.h).
 */
#ifndef VB_LINK_LOAN_H
#define VB_LINK_LOAN_H

#include "link/channel.h"

enum {
	VB_LEAST_LOAN = 192 << 10,
	VB_LARGEST_LOAN = 2 << 20
};

struct vb_loan {
	uint32_t qpn, life; /* of the lender's QP, which can revoke it */
	uint32_t key, length;
	uint64_t iova;
	bool answers_read; /* so the program may be changing the bytes */
};

/* The loan that a packet stands for. */
static inline struct vb_loan vb_loan_of(const struct vb_header *header)
{
	return (struct vb_loan){ header->src_qpn, header->imm, header->key,
				 header->total,	  header->va,  vb_is_response(header) };
}

/* These two need the route open. Whether one is possible, and faster than the ring at present. */
bool vb_loan_is_wanted(struct vb_channel *channel);
/* Sends @header with @loan in it. False if there is no room, as for vb_channel_reserve(). */
bool vb_loan_send(struct vb_channel *channel, struct vb_header *header, const struct vb_loan *loan);

/* Needs the route open too. Whether we can fetch the peer's loans, which is tried once. */
bool vb_loan_can_fetch(struct vb_channel *channel);

/* Whether the kernel would read each word at @from whole, on its way to @to. */
bool vb_loan_keeps_words(uint64_t from, uint64_t to);

/*
 * Copies a loan, or part of one, to @to. Needs the rx_lock, and not the tx_lock. If it fails, any
 * of the bytes may have come. Either way none comes after it has returned.
 */
bool vb_loan_fetch(struct vb_channel *channel, const struct vb_loan *loan, void *to);

#endif
