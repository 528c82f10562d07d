// SPDX-License-Identifier: BSD-2-Clause
/* Strings, and the numbers and options in them. */
#include "kernel/linux/runtime.h"

ssize_t sized_strscpy(char *to, const char *from, size_t size)
{
	const size_t length = strnlen(from, size);

	if (size)
		*(char *)mempcpy(to, from, min(length, size - 1)) = '\0';
	return length < size ? (ssize_t)length : -E2BIG;
}

char *skip_spaces(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return (char *)text;
}

char *strim(char *text)
{
	for (char *end = strchr(text, '\0'); end > text && isspace((unsigned char)end[-1]);)
		*--end = '\0';
	return skip_spaces(text);
}

static bool is_end_of_line(const char *text)
{
	return !text[*text == '\n'];
}

bool sysfs_streq(const char *a, const char *b)
{
	for (; *a && *a == *b; a++)
		b++;
	return is_end_of_line(a) && is_end_of_line(b);
}

void *memchr_inv(const void *memory, int byte, size_t length)
{
	for (const u8 *at = memory; length--; at++)
		if (*at != (u8)byte)
			return (void *)at;
	return NULL;
}

static unsigned int digit_of(char character)
{
	const int lower = tolower((unsigned char)character);

	return isdigit(lower) ? lower - '0' : isxdigit(lower) ? lower - 'a' + 10 : INT_MAX;
}

/* Unlike strtoull(), it takes neither blanks nor a sign. Moves *@text past the digits. */
static int parse_digits(const char **text, unsigned int base, u64 *value)
{
	const char *at = *text;
	const bool prefixed = at[0] == '0' && tolower((unsigned char)at[1]) == 'x';
	int error = -EINVAL;

	if (!base)
		base = prefixed && isxdigit((unsigned char)at[2]) ? 16 : at[0] == '0' ? 8 : 10;
	if (base == 16 && prefixed)
		at += 2;
	for (*value = 0; digit_of(*at) < base; at++) {
		bool wraps = check_mul_overflow(*value, base, value);

		wraps |= check_add_overflow(*value, digit_of(*at), value);
		error = wraps || error == -ERANGE ? -ERANGE : 0;
	}
	*text = at;
	return error;
}

unsigned long long simple_strtoull(const char *text, char **end, unsigned int base)
{
	u64 value;

	parse_digits(&text, base, &value);
	if (end)
		*end = (char *)text;
	return value;
}

long simple_strtol(const char *text, char **end, unsigned int base)
{
	const u64 magnitude = simple_strtoull(text + (*text == '-'), end, base);

	return (long)(*text == '-' ? -magnitude : magnitude);
}

static int parse_line(const char *text, unsigned int base, u64 *value)
{
	return parse_digits(&text, base, value) ?: is_end_of_line(text) ? 0 : -EINVAL;
}

int kstrtoull(const char *text, unsigned int base, unsigned long long *result)
{
	u64 value;
	const int error = parse_line(text + (*text == '+'), base, &value);

	if (!error)
		*result = value;
	return error;
}

int kstrtoll(const char *text, unsigned int base, long long *result)
{
	const bool negative = *text == '-';
	u64 magnitude;
	const int error = parse_line(text + (negative || *text == '+'), base, &magnitude);

	if (error || magnitude > (u64)S64_MAX + negative)
		return error ?: -ERANGE;
	*result = (s64)(negative ? -magnitude : magnitude);
	return 0;
}

int kstrtobool(const char *text, bool *result)
{
	if (!text || !*text)
		return -EINVAL;
	if (strchr("yYtT1", *text) || !strncasecmp(text, "on", 2))
		*result = true;
	else if (strchr("nNfF0", *text) || !strncasecmp(text, "of", 2))
		*result = false;
	else
		return -EINVAL;
	return 0;
}

/* Where the argument for the conversion at *@pattern ends, which is @text if there is none. */
static char *match_argument(char *text, const char **pattern)
{
	const size_t most = isdigit((unsigned char)**pattern)
				    ? simple_strtoul(*pattern, (char **)pattern, 10)
				    : SIZE_MAX;
	const char letter = *(*pattern)++;
	char *end = text;

	if (letter == 's')
		end += strnlen(text, most);
	else if (letter == 'd')
		simple_strtol(text, &end, 0);
	else if (letter && strchr("uox", letter))
		simple_strtoull(text, &end, letter == 'x' ? 16 : letter == 'o' ? 8 : 0);
	return end;
}

static bool matches(char *text, const char *pattern, substring_t arguments[])
{
	for (int count = 0; *pattern;) {
		if (*pattern != '%' || *++pattern == '%') {
			if (*text++ != *pattern++)
				return false;
			continue;
		}
		if (count == MAX_OPT_ARGS)
			return false;
		arguments[count] = (substring_t){ text, match_argument(text, &pattern) };
		if (arguments[count].to == text)
			return false;
		text = arguments[count++].to;
	}
	return !*text;
}

int match_token(char *text, const match_table_t table, substring_t arguments[])
{
	while (table->pattern && !matches(text, table->pattern, arguments))
		table++;
	return table->token;
}

int match_int(substring_t *text, int *result)
{
	char digits[24], *end;
	long value;

	if (snprintf(digits, sizeof(digits), "%.*s", (int)(text->to - text->from), text->from) >=
	    (int)sizeof(digits))
		return -ERANGE;
	value = simple_strtol(digits, &end, 0);
	if (end == digits || value != (int)value)
		return end == digits ? -EINVAL : -ERANGE;
	*result = (int)value;
	return 0;
}

char *match_strdup(const substring_t *text)
{
	return kstrndup(text->from, text->to - text->from, GFP_KERNEL);
}
