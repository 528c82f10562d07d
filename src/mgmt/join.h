/* SPDX-License-Identifier: BSD-2-Clause */
/* What the programs of a host share with the built-in subnet administrator about their joins. */
#ifndef VB_MGMT_JOIN_H
#define VB_MGMT_JOIN_H

#include <string.h>

#include "util/hash.h"

/* For VB_CLAIM_JOIN. It is never 0. */
static inline uint64_t vb_join_key(uint32_t end, const uint8_t mgid[16])
{
	return (vb_hash_bytes(mgid, 16) + vb_hash_word(end)) | UINT64_C(1) << 63;
}

#endif
