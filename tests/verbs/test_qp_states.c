// SPDX-License-Identifier: BSD-2-Clause
/* The QP state table, and the checks on each attribute. */
#include "support/harness.h"

static const struct {
	const char *name;
	enum ibv_qp_type type;
	int optional[3]; /* into INIT, RTR and RTS, leaving out alternate paths */
} types[] = {
	{ "RC",
	  IBV_QPT_RC,
	  { 0, IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX,
	    IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER } },
	{ "UC",
	  IBV_QPT_UC,
	  { 0, IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS } },
	{ "UD",
	  IBV_QPT_UD,
	  { 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY, IBV_QP_CUR_STATE | IBV_QP_QKEY } },
};

static const enum ibv_qp_state states[] = {
	IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_SQD, IBV_QPS_ERR,
};

static struct endpoint *facing_itself(struct endpoint *ep)
{
	ep->remote = ep->local;
	return ep;
}

static void force_state(struct endpoint *ep, enum ibv_qp_state state)
{
	set_state(ep->qp, IBV_QPS_RESET);
	bring_up(ep, state > IBV_QPS_RTS ? IBV_QPS_RTS : state);
	if (state > IBV_QPS_RTS)
		set_state(ep->qp, state);
}

static bool is_legal(enum ibv_qp_state from, enum ibv_qp_state to)
{
	static const unsigned int targets[] = {
		[IBV_QPS_RESET] = 1 << IBV_QPS_INIT,
		[IBV_QPS_INIT] = 1 << IBV_QPS_INIT | 1 << IBV_QPS_RTR | 1 << IBV_QPS_ERR,
		[IBV_QPS_RTR] = 1 << IBV_QPS_RTS | 1 << IBV_QPS_ERR,
		[IBV_QPS_RTS] = 1 << IBV_QPS_RTS | 1 << IBV_QPS_SQD | 1 << IBV_QPS_ERR,
		[IBV_QPS_SQD] = 1 << IBV_QPS_RTS | 1 << IBV_QPS_SQD | 1 << IBV_QPS_ERR,
		[IBV_QPS_ERR] = 1 << IBV_QPS_ERR,
	};

	if (to == IBV_QPS_SQD && on_mlx5())
		return false;
	return to == IBV_QPS_RESET || targets[from] & 1 << to;
}

static void check_transition(struct endpoint *ep, enum ibv_qp_state from, enum ibv_qp_state to)
{
	struct ibv_qp_attr attr = { .qp_state = to };
	int mask = IBV_QP_STATE, error;

	if (from == IBV_QPS_SQD && on_mlx5())
		return;
	force_state(ep, from);
	if (to > from && to <= IBV_QPS_RTS)
		mask = step_attributes(ep, to, &attr);
	error = ibv_modify_qp(ep->qp, &attr, mask);
	if (error != (is_legal(from, to) ? 0 : EINVAL))
		fail_msg("going from state %d to %d gave %d", from, to, error);
	assert_int_equal(ep->qp->state, error ? from : to);
	assert_int_equal(state_of(ep->qp), error ? from : to);
}

TEST_EACH(only_the_transitions_of_the_table_are_legal, types, ALSO_GENERIC)
{
	struct endpoint *ep = facing_itself(open_endpoint(.type = row->type));

	for (size_t from = 0; from < ARRAY_SIZE(states); from++)
		for (enum ibv_qp_state to = IBV_QPS_RESET; to <= IBV_QPS_ERR; to++)
			check_transition(ep, states[from], to);
	check_transition(ep, IBV_QPS_RTS, IBV_QPS_UNKNOWN);
}

TEST_EACH(each_step_takes_exactly_its_attributes, types, ALSO_ETHERNET)
{
	struct endpoint *ep = facing_itself(open_endpoint(.type = row->type));

	for (enum ibv_qp_state to = IBV_QPS_INIT; to <= IBV_QPS_RTS; to++)
		for (int bit = IBV_QP_CUR_STATE; bit <= IBV_QP_DEST_QPN; bit <<= 1) {
			struct ibv_qp_attr attr;
			int mask = step_attributes(ep, to, &attr) ^ bit;
			int expected = bit & row->optional[to - IBV_QPS_INIT] ? 0 : EINVAL;

			if (bit & (IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE))
				continue;
			force_state(ep, to - 1);
			attr.cur_qp_state = to - 1;
			if (ibv_modify_qp(ep->qp, &attr, mask) != expected)
				fail_msg("into state %d, mask bit %#x: expected %d", to, bit,
					 expected);
			assert_int_equal(state_of(ep->qp), expected ? to - 1 : to);
		}
}

