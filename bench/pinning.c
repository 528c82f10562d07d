// SPDX-License-Identifier: BSD-2-Clause
/*
 * What giving up memory that is not registered costs, beside some regions. With a second argument
 * their pages are only touched, and this can run without the device.
 */
#include <malloc.h>

#include "setup.h"

enum {
	SIZE = 192 << 10, /* more than the top of the heap has to spare */
	BURSTS = 41,
	BURST = 2000
};

static void *volatile block;

static void unmap(void)
{
	MUST(!munmap(map_zeros(SIZE, MAP_PRIVATE), SIZE));
}

static void free_large(void)
{
	free(block = malloc(SIZE));
}

static void free_small(void)
{
	for (int i = 0; i < 100; i++)
		free(block = malloc(64));
}

static void measure(const char *name, void (*operation)(void), int each)
{
	double bursts[BURSTS];

	for (int i = 0; i < BURSTS; i++) {
		const double start = now();

		for (int count = 0; count < BURST; count++)
			operation();
		bursts[i] = (now() - start) * 1e9 / BURST / each;
		/* The kernel's cost varies by a third with where a mapping falls in its trees. */
		map_zeros(SIZE + getpagesize(), MAP_SHARED);
	}
	printf("%s %.2f ns\n", name, percentile(bursts, BURSTS, 25));
}

/* Half of them lie above the memory that comes and goes, and half below. */
static void register_pages(struct ibv_pd *pd, size_t count)
{
	const size_t page = getpagesize(), gap = 16UL * SIZE;
	char *pages = map_zeros(count * page + gap, MAP_PRIVATE);

	for (size_t i = 0; i < count; i++) {
		char *at = pages + i * page + (i < count / 2 ? 0 : gap);

		*at = 1;
		MUST(!pd || ibv_reg_mr(pd, at, page, 0));
	}
	MUST(!munmap(pages + count / 2 * page, gap));
}

int main(int argc, char **argv)
{
	const size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;

	MUST(mallopt(M_MMAP_THRESHOLD, SIZE / 2) && mallopt(M_TOP_PAD, 0));
	register_pages(argc > 2 ? NULL : open_pd(), count);
	measure("munmap", unmap, 1);
	measure("free_large", free_large, 1);
	measure("free_small", free_small, 100);
	return 0;
}
