// SPDX-License-Identifier: BSD-2-Clause
/* DEVX objects: their traffic, their events, and the commands that they refuse. */
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "devx.h"

/* An endpoint of verbs lends its context, PD and region to a DEVX CQ. */
struct rig {
	struct endpoint *ep;
	struct kit kit;
	uint32_t pdn;
	struct devx_cq cq;
};

static struct rig open_rig(unsigned int log_cq_size)
{
	struct rig rig = { .ep = open_endpoint() };

	rig.kit = kit_for(rig.ep->context);
	rig.pdn = pdn_of(rig.ep->pd);
	rig.cq = make_cq(&rig.kit, cq_command(&rig.kit, log_cq_size));
	return rig;
}

static struct mailbox rig_qp_command(struct rig *rig)
{
	return qp_command(&rig->kit, rig->pdn, rig->cq.ring.dv.cqn);
}

/* Connects a new DEVX QP with the endpoint's QP. */
static struct devx_qp connected_qp(struct rig *rig, struct mailbox command)
{
	struct devx_qp qp = make_qp(&rig->kit, command);

	rig->ep->remote = rig->ep->local;
	rig->ep->remote.qpn = qp.ring.qpn;
	rig->ep->remote.psn = 0;
	bring_up(rig->ep, IBV_QPS_RTS);
	connect_devx(&qp, &rig->ep->local);
	return qp;
}

static uint16_t nop(struct devx_qp *qp)
{
	return ring_send(&qp->ring, wqe_of(MLX5_OPCODE_NOP, 0));
}

TEST(a_devx_qp_talks_to_a_verbs_qp_of_another_process, ALSO_ETHERNET)
{
	struct mailbox command;
	struct devx_qp qp;
	struct rig rig;

	start_peer();
	if (is_peer()) {
		struct endpoint *ep = connected_endpoint();

		for (int i = 0; i < 40; i++) {
			post_recv(ep, .id = i, .length = 500);
			expect_wc(ep->cq, i, IBV_WC_SUCCESS);
			complete_send(ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 500);
		}
		return;
	}
	rig = open_rig(2);
	command = rig_qp_command(&rig);
	set(command.in + QPC_AT, qpc_user_index, 0x123456);
	qp = make_qp(&rig.kit, command);
	rig.ep->local.qpn = qp.ring.qpn;
	rig.ep->local.psn = 0;
	exchange_addresses(rig.ep);
	connect_devx(&qp, &rig.ep->remote);
	barrier();
	for (int i = 0; i < 40; i++) {
		struct cqe cqe;

		fill_pattern(rig.ep->buf, 500, i);
		expect_cqe(&rig.cq.ring, MLX5_CQE_REQ,
			   ring_send(&qp.ring, send_of(sge_at(rig.ep, 0, 500))));
		cqe = expect_cqe(&rig.cq.ring, MLX5_CQE_RESP_SEND,
				 ring_recv(&qp.ring, sge_at(rig.ep, 1000, 500)));
		assert_int_equal(be32toh(cqe.good.srqn_uidx), 0x123456);
		assert_pattern(rig.ep->buf + 1000, 500, i);
	}
}

TEST(every_transition_shows_in_a_query)
{
	static const struct {
		enum opcode opcode;
		unsigned int state;
	} steps[] = { { RST2INIT_QP, 1 }, { INIT2INIT_QP, 1 }, { INIT2RTR_QP, 2 },
		      { RTR2RTS_QP, 3 },  { RTS2RTS_QP, 3 },   { TO_ERR_QP, 6 },
		      { TO_RST_QP, 0 } };
	struct rig rig = open_rig(4);
	struct devx_qp qp = make_qp(&rig.kit, rig_qp_command(&rig));

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		struct mailbox command =
			transition_command(steps[i].opcode, qp.ring.qpn, &rig.ep->local);

		assert_ok(try_modify(qp.object, &command));
		command = query(qp.object, QUERY_QP, qp.ring.qpn);
		assert_int_equal(get(command.out + QPC_AT, qpc_state), steps[i].state);
		assert_int_equal(get(command.out + QPC_AT, qpc_pd), rig.pdn);
		if (steps[i].state == 3)
			assert_int_equal(get(command.out + QPC_AT, qpc_remote_qpn),
					 rig.ep->local.qpn);
	}
}

