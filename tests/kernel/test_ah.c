// SPDX-License-Identifier: BSD-2-Clause
/* Addresses, the GID references in them, and address handles. */
#include <arpa/inet.h>

#include "client.h"

static struct rdma_ah_attr referring_path(void)
{
	struct rdma_ah_attr path = local_path();
	union ib_gid dgid = path.grh.dgid;

	rdma_move_grh_sgid_attr(&path, &dgid, 5, 6, 7, rdma_get_gid_attr(the_device(), PORT, 0));
	return path;
}

TEST(each_name_says_who_owns_the_reference, ALSO_ETHERNET)
{
	struct rdma_ah_attr first = referring_path(), second, third = { 0 };
	const struct ib_gid_attr *gid = first.grh.sgid_attr;

	assert_uses(gid, 1);
	assert_int_equal(first.ah_flags, IB_AH_GRH);
	assert_int_equal(first.grh.flow_label * 100 + first.grh.hop_limit * 10 +
				 first.grh.traffic_class,
			 567);

	memset(&second, 0xff, sizeof(second));
	rdma_copy_ah_attr(&second, &first);
	assert_uses(gid, 2);
	rdma_replace_ah_attr(&second, &first);
	assert_uses(gid, 2);
	rdma_replace_ah_attr(&third, &first);
	assert_uses(gid, 3);
	rdma_move_ah_attr(&third, &second);
	assert_uses(gid, 2);
	assert_null(second.grh.sgid_attr);
	assert_ptr_equal(third.grh.sgid_attr, gid);

	for (int twice = 0; twice < 2; twice++) {
		rdma_destroy_ah_attr(&first);
		rdma_destroy_ah_attr(&second);
		rdma_destroy_ah_attr(&third);
		assert_uses(gid, 0);
	}
}

TEST(a_missing_address_changes_no_reference)
{
	struct rdma_ah_attr path = referring_path();
	const struct ib_gid_attr *gid = path.grh.sgid_attr;

	capture_stderr();
	rdma_copy_ah_attr(NULL, &path);
	rdma_replace_ah_attr(&path, NULL);
	rdma_move_ah_attr(&path, NULL);
	rdma_move_grh_sgid_attr(NULL, NULL, 0, 0, 0, gid);
	rdma_destroy_ah_attr(NULL);
	assert_int_equal(count_lines(captured_stderr()), 5);
	assert_uses(gid, 1);
	rdma_destroy_ah_attr(&path);

	path.grh.sgid_attr = rdma_get_gid_attr(the_device(), PORT, -1);
	assert_error(rdma_create_ah(new_pd(), &path, 0), EINVAL);
}

TEST(a_handle_holds_its_pd_and_its_gid, ALSO_ETHERNET)
{
	struct ib_pd *pd = new_pd();
	struct rdma_ah_attr path = local_path(), queried;
	struct ib_ah *ah = held(rdma_create_ah(pd, &path, RDMA_CREATE_AH_SLEEPABLE));
	const struct ib_gid_attr *gid = ah->sgid_attr;

	assert_null(path.grh.sgid_attr);
	assert_uses(pd, 1);
	assert_uses(gid, 1);
	assert_ok(rdma_query_ah(ah, &queried));
	assert_memory_equal(&queried.grh.dgid, &path.grh.dgid, sizeof(path.grh.dgid));
	assert_int_equal(rdma_ah_get_dlid(&queried), rdma_ah_get_dlid(&path));
	destroy(ah);
	assert_uses(pd, 0);
	assert_uses(gid, 0);
}

TEST(a_bad_address_is_refused, ALSO_ETHERNET)
{
	struct ib_pd *pd = new_pd();
	struct rdma_ah_attr good = referring_path(), bad = local_path();

	bad.port_num = 257;
	assert_error(rdma_create_ah(pd, &bad, 0), EINVAL);
	bad = good;
	bad.grh.sgid_index = 1;
	assert_error(rdma_create_user_ah(pd, &bad, NULL), EINVAL);
	if (rdma_protocol_roce(the_device(), PORT)) {
		bad = local_path();
		bad.ah_flags = 0;
		assert_error(rdma_create_ah(pd, &bad, 0), EINVAL);
	}
	assert_error(rdma_create_ah(NULL, &good, 0), EINVAL);
	assert_error(rdma_create_ah(pd, NULL, 0), EINVAL);
	assert_uses(pd, 0);
	assert_uses(good.grh.sgid_attr, 1);
	rdma_destroy_ah_attr(&good);
}

