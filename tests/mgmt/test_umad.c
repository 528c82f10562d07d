// SPDX-License-Identifier: BSD-2-Clause
/* libibumad. What is expected is what its umad.c and Linux's user_mad.c, mad.c and mad_rmpp.c do.
 */
#include <fcntl.h>
#include <infiniband/umad_str.h>
#include <stdlib.h>
#include <unistd.h>

#include "mad.h"

#define GET (1 << UMAD_METHOD_GET)
#define VENDOR_DATA offsetof(struct umad_vendor_packet, data)

#define assert_fails(call, result, error)                   \
	do {                                                \
		const int result_ = (call), errno_ = errno; \
		assert_int_equal(result_, result);          \
		assert_int_equal(errno_, error);            \
	} while (0)

TEST(adapters_are_described_as_verbs_describe_them)
{
	use_adapters(11, 2);

	struct ibv_context *context = open_adapter(2);
	const struct ibv_port_attr attr = port_attributes(context, 2);
	struct umad_device_node *list = umad_get_ca_device_list();
	char names[UMAD_MAX_DEVICES][UMAD_CA_NAME_LEN], path[64];
	__be64 guids[3];
	umad_ca_t ca;

	assert_int_equal(umad_get_cas_names(names, UMAD_MAX_DEVICES), 11);
	assert_string_equal(names[2], "mlx5_10");
	assert_int_equal(umad_sort_ca_device_list(&list, 12), EINVAL);
	assert_ok(umad_sort_ca_device_list(&list, 0));
	assert_string_equal(list->next->next->ca_name, "mlx5_10");
	umad_free_ca_device_list(list);

	assert_ok(umad_get_ca("mlx5_2", &ca));
	assert_int_equal(ca.node_guid, ibv_get_device_guid(context->device));
	assert_true(ca.numports == 2 && !ca.ports[0] && ca.ports[2]->base_lid == attr.lid);
	assert_true(ca.ports[2]->rate == 200 && ca.ports[2]->pkeys_size == 128);
	assert_int_equal(ca.ports[2]->capmask, htobe32(attr.port_cap_flags));
	assert_int_equal(umad_get_ca_portguids("mlx5_2", guids, 2), -ENOMEM);
	assert_int_equal(umad_get_ca_portguids("mlx5_2", guids, 3), 3);
	assert_true(!guids[0] && guids[2] == ca.ports[2]->port_guid);
	assert_ok(umad_release_ca(&ca));
	assert_ok(umad_get_issm_path("mlx5_2", 2, path, sizeof(path)));
	assert_string_equal(path, "/dev/infiniband/issm5");
	assert_ok(access(path, R_OK));
	assert_int_equal(umad_open_port("mlx5_11", 0), -ENODEV);
	assert_int_equal(umad_open_port("mlx5_1", 3), -EINVAL);
}

TEST(the_default_port_is_the_first_that_is_active)
{
	umad_port_t port;

	use_adapters(2, 2);
	verbatim("link", "down", "mlx5_0", "mlx5_1/1");
	assert_ok(umad_get_port(NULL, 0, &port));
	assert_string_equal(port.ca_name, "mlx5_1");
	assert_int_equal(port.portnum, 2);
	umad_release_port(&port);
	assert_ok(umad_get_port("mlx5_0", 0, &port));
	assert_true(port.portnum == 1 && port.state == 1 && port.phys_state == 2);
	umad_release_port(&port);
}

TEST(the_header_grows_with_the_first_port)
{
	assert_int_equal(umad_size(), 56);
	open_agent(UMAD_CLASS_PERF_MGMT, 0, 0);
	assert_int_equal(umad_size(), 64);
	assert_string_equal(umad_attribute_str(UMAD_CLASS_SUBN_ADM, htobe16(0x35)), "PathRecord");
	assert_string_equal(umad_method_str(UMAD_CLASS_SUBN_ADM, 0x92), "GetTableResp");
	assert_string_equal(umad_common_mad_status_str(htobe16(0x1c)),
			    "Invalid attribute/modifier field");
}

