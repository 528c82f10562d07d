/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The soak: workers in a circle, each sending to the next, while a supervisor kills, stops and
 * restarts them. What they must agree on lies in shared memory, which outlives them all.
 */
#ifndef VB_TESTS_STRESS_SOAK_H
#define VB_TESTS_STRESS_SOAK_H

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>

enum {
	MAX_WORKERS = 64,
	DEPTH = 8,		  /* of each queue */
	USUAL_MESSAGE = 80 << 10, /* at most */
	MAX_MESSAGE = 320 << 10,  /* long enough to be lent */
	REMEMBERED = 256,	  /* connections whose counts are kept */
};

/* Connections take turns. All but RC feed an SRQ that outlives them, as the DCT does. */
enum transport {
	RC,
	XRC,
	DC,
	TAGGED, /* RC with tag matching */
	TRANSPORTS
};

static inline enum transport transport_of(uint32_t connection)
{
	return connection % TRANSPORTS;
}

/* A message for an SRQ starts with its name, and one with tags has their header before that. */
enum {
	NAME_BYTES = sizeof(uint64_t),
	SLOT_BYTES = MAX_MESSAGE + 64,
	CQ_ENTRIES = 8 * DEPTH,
	DC_KEY = 0x50a4
};

#define EXPECTED_TAG (UINT64_C(1) << 63) /* the bit that all posted tags look for */

static inline uint64_t name_of(uint32_t connection, uint32_t sequence)
{
	return (uint64_t)connection << 32 | sequence;
}

/* What a receiver lets its sender reach. */
struct window {
	uint64_t counter;
	uint8_t scratch[MAX_MESSAGE];
	uint64_t victim[8]; /* a region of its own, deregistered while it is being written */
};

/* One end of a connection. Its number is written last. */
struct greeting {
	_Atomic uint32_t connection;
	uint32_t qpn, srqn, rkey, victim_rkey;
	union ibv_gid gid;
	uint16_t lid;
	uint64_t window;
};

/* From one worker to the next. */
struct edge {
	struct greeting offer, answer;
	/* A connection's number << 32 | its successful SENDs. */
	_Atomic uint64_t completed[REMEMBERED];
	_Atomic uint64_t messages[TRANSPORTS], bytes, revocations, rendezvous;
};

struct soak {
	uint64_t seed;
	int workers;
	_Atomic bool over;
	_Atomic uint64_t starts, chores;
	struct edge edges[MAX_WORKERS];
};

struct worker {
	struct soak *soak;
	int index;
	struct ibv_pd *pd;
	struct ibv_cq *send_cq, *recv_cq;
};

#define check(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
_Noreturn void give_up(const char *file, int line, const char *condition);

/* xorshift64*; the state must not be 0. */
static inline uint32_t draw(uint64_t *state, uint32_t below)
{
	*state ^= *state >> 12;
	*state ^= *state << 25;
	*state ^= *state >> 27;
	return (uint32_t)(*state * UINT64_C(0x2545f4914f6cdd1d) >> 32) % below;
}

/* worker.c */
int worker_main(struct soak *soak, int index);
uint64_t worker_seed(const struct worker *worker);
void fill(uint8_t *bytes, uint32_t length, uint64_t seed);
bool holds(const uint8_t *bytes, uint32_t length, uint64_t seed);
/* Both ends know each SEND's length from its place in the connection. */
uint32_t message_length(uint32_t connection, uint32_t sequence);
void take_a_breath(unsigned int *idle_polls);

/* qps.c. Each QP is made in INIT, but a DCT ready to receive. */
struct ibv_qp *create_rc(const struct worker *worker, struct ibv_cq *cq, struct ibv_srq *srq);
struct ibv_qp *create_xrc_sender(const struct worker *worker);
struct ibv_qp *create_xrc_target(struct ibv_xrcd *domain);
struct ibv_qp *create_dci(const struct worker *worker);
struct ibv_qp *create_dct(const struct worker *worker, struct ibv_srq *srq);
void introduce(struct ibv_qp *qp, struct greeting *greeting);
struct ibv_ah_attr path_to(const struct greeting *peer);
void connect_to(struct ibv_qp *qp, const struct greeting *peer, uint32_t connection);

/* inboxes.c: a receiver's SRQs. Their wr_ids are above those of its RC QP, 0 to DEPTH - 1. */
struct inboxes;
struct inboxes *inboxes_open(const struct worker *worker);
void inboxes_close(struct inboxes *inboxes);
struct ibv_qp *inboxes_attach(struct inboxes *inboxes, enum transport transport, uint32_t *srqn);
/* Once the QP is in ERR, and its completions are taken. */
void inboxes_detach(struct inboxes *inboxes, struct ibv_qp *qp);

struct delivery {
	uint64_t name;
	uint32_t length;
};

/* Checks a completion's data, and posts its buffer again. Returns whether a message is whole. */
bool inboxes_take(struct inboxes *inboxes, const struct ibv_wc *wc, struct delivery *delivery);

/* cables.c: the supervisor's, for a cluster that has a host for each two workers. */
void cables_lay(int workers);
void cables_enter_host(int worker);
void cables_do_harm(uint64_t *random, bool one_is_stopped);
void cables_mend(void);
void cables_report(void);

void *sender_thread(void *worker);
void *receiver_thread(void *worker);

#endif
