// SPDX-License-Identifier: BSD-2-Clause
/* Takes a title as daemons do, makes the same two bad calls again and again, and leaks a PD. */
#include <infiniband/verbs.h>
#include <string.h>

int main(int argc, char **argv)
{
	struct ibv_context *context;
	struct ibv_port_attr attr;

	(void)argc;
	memset(argv[0], '*', strlen(argv[0]));
	context = ibv_open_device(*ibv_get_device_list(NULL));
	for (int i = 0; i < 473; i++)
		if (ibv_create_cq(context, 0, NULL, NULL, 0) || !ibv_query_port(context, 9, &attr))
			return 1;
	return !ibv_alloc_pd(context);
}
