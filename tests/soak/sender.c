// SPDX-License-Identifier: BSD-2-Clause
/* A worker's sending side: one connection after another, each with checked work of every kind. */
#include <stddef.h>
#include <stdlib.h>

#include "soak.h"

struct sender {
	const struct worker *worker;
	struct edge *edge;
	uint64_t random;
	struct ibv_mr *mr;
	uint8_t (*slots)[MAX_MESSAGE];

	struct ibv_qp *qp;
	uint32_t connection, sent, completed;
	uint64_t counter;
	enum ibv_wc_status failure;
};

static void post(struct sender *sender, enum ibv_wr_opcode opcode, int slot, uint32_t length,
		 size_t offset)
{
	const struct greeting *peer = &sender->edge->answer;
	const uint32_t rkey =
		offset == offsetof(struct window, victim) ? peer->victim_rkey : peer->rkey;
	struct ibv_sge sge = { (uintptr_t)sender->slots[slot], length, sender->mr->lkey };
	struct ibv_send_wr wr = { .wr_id = opcode,
				  .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = opcode },
			   *bad;

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = peer->window + offset;
		wr.wr.atomic.rkey = rkey;
		wr.wr.atomic.compare_add = 1;
	} else {
		wr.wr.rdma.remote_addr = peer->window + offset;
		wr.wr.rdma.rkey = rkey;
	}
	check(!ibv_post_send(sender->qp, &wr, &bad));
}

/* Has no deadline: whatever happens to the peer, each request must complete. */
static bool await(struct sender *sender, int count)
{
	unsigned int idle = 0;
	struct ibv_wc wc;

	while (count) {
		const int polled = ibv_poll_cq(sender->worker->send_cq, 1, &wc);

		check(polled >= 0);
		if (!polled) {
			take_a_breath(&idle);
			continue;
		}
		count--;
		check(!sender->failure || wc.status == IBV_WC_WR_FLUSH_ERR);
		sender->failure = sender->failure ?: wc.status;
		if (!wc.status && wc.wr_id == IBV_WR_SEND)
			sender->edge->completed[sender->connection % REMEMBERED] =
				(uint64_t)sender->connection << 32 | ++sender->completed;
	}
	return !sender->failure;
}

static void send_some(struct sender *sender)
{
	const int count = 1 + (int)draw(&sender->random, DEPTH);

	for (int slot = 0; slot < count; slot++, sender->sent++) {
		const uint32_t length = message_length(sender->connection, sender->sent);

		fill(sender->slots[slot], length,
		     (uint64_t)sender->connection << 32 | sender->sent);
		post(sender, IBV_WR_SEND, slot, length, 0);
	}
	await(sender, count);
}

static void write_and_read_back(struct sender *sender)
{
	const uint32_t seed = draw(&sender->random, UINT32_MAX);
	const uint32_t length = message_length(seed, 0);
	const bool alone = seed % 2; /* so that each may take the direct path */

	fill(sender->slots[0], length, seed);
	post(sender, IBV_WR_RDMA_WRITE, 0, length, offsetof(struct window, scratch));
	await(sender, alone);
	post(sender, IBV_WR_RDMA_READ, 1, length, offsetof(struct window, scratch));
	if (await(sender, 2 - alone))
		check(holds(sender->slots[1], length, seed));
}

static void add_one(struct sender *sender)
{
	post(sender, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, sizeof(uint64_t),
	     offsetof(struct window, counter));
	if (await(sender, 1))
		check(*(uint64_t *)sender->slots[0] == sender->counter++);
}

/* The receiver deregisters the region when it sees the first of these. */
static void write_until_revoked(struct sender *sender)
{
	unsigned int writes = 0;

	sender->slots[0][0] = 1; /* one byte takes the direct path on any x86 */
	do {
		post(sender, IBV_WR_RDMA_WRITE, 0, 1, offsetof(struct window, victim));
		take_a_breath(&writes);
	} while (await(sender, 1) && !sender->worker->soak->over);
	if (sender->failure == IBV_WC_REM_ACCESS_ERR) {
		sender->edge->revocations++;
		sender->failure = IBV_WC_SUCCESS;
	}
}

static void use_connection(struct sender *sender)
{
	static void (*const kinds[])(struct sender *) = { send_some, write_and_read_back, add_one };

	sender->sent = sender->completed = sender->counter = sender->failure = 0;
	for (uint32_t left = draw(&sender->random, 400);
	     left && !sender->failure && !sender->worker->soak->over; left--)
		kinds[draw(&sender->random, 3)](sender);
	if (!sender->failure && draw(&sender->random, 2))
		write_until_revoked(sender);
	check(!sender->failure || sender->failure == IBV_WC_RETRY_EXC_ERR);
}

void *sender_thread(void *argument)
{
	const struct worker *worker = argument;
	struct edge *edge = &worker->soak->edges[worker->index];
	struct sender sender = { .worker = worker, .edge = edge, .random = worker_seed(worker) };

	check((sender.slots = malloc(DEPTH * sizeof(*sender.slots))));
	check((sender.mr = ibv_reg_mr(worker->pd, sender.slots, DEPTH * sizeof(*sender.slots),
				      IBV_ACCESS_LOCAL_WRITE)));
	while (!worker->soak->over) {
		unsigned int idle = 0;

		sender.qp = worker_qp(worker, worker->send_cq, &edge->offer);
		sender.connection = ++edge->offer.connection;
		while (edge->answer.connection != sender.connection && !worker->soak->over)
			take_a_breath(&idle);
		if (edge->answer.connection == sender.connection) {
			worker_connect(sender.qp, &edge->answer, sender.connection);
			use_connection(&sender);
		}
		check(!ibv_destroy_qp(sender.qp));
	}
	check(!ibv_dereg_mr(sender.mr));
	free(sender.slots);
	return NULL;
}
