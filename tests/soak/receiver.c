// SPDX-License-Identifier: BSD-2-Clause
/* A worker's receiving side: nothing is wrong, lost or doubled, and nothing lands too late. */
#include <stdlib.h>

#include "soak.h"

struct receiver {
	const struct worker *worker;
	struct edge *edge;
	struct memory {
		struct window window;
		uint8_t slots[DEPTH][MAX_MESSAGE];
	} * memory;
	struct ibv_mr *mr, *victim;

	struct ibv_qp *qp;
	uint32_t connection, received;
	bool failed;
};

enum {
	ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
		     IBV_ACCESS_REMOTE_ATOMIC
};

static void post(struct receiver *receiver, uint64_t slot)
{
	struct ibv_sge sge = { (uintptr_t)receiver->memory->slots[slot], MAX_MESSAGE,
			       receiver->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 }, *bad;

	check(!ibv_post_recv(receiver->qp, &wr, &bad));
}

/* Returns whether there was a completion. */
static bool receive(struct receiver *receiver)
{
	struct ibv_wc wc;
	const int polled = ibv_poll_cq(receiver->worker->recv_cq, 1, &wc);

	check(polled >= 0);
	if (!polled)
		return false;
	if (wc.status) {
		check(wc.status == IBV_WC_WR_FLUSH_ERR && !receiver->victim);
		receiver->failed = true;
		return true;
	}
	check(!receiver->failed &&
	      wc.byte_len == message_length(receiver->connection, receiver->received));
	check(holds(receiver->memory->slots[wc.wr_id], wc.byte_len,
		    (uint64_t)receiver->connection << 32 | receiver->received));
	receiver->received++;
	receiver->edge->messages++;
	receiver->edge->bytes += wc.byte_len;
	post(receiver, wc.wr_id);
	return true;
}

static void watch_victim(struct receiver *receiver)
{
	_Atomic uint64_t *word = (_Atomic uint64_t *)receiver->memory->window.victim;

	if (!receiver->victim) {
		check(!*word);
	} else if (*word) {
		check(!ibv_dereg_mr(receiver->victim));
		receiver->victim = NULL;
		*word = 0;
	}
}

static void accept_offer(struct receiver *receiver)
{
	struct window *window = &receiver->memory->window;
	struct greeting *answer = &receiver->edge->answer;

	receiver->received = receiver->failed = 0;
	window->counter = window->victim[0] = 0;
	check((receiver->victim = ibv_reg_mr(receiver->worker->pd, window->victim,
					     sizeof(window->victim), ALL_ACCESS)));
	receiver->qp = worker_qp(receiver->worker, receiver->worker->recv_cq, answer);
	for (int slot = 0; slot < DEPTH; slot++)
		post(receiver, slot);
	worker_connect(receiver->qp, &receiver->edge->offer, receiver->connection);
	answer->window = (uintptr_t)window;
	answer->rkey = receiver->mr->rkey;
	answer->victim_rkey = receiver->victim->rkey;
	answer->connection = receiver->connection;
}

static void serve_connection(struct receiver *receiver)
{
	const struct edge *edge = receiver->edge;
	unsigned int idle = 0;
	uint64_t completed;

	while (edge->offer.connection == receiver->connection && !receiver->worker->soak->over) {
		if (receive(receiver))
			idle = 0;
		else
			take_a_breath(&idle);
		watch_victim(receiver);
	}
	/* What the sender has seen complete is in our CQ by now. */
	completed = edge->completed[receiver->connection % REMEMBERED];
	while (receive(receiver))
		;
	check(completed >> 32 != receiver->connection || receiver->received >= (uint32_t)completed);
	watch_victim(receiver);
	check(!ibv_destroy_qp(receiver->qp));
	check(!receiver->victim || !ibv_dereg_mr(receiver->victim));
}

void *receiver_thread(void *argument)
{
	const struct worker *worker = argument;
	struct soak *soak = worker->soak;
	struct receiver receiver = { .worker = worker,
				     .edge = &soak->edges[(worker->index ?: soak->workers) - 1] };
	unsigned int idle = 0;

	check((receiver.memory = malloc(sizeof(*receiver.memory))));
	check((receiver.mr = ibv_reg_mr(worker->pd, receiver.memory, sizeof(*receiver.memory),
					ALL_ACCESS)));
	while (!soak->over) {
		/* An offer that a predecessor of ours has answered ends by that one's death. */
		receiver.connection = receiver.edge->offer.connection;
		if (receiver.connection == receiver.edge->answer.connection) {
			take_a_breath(&idle);
			continue;
		}
		accept_offer(&receiver);
		serve_connection(&receiver);
	}
	check(!ibv_dereg_mr(receiver.mr));
	free(receiver.memory);
	return NULL;
}
