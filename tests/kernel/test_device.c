// SPDX-License-Identifier: BSD-2-Clause
/* Clients, queries, protection domains, device events and counters. */
#include "client.h"

static int adds, removes, add_result;
static void *removed_data;
static struct ib_client counting;

static int count_add(struct ib_device *device)
{
	adds++;
	ib_set_client_data(device, &counting, &adds);
	return add_result;
}

static void count_remove(struct ib_device *device, void *data)
{
	removes++;
	assert_ptr_equal(ib_get_client_data(device, &counting), data);
	removed_data = data;
}

static struct ib_client counting = { .name = "counting", .add = count_add, .remove = count_remove };

TEST(a_client_is_added_before_registration_returns)
{
	assert_ok(ib_register_client(&counting));
	assert_int_equal(adds, 1);
	assert_int_equal(ib_register_client(&counting), -EEXIST);
	ib_unregister_client(&counting);
	assert_int_equal(removes, 1);
	assert_ptr_equal(removed_data, &adds);

	assert_ok(ib_register_client(&counting));
	ib_unregister_client(&counting);
	assert_int_equal(adds + removes, 4);
}

TEST(a_client_whose_add_failed_is_not_removed)
{
	add_result = -EOPNOTSUPP;
	assert_ok(ib_register_client(&counting));
	ib_unregister_client(&counting);
	assert_int_equal(adds, 1);
	assert_int_equal(removes, 0);
}

TEST(bad_settings_leave_no_device_and_say_why)
{
	setenv("VERBATIM_MODEL", "nonsense", 1);
	capture_stderr();
	assert_ok(ib_register_client(&counting));
	ib_unregister_client(&counting);
	assert_contains(captured_stderr(), "VERBATIM_MODEL");
	assert_int_equal(adds, 0);
}

TEST(both_apis_show_one_device, ALSO_ETHERNET | ALSO_GENERIC)
{
	struct ib_device *device = the_device();
	struct ibv_context *context = open_context();
	const struct ibv_device_attr limits = device_limits(context);
	struct ibv_port_attr user_port;
	struct ib_port_attr port;
	u16 pkey, index;

	assert_string_equal(device->name, context->device->name);
	assert_int_equal(device->node_guid, limits.node_guid);
	assert_int_equal(device->attrs.max_cqe, limits.max_cqe);
	assert_int_equal(device->attrs.max_srq_wr, limits.max_srq_wr);
	assert_ok(ibv_query_port(context, PORT, &user_port));
	assert_ok(ib_query_port(device, PORT, &port));
	assert_int_equal(port.state, IB_PORT_ACTIVE);
	assert_int_equal(ib_mtu_int_to_enum(ib_mtu_enum_to_int(port.max_mtu) - 1),
			 port.max_mtu - 1);
	assert_int_equal(port.lid, user_port.lid);
	assert_int_equal(rdma_port_get_link_layer(device, PORT), user_port.link_layer);
	assert_int_equal(ib_query_port(device, 2, &port), -EINVAL);
	assert_int_equal(ib_query_port(NULL, PORT, &port), -EINVAL);

	assert_ok(ib_query_pkey(device, PORT, 0, &pkey));
	assert_int_equal(pkey, IB_DEFAULT_PKEY_FULL);
	assert_int_equal(ib_query_pkey(device, PORT, port.pkey_tbl_len, &pkey), -EINVAL);
	assert_ok(ib_find_pkey(device, PORT, 0x7fff, &index));
	assert_int_equal(ib_find_pkey(device, PORT, 0x8001, &index), -ENOENT);
}

TEST(gid_entries_are_counted, ALSO_ETHERNET)
{
	const struct ib_gid_attr *entry = rdma_get_gid_attr(the_device(), PORT, 0);
	struct ib_port_attr port;
	union ib_gid gid;

	assert_uses(entry, 1);
	assert_ptr_equal(
		rdma_find_gid_by_port(the_device(), &entry->gid, entry->gid_type, PORT, NULL),
		entry);
	assert_uses(entry, 2);
	rdma_hold_gid_attr(entry);
	assert_uses(entry, 3);
	rdma_put_gid_attr(entry);
	rdma_put_gid_attr(entry);
	rdma_put_gid_attr(entry);
	assert_uses(entry, 0);

	assert_ok(ib_query_port(the_device(), PORT, &port));
	assert_error(rdma_get_gid_attr(the_device(), PORT, port.gid_tbl_len - 1), ENODATA);
	assert_error(rdma_get_gid_attr(the_device(), PORT, port.gid_tbl_len), EINVAL);
	assert_int_equal(rdma_query_gid(the_device(), PORT, port.gid_tbl_len - 1, &gid), -ENOENT);
}

