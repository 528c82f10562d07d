// SPDX-License-Identifier: BSD-2-Clause
/* What DEVX queries and events say about the device, read where upstream reads it. */
#include "devx.h"

static struct mailbox ask(struct ibv_context *context, enum opcode opcode, uint16_t op_mod)
{
	struct mailbox command = mailbox_of(opcode, 0);

	set(command.in, in_op_mod, op_mod);
	assert_ok(try_general(context, &command));
	return command;
}

static struct mailbox current_caps(struct ibv_context *context, unsigned int page)
{
	return ask(context, QUERY_HCA_CAP, page << 1 | 1);
}

static struct ibv_port_attr port_of(struct ibv_context *context)
{
	struct ibv_port_attr port;

	assert_ok(ibv_query_port(context, PORT, &port));
	return port;
}

TEST(the_infiniband_vport_is_the_port)
{
	struct ibv_context *context = open_context();
	const struct ibv_port_attr port = port_of(context);
	const struct mailbox answer = ask(context, QUERY_HCA_VPORT_CONTEXT, 0);
	const uint8_t *vport = answer.out + HEADER_BYTES;

	assert_int_not_equal(port.lid, 0);
	assert_int_equal(get(vport, hca_vport_lid), port.lid);
	assert_int_equal(get(vport, hca_vport_lmc), port.lmc);
	assert_int_equal(get(vport, hca_vport_sm_lid), port.sm_lid);
	assert_int_equal(get(vport, hca_vport_subnet_timeout), port.subnet_timeout);
	assert_int_equal(get(vport, hca_vport_vport_state), IBV_PORT_ACTIVE);
	assert_int_equal(get(vport, hca_vport_port_physical_state), port.phys_state);
	assert_int_equal(get(vport, hca_vport_node_guid),
			 be64toh(ibv_get_device_guid(context->device)));
}

TEST(an_ethernet_port_has_both_roce_versions_over_both_kinds_of_ip)
{
	struct ibv_context *context;
	struct mailbox answer;
	const uint8_t *cap = answer.out + HEADER_BYTES;

	setenv("VERBATIM_LINK_LAYER", "ethernet", 1);
	context = open_context();
	answer = current_caps(context, CAP_ROCE);
	assert_int_equal(get(cap, roce_cap_roce_version), ROCE_VERSION_1_CAP | ROCE_VERSION_2_CAP);
	assert_int_equal(get(cap, roce_cap_l3_type), ROCE_L3_TYPE_IPV4_CAP | ROCE_L3_TYPE_IPV6_CAP);
	assert_int_equal(get(cap, roce_cap_r_roce_dest_udp_port), 4791);
	assert_int_equal(get(cap, roce_cap_roce_address_table_size), port_of(context).gid_tbl_len);
}

TEST(a_roce_address_is_the_gid)
{
	struct ibv_context *context;

	setenv("VERBATIM_LINK_LAYER", "ethernet", 1);
	context = open_context();
	for (int index = 0; index < 4; index++) {
		struct mailbox command = mailbox_of(QUERY_ROCE_ADDRESS, 0);
		const uint8_t *address = command.out + HEADER_BYTES;
		union ibv_gid gid;

		set(command.in, roce_address_in_roce_address_index, index);
		assert_ok(try_general(context, &command));
		assert_ok(ibv_query_gid(context, PORT, index, &gid));
		assert_memory_equal(address, gid.raw, sizeof(gid));
		assert_int_equal(get(address, roce_address_roce_version), index % 2 ? 2 : 0);
		assert_int_equal(get(address, roce_address_roce_l3_type),
				 gid.global.subnet_prefix ? ROCE_L3_TYPE_IPV6 : ROCE_L3_TYPE_IPV4);
	}
}

TEST(the_device_memory_is_that_of_verbs)
{
	struct ibv_context *context = open_context();
	const struct mailbox answer = current_caps(context, CAP_DEV_MEM);
	struct ibv_device_attr_ex device;

	assert_ok(ibv_query_device_ex(context, NULL, &device));
	assert_true(get(answer.out + HEADER_BYTES, memory_cap_memic));
	assert_int_equal(get(answer.out + HEADER_BYTES, memory_cap_max_memic_size),
			 device.max_dm_size);
}

TEST(a_port_event_names_the_port)
{
	static const uint8_t changes[] = { PORT_CHANGE_DOWN, PORT_CHANGE_ACTIVE };
	struct mlx5dv_devx_event_channel *channel;

	setenv("VERBATIM_FAULT", "port-down:after=400ms,for=10ms", 1);
	setenv("VERBATIM_QUIET", "1", 1);
	channel = subscribed_channel(open_context(), NULL, EVENT_PORT_CHANGE, 3);
	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		const struct eqe eqe = await_eqe(channel, 3, EVENT_PORT_CHANGE);

		assert_int_equal(get(eqe.bytes, eqe_event_sub_type), changes[i]);
		assert_int_equal(get(eqe.bytes, eqe_port_num), PORT);
	}
}
