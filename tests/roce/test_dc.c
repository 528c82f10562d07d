// SPDX-License-Identifier: BSD-2-Clause
/* A DCT, and initiators on other hosts that are played packet by packet. */
#include "mlx5/dc.h"
#include "roce/stranger.h"

static struct stranger *meet_initiator(void)
{
	struct stranger *stranger = meet_stranger(ENDPOINT_OPTIONS());

	stranger->ep = open_dct(KIB);
	return stranger;
}

static void say_on(struct stranger *stranger, uint64_t connection, enum vb_op op)
{
	const struct vb_atomic_operands one = { .compare_add = 1 };
	struct vb_header header = request(stranger, op, 0, 0);

	header.service = VB_SERVICE_DC;
	header.src_qpn = STRANGER_QPN;
	header.connection = connection;
	if (op == VB_OP_CONNECT)
		header.va = DC_KEY;
	compose(stranger, header, &one);
	send_composed(stranger);
}

static void connect_and_add(struct stranger *stranger, uint64_t connection)
{
	say_on(stranger, connection, VB_OP_CONNECT);
	say_on(stranger, connection, VB_OP_FETCH_ADD);
}

static void expect_original(struct stranger *stranger, uint64_t value)
{
	const struct vb_header *answer = listen_for_packet(stranger);

	assert_int_equal(answer->op, VB_OP_ATOMIC_ACK);
	assert_int_equal(answer->va, value);
}

TEST(late_duplicates_of_an_ended_connection_do_nothing)
{
	struct stranger *stranger = meet_initiator();

	for (int copy = 0; copy < 2; copy++) {
		connect_and_add(stranger, 7);
		expect_original(stranger, 0);
	}
	connect_and_add(stranger, 8);
	expect_original(stranger, 1);
	say_on(stranger, 8, VB_OP_DISCONNECT);
	for (uint64_t connection = 7; connection <= 8; connection++) {
		connect_and_add(stranger, connection);
		expect_acknowledgement(stranger, VB_NAK_NOT_CONNECTED, 0);
	}
	assert_int_equal(peek_word(stranger->ep->buf), 2);
}

TEST(a_target_outlives_more_hosts_than_it_can_know_at_once)
{
	const in_addr_t first = 127U << 24 | (64 + getpid() % 60) << 16 | 1;
	struct stranger *stranger = meet_initiator();

	for (uint32_t host = 0; host < 1200; host++) {
		move_stranger(stranger, first + host);
		await_true(
			(connect_and_add(stranger, host + 1), is_readable(stranger->socket, 100)));
		expect_original(stranger, host);
		say_on(stranger, host + 1, VB_OP_DISCONNECT);
	}
}
