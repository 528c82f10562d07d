// SPDX-License-Identifier: BSD-2-Clause
/*
 * crowd THREADS own|shared loopback|process|host
 *
 * Threads that each post one READ and poll for its completion, on CQs of their own or on one,
 * with the other end in this process, in another, or on another host. Prints how many READs are
 * done for each second of CPU time, of both processes together.
 */
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "setup.h"

enum {
	MAX_THREADS = 1024,
	LENGTH = 4096,
	WARM_UP_USEC = 500000,
	MEASURE_USEC = 1000000
};

static struct worker {
	_Alignas(128) atomic_long completed;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
} workers[MAX_THREADS];

static struct card {
	uint32_t qpns[MAX_THREADS], rkey;
	uint64_t address;
	union ibv_gid gid;
	clockid_t cpu;
} * cards;

static const struct card *target;
static pthread_barrier_t all_ready;

static void *work(void *argument)
{
	struct worker *const self = argument;
	struct ibv_sge sge = { (uintptr_t)self->mr->addr, LENGTH, self->mr->lkey };
	struct ibv_send_wr *bad, wr = { .wr_id = self - workers,
					.opcode = IBV_WR_RDMA_READ,
					.send_flags = IBV_SEND_SIGNALED,
					.sg_list = &sge,
					.num_sge = 1,
					.wr.rdma = { target->address, target->rkey } };
	struct ibv_wc wc;

	pthread_barrier_wait(&all_ready);
	for (long posted = 1;; posted++) {
		MUST(!ibv_post_send(self->qp, &wr, &bad));
		while (self->completed < posted) {
			if (!ibv_poll_cq(self->qp->send_cq, 1, &wc))
				continue;
			if (wc.status)
				errx(1, "%s", ibv_wc_status_str(wc.status));
			workers[wc.wr_id].completed++;
		}
	}
	return NULL;
}

static void make_qps(struct ibv_pd *pd, struct ibv_qp **qps, int count, bool shared,
		     struct card *card)
{
	const struct ibv_mr *mr;
	struct ibv_cq *cq = NULL;

	for (int i = 0; i < count; i++) {
		if (!cq || !shared)
			MUST(cq = ibv_create_cq(pd->context, shared ? count : 1, NULL, NULL, 0));
		qps[i] = create_qp(pd, cq, 1, 1);
		card->qpns[i] = qps[i]->qp_num;
	}
	MUST(mr = ibv_reg_mr(pd, map_zeros(LENGTH, MAP_PRIVATE), LENGTH, IBV_ACCESS_REMOTE_READ));
	card->rkey = mr->rkey;
	card->address = (uintptr_t)mr->addr;
	MUST(!ibv_query_gid(pd->context, 1, 0, &card->gid));
	MUST(!clock_getcpuclockid(getpid(), &card->cpu));
}

static double cpu_seconds(bool apart)
{
	return seconds_on(cards[0].cpu) + (apart ? seconds_on(cards[1].cpu) : 0);
}

static long completions(int count)
{
	long sum = 0;

	while (count--)
		sum += workers[count].completed;
	return sum;
}

static void measure(struct ibv_pd *pd, struct ibv_qp **qps, int count, bool apart)
{
	pthread_t thread;
	double cpu;
	long done;

	target = &cards[1];
	MUST(!pthread_barrier_init(&all_ready, NULL, count + 1));
	for (int i = 0; i < count; i++) {
		workers[i].qp = qps[i];
		workers[i].mr = register_zeros(pd, LENGTH);
		MUST(!pthread_create(&thread, NULL, work, &workers[i]));
	}
	pthread_barrier_wait(&all_ready);
	usleep(WARM_UP_USEC);
	cpu = cpu_seconds(apart);
	done = completions(count);
	usleep(MEASURE_USEC);
	done = completions(count) - done;
	printf("reads %.1f k/s\n", done / (cpu_seconds(apart) - cpu) / 1000);
}

int main(int argc, char **argv)
{
	static struct ibv_qp *qps[2][MAX_THREADS];
	const int count = argc == 4 ? (int)strtol(argv[1], NULL, 10) : 0;

	if (count < 1 || count > MAX_THREADS)
		errx(2, "usage: crowd THREADS own|shared loopback|process|host");

	const bool apart = strcmp(argv[3], "loopback") != 0, remote = !strcmp(argv[3], "host");

	cards = map_zeros(2 * sizeof(*cards), MAP_SHARED);

	const struct team team = start_team(1 + apart);
	const int first = team.rank, last = apart ? team.rank : 1;

	if (remote)
		setenv("VERBATIM_ADDRESS", team.rank ? "127.0.0.3" : "127.0.0.2", 1);

	struct ibv_pd *pd = open_pd();

	for (int side = first; side <= last; side++)
		make_qps(pd, qps[side], count, !strcmp(argv[2], "shared"), &cards[side]);
	meet(team);
	for (int side = first; side <= last; side++)
		for (int i = 0; i < count; i++)
			connect_qp_at(qps[side][i], cards[!side].qpns[i],
				      remote ? &cards[!side].gid : NULL);
	meet(team);
	if (!team.rank)
		measure(pd, qps[0], count, apart);
	fflush(stdout);
	meet(team);
	_exit(0);
}
