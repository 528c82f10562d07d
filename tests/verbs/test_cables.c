// SPDX-License-Identifier: BSD-2-Clause
/* Pulling cables and unplugging adapters, with the verbatim command. */
#include "support/harness.h"

TEST(every_process_hears_of_a_cable_in_a_cards_order, ALSO_ETHERNET)
{
	use_adapters(2, 2);
	start_peer();

	struct ibv_context *other = open_adapter(0), *context = open_adapter(1);

	barrier();
	if (!is_peer())
		verbatim("link", "down", "mlx5_1/2");
	expect_port_event(context, PORT_ERR, 2);
	assert_int_equal(port_attributes(context, 2).state, IBV_PORT_DOWN);
	assert_int_equal(port_attributes(context, 1).state, IBV_PORT_ACTIVE);
	barrier();
	if (!is_peer())
		verbatim("link", "up", "mlx5_1/2");
	expect_port_back(context, 2);
	assert_int_equal(port_attributes(context, 2).state, IBV_PORT_ACTIVE);
	expect_no_event(context);
	expect_no_event(other);
}

TEST(a_later_process_finds_the_cable_down)
{
	use_adapters(1, 1);
	verbatim("link", "down", "mlx5_0/1");

	struct ibv_context *context = open_context();

	assert_int_equal(port_attributes(context, 1).state, IBV_PORT_DOWN);
	expect_no_event(context);
	verbatim("link", "up", "mlx5_0");
	expect_port_back(context, 1);
}

static const struct operation {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t length;
	const char *cable;
} operations[] = {
	{ "a short SEND", IBV_WR_SEND, 8, "mlx5_0/1" },
	{ "a short WRITE", IBV_WR_RDMA_WRITE, 8, "mlx5_1/1" },
	{ "a long WRITE", IBV_WR_RDMA_WRITE, 65536, "mlx5_0/1" },
	{ "a READ", IBV_WR_RDMA_READ, 65536, "mlx5_1/1" },
	{ "an atomic", IBV_WR_ATOMIC_FETCH_AND_ADD, 8, "mlx5_1/1" },
};

TEST_EACH(traffic_times_out_there_and_goes_on_elsewhere, operations, ALSO_ETHERNET)
{
	use_adapters(2, 2);

	struct endpoint *cut = connected_pair(.device = my_rank(), .timeout = 10, .retry_cnt = 2);
	struct endpoint *whole = connected_endpoint(.device = my_rank(), .port = 2);

	for (int i = 0; i < 2; i++)
		post_recv(cut, .length = 8);
	barrier();
	if (!is_peer()) {
		/* Once, so that any quicker path is ready. */
		complete_send(cut, IBV_WC_SUCCESS, row->opcode, .length = row->length);
		verbatim("link", "down", row->cable);
		fill_pattern(cut->buf, row->length, 1);
		capture_stderr();
		complete_send(cut, IBV_WC_RETRY_EXC_ERR, row->opcode, .length = row->length);
		assert_contains(captured_stderr(), row->cable);
	}
	barrier();
	if (is_peer())
		assert_zero(cut->buf, 65536);
	exchange_checked_data(whole);
}

TEST_EACH(a_patient_qp_outlasts_an_outage, operations)
{
	use_adapters(2, 1);

	struct endpoint *ep = connected_pair(.device = my_rank(), .timeout = 18);

	post_recv(ep, .length = 8);
	barrier();
	if (is_peer())
		return;
	verbatim("link", "down", row->cable);
	post_send(ep, row->opcode, .id = 7, .length = row->length);
	expect_no_wc(ep->cq);
	verbatim("link", "up", row->cable);
	expect_wc(ep->cq, 7, IBV_WC_SUCCESS);
}

TEST(a_datagram_is_lost_and_completes)
{
	use_adapters(2, 1);

	struct endpoint *a = open_endpoint(.type = IBV_QPT_UD),
			*b = open_endpoint(.type = IBV_QPT_UD, .device = 1);

	connect_locally(a, b);
	post_recv(b, .id = 1, .length = 100);
	verbatim("link", "down", "mlx5_1");
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 8);
	expect_no_wc(b->cq);
	verbatim("link", "up", "mlx5_1");
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 16);
	assert_int_equal(expect_wc(b->cq, 1, IBV_WC_SUCCESS).byte_len, GRH_SIZE + 16);
}

