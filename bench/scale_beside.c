// SPDX-License-Identifier: BSD-2-Clause
/*
 * Usage: scale_beside KIND COUNT
 * The CPU time of each operation beside COUNT idle objects of a kind. Flows need Ethernet.
 */
#include <infiniband/mlx5dv.h>
#include <infiniband/tm_types.h>
#include <stdbool.h>
#include <string.h>

#include "setup.h"

enum {
	BURSTS = 9,
	DEPTH = 16,
	GROUP_LID = 0xc001,
	FRAME = 64,
	MAX_TAGS = 127,
	BUSY = 0xffff, /* numbers the group, flow or tag that is at work */
};

static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static struct ibv_qp *busy;

static struct ibv_qp *looped_qp(void)
{
	struct ibv_qp *qp = create_qp(pd, cq, DEPTH, DEPTH);

	connect_qp(qp, qp->qp_num);
	return qp;
}

static void open_unconnected(enum ibv_qp_type type, int init_mask, int rts_mask)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };

	MUST(busy = ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .qp_type = type,
								  .send_cq = cq,
								  .recv_cq = cq,
								  .cap = { DEPTH, DEPTH, 1, 1 } }));
	MUST(!ibv_modify_qp(busy, &attr, IBV_QP_STATE | IBV_QP_PORT | init_mask));
	attr.qp_state = IBV_QPS_RTR;
	MUST(!ibv_modify_qp(busy, &attr, IBV_QP_STATE));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(busy, &attr, IBV_QP_STATE | rts_mask));
}

static void exchange(struct ibv_qp *qp)
{
	post_recv(qp, mr, FRAME);
	post_send(qp, mr, FRAME);
	complete(cq, 2, IBV_WC_SUCCESS);
}

static void send_and_receive(void)
{
	exchange(busy);
}

/* QPs, which share the CQ and have all been used. */

static void open_qps(void)
{
	busy = looped_qp();
}

static void add_qp(int number)
{
	(void)number;
	exchange(looped_qp());
}

static void create_and_destroy_qp(void)
{
	MUST(!ibv_destroy_qp(looped_qp()));
}

static void query_qp(void)
{
	MUST(!ibv_query_qp(busy, &(struct ibv_qp_attr){ 0 }, IBV_QP_STATE,
			   &(struct ibv_qp_init_attr){ 0 }));
}

static void resize_cq(void)
{
	MUST(!ibv_resize_cq(cq, 4 * DEPTH) && !ibv_resize_cq(cq, DEPTH));
}

/* Multicast groups */

static struct ibv_ah *group;

static union ibv_gid mgid(int number)
{
	return (union ibv_gid){ .raw = { 0xff, 0x12, [14] = number >> 8, number } };
}

static void add_group(int number)
{
	const union ibv_gid gid = mgid(number);

	MUST(!ibv_attach_mcast(busy, &gid, GROUP_LID));
}

static void open_groups(void)
{
	struct ibv_ah_attr path = {
		.grh.dgid = mgid(BUSY), .dlid = GROUP_LID, .is_global = 1, .port_num = 1
	};

	open_unconnected(IBV_QPT_UD, IBV_QP_PKEY_INDEX | IBV_QP_QKEY, IBV_QP_SQ_PSN);
	MUST(group = ibv_create_ah(pd, &path));
	add_group(BUSY);
}

static void send_to_group(void)
{
	struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_SEND,
					.send_flags = IBV_SEND_SIGNALED,
					.wr.ud = { group, 0xffffff } };

	post_recv(busy, mr, FRAME);
	MUST(!ibv_post_send(busy, &wr, &bad));
	complete(cq, 2, IBV_WC_SUCCESS);
}

static void attach_and_detach(void)
{
	const union ibv_gid gid = mgid(BUSY - 1);

	add_group(BUSY - 1);
	MUST(!ibv_detach_mcast(busy, &gid, GROUP_LID));
}

/* Flows, by destination, with four masks and priorities among them. */

static struct ibv_flow *create_flow(int number)
{
	struct {
		struct ibv_flow_attr attr;
		struct ibv_flow_spec_eth eth;
	} rule = {
		{ .size = sizeof(rule), .priority = number % 4, .num_of_specs = 1, .port = 1 },
		{ IBV_FLOW_SPEC_ETH, sizeof(rule.eth), .val.dst_mac = { number >> 8, number },
		  .mask.dst_mac = { 0xff, 0xff, number / 4 % 4 } },
	};
	struct ibv_flow *flow;

	MUST(flow = ibv_create_flow(busy, &rule.attr));
	return flow;
}

static void add_flow(int number)
{
	create_flow(number);
}

static void open_flows(void)
{
	open_unconnected(IBV_QPT_RAW_PACKET, 0, 0);
	add_flow(BUSY);
	memset(mr->addr, 0xff, 2);
}

static void create_and_destroy_flow(void)
{
	MUST(!ibv_destroy_flow(create_flow(BUSY - 1)));
}

/* Taken rings. Each idle QP has a taken CQ, and every other one has failed. */

static struct mlx5dv_qp ring;

static struct ibv_qp *create_rings(void)
{
	struct mlx5dv_obj objects = { .qp.out = &(struct mlx5dv_qp){ 0 },
				      .cq.out = &(struct mlx5dv_cq){ 0 } };

	MUST(objects.cq.in = ibv_create_cq(pd->context, 2, NULL, NULL, 0));
	objects.qp.in = create_qp(pd, objects.cq.in, 1, 1);
	connect_qp(objects.qp.in, objects.qp.in->qp_num);
	MUST(!mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ));
	return objects.qp.in;
}

