// SPDX-License-Identifier: BSD-2-Clause
/* Once a key or a QP is gone, nothing more lands, whatever the requester was doing. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "fabric/counters.h"
#include "support/harness.h"

enum revocation {
	DEREGISTER,
	RESET_QP,
	FAIL_QP,
	QP_FAILS_BY_ITSELF,
	DESTROY_QP
};

static const struct trial {
	const char *name;
	enum revocation revocation;
	uint32_t length;
	bool stop_requester;
} trials[] = {
	{ "dereg, small writes", DEREGISTER, 64, false },
	{ "dereg, small writes, requester stopped", DEREGISTER, 64, true },
	{ "dereg, long writes", DEREGISTER, 2 * MIB, false },
	{ "dereg, long writes, requester stopped", DEREGISTER, 2 * MIB, true },
	{ "reset", RESET_QP, 64, false },
	{ "reset, requester stopped", RESET_QP, 64, true },
	{ "error state, requester stopped", FAIL_QP, 64, true },
	{ "a failed request, requester stopped", QP_FAILS_BY_ITSELF, 64, true },
	{ "destroy, requester stopped", DESTROY_QP, 64, true },
	{ "destroy, long writes", DESTROY_QP, 2 * MIB, false },
};

static void write_until_refused(struct endpoint *ep, const struct trial *trial)
{
	struct ibv_wc wc;

	/* With one byte in its last word, a small one takes the direct path on any x86. */
	fill_pattern(ep->buf, trial->length, 1);
	do {
		post_send(ep, IBV_WR_RDMA_WRITE, .length = trial->length - 7);
		wc = next_wc(ep->cq);
	} while (wc.status == IBV_WC_SUCCESS);
	assert_int_equal(wc.status, trial->revocation == DEREGISTER ? IBV_WC_REM_ACCESS_ERR
								    : IBV_WC_RETRY_EXC_ERR);
}

static void revoke_access(struct endpoint *ep, const struct trial *trial)
{
	await_true(peek_byte(ep->buf + trial->length - 8));
	if (trial->stop_requester)
		stop_peer();
	if (trial->revocation == DEREGISTER)
		destroy(ep->mr);
	else if (trial->revocation == DESTROY_QP)
		destroy(ep->qp);
	else if (trial->revocation == QP_FAILS_BY_ITSELF)
		complete_send(ep, IBV_WC_LOC_PROT_ERR, IBV_WR_SEND, .length = 8, .lkey = BAD_KEY);
	else
		set_state(ep->qp, trial->revocation == RESET_QP ? IBV_QPS_RESET : IBV_QPS_ERR);
	memset(ep->buf, 0, trial->length);
	if (trial->stop_requester)
		continue_peer();
}

TEST_EACH(nothing_lands_afterwards, trials)
{
	start_peer();

	struct ibv_pd *pd = owned(ibv_alloc_pd(open_context()));

	for (int round = 0; round < (row->length < MIB ? 30 : 4); round++) {
		struct endpoint *ep = connected_endpoint(.pd = pd, .size = row->length,
							 .timeout = 1, .retry_cnt = 0);

		(is_peer() ? write_until_refused : revoke_access)(ep, row);
		barrier();
		if (!is_peer())
			assert_zero(ep->buf, row->length);
	}
}

TEST(nothing_is_read_afterwards)
{
	start_peer();

	struct ibv_pd *pd = owned(ibv_alloc_pd(open_context()));

	for (int round = 0; round < 30; round++) {
		const uint32_t length = round % 10 ? 64 : 2 * MIB;
		struct endpoint *ep = connected_endpoint(.pd = pd, .size = length);

		barrier();
		if (is_peer()) {
			do
				post_send(ep, IBV_WR_RDMA_READ, .length = length);
			while (next_wc(ep->cq).status == IBV_WC_SUCCESS);
			assert_zero(ep->buf, length);
			continue;
		}
		usleep(200);
		stop_peer();
		destroy(ep->mr);
		memset(ep->buf, 0xff, length);
		continue_peer();
	}
}

TEST(a_receive_whose_region_is_gone_fails)
{
	struct endpoint *ep = connected_pair();

	if (is_peer()) {
		fill_pattern(ep->buf, 8, 1);
		barrier();
		complete_send(ep, IBV_WC_REM_OP_ERR, IBV_WR_SEND, .length = 8);
		return;
	}
	post_recv(ep, .length = 8);
	destroy(ep->mr);
	barrier();
	expect_wc(ep->cq, 0, IBV_WC_LOC_PROT_ERR);
	assert_zero(ep->buf, 8);
}

