// SPDX-License-Identifier: BSD-2-Clause
/* UD multicast groups, within and across processes. */
#include "support/harness.h"

#define GROUP_LID 0xc001
#define MULTICAST_QPN 0xffffff

static const union ibv_gid group = { .raw = { 0xff, 0x0e, [14] = 1, 1 } };
static const union ibv_gid other_group = { .raw = { 0xff, 0x0e, [14] = 1, 2 } };

/* An endpoint that sends to the group, and has receives posted. */
static struct endpoint *open_member(void)
{
	struct endpoint *ep = open_endpoint(.type = IBV_QPT_UD, .global = true);

	ep->remote = (struct address){ .gid = group, .lid = GROUP_LID, .qpn = MULTICAST_QPN };
	bring_up(ep, IBV_QPS_RTS);
	for (int i = 0; i < 8; i++)
		post_recv(ep, .length = 200);
	return ep;
}

static void attach(struct endpoint *ep)
{
	assert_ok(ibv_attach_mcast(ep->qp, &group, GROUP_LID));
}

static void detach(struct endpoint *ep)
{
	assert_ok(ibv_detach_mcast(ep->qp, &group, GROUP_LID));
}

static void announce(struct endpoint *ep, uint32_t number)
{
	fill_pattern(ep->buf + 1000, 100, number);
	post_send(ep, IBV_WR_SEND_WITH_IMM, .imm = number, .offset = 1000, .length = 100,
		  .unsignaled = true);
}

static void expect_announcement(struct endpoint *ep, uint32_t number)
{
	struct ibv_wc wc = expect_wc(ep->cq, 0, IBV_WC_SUCCESS);

	assert_int_equal(wc.imm_data, number);
	assert_true(wc.wc_flags & IBV_WC_GRH);
	assert_memory_equal(&((struct ibv_grh *)ep->buf)->dgid, &group, sizeof(group));
	assert_pattern(ep->buf + GRH_SIZE, 100, number);
}

static void meet_all(int peers)
{
	if (is_peer()) {
		barrier();
		return;
	}
	for (int rank = 1; rank <= peers; rank++) {
		talk_to(rank);
		barrier();
	}
}

TEST(each_member_gets_one_copy_and_nobody_else_any, ALSO_ETHERNET)
{
	start_peers(2);

	struct endpoint *first = open_member(), *second = open_member(), *outsider = open_member();

	attach(first);
	attach(first);
	attach(second);
	assert_ok(ibv_attach_mcast(outsider->qp, &other_group, GROUP_LID + 1));
	meet_all(2);
	if (!is_peer())
		announce(first, 1);
	expect_announcement(first, 1);
	expect_announcement(second, 1);
	expect_no_wc(first->cq);
	expect_no_wc(outsider->cq);
	detach(first);
	detach(second);
	assert_ok(ibv_detach_mcast(outsider->qp, &other_group, GROUP_LID + 1));
}

TEST(a_sender_sees_members_come_and_go)
{
	start_peer();

	struct endpoint *ep = open_member();

	for (uint32_t round = 0; round < 4; round++) {
		bool is_member = is_peer() && round % 2;

		if (is_member)
			attach(ep);
		barrier();
		if (!is_peer())
			announce(ep, round);
		barrier();
		if (is_member) {
			expect_announcement(ep, round);
			detach(ep);
		} else {
			expect_no_wc(ep->cq);
		}
	}
}

TEST(a_killed_member_does_not_disturb_the_group)
{
	start_peers(2);

	struct endpoint *ep = open_member();

	attach(ep);
	meet_all(2);
	if (my_rank() == 2)
		return;
	if (!is_peer()) {
		kill_peer();
		announce(ep, 1);
	}
	expect_announcement(ep, 1);
	detach(ep);
}

TEST(bad_attachments_are_refused_and_a_member_is_busy)
{
	struct endpoint *ep = open_member();

	assert_true(device_limits(ep->context).max_mcast_grp > 0);
	assert_int_equal(ibv_attach_mcast(open_endpoint()->qp, &group, GROUP_LID), EINVAL);
	assert_int_equal(ibv_attach_mcast(ep->qp, &ep->local.gid, GROUP_LID), EINVAL);
	assert_int_equal(ibv_attach_mcast(ep->qp, &group, 1), EINVAL);
	assert_int_equal(ibv_detach_mcast(ep->qp, &group, GROUP_LID), EINVAL);
	attach(ep);
	assert_int_equal(ibv_destroy_qp(ep->qp), EBUSY);
	detach(ep);
}

TEST(a_group_is_told_from_many_others)
{
	struct endpoint *ep = open_member(), *other = open_member();
	union ibv_gid gids[300];

	for (size_t i = 0; i < ARRAY_SIZE(gids); i++) {
		gids[i] = group;
		gids[i].raw[2 + i % 14] ^= 1 + i / 14;
		assert_ok(ibv_attach_mcast(other->qp, &gids[i], GROUP_LID));
	}
	attach(ep);
	announce(other, 1);
	expect_announcement(ep, 1);
	expect_no_wc(other->cq);
	assert_int_equal(ibv_detach_mcast(other->qp, &group, GROUP_LID), EINVAL);
	for (size_t i = 0; i < ARRAY_SIZE(gids); i++)
		assert_ok(ibv_detach_mcast(other->qp, &gids[i], GROUP_LID));
	detach(ep);
}

TEST(a_datagram_to_a_group_gives_no_way_back, ALSO_ETHERNET)
{
	struct endpoint *ep = open_member();
	struct ibv_wc wc;

	attach(ep);
	announce(ep, 1);
	wc = expect_wc(ep->cq, 0, IBV_WC_SUCCESS);
	assert_refused(ibv_create_ah_from_wc(ep->pd, &wc, (struct ibv_grh *)ep->buf, PORT), EINVAL);
	detach(ep);
}