TEST(a_group_reaches_each_port_that_is_up, ALSO_ETHERNET)
{
	const union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };
	struct ibv_ah_attr path = {
		.grh.dgid = group, .dlid = 0xc001, .is_global = 1, .port_num = 1
	};
	struct endpoint *members[3];

	use_adapters(3, 1);
	for (int i = 0; i < 3; i++) {
		members[i] = open_endpoint(.type = IBV_QPT_UD, .device = i);
		connect_locally(members[i], members[i]);
		assert_ok(ibv_attach_mcast(members[i]->qp, &group, path.dlid));
		post_recv(members[i], .id = 1, .length = 100);
	}
	verbatim("link", "down", "mlx5_1");
	members[0]->ah = owned(ibv_create_ah(members[0]->pd, &path));
	members[0]->remote.qpn = 0xffffff;
	post_send(members[0], IBV_WR_SEND, .offset = 200, .length = 8, .unsignaled = true);
	expect_wc(members[2]->cq, 1, IBV_WC_SUCCESS);
	expect_no_wc(members[1]->cq);
	for (int i = 0; i < 3; i++)
		assert_ok(ibv_detach_mcast(members[i]->qp, &group, path.dlid));
}

static const struct side {
	const char *name;
	int rank;
} sides[] = { { "at the requester", 0 }, { "at the responder", 1 } };

TEST_EACH(a_cable_parts_a_host_from_the_others, sides)
{
	const pid_t test = getpid();

	start_peer();
	use_adapters(2, 1);
	setenv("VERBATIM_ADDRESS", loopback_address(test, my_rank()), 1);

	struct endpoint *brief = connected_endpoint(.timeout = 12, .retry_cnt = 2),
			*patient = connected_endpoint(.timeout = 18);

	exchange_checked_data(patient);
	barrier();
	if (my_rank() == row->rank)
		verbatim("link", "down", "mlx5_0");
	barrier();
	if (!is_peer()) {
		complete_send(brief, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE, .length = 8);
		post_send(patient, IBV_WR_RDMA_READ, .id = 7, .length = 8);
		expect_no_wc(patient->cq);
	}
	barrier();
	if (my_rank() == row->rank)
		verbatim("link", "up", "mlx5_0");
	if (!is_peer())
		expect_wc(patient->cq, 7, IBV_WC_SUCCESS);
}

TEST(an_adapter_goes_under_traffic_both_ways)
{
	use_adapters(2, 1);

	struct endpoint *ep = connected_pair(.device = my_rank(), .timeout = 14, .retry_cnt = 1);
	int failed = 0;

	for (int round = 0; !failed; round++) {
		for (int i = 0; i < 16; i++)
			post_send(ep, i % 2 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, .length = 8192,
				  .remote_offset = 32768);
		if (round == 20 && !is_peer())
			verbatim("unplug", "mlx5_1");
		for (int i = 0; i < 16; i++)
			failed += next_wc(ep->cq).status != IBV_WC_SUCCESS;
	}
	if (is_peer())
		expect_event(ep->context, IBV_EVENT_DEVICE_FATAL, NULL);
	else
		assert_int_equal(state_of(ep->qp), IBV_QPS_ERR);
}

/* A mask of the slots that are in use. */
static unsigned int gid_slots(struct ibv_context *context)
{
	struct ibv_gid_entry entries[8];
	unsigned int mask = 0;

	for (ssize_t left = ibv_query_gid_table(context, entries, ARRAY_SIZE(entries), 0);
	     left-- > 0;)
		mask |= 1U << entries[left].gid_index;
	return mask;
}