TEST(a_pd_in_use_is_not_freed)
{
	struct ib_pd *pd;
	struct ib_mr *mr;

	setenv("VERBATIM_EXPLAIN", "1", 1);
	pd = held(__ib_alloc_pd(the_device(), 0, "somebody"));
	assert_string_equal(pd->res.kern_name, "somebody");
	assert_uses(pd, 0);
	mr = held(ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, 1));
	capture_stderr();
	assert_int_equal(ib_dealloc_pd(pd), -EBUSY);
	assert_contains(captured_stderr(), "ib_dealloc_pd: the PD is still used by 1 object");
	assert_uses(pd, 1);
	destroy(mr);
	assert_uses(pd, 0);

	assert_int_equal(ib_dealloc_pd(NULL), -EINVAL);
	assert_error(ib_alloc_pd(NULL, 0), EINVAL);
	assert_error(ib_alloc_pd(the_device(), 2), EINVAL);
}

static const struct {
	const char *name;
	unsigned int flags;
	enum ibv_wc_status status;
} dma_keys[] = {
	{ "local", 0, IBV_WC_REM_ACCESS_ERR },
	{ "unsafe", IB_PD_UNSAFE_GLOBAL_RKEY, IBV_WC_SUCCESS },
};

TEST_EACH(only_the_unsafe_key_serves_peers, dma_keys, ALSO_WITHOUT_PROCESS_VM)
{
	char secret[] = "secret";
	struct endpoint *ep;
	struct ib_pd *pd;
	struct ib_cq *cq = new_cq();

	capture_stderr();
	pd = held(ib_alloc_pd(the_device(), row->flags));
	assert_int_equal(count_lines(captured_stderr()), row->flags ? 1 : 0);
	ep = verbs_partner(new_qp(pd, cq));
	ep->remote.addr = (uintptr_t)secret;
	ep->remote.rkey = pd->unsafe_global_rkey ?: pd->local_dma_lkey;
	complete_send(ep, row->status, IBV_WR_RDMA_READ, .length = sizeof(secret));
	assert_string_equal((char *)ep->buf, row->flags ? secret : "");
}

static struct event_log device_log;

static void log_and_leave(struct ib_event_handler *handler, struct ib_event *event)
{
	ib_unregister_event_handler(handler);
	log_event(event, &device_log);
}

TEST(a_port_event_reaches_handlers_and_contexts)
{
	struct ibv_context *context = open_context();
	const struct ib_event event = { the_device(), .element.port_num = PORT,
					IB_EVENT_GID_CHANGE };
	struct ib_event_handler handlers[2];

	for (int i = 0; i < 2; i++) {
		INIT_IB_EVENT_HANDLER(&handlers[i], the_device(), log_and_leave);
		ib_register_event_handler(&handlers[i]);
	}
	for (int round = 0; round < 2; round++) {
		struct ibv_async_event seen;

		ib_dispatch_event(&event);
		seen = next_event(context);
		assert_int_equal(seen.event_type, IBV_EVENT_GID_CHANGE);
		assert_int_equal(seen.element.port_num, PORT);
		await_true(logged(&device_log, IB_EVENT_GID_CHANGE) == 2);
	}
	assert_string_equal(ib_event_msg(IB_EVENT_GID_CHANGE), "GID changed");
}

static void log_by_handler(struct ib_event_handler *handler, struct ib_event *event)
{
	(void)handler;
	/* None of these can be delivered before this one has returned. */
	for (int i = 0; event->event == IB_EVENT_LID_CHANGE && i < 100; i++)
		ib_dispatch_event(&(struct ib_event){ .event = IB_EVENT_PKEY_CHANGE });
	log_event(event, &device_log);
}

TEST(a_burst_of_events_loses_none)
{
	struct ib_event_handler handler;

	INIT_IB_EVENT_HANDLER(&handler, the_device(), log_by_handler);
	ib_register_event_handler(&handler);
	ib_dispatch_event(&(struct ib_event){ .event = IB_EVENT_LID_CHANGE });
	await_true(logged(&device_log, IB_EVENT_PKEY_CHANGE) == 100);
	ib_unregister_event_handler(&handler);
}

TEST(the_event_of_an_object_is_not_dispatched)
{
	struct ibv_context *context = open_context();

	capture_stderr();
	ib_dispatch_event(&(struct ib_event){ the_device(), .event = IB_EVENT_QP_FATAL });
	assert_contains(captured_stderr(), "no event of the port or the device");
	expect_no_event(context);
}

