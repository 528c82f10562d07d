// SPDX-License-Identifier: BSD-2-Clause
/* ib_sa_path_rec_get(). What is expected is what drivers/infiniband/core/sa_query.c of 6.12 does.
 */
#include "module.h"

#include <rdma/ib_sa.h>

struct answer {
	struct completion done;
	int status;
	unsigned int count;
	struct sa_path_rec path;
};

static void on_path(int status, struct sa_path_rec *path, unsigned int count, void *context)
{
	struct answer *answer = context;

	might_sleep();
	answer->status = status;
	answer->count = count;
	if (path)
		answer->path = *path;
	complete(&answer->done);
}

/* Returns what the call has, unless that is an id. The client is gone by then. */
static int get_path(struct rdma_cm_id *id, struct sa_path_rec wanted, struct answer *answer)
{
	struct ib_sa_client client;
	struct ib_sa_query *query;
	int result;

	init_completion(&answer->done);
	ib_sa_register_client(&client);
	result = ib_sa_path_rec_get(&client, id->device, id->port_num, &wanted,
				    IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_SGID |
					    IB_SA_PATH_REC_NUMB_PATH | IB_SA_PATH_REC_SERVICE_ID,
				    1000, GFP_KERNEL, on_path, answer, &query);
	ib_sa_unregister_client(&client);
	if (result < 0)
		return result;
	assert_true(completion_done(&answer->done));
	ib_sa_cancel_query(result, query);
	return 0;
}

TEST(a_path_is_that_of_rdma_cm)
{
	use_cluster(2, 1);

	struct rdma_cm_id *id = route_to("127.100.0.2", RDMA_PS_TCP)->id;
	struct sa_path_rec wanted = { .service_id = cpu_to_be64(77), .numb_path = 1 };
	struct answer answer;

	rdma_read_gids(id, &wanted.sgid, &wanted.dgid);
	assert_ok(get_path(id, wanted, &answer));
	assert_true(!answer.status && answer.count == 1 &&
		    answer.path.service_id == wanted.service_id);
	assert_true(ntohl(sa_path_get_slid(&answer.path)) == 1 &&
		    ntohl(sa_path_get_dlid(&answer.path)) == 2);
	assert_true(answer.path.mtu == IB_MTU_4096 && answer.path.mtu_selector == IB_SA_EQ);
	assert_int_equal(answer.path.rate, id->route.path_rec->rate);

	verbatim("link", "down", "node2");
	assert_ok(get_path(id, wanted, &answer));
	assert_true(answer.status == -EINVAL && !answer.count);
	verbatim("link", "down", "node1");
	assert_int_equal(get_path(id, wanted, &answer), -EAGAIN);
	wanted.rec_type = SA_PATH_REC_TYPE_ROCE_V2;
	assert_int_equal(get_path(id, wanted, &answer), -EINVAL);
}
