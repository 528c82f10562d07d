// SPDX-License-Identifier: BSD-2-Clause
/* A program may end as soon as it sees a completion, so the ACK must have left by then. */
#include "roce/stranger.h"

#include <infiniband/mlx5dv.h>
#include <linux/sock_diag.h>

enum {
	RECEIVE = 1,
	ROUNDS = 200
};

static const struct {
	const char *name;
	bool takes_ring;
} pollers[] = { { "by verbs", false }, { "in the card's ring", true } };

/* Sends are unsignaled, so the @nth entry of the ring is that of the @nth receive. */
static void spin_for_receive(struct endpoint *ep, const struct mlx5dv_cq *ring, uint32_t nth)
{
	const struct mlx5_cqe64 *entries = ring->buf;
	struct ibv_wc wc;

	while (entries ? __atomic_load_n(&entries[nth].op_own, __ATOMIC_ACQUIRE) >> 4 !=
				 MLX5_CQE_RESP_SEND
		       : ibv_poll_cq(ep->cq, 1, &wc) != 1)
		;
}

TEST_EACH(the_last_of_a_long_exchange_succeeds_though_its_receiver_exits_at_once, pollers)
{
	setenv("TEST_APART", "1", 1);

	struct endpoint *ep = connected_pair(.depth = 2 * ROUNDS, .timeout = 18, .retry_cnt = 0);
	struct mlx5dv_cq ring = { 0 };

	if (is_peer() && row->takes_ring)
		assert_ok(mlx5dv_init_obj(&(struct mlx5dv_obj){ .cq = { ep->cq, &ring } },
					  MLX5DV_OBJ_CQ));
	for (int round = 0; round <= ROUNDS; round++)
		post_recv(ep, .id = RECEIVE);
	barrier();
	for (int round = 0; round < ROUNDS; round++) {
		if (is_peer())
			spin_for_receive(ep, &ring, round);
		post_send(ep, IBV_WR_SEND, .unsignaled = true);
		if (!is_peer())
			spin_for_receive(ep, &ring, round);
	}
	if (is_peer()) {
		spin_for_receive(ep, &ring, ROUNDS);
		_exit(EXIT_SUCCESS);
	}
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND);
	await_peer_exit();
}

TEST(a_receive_completes_only_when_the_responses_ahead_of_its_ack_have_left)
{
	enum {
		MTU = 4096,
		RESPONSES = 1024
	};
	struct stranger *stranger =
		meet_stranger(ENDPOINT_OPTIONS(.mtu = IBV_MTU_4096, .size = RESPONSES * MTU));
	uint32_t memory[SK_MEMINFO_VARS], packets;

	post_recv(stranger->ep, .id = RECEIVE);
	say_together(stranger, request(stranger, VB_OP_READ, RESPONSES * MTU, 0),
		     request(stranger, VB_OP_SEND, 0, RESPONSES));
	spin_for_receive(stranger->ep, &(struct mlx5dv_cq){ 0 }, 0);
	/* The first few have filled the socket, and it has counted the rest. */
	assert_ok(getsockopt(stranger->socket, SOL_SOCKET, SO_MEMINFO, memory,
			     &(socklen_t){ sizeof(memory) }));
	for (packets = memory[SK_MEMINFO_DROPS]; is_readable(stranger->socket, 0); packets++)
		listen_for_packet(stranger);
	assert_int_equal(packets, RESPONSES + 1);
}

TEST(a_receive_does_not_leave_its_ack_to_a_later_response)
{
	struct stranger *stranger = meet_stranger(ENDPOINT_OPTIONS());

	post_recv(stranger->ep, .id = RECEIVE, .length = 16);
	say_together(stranger, request(stranger, VB_OP_SEND, 16, 0),
		     request(stranger, VB_OP_READ, 8, 1));
	expect_wc(stranger->ep->cq, RECEIVE, IBV_WC_SUCCESS);
	expect_acknowledgement(stranger, VB_SYNDROME_ACK, 0);
	assert_int_equal(listen_for_packet(stranger)->op, VB_OP_READ_RESPONSE);
}
