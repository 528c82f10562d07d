// SPDX-License-Identifier: BSD-2-Clause
/* Making text, and exiting with a line of it. */
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "util/printable.h"

void die(int status, const char *format, ...)
{
	char line[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	/* It stays one line whatever the user's words hold. */
	for (char *c = line; *c; c++)
		if (iscntrl((unsigned char)*c))
			*c = '?';
	fprintf(stderr, "verbatim: %s\n", line);
	exit(status);
}

char *format_string(const char *format, ...)
{
	va_list arguments;
	char *string;
	int length;

	va_start(arguments, format);
	length = vasprintf(&string, format, arguments);
	va_end(arguments);
	if (length < 0)
		die(EXIT_FAILURE, "out of memory");
	return string;
}

void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count ?: 1, size);

	if (!memory)
		die(EXIT_FAILURE, "out of memory");
	return memory;
}

void add_text(struct text *text, const char *separator, const char *format, ...)
{
	va_list arguments;
	char *item;
	int length;

	va_start(arguments, format);
	length = vasprintf(&item, format, arguments);
	va_end(arguments);
	separator = text->string ? separator : "";
	text->string =
		length < 0 ? NULL
			   : realloc(text->string, text->length + strlen(separator) + length + 1);
	if (!text->string)
		die(EXIT_FAILURE, "out of memory");
	text->length = stpcpy(stpcpy(text->string + text->length, separator), item) - text->string;
	free(item);
}

struct short_number with_prefix(double value)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", NULL };
	const char *const *prefix = prefixes;
	struct short_number number;

	for (; value >= 999.5 && prefix[1]; prefix++)
		value /= 1000;
	snprintf(number.text, sizeof(number.text), "%.*f%s", value && value < 99.95, value,
		 *prefix);
	return number;
}

char *quote_for_shell(const char *word)
{
	struct text quoted = { 0 };
	const char *c = word;

	while (isalnum((unsigned char)*c) || (*c && strchr("%+,-./:=@_", *c)))
		c++;
	if (*word && !*c && *word != '=')
		return format_string("%s", word);
	add_text(&quoted, "", "'");
	for (c = word; *c; c++)
		if (*c == '\'')
			add_text(&quoted, "", "'\\''");
		else
			add_text(&quoted, "", "%c", *c);
	add_text(&quoted, "", "'");
	return quoted.string;
}

void print_xml(FILE *stream, const char *text)
{
	while (*text) {
		uint32_t code;
		const int length = vb_utf8_decode((const unsigned char *)text, &code);

		if (strchr("<>&\"\n\t", *text))
			fprintf(stream, "&#%d;", *text);
		else if (length && !vb_is_unprintable(code))
			fwrite(text, 1, length, stream);
		else
			fputc('?', stream);
		text += length ?: 1;
	}
}
