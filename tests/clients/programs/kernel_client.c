// SPDX-License-Identifier: BSD-2-Clause
/* A kernel-style client that changes its signals and its stderr once it has the device. */
#include <assert.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
#include <verbatim/ib_verbs.h>

static struct ib_device *device;

static int add(struct ib_device *added)
{
	device = added;
	return 0;
}

static void send_from(struct ib_qp *qp, void *memory)
{
	struct ib_qp_attr attr = { .port_num = 1 };
	struct ib_sge sge = { (uintptr_t)memory, 8, qp->pd->local_dma_lkey };
	struct rdma_ah_attr path = { .type = RDMA_AH_ATTR_TYPE_IB, .ib.dlid = 1, .port_num = 1 };
	struct ib_ud_wr wr = { .wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 },
			       .ah = rdma_create_ah(qp->pd, &path, 0),
			       .remote_qpn = qp->qp_num };
	static const int masks[] = { 0, IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY, 0,
				     IB_QP_SQ_PSN };
	struct ib_wc wc;

	for (; attr.qp_state <= IB_QPS_RTS; attr.qp_state++)
		assert(!ib_modify_qp(qp, &attr, IB_QP_STATE | masks[attr.qp_state]));
	assert(!ib_post_send(qp, &wr.wr, NULL));
	while (!ib_poll_cq(qp->send_cq, 1, &wc))
		;
	puts(ib_wc_status_msg(wc.status));
}

int main(void)
{
	static struct ib_client client = { .name = "client", .add = add };
	void *const lost = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ib_qp_init_attr init = { .cap = { 1, 1, 1, 1 }, .qp_type = IB_QPT_UD };
	struct ib_qp *qp;
	sigset_t all;

	assert(!ib_register_client(&client));
	init.send_cq = init.recv_cq = ib_alloc_cq(device, NULL, 4, 0, IB_POLL_DIRECT);
	qp = ib_create_qp(ib_alloc_pd(device, 0), &init);
	signal(SIGSEGV, SIG_DFL);
	dup2(open("log", O_WRONLY | O_CREAT, 0600), STDERR_FILENO);
	send_from(qp, lost);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	send_from(qp, lost);
	_exit(fflush(stdout));
}
