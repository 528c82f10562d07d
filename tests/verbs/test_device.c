// SPDX-License-Identifier: BSD-2-Clause
/* Finding and querying the device: identity, limits, ports, GIDs and P_Keys. */
#include "support/harness.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>

static const struct {
	const char *name, *device_name;
	bool is_mellanox;
} models[] = {
	{ "mlx5", "mlx5_0", true },
	{ "generic", "vb0", false },
};

static struct ibv_port_attr query_port(struct ibv_context *context)
{
	struct ibv_port_attr port;

	assert_ok(ibv_query_port(context, PORT, &port));
	return port;
}

TEST_EACH(the_model_gives_the_identity, models)
{
	setenv("VERBATIM_MODEL", row->name, 1);

	struct ibv_context *context = open_context();
	struct ibv_device_attr attr = device_limits(context);

	assert_string_equal(ibv_get_device_name(context->device), row->device_name);
	assert_int_equal(context->device->node_type, IBV_NODE_CA);
	assert_int_equal(context->device->transport_type, IBV_TRANSPORT_IB);
	assert_int_equal(attr.vendor_id == 0x02c9, row->is_mellanox);
	assert_int_equal(attr.vendor_part_id == 4123, row->is_mellanox);
	assert_in_range(attr.vendor_id, 1, 0xfffffe);
	assert_int_not_equal(attr.node_guid, 0);
	assert_int_equal(attr.node_guid, ibv_get_device_guid(context->device));
	assert_int_equal(attr.phys_port_cnt, 1);
}

TEST(the_list_has_one_device_and_ends_with_null)
{
	int count = -1;
	struct ibv_device **devices = ibv_get_device_list(&count);

	assert_non_null(devices);
	assert_int_equal(count, 1);
	assert_null(devices[1]);
	ibv_free_device_list(devices);
}

TEST(a_bad_setting_gives_no_device_and_says_why)
{
	setenv("VERBATIM_MODEL", "abacus", 1);
	capture_stderr();

	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;

	assert_contains(captured_stderr(), "VERBATIM_MODEL");
	assert_null(context);
	if (devices)
		ibv_free_device_list(devices);
}

TEST(a_context_has_real_descriptors)
{
	struct ibv_context *context = open_context();

	assert_int_equal(fcntl(context->cmd_fd, F_GETFD), FD_CLOEXEC);
	assert_int_equal(fcntl(context->async_fd, F_GETFD), FD_CLOEXEC);
	assert_true(context->num_comp_vectors >= 1);
}

TEST(the_limits_are_those_of_a_card, ALSO_GENERIC)
{
	struct ibv_device_attr attr = device_limits(open_context());

	assert_true(attr.max_qp >= 1024 && attr.max_cq >= 1024 && attr.max_srq >= 1024);
	assert_true(attr.max_mr >= 1024 && attr.max_pd >= 1024 && attr.max_ah >= 1024);
	assert_true(attr.max_qp_wr >= 8192 && attr.max_srq_wr >= 8192 && attr.max_cqe >= 32767);
	assert_true(attr.max_sge >= 16 && attr.max_sge_rd >= 16 && attr.max_srq_sge >= 16);
	assert_true(attr.max_qp_rd_atom >= 16 && attr.max_qp_init_rd_atom >= 16);
	assert_true(attr.max_mr_size >= GIB);
	assert_true(attr.page_size_cap & page_size());
	assert_int_not_equal(attr.atomic_cap, IBV_ATOMIC_NONE);
	assert_true(attr.device_cap_flags & IBV_DEVICE_RC_RNR_NAK_GEN);
	assert_in_range(strnlen(attr.fw_ver, sizeof(attr.fw_ver)), 1, sizeof(attr.fw_ver) - 1);
}

TEST(the_extended_query_agrees_with_the_plain_one, ALSO_GENERIC)
{
	struct ibv_context *context = open_context();
	struct ibv_device_attr plain = device_limits(context);
	struct ibv_device_attr_ex extended;

	assert_ok(ibv_query_device_ex(context, NULL, &extended));
	assert_string_equal(extended.orig_attr.fw_ver, plain.fw_ver);
	assert_int_equal(extended.orig_attr.node_guid, plain.node_guid);
	assert_int_equal(extended.orig_attr.max_cqe, plain.max_cqe);
	assert_int_equal(extended.orig_attr.device_cap_flags, plain.device_cap_flags);
	assert_int_equal((uint32_t)extended.device_cap_flags_ex, plain.device_cap_flags);
	assert_int_equal(extended.phys_port_cnt_ex, 1);
	assert_int_equal(
		ibv_query_device_ex(context, &(struct ibv_query_device_ex_input){ 1 }, &extended),
		EINVAL);
}