static void add_rings(int number)
{
	struct ibv_qp_attr attr = { .qp_state = number % 2 ? IBV_QPS_ERR : IBV_QPS_RTS };

	MUST(!ibv_modify_qp(create_rings(), &attr, IBV_QP_STATE));
}

static void open_rings(void)
{
	busy = looped_qp();
	MUST(!mlx5dv_init_obj(&(struct mlx5dv_obj){ .qp = { busy, &ring } }, MLX5DV_OBJ_QP));
}

static void ring_a_nop(void)
{
	static uint16_t counter;
	struct mlx5_wqe_ctrl_seg *control = ring.sq.buf;

	control += (size_t)4 * (counter % ring.sq.wqe_cnt);
	mlx5dv_set_ctrl_seg(control, counter++, MLX5_OPCODE_NOP, 0, busy->qp_num,
			    MLX5_WQE_CTRL_CQ_UPDATE, 1, 0, 0);
	__atomic_store_n(&ring.dbrec[MLX5_SND_DBR], htobe32(counter), __ATOMIC_RELEASE);
	memcpy(ring.bf.reg, control, sizeof(uint64_t));
	complete(cq, 1, IBV_WC_SUCCESS);
}

static void create_and_destroy_rings(void)
{
	struct ibv_qp *qp = create_rings();
	struct ibv_cq *own = qp->send_cq;

	MUST(!ibv_destroy_qp(qp) && !ibv_destroy_cq(own));
}

static void rest(void)
{
	usleep(10000);
}

/* Tags */

static struct ibv_srq *srq;

static void add_tag(int number)
{
	struct ibv_sge sge = { (uintptr_t)mr->addr + FRAME, FRAME, mr->lkey };
	struct ibv_ops_wr *bad,
		op = { .opcode = IBV_WR_TAG_ADD, .tm.add = { 0, &sge, 1, number, UINT64_MAX } };

	MUST(!ibv_post_srq_ops(srq, &op, &bad));
}

static void open_tags(void)
{
	struct ibv_srq_init_attr_ex attr = {
		.attr = { DEPTH, 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ |
			     IBV_SRQ_INIT_ATTR_TM,
		.srq_type = IBV_SRQT_TM,
		.pd = pd,
		.cq = cq,
		.tm_cap = { MAX_TAGS, DEPTH },
	};

	MUST(srq = ibv_create_srq_ex(pd->context, &attr));
	MUST(busy = ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .qp_type = IBV_QPT_RC,
								  .send_cq = cq,
								  .recv_cq = cq,
								  .srq = srq,
								  .cap = { DEPTH, 0, 1 } }));
	connect_qp(busy, busy->qp_num);
	*(struct ibv_tmh *)mr->addr = (struct ibv_tmh){ IBV_TMH_EAGER, .tag = htobe64(BUSY) };
}

static void match_tag(void)
{
	add_tag(BUSY);
	post_send(busy, mr, FRAME);
	complete(cq, 2, IBV_WC_SUCCESS);
}

struct operation {
	const char *name;
	void (*run)(void);
	int burst;
	bool by_device; /* its time is that of the device's thread, and not the caller's */
};

static const struct kind {
	const char *name;
	void (*open)(void);
	void (*add)(int number);
	struct operation operations[5];
} kinds[] = {
	{ "qps",
	  open_qps,
	  add_qp,
	  { { "message", send_and_receive, 2000 },
	    { "create", create_and_destroy_qp, 500 },
	    { "query", query_qp, 2000 },
	    { "resize", resize_cq, 2000 } } },
	{ "groups",
	  open_groups,
	  add_group,
	  { { "message", send_to_group, 2000 }, { "attach", attach_and_detach, 500 } } },
	{ "flows",
	  open_flows,
	  add_flow,
	  { { "frame", send_and_receive, 2000 }, { "create", create_and_destroy_flow, 2000 } } },
	{ "rings",
	  open_rings,
	  add_rings,
	  { { "wqe", ring_a_nop, 200, true },
	    { "create", create_and_destroy_rings, 200 },
	    { "rest", rest, 10, true } } },
	{ "tags", open_tags, add_tag, { { "match", match_tag, 2000 } } },
	{ 0 },
};

static double cpu_seconds(const struct operation *operation)
{
	const double own = seconds_on(CLOCK_THREAD_CPUTIME_ID);

	return operation->by_device ? seconds_on(CLOCK_PROCESS_CPUTIME_ID) - own : own;
}

static void measure(const struct operation *operation)
{
	double bursts[BURSTS];

	for (int burst = 0; burst < BURSTS; burst++) {
		const double start = cpu_seconds(operation);

		for (int i = 0; i < operation->burst; i++)
			operation->run();
		bursts[burst] = (cpu_seconds(operation) - start) / operation->burst;
	}
	printf("%s %.3f us\n", operation->name, percentile(bursts, BURSTS, 50) * 1e6);
}

int main(int argc, char **argv)
{
	const long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
	const struct kind *kind = kinds;

	while (count > 0 && kind->name && strcmp(kind->name, argv[1]) != 0)
		kind++;
	if (count <= 0 || !kind->name)
		errx(2, "usage: scale_beside qps|groups|flows|rings|tags COUNT");
	pd = open_pd();
	mr = register_zeros(pd, 4096);
	MUST(cq = ibv_cq_ex_to_cq(
		     ibv_create_cq_ex(pd->context, &(struct ibv_cq_init_attr_ex){ .cqe = DEPTH })));
	kind->open();
	for (int number = 0; number < count; number++)
		kind->add(number);
	for (const struct operation *operation = kind->operations; operation->name; operation++)
		measure(operation);
	return 0;
}
