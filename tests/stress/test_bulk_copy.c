// SPDX-License-Identifier: BSD-2-Clause
/* The machine decides which way bulk data is copied, so each is tried here by itself. */
#include "support/harness.h"
#include "util/bulk_copy.h"

static const struct {
	const char *name;
	bool streamed, cold;
} ways[] = {
	{ "ordinary", false, false },
	{ "past the cache", true, false },
	{ "from memory", false, true },
};

TEST_EACH(a_copy_of_any_length_and_alignment_is_exact, ways)
{
	static uint8_t from[34 * KIB], to[34 * KIB];
	struct random random = random_stream(0);

	vb_bulk_stream_into(to, row->streamed ? sizeof(to) : 0);
	vb_bulk_expect_cold(row->cold);
	for (int round = 0; round < 200; round++) {
		const size_t length = random_between(&random, 1, 33 * KIB);
		const size_t at = random_between(&random, 0, 127);
		uint8_t *source = from + random_between(&random, 0, 127);

		fill_pattern(source, length, round);
		memset(to, 0, sizeof(to));
		vb_bulk_copy(to + at, source, length);
		assert_zero(to, at);
		assert_pattern(to + at, length, round);
		assert_zero(to + at + length, sizeof(to) - at - length);
	}
}
