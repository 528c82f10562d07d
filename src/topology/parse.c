// SPDX-License-Identifier: BSD-2-Clause
/* A topology's text, however it was saved or pasted, as lines of plain blanks and quotes. */
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "topology/scan.h"

/* What editors, web pages and terminals make of a plain character. A zero stands for nothing. */
static const struct {
	const char *bytes;
	char plain;
} disguises[] = {
	{ "\t", ' ' },	   { "\f", ' ' },     { "\u00a0", ' ' },  { "\u202f", ' ' },
	{ "\u201c", '"' }, { "\u201d", '"' }, { "\u2018", '\'' }, { "\u2019", '\'' },
	{ "\ufeff", 0 },   { "\u200b", 0 },   { "\x1a", 0 },
};

static size_t find_disguise(const char *at)
{
	size_t row = *at >= ' ' && *at <= '~' ? ARRAY_SIZE(disguises) : 0;

	while (row < ARRAY_SIZE(disguises) &&
	       strncmp(at, disguises[row].bytes, strlen(disguises[row].bytes)) != 0)
		row++;
	return row;
}

/* Returns the line without the marks of a quotation in a mail. */
static char *clean(char *line)
{
	char *to = line;

	for (const char *at = line; *at;) {
		const size_t row = find_disguise(at);

		if (row == ARRAY_SIZE(disguises)) {
			*to++ = *at++;
			continue;
		}
		if (disguises[row].plain)
			*to++ = disguises[row].plain;
		at += strlen(disguises[row].bytes);
	}
	*to = '\0';
	return line + strspn(line, "> ");
}

static bool read_lines(struct draft *draft, char *text, const char *end)
{
	struct record_reader reader = { draft };

	while (text < end) {
		const size_t length = strcspn(text, "\r\n");
		char *line = text;

		draft->line++;
		text += length;
		if (text < end && !*text)
			return draft_refuse(draft, draft->line,
					    "it has a zero byte, so it is no text");
		/* A terminal's log may have several CRs before one LF. */
		text += text[strspn(text, "\r")] == '\n' ? strspn(text, "\r") + 1 : strspn(text, "\r") ?: 1;
		line[length] = '\0';
		line = clean(line);
		if (!(is_ports_report(line) ? read_ports_report(draft, line)
					    : read_record_line(&reader, line)))
			return false;
	}
	return true;
}

static bool parse(char *text, size_t length, struct vb_topology *topology, struct vb_reason *why)
{
	struct draft draft = { .why = why };
	bool good = read_lines(&draft, text, text + length);

	if (good && !draft.count)
		good = vb_because(why,
				  "it has no Switch and no Ca; give the output of ibnetdiscover");
	if (good) {
		join_lone_ports(&draft);
		good = draft_compile(&draft, topology);
	}
	draft_free(&draft);
	return good;
}

/* As Windows PowerShell writes it. */
static bool parse_utf16(char *text, size_t length, struct vb_topology *topology,
			struct vb_reason *why)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	const bool opened = (intptr_t)converter != -1;
	size_t room = 2 * length;
	char *utf8 = calloc(1, room + 1), *end = utf8;
	const bool good =
		opened && utf8 && iconv(converter, &text, &length, &end, &room) != SIZE_MAX
			? parse(utf8, end - utf8, topology, why)
			: vb_because(why, "it cannot be read as UTF-16: %m");

	if (opened)
		iconv_close(converter);
	free(utf8);
	return good;
}

bool vb_topology_parse(char *text, size_t length, struct vb_topology *topology,
		       struct vb_reason *why)
{
	if (!strncmp(text, "\xff\xfe", 2) || !strncmp(text, "\xfe\xff", 2))
		return parse_utf16(text, length, topology, why);
	return parse(text, length, topology, why);
}
