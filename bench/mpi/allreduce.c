// SPDX-License-Identifier: BSD-2-Clause
/* The mean time of an MPI_Allreduce() of one integer, whose result is checked. */
#include <mpi.h>
#include <stdio.h>

enum {
	WARM_UP = 200,
	ROUNDS = 2000
};

int main(void)
{
	double start = 0;
	int ranks, rank, sum;

	MPI_Init(NULL, NULL);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int round = -WARM_UP; round < ROUNDS; round++) {
		if (!round)
			start = MPI_Wtime();
		MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
		if (sum != round * ranks)
			MPI_Abort(MPI_COMM_WORLD, 1);
	}
	if (!rank)
		printf("allreduce %.1f us\n", (MPI_Wtime() - start) / ROUNDS * 1e6);
	return MPI_Finalize();
}