TEST(objects_of_verbs_can_be_queried)
{
	struct endpoint *ep = open_endpoint(.cqe = 100);
	uint32_t cqn = take_cq(ep->cq).dv.cqn;
	struct mailbox qp = mailbox_of(QUERY_QP, ep->qp->qp_num), cq = mailbox_of(QUERY_CQ, cqn);

	connect_locally(ep, ep);
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
	assert_ok(mlx5dv_devx_qp_query(ep->qp, qp.in, 16, qp.out, 0x110));
	assert_int_equal(get(qp.out + QPC_AT, qpc_state), 3);
	assert_int_equal(get(qp.out + QPC_AT, qpc_cqn_snd), cqn);
	assert_int_equal(get(qp.out + QPC_AT, qpc_mtu), IBV_MTU_1024);
	assert_ok(mlx5dv_devx_cq_query(ep->cq, cq.in, 16, cq.out, 0x110));
	assert_int_equal(get(cq.out + CQC_AT, cqc_log_cq_size), 7);
	assert_int_equal(get(cq.out + CQC_AT, cqc_producer_counter), 1);
	assert_int_equal(get(cq.out + CQC_AT, cqc_consumer_counter), 1);
}

TEST(a_query_can_be_asynchronous)
{
	struct rig rig = open_rig(3);
	struct mlx5dv_devx_cmd_comp *channel = mlx5dv_devx_create_cmd_comp(rig.ep->context);
	struct mailbox command = mailbox_of(QUERY_CQ, rig.cq.ring.dv.cqn);
	uint64_t answer[1 + 0x110 / 8];

	assert_ok(mlx5dv_devx_obj_query_async(rig.cq.object, command.in, 16, 0x110, 77, channel));
	assert_int_equal(mlx5dv_devx_get_async_cmd_comp(channel, (void *)answer, 16), ENOSPC);
	assert_ok(mlx5dv_devx_get_async_cmd_comp(channel, (void *)answer, sizeof(answer)));
	assert_int_equal(answer[0], 77);
	assert_int_equal(get((uint8_t *)&answer[1] + CQC_AT, cqc_log_cq_size), 3);
	mlx5dv_devx_destroy_cmd_comp(channel);
}

TEST(cqs_that_share_a_uar_are_armed_apart)
{
	struct rig rig = open_rig(3);
	struct ibv_context *context = rig.ep->context;
	struct devx_cq other = make_cq(&rig.kit, cq_command(&rig.kit, 3));
	struct devx_qp qp = connected_qp(&rig, rig_qp_command(&rig));
	struct mlx5dv_devx_event_channel *channel =
		subscribed_channel(context, rig.cq.object, EVENT_COMPLETION, 5);
	int counter = eventfd(0, 0);

	assert_ok(mlx5dv_devx_subscribe_devx_event_fd(channel, counter, rig.cq.object, 0));
	ring_arm(&rig.cq.ring, false);
	ring_arm(&other.ring, false);
	nop(&qp);
	expect_devx_event(channel, 5, EVENT_COMPLETION, rig.cq.ring.dv.cqn);
	assert_true(is_readable(counter, DEADLINE_MS));
	close(counter);
}