TEST(stats_start_zeroed_and_enabled)
{
	static const struct rdma_stat_desc descs[65];
	struct rdma_hw_stats *stats = rdma_alloc_hw_stats_struct(descs, ARRAY_SIZE(descs), 250);

	assert_ptr_equal(stats->descs, descs);
	assert_int_equal(stats->num_counters, 65);
	assert_int_equal(stats->lifespan, 250);
	assert_zero(stats->value, 65 * sizeof(u64));
	assert_zero(stats->is_disabled, 9);
	assert_ok(pthread_mutex_trylock(&stats->lock));
	pthread_mutex_unlock(&stats->lock);
	assert_int_equal(the_device()->ops.get_hw_stats(the_device(), stats, PORT, 0), -EINVAL);
	rdma_free_hw_stats_struct(stats);
	rdma_free_hw_stats_struct(NULL);
	assert_null(rdma_alloc_hw_stats_struct(descs, -1, 0));
}

static u64 counter(struct rdma_hw_stats *stats, const char *name)
{
	assert_int_equal(the_device()->ops.get_hw_stats(the_device(), stats, PORT, 0),
			 stats->num_counters);
	for (int i = 0; i < stats->num_counters; i++)
		if (!strcmp(stats->descs[i].name, name))
			return stats->value[i];
	fail_msg("there is no counter %s", name);
	return 0;
}

TEST(the_counters_follow_traffic)
{
	struct rdma_hw_stats *stats = the_device()->ops.alloc_hw_port_stats(the_device(), PORT);
	const u64 before = counter(stats, "port_rcv_bytes");
	struct ib_pd *pd = new_pd();
	struct ib_cq *cq = new_cq();
	struct ib_qp *qp = new_qp(pd, cq);
	struct endpoint *ep = verbs_partner(qp);

	post_recv(ep, .length = 3000);
	assert_ok(try_send_bytes(qp, 1, owned_pages(3000), 3000));
	expect_completion(cq, 1, IB_WC_SUCCESS);
	assert_int_equal(counter(stats, "port_rcv_bytes") - before, 3000);
	rdma_free_hw_stats_struct(stats);
	assert_null(the_device()->ops.alloc_hw_port_stats(the_device(), 2));
}

TEST(a_forked_child_frees_only_its_copies)
{
	struct ib_pd *pd = new_pd();
	struct ib_cq *cq = held(ib_alloc_cq(the_device(), NULL, 8, 0, IB_POLL_WORKQUEUE));
	struct ib_cq *polled = new_cq();
	struct ib_qp *qp = new_qp(pd, polled);
	struct endpoint *ep = verbs_partner(qp);
	const pid_t child = fork_bound();
	char byte = 1;

	if (!child)
		_exit(PTR_ERR(ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, 1)) != -EPERM ||
		      try_send_bytes(qp, 1, &byte, 1) != -EPERM || ib_destroy_qp(qp) ||
		      ib_free_cq(cq) || ib_dealloc_pd(pd));
	await_child(child);
	post_recv(ep, .length = 1);
	assert_ok(try_send_bytes(qp, 1, &byte, 1));
	expect_completion(polled, 1, IB_WC_SUCCESS);
}

/* These four are void in Linux, so nobody would read their -EBUSY. */
TEST(destroying_what_is_in_use_warns)
{
	struct ib_pd *pd = new_pd();
	struct ib_cq *polled = held(ib_alloc_cq(the_device(), NULL, 16, 0, IB_POLL_SOFTIRQ)),
		     *plain = new_cq();
	struct ib_srq *srq =
		held(ib_create_srq(pd, &(struct ib_srq_init_attr){ .attr = { 8, 1 } }));
	const char *said;

	new_qp(pd, polled, .recv_cq = plain, .srq = srq);
	capture_stderr();
	assert_int_equal(ib_free_cq(polled), -EBUSY);
	assert_int_equal(ib_destroy_cq(plain), -EBUSY);
	assert_int_equal(ib_destroy_srq(srq), -EBUSY);
	assert_int_equal(ib_dealloc_pd(pd), -EBUSY);
	assert_int_equal(ib_dealloc_pd_user(pd, NULL), -EBUSY);
	said = captured_stderr();
	assert_int_equal(count_lines(said), 4);
	assert_contains(said, "warning: Linux would warn: ib_destroy_srq: the SRQ is still in use");
	assert_contains(said, "test_device+0x");
}
