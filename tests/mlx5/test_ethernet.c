// SPDX-License-Identifier: BSD-2-Clause
/* Frames through queues that DEVX has made, as DPDK drives them. */
#include "flows.h"
#include "support/raw.h"
#include "verbs/raw_frames.h"

struct port {
	struct endpoint *ep; /* for its context, PD and region */
	struct ring_cq sent, received;
	struct ring_qp sq, rq;
	struct mlx5dv_devx_obj *misses;
	uint32_t misses_id;
};

static uint32_t create(struct kit *kit, struct mailbox command, struct mlx5dv_devx_obj **object)
{
	struct mlx5dv_devx_obj *made = must_create(kit->context, &command);

	if (object)
		*object = made;
	return number_in(&command);
}

static struct ring_qp make_queue(struct kit *kit, struct mailbox command, enum opcode modify)
{
	uint8_t *ring = kit->umem.memory + get(command.in + WQ_AT, wq_wq_umem_offset);
	struct ring_qp queue = { .dv = { .dbrec = (void *)(kit->umem.memory +
							   get(command.in + WQ_AT, wq_dbr_addr)),
					 .sq = { ring, QUEUE_DEPTH, 64 },
					 .rq = { ring, QUEUE_DEPTH, 16 },
					 .bf.reg = kit->uar->reg_addr } };
	struct mlx5dv_devx_obj *object;

	queue.qpn = create(kit, command, &object);
	command = ready_command(modify, queue.qpn);
	assert_ok(try_modify(object, &command));
	assert_int_equal(try_modify(object, &command), EREMOTEIO);
	return queue;
}

static struct port open_port(bool compresses)
{
	struct port port = { raw_endpoint() };
	struct kit kit = kit_for(port.ep->context);
	struct mailbox cq = cq_command(&kit, LOG_QUEUE_DEPTH);
	const uint32_t pdn = pdn_of(port.ep->pd);
	/* A TIR takes nothing from its own domain. */
	const uint32_t out = create(&kit, mailbox_of(ALLOC_TRANSPORT_DOMAIN, 0), NULL);
	const uint32_t in = create(&kit, mailbox_of(ALLOC_TRANSPORT_DOMAIN, 0), NULL);
	const uint32_t tis = create(&kit, tis_command(out), NULL);
	struct mlx5dv_devx_obj *tir;

	set(cq.in + CQC_AT, compression_cqe_comp_en, compresses);
	port.received = make_cq(&kit, cq).ring;
	port.sent = make_cq(&kit, cq_command(&kit, LOG_QUEUE_DEPTH)).ring;
	port.misses_id = create(&kit, mailbox_of(ALLOC_Q_COUNTER, 0), &port.misses);
	port.sq = make_queue(&kit, queue_command(&kit, CREATE_SQ, pdn, port.sent.dv.cqn, tis),
			     MODIFY_SQ);
	port.rq = make_queue(
		&kit, queue_command(&kit, CREATE_RQ, pdn, port.received.dv.cqn, port.misses_id),
		MODIFY_RQ);
	create(&kit, tir_command(in, port.rq.qpn), &tir);
	lead_to(own_matcher(mlx5dv_create_flow_matcher(
			kit.context, &(struct mlx5dv_flow_matcher_attr){ .match_mask = NO_MATCH })),
		tir);
	return port;
}

static void transmit(struct port *port, uint8_t checksums)
{
	struct mlx5_wqe_eth_seg ethernet = { .cs_flags = checksums };
	struct wqe wqe = wqe_of(MLX5_OPCODE_SEND, 0);
	struct frame frame = udp_frame(7);

	frame.udp.len = htons(30);
	memcpy(port->ep->buf + KIB, &frame, sizeof(frame));
	add_segment(&wqe, &ethernet, 16);
	add_pointer(&wqe, sge_at(port->ep, KIB, sizeof(frame)));
	expect_cqe(&port->sent, MLX5_CQE_REQ, ring_send(&port->sq, wqe));
}

