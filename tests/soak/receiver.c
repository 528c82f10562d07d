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
	struct inboxes *inboxes;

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

static void count_message(struct receiver *receiver, uint32_t length)
{
	check(length == message_length(receiver->connection, receiver->received));
	receiver->received++;
	receiver->edge->messages[transport_of(receiver->connection)]++;
	receiver->edge->bytes += length;
}

static void receive_by_rc(struct receiver *receiver, const struct ibv_wc *wc)
{
	if (wc->status) {
		check(wc->status == IBV_WC_WR_FLUSH_ERR && !receiver->victim);
		receiver->failed = true;
		return;
	}
	check(!receiver->failed && holds(receiver->memory->slots[wc->wr_id], wc->byte_len,
					 name_of(receiver->connection, receiver->received)));
	count_message(receiver, wc->byte_len);
	post(receiver, wc->wr_id);
}

static void receive_by_srq(struct receiver *receiver, const struct ibv_wc *wc)
{
	struct delivery delivery;
	uint32_t connection;

	if (!inboxes_take(receiver->inboxes, wc, &delivery))
		return;
	connection = delivery.name >> 32;
	/* Nothing keeps what a dead DCI had sent from coming late. */
	if (transport_of(connection) == DC && connection < receiver->connection)
		return;
	check(delivery.name == name_of(receiver->connection, receiver->received));
	count_message(receiver, delivery.length);
}

/* Returns whether there was a completion. */
static bool receive(struct receiver *receiver)
{
	struct ibv_wc wc;
	const int polled = ibv_poll_cq(receiver->worker->recv_cq, 1, &wc);

	check(polled >= 0);
	if (polled)
		(wc.wr_id < DEPTH ? receive_by_rc : receive_by_srq)(receiver, &wc);
	return polled;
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
	const enum transport transport = transport_of(receiver->connection);
	struct window *window = &receiver->memory->window;
	struct greeting *answer = &receiver->edge->answer;

	receiver->received = receiver->failed = 0;
	window->counter = window->victim[0] = 0;
	/* Anew each time, since the DCT stays. */
	check((receiver->mr = ibv_reg_mr(receiver->worker->pd, receiver->memory,
					 sizeof(*receiver->memory), ALL_ACCESS)));
	check((receiver->victim = ibv_reg_mr(receiver->worker->pd, window->victim,
					     sizeof(window->victim), ALL_ACCESS)));
	receiver->qp = transport == RC
			       ? create_rc(receiver->worker, receiver->worker->recv_cq, NULL)
			       : inboxes_attach(receiver->inboxes, transport, &answer->srqn);
	introduce(receiver->qp, answer);
	for (int slot = 0; transport == RC && slot < DEPTH; slot++)
		post(receiver, slot);
	if (transport != DC)
		connect_to(receiver->qp, &receiver->edge->offer, receiver->connection);
	answer->window = (uintptr_t)window;
	answer->rkey = receiver->mr->rkey;
	answer->victim_rkey = receiver->victim->rkey;
	answer->connection = receiver->connection;
}

static void end_connection(struct receiver *receiver)
{
	const enum transport transport = transport_of(receiver->connection);
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };

	if (transport == RC) {
		check(!ibv_destroy_qp(receiver->qp));
	} else {
		check(transport == DC || !ibv_modify_qp(receiver->qp, &error, IBV_QP_STATE));
		while (receive(receiver))
			;
		inboxes_detach(receiver->inboxes, receiver->qp);
	}
	check(!receiver->victim || !ibv_dereg_mr(receiver->victim));
	check(!ibv_dereg_mr(receiver->mr));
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
	end_connection(receiver);
}

void *receiver_thread(void *argument)
{
	const struct worker *worker = argument;
	struct soak *soak = worker->soak;
	struct receiver receiver = { .worker = worker,
				     .edge = &soak->edges[(worker->index ?: soak->workers) - 1] };
	unsigned int idle = 0;

	check((receiver.memory = malloc(sizeof(*receiver.memory))));
	receiver.inboxes = inboxes_open(worker);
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
	inboxes_close(receiver.inboxes);
	free(receiver.memory);
	return NULL;
}