TEST(a_read_whose_region_is_gone_does_not_land)
{
	struct endpoint *ep = connected_pair(.size = MIB);

	if (is_peer())
		fill_pattern(ep->buf, MIB, 1);
	barrier();
	if (is_peer())
		return;
	stop_peer();
	post_send(ep, IBV_WR_RDMA_READ, .length = MIB);
	destroy(ep->mr);
	continue_peer();
	expect_wc(ep->cq, 0, IBV_WC_LOC_PROT_ERR);
	assert_zero(ep->buf, MIB);
}

TEST(a_write_whose_source_is_gone_fails)
{
	struct endpoint *ep = connected_pair(.size = 16 * MIB);

	if (is_peer())
		return;
	stop_peer();
	post_send(ep, IBV_WR_RDMA_WRITE, .length = 16 * MIB);
	destroy(ep->mr);
	continue_peer();
	expect_wc(ep->cq, 0, IBV_WC_LOC_PROT_ERR);
}

TEST(deregistering_other_regions_disturbs_no_traffic)
{
	struct endpoint *ep = connected_pair();
	const uint64_t last = 5000;

	if (is_peer()) {
		for (uint64_t count = 1; count <= last; count++) {
			memcpy(ep->buf, &count, sizeof(count));
			complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
		}
		return;
	}
	while (peek_word(ep->buf) != last)
		destroy(owned(ibv_reg_mr(ep->pd, ep->buf, 8, ACCESS_ALL)));
}

static uint64_t direct_operations(void)
{
	uint64_t values[VB_COUNTER_COUNT];

	assert_ok(vb_counters_read(VB_NO_PORT, values, NULL));
	return values[VB_COUNT_DIRECT];
}

static void write_until_told(struct endpoint *ep)
{
	while (!peek_byte(ep->buf + 8)) {
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 1);
		for (volatile int spins = 0; spins < 2000; spins++)
			;
	}
}

static void tell_writer(struct endpoint *ep)
{
	ep->buf[8] = 1;
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .offset = 8, .length = 1,
		      .remote_offset = 8);
}

/* Most stops find the requester in a visit, which the deregistration must then bar. */
TEST(the_direct_path_outlives_a_barred_visit)
{
	struct endpoint *ep = connected_pair();
	uint64_t before;

	if (is_peer()) {
		write_until_told(ep);
		return;
	}
	for (int round = 0; round < 6; round++) {
		sleep_ms(2);
		stop_peer();
		destroy(owned(ibv_reg_mr(ep->pd, ep->buf, 8, ACCESS_ALL)));
		before = direct_operations();
		continue_peer();
		/* Where the kernel allows that path at all. Counts come in batches. */
		for (int batch = 0; before && batch < 2; batch++) {
			await_true(direct_operations() > before);
			before = direct_operations();
		}
	}
	tell_writer(ep);
}

/* It cannot then ask /proc whether the visitor is stopped. */
TEST(a_process_with_no_descriptor_left_outwaits_a_stopped_visitor)
{
	struct endpoint *ep = connected_pair();
	struct rlimit limit;

	if (is_peer()) {
		write_until_told(ep);
		return;
	}
	assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
	for (int64_t round = 0, since = now_ms(); round < 10 && now_ms() - since < 1000; round++) {
		struct ibv_mr *mr = owned(ibv_reg_mr(ep->pd, ep->buf, 8, ACCESS_ALL));

		sleep_ms(2);
		stop_peer();
		assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, limit.rlim_max }));
		destroy(mr);
		assert_ok(setrlimit(RLIMIT_NOFILE, &limit));
		continue_peer();
	}
	tell_writer(ep);
}

static void *unmap_regions(void *argument)
{
	struct endpoint *ep = argument;

	while (!peek_word(ep->buf + 8)) {
		void *page = mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		struct ibv_mr *mr = ibv_reg_mr(ep->pd, page, 1, ACCESS_ALL);

		assert_non_null(mr);
		assert_ok(munmap(page, 1));
		assert_ok(ibv_dereg_mr(mr));
	}
	return NULL;
}

/* Unmapping revokes with none of the locks under which a peer gets its ring. */
TEST(peers_can_be_met_during_revocations)
{
	struct endpoint *own;
	pthread_t thread;

	start_peers(MAX_RANKS - 1);
	if (is_peer()) {
		complete_send(connected_endpoint(), IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
		return;
	}
	own = open_endpoint();
	assert_ok(pthread_create(&thread, NULL, unmap_regions, own));
	for (int rank = 1; rank < MAX_RANKS; rank++) {
		talk_to(rank);
		connected_endpoint(.pd = own->pd);
	}
	poke_word(own->buf + 8, 1);
	assert_ok(pthread_join(thread, NULL));
}