TEST(a_query_writes_no_further_than_its_struct)
{
	struct ibv_context *context = open_context();
	char *end = (char *)owned_pages(page_size()) + page_size();

	assert_ok(ibv_query_device(context, (struct ibv_device_attr *)end - 1));
	assert_ok(ibv_query_device_ex(context, NULL, (struct ibv_device_attr_ex *)end - 1));
	assert_ok(ibv_query_port(context, PORT, (struct ibv_port_attr *)end - 1));
}

TEST(the_port_is_active, ALSO_ETHERNET | ALSO_GENERIC)
{
	struct ibv_port_attr port = query_port(open_context());

	assert_int_equal(port.state, IBV_PORT_ACTIVE);
	assert_int_equal(port.phys_state, 5);
	assert_int_equal(port.max_mtu, IBV_MTU_4096);
	assert_in_range(port.active_mtu, IBV_MTU_1024, IBV_MTU_4096);
	assert_int_equal(port.max_msg_sz, GIB);
	assert_int_not_equal(port.active_width, 0);
	assert_int_not_equal(port.active_speed, 0);
}

TEST(a_newer_caller_finds_the_speed_twice, ALSO_ETHERNET)
{
	/* Their struct has 56 bytes, and the last four are active_speed_ex. */
	union {
		struct ibv_port_attr attr;
		uint32_t words[14];
	} port;
	struct ibv_context *context = open_context();

	memset(&port, 0x5a, sizeof(port));
	assert_ok(verbs_get_ctx(context)->query_port(context, PORT, &port.attr, sizeof(port)));
	assert_int_equal(port.words[13], port.attr.active_speed);
}

TEST(an_infiniband_port_has_a_lid_and_a_link_local_gid)
{
	struct ibv_context *context = open_context();
	struct ibv_port_attr port = query_port(context);
	struct ibv_gid_entry entry;

	assert_int_equal(port.link_layer, IBV_LINK_LAYER_INFINIBAND);
	assert_in_range(port.lid, 1, 0xbfff);
	assert_ok(ibv_query_gid_ex(context, PORT, 0, &entry, 0));
	assert_int_equal(entry.gid_type, IBV_GID_TYPE_IB);
	assert_int_equal(be64toh(entry.gid.global.subnet_prefix), 0xfe80000000000000);
	assert_int_not_equal(entry.gid.global.interface_id, 0);
}

TEST(an_ethernet_port_has_v1_and_v2_of_an_ipv6_and_an_ipv4_gid)
{
	setenv("VERBATIM_LINK_LAYER", "ethernet", 1);

	struct ibv_context *context = open_context();
	struct ibv_port_attr port = query_port(context);
	struct ibv_gid_entry table[8];
	struct in6_addr loopback, first;

	assert_int_equal(port.link_layer, IBV_LINK_LAYER_ETHERNET);
	assert_int_equal(port.lid, 0);
	assert_true(port.flags & IBV_QPF_GRH_REQUIRED);
	assert_int_equal(ibv_query_gid_table(context, table, ARRAY_SIZE(table), 0), 4);
	assert_int_equal(port.gid_tbl_len, 255);
	for (int i = 0; i < 4; i += 2) {
		assert_int_equal(table[i].gid_type, IBV_GID_TYPE_ROCE_V1);
		assert_int_equal(table[i + 1].gid_type, IBV_GID_TYPE_ROCE_V2);
		assert_memory_equal(&table[i].gid, &table[i + 1].gid, sizeof(first));
	}
	memcpy(&first, &table[0].gid, sizeof(first));
	assert_true(IN6_IS_ADDR_LINKLOCAL(&first));
	assert_int_equal(inet_pton(AF_INET6, "::ffff:127.2.0.1", &loopback), 1);
	assert_memory_equal(&table[2].gid, &loopback, sizeof(loopback));
	assert_int_equal(ibv_query_gid_table(context, table, 1, 0), -EINVAL);
}

