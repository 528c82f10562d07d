// SPDX-License-Identifier: BSD-2-Clause
/*
 * Rank 0 sends two large messages from the same address, and gives the memory up in between: by
 * free(), or by a system call that UCX's registration cache does not see.
 */
#include <malloc.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SIZE (4 << 20)

static char *get(int by_malloc, char *address)
{
	if (by_malloc)
		return malloc(SIZE);
	return mmap(address, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int main(int argc, char **argv)
{
	const int by_malloc = strcmp(argv[1], "free") == 0;
	static char received[SIZE];
	char *buffer = NULL;
	int rank;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	mallopt(M_MMAP_THRESHOLD, SIZE / 2);
	for (int letter = 'a'; letter <= 'b'; letter++) {
		if (rank) {
			MPI_Recv(received, SIZE, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
			putchar(received[SIZE / 2]);
			continue;
		}
		buffer = memset(get(by_malloc, buffer), letter, SIZE);
		MPI_Send(buffer, SIZE, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
		if (by_malloc)
			free(buffer);
		else
			syscall(SYS_munmap, buffer, SIZE);
	}
	return MPI_Finalize();
}
