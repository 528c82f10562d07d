// SPDX-License-Identifier: BSD-2-Clause
/* Takes a title as daemons do, searches for a limit, repeats two bad calls, and leaks a PD. */
#include <infiniband/verbs.h>
#include <string.h>

int main(int argc, char **argv)
{
	struct ibv_context *context;
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1, 4096 } };
	struct ibv_port_attr attr;
	struct ibv_pd *pd;

	(void)argc;
	memset(argv[0], '*', strlen(argv[0]));
	context = ibv_open_device(*ibv_get_device_list(NULL));
	pd = ibv_alloc_pd(context);
	init.send_cq = init.recv_cq = ibv_create_cq(context, 2, NULL, NULL, 0);
	while (!ibv_create_qp(pd, &init))
		init.cap.max_inline_data -= 64;
	for (int i = 0; i < 473; i++)
		if (ibv_create_cq(context, 0, NULL, NULL, 0) || !ibv_query_port(context, 9, &attr))
			return 1;
	return 0;
}