static const struct {
	const char *name;
	struct umad_reg_attr attr;
} bad_registrations[] = {
	{ "no such class", { 0x50, 1 } },
	{ "no OUI", { VENDOR_CLASS, 1 } },
	{ "RMPP for a class without", { UMAD_CLASS_PERF_MGMT, 1, .rmpp_version = 1 } },
	{ "another RMPP", { UMAD_CLASS_SUBN_ADM, 2, .rmpp_version = 2 } },
	{ "unknown flags", { UMAD_CLASS_SUBN_ADM, 2, .flags = 2 } },
	{ "a method that another agent takes",
	  { VENDOR_CLASS, 1, .method_mask = { GET }, .oui = TEST_OUI } },
	{ "what the built-in manager takes",
	  { UMAD_CLASS_SUBN_DIRECTED_ROUTE, 1, .method_mask = { GET } } },
};

TEST_EACH(a_registration_is_refused, bad_registrations)
{
	const struct agent agent = open_agent(VENDOR_CLASS, 0, GET);
	struct umad_reg_attr attr = row->attr;
	uint32_t id;

	assert_int_equal(umad_register2(agent.fd, &attr, &id), EINVAL);
}

TEST(a_method_has_one_agent_until_its_process_ends)
{
	long methods[2] = { GET };
	uint8_t oui[] = { 0x12, 0x34, 0x56 };
	int fd;

	start_two_nodes(1);
	if (is_peer()) {
		use_host(1);
		open_agent(VENDOR_CLASS, 0, GET);
		barrier();
		pause();
	}
	barrier();
	fd = open_agent(UMAD_CLASS_PERF_MGMT, 0, 0).fd;
	assert_fails(umad_register_oui(fd, VENDOR_CLASS, 0, oui, methods), -EPERM, EINVAL);
	kill_peer();
	for (int id = 1; id < 32; id++)
		assert_int_equal(
			umad_register_oui(fd, VENDOR_CLASS, 0, oui, id == 1 ? methods : NULL), id);
	assert_fails(umad_register(fd, UMAD_CLASS_PERF_MGMT, 1, 0, NULL), -EPERM, ENOMEM);
	assert_ok(umad_unregister(fd, 1));
	assert_fails(umad_unregister(fd, 1), -1, EINVAL);
}

TEST(a_bad_send_is_refused)
{
	const struct agent agent = open_agent(UMAD_CLASS_SUBN_DIRECTED_ROUTE, 0, 0);
	struct mad *mad = directed(UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_INFO, 0, "\1\7");

	assert_fails(umad_send(agent.fd, agent.id, mad, 35, 100, 0), -EIO, EINVAL);
	assert_fails(umad_send(agent.fd, agent.id, mad, MAD_SIZE + 1, 100, 0), -EIO, EINVAL);
	assert_fails(umad_send(agent.fd, agent.id + 1, mad, MAD_SIZE, 100, 0), -EIO, EIO);
	assert_fails(umad_send(-1, agent.id, mad, MAD_SIZE, 100, 0), -EIO, EBADF);
	send_mad(agent, mad, DEADLINE_MS, 0);
	assert_fails(umad_send(agent.fd, agent.id, mad, MAD_SIZE, 100, 0), -EIO, EINVAL);
	mad = directed(UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_INFO, 0, "\2");
	assert_fails(umad_send(agent.fd, agent.id, mad, MAD_SIZE, 100, 0), -EIO, EINVAL);
	mad->smp.initial_path[1] = 1;
	mad->smp.hop_cnt = 64;
	assert_fails(umad_send(agent.fd, agent.id, mad, MAD_SIZE, 100, 0), -EIO, EINVAL);
}

TEST(a_short_mad_is_filled_with_zeros)
{
	struct mad *mad = smp_get(1, NODE_INFO, 0);

	mad->length = 36;
	assert_int_equal(ask(mad)->length, MAD_SIZE);
	assert_int_equal(mad->smp.data[2], 1);
}

TEST(the_descriptor_is_readable_while_a_mad_waits)
{
	const struct agent agent = open_agent(UMAD_CLASS_SUBN_LID_ROUTED, 0, 0);
	struct mad *mad = smp_get(1, NODE_INFO, 0);
	int length = MAD_SIZE;

	assert_fails(umad_recv(agent.fd, mad, &length, 0), -EAGAIN, EAGAIN);
	length = MAD_SIZE;
	assert_fails(umad_recv(agent.fd, mad, &length, 1), -ETIMEDOUT, ETIMEDOUT);
	/* With no time-out nobody waits for the response. */
	send_mad(agent, mad, 0, 0);
	assert_int_equal(umad_poll(agent.fd, QUIET_MS), -ETIMEDOUT);
	send_mad(agent, mad, DEADLINE_MS, 0);
	assert_true(is_readable(umad_get_fd(agent.fd), DEADLINE_MS));
	length = 100;
	assert_fails(umad_recv(agent.fd, mad, &length, 0), -EINVAL, EINVAL);
	assert_int_equal(receive_mad(agent)->header.method, UMAD_METHOD_GET_RESP);
	assert_false(is_readable(agent.fd, 0));
}

