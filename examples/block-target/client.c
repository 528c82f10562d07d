// SPDX-License-Identifier: BSD-2-Clause
/*
 * An ordinary librdmacm program. It writes the target's whole disk, reads it back in pieces of
 * other sizes, and compares, as often as it is told.
 *
 *     block-client ADDRESS PORT ROUNDS
 */
#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "protocol.h"

static struct {
	struct reply replies[QUEUE_DEPTH];
	uint32_t blocks[DISK_BLOCKS][BLOCK_BYTES / sizeof(uint32_t)];
} memory;

static struct ibv_mr *mr;
static struct rdma_cm_id *id;

static void require(bool condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "block-client: %s failed\n", what);
		exit(1);
	}
}

static void connect_to_target(const char *address, const char *port)
{
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *target;
	struct ibv_qp_init_attr attr = { .cap = { QUEUE_DEPTH, QUEUE_DEPTH, 1, 1,
						  sizeof(struct command) },
					 .qp_type = IBV_QPT_RC };

	require(!rdma_getaddrinfo(address, port, &hints, &target), "rdma_getaddrinfo");
	require(!rdma_create_ep(&id, target, NULL, &attr), "rdma_create_ep");
	rdma_freeaddrinfo(target);
	require(!rdma_connect(id, NULL), "rdma_connect");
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

	require(!ibv_post_recv(id->qp, &recv, &bad_recv), "ibv_post_recv");
	require(!ibv_post_send(id->qp, &send, &bad_send), "ibv_post_send");
}

/* After the connection is made, any event means its end. */
static bool has_event(void)
{
	return poll(&(struct pollfd){ .fd = id->channel->fd, .events = POLLIN }, 1, 0) > 0;
}

static void await_completions(struct ibv_cq *cq, uint32_t count)
{
	while (count) {
		struct ibv_wc wc;
		const int polled = ibv_poll_cq(cq, 1, &wc);

		require(polled == 0 || (polled == 1 && wc.status == IBV_WC_SUCCESS),
			"a work request");
		require(polled || !has_event(), "the connection");
		count -= polled;
	}
}

static void await_replies(uint32_t commands, int error)
{
	await_completions(id->send_cq, commands);
	await_completions(id->recv_cq, commands);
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

	if (argc != 4) {
		fprintf(stderr, "usage: block-client ADDRESS PORT ROUNDS\n");
		return 2;
	}
	connect_to_target(argv[1], argv[2]);
	mr = ibv_reg_mr(id->pd, &memory, sizeof(memory), access);
	require(mr, "ibv_reg_mr");
	for (long round = 1; round <= strtol(argv[3], NULL, 10); round++) {
		check_round(round);
		printf("round %ld: %d blocks written, read and compared\n", round, DISK_BLOCKS);
		fflush(stdout);
	}
	require(!rdma_disconnect(id) && !ibv_dereg_mr(mr), "cleaning up");
	rdma_destroy_ep(id);
	return 0;
}
