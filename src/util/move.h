/* SPDX-License-Identifier: BSD-2-Clause */
/* Emulating a load or store, from the context of a signal handler. */
#ifndef VB_UTIL_MOVE_H
#define VB_UTIL_MOVE_H

#include <stdbool.h>
#include <stdint.h>

struct move {
	bool stores;
	bool is_vector;
	bool has_value;
	unsigned int size; /* in memory */
	uint64_t address;
	uint64_t value; /* of a store: its first 8 bytes at most */

	unsigned int length; /* of the instruction */
	unsigned int reg, reg_size, reg_shift;
	bool sign_extends;
};

/* False unless the next instruction is a plain move between memory and a register. */
bool vb_move_decode(const void *context, struct move *move);
/* Gives a load its result, the move's size in bytes at @loaded, and steps past the instruction. */
void vb_move_finish(void *context, const struct move *move, const void *loaded);

#endif