TEST(a_request_is_repeated_and_then_given_back)
{
	start_two_nodes(1);

	const struct agent agent = open_agent(VENDOR_CLASS, 0, is_peer() ? GET : 0);
	struct mad *mad;

	barrier();
	if (is_peer()) {
		for (int try = 0; try < 3; try++)
			assert_int_equal(be16toh(receive_mad(agent)->user.addr.lid), NODE1);
		barrier();
		assert_false(is_readable(agent.fd, QUIET_MS));
		return;
	}

	const int64_t began = now_ms();

	send_mad(agent, new_mad(VENDOR_CLASS, UMAD_METHOD_GET, 7, 0, NODE2), 10, 2);
	mad = receive_mad(agent);
	assert_true(now_ms() - began >= 30);
	assert_true(umad_status(mad) == ETIMEDOUT && mad->length == 24);
	assert_int_equal(be16toh(mad->header.attr_id), 7);
	barrier();
}

TEST(a_port_with_no_such_agent_says_so)
{
	use_cluster(2, 1);
	expect_status(new_mad(VENDOR_CLASS, UMAD_METHOD_GET, 0, 0, NODE2),
		      UMAD_STATUS_ATTR_NOT_SUPPORTED);
}

TEST(a_mad_crosses_ethernet_by_its_gid)
{
	setenv("VERBATIM_LINK_LAYER", "ethernet", 1);

	const struct agent agent = open_agent(VENDOR_CLASS, 0, 1 << UMAD_METHOD_SEND);
	struct mad *mad = new_mad(VENDOR_CLASS, UMAD_METHOD_SEND, 0, 0, 0);
	union ibv_gid gid;

	assert_fails(umad_register(agent.fd, UMAD_CLASS_SUBN_LID_ROUTED, 1, 0, NULL), -EPERM,
		     EPROTONOSUPPORT);
	assert_fails(umad_send(agent.fd, agent.id, mad, MAD_SIZE, 0, 0), -EIO, EINVAL);
	assert_ok(ibv_query_gid(open_context(), PORT, 0, &gid));
	memcpy(mad->user.addr.gid, &gid, sizeof(gid));
	mad->user.addr.grh_present = 1;
	send_mad(agent, mad, 0, 0);
	assert_memory_equal(receive_mad(agent)->user.addr.gid, &gid, sizeof(gid));
}

static const struct {
	const char *name;
	size_t bytes;
} transfers[] = {
	{ "nothing", 0 },
	{ "one segment", 216 },
	{ "a byte more", 217 },
	{ "several windows", 60000 },
};

static void fill_transfer(struct mad *mad, size_t bytes, int seed)
{
	mad->vendor.rmpp_hdr.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE;
	mad->length = (int)(VENDOR_DATA + bytes);
	fill_pattern(mad->bytes + VENDOR_DATA, bytes, seed);
}

TEST_EACH(rmpp_carries_a_message_each_way, transfers)
{
	start_two_nodes(1);

	const struct agent agent = open_agent(VENDOR_CLASS, 1, is_peer() ? GET : 0);
	struct mad *mad = new_mad(VENDOR_CLASS, UMAD_METHOD_GET, 0, 0, NODE2);

	barrier();
	if (!is_peer()) {
		fill_transfer(mad, row->bytes, 1);
		send_mad(agent, mad, DEADLINE_MS, 0);
	}
	if (VENDOR_DATA + row->bytes > MAD_SIZE) {
		assert_fails(umad_recv(agent.fd, mad, &(int){ MAD_SIZE }, DEADLINE_MS), -ENOSPC,
			     ENOSPC);
		assert_int_equal(mad->user.length, umad_size() + VENDOR_DATA + row->bytes);
	}
	mad = receive_mad(agent);
	assert_int_equal(mad->length, VENDOR_DATA + row->bytes);
	assert_pattern(mad->bytes + VENDOR_DATA, row->bytes, is_peer() ? 1 : 2);
	if (is_peer()) {
		mad->header.method = UMAD_METHOD_GET_RESP;
		fill_transfer(mad, row->bytes, 2);
		send_mad(agent, mad, 0, 0);
	}
	barrier();
}

