/* SPDX-License-Identifier: BSD-2-Clause */
/* Atomic operations on device memory, by loads and stores at an operation's address. */
#ifndef VB_MLX5_MEMIC_H
#define VB_MLX5_MEMIC_H

enum memic_operation {
	MEMIC_INCREMENT,    /* a store adds its value */
	MEMIC_TEST_AND_SET, /* a load leaves 1 in place of what it has read */
};

/* The capabilities, as masks. The accesses are emulated, which is done for x86-64 alone. */
enum {
#ifdef __x86_64__
	MEMIC_OPERATIONS = 1 << MEMIC_INCREMENT | 1 << MEMIC_TEST_AND_SET,
	MEMIC_SIZES = 1 | 2 | 4 | 8,
#else
	MEMIC_OPERATIONS = 0,
	MEMIC_SIZES = 0,
#endif
};

#endif
