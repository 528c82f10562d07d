// SPDX-License-Identifier: BSD-2-Clause
/* UD ids: finding a QP by SIDR, and multicast. */
#include "cm.h"

enum {
	GRH = 40,
	LENGTH = 200
};

static void send_to(struct rdma_cm_id *id, struct rdma_ud_param *target, int seed)
{
	struct ibv_ah *ah = owned(ibv_create_ah(id->pd, &target->ah_attr));
	struct ibv_mr *buffer = new_buffer(id);

	assert_int_equal(target->qkey, RDMA_UDP_QKEY);
	fill_pattern(buffer->addr, LENGTH, seed);
	assert_ok(rdma_post_ud_send(id, NULL, buffer->addr, LENGTH, buffer, 0, ah, target->qp_num));
	expect_wc(id->send_cq, 0, IBV_WC_SUCCESS);
}

static char *post_buffer(struct rdma_cm_id *id)
{
	struct ibv_mr *buffer = new_buffer(id);

	assert_ok(rdma_post_recv(id, NULL, buffer->addr, buffer->length, buffer));
	return (char *)buffer->addr + GRH;
}

TEST(sidr_finds_the_listeners_qp, ALSO_ETHERNET)
{
	struct rdma_cm_id *id = listener_and_client("127.0.0.1", RDMA_PS_UDP);
	uint8_t data[181];
	struct rdma_conn_param param = { .private_data = data,
					 .private_data_len = is_peer() ? 137 : 181 };
	int (*const answer)(struct rdma_cm_id *, struct rdma_conn_param *) =
		is_peer() ? rdma_accept : rdma_connect;
	struct seen seen;

	fill_pattern(data, sizeof(data), my_rank());
	if (is_peer()) {
		seen = expect_cm(id->channel, CONNECT_REQUEST, 0);
		id = seen.event.id;
	}
	add_qp(id);

	char *received = post_buffer(id);

	assert_fails(answer(id, &param), EINVAL);
	param.private_data_len--;
	assert_ok(answer(id, &param));
	if (is_peer()) {
		expect_wc(id->recv_cq, 0, IBV_WC_SUCCESS);
		assert_pattern(received, LENGTH, 7);
	} else {
		seen = expect_cm(id->channel, ESTABLISHED, 0);
		send_to(id, &seen.event.param.ud, 7);
	}
	assert_int_equal(seen.event.param.ud.private_data_len, is_peer() ? 180 : 136);
	assert_pattern(seen.data, seen.event.param.ud.private_data_len, !my_rank());
}

TEST(a_refused_sidr_is_unreachable)
{
	struct rdma_cm_id *listener = listen_on("127.0.0.1", SERVICE, RDMA_PS_UDP);
	struct rdma_cm_id *id = route_to("127.0.0.1", SERVICE + 1, RDMA_PS_UDP);

	assert_ok(rdma_connect(id, NULL));
	expect_cm(id->channel, UNREACHABLE, 1);

	id = route_to("127.0.0.1", SERVICE, RDMA_PS_UDP);
	assert_ok(rdma_connect(id, NULL));
	assert_ok(rdma_reject(expect_cm(listener->channel, CONNECT_REQUEST, 0).event.id, "no", 3));
	assert_string_equal((char *)expect_cm(id->channel, UNREACHABLE, 2).data, "no");
}

static struct rdma_cm_id *member_of(const char *group, uint32_t flags, struct rdma_ud_param *param)
{
	struct rdma_cm_id *id = new_id(new_channel(), RDMA_PS_UDP);
	struct rdma_cm_join_mc_attr_ex attr = {
		.comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
		.join_flags = flags,
		.addr = address(group, 0),
	};

	assert_ok(rdma_resolve_addr(id, NULL, attr.addr, 1000));
	expect_cm(id->channel, ADDR_RESOLVED, 0);
	add_qp(id);
	assert_ok(rdma_join_multicast_ex(id, &attr, id));
	*param = expect_cm(id->channel, MULTICAST_JOIN, 0).event.param.ud;
	assert_ptr_equal(param->private_data, id);
	return id;
}

static const struct {
	const char *name, *group, *other;
} groups[] = {
	{ "ipv4", "239.1.2.3", "239.1.2.4" },
	{ "ipv6", "ff0e::1:2", "ff0e::1:3" },
};

TEST_EACH(only_full_members_receive, groups, ALSO_ETHERNET)
{
	struct rdma_ud_param group, unused;

	start_peer();

	struct rdma_cm_id *id = member_of(row->group,
					  is_peer() ? RDMA_MC_JOIN_FLAG_FULLMEMBER
						    : RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER,
					  &group);
	struct rdma_cm_id *outsider = member_of(row->other, RDMA_MC_JOIN_FLAG_FULLMEMBER, &unused);
	char *received = post_buffer(id);

	post_buffer(id);
	post_buffer(outsider);
	barrier();
	if (is_peer()) {
		expect_wc(id->recv_cq, 0, IBV_WC_SUCCESS);
		assert_pattern(received, LENGTH, 1);
		assert_ok(rdma_leave_multicast(id, address(row->group, 0)));
		assert_fails(rdma_leave_multicast(id, address(row->group, 0)), EADDRNOTAVAIL);
		barrier();
	} else {
		send_to(id, &group, 1);
		barrier();
		send_to(id, &group, 2);
	}
	barrier();
	expect_no_wc(id->recv_cq);
	expect_no_wc(outsider->recv_cq);
}

TEST(leaving_withdraws_the_event_of_the_join)
{
	struct rdma_cm_id *id = new_id(new_channel(), RDMA_PS_UDP);

	assert_ok(rdma_bind_addr(id, address(PORT_ADDRESS, 0)));
	assert_ok(rdma_join_multicast(id, address("239.1.2.3", 0), NULL));
	assert_ok(rdma_leave_multicast(id, address("239.1.2.3", 0)));
	assert_false(is_readable(id->channel->fd, 0));
}

TEST(each_join_of_a_group_is_left_by_itself)
{
	struct rdma_cm_id *id = new_id(new_channel(), RDMA_PS_UDP);

	assert_ok(rdma_bind_addr(id, address(PORT_ADDRESS, 0)));
	for (int i = 0; i < 2; i++)
		assert_ok(rdma_join_multicast(id, address("239.1.2.3", 0), NULL));
	assert_ok(rdma_join_multicast(id, address("239.1.2.4", 0), id));
	for (int i = 0; i < 2; i++)
		assert_ok(rdma_leave_multicast(id, address("239.1.2.3", 0)));
	assert_fails(rdma_leave_multicast(id, address("239.1.2.3", 0)), EADDRNOTAVAIL);
	assert_ptr_equal(expect_cm(id->channel, MULTICAST_JOIN, 0).event.param.ud.private_data, id);
	expect_no_cm(id->channel);
}
