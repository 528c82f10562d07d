// SPDX-License-Identifier: BSD-2-Clause
/* Several adapters and ports: each is its own, and all reach each other. */
#include "support/harness.h"

static const struct crossing {
	const char *name;
	int device[2];
	uint8_t port[2];
} crossings[] = {
	{ "two adapters", { 0, 1 }, { 1, 1 } },
	{ "two ports of one", { 1, 1 }, { 1, 2 } },
	{ "second ports", { 1, 0 }, { 2, 2 } },
};

#define crossing_pair(...) \
	connected_pair(.device = row->device[my_rank()], .port = row->port[my_rank()], __VA_ARGS__)

static uint64_t counter(int device, int port, const char *name)
{
	char path[128], line[32];
	FILE *file;

	snprintf(path, sizeof(path), "/sys/class/infiniband/mlx5_%d/ports/%d/counters/%s", device,
		 port, name);
	file = fopen(path, "re");
	assert_non_null(file);
	assert_non_null(fgets(line, sizeof(line), file));
	fclose(file);
	return strtoull(line, NULL, 10);
}

TEST(every_port_has_an_identity_of_its_own, ALSO_ETHERNET | ALSO_GENERIC)
{
	union ibv_gid gids[64];
	uint16_t lids[64];
	__be64 guids[32];

	use_adapters(32, 2);
	for (int i = 0; i < 32; i++) {
		struct ibv_context *context = open_adapter(i);
		char name[32];

		snprintf(name, sizeof(name), "uverbs%d", i);
		assert_string_equal(context->device->dev_name, name);
		assert_int_equal(device_limits(context).phys_port_cnt, 2);
		guids[i] = device_limits(context).node_guid;
		assert_int_equal(ibv_get_device_guid(context->device), guids[i]);
		for (int other = 0; other < i; other++)
			assert_int_not_equal(guids[other], guids[i]);
		for (int at = 2 * i; at < 2 * i + 2; at++) {
			struct ibv_port_attr port;

			assert_ok(ibv_query_port(context, at % 2 + 1, &port));
			assert_ok(ibv_query_gid(context, at % 2 + 1, 0, &gids[at]));
			lids[at] = port.lid;
			for (int other = 0; other < at; other++) {
				assert_memory_not_equal(&gids[other], &gids[at], sizeof(*gids));
				assert_true(!port.lid || lids[other] != port.lid);
			}
		}
		assert_int_equal(ibv_query_port(context, 3, &(struct ibv_port_attr){ 0 }), EINVAL);
	}
}

TEST_EACH(data_crosses_and_only_its_ports_count_it, crossings,
	  ALSO_ETHERNET | ALSO_WITHOUT_PROCESS_VM)
{
	use_adapters(2, 2);
	exchange_checked_data(crossing_pair());
	barrier();
	for (int device = 0; device < 2; device++) {
		for (int port = 1; port <= 2; port++) {
			const bool ours =
				device == row->device[my_rank()] && port == row->port[my_rank()];
			const bool theirs =
				device == row->device[!my_rank()] && port == row->port[!my_rank()];

			if (ours)
				assert_true(counter(device, port, "port_xmit_data") &&
					    counter(device, port, "port_rcv_data"));
			else if (!theirs)
				assert_int_equal(counter(device, port, "port_xmit_packets") +
							 counter(device, port, "port_rcv_packets"),
						 0);
		}
	}
}

TEST_EACH(a_datagram_can_be_answered, crossings, ALSO_ETHERNET)
{
	use_adapters(2, 2);

	struct endpoint *ep = crossing_pair(.type = IBV_QPT_UD);

	post_recv(ep, .id = 1, .length = 100);
	barrier();
	if (!is_peer())
		post_send(ep, IBV_WR_SEND, .offset = 200, .length = 8, .unsignaled = true);

	struct ibv_wc wc = expect_wc(ep->cq, 1, IBV_WC_SUCCESS);

	assert_int_equal(wc.slid, ep->remote.lid);
	if (is_peer()) {
		ep->ah = owned(
			ibv_create_ah_from_wc(ep->pd, &wc, (void *)ep->buf, ep->options.port));
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .offset = 200, .length = 8);
	}
}