TEST(a_cq_holds_as_many_entries_as_its_ring)
{
	struct rig rig = open_rig(2);
	struct devx_qp qp = connected_qp(&rig, rig_qp_command(&rig));
	struct mlx5dv_devx_event_channel *channel =
		subscribed_channel(rig.ep->context, rig.cq.object, EVENT_CQ_ERROR, 9);
	struct eqe eqe;

	rig.cq.ring.hides_index = true;
	for (int i = 0; i < 4; i++)
		expect_cqe(&rig.cq.ring, MLX5_CQE_REQ, nop(&qp));
	assert_false(is_readable(channel->fd, QUIET_MS));
	nop(&qp);
	eqe = await_eqe(channel, 9, EVENT_CQ_ERROR);
	assert_int_equal(get(eqe.bytes, eqe_cqn), rig.cq.ring.dv.cqn);
	assert_int_equal(get(eqe.bytes, eqe_syndrome), CQ_ERROR_OVERRUN);
}

TEST(a_resize_ends_the_old_ring_with_an_entry)
{
	struct rig rig = open_rig(2);
	struct devx_qp qp = connected_qp(&rig, rig_qp_command(&rig));
	struct mailbox command = cq_command(&rig.kit, 5);
	struct ring_cq *ring = &rig.cq.ring;

	expect_cqe(ring, MLX5_CQE_REQ, nop(&qp));
	set(command.in, in_opcode, MODIFY_CQ);
	set(command.in, in_op_mod, 1);
	set(command.in, in_object_number, ring->dv.cqn);
	assert_ok(try_modify(rig.cq.object, &command));
	expect_cqe(ring, MLX5_CQE_RESIZE_CQ, 0);
	ring->dv.buf = rig.kit.umem.memory + get(command.in, cq_in_cq_umem_offset);
	ring->dv.cqe_cnt = 32;
	for (int i = 0; i < 40; i++)
		expect_cqe(ring, MLX5_CQE_REQ, nop(&qp));
}

TEST(an_rmp_feeds_a_qp_and_tells_of_its_limit_and_its_last_wqe)
{
	struct rig rig = open_rig(4);
	struct mailbox made = rmp_command(&rig.kit, rig.pdn), command = rig_qp_command(&rig);
	struct mlx5dv_devx_obj *rmp = must_create(rig.ep->context, &made);
	uint8_t *memory = rig.kit.umem.memory, *rmpc = made.in + RMPC_AT;
	struct ring_qp pool = { .dv = { .dbrec = (void *)(memory + get(rmpc, rmpc_dbr_addr)),
					.rq = { memory + get(rmpc, rmpc_wq_umem_offset), 16,
						16 } } };
	struct mlx5dv_devx_event_channel *channel =
		subscribed_channel(rig.ep->context, rmp, EVENT_SRQ_LIMIT, 1);
	uint16_t last_wqe = EVENT_SRQ_LAST_WQE;
	struct devx_qp qp;

	set(command.in + QPC_AT, qpc_rq_type, 1);
	set(command.in + QPC_AT, qpc_srqn_rmpn_xrqn, number_in(&made));
	qp = connected_qp(&rig, command);
	assert_ok(mlx5dv_devx_subscribe_devx_event(channel, qp.object, 2, &last_wqe, 2));
	for (size_t i = 0; i < 3; i++)
		ring_recv(&pool, sge_at(rig.ep, 100 * i, 100));
	command = mailbox_of(MODIFY_RMP, number_in(&made));
	set(command.in, rmp_in_rmp_state, 1);
	set(command.in, rmp_in_modify_lwm, 1);
	set(command.in + RMPC_AT, rmpc_state, 1);
	set(command.in + RMPC_AT, rmpc_lwm, 2);
	assert_ok(try_modify(rmp, &command));

	for (uint16_t i = 0; i < 2; i++) {
		assert_false(is_readable(channel->fd, 0));
		complete_send(rig.ep, IBV_WC_SUCCESS, IBV_WR_SEND, .offset = 999, .length = 100);
		expect_cqe(&rig.cq.ring, MLX5_CQE_RESP_SEND, i);
	}
	expect_devx_event(channel, 1, EVENT_SRQ_LIMIT, number_in(&made));
	assert_int_equal(
		get(query(rmp, QUERY_RMP, number_in(&made)).out + RMPC_AT, rmpc_hw_counter), 2);
	command = mailbox_of(TO_ERR_QP, qp.ring.qpn);
	assert_ok(try_modify(qp.object, &command));
	expect_devx_event(channel, 2, EVENT_SRQ_LAST_WQE, qp.ring.qpn);
	assert_int_equal(mlx5dv_devx_obj_destroy(rmp), EBUSY);
}

