// SPDX-License-Identifier: BSD-2-Clause
/* The interval tree finds exactly what a search of every range finds. */
#include "support/harness.h"
#include "util/ranges.h"

enum {
	COUNT = 200,
	SPACE = 1000
};

static struct vb_range all[COUNT];
static bool present[COUNT];

static void compare(const struct vb_ranges *set, uint64_t start, uint64_t end)
{
	uint64_t last_start = 0;
	int missing = 0;

	for (int i = 0; i < COUNT; i++)
		missing += present[i] && all[i].start < end && all[i].end > start;
	for (struct vb_range *range = vb_ranges_first(set, start, end); range;
	     range = vb_ranges_next(range, start, end), missing--) {
		assert_true(present[range - all] && range->start < end && range->end > start);
		assert_true(range->start >= last_start);
		last_start = range->start;
	}
	assert_int_equal(missing, 0);
}

TEST(every_overlap_is_found_once_and_in_order)
{
	struct random random = random_stream(1);
	struct vb_ranges set = { 0 };

	for (int step = 0; step < 20000; step++) {
		const uint32_t i = random_between(&random, 0, COUNT - 1);
		const uint64_t start = random_between(&random, 0, SPACE);

		if (present[i]) {
			vb_ranges_remove(&set, &all[i]);
		} else {
			all[i].start = random_between(&random, 0, SPACE / 8) * UINT64_C(8);
			all[i].end = all[i].start + random_between(&random, 1, i % 20 ? 10 : 300);
			vb_ranges_add(&set, &all[i]);
		}
		present[i] = !present[i];
		compare(&set, start, start + random_between(&random, 1, 30));
	}
}