#define FIELD(name) offsetof(struct ibv_qp_attr, name), sizeof(((struct ibv_qp_attr *)0)->name)

static const struct {
	const char *name;
	enum ibv_qp_state step;
	size_t offset, size;
	uint32_t value;
} bad_values[] = {
	{ "port 0", IBV_QPS_INIT, FIELD(port_num), 0 },
	{ "port 2", IBV_QPS_INIT, FIELD(port_num), 2 },
	{ "P_Key index", IBV_QPS_INIT, FIELD(pkey_index), 4000 },
	{ "MTU 0", IBV_QPS_RTR, FIELD(path_mtu), 0 },
	{ "MTU above 4096", IBV_QPS_RTR, FIELD(path_mtu), IBV_MTU_4096 + 1 },
	{ "port of the path", IBV_QPS_RTR, FIELD(ah_attr.port_num), 2 },
	{ "empty GID slot", IBV_QPS_RTR, FIELD(ah_attr.grh.sgid_index), 5 },
	{ "max_dest_rd_atomic", IBV_QPS_RTR, FIELD(max_dest_rd_atomic), 255 },
	{ "max_rd_atomic", IBV_QPS_RTS, FIELD(max_rd_atomic), 255 },
};

static void set_field(void *field, size_t size, uint32_t value)
{
	if (size == sizeof(uint8_t))
		*(uint8_t *)field = value;
	else if (size == sizeof(uint16_t))
		*(uint16_t *)field = value;
	else
		*(uint32_t *)field = value;
}

TEST_EACH(a_bad_value_is_refused_and_the_qp_stays_usable, bad_values)
{
	struct endpoint *ep = facing_itself(open_endpoint(.global = true));
	struct ibv_qp_attr attr;
	int mask = step_attributes(ep, row->step, &attr);

	bring_up(ep, row->step - 1);
	set_field((char *)&attr + row->offset, row->size, row->value);
	assert_int_equal(ibv_modify_qp(ep->qp, &attr, mask), EINVAL);
	assert_int_equal(state_of(ep->qp), row->step - 1);
	bring_up(ep, IBV_QPS_RTS);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8, .remote_offset = 8);
}

TEST(ethernet_wants_a_grh)
{
	setenv("VERBATIM_LINK_LAYER", "ethernet", 1);

	struct endpoint *ep = facing_itself(open_endpoint());
	struct ibv_qp_attr attr;
	int mask = step_attributes(ep, IBV_QPS_RTR, &attr);

	bring_up(ep, IBV_QPS_INIT);
	attr.ah_attr.is_global = 0;
	assert_int_equal(ibv_modify_qp(ep->qp, &attr, mask), EINVAL);
	assert_refused(ibv_create_ah(ep->pd, &attr.ah_attr), EINVAL);
}

static struct ibv_qp_attr query_all(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_ok(ibv_query_qp(qp, &attr, 2 * IBV_QP_DEST_QPN - 1, &init));
	return attr;
}

TEST(a_query_returns_what_was_set, ALSO_ETHERNET)
{
	struct endpoint *ep = connected_pair(.global = true, .mtu = IBV_MTU_512, .timeout = 17,
					     .retry_cnt = 5, .rnr_retry = 3, .min_rnr_timer = 9,
					     .rd_atomic = 4, .qp_access = IBV_ACCESS_REMOTE_READ);
	struct ibv_qp_attr attr = query_all(ep->qp);

	assert_int_equal(attr.qp_state, IBV_QPS_RTS);
	assert_int_equal(attr.cur_qp_state, IBV_QPS_RTS);
	assert_int_equal(attr.path_mtu, IBV_MTU_512);
	assert_int_equal(attr.timeout, 17);
	assert_int_equal(attr.retry_cnt, 5);
	assert_int_equal(attr.rnr_retry, 3);
	assert_int_equal(attr.min_rnr_timer, 9);
	assert_int_equal(attr.max_rd_atomic, 4);
	assert_int_equal(attr.max_dest_rd_atomic, 4);
	assert_int_equal(attr.qp_access_flags & ACCESS_REMOTE, IBV_ACCESS_REMOTE_READ);
	assert_int_equal(attr.port_num, PORT);
	assert_int_equal(attr.dest_qp_num, ep->remote.qpn);
	assert_int_equal(attr.sq_psn, ep->local.psn);
	assert_int_equal(attr.rq_psn, ep->remote.psn);
	assert_int_equal(attr.ah_attr.dlid, ep->remote.lid);
	assert_int_equal(attr.ah_attr.is_global, 1);
	assert_memory_equal(&attr.ah_attr.grh.dgid, &ep->remote.gid, sizeof(union ibv_gid));
}

