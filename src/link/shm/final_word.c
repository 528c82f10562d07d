// SPDX-License-Identifier: BSD-2-Clause
/*
 * Programs spin on the end of a write, and many clear it at once. But Intel's "fast short rep
 * movsb", with which the kernel copies, stores all its bytes and then the last one again. An
 * interrupt between the two brings that byte back after the program has cleared it: a few times
 * in a million. So on those processors the word's value decides:
 *
 *   the last byte is zero     one piece, since storing it again undoes no clearing
 *   all the others are zero   they are one piece, and the last byte, which is the news, another
 *   neither                   not on this path
 */
#include "link/shm/final_word.h"

#include <string.h>

#include "util/barrier.h"
#include "util/guarded_copy.h"

#ifdef __x86_64__
#include <cpuid.h>

static bool ask_processor(void)
{
	const unsigned int extended_features = 7, fast_short_rep_movsb = 1 << 4;
	unsigned int a, b, c, d;

	return __builtin_cpu_is("intel") &&
	       __get_cpuid_count(extended_features, 0, &a, &b, &c, &d) &&
	       (d & fast_short_rep_movsb);
}
#else
static bool ask_processor(void)
{
	return false;
}
#endif

/* Remembered, because a virtual machine traps the question. */
static bool last_byte_is_stored_twice(void)
{
	static _Atomic enum {
		UNKNOWN,
		ONCE,
		TWICE
	} answer;

	if (unlikely(vb_load(&answer) == UNKNOWN))
		vb_store(&answer, ask_processor() ? TWICE : ONCE);
	return vb_load(&answer) == TWICE;
}

static bool cut_off(uint8_t *to, size_t length, struct iovec *pieces, int count)
{
	while (length) {
		struct iovec *piece = &pieces[--count];
		const size_t taken = vb_min(length, piece->iov_len);

		length -= taken;
		piece->iov_len -= taken;
		if (!vb_guarded_copy(to + length, (char *)piece->iov_base + piece->iov_len, taken))
			return false;
	}
	return true;
}

bool final_word_set_apart(struct final_word *word, size_t length, struct iovec *pieces, int *count)
{
	static const uint8_t zeros[sizeof(word->bytes)];
	uint8_t *last = word->bytes + length - 1;

	if (!cut_off(word->bytes, length, pieces, *count))
		return false;
	if (!*last || !last_byte_is_stored_twice()) {
		pieces[(*count)++] = (struct iovec){ word->bytes, length };
		return true;
	}
	pieces[(*count)++] = (struct iovec){ word->bytes, length - 1 };
	pieces[(*count)++] = (struct iovec){ last, 1 };
	return !memcmp(word->bytes, zeros, length - 1);
}