TEST(a_port_hears_itself_once_a_second_context_is_open)
{
	struct port port = open_port(false);
	const uint16_t counter = ring_recv(&port.rq, sge_at(port.ep, 0, KIB));
	struct cqe cqe;

	transmit(&port, 0);
	expect_no_cqe(&port.received);

	/* mlx5_ib_enable_lb() */
	open_context();
	transmit(&port, MLX5_ETH_WQE_L3_CSUM | MLX5_ETH_WQE_L4_CSUM);
	cqe = expect_cqe(&port.received, MLX5_CQE_RESP_SEND, counter);
	assert_int_equal(be32toh(cqe.good.byte_cnt), sizeof(struct frame));
	assert_true(cqe.good.hds_ip_ext & MLX5_CQE_L3_OK && cqe.good.hds_ip_ext & MLX5_CQE_L4_OK);
	assert_true(has_good_checksums(port.ep->buf + ETH_HLEN));
}

static uint64_t misses_of(const struct port *port)
{
	struct mailbox command = mailbox_of(QUERY_Q_COUNTER, 0);

	set(command.in, q_counter_in_counter_set_id, port->misses_id);
	assert_ok(mlx5dv_devx_obj_query(port->misses, command.in, 0x20, command.out, 0x100));
	return get(command.out, q_counter_out_out_of_buffer);
}

TEST(a_frame_that_finds_no_receive_is_counted)
{
	struct port port = open_port(false);

	send_frame(raw_endpoint(), udp_frame(7));
	await_true(misses_of(&port) == 1);
	expect_no_cqe(&port.received);
}

/* Takes a plain CQE or a session, and marks its places invalid as drivers do. Returns its frames.
 */
static uint32_t take_session(struct ring_cq *cq)
{
	struct mlx5_cqe64 *first = (struct mlx5_cqe64 *)cq->dv.buf + cq->taken % QUEUE_DEPTH;
	uint32_t count;

	await_true(has_cqe(cq));
	count = (first->op_own >> 2 & 3) == 3 ? be32toh(first->byte_cnt) : 1;
	assert_in_range(count, 1, QUEUE_DEPTH - cq->taken % QUEUE_DEPTH);
	for (uint32_t i = 0; count > 1 && i < count; i++) {
		const __be32 *minis = (void *)&first[i < 8 ? 1 : 8];

		assert_int_equal(be32toh(minis[i % 8 * 2 + 1]), sizeof(struct frame));
	}
	for (uint32_t i = 0; i < count; i++)
		first[i].op_own = MLX5_CQE_INVALID << 4;
	cq->taken += count;
	/* DPDK's index has 16 bits. With fewer it starts again sooner. */
	write_record(cq->dv.dbrec, (uint8_t)cq->taken);
	return count;
}

TEST(a_burst_is_compressed_and_no_session_passes_the_rings_end)
{
	enum {
		BURST = 11
	};
	struct port port = open_port(true);
	struct endpoint *sender = raw_endpoint();
	struct ibv_sge sge = sge_at(sender, KIB, sizeof(struct frame));
	struct ibv_send_wr burst[BURST], *bad;
	unsigned int sessions = 0;

	*(struct frame *)(sender->buf + KIB) = udp_frame(7);
	for (int i = 0; i < BURST; i++)
		burst[i] = (struct ibv_send_wr){ .next = i + 1 < BURST ? &burst[i + 1] : NULL,
						 .sg_list = &sge,
						 .num_sge = 1,
						 .opcode = IBV_WR_SEND,
						 .send_flags = i ? 0 : IBV_SEND_SIGNALED };
	for (uint32_t round = 1; round <= 40; round++) {
		for (int i = 0; i < BURST; i++)
			ring_recv(&port.rq, sge_at(port.ep, 0, KIB));
		assert_ok(ibv_post_send(sender->qp, burst, &bad));
		expect_wc(sender->cq, 0, IBV_WC_SUCCESS);
		while (port.received.taken < round * BURST)
			sessions += take_session(&port.received) > 1;
	}
	assert_true(sessions);
}