TEST(keys_cover_a_umem_or_other_keys)
{
	struct rig rig = open_rig(1);
	struct mailbox command = mailbox_of(CREATE_MKEY, 0);
	uint8_t *mkc = command.in + MKC_AT, *klm = command.in + OBJECT_MAILBOX_BYTES;
	size_t offset = carve(&rig.kit, 200);
	uint32_t key;

	connect_locally(rig.ep, rig.ep);
	set(mkc, mkc_access_mode_1_0, 1);
	set(mkc, mkc_lw, 1);
	set(mkc, mkc_rw, 1);
	set(mkc, mkc_pd, rig.pdn);
	set(mkc, mkc_mkey_7_0, 0x42);
	set(mkc, mkc_start_addr, rig.ep->remote.addr);
	set(mkc, mkc_len, 200);
	set(command.in, mkey_in_mkey_umem_id, rig.kit.umem.handle->umem_id);
	set(command.in, mkey_in_mkey_umem_offset, offset);
	must_create(rig.ep->context, &command);
	key = number_in(&command) << 8 | 0x42;
	fill_pattern(rig.ep->buf, 200, 1);
	complete_send(rig.ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 200, .rkey = key);
	assert_pattern(rig.kit.umem.memory + offset, 200, 1);

	set(mkc, mkc_access_mode_1_0, 2);
	set(mkc, mkc_len, 50);
	set(mkc, mkc_translations_octword_size, 4);
	set(command.in, mkey_in_translations_octword_actual_size, 1);
	set(klm, klm_byte_count, 50);
	set(klm, klm_mkey, key);
	set(klm, klm_address, rig.ep->remote.addr + 150);
	must_create(rig.ep->context, &command);
	key = number_in(&command) << 8 | 0x42;
	complete_send(rig.ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 50, .rkey = key);
	assert_pattern(rig.kit.umem.memory + offset + 150, 50, 1);
	complete_send(rig.ep, REFUSED_IN_LOOP, IBV_WR_RDMA_WRITE, .length = 51, .rkey = key);
}

TEST(a_umem_counts_as_pinned_and_a_key_over_it_does_not)
{
	struct mailbox command = mailbox_of(CREATE_MKEY, 0);
	struct ibv_context *context;
	struct kit kit;

	setenv("VERBATIM_FAULT", "memlock:limit=1MiB", 1);
	context = open_context();
	kit = kit_for(context);
	assert_refused(mlx5dv_devx_umem_reg(context, kit.umem.memory, 1, 0), ENOMEM);
	set(command.in + MKC_AT, mkc_access_mode_1_0, 1);
	set(command.in + MKC_AT, mkc_pd, pdn_of(owned(ibv_alloc_pd(context))));
	set(command.in + MKC_AT, mkc_len, KIT_BYTES);
	set(command.in, mkey_in_mkey_umem_id, kit.umem.handle->umem_id);
	destroy(must_create(context, &command));
	destroy(kit.umem.handle);
	assert_ok(mlx5dv_devx_umem_dereg(mlx5dv_devx_umem_reg(context, kit.umem.memory, 1, 0)));
}

TEST(the_widest_receives_that_are_advertised_can_be_made)
{
	struct rig rig = open_rig(1);
	struct mailbox qp = rig_qp_command(&rig), rmp = rmp_command(&rig.kit, rig.pdn);

	set(qp.in + QPC_AT, qpc_log_rq_stride, 5);
	must_create(rig.ep->context, &qp);
	set(rmp.in + RMPC_AT, rmpc_wq_type, 0);
	set(rmp.in + RMPC_AT, rmpc_log_wq_stride, 9);
	must_create(rig.ep->context, &rmp);
}

