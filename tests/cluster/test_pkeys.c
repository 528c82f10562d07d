// SPDX-License-Identifier: BSD-2-Clause
/* P_Key tables. The rules are those of the InfiniBand specification's section 10.9. */
#include "cluster.h"

static uint16_t pkey_at(struct ibv_context *context, int index)
{
	__be16 key;

	assert_ok(ibv_query_pkey(context, PORT, index, &key));
	return be16toh(key);
}

TEST(a_table_changes_under_a_program_with_an_event)
{
	start_two_nodes(1);

	struct ibv_context *context = open_context();

	verbatim_by_first("link", "set", "node2/mlx5_0/1", "pkeys=0x7fff,0,0x8005");
	if (!is_peer()) {
		assert_int_equal(pkey_at(context, 0), 0xffff);
		expect_no_event(context);
	} else {
		expect_port_event(context, PKEY_CHANGE, PORT);
		assert_int_equal(pkey_at(context, 0), 0x7fff);
		assert_int_equal(pkey_at(context, 1), 0);
		assert_int_equal(pkey_at(context, 2), 0x8005);
		assert_int_equal(ibv_get_pkey_index(context, PORT, htobe16(0x8005)), 2);
	}
	verbatim_by_first("link", "set", "node2/mlx5_0/1", "pkeys=0");
	assert_int_equal(pkey_at(context, 0), 0xffff);
	assert_int_equal(pkey_at(context, 2), 0);
}

static void give_keys(void)
{
	start_two_nodes(1);
	verbatim_by_first("link", "set", "node1", "pkeys=0xffff,0x8001,0x0002,0x0003");
	verbatim_by_first("link", "set", "node2", "pkeys=0xffff,0x8002,0x8001,0x0003");
}

static const struct pairing {
	const char *name;
	uint16_t indices[2];
	bool match;
} pairings[] = {
	{ "the default", { 0, 0 }, true },
	{ "one key at two indices", { 1, 2 }, true },
	{ "a limited member and a full one", { 2, 1 }, true },
	{ "two keys at one index", { 1, 1 }, false },
	{ "a key that the port has and the QP has not", { 1, 0 }, false },
	{ "two limited members", { 3, 3 }, false },
	{ "empty entries", { 4, 4 }, false },
};

TEST_EACH(a_connection_needs_keys_that_match, pairings)
{
	give_keys();

	struct endpoint *ep = connected_endpoint(.pkey_index = row->indices[my_rank()],
						 .timeout = row->match ? 14 : 10);

	if (row->match) {
		exchange_checked_data(ep);
		assert_int_equal(port_attributes(ep->context, PORT).bad_pkey_cntr, 0);
		return;
	}
	expect_unreachable(ep, "P_Key");
	if (is_peer())
		await_true(port_attributes(ep->context, PORT).bad_pkey_cntr);
}

TEST_EACH(a_datagram_needs_keys_that_match, pairings)
{
	give_keys();

	struct endpoint *ep =
		connected_endpoint(.type = IBV_QPT_UD, .pkey_index = row->indices[my_rank()]);

	expect_datagram(ep, 0, row->match);
	if (is_peer())
		await_true(port_attributes(ep->context, PORT).bad_pkey_cntr == !row->match);
}

TEST(a_key_that_is_taken_away_ends_a_connection)
{
	start_two_nodes(1);

	struct endpoint *ep = connected_endpoint(.timeout = 12);

	exchange_checked_data(ep);
	verbatim_by_first("link", "set", "node2", "pkeys=0x8001");
	expect_unreachable(ep, "P_Key");
}

TEST(an_index_past_the_table_is_refused, ALSO_ETHERNET)
{
	struct endpoint *ep = open_endpoint();
	struct ibv_qp_attr attr;
	const int mask = step_attributes(ep, IBV_QPS_INIT, &attr);

	attr.pkey_index = port_attributes(ep->context, PORT).pkey_tbl_len;
	assert_int_equal(ibv_modify_qp(ep->qp, &attr, mask), EINVAL);
	attr.pkey_index--;
	assert_ok(ibv_modify_qp(ep->qp, &attr, mask));
}
