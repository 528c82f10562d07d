// SPDX-License-Identifier: BSD-2-Clause
// What an open device with one used connection costs a process: resident memory, and CPU while
// idle.
#include <err.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
	MESSAGE_SIZE = 1 << 16,
	MESSAGES = 256,
	IDLE_SECONDS = 2
};

static char buffers[2][MESSAGE_SIZE];
static int peer;

#define MUST(condition) ((condition) ? (void)0 : err(1, "%s", #condition))

static double resident_mib(void)
{
	FILE *statm = fopen("/proc/self/statm", "r");
	long pages;

	MUST(statm && fscanf(statm, "%*d %ld", &pages) == 1);
	fclose(statm);
	return (double)pages * getpagesize() / (1 << 20);
}

static double cpu_seconds(void)
{
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return used.tv_sec + used.tv_nsec * 1e-9;
}

static uint32_t exchange(uint32_t value)
{
	MUST(write(peer, &value, sizeof(value)) == sizeof(value));
	MUST(read(peer, &value, sizeof(value)) == sizeof(value));
	return value;
}

static void connect_qp(struct ibv_qp *qp)
{
	struct ibv_port_attr port;
	struct ibv_qp_attr attr = { .port_num = 1,
				    .path_mtu = IBV_MTU_4096,
				    .min_rnr_timer = 1,
				    .timeout = 14,
				    .retry_cnt = 7,
				    .rnr_retry = 7 };

	MUST(!ibv_query_port(qp->context, 1, &port));
	attr.ah_attr = (struct ibv_ah_attr){ .dlid = exchange(port.lid), .port_num = 1 };
	attr.dest_qp_num = exchange(qp->qp_num);

	attr.qp_state = IBV_QPS_INIT;
	MUST(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	MUST(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				    IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				    IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

static struct ibv_qp *open_qp(void)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC,
					 .cap = { 128, 128, 1, 1 },
					 .sq_sig_all = 1 };
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_qp *qp;

	MUST(devices && *devices);
	MUST(context = ibv_open_device(*devices));
	MUST(pd = ibv_alloc_pd(context));
	MUST(attr.send_cq = attr.recv_cq = ibv_create_cq(context, 256, NULL, NULL, 0));
	MUST(qp = ibv_create_qp(pd, &attr));
	connect_qp(qp);
	return qp;
}

static void swap_message(struct ibv_qp *qp, uint32_t lkey)
{
	struct ibv_sge from = { (uintptr_t)buffers[0], MESSAGE_SIZE, lkey };
	struct ibv_sge to = { (uintptr_t)buffers[1], MESSAGE_SIZE, lkey };
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND, .sg_list = &from, .num_sge = 1 },
			   *bad_send;
	struct ibv_recv_wr recv = { .sg_list = &to, .num_sge = 1 }, *bad_recv;
	struct ibv_wc wc;

	MUST(!ibv_post_recv(qp, &recv, &bad_recv));
	exchange(0);
	MUST(!ibv_post_send(qp, &send, &bad_send));
	for (int done = 0; done < 2;) {
		int found = ibv_poll_cq(qp->send_cq, 1, &wc);

		MUST(found == 0 || (found == 1 && wc.status == IBV_WC_SUCCESS));
		done += found;
	}
}

int main(void)
{
	double memory, cpu;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	int ends[2];
	pid_t child;

	MUST(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	MUST((child = fork()) >= 0);
	peer = ends[child == 0];
	close(ends[child != 0]);
	memset(buffers, 1, sizeof(buffers));

	memory = resident_mib();
	qp = open_qp();
	MUST(mr = ibv_reg_mr(qp->pd, buffers, sizeof(buffers), IBV_ACCESS_LOCAL_WRITE));
	for (int i = 0; i < MESSAGES; i++)
		swap_message(qp, mr->lkey);
	memory = resident_mib() - memory;

	sleep(1);
	cpu = cpu_seconds();
	sleep(IDLE_SECONDS);
	cpu = cpu_seconds() - cpu;
	exchange(0);
	if (child) {
		printf("resident %.2f MiB\nidle %.4f %%\n", memory, 100 * cpu / IDLE_SECONDS);
		wait(NULL);
	}
	return 0;
}
