// SPDX-License-Identifier: BSD-2-Clause
/* The built-in subnet administrator. Layouts and statuses are those of IBA volume 1, chapter 15. */
#include <infiniband/sa.h>
#include <unistd.h>

#include "mad.h"
#include "rdmacm/cm.h"

#define STATUS(name) (UMAD_SA_STATUS_##name << 8)
#define WITH(name) UMAD_SA_MCM_COMP_MASK_##name
#define TO_JOIN (WITH(MGID) | WITH(PORT_GID) | WITH(JOIN_STATE))
#define TO_CREATE (TO_JOIN | WITH(QKEY) | WITH(PKEY) | WITH(SL) | WITH(FLOW_LABEL) | WITH(TCLASS))

static struct mad *request(uint8_t method, uint16_t attribute, uint64_t components)
{
	struct mad *mad = new_mad(UMAD_CLASS_SUBN_ADM, method, attribute, 0, NODE1);

	mad->sa.comp_mask = htobe64(components);
	return mad;
}

static int count_records(struct mad *mad)
{
	mad->header.method = UMAD_SA_METHOD_GET_TABLE;
	ask(mad);
	return (mad->length - 56) / (8 * be16toh(mad->sa.attr_offset));
}

static const struct {
	const char *name;
	uint16_t attribute;
	int count;
} tables[] = {
	{ "nodes", UMAD_SA_ATTR_NODE_REC, 6 },
	{ "ports", UMAD_SA_ATTR_PORT_INFO_REC, 2 + 2 * 4 + 2 * 3 },
	{ "links", UMAD_SA_ATTR_LINK_REC, 12 },
	{ "switches", UMAD_SA_ATTR_SWITCH_INFO_REC, 4 },
	{ "forwarding tables", UMAD_SA_ATTR_LINEAR_FT_REC, 4 },
	{ "managers", UMAD_SA_ATTR_SM_INFO_REC, 1 },
	{ "P_Keys", UMAD_SA_ATTR_PKEY_TABLE_REC, 2 * 4 + 4 },
	{ "paths", UMAD_SA_ATTR_PATH_REC, 36 },
	{ "services", UMAD_SA_ATTR_SERVICE_REC, 0 },
};

TEST_EACH(a_table_has_the_whole_subnet, tables)
{
	use_cluster(2, 1);
	assert_int_equal(count_records(request(0, row->attribute, 0)), row->count);
}

TEST(a_get_needs_one_record)
{
	struct mad *mad = request(UMAD_METHOD_GET, UMAD_SA_ATTR_NODE_REC, 1 << 14);

	use_cluster(2, 1);
	strcpy((char *)mad->sa.data + 44, "spine2");
	assert_int_equal(read_be(ask(mad)->sa.data, 2), SPINE2);
	expect_status(request(UMAD_METHOD_GET, UMAD_SA_ATTR_NODE_REC, 0), STATUS(TOO_MANY_RECORDS));
	expect_status(request(UMAD_METHOD_GET, UMAD_SA_ATTR_NODE_REC, 1), STATUS(NO_RECORDS));
	expect_status(request(UMAD_METHOD_SET, UMAD_SA_ATTR_NODE_REC, 0),
		      UMAD_STATUS_ATTR_NOT_SUPPORTED);
	expect_status(request(UMAD_METHOD_GET, 0x7777, 0), UMAD_STATUS_ATTR_NOT_SUPPORTED);
	expect_status(request(UMAD_SA_METHOD_GET_MULTI, UMAD_SA_ATTR_MULTI_PATH_REC, 0),
		      UMAD_STATUS_METHOD_NOT_SUPPORTED);
}

TEST(it_answers_without_the_node_that_it_is_on)
{
	use_cluster(2, 1);
	use_host(2);
	verbatim("link", "down", "node1");
	assert_int_equal(count_records(request(0, UMAD_SA_ATTR_NODE_REC, 0)), 5);
}

static const struct {
	const char *name, *setting;
	uint64_t components;
	struct ibv_path_record asked;
	int status;
	uint8_t mtu, rate;
} paths[] = {
	{ "plain", "mtu=0", .mtu = 0x85, .rate = 0x91 },
	{ "a narrow cable", "mtu=1024", .mtu = 0x83, .rate = 0x91 },
	{ "less than an MTU", "mtu=0", 3 << 16, { .mtu = 0x44 }, .mtu = 0x83, .rate = 0x91 },
	{ "exactly a rate", "mtu=0", 3 << 18, { .rate = 0x87 }, .mtu = 0x85, .rate = 0x87 },
	{ "more than it has", "mtu=1024", 3 << 16, { .mtu = 0x03 }, STATUS(NO_RECORDS) },
	{ "no shared partition", "pkeys=0x8001", .status = STATUS(NO_RECORDS) },
	{ "a GID that nobody has", "mtu=0", 1 << 2, .status = STATUS(INVALID_GID) },
};

TEST_EACH(a_path_is_what_its_route_allows, paths)
{
	struct mad *mad = request(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC, 3 << 4 | row->components);
	struct ibv_path_record path = row->asked;

	use_cluster(2, 1);
	verbatim("link", "set", "node2", row->setting);
	path.slid = htobe16(NODE1);
	path.dlid = htobe16(NODE2);
	memcpy(mad->sa.data, &path, sizeof(path));
	memcpy(&path, expect_status(mad, row->status)->sa.data, sizeof(path));
	if (!row->status) {
		assert_int_equal(path.mtu, row->mtu);
		assert_int_equal(path.rate, row->rate);
		assert_true(path.pkey == 0xffff && path.reversible_numpath == 0x80);
	}
}