TEST(a_refused_change_applies_none_of_its_attributes)
{
	struct endpoint *ep = facing_itself(open_endpoint(.min_rnr_timer = 3));
	struct ibv_qp_attr attr = { .min_rnr_timer = 20, .path_mtu = IBV_MTU_256 };

	bring_up(ep, IBV_QPS_RTS);
	assert_int_equal(ibv_modify_qp(ep->qp, &attr, IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MTU),
			 EINVAL);
	assert_int_equal(query_all(ep->qp).min_rnr_timer, 3);
	assert_ok(ibv_modify_qp(ep->qp, &attr, IBV_QP_MIN_RNR_TIMER));
	assert_int_equal(query_all(ep->qp).min_rnr_timer, 20);
	assert_int_equal(state_of(ep->qp), IBV_QPS_RTS);
}

TEST(only_24_bits_of_a_psn_count)
{
	start_peer();

	struct endpoint *ep = open_endpoint();

	exchange_addresses(ep);
	ep->local.psn |= 0xab000000;
	bring_up(ep, IBV_QPS_RTS);
	barrier();
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8, .remote_offset = 8);
}

TEST_EACH(posting_depends_on_the_state, types, ALSO_GENERIC)
{
	struct endpoint *ep = facing_itself(open_endpoint(.type = row->type));

	bring_up(ep, IBV_QPS_RTS);
	set_state(ep->qp, IBV_QPS_RESET);
	assert_int_equal(try_recv(ep, .id = 99, .length = 64), EINVAL);
	for (enum ibv_qp_state state = IBV_QPS_RESET; state < IBV_QPS_RTS; state++) {
		assert_int_equal(try_send(ep, IBV_WR_SEND, .id = 99), on_mlx5() ? ENOMEM : EINVAL);
		bring_up(ep, state + 1);
		post_recv(ep, .id = state, .length = 64);
	}
	expect_no_wc(ep->cq);
	post_send(ep, IBV_WR_SEND, .unsignaled = true);
	expect_wc(ep->cq, IBV_QPS_RESET, IBV_WC_SUCCESS);
}

TEST(a_qp_in_rtr_responds_and_reports_the_first_message, ALSO_WITHOUT_PROCESS_VM)
{
	start_peer();

	struct endpoint *ep = open_endpoint();

	exchange_addresses(ep);
	bring_up(ep, is_peer() ? IBV_QPS_RTR : IBV_QPS_RTS);
	barrier();
	if (!is_peer())
		for (int i = 0; i < 2; i++)
			complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
	barrier();
	if (is_peer())
		expect_event(ep->context, IBV_EVENT_COMM_EST, ep->qp);
	expect_no_event(ep->context);
}

TEST_EACH(a_reset_qp_can_be_connected_again, types)
{
	struct endpoint *ep = connected_pair(.type = row->type);

	for (uint64_t round = 0; round < 3; round++) {
		post_recv(ep, .id = round, .length = 100);
		post_recv(ep, .id = 99, .length = 100);
		barrier();
		post_send(ep, IBV_WR_SEND, .unsignaled = true);
		expect_wc(ep->cq, round, IBV_WC_SUCCESS);
		barrier();
		set_state(ep->qp, IBV_QPS_RESET);
		ep->local.psn = 1000 * round;
		connect_endpoint(ep);
	}
}

TEST(the_psns_advance_by_one_for_each_mtu)
{
	struct endpoint *ep = connected_pair(.mtu = IBV_MTU_256);

	post_recv(ep, .id = 1, .length = 1000);
	post_send(ep, IBV_WR_RDMA_WRITE, .offset = 1000, .length = 257, .remote_offset = 2000,
		  .unsignaled = true);
	post_send(ep, IBV_WR_SEND, .offset = 1000, .length = 1000, .unsignaled = true);
	expect_wc(ep->cq, 1, IBV_WC_SUCCESS);
	barrier();
	assert_int_equal(query_all(ep->qp).sq_psn, (ep->local.psn + 2 + 4) & 0xffffff);
	assert_int_equal(query_all(ep->qp).rq_psn, (ep->remote.psn + 2 + 4) & 0xffffff);
}