TEST(only_a_user_handle_resolves_the_mac)
{
	struct rdma_ah_attr path;
	struct ib_pd *pd;

	setenv("VERBATIM_LINK_LAYER", "ethernet", 1);
	pd = new_pd();
	path = local_path();
	held(rdma_create_ah(pd, &path, 0));
	assert_zero(path.roce.dmac, 6);
	assert_int_equal(ib_resolve_eth_dmac(the_device(), &path), -EINVAL);
	held(rdma_create_user_ah(pd, &path, NULL));
	assert_memory_not_equal(path.roce.dmac, "\0\0\0\0\0", 6);
}

static const struct {
	const char *name, *mac;
} groups[] = {
	{ "::ffff:239.129.2.3", "\x01\x00\x5e\x01\x02\x03" },
	{ "ff0e::a:b0c:d0e", "\x33\x33\x0b\x0c\x0d\x0e" },
};

TEST_EACH(the_mac_of_a_group_is_computed, groups)
{
	struct rdma_ah_attr path = { .type = RDMA_AH_ATTR_TYPE_ROCE, .ah_flags = IB_AH_GRH };

	assert_int_equal(inet_pton(AF_INET6, row->name, &path.grh.dgid), 1);
	assert_ok(ib_resolve_eth_dmac(the_device(), &path));
	assert_memory_equal(path.roce.dmac, row->mac, 6);
}

static void send_datagram(struct ib_qp *qp, struct ib_ah *ah, u32 qpn)
{
	const struct ib_ud_wr wr = { .wr = { .wr_id = 1, .opcode = IB_WR_SEND },
				     .ah = ah,
				     .remote_qpn = qpn,
				     .remote_qkey = QKEY };

	assert_ok(ib_post_send(qp, &wr.wr, NULL));
	expect_completion(qp->send_cq, 1, IB_WC_SUCCESS);
}

static struct ib_qp *datagram_qp(struct ib_pd *pd, struct ib_grh *grh)
{
	struct ib_cq *send_cq = new_cq(), *recv_cq = new_cq();
	struct ib_qp *qp = new_qp(pd, send_cq, .recv_cq = recv_cq, .qp_type = IB_QPT_UD);

	connect_qp(qp, 0);
	assert_ok(try_recv_bytes(qp, 2, grh, sizeof(*grh)));
	return qp;
}

TEST(a_completion_leads_back_to_its_sender, ALSO_ETHERNET)
{
	struct ib_pd *pd = new_pd();
	struct ib_grh *grh = owned_pages(2 * sizeof(*grh));
	struct ib_qp *asking = datagram_qp(pd, &grh[0]), *answering = datagram_qp(pd, &grh[1]);
	struct rdma_ah_attr path = local_path();
	struct ib_wc wc;

	send_datagram(asking, held(rdma_create_ah(pd, &path, 0)), answering->qp_num);
	wc = expect_completion(answering->recv_cq, 2, IB_WC_SUCCESS);
	assert_true(wc.wc_flags & IB_WC_GRH);
	assert_int_equal(ib_init_ah_attr_from_wc(the_device(), PORT, &wc, NULL, &path), -EINVAL);
	assert_ok(ib_init_ah_attr_from_wc(the_device(), PORT, &wc, &grh[1], &path));
	assert_uses(path.grh.sgid_attr, 2);
	rdma_destroy_ah_attr(&path);
	send_datagram(answering, held(ib_create_ah_from_wc(pd, &wc, &grh[1], PORT)), wc.src_qp);
	assert_int_equal(expect_completion(asking->recv_cq, 2, IB_WC_SUCCESS).src_qp,
			 answering->qp_num);
}

TEST(a_group_holds_its_members)
{
	struct ib_pd *pd = new_pd();
	struct ib_grh *grh = owned_pages(sizeof(*grh));
	struct ib_qp *qp = datagram_qp(pd, grh);
	union ib_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };
	struct rdma_ah_attr path = local_path();

	assert_ok(ib_attach_mcast(qp, &group, 0xc001));
	assert_ok(ib_attach_mcast(qp, &group, 0xc001));
	assert_ok(ib_attach_mcast(qp, &group, 0xc002));
	assert_ok(ib_detach_mcast(qp, &group, 0xc002));
	assert_int_equal(ib_destroy_qp(qp), -EBUSY);
	path.grh.dgid = group;
	rdma_ah_set_dlid(&path, 0xc001);
	send_datagram(qp, held(rdma_create_ah(pd, &path, 0)), IB_MULTICAST_QPN);
	expect_completion(qp->recv_cq, 2, IB_WC_SUCCESS);
	assert_ok(ib_detach_mcast(qp, &group, 0xc001));
	assert_int_equal(ib_detach_mcast(qp, &group, 0xc001), -EINVAL);
}
