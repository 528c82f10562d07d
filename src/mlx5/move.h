/* SPDX-License-Identifier: BSD-2-Clause */
/* Emulating the load or store that has faulted, from a signal handler's context. */
#ifndef VB_MLX5_MOVE_H
#define VB_MLX5_MOVE_H

#include <stdbool.h>
#include <stdint.h>

struct move {
	bool stores;
	unsigned int size; /* in memory */
	uint64_t value;	   /* of a store */

	unsigned int length; /* of the instruction */
	unsigned int reg, reg_size, reg_shift;
	bool sign_extends;
};

/* False unless the instruction is a plain move between memory and an integer register. */
bool move_decode(const void *context, struct move *move);
/* Gives a load its result, and steps past the instruction. */
void move_finish(void *context, const struct move *move, uint64_t loaded);

#endif
