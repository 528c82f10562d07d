/* SPDX-License-Identifier: BSD-2-Clause */
/* Numbers as people write them: "50", "0x112", "2%", "200us", "8 MiB". */
#ifndef VB_UTIL_QUANTITY_H
#define VB_UTIL_QUANTITY_H

#include "util/explain.h"

/* A rate of 100%. */
#define VB_CERTAIN UINT64_C(1000000000)

/* Each takes the whole of @text, in any case. If it cannot, it says what it would take. */
bool vb_parse_number(const char *text, uint64_t *value, struct vb_reason *why);
bool vb_parse_rate(const char *text, uint64_t *parts, struct vb_reason *why);
bool vb_parse_time(const char *text, uint64_t *nanoseconds, struct vb_reason *why);
bool vb_parse_bandwidth(const char *text, uint64_t *bits_per_second, struct vb_reason *why);
bool vb_parse_size(const char *text, uint64_t *bytes, struct vb_reason *why);

#endif