/* Answers the @segment with an ACK. */
static void acknowledge(struct agent agent, struct mad *segment, uint32_t number, uint32_t window)
{
	segment->header.method ^= UMAD_METHOD_RESP_MASK;
	segment->vendor.rmpp_hdr =
		(struct umad_rmpp_hdr){ 1, 2, 1, 0, htobe32(number), htobe32(window) };
	send_mad(agent, segment, 0, 0);
}

static struct mad *expect_segment(struct agent agent, uint32_t number, uint8_t flags,
				  uint32_t length)
{
	struct mad *mad = receive_mad(agent);
	const struct umad_rmpp_hdr *header = &mad->vendor.rmpp_hdr;

	assert_true(header->rmpp_type == 1 && mad->length == MAD_SIZE);
	assert_int_equal(be32toh(header->seg_num), number);
	assert_int_equal(header->rmpp_rtime_flags & 7, flags);
	assert_int_equal(be32toh(header->paylen_newwin), length);
	return mad;
}

TEST(an_agent_without_rmpp_sees_the_segments_that_its_window_allows)
{
	const struct agent sender = open_agent(VENDOR_CLASS, 1, 0),
			   receiver = open_agent(VENDOR_CLASS, 0, GET);
	struct mad *mad = new_mad(VENDOR_CLASS, UMAD_METHOD_GET, 0, 0, 1);

	fill_transfer(mad, 3 * 216 + 10, 1);
	send_mad(sender, mad, DEADLINE_MS, 0);
	/* Each segment's payload has the four bytes with the OUI too. */
	mad = expect_segment(receiver, 1, 3, 3 * 220 + 14);
	assert_false(is_readable(receiver.fd, QUIET_MS));
	acknowledge(receiver, mad, 1, 3);
	expect_segment(receiver, 2, 1, 0);
	mad = expect_segment(receiver, 3, 1, 0);
	assert_false(is_readable(receiver.fd, QUIET_MS));
	acknowledge(receiver, mad, 3, 9);
	mad = expect_segment(receiver, 4, 5, 14);
	acknowledge(receiver, mad, 5, 9);
	mad = receive_mad(receiver);
	assert_true(mad->vendor.rmpp_hdr.rmpp_type == 4 && mad->vendor.rmpp_hdr.rmpp_status == 123);
}

TEST(a_port_fails_with_its_adapter)
{
	use_adapters(1, 1);

	const struct agent agent = open_agent(UMAD_CLASS_SUBN_LID_ROUTED, 0, 0);
	struct mad *mad = smp_get(1, NODE_INFO, 0);

	verbatim("unplug", "mlx5_0");
	assert_true(is_readable(agent.fd, DEADLINE_MS));
	assert_fails(umad_recv(agent.fd, mad, &mad->length, -1), -EIO, EIO);
	assert_fails(umad_send(agent.fd, agent.id, mad, MAD_SIZE, 100, 0), -EIO, EIO);
}

TEST(a_child_opens_a_port_of_its_own)
{
	if (THREAD_SANITIZED)
		skip_test("TSan cannot start threads after a threaded fork");

	const struct agent agent = open_agent(UMAD_CLASS_SUBN_LID_ROUTED, 0, 0);
	const pid_t child = fork_bound();

	if (!child) {
		assert_fails(
			umad_send(agent.fd, agent.id, smp_get(1, NODE_INFO, 0), MAD_SIZE, 100, 0),
			-EIO, EBADF);
		ask(smp_get(1, NODE_INFO, 0));
		_exit(0);
	}
	await_child(child);
	send_mad(agent, smp_get(1, NODE_INFO, 0), DEADLINE_MS, 0);
	assert_ok(umad_status(receive_mad(agent)));
}

TEST(a_port_has_a_manager_while_its_file_is_open)
{
	use_adapters(2, 1);

	struct ibv_context *context = open_adapter(1);
	const int fd = open("/dev/infiniband/issm1", O_RDONLY | O_NONBLOCK);

	assert_true(fd >= 0 && (port_attributes(context, PORT).port_cap_flags & IBV_PORT_SM));
	assert_fails(open("/dev/infiniband/issm1", O_RDONLY | O_NONBLOCK), -1, EAGAIN);
	assert_fails(open("/dev/infiniband/issm0", O_RDONLY | O_NONBLOCK), -1, EAGAIN);
	close(fd);
	assert_false(port_attributes(context, PORT).port_cap_flags & IBV_PORT_SM);
}