static struct mad *membership(uint8_t method, uint64_t components, uint8_t state, uint32_t qkey)
{
	struct mad *mad = request(method, UMAD_SA_ATTR_MCMEMBER_REC, components);
	struct umad_sa_mcmember_record record = { { 0xff, 0x12, [15] = 9 },
						  .qkey = htobe32(qkey),
						  .pkey = 0xffff,
						  .scope_state = state };
	struct ibv_context *context = open_context();
	union ibv_gid gid;

	assert_ok(ibv_query_gid(context, PORT, 0, &gid));
	destroy(context);
	memcpy(record.portgid, &gid, sizeof(gid));
	memcpy(mad->sa.data, &record, sizeof(record));
	return mad;
}

static int count_members(void)
{
	struct mad *mad = request(0, UMAD_SA_ATTR_MCMEMBER_REC, 0);

	mad->sa.sm_key[7] = 1;
	return count_records(mad);
}

TEST(a_group_lasts_from_its_first_member_to_its_last)
{
	uint16_t mlid, other;

	start_two_nodes(1);
	if (!is_peer()) {
		expect_status(membership(UMAD_METHOD_SET, TO_JOIN, 1, 7), STATUS(INSUF_COMPS));
		expect_status(membership(UMAD_METHOD_SET, TO_CREATE, 2, 7), STATUS(REQ_INVALID));
		ask(membership(UMAD_METHOD_SET, TO_CREATE, 1, 7));
	}
	barrier();
	expect_status(membership(UMAD_METHOD_SET, TO_CREATE, 1, 8), STATUS(REQ_INVALID));

	const struct mad *joined = ask(membership(UMAD_METHOD_SET, TO_JOIN, 2, 0));

	assert_int_equal(read_be(joined->sa.data + 32, 4), 7);
	assert_int_equal(joined->sa.data[48], is_peer() ? 0x22 : 0x23);
	mlid = other = read_be(joined->sa.data + 36, 2);
	exchange(other);
	assert_true(mlid == other && mlid > 0xc000 && mlid < 0xffff);
	assert_int_equal(count_members(), 2);
	barrier();
	expect_status(membership(UMAD_SA_METHOD_DELETE, TO_JOIN, 4, 0), STATUS(REQ_INVALID));
	assert_int_equal(ask(membership(UMAD_SA_METHOD_DELETE, TO_JOIN, is_peer() ? 2 : 3, 0))
				 ->header.method,
			 0x95);
	barrier();
	assert_int_equal(count_members(), 0);
}

TEST(a_membership_lapses_with_its_link_and_with_the_manager)
{
	use_cluster(2, 1);
	ask(membership(UMAD_METHOD_SET, TO_CREATE, 1, 7));
	verbatim("link", "down", "node1");
	verbatim("link", "up", "node1");
	assert_int_equal(count_members(), 0);
	ask(membership(UMAD_METHOD_SET, TO_CREATE, 1, 8));
	assert_int_equal(count_members(), 1);
	verbatim("sm", "restart");
	assert_int_equal(count_members(), 0);
}

TEST(a_port_is_a_member_while_any_of_its_ids_is)
{
	use_new_fabric();
	start_peer();

	struct rdma_cm_id *id = new_id(new_channel(), RDMA_PS_UDP);

	assert_ok(rdma_bind_addr(id, address(PORT_ADDRESS, 0)));
	assert_ok(rdma_join_multicast(id, address("239.1.2.3", 0), NULL));
	expect_cm(id->channel, MULTICAST_JOIN, 0);
	barrier();
	if (is_peer())
		pause();
	assert_ok(rdma_leave_multicast(id, address("239.1.2.3", 0)));
	assert_int_equal(count_members(), 1);
	kill_peer();
	assert_int_equal(count_members(), 0);
}

static struct mad *service(uint8_t method, uint8_t id, uint8_t key)
{
	struct mad *mad = request(method, UMAD_SA_ATTR_SERVICE_REC, 0x77);

	memcpy(mad->sa.data + 8, membership(0, 0, 0, 0)->sa.data + 16, 16);
	mad->sa.data[7] = id;
	write_be(mad->sa.data + 24, 2, 0xffff);
	write_be(mad->sa.data + 28, 4, id == 3 ? 0 : UINT32_MAX);
	mad->sa.data[32] = key;
	strcpy((char *)mad->sa.data + 48, id == 1 ? "first" : "other");
	return mad;
}

TEST(a_service_is_found_until_it_is_deleted_or_its_lease_ends)
{
	struct mad *mad;

	use_new_fabric();
	for (int id = 1; id <= 3; id++)
		ask(service(UMAD_METHOD_SET, id, 5));
	assert_int_equal(count_records(request(0, UMAD_SA_ATTR_SERVICE_REC, 0)), 2);
	mad = request(UMAD_METHOD_GET, UMAD_SA_ATTR_SERVICE_REC, 1 << 6);
	strcpy((char *)mad->sa.data + 48, "first");
	assert_true(ask(mad)->sa.data[7] == 1 && !mad->sa.data[32]);
	expect_status(service(UMAD_SA_METHOD_DELETE, 1, 6), STATUS(REQ_DENIED));
	ask(service(UMAD_SA_METHOD_DELETE, 1, 5));
	expect_status(service(UMAD_SA_METHOD_DELETE, 1, 5), STATUS(NO_RECORDS));
}
