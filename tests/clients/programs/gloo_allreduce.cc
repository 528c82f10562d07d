// SPDX-License-Identifier: BSD-2-Clause
// Usage: gloo_allreduce RANK RANKS DIRECTORY
// Sums over Gloo's ibverbs transport, and checks every word. The ranks meet in the directory.
#include <cstdio>
#include <cstdlib>
#include <gloo/allreduce_ring_chunked.h>
#include <gloo/barrier_all_to_all.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>

int main(int, char **argv)
{
	const int rank = atoi(argv[1]), ranks = atoi(argv[2]);
	auto device = gloo::transport::ibverbs::CreateDevice({ "mlx5_0", 1, 0 });
	auto context = std::make_shared<gloo::rendezvous::Context>(rank, ranks);
	gloo::rendezvous::FileStore store(argv[3]);

	context->connectFullMesh(store, device);
	// Gloo aborts if an algorithm is destroyed before its thread has seen the last completion.
	for (int count = 1; count <= 1 << 18; count *= 8) {
		int *words = new int[count];
		auto sum = new gloo::AllreduceRingChunked<int>(context, { words }, count);

		for (int round = 0; round < 10; round++) {
			for (int i = 0; i < count; i++)
				words[i] = (rank + 1) * (i + round);
			sum->run();
			for (int i = 0; i < count; i++)
				if (words[i] != ranks * (ranks + 1) / 2 * (i + round))
					abort();
		}
	}
	(new gloo::BarrierAllToAll(context))->run();
	printf("rank %d: correct\n", rank);
	exit(EXIT_SUCCESS);
}
