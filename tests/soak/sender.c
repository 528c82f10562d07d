// SPDX-License-Identifier: BSD-2-Clause
/* A worker's sending side: one connection after another, each with checked work of every kind. */
#include <endian.h>
#include <infiniband/mlx5dv.h>
#include <infiniband/tm_types.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "soak.h"

struct sender {
	const struct worker *worker;
	struct edge *edge;
	uint64_t random;
	struct ibv_mr *mr;
	uint8_t (*slots)[SLOT_BYTES];

	struct ibv_qp *qp;
	struct ibv_ah *ah; /* of a DCI */
	uint32_t connection, sent, completed;
	uint64_t counter;
	bool finished; /* the last rendezvous */
	enum ibv_wc_status failure;
};

/* A wr_id is the request's opcode, or one of these. */
enum {
	RENDEZVOUS = 0x100,
	FINISH
};

static void post_to_dct(struct sender *sender, const struct ibv_send_wr *wr)
{
	struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(sender->qp);

	ibv_wr_start(ex);
	ex->wr_id = wr->wr_id;
	ex->wr_flags = IBV_SEND_SIGNALED;
	if (wr->opcode == IBV_WR_SEND)
		ibv_wr_send(ex);
	else if (wr->opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(ex, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	else if (wr->opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(ex, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	else
		ibv_wr_atomic_fetch_add(ex, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, 1);
	mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(ex), sender->ah, sender->edge->answer.qpn,
			      DC_KEY);
	ibv_wr_set_sge_list(ex, 1, wr->sg_list);
	check(!ibv_wr_complete(ex));
}

static void post(struct sender *sender, int opcode, int slot, uint32_t length, size_t offset)
{
	const struct greeting *peer = &sender->edge->answer;
	const uint32_t rkey =
		offset == offsetof(struct window, victim) ? peer->victim_rkey : peer->rkey;
	struct ibv_sge sge = { (uintptr_t)sender->slots[slot], length, sender->mr->lkey };
	struct ibv_send_wr wr = { .wr_id = opcode,
				  .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = opcode == RENDEZVOUS ? IBV_WR_SEND : opcode,
				  .qp_type.xrc.remote_srqn = peer->srqn },
			   *bad;

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = peer->window + offset;
		wr.wr.atomic.rkey = rkey;
		wr.wr.atomic.compare_add = 1;
	} else {
		wr.wr.rdma.remote_addr = peer->window + offset;
		wr.wr.rdma.rkey = rkey;
	}
	if (sender->ah)
		post_to_dct(sender, &wr);
	else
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
		if (wc.wr_id == FINISH)
			sender->finished = true;
		else
			count--;
		check(!sender->failure || wc.status == IBV_WC_WR_FLUSH_ERR);
		sender->failure = sender->failure ?: wc.status;
		if (!wc.status && (wc.wr_id == IBV_WR_SEND || wc.wr_id == FINISH))
			sender->edge->completed[sender->connection % REMEMBERED] =
				(uint64_t)sender->connection << 32 | ++sender->completed;
	}
	return !sender->failure;
}

/* Returns the length of the next message, which it puts at @bytes. */
static uint32_t compose(struct sender *sender, uint8_t *bytes)
{
	const uint64_t name = name_of(sender->connection, sender->sent);
	const uint32_t length = message_length(sender->connection, sender->sent++);
	const uint32_t named = transport_of(sender->connection) == RC ? 0 : NAME_BYTES;

	memcpy(bytes, &name, named);
	fill(bytes + named, length, name);
	return named + length;
}

/* For the next message. One in four is meant to find no tag. */
static struct ibv_tmh tag_header(struct sender *sender, uint8_t opcode)
{
	const uint64_t tag = name_of(sender->connection, sender->sent) |
			     (draw(&sender->random, 4) ? EXPECTED_TAG : 0);

	return (struct ibv_tmh){ .opcode = opcode, .tag = htobe64(tag) };
}

static void send_some(struct sender *sender)
{
	const uint32_t header =
		transport_of(sender->connection) == TAGGED ? sizeof(struct ibv_tmh) : 0;
	const int count = 1 + (int)draw(&sender->random, DEPTH);

	for (int slot = 0; slot < count; slot++) {
		const struct ibv_tmh tmh = tag_header(sender, IBV_TMH_EAGER);

		memcpy(sender->slots[slot], &tmh, header);
		post(sender, IBV_WR_SEND, slot,
		     header + compose(sender, sender->slots[slot] + header), 0);
	}
	await(sender, count);
}

static void send_by_rendezvous(struct sender *sender)
{
	struct ibv_sge sge = { (uintptr_t)sender->slots[2], SLOT_BYTES, sender->mr->lkey };
	struct ibv_recv_wr finish = { .wr_id = FINISH, .sg_list = &sge, .num_sge = 1 }, *bad;
	struct {
		struct ibv_tmh tmh;
		struct ibv_rvh rvh;
	} header = { tag_header(sender, IBV_TMH_RNDV) };
	unsigned int idle = 0;

	header.rvh =
		(struct ibv_rvh){ htobe64((uintptr_t)sender->slots[1]), htobe32(sender->mr->rkey),
				  htobe32(compose(sender, sender->slots[1])) };
	memcpy(sender->slots[0], &header, sizeof(header));
	sender->finished = false;
	check(!ibv_post_recv(sender->qp, &finish, &bad));
	post(sender, RENDEZVOUS, 0, sizeof(header), 0);
	/* Only a request tells that the peer has gone. */
	while (await(sender, 1) && !sender->finished) {
		take_a_breath(&idle);
		post(sender, IBV_WR_RDMA_WRITE, 0, 0, 0);
	}
	sender->edge->rendezvous += !sender->failure;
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
	static void (*const kinds[])(struct sender *) = { send_some, write_and_read_back, add_one,
							  send_by_rendezvous };
	const uint32_t choices = transport_of(sender->connection) == TAGGED ? 4 : 3;

	sender->sent = sender->completed = sender->counter = sender->failure = 0;
	for (uint32_t left = draw(&sender->random, 400);
	     left && !sender->failure && !sender->worker->soak->over; left--)
		kinds[draw(&sender->random, choices)](sender);
	if (!sender->failure && draw(&sender->random, 2))
		write_until_revoked(sender);
	check(!sender->failure || sender->failure == IBV_WC_RETRY_EXC_ERR);
}

static struct ibv_qp *create_qp(const struct worker *worker, enum transport transport)
{
	if (transport == XRC)
		return create_xrc_sender(worker);
	return transport == DC ? create_dci(worker) : create_rc(worker, worker->send_cq, NULL);
}

static void take_answer(struct sender *sender)
{
	struct ibv_ah_attr path = path_to(&sender->edge->answer);

	connect_to(sender->qp, &sender->edge->answer, sender->connection);
	if (transport_of(sender->connection) == DC)
		check((sender->ah = ibv_create_ah(sender->worker->pd, &path)));
	use_connection(sender);
	check(!sender->ah || !ibv_destroy_ah(sender->ah));
	sender->ah = NULL;
}

void *sender_thread(void *argument)
{
	const struct worker *worker = argument;
	struct edge *edge = &worker->soak->edges[worker->index];
	struct sender sender = { .worker = worker, .edge = edge, .random = worker_seed(worker) };

	check((sender.slots = malloc(DEPTH * sizeof(*sender.slots))));
	check((sender.mr = ibv_reg_mr(worker->pd, sender.slots, DEPTH * sizeof(*sender.slots),
				      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ)));
	while (!worker->soak->over) {
		unsigned int idle = 0;

		sender.qp = create_qp(worker, transport_of(edge->offer.connection + 1));
		introduce(sender.qp, &edge->offer);
		sender.connection = ++edge->offer.connection;
		while (edge->answer.connection != sender.connection && !worker->soak->over)
			take_a_breath(&idle);
		if (edge->answer.connection == sender.connection)
			take_answer(&sender);
		check(!ibv_destroy_qp(sender.qp));
	}
	check(!ibv_dereg_mr(sender.mr));
	free(sender.slots);
	return NULL;
}
