// SPDX-License-Identifier: BSD-2-Clause
/* Names, and the synchronous endpoints that are made of them. */
#include <netdb.h>

#include "cm.h"
#include "rdmacm/compat.h"

static struct rdma_cm_id *endpoint(struct rdma_addrinfo hints, struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr attr = { .cap = cap, .sq_sig_all = 1 };
	struct rdma_addrinfo *info;
	struct rdma_cm_id *id;

	hints.ai_flags = is_peer() ? RAI_PASSIVE : 0;
	assert_ok(rdma_getaddrinfo(is_peer() ? NULL : "127.0.0.1", "7471", &hints, &info));
	assert_ok(rdma_create_ep(&id, info, NULL, &attr));
	rdma_freeaddrinfo(info);
	if (is_peer())
		assert_ok(rdma_listen(id, 0));
	return own_id(id);
}

static struct rdma_cm_id *next_request(struct rdma_cm_id *listener)
{
	struct rdma_cm_id *id;

	assert_ok(rdma_get_request(listener, &id));
	return own_id(id);
}

static const struct ibv_qp_cap small = { 4, 4, 1, 1, 0 };

static const struct {
	const char *name;
	struct rdma_addrinfo hints;
} kinds[] = {
	{ "rc", { .ai_port_space = RDMA_PS_TCP } },
	{ "uc", { .ai_port_space = RDMA_PS_IB, .ai_qp_type = IBV_QPT_UC } },
};

TEST_EACH(synchronous_calls_wait_for_their_events, kinds, ALSO_ETHERNET)
{
	start_peer();

	struct rdma_cm_id *id = endpoint(row->hints, small);

	barrier();
	if (is_peer()) {
		struct rdma_cm_id *listener = id;

		id = next_request(listener);
		assert_int_equal(id->event->event, RDMA_CM_EVENT_CONNECT_REQUEST);
		destroy(listener);
	}
	assert_ok(is_peer() ? rdma_accept(id, NULL) : rdma_connect(id, NULL));
	assert_int_equal(id->event->event, RDMA_CM_EVENT_ESTABLISHED);
	exchange_messages(id);
	assert_ok(rdma_disconnect(id));
	assert_int_equal(id->event->event, RDMA_CM_EVENT_DISCONNECTED);
	assert_ok(rdma_disconnect(id));
}

TEST(a_refusal_is_an_errno)
{
	struct rdma_cm_id *id = endpoint(kinds[0].hints, small);

	assert_fails(rdma_connect(id, NULL), ECONNREFUSED);
	assert_int_equal(id->event->status, NO_LISTENER);
}

TEST(the_qp_types_must_match)
{
	start_peer();

	struct rdma_cm_id *id = endpoint(
		(struct rdma_addrinfo){ .ai_port_space = RDMA_PS_IB,
					.ai_qp_type = is_peer() ? IBV_QPT_RC : IBV_QPT_UC },
		small);

	barrier();
	if (!is_peer())
		assert_fails(rdma_connect(id, NULL), ECONNREFUSED);
}

TEST(xrc_reaches_the_srq_of_an_endpoint, ALSO_ETHERNET)
{
	start_peer();

	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_IB,
				       .ai_qp_type =
					       is_peer() ? IBV_QPT_XRC_RECV : IBV_QPT_XRC_SEND };
	struct rdma_cm_id *id = endpoint(
		hints, (struct ibv_qp_cap){ !is_peer(), is_peer(), !is_peer(), is_peer(), 0 });
	uint32_t srqn;

	barrier();
	if (is_peer()) {
		id = next_request(id);
		assert_ok(rdma_create_srq(id, NULL,
					  &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } }));
		assert_ok(ibv_get_srq_num(id->srq, &srqn));
	}

	struct ibv_mr *buffer = new_buffer(id);

	if (is_peer()) {
		assert_ok(rdma_post_recv(id, NULL, buffer->addr, 64, buffer));
		assert_ok(rdma_accept(id, &(struct rdma_conn_param){ .private_data = &srqn,
								     .private_data_len = 4 }));
		expect_wc(id->recv_cq, 0, IBV_WC_SUCCESS);
		assert_pattern(buffer->addr, 64, 1);
		return;
	}

	struct ibv_sge sge = { (uintptr_t)buffer->addr, 64, buffer->lkey };
	struct ibv_send_wr *bad, request = { .opcode = IBV_WR_SEND, .sg_list = &sge, .num_sge = 1 };

	assert_ok(rdma_connect(id, NULL));
	memcpy(&request.qp_type.xrc.remote_srqn, id->event->param.conn.private_data, sizeof(srqn));
	fill_pattern(buffer->addr, 64, 1);
	assert_ok(ibv_post_send(id->qp, &request, &bad));
	expect_wc(id->send_cq, 0, IBV_WC_SUCCESS);
}