static const struct {
	const char *name;
	size_t at;
	const struct field *field;
	uint64_t value;
	enum status status;
} bad_fields[] = {
/* clang-format off */
#define BAD(at, field, value, status) { #field, at, &(field), value, STATUS_BAD_##status }
	/* clang-format on */
	BAD(QPC_AT, qpc_st, 9, PARAMETER),
	BAD(QPC_AT, qpc_pd, 0xabcdef, RESOURCE),
	BAD(QPC_AT, qpc_cqn_rcv, 0xabcdef, RESOURCE),
	BAD(QPC_AT, qpc_uar_page, 0, RESOURCE),
	BAD(QPC_AT, qpc_log_rq_stride, 7, PARAMETER),
	BAD(QPC_AT, qpc_dbr_addr, KIT_BYTES - 4, PARAMETER),
	BAD(0, qp_in_wq_umem_id, 999, RESOURCE),
	BAD(0, qp_in_wq_umem_offset, UINT64_MAX - 63, PARAMETER),
};

TEST_EACH(a_bad_field_is_named, bad_fields)
{
	struct mailbox command;
	struct rig rig;

	setenv("VERBATIM_EXPLAIN", "1", 1);
	rig = open_rig(1);
	command = rig_qp_command(&rig);
	set(command.in + row->at, *row->field, row->value);
	capture_stderr();
	assert_refused(try_create(rig.ep->context, &command), EREMOTEIO);
	assert_contains(captured_stderr(), row->field->name);
	assert_int_equal(get(command.out, out_status), row->status);
	assert_int_not_equal(get(command.out, out_syndrome), 0);
}

static void check_failure(int result, int error, const struct mailbox *command, enum status status)
{
	assert_int_equal(result, error);
	assert_int_equal(get(command->out, out_status), status);
	assert_int_not_equal(get(command->out, out_syndrome), 0);
}

/* Linux: devx_is_general_cmd() and its neighbours, devx_is_valid_obj_id() */
TEST(what_linux_does_not_pass_on_is_einval_and_has_no_answer)
{
	struct rig rig = open_rig(1);
	struct ibv_context *context = rig.ep->context;
	struct devx_qp qp = connected_qp(&rig, rig_qp_command(&rig));
	const struct {
		struct mailbox command;
		struct mlx5dv_devx_obj *object;
	} refused[] = {
		{ mailbox_of(0x7777, 0) },
		{ mailbox_of(CREATE_QP, 0) },
		{ mailbox_of(QUERY_SPECIAL_CONTEXTS, 0) },
		{ mailbox_of(QUERY_HCA_VPORT_GID, 0) },
		{ mailbox_of(RTS2SQD_QP, qp.ring.qpn), qp.object },
		{ mailbox_of(TO_ERR_QP, qp.ring.qpn + 1), qp.object },
		{ mailbox_of(TO_ERR_QP, qp.ring.qpn), rig.cq.object },
	};
	struct mailbox c;

	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		c = refused[i].command;
		fill_pattern(c.out, HEADER_BYTES, i);
		assert_int_equal(refused[i].object ? try_modify(refused[i].object, &c)
						   : try_general(context, &c),
				 EINVAL);
		assert_pattern(c.out, HEADER_BYTES, i);
	}
	c = mailbox_of(QUERY_HCA_CAP, 0);
	assert_int_equal(mlx5dv_devx_general_cmd(context, c.in, 8, c.out, 16), EINVAL);
	c = mailbox_of(ALLOC_PD, 0);
	c.in[5] = 1; /* vhca_tunnel_id */
	assert_refused(try_create(context, &c), EINVAL);
}

/* Linux: is_legacy_obj_event_num() */
TEST(events_that_never_come_can_be_subscribed_to)
{
	static const uint16_t events[] = { 0x01, 0x07, 0x18, 0x1c, 0x1d };
	struct rig rig = open_rig(1);

	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		assert_non_null(subscribed_channel(rig.ep->context, rig.cq.object, events[i], i));
}