TEST(every_gid_slot_can_be_read_and_empty_ones_are_zero, ALSO_ETHERNET)
{
	struct ibv_context *context = open_context();
	int slots = query_port(context).gid_tbl_len;
	struct ibv_gid_entry table[8], entry;
	ssize_t used = ibv_query_gid_table(context, table, ARRAY_SIZE(table), 0);
	union ibv_gid gid;

	assert_in_range(used, 1, slots);
	for (int index = 0; index < slots; index++) {
		memset(&gid, 0xff, sizeof(gid));
		assert_ok(ibv_query_gid(context, PORT, index, &gid));
		assert_int_equal(ibv_query_gid_ex(context, PORT, index, &entry, 0),
				 index < used ? 0 : ENODATA);
		if (index >= used) {
			assert_zero(&gid, sizeof(gid));
			continue;
		}
		assert_memory_equal(&gid, &table[index].gid, sizeof(gid));
		assert_memory_equal(&entry, &table[index], sizeof(entry));
		assert_int_equal(entry.gid_index, index);
		assert_int_equal(entry.port_num, PORT);
	}
	assert_int_equal(ibv_query_gid(context, PORT, slots, &gid), -1);
	assert_int_equal(ibv_query_gid(context, PORT, -1, &gid), -1);
	assert_int_equal(ibv_query_gid_ex(context, PORT, slots, &entry, 0), EINVAL);
	assert_int_equal(ibv_query_gid_ex(context, PORT, 0, &entry, 1), EINVAL);
}

TEST(the_default_pkey_is_first, ALSO_ETHERNET)
{
	struct ibv_context *context = open_context();
	int slots = query_port(context).pkey_tbl_len;
	__be16 pkey;

	assert_ok(ibv_query_pkey(context, PORT, 0, &pkey));
	assert_int_equal(pkey, 0xffff);
	assert_int_equal(ibv_get_pkey_index(context, PORT, pkey), 0);
	assert_int_equal(ibv_get_pkey_index(context, PORT, htobe16(0x8123)), -1);
	assert_ok(ibv_query_pkey(context, PORT, slots - 1, &pkey));
	assert_int_equal(ibv_query_pkey(context, PORT, slots, &pkey), -1);
	assert_int_equal(ibv_query_pkey(context, PORT, -1, &pkey), -1);
}

TEST(other_ports_do_not_exist)
{
	struct ibv_context *context = open_context();
	struct ibv_port_attr port;
	union ibv_gid gid;
	__be16 pkey;

	for (uint8_t number = 0; number <= 2; number += 2) {
		assert_int_equal(ibv_query_port(context, number, &port), EINVAL);
		assert_int_equal(ibv_query_gid(context, number, 0, &gid), -1);
		assert_int_equal(ibv_query_pkey(context, number, 0, &pkey), -1);
	}
}

TEST(processes_share_the_port_but_not_qp_numbers, ALSO_ETHERNET)
{
	struct endpoint *ep = connected_pair();

	assert_int_equal(ep->local.lid, ep->remote.lid);
	assert_memory_equal(&ep->local.gid, &ep->remote.gid, sizeof(ep->local.gid));
	assert_int_not_equal(ep->local.qpn, ep->remote.qpn);
	assert_in_range(ep->local.qpn, 2, 0xfffffe);
}

TEST(what_is_absent_says_so)
{
	struct endpoint *ep = open_endpoint();
	struct ibv_wq_init_attr wq = {
		.wq_type = IBV_WQT_RQ, .max_wr = 1, .max_sge = 1, .pd = ep->pd, .cq = ep->cq
	};
	struct ibv_flow_attr flow = { .size = sizeof(flow), .port = PORT };

	assert_refused(ibv_create_wq(ep->context, &wq), EOPNOTSUPP);
	assert_refused(ibv_create_flow(ep->qp, &flow), EOPNOTSUPP);
}

TEST(rates_convert_both_ways)
{
	assert_int_equal(ibv_rate_to_mult(IBV_RATE_40_GBPS), 16);
	assert_int_equal(mult_to_ibv_rate(16), IBV_RATE_40_GBPS);
	assert_int_equal(ibv_rate_to_mbps(IBV_RATE_100_GBPS), 103125);
	assert_int_equal(mbps_to_ibv_rate(103125), IBV_RATE_100_GBPS);
	assert_int_equal(ibv_rate_to_mult(IBV_RATE_MAX), -1);
	assert_int_equal(mult_to_ibv_rate(3), IBV_RATE_MAX);
}

TEST(values_have_names_even_when_unknown)
{
	const char *(*opcode_str)(int) =
		dlvsym(RTLD_DEFAULT, "ibv_wr_opcode_str", "IBVERBS_PRIVATE_34");

	assert_string_equal(opcode_str(IBV_WR_SEND_WITH_IMM), "send-with-imm");
	assert_string_equal(opcode_str(14), "flush");
	assert_string_equal(opcode_str(-1), "unknown");
	assert_string_equal(ibv_wc_status_str(IBV_WC_REM_ACCESS_ERR), "remote access error");
	assert_string_equal(ibv_port_state_str(IBV_PORT_ACTIVE), "active");
	assert_string_equal(ibv_wc_status_str(1000), "unknown");
	assert_string_equal(ibv_event_type_str(1000), "unknown");
	assert_string_equal(ibv_node_type_str(IBV_NODE_UNKNOWN), "unknown");
}
