/* SPDX-License-Identifier: BSD-2-Clause */
/* Strings beyond the C library's, and numbers and options in them. */
#ifndef VERBATIM_LINUX_STRING_H
#define VERBATIM_LINUX_STRING_H

#include <verbatim/linux/base.h>

#define __strscpy(to, from, size, ...) sized_strscpy(to, from, size)
#define strscpy(to, ...) __strscpy(to, __VA_ARGS__, sizeof(to), )
ssize_t sized_strscpy(char *to, const char *from, size_t size);
char *skip_spaces(const char *text);
char *strim(char *text);
#define strstrip strim
bool sysfs_streq(const char *a, const char *b);
void *memchr_inv(const void *memory, int byte, size_t length);

unsigned long long simple_strtoull(const char *text, char **end, unsigned int base);
#define simple_strtoul(text, end, base) ((unsigned long)simple_strtoull(text, end, base))
long simple_strtol(const char *text, char **end, unsigned int base);

/* The text is the number and at most a newline. They return 0, -EINVAL or -ERANGE. */
int kstrtoull(const char *text, unsigned int base, unsigned long long *result);
int kstrtoll(const char *text, unsigned int base, long long *result);
int kstrtobool(const char *text, bool *result);

#define __DEFINE_KSTRTO(name, type, wide, parse)                                          \
	static inline int kstrto##name(const char *text, unsigned int base, type *result) \
	{                                                                                 \
		wide value;                                                               \
		const int error = parse(text, base, &value);                              \
                                                                                          \
		if (error || value != (type)value)                                        \
			return error ?: -ERANGE;                                          \
		*result = (type)value;                                                    \
		return 0;                                                                 \
	}

/* clang-format off */
__DEFINE_KSTRTO(ul, unsigned long, u64, kstrtoull)
__DEFINE_KSTRTO(uint, unsigned int, u64, kstrtoull)
__DEFINE_KSTRTO(u16, u16, u64, kstrtoull)
__DEFINE_KSTRTO(u8, u8, u64, kstrtoull)
__DEFINE_KSTRTO(l, long, s64, kstrtoll)
__DEFINE_KSTRTO(int, int, s64, kstrtoll)
__DEFINE_KSTRTO(s16, s16, s64, kstrtoll)
/* clang-format on */
#define kstrtou64 kstrtoull
#define kstrtos64 kstrtoll
#define kstrtou32 kstrtouint
#define kstrtos32 kstrtoint

/* Options such as "port=%u". A table ends with an entry that has no pattern. */
struct match_token {
	int token;
	const char *pattern;
};

typedef struct match_token match_table_t[];

typedef struct {
	char *from, *to;
} substring_t;

enum {
	MAX_OPT_ARGS = 3
};

int match_token(char *text, const match_table_t table, substring_t arguments[]);
int match_int(substring_t *text, int *result);
char *match_strdup(const substring_t *text);

#endif