TEST(addresses_return_past_the_slots_that_another_process_holds)
{
	setenv("VERBATIM_LINK_LAYER", "ethernet", 1);
	use_adapters(1, 1);
	start_peer();

	struct endpoint *ep = open_endpoint(.gid_index = 3);

	if (is_peer())
		connect_locally(ep, ep);
	barrier();
	if (!is_peer())
		verbatim("link", "down", "--admin", "mlx5_0/1");
	expect_port_event(ep->context, PORT_ERR, 1);
	for (int i = 0; i < 2; i++)
		expect_port_event(ep->context, GID_CHANGE, 1);
	assert_int_equal(gid_slots(ep->context), 0x03);
	barrier();
	if (!is_peer())
		verbatim("link", "up", "mlx5_0/1");
	for (int i = 0; i < 2; i++)
		expect_port_event(ep->context, GID_CHANGE, 1);
	expect_port_back(ep->context, 1);
	assert_int_equal(gid_slots(ep->context), 0x17);
	if (is_peer()) {
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8,
			      .remote_offset = 8);
		destroy(ep->qp);
	}
	barrier();
	if (is_peer())
		return;
	verbatim("link", "down", "mlx5_0/1", "--admin");
	verbatim("link", "up", "mlx5_0/1");
	assert_int_equal(gid_slots(ep->context), 0x0f);
}

TEST(a_stopped_process_hears_what_it_has_missed)
{
	use_adapters(1, 1);
	start_peer();

	struct ibv_context *context = open_context();

	barrier();
	if (!is_peer()) {
		stop_peer();
		verbatim("link", "down", "mlx5_0/1");
		verbatim("link", "up", "mlx5_0/1");
		continue_peer();
	}
	expect_port_event(context, PORT_ERR, 1);
	expect_port_back(context, 1);
}

static int count_devices(void)
{
	int count;

	ibv_free_device_list(ibv_get_device_list(&count));
	return count;
}

TEST(an_unplugged_adapter_fails_its_work_and_lets_go_at_once, ALSO_ETHERNET)
{
	use_adapters(2, 1);

	struct endpoint *stays = open_endpoint(.timeout = 10, .retry_cnt = 1),
			*goes = open_endpoint(.device = 1);
	struct ibv_device *device = goes->context->device;

	connect_locally(stays, goes);
	post_recv(goes, .id = 1, .length = 8);
	verbatim("unplug", "mlx5_1");
	expect_event(goes->context, IBV_EVENT_DEVICE_FATAL, NULL);
	expect_wc(goes->cq, 1, IBV_WC_WR_FLUSH_ERR);
	assert_refused(ibv_alloc_pd(goes->context), EIO);
	assert_refused(ibv_reg_mr(goes->pd, goes->buf, 8, 0), EIO);
	assert_int_equal(ibv_query_port(goes->context, 1, &(struct ibv_port_attr){ 0 }), EIO);
	assert_refused(ibv_open_device(device), ENODEV);
	assert_int_equal(count_devices(), 1);
	assert_int_equal(access("/sys/class/infiniband/mlx5_1", F_OK), -1);
	expect_no_event(stays->context);
	capture_stderr();
	complete_send(stays, IBV_WC_RETRY_EXC_ERR, IBV_WR_RDMA_WRITE, .length = 8);
	assert_contains(captured_stderr(), "unplugged");
	set_state(goes->qp, IBV_QPS_RESET);
}

TEST(a_new_adapter_takes_the_place_and_the_old_one_stays_dead, ALSO_ETHERNET)
{
	use_adapters(2, 1);

	struct ibv_context *old = open_adapter(1);

	verbatim("unplug", "mlx5_1");
	verbatim("plug", "mlx5_1");

	struct endpoint *a = open_endpoint(), *b = open_endpoint(.device = 1);

	assert_string_equal(b->context->device->name, "mlx5_1");
	assert_int_not_equal(ibv_get_device_index(b->context->device),
			     ibv_get_device_index(old->device));
	assert_ok(access("/sys/class/infiniband/mlx5_1", F_OK));
	assert_refused(ibv_alloc_pd(old), EIO);
	connect_locally(a, b);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
	expect_no_event(b->context);
}
