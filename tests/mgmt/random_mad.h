/* SPDX-License-Identifier: BSD-2-Clause */
/* MADs made of a fuzzer's bytes, or of random ones, and what must hold after each. */
#ifndef VB_TESTS_MGMT_RANDOM_MAD_H
#define VB_TESTS_MGMT_RANDOM_MAD_H

#include <stddef.h>
#include <stdint.h>

/* Sends what the bytes describe from the first port, and takes all that comes back. */
void send_bytes(const uint8_t *data, size_t size);

#endif
