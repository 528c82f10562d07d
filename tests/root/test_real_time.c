// SPDX-License-Identifier: BSD-2-Clause
/* A poller that the scheduler never takes off its core. */
#include <sched.h>

#include "support/harness.h"
#include "support/spin.h"

TEST(a_real_time_poller_lets_its_peer_run)
{
	const struct sched_param lowest = { 1 }, none = { 0 };

	if (sched_setscheduler(0, SCHED_FIFO, &lowest) || sched_setscheduler(0, SCHED_OTHER, &none))
		skip_test("real-time scheduling is not allowed");
	keep_one_core();

	struct endpoint *ep = connected_pair();

	if (is_peer())
		return;
	/* Linux gives the others a turn once a second, whatever we do. */
	alarm(DEADLINE_MS / 1000);
	assert_ok(sched_setscheduler(0, SCHED_FIFO, &lowest));
	for (int round = 0; round < 100; round++)
		spin_for_fetch_add(ep);
	assert_ok(sched_setscheduler(0, SCHED_OTHER, &none));
	assert_int_equal(peek_word(ep->buf), 99);
}
