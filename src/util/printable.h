/* SPDX-License-Identifier: BSD-2-Clause */
/* Text that others chose, made safe for a terminal. */
#ifndef VB_UTIL_PRINTABLE_H
#define VB_UTIL_PRINTABLE_H

#include "util/compiler.h"

/* Copies @text, with \xNN for each byte that is no printable UTF-8. Returns @to. */
const char *vb_printable(const char *text, char *to, size_t size);

/* Returns the length of the UTF-8 sequence at @text and sets *@code, or 0 if it is malformed. */
int vb_utf8_decode(const unsigned char *text, uint32_t *code);
bool vb_is_unprintable(uint32_t code);

#endif
