// SPDX-License-Identifier: BSD-2-Clause
/*
 * An ordinary libibverbs program. It writes the target's whole disk, reads it back in pieces of
 * other sizes, and compares, as often as it is told.
 *
 *     block-client SOCKET ROUNDS
 */
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "protocol.h"

static struct {
	struct reply replies[QUEUE_DEPTH];
	uint32_t blocks[DISK_BLOCKS][BLOCK_SIZE / sizeof(uint32_t)];
} memory;

static struct ibv_mr *mr;
static struct ibv_qp *qp;

static void require(bool condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "block-client: %s failed\n", what);
		exit(1);
	}
}

static void *checked(void *object, const char *what)
{
	require(object, what);
	return object;
}

static void connect_qp(const struct hello *peer)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct ibv_qp_attr attr = {
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = { .grh.hop_limit = 1,
			     .dlid = peer->lid,
			     .is_global = 1,
			     .port_num = PORT },
		.max_dest_rd_atomic = QUEUE_DEPTH,
		.min_rnr_timer = 1,
		.port_num = PORT,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	memcpy(&attr.ah_attr.grh.dgid, peer->gid, sizeof(peer->gid));
	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		require(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]),
			"ibv_modify_qp");
}

static int connect_to_target(const char *path)
{
	const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct hello hello = { .qp_num = qp->qp_num };
	struct ibv_port_attr port;
	union ibv_gid gid;

	require(!ibv_query_port(qp->context, PORT, &port), "ibv_query_port");
	require(!ibv_query_gid(qp->context, PORT, 0, &gid), "ibv_query_gid");
	hello.lid = port.lid;
	memcpy(hello.gid, &gid, sizeof(hello.gid));
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	require(fd >= 0 && !connect(fd, (struct sockaddr *)&address, sizeof(address)),
		"connecting");
	require(send(fd, &hello, sizeof(hello), MSG_NOSIGNAL) == sizeof(hello) &&
			recv(fd, &hello, sizeof(hello), MSG_WAITALL) == sizeof(hello),
		"the greeting");
	connect_qp(&hello);
	return fd;
}

static void submit(enum operation operation, uint32_t first, uint32_t blocks, uint32_t tag)
{
	struct command command = {
		(uintptr_t)memory.blocks[first], mr->rkey, tag, operation, first, blocks
	};
	struct ibv_sge in = { (uintptr_t)&memory.replies[tag], sizeof(struct reply), mr->lkey };
	struct ibv_sge out = { (uintptr_t)&command, sizeof(command), 0 };
	struct ibv_recv_wr recv = { .sg_list = &in, .num_sge = 1 }, *bad_recv;
	struct ibv_send_wr send = { .sg_list = &out,
				    .num_sge = 1,
				    .opcode = IBV_WR_SEND,
				    .send_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED },
			   *bad_send;

	require(!ibv_post_recv(qp, &recv, &bad_recv), "ibv_post_recv");
	require(!ibv_post_send(qp, &send, &bad_send), "ibv_post_send");
}

/* Each command completes twice: its send, and the receive of its reply. */
static void await_replies(uint32_t commands, int error)
{
	for (uint32_t done = 0; done < 2 * commands;) {
		struct ibv_wc wc;
		const int polled = ibv_poll_cq(qp->send_cq, 1, &wc);

		require(polled == 0 || (polled == 1 && wc.status == IBV_WC_SUCCESS),
			"a work request");
		done += polled;
	}
	for (uint32_t tag = 0; tag < commands; tag++)
		require(memory.replies[tag].tag == tag && memory.replies[tag].error == error,
			"a command");
}

/* Goes over the disk in commands of ever other sizes, the first of @size blocks. */
static void sweep(enum operation operation, uint32_t size)
{
	for (uint32_t first = 0; first < DISK_BLOCKS;) {
		uint32_t tag = 0;

		for (; tag < QUEUE_DEPTH && first < DISK_BLOCKS; tag++) {
			const uint32_t blocks =
				size < DISK_BLOCKS - first ? size : DISK_BLOCKS - first;

			submit(operation, first, blocks, tag);
			first += blocks;
			size = size % MAX_BLOCKS + 1;
		}
		await_replies(tag, 0);
	}
}

static void check_round(uint32_t round)
{
	const uint32_t words = sizeof(memory.blocks[0]) / sizeof(uint32_t);

	for (uint32_t i = 0; i < DISK_BLOCKS * words; i++)
		memory.blocks[i / words][i % words] = i * 2654435761U + round;
	sweep(BLOCK_WRITE, 1);
	memset(memory.blocks, 0, sizeof(memory.blocks));
	sweep(BLOCK_READ, MAX_BLOCKS / 2);
	for (uint32_t i = 0; i < DISK_BLOCKS * words; i++)
		require(memory.blocks[i / words][i % words] == i * 2654435761U + round,
			"the comparison");
	submit(BLOCK_READ, DISK_BLOCKS - 1, 2, 0);
	await_replies(1, EINVAL);
}

int main(int argc, char **argv)
{
	const int access =
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
	struct ibv_qp_init_attr attr = { .cap = { QUEUE_DEPTH, QUEUE_DEPTH, 1, 1,
						  sizeof(struct command) },
					 .qp_type = IBV_QPT_RC };
	struct ibv_device **devices;
	struct ibv_context *context;
	struct ibv_pd *pd;
	int fd;

	if (argc != 3) {
		fprintf(stderr, "usage: block-client SOCKET ROUNDS\n");
		return 2;
	}
	devices = checked(ibv_get_device_list(NULL), "ibv_get_device_list");
	context = checked(ibv_open_device(checked(devices[0], "finding a device")),
			  "ibv_open_device");
	ibv_free_device_list(devices);
	pd = checked(ibv_alloc_pd(context), "ibv_alloc_pd");
	mr = checked(ibv_reg_mr(pd, &memory, sizeof(memory), access), "ibv_reg_mr");
	attr.send_cq =
		checked(ibv_create_cq(context, 2 * QUEUE_DEPTH, NULL, NULL, 0), "ibv_create_cq");
	attr.recv_cq = attr.send_cq;
	qp = checked(ibv_create_qp(pd, &attr), "ibv_create_qp");
	fd = connect_to_target(argv[1]);
	for (long round = 1; round <= strtol(argv[2], NULL, 10); round++) {
		check_round(round);
		printf("round %ld: %d blocks written, read and compared\n", round, DISK_BLOCKS);
		fflush(stdout);
	}
	require(!ibv_destroy_qp(qp) && !ibv_destroy_cq(attr.send_cq) && !ibv_dereg_mr(mr) &&
			!ibv_dealloc_pd(pd) && !ibv_close_device(context),
		"cleaning up");
	close(fd);
	return 0;
}