TEST(bad_commands_get_a_status)
{
	struct rig rig = open_rig(1);
	struct ibv_context *context = rig.ep->context;
	struct devx_qp qp = make_qp(&rig.kit, rig_qp_command(&rig));
	struct mailbox c = mailbox_of(0xb77, 0);

	check_failure(try_general(context, &c), EREMOTEIO, &c, STATUS_BAD_OPCODE);
	c = transition_command(RST2INIT_QP, qp.ring.qpn, &rig.ep->local);
	check_failure(mlx5dv_devx_obj_modify(qp.object, c.in, 64, c.out, 16), EREMOTEIO, &c,
		      STATUS_BAD_INPUT_LENGTH);
	c = transition_command(RTR2RTS_QP, qp.ring.qpn, &rig.ep->local);
	check_failure(try_modify(qp.object, &c), EREMOTEIO, &c, STATUS_BAD_QP_STATE);
	c = mailbox_of(QUERY_QP, qp.ring.qpn);
	check_failure(mlx5dv_devx_obj_query(qp.object, c.in, 16, c.out, 32), EREMOTEIO, &c,
		      STATUS_BAD_OUTPUT_LENGTH);
}

TEST(what_is_in_use_stays_and_what_is_gone_is_stale)
{
	struct rig rig = open_rig(1);
	struct mailbox made = mailbox_of(ALLOC_PD, 0), command;
	struct mlx5dv_devx_obj *pd = must_create(rig.ep->context, &made);
	struct devx_qp qp;

	command = qp_command(&rig.kit, number_in(&made), rig.cq.ring.dv.cqn);
	qp = make_qp(&rig.kit, command);
	assert_int_equal(mlx5dv_devx_obj_destroy(pd), EBUSY);
	assert_int_equal(mlx5dv_devx_obj_destroy(rig.cq.object), EBUSY);
	assert_int_equal(mlx5dv_devx_umem_dereg(rig.kit.umem.handle), EBUSY);
	destroy(qp.object);
	destroy(pd);
	assert_refused(try_create(rig.ep->context, &command), EREMOTEIO);
	assert_int_equal(get(command.out, out_status), STATUS_BAD_RESOURCE);
}

TEST(closing_a_context_destroys_its_objects)
{
	size_t descriptors = count_descriptors();
	struct ibv_context *context = open_context();
	struct mailbox pd = mailbox_of(ALLOC_PD, 0);
	struct kit kit = kit_for(context);
	struct devx_cq cq = make_cq(&kit, cq_command(&kit, 2));

	assert_non_null(try_create(context, &pd));
	disown(make_qp(&kit, qp_command(&kit, number_in(&pd), cq.ring.dv.cqn)).object);
	disown(subscribed_channel(context, cq.object, EVENT_COMPLETION, 0));
	disown(cq.object);
	disown(kit.uar);
	disown(kit.umem.handle);
	destroy(context);
	assert_int_equal(count_descriptors(), descriptors);
}

TEST(rings_keep_their_pages_and_leave_new_ones_alone)
{
	struct rig rig = open_rig(2);
	struct devx_qp qp = connected_qp(&rig, rig_qp_command(&rig));
	uint8_t *memory = rig.kit.umem.memory;

	ring_recv(&qp.ring, sge_at(rig.ep, 100, 100));
	assert_ptr_equal(mmap(memory, KIT_BYTES, PROT_READ | PROT_WRITE,
			      MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
			 memory);
	fill_pattern(rig.ep->buf, 100, 1);
	capture_stderr();
	complete_send(rig.ep, IBV_WC_SUCCESS, IBV_WR_SEND, .length = 100);
	assert_contains(captured_stderr(), "is stale");
	assert_pattern(rig.ep->buf + 100, 100, 1);
	assert_zero(memory, KIT_BYTES);
}
