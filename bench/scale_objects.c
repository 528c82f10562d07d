// SPDX-License-Identifier: BSD-2-Clause
/*
 * Usage: scale_objects KIND COUNT
 * The CPU time and the memory that it takes to make, use and destroy COUNT of a kind.
 */
#include <string.h>

#include "setup.h"

enum {
	DEPTH = 16,
	DEEP = 1 << 14
};

static struct ibv_pd *pd;
static struct ibv_mr *mr;
static double peak_mib;

/* Two QPs of one process, so that no time goes into waiting for another. */
static void connected_qps(long count)
{
	struct ibv_qp **qps = map_zeros(count * sizeof(*qps), MAP_PRIVATE);
	struct ibv_cq *cq;

	MUST(count % 2 == 0);
	MUST(cq = ibv_create_cq(pd->context, 2 * count, NULL, NULL, 0));
	for (long i = 0; i < count; i++)
		qps[i] = create_qp(pd, cq, DEPTH, DEPTH);
	for (long i = 0; i < count; i++) {
		connect_qp(qps[i], qps[i ^ 1]->qp_num);
		post_recv(qps[i], mr, 8);
	}
	for (long i = 0; i < count; i++)
		post_send(qps[i], mr, 8);
	complete(cq, 2 * count, IBV_WC_SUCCESS);
	peak_mib = resident_mib();
	for (long i = 0; i < count; i++)
		MUST(!ibv_destroy_qp(qps[i]));
}

/* Each leaves an event that nobody reads, as when a server with an SRQ shuts down. */
static void failed_qps(long count)
{
	struct ibv_qp **qps = map_zeros(count * sizeof(*qps), MAP_PRIVATE);
	struct ibv_srq_init_attr srq = { .attr = { DEPTH, 1 } };
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { DEPTH, 0, 1 } };
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };

	MUST(attr.srq = ibv_create_srq(pd, &srq));
	MUST(attr.send_cq = attr.recv_cq = ibv_create_cq(pd->context, DEPTH, NULL, NULL, 0));
	for (long i = 0; i < count; i++) {
		MUST(qps[i] = ibv_create_qp(pd, &attr));
		connect_qp(qps[i], qps[i]->qp_num);
		MUST(!ibv_modify_qp(qps[i], &error, IBV_QP_STATE));
	}
	peak_mib = resident_mib();
	while (count--)
		MUST(!ibv_destroy_qp(qps[count]));
}

static void regions(long count)
{
	struct ibv_mr **mrs = map_zeros(count * sizeof(*mrs), MAP_PRIVATE);

	for (long i = 0; i < count; i++)
		MUST(mrs[i] = ibv_reg_mr(pd, mr->addr, 4096, WRITABLE));
	peak_mib = resident_mib();
	for (long i = 0; i < count; i++)
		MUST(!ibv_dereg_mr(mrs[i]));
}

/* Flushed receives fill the CQ to the brim before any is polled. */
static void cq_entries(long count)
{
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };
	struct ibv_cq *cq;

	MUST(cq = ibv_create_cq(pd->context, count, NULL, NULL, 0));
	for (long left = count; left;) {
		struct ibv_qp *qp = create_qp(pd, cq, 1, DEEP);

		connect_qp(qp, qp->qp_num);
		for (int i = 0; i < DEEP && left; i++, left--)
			post_recv(qp, mr, 8);
		MUST(!ibv_modify_qp(qp, &error, IBV_QP_STATE));
	}
	peak_mib = resident_mib();
	complete(cq, count, IBV_WC_WR_FLUSH_ERR);
}

/* The kernel would kill some process to find it. */
static void require_memory(long mib)
{
	FILE *meminfo = fopen("/proc/meminfo", "r");
	char line[128];
	long kib = 0;

	MUST(meminfo);
	while (fgets(line, sizeof(line), meminfo) && sscanf(line, "MemAvailable: %ld", &kib) != 1)
		;
	fclose(meminfo);
	if (kib / 1024 < mib)
		errx(1, "this needs %ld MiB of memory, and %ld are available", mib, kib / 1024);
}

/* A virtual machine is slow to provide a page that it has not used lately, and quick to forget. */
static void warm_memory(size_t bytes)
{
	void *memory;

	require_memory((long)((bytes + bytes / 8) / MIB));
	memory = map_zeros(bytes, MAP_PRIVATE);
	for (size_t at = 0; at < bytes; at += getpagesize())
		((volatile char *)memory)[at] = 1;
	munmap(memory, bytes);
}

/* A message goes to the region's far end. */
static void region_mib(long count)
{
	struct ibv_mr *large, end;
	struct ibv_cq *cq;
	struct ibv_qp *qp;

	large = register_zeros(pd, count * MIB);
	end = *large;
	MUST(cq = ibv_create_cq(pd->context, DEPTH, NULL, NULL, 0));
	qp = create_qp(pd, cq, DEPTH, DEPTH);
	connect_qp(qp, qp->qp_num);
	end.addr = (char *)large->addr + (count - 1) * MIB;
	post_recv(qp, &end, MIB);
	post_send(qp, mr, MIB);
	complete(cq, 2, IBV_WC_SUCCESS);
	MUST(!memcmp(end.addr, mr->addr, MIB));
	peak_mib = resident_mib();
	MUST(!ibv_dereg_mr(large));
}

static const struct kind {
	const char *name;
	void (*run)(long count);
	size_t bytes; /* about what each takes */
} kinds[] = {
	{ "qps", connected_qps, 6400 },	   { "failed-qps", failed_qps, 6400 },
	{ "regions", regions, 512 },	   { "cq-entries", cq_entries, 128 },
	{ "region-mib", region_mib, MIB }, { 0 },
};

int main(int argc, char **argv)
{
	const long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
	const struct kind *kind = kinds;
	double memory, cpu;

	while (count > 0 && kind->name && strcmp(kind->name, argv[1]) != 0)
		kind++;
	if (count <= 0 || !kind->name)
		errx(2, "usage: scale_objects qps|failed-qps|regions|cq-entries|region-mib COUNT");
	pd = open_pd();
	mr = register_zeros(pd, MIB);
	memset(mr->addr, 1, MIB);

	warm_memory(count * kind->bytes);
	memory = resident_mib();
	cpu = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
	kind->run(count);
	cpu = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu;
	printf("time %.3f ms\nmemory %.3f MiB\n", cpu * 1e3, peak_mib - memory);
	return 0;
}
