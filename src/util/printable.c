// SPDX-License-Identifier: BSD-2-Clause
/* Text that others chose, made safe for a terminal. */
#include "util/printable.h"

#include <stdio.h>
#include <string.h>

int vb_utf8_decode(const unsigned char *text, uint32_t *code)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const int length = *text < 0xc0 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;

	*code = *text;
	if (*text < 0x80)
		return 1;
	if (!length || *text >= 0xf8)
		return 0;
	*code &= 0x7f >> length;
	for (int i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (text[i] & 0x3f);
	}
	if (*code < smallest[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return length;
}

/* Also those that break the line or turn its direction, and the two that XML forbids. */
bool vb_is_unprintable(uint32_t code)
{
	return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

const char *vb_printable(const char *text, char *to, size_t size)
{
	size_t used = 0;

	while (*text && size - used > 4) {
		uint32_t code;
		const int length = vb_utf8_decode((const unsigned char *)text, &code);

		if (length && !vb_is_unprintable(code)) {
			memcpy(to + used, text, length);
			used += length;
			text += length;
		} else {
			used += sprintf(to + used, "\\x%02x", (unsigned char)*text++);
		}
	}
	to[used] = '\0';
	return to;
}
