// SPDX-License-Identifier: BSD-2-Clause
/*
 * MPI collectives, from one word to sizes that take the rendezvous protocol, with every word
 * checked. With an argument, each rank also says where it runs.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	MAX_COUNT = 1 << 17
};

static int rank, ranks;
static int *sent, *received;

static int word(int from, int to, int index)
{
	return from * 1000003 + to * 10007 + index;
}

static void expect(const char *collective, int index, int wanted)
{
	if (received[index] == wanted)
		return;
	fprintf(stderr, "rank %d: %s gave %d at %d, not %d\n", rank, collective, received[index],
		index, wanted);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static void broadcast(int count, int root)
{
	for (int i = 0; i < count; i++)
		received[i] = rank == root ? word(root, 0, i) : -1;
	MPI_Bcast(received, count, MPI_INT, root, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++)
		expect("MPI_Bcast", i, word(root, 0, i));
}

static void all_reduce(int count)
{
	for (int i = 0; i < count; i++)
		sent[i] = word(rank, 0, i);
	MPI_Allreduce(sent, received, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++) {
		int sum = 0;

		for (int from = 0; from < ranks; from++)
			sum += word(from, 0, i);
		expect("MPI_Allreduce", i, sum);
	}
}

static void all_to_all(int count)
{
	for (int i = 0; i < ranks * count; i++)
		sent[i] = word(rank, i / count, i % count);
	MPI_Alltoall(sent, count, MPI_INT, received, count, MPI_INT, MPI_COMM_WORLD);
	for (int i = 0; i < ranks * count; i++)
		expect("MPI_Alltoall", i, word(i / count, rank, i % count));
}

/* As MPI itself sees it. */
static const char *place(void)
{
	static char text[MPI_MAX_PROCESSOR_NAME + 16];
	char name[MPI_MAX_PROCESSOR_NAME];
	int neighbours, length;
	MPI_Comm node;

	MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
	MPI_Comm_size(node, &neighbours);
	MPI_Comm_free(&node);
	MPI_Get_processor_name(name, &length);
	snprintf(text, sizeof(text), ", %s on %s", neighbours == 1 ? "alone" : "with others", name);
	return text;
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	sent = calloc(ranks, MAX_COUNT * sizeof(int));
	received = calloc(ranks, MAX_COUNT * sizeof(int));

	for (int count = 2, round = 0; count <= MAX_COUNT; count *= 16, round++) {
		broadcast(count, round % ranks);
		all_reduce(count);
		all_to_all(count);
		MPI_Barrier(MPI_COMM_WORLD);
	}
	printf("rank %d of %d%s: correct\n", rank, ranks, argc > 1 ? place() : "");
	return MPI_Finalize();
}
