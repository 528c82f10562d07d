// SPDX-License-Identifier: BSD-2-Clause
/*
 * Usage: dangling OPCODE requester|responder free|short|sound BYTES PEER
 * Makes the device use a buffer that was freed, or that is a byte short. PEER is this program too.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loop.h"

enum {
	ROUNDS = 20, /* so that the last takes whatever short cut there is */
	ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		 IBV_ACCESS_REMOTE_ATOMIC
};

struct buffer {
	uint64_t address;
	uint32_t key;
};

static struct ibv_qp *qp;

/* Gives the peer what is at @data, and leaves the peer's there. */
static void swap(void *data, size_t size)
{
	if (write(0, data, size) != (ssize_t)size || read(0, data, size) != (ssize_t)size)
		_exit(0);
}

static void start_peer(char **argv, int requester)
{
	int fds[2];

	assert(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds));
	if (!fork()) {
		dup2(fds[1], 0);
		execl(argv[5], argv[5], argv[1], requester ? "responder" : "requester", "sound",
		      argv[4], NULL);
	}
	dup2(fds[0], 0);
	close(fds[1]);
}

static void await_completion(void)
{
	struct ibv_wc wc;
	char gone;

	while (!ibv_poll_cq(qp->send_cq, 1, &wc))
		if (!recv(0, &gone, 1, MSG_DONTWAIT | MSG_PEEK))
			_exit(0);
}

static void transfer(enum ibv_wr_opcode opcode, int requester, struct buffer own, uint32_t size)
{
	struct ibv_sge sge = { own.address, size, own.key };
	struct ibv_recv_wr receive = { .sg_list = &sge, .num_sge = 1 }, *bad_receive;
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1, .opcode = opcode }, *bad;
	struct buffer peer = own;

	if (!requester && opcode == IBV_WR_SEND)
		assert(!ibv_post_recv(qp, &receive, &bad_receive));
	swap(&peer, sizeof(peer));
	wr.wr.rdma.remote_addr = peer.address;
	*(opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? &wr.wr.atomic.rkey : &wr.wr.rdma.rkey) = peer.key;
	if (requester)
		assert(!ibv_post_send(qp, &wr, &bad));
	if (requester || opcode == IBV_WR_SEND)
		await_completion();
	swap(&peer, sizeof(peer));
}

static struct buffer allocate(size_t size, size_t registered)
{
	void *memory = calloc(1, size);

	return (struct buffer){ (uintptr_t)memory,
				ibv_reg_mr(qp->pd, memory, registered, ACCESS)->lkey };
}

int main(int argc, char **argv)
{
	const enum ibv_wr_opcode opcode = atoi(argv[1]);
	const int requester = strcmp(argv[2], "requester") == 0;
	const uint32_t size = atoi(argv[4]);
	struct ibv_context *context;
	struct buffer buffer;
	uint32_t peer;

	if (argc > 5)
		start_peer(argv, requester);
	context = ibv_open_device(ibv_get_device_list(NULL)[0]);
	qp = create_qp(ibv_alloc_pd(context), ibv_create_cq(context, 2, NULL, NULL, 0));
	peer = qp->qp_num;
	swap(&peer, sizeof(peer));
	connect_to(qp, peer);
	buffer = allocate(size, size);
	for (int i = 0; i < ROUNDS; i++)
		transfer(opcode, requester, buffer, size);
	if (strcmp(argv[3], "free") == 0)
		free((void *)buffer.address);
	if (strcmp(argv[3], "short") == 0)
		buffer = allocate(size - 1, size);
	transfer(opcode, requester, buffer, size);
	close(0);
	wait(NULL);
	_exit(0);
}
