/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Checksums. ISA-L computes the CRCs where it is installed; it is loaded by the first call, so
 * that a process that needs no CRC does not carry it. Without it they are computed by table.
 */
#ifndef VB_UTIL_CRC_H
#define VB_UTIL_CRC_H

#include <stddef.h>
#include <stdint.h>

/* Both take the result of the bytes before, or 0 at the start, as zlib's crc32() does. */
uint32_t vb_crc32(uint32_t crc, const void *bytes, size_t length);
uint32_t vb_crc32c(uint32_t crc, const void *bytes, size_t length);

/* The guard of T10-DIF. Takes the result of the bytes before, or the seed. */
uint16_t vb_crc_t10dif(uint16_t crc, const void *bytes, size_t length);

/* The Internet checksum of an even number of bytes, in host order, with @seed added in. */
uint16_t vb_ip_checksum(uint16_t seed, const void *bytes, size_t length);

/* Does the loading now. Call it before the first use if that may come under a lock. */
void vb_crc_prepare(void);

#endif
