/* SPDX-License-Identifier: BSD-2-Clause */
/* Numbers that others cannot predict. */
#ifndef VB_UTIL_RANDOM_H
#define VB_UTIL_RANDOM_H

#include <stdint.h>

uint64_t vb_random(void);

#endif
