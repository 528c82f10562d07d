// SPDX-License-Identifier: BSD-2-Clause
/* Building queues with DEVX commands. */
#include "devx.h"

static int free_uar(void *uar)
{
	mlx5dv_devx_free_uar(uar);
	return 0;
}

static int deregister(void *umem)
{
	return mlx5dv_devx_umem_dereg(umem);
}

static int destroy_object(void *object)
{
	return mlx5dv_devx_obj_destroy(object);
}

static int destroy_channel(void *channel)
{
	mlx5dv_devx_destroy_event_channel(channel);
	return 0;
}

struct kit kit_for(struct ibv_context *context)
{
	struct kit kit = { .context = context, .umem.memory = owned_pages(KIT_BYTES) };

	kit.uar =
		own_with(mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_BF), free_uar, "UAR");
	kit.umem.handle = own_with(
		mlx5dv_devx_umem_reg(context, kit.umem.memory, KIT_BYTES, IBV_ACCESS_LOCAL_WRITE),
		deregister, "UMEM");
	return kit;
}

#define BOTH(mailbox) (mailbox)->in, sizeof((mailbox)->in), (mailbox)->out, sizeof((mailbox)->out)

struct mlx5dv_devx_obj *try_create(struct ibv_context *context, struct mailbox *mailbox)
{
	return mlx5dv_devx_obj_create(context, BOTH(mailbox));
}

struct mlx5dv_devx_obj *must_create(struct ibv_context *context, struct mailbox *mailbox)
{
	return own_with(try_create(context, mailbox), destroy_object, "a DEVX object");
}

int try_general(struct ibv_context *context, struct mailbox *mailbox)
{
	return mlx5dv_devx_general_cmd(context, BOTH(mailbox));
}

int try_modify(struct mlx5dv_devx_obj *object, struct mailbox *mailbox)
{
	return mlx5dv_devx_obj_modify(object, BOTH(mailbox));
}

struct mailbox query(struct mlx5dv_devx_obj *object, enum opcode opcode, uint32_t number)
{
	struct mailbox mailbox = mailbox_of(opcode, number);

	assert_ok(mlx5dv_devx_obj_query(object, BOTH(&mailbox)));
	return mailbox;
}

struct devx_cq make_cq(struct kit *kit, struct mailbox command)
{
	struct devx_cq cq = { .object = must_create(kit->context, &command) };

	cq.ring.dv = (struct mlx5dv_cq){
		.buf = kit->umem.memory + get(command.in, cq_in_cq_umem_offset),
		.dbrec = (void *)(kit->umem.memory + get(command.in + CQC_AT, cqc_dbr_addr)),
		.cqe_cnt = 1U << get(command.in + CQC_AT, cqc_log_cq_size),
		.cqe_size = 64,
		.cq_uar = kit->uar->base_addr,
		.cqn = number_in(&command),
	};
	return cq;
}

struct devx_qp make_qp(struct kit *kit, struct mailbox command)
{
	struct devx_qp qp = { .object = must_create(kit->context, &command) };
	uint8_t *rings = kit->umem.memory + get(command.in, qp_in_wq_umem_offset);
	size_t receives = get(command.in + QPC_AT, qpc_rq_type) ? 0 : QUEUE_DEPTH;

	qp.ring.qpn = number_in(&command);
	qp.ring.dv = (struct mlx5dv_qp){
		.dbrec = (void *)(kit->umem.memory + get(command.in + QPC_AT, qpc_dbr_addr)),
		.rq = { rings, receives, 16 },
		.sq = { rings + receives * 16, QUEUE_DEPTH, 64 },
		.bf.reg = kit->uar->reg_addr,
	};
	return qp;
}

void connect_devx(const struct devx_qp *qp, const struct address *remote)
{
	static const enum opcode steps[] = { RST2INIT_QP, INIT2RTR_QP, RTR2RTS_QP };

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		struct mailbox command = transition_command(steps[i], qp->ring.qpn, remote);

		assert_ok(try_modify(qp->object, &command));
	}
}

struct mlx5dv_devx_event_channel *subscribed_channel(struct ibv_context *context,
						     struct mlx5dv_devx_obj *object, uint16_t type,
						     uint64_t cookie)
{
	struct mlx5dv_devx_event_channel *channel = own_with(
		mlx5dv_devx_create_event_channel(context, 0), destroy_channel, "a channel");

	assert_ok(mlx5dv_devx_subscribe_devx_event(channel, object, sizeof(type), &type, cookie));
	return channel;
}

struct eqe await_eqe(struct mlx5dv_devx_event_channel *channel, uint64_t cookie, uint8_t type)
{
	struct {
		uint64_t cookie;
		struct eqe eqe;
	} event;

	assert_true(is_readable(channel->fd, DEADLINE_MS));
	assert_int_equal(mlx5dv_devx_get_event(channel, (void *)&event, sizeof(event)),
			 sizeof(event));
	assert_int_equal(event.cookie, cookie);
	assert_int_equal(get(event.eqe.bytes, eqe_event_type), type);
	return event.eqe;
}

void expect_devx_event(struct mlx5dv_devx_event_channel *channel, uint64_t cookie, uint8_t type,
		       uint32_t number)
{
	const struct eqe eqe = await_eqe(channel, cookie, type);

	assert_int_equal(get(eqe.bytes, eqe_qpn_rqn_sqn), number);
}
