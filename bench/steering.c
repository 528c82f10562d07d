// SPDX-License-Identifier: BSD-2-Clause
/* steering RULES: what a rule's insertion and a frame cost in a table of so many exact matches. */
#include <endian.h>
#include <infiniband/mlx5dv.h>
#include <string.h>

#include "setup.h"

enum {
	FRAME_BYTES = 64,
	BURST = 32,
	FRAMES = 1 << 20,
	INSERTIONS = 100000,
	SOURCE_MAC_AT = 6,
	MATCH_OUTER = 1
};

/* A struct mlx5dv_flow_match_parameters, which begins with the source's MAC address. */
struct match {
	size_t size;
	__be32 words[16];
};

static uint8_t frames[2 * BURST][FRAME_BYTES];

static struct ibv_qp *ready_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_RAW_PACKET, .send_cq = cq, .recv_cq = cq, .cap = { 64, 64, 1, 1 }
	};
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	MUST(qp && !ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT));
	for (attr.qp_state++; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	return qp;
}

/* Of a table to which the root sends everything. */
static struct mlx5dv_dr_matcher *make_matcher(struct ibv_context *context)
{
	struct match all = { sizeof(all.words) }, mask = { sizeof(mask.words), { UINT32_MAX } };
	struct mlx5dv_dr_table *root, *table;
	struct mlx5dv_dr_matcher *matcher;
	struct mlx5dv_dr_domain *domain;
	struct mlx5dv_dr_action *jump;

	MUST(domain = mlx5dv_dr_domain_create(context, MLX5DV_DR_DOMAIN_TYPE_NIC_RX));
	MUST(root = mlx5dv_dr_table_create(domain, 0));
	MUST(table = mlx5dv_dr_table_create(domain, 1));
	MUST(jump = mlx5dv_dr_action_create_dest_table(table));
	MUST(matcher = mlx5dv_dr_matcher_create(root, 0, 0, (void *)&all));
	MUST(mlx5dv_dr_rule_create(matcher, (void *)&all, 1, &jump));
	MUST(matcher = mlx5dv_dr_matcher_create(table, 0, MATCH_OUTER, (void *)&mask));
	return matcher;
}

/* Fills the table as often as it takes to make INSERTIONS, and leaves it full. */
static double insert(struct mlx5dv_dr_matcher *matcher, struct ibv_qp *qp, uint32_t count)
{
	static struct mlx5dv_dr_rule *rules[INSERTIONS];
	struct mlx5dv_dr_action *to_qp = mlx5dv_dr_action_create_dest_ibv_qp(qp);
	struct match value = { sizeof(value.words) };
	double seconds = 0;

	for (uint32_t made = 0; made < INSERTIONS; made += count) {
		for (uint32_t i = 0; made && i < count; i++)
			MUST(!mlx5dv_dr_rule_destroy(rules[i]));
		seconds -= now();
		for (uint32_t i = 0; i < count; i++) {
			value.words[0] = htobe32(i);
			MUST(rules[i] = mlx5dv_dr_rule_create(matcher, (void *)&value, 1, &to_qp));
		}
		seconds += now();
	}
	return seconds / INSERTIONS;
}

/* Each frame is for another rule than the last, all over the table. */
static double pass_frames(struct ibv_qp *qp, const struct ibv_mr *mr, uint32_t count)
{
	const double start = now();

	for (uint32_t sent = 0; sent < FRAMES;) {
		struct ibv_wc wc[BURST];

		for (int i = 0; i < BURST; i++, sent++) {
			const __be32 source = htobe32(sent * UINT64_C(7919) % count);
			struct ibv_sge out = { (uintptr_t)frames[i], FRAME_BYTES, mr->lkey },
				       in = { (uintptr_t)frames[BURST + i], FRAME_BYTES, mr->lkey };
			struct ibv_send_wr send = { .sg_list = &out,
						    .num_sge = 1,
						    .opcode = IBV_WR_SEND,
						    .send_flags =
							    i + 1 < BURST ? 0 : IBV_SEND_SIGNALED },
					   *bad_send;
			struct ibv_recv_wr receive = { .sg_list = &in, .num_sge = 1 }, *bad_receive;

			memcpy(&frames[i][SOURCE_MAC_AT], &source, sizeof(source));
			MUST(!ibv_post_recv(qp, &receive, &bad_receive));
			MUST(!ibv_post_send(qp, &send, &bad_send));
		}
		for (int left = BURST + 1, got; left; left -= got) {
			MUST((got = ibv_poll_cq(qp->recv_cq, BURST, wc)) >= 0);
			for (int i = 0; i < got; i++)
				MUST(!wc[i].status);
		}
	}
	return (now() - start) / FRAMES;
}

int main(int argc, char **argv)
{
	const uint32_t count = argc > 1 ? strtoul(argv[1], NULL, 0) : 0;
	struct ibv_pd *pd = open_pd();
	struct ibv_mr *mr = ibv_reg_mr(pd, frames, sizeof(frames), IBV_ACCESS_LOCAL_WRITE);
	struct ibv_qp *qp = ready_qp(pd, ibv_create_cq(pd->context, 128, NULL, NULL, 0));

	MUST(mr && count && INSERTIONS % count == 0);
	printf("insertion_of_%u %.1f ns\n", count,
	       insert(make_matcher(pd->context), qp, count) * 1e9);
	printf("frame_past_%u %.1f ns\n", count, pass_frames(qp, mr, count) * 1e9);
	return 0;
}