TEST(getaddrinfo_follows_its_hints)
{
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_UDP,
				       .ai_src_addr = address("::1", 5),
				       .ai_src_len = sizeof(struct sockaddr_in6) };
	struct rdma_addrinfo *info;

	assert_ok(rdma_getaddrinfo("::1", "18", &hints, &info));
	assert_int_equal(info->ai_family, AF_INET6);
	assert_int_equal(info->ai_qp_type, IBV_QPT_UD);
	assert_address(info->ai_dst_addr, "::1", 18);
	assert_address(info->ai_src_addr, "::1", 5);
	rdma_freeaddrinfo(info);

	hints = (struct rdma_addrinfo){ .ai_flags = RAI_PASSIVE | RAI_NUMERICHOST | RAI_FAMILY,
					.ai_family = AF_IB };
	assert_ok(rdma_getaddrinfo("fe80::1", "18", &hints, &info));
	assert_null(info->ai_dst_addr);
	assert_int_equal(be64toh(((struct sockaddr_ib *)info->ai_src_addr)->sib_sid),
			 RDMA_IB_IP_PS_TCP + 18);
	rdma_freeaddrinfo(info);

	assert_int_equal(rdma_getaddrinfo("no number", NULL, &hints, &info), EAI_NONAME);
	assert_fails(rdma_getaddrinfo(NULL, NULL, NULL, &info), EINVAL);
}

TEST(names_resolve_by_event_too)
{
	struct rdma_cm_id *id = new_id(new_channel(), RDMA_PS_TCP);
	struct rdma_addrinfo hints = { .ai_flags = RAI_NUMERICHOST }, *info;

	assert_fails(rdma_query_addrinfo(id, &info), ENOENT);
	assert_ok(rdma_resolve_addrinfo(id, "no number", "1", &hints));
	await_cm_event(id->channel, CM_EVENT_ADDRINFO_ERROR, -ENOENT);
	assert_ok(rdma_resolve_addrinfo(id, "127.0.0.1", "1", &hints));
	await_cm_event(id->channel, CM_EVENT_ADDRINFO_RESOLVED, 0);
	assert_fails(rdma_resolve_addrinfo(id, "127.0.0.1", "2", &hints), EBUSY);
	assert_ok(rdma_query_addrinfo(id, &info));
	assert_address(info->ai_dst_addr, "127.0.0.1", 1);
	rdma_freeaddrinfo(info);
}

TEST(a_path_can_be_given)
{
	struct rdma_cm_id *id = new_id(NULL, RDMA_PS_TCP);
	struct ibv_path_data data = {
		.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
		.path = { .dlid = htobe16(1),
			  .mtu = 0x80 | IBV_MTU_512,
			  .qosclass_sl = htobe16(3) },
	};

	assert_ok(rdma_resolve_addr(id, NULL, address("127.0.0.1", SERVICE), 1000));
	assert_ok(rdma_migrate_id(id, new_channel()));
	data.path.sgid = data.path.dgid = id->route.addr.addr.ibaddr.sgid;
	assert_ok(rdma_set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &data, sizeof(data)));
	expect_cm(id->channel, ROUTE_RESOLVED, 0);
	assert_int_equal(id->route.path_rec->mtu, IBV_MTU_512);
	assert_int_equal(id->route.path_rec->sl, 3);
}
