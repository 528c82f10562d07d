// SPDX-License-Identifier: BSD-2-Clause
/* Reading a line from left to right. */
#include "topology/scan.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static char *after_blanks(char *at)
{
	return at + strspn(at, " ");
}

bool scan_is_over(char *at)
{
	return !*after_blanks(at);
}

bool scan_text(char **at, const char *text)
{
	char *start = after_blanks(*at);

	if (strncasecmp(start, text, strlen(text)) != 0)
		return false;
	*at = start + strlen(text);
	return true;
}

bool scan_word(char **at, const char *word)
{
	char *end = *at;

	if (!scan_text(&end, word) || isalnum((unsigned char)*end) || *end == '_')
		return false;
	*at = end;
	return true;
}

bool scan_number(char **at, int base, uint64_t *value)
{
	char *start = after_blanks(*at), *end;

	if (!(base == 16 ? isxdigit : isdigit)((unsigned char)*start))
		return false;
	errno = 0;
	*value = strtoull(start, &end, strncasecmp(start, "0x", 2) ? base : 16);
	if (errno)
		return false;
	*at = end;
	return true;
}

bool scan_link(char **at, uint8_t *width, uint16_t *speed)
{
	uint64_t lanes = 0;
	char *rest = *at;

	if (!scan_text(&rest, "??") && !(scan_number(&rest, 10, &lanes) && scan_text(&rest, "x")))
		return false;
	*width = *speed = 0;
	for (int bit = 0; bit < VB_WIDTHS; bit++)
		*width |= (vb_link_lanes[bit] == lanes) << bit;
	for (int bit = 0; bit < VB_SPEEDS && !*speed; bit++)
		*speed = scan_word(&rest, vb_link_speeds[bit].name) << bit;
	if ((lanes && !*width) || (!*speed && !scan_text(&rest, "???")))
		return false;
	*at = rest;
	return true;
}
