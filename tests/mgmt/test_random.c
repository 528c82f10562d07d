// SPDX-License-Identifier: BSD-2-Clause
/* Random MADs, under whichever sanitizer the build has. Afterwards the fabric can be mended. */
#include "mad.h"
#include "random_mad.h"

TEST(no_mad_harms_an_agent_for_good)
{
	struct random random = random_stream(1);

	use_cluster(2, 1);
	for (int round = 0; round < 10; round++) {
		for (int i = 0; i < 1000; i++) {
			uint8_t bytes[8 + MAD_SIZE];

			/* Zeros are what most fields take. */
			for (size_t at = 0; at < sizeof(bytes); at++)
				bytes[at] = at < 8 || !random_between(&random, 0, round % 5 * 8)
						    ? random_next(&random)
						    : 0;
			send_bytes(bytes, sizeof(bytes));
		}
		verbatim("heal");
		assert_int_equal(ask(smp_get(NODE2, NODE_INFO, 0))->smp.data[2], 1);
	}
}
