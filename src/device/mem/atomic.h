/* SPDX-License-Identifier: BSD-2-Clause */
/* Atomic operations, done with the processor's own, so that they hold against the program's too. */
#ifndef VB_DEVICE_MEM_ATOMIC_H
#define VB_DEVICE_MEM_ATOMIC_H

#include "link/packet.h"

struct atomic_request {
	enum vb_op op;
	unsigned int size;		    /* 4 or 8 */
	struct vb_atomic_operands operands; /* an atomic write's value is the first */
	uint64_t original;
};

/* For access_update(). @request is a struct atomic_request. */
void atomic_apply(void *word, void *request);

#endif
