// SPDX-License-Identifier: BSD-2-Clause
/* The memory of rings, in a process that talks to many others. */
#include "support/harness.h"

enum {
	CLIENTS = 24,
	LENGTH = MIB
};

static size_t resident_in_rings(void)
{
	FILE *smaps = fopen("/proc/self/smaps", "r");
	bool in_ring = false;
	size_t total = 0, kib;
	char line[512];

	while (fgets(line, sizeof(line), smaps)) {
		in_ring |= strstr(line, "verbatim-ring") != NULL;
		if (in_ring && sscanf(line, "Rss: %zu", &kib) == 1) {
			total += kib * KIB;
			in_ring = false;
		}
	}
	fclose(smaps);
	return total;
}

static struct meeting {
	struct address addresses[2];
	_Atomic int step;
} * meetings;

static void meet(struct endpoint *ep, struct meeting *meeting, bool is_client)
{
	meeting->addresses[is_client] = ep->local;
	meeting->step++;
	await_true(meeting->step >= 2);
	ep->remote = meeting->addresses[!is_client];
	bring_up(ep, IBV_QPS_RTS);
}

static _Noreturn void be_client(struct meeting *meeting, uint64_t seed)
{
	struct endpoint *ep = open_endpoint(.size = LENGTH, .channel = true);

	meet(ep, meeting, true);
	for (int round = 0; round < 2; round++) {
		assert_ok(ibv_req_notify_cq(ep->cq, 0));
		post_recv(ep, .length = LENGTH);
		expect_cq_event(ep->cq);
		expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
		assert_pattern(ep->buf, LENGTH, seed + round);
	}
	while (meeting->step < 3)
		sleep_ms(QUIET_MS);
	_exit(0);
}

/* Each ring is first used while peers are still few, and then again among them all. */
TEST(rings_that_are_busy_in_turn_share_their_memory)
{
	struct endpoint *eps[CLIENTS];
	pid_t clients[CLIENTS];

	setenv("VERBATIM_NO_DIRECT", "1", 1);
	meetings = shared_memory(CLIENTS * sizeof(*meetings));
	for (int i = 0; i < CLIENTS; i++)
		if (!(clients[i] = fork_bound()))
			be_client(&meetings[i], 2UL * i);
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < CLIENTS; i++) {
			if (!round) {
				eps[i] = open_endpoint(.size = LENGTH, .pd = i ? eps[0]->pd : NULL);
				meet(eps[i], &meetings[i], false);
			}
			fill_pattern(eps[i]->buf, LENGTH, 2UL * i + round);
			complete_send(eps[i], IBV_WC_SUCCESS, IBV_WR_SEND, .length = LENGTH);
		}
	}
	/* docs/architecture.md: 96 MiB over the number of peers, and a little for each. */
	if (page_size() == 4 * KIB)
		assert_in_range(resident_in_rings(), 1, 96 * MIB / CLIENTS + 64 * KIB * CLIENTS);
	for (int i = 0; i < CLIENTS; i++)
		meetings[i].step++;
	for (int i = 0; i < CLIENTS; i++)
		await_child(clients[i]);
}
