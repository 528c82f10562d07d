// SPDX-License-Identifier: BSD-2-Clause
/*
 * The memory of the rings of 64 processes that all talk to each other, with 1024 descriptors each.
 * It is the worst order: a pair moves bulk data as soon as it has met, while peers are still few.
 */
#include <string.h>
#include <sys/resource.h>

#include "setup.h"

enum {
	PROCESSES = 64, /* a power of two, so that rank ^ step pairs them off */
	DEPTH = 128,
	SHORT_MESSAGES = 512 /* enough to go round a ring */
};

struct member {
	uint32_t qpns[PROCESSES], rkey;
	uint64_t address;
	long ring_kib;
};

/* Spinning would keep the cores from the other processes. */
static void sleep_for_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	void *unused;
	int found;

	MUST(!ibv_req_notify_cq(cq, 0));
	while (!(found = ibv_poll_cq(cq, 1, &wc))) {
		MUST(!ibv_get_cq_event(cq->channel, &cq, &unused));
		ibv_ack_cq_events(cq, 1);
		MUST(!ibv_req_notify_cq(cq, 0));
	}
	MUST(found == 1 && wc.status == IBV_WC_SUCCESS);
}

static void write_to(const struct member *peer, struct ibv_qp *qp, const struct ibv_mr *from,
		     uint32_t length, int count)
{
	struct ibv_sge sge = { (uintptr_t)from->addr, length, from->lkey };
	struct ibv_send_wr *bad, wrs[DEPTH];

	for (int i = 0; i < count; i++)
		wrs[i] = (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE,
					       .next = i + 1 < count ? &wrs[i + 1] : NULL,
					       .send_flags = i + 1 < count ? 0 : IBV_SEND_SIGNALED,
					       .sg_list = &sge,
					       .num_sge = 1,
					       .wr.rdma = { peer->address, peer->rkey } };
	MUST(!ibv_post_send(qp, wrs, &bad));
	sleep_for_completion(qp->send_cq);
}

/* Pss shares each page out among those who map it, so the sum counts it once. */
static long ring_kib(void)
{
	FILE *smaps = fopen("/proc/self/smaps", "r");
	long total = 0, kib;
	int in_ring = 0;
	char line[512];

	MUST(smaps);
	while (fgets(line, sizeof(line), smaps)) {
		in_ring |= strstr(line, "verbatim-ring") != NULL;
		if (in_ring && sscanf(line, "Pss: %ld", &kib) == 1) {
			total += kib;
			in_ring = 0;
		}
	}
	fclose(smaps);
	MUST(total > 0);
	return total;
}

int main(void)
{
	struct member *all = map_zeros(PROCESSES * sizeof(*all), MAP_SHARED);
	const struct team team = start_team(PROCESSES);
	struct member *self = &all[team.rank];
	struct ibv_comp_channel *channel;
	struct ibv_qp *qps[PROCESSES];
	struct ibv_mr *from, *to;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	long total = 0;

	MUST(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 1024, 1024 }));
	pd = open_pd();
	from = register_zeros(pd, MIB);
	to = register_zeros(pd, MIB);
	memset(from->addr, team.rank, MIB);
	self->address = (uintptr_t)to->addr;
	self->rkey = to->rkey;
	MUST(channel = ibv_create_comp_channel(pd->context));
	MUST(cq = ibv_create_cq(pd->context, 1, NULL, channel, 0));
	for (int other = 0; other < PROCESSES; other++) {
		qps[other] = create_qp(pd, cq, DEPTH, 1);
		self->qpns[other] = qps[other]->qp_num;
	}
	meet(team);

	for (int step = 1; step < PROCESSES; step++) {
		const int other = team.rank ^ step;

		connect_qp(qps[other], all[other].qpns[team.rank]);
		meet(team);
		for (int sent = 0; sent < SHORT_MESSAGES; sent += DEPTH)
			write_to(&all[other], qps[other], from, 8, DEPTH);
		write_to(&all[other], qps[other], from, MIB, 1);
		meet(team);
		MUST(((const char *)to->addr)[MIB - 1] == other);
	}
	self->ring_kib = ring_kib();
	meet(team);
	for (int each = 0; each < PROCESSES; each++)
		total += all[each].ring_kib;
	if (!team.rank)
		printf("rings_of_64_processes %ld MiB\n", total / 1024);
	return 0;
}
