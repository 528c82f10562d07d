// SPDX-License-Identifier: BSD-2-Clause
/* Numbers with units. Not through strtod(), which would follow the host program's locale. */
#include "util/quantity.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "util/clock.h"

struct unit {
	const char *spellings; /* "a|b" */
	uint64_t scale;
};

static const struct unit rate_units[] = { { "", VB_CERTAIN }, { "%", VB_CERTAIN / 100 }, { 0 } };

static const struct unit time_units[] = {
	{ "ns|nsec|nsecs|nanosecond|nanoseconds", 1 },
	/* The micro sign, and the Greek letter that looks the same. */
	{ "us|usec|usecs|microsecond|microseconds|\xc2\xb5s|\xce\xbcs", VB_USEC },
	{ "ms|msec|msecs|millisecond|milliseconds", VB_MSEC },
	{ "s|sec|secs|second|seconds", VB_SEC },
	{ "min|mins|minute|minutes", 60 * VB_SEC },
	{ "h|hour|hours", 3600 * VB_SEC },
	{ 0 },
};

static const struct unit size_units[] = {
	{ "|b|byte|bytes", 1 },
	{ "k|kb|ki|kib", UINT64_C(1) << 10 },
	{ "m|mb|mi|mib", UINT64_C(1) << 20 },
	{ "g|gb|gi|gib", UINT64_C(1) << 30 },
	{ "t|tb|ti|tib", UINT64_C(1) << 40 },
	{ 0 },
};

static const struct unit bandwidth_units[] = {
	{ "b/s|bps|bit|bit/s", 1 },
	{ "k|kb/s|kbps|kbit|kbit/s|kb/sec", UINT64_C(1000) },
	{ "m|mb/s|mbps|mbit|mbit/s|mb/sec", UINT64_C(1000000) },
	{ "g|gb/s|gbps|gbit|gbit/s|gb/sec", UINT64_C(1000000000) },
	{ "t|tb/s|tbps|tbit|tbit/s|tb/sec", UINT64_C(1000000000000) },
	{ 0 },
};

static const char *skip_spaces(const char *text)
{
	return text + strspn(text, " \t");
}

static bool is_spelling(const char *spellings, const char *text)
{
	const size_t length = strcspn(text, " \t");

	for (const char *at = spellings; !*skip_spaces(text + length); at++) {
		if (strcspn(at, "|") == length && !strncasecmp(at, text, length))
			return true;
		at = strchr(at, '|');
		if (!at)
			break;
	}
	return false;
}

/* Reads a decimal fraction. Returns what follows it, or NULL if there is none. */
static const char *read_decimal(const char *text, long double *value)
{
	long double divisor = 1;
	bool point = false, digits = false;
	char *end;

	for (*value = 0; isdigit((unsigned char)*text) || (*text == '.' && !point); text++) {
		if (*text == '.') {
			point = true;
			continue;
		}
		*value = *value * 10 + (*text - '0');
		divisor *= point ? 10 : 1;
		digits = true;
	}
	if (tolower((unsigned char)*text) == 'e' && text[1] == '-' &&
	    isdigit((unsigned char)text[2])) {
		for (uint64_t zeros = vb_min(strtoul(text + 2, &end, 10), 30); zeros--;)
			divisor *= 10;
		text = end;
	}
	*value /= divisor;
	return digits ? text : NULL;
}

static bool parse_scaled(const char *text, const struct unit *units, uint64_t *result)
{
	long double value;

	text = read_decimal(skip_spaces(text), &value);
	if (!text)
		return false;
	text = skip_spaces(text);
	while (units->spellings && !is_spelling(units->spellings, text))
		units++;
	/* Zero needs no unit. */
	if (!units->spellings && (*text || value > 0))
		return false;
	value = value * units->scale + 0.5L;
	if (!(value < 0x1p62L))
		return false;
	*result = (uint64_t)value;
	return true;
}

bool vb_parse_number(const char *text, uint64_t *value, struct vb_reason *why)
{
	const int saved_errno = errno;
	char *end;
	bool good;

	text = skip_spaces(text);
	errno = 0;
	*value = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	good = isdigit((unsigned char)*text) && !errno && !*skip_spaces(end);
	errno = saved_errno;
	return good || vb_because(why, "give a whole number, such as 50 or 0x32");
}

bool vb_parse_rate(const char *text, uint64_t *parts, struct vb_reason *why)
{
	return (parse_scaled(text, rate_units, parts) && *parts <= VB_CERTAIN) ||
	       vb_because(why, "give a share from 0%% to 100%%, such as 2%% or 0.02");
}

bool vb_parse_time(const char *text, uint64_t *nanoseconds, struct vb_reason *why)
{
	return parse_scaled(text, time_units, nanoseconds) ||
	       vb_because(why, "give a time in ns, us, ms, s, min or h, such as 200us");
}

bool vb_parse_bandwidth(const char *text, uint64_t *bits_per_second, struct vb_reason *why)
{
	if (!parse_scaled(text, bandwidth_units, bits_per_second))
		return vb_because(why, "give a rate in kb/s, Mb/s or Gb/s, such as 1Gb/s");
	/* Here alone the case matters. */
	if (strstr(text, "B/") || strstr(text, "Bp"))
		*bits_per_second = vb_min(*bits_per_second, UINT64_MAX / 8) * 8;
	return true;
}

bool vb_parse_size(const char *text, uint64_t *bytes, struct vb_reason *why)
{
	return parse_scaled(text, size_units, bytes) || vb_parse_number(text, bytes, NULL) ||
	       vb_because(why, "give a size in B, KiB, MiB, GiB or TiB, such as 8MiB or 8M");
}