TEST(a_qp_is_reached_only_at_its_own_port, ALSO_ETHERNET)
{
	use_adapters(2, 1);

	struct endpoint *a = open_endpoint(.timeout = 8, .retry_cnt = 1),
			*b = open_endpoint(.device = 1);

	a->remote = b->local;
	a->remote.lid = a->local.lid;
	a->remote.gid = a->local.gid;
	b->remote = a->local;
	bring_up(a, IBV_QPS_RTS);
	bring_up(b, IBV_QPS_RTS);
	capture_stderr();
	complete_send(a, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE, .length = 8);
	assert_contains(captured_stderr(), "mlx5_1/1");
}

TEST(an_object_of_one_adapter_is_refused_by_another)
{
	use_adapters(2, 1);

	struct endpoint *a = open_endpoint(), *b = open_endpoint(.device = 1);
	struct endpoint *datagrams = open_endpoint(.type = IBV_QPT_UD);
	struct ibv_qp_init_attr init = {
		.send_cq = b->cq, .recv_cq = b->cq, .cap = a->cap, .qp_type = IBV_QPT_RC
	};
	struct ibv_ah_attr path = { .dlid = a->local.lid, .port_num = 1 };

	assert_refused(ibv_create_qp(a->pd, &init), EINVAL);
	connect_locally(datagrams, datagrams);
	datagrams->ah = owned(ibv_create_ah(b->pd, &path));
	assert_int_equal(try_send(datagrams, IBV_WR_SEND, .length = 8), EINVAL);
	connect_locally(a, b);
	complete_send(a, IBV_WC_LOC_PROT_ERR, IBV_WR_RDMA_WRITE,
		      .sges = &(struct ibv_sge){ (uintptr_t)b->buf, 8, b->mr->lkey },
		      .sge_count = 1);
}

TEST(an_address_is_of_the_qps_own_port)
{
	use_adapters(1, 2);

	struct endpoint *ep = open_endpoint();
	struct ibv_qp_attr attr;

	ep->remote = ep->local;
	bring_up(ep, IBV_QPS_INIT);

	const int mask = step_attributes(ep, IBV_QPS_RTR, &attr);

	attr.ah_attr.port_num = 2;
	assert_int_equal(ibv_modify_qp(ep->qp, &attr, mask), EINVAL);
}

TEST(each_adapter_has_its_own_memory)
{
	use_adapters(2, 1);
	for (int i = 0; i < 2; i++) {
		struct ibv_context *context = open_adapter(i);
		struct ibv_device_attr_ex attr;

		assert_ok(ibv_query_device_ex(context, NULL, &attr));
		owned(ibv_alloc_dm(context,
				   &(struct ibv_alloc_dm_attr){ .length = attr.max_dm_size }));
	}
}

TEST(infiniband_never_reaches_ethernet)
{
	use_new_fabric();
	start_peer();
	setenv("VERBATIM_LINK_LAYER", is_peer() ? "ethernet" : "infiniband", 1);

	struct endpoint *ep = open_endpoint(.timeout = 8, .retry_cnt = 1);

	exchange_addresses(ep);
	ep->remote.lid = ep->local.lid;
	bring_up(ep, IBV_QPS_RTS);
	barrier();
	capture_stderr();
	if (!is_peer()) {
		complete_send(ep, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE, .length = 8);
		assert_contains(captured_stderr(), "InfiniBand port never reaches an Ethernet one");
	} else {
		captured_stderr();
	}
}

TEST(idle_adapters_cost_little_memory_and_no_thread, ALSO_ETHERNET)
{
	use_adapters(32, 2);
	open_adapter(0);

	const size_t threads = count_threads(), bytes = resident_bytes();

	for (int i = 1; i < 32; i++)
		open_adapter(i);
	assert_int_equal(count_threads(), threads);
	if (!SANITIZED)
		assert_in_range(resident_bytes(), 0, bytes + MIB);
}
