// SPDX-License-Identifier: BSD-2-Clause
/* Opening, connecting and closing leave nothing behind, in the process that stays or the other. */
#include <ftw.h>
#include <stdlib.h>

#include "support/harness.h"

struct holdings {
	size_t descriptors, mappings, files;
};

static size_t files;

static int count_file(const char *path, const struct stat *status, int kind)
{
	(void)path, (void)status, (void)kind;
	files++;
	return 0;
}

static struct holdings count_holdings(void)
{
	/* A file may go while we look. */
	do
		files = 0;
	while (ftw(getenv("VERBATIM_FABRIC"), count_file, 8) && errno == ENOENT);
	return (struct holdings){ count_descriptors(), count_shared_mappings(), files };
}

static bool no_more_than(const struct holdings *before)
{
	const struct holdings now = count_holdings();

	return now.descriptors <= before->descriptors && now.mappings <= before->mappings &&
	       now.files <= before->files;
}

/* The peer opens the device each time. We keep it open, and see the peer come and go. */
static void cycle(struct ibv_pd *pd)
{
	struct endpoint *ep = connect_endpoint(open_endpoint(.pd = pd, .size = 4096, .depth = 2));

	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
	barrier();
	destroy_all_owned();
	barrier();
}

TEST(many_cycles_leave_nothing)
{
	const long cycles = strtol(getenv("CYCLES") ?: "200", NULL, 10);
	struct ibv_context *context = NULL;
	struct ibv_pd *pd = NULL;
	struct holdings before;

	start_peers(1);
	if (!is_peer()) {
		disown(context = open_context());
		assert_non_null(pd = ibv_alloc_pd(context));
	}
	cycle(pd);
	before = count_holdings();
	barrier();
	for (long i = 0; i < cycles; i++)
		cycle(pd);
	await_true(no_more_than(&before));
	barrier();
	if (context)
		assert_ok(ibv_close_device(context));
}
