// SPDX-License-Identifier: BSD-2-Clause
/* What Linux would complain of in a module: with and without --check. */
#include <signal.h>
#include <sys/wait.h>

#include "module.h"

enum {
	FAILED = 66,
	BYTES = 64
};

static DEFINE_SPINLOCK(spinlock);
static DEFINE_MUTEX(mutex);
static DECLARE_COMPLETION(done);
static struct side *client, *server;

static void connect_sides(enum ib_poll_context context)
{
	struct side *listener = listen_on(PORT_ADDRESS, RDMA_PS_TCP);

	client = connect_to(listener, context);
	server = listener->child;
}

static void take_mutex(void)
{
	mutex_lock(&mutex);
	mutex_unlock(&mutex);
}

static void take_mutex_when_done(struct ib_cq *cq, struct ib_wc *wc)
{
	take_mutex();
	complete(&done);
}

static void complete_one(enum ib_poll_context context)
{
	struct ib_cqe cqe = { take_mutex_when_done };

	connect_sides(context);
	assert_ok(ib_post_send(
		client->id->qp,
		&(struct ib_rdma_wr){ .wr = { .wr_cqe = &cqe, .opcode = IB_WR_RDMA_WRITE } }.wr,
		NULL));
	await(&done);
}

static void sleep_in_softirq(void)
{
	complete_one(IB_POLL_SOFTIRQ);
}

static void sleep_in_workqueue(void)
{
	complete_one(IB_POLL_WORKQUEUE);
}

static void take_mutex_on_event(struct ib_event *event, void *context)
{
	take_mutex();
	complete(&done);
}

static void take_mutex_on_completion(struct ib_cq *cq, void *context)
{
	take_mutex_on_event(NULL, context);
}

static void sleep_in_completion_handler(void)
{
	connect_sides(IB_POLL_DIRECT);
	client->cq->comp_handler = take_mutex_on_completion;
	assert_ok(ib_req_notify_cq(client->cq, IB_CQ_NEXT_COMP));
	assert_ok(ib_post_recv(client->id->qp, &(struct ib_recv_wr){ 0 }, NULL));
	rdma_disconnect(client->id);
	await(&done);
}

static void sleep_in_qp_event_handler(void)
{
	const struct ib_rdma_wr write = { { .sg_list = &(struct ib_sge){ (uintptr_t) "x", 1 },
					    .num_sge = 1,
					    .opcode = IB_WR_RDMA_WRITE,
					    .send_flags = IB_SEND_INLINE },
					  .rkey = 1 };

	setenv("VERBATIM_QUIET", "1", 1);
	connect_sides(IB_POLL_DIRECT);
	server->id->qp->event_handler = take_mutex_on_event;
	assert_ok(ib_post_send(client->id->qp, &write.wr, NULL));
	await(&done);
}

#define UNDER_SPINLOCK(name, statement)        \
	static void name(void)                 \
	{                                      \
		connect_sides(IB_POLL_DIRECT); \
		spin_lock(&spinlock);          \
		statement;                     \
		spin_unlock(&spinlock);        \
	}

UNDER_SPINLOCK(allocate_under_spinlock, kfree(kmalloc(8, GFP_KERNEL)))
UNDER_SPINLOCK(allocate_atomically, kfree(kmalloc(8, GFP_ATOMIC)))
UNDER_SPINLOCK(query_under_spinlock, query(client->id->qp))
UNDER_SPINLOCK(disconnect_under_spinlock, rdma_disconnect(client->id))
UNDER_SPINLOCK(wait_under_spinlock, wait_for_completion_timeout(&done, 0))
UNDER_SPINLOCK(post_under_spinlock, ib_post_recv(client->id->qp, &(struct ib_recv_wr){ 0 }, NULL))

static void free_busy_cq(void)
{
	connect_sides(IB_POLL_DIRECT);
	ib_free_cq(client->cq);
}

static void free_busy_pd(void)
{
	connect_sides(IB_POLL_DIRECT);
	ib_dealloc_pd(client->pd);
}

static void drain_a_full_queue(void)
{
	static struct ib_cqe cqe = { take_mutex_when_done };

	connect_sides(IB_POLL_DIRECT);
	while (!ib_post_recv(client->id->qp, &(struct ib_recv_wr){ .wr_cqe = &cqe }, NULL))
		;
	ib_drain_rq(client->id->qp);
}

static int destroy_own_id(struct side *side, struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	rdma_destroy_id(id);
	return 0;
}

static void destroy_id_in_handler(void)
{
	client = side_with_id(RDMA_PS_TCP);
	client->react = destroy_own_id;
	assert_ok(rdma_resolve_addr(client->id, NULL, address(PORT_ADDRESS, SERVICE), 1000));
	expect_cm(client, ADDR_RESOLVED, 0);
}

static void map_the_stack(void)
{
	connect_sides(IB_POLL_DIRECT);
	/* ASan may keep variables elsewhere. */
	assert_true(ib_dma_mapping_error(client->pd->device,
					 ib_dma_map_single(client->pd->device,
							   __builtin_frame_address(0), 8,
							   DMA_TO_DEVICE)));
}

static void map_vmalloc_memory(void)
{
	void *memory = vmalloc(BYTES);

	connect_sides(IB_POLL_DIRECT);
	assert_true(ib_dma_mapping_error(
		client->pd->device,
		ib_dma_map_single(client->pd->device, memory, BYTES, DMA_TO_DEVICE)));
	vfree(memory);
}

static void put_once_too_often(void)
{
	refcount_t users = REFCOUNT_INIT(1);

	assert_true(refcount_dec_and_test(&users) && !refcount_dec_and_test(&users));
}

enum receive_flaw {
	NONE,
	UNMAPPED_EARLY,
	NEVER_MAPPED,
	WRONG_DIRECTION,
	UNMAPPED_SHORT,
	LEFT_MAPPED
};

static void receive_with(enum receive_flaw flaw)
{
	const enum dma_data_direction direction =
		flaw == WRONG_DIRECTION ? DMA_TO_DEVICE : DMA_FROM_DEVICE;
	u8 *in = kmalloc(BYTES, GFP_KERNEL), out[8] = "message";
	struct ib_sge to = { (uintptr_t)in, BYTES }, from = { (uintptr_t)out, sizeof(out) };
	struct ib_device *device;
	struct ib_wc wc;

	connect_sides(IB_POLL_DIRECT);
	device = server->pd->device;
	to.lkey = server->pd->local_dma_lkey;
	if (flaw != NEVER_MAPPED)
		to.addr = ib_dma_map_single(device, in, BYTES, direction);
	assert_ok(ib_post_recv(server->id->qp, &(struct ib_recv_wr){ .sg_list = &to, .num_sge = 1 },
			       NULL));
	if (flaw == UNMAPPED_EARLY)
		ib_dma_unmap_single(device, to.addr, BYTES, direction);
	assert_ok(ib_post_send(client->id->qp,
			       &(struct ib_send_wr){ .sg_list = &from,
						     .num_sge = 1,
						     .opcode = IB_WR_SEND,
						     .send_flags = IB_SEND_INLINE },
			       NULL));
	await_true(ib_poll_cq(server->cq, 1, &wc) == 1);
	if (flaw == NONE || flaw == WRONG_DIRECTION || flaw == UNMAPPED_SHORT)
		ib_dma_unmap_single(device, to.addr, flaw == UNMAPPED_SHORT ? wc.byte_len : BYTES,
				    direction);
	assert_string_equal(in, "message");
	kfree(in);
}

#define RECEIVE(flaw)                    \
	static void receive_##flaw(void) \
	{                                \
		receive_with(flaw);      \
	}

RECEIVE(NONE)
RECEIVE(UNMAPPED_EARLY)
RECEIVE(NEVER_MAPPED)
RECEIVE(WRONG_DIRECTION)
RECEIVE(UNMAPPED_SHORT)
RECEIVE(LEFT_MAPPED)

#define SLEEPS "sleeping function called from invalid context: "

static const struct scenario {
	const char *name;
	void (*run)(void);
	const char *says;
	bool only_checked, harmless;
} scenarios[] = {
	{ "sleeps in a softirq", sleep_in_softirq,
	  SLEEPS "mutex_lock may sleep, and was called in a callback of an IB_POLL_SOFTIRQ CQ" },
	{ "sleeps in a workqueue", sleep_in_workqueue },
	{ "sleeps in a completion handler", sleep_in_completion_handler,
	  "in a CQ's completion handler" },
	{ "sleeps in a QP's event handler", sleep_in_qp_event_handler },
	{ "allocates under a spinlock", allocate_under_spinlock,
	  SLEEPS "an allocation without GFP_ATOMIC" },
	{ "allocates atomically", allocate_atomically },
	{ "queries under a spinlock", query_under_spinlock,
	  SLEEPS "ib_query_qp may sleep, and was called under a spinlock" },
	{ "disconnects under a spinlock", disconnect_under_spinlock, SLEEPS "rdma_disconnect" },
	{ "waits under a spinlock", wait_under_spinlock, SLEEPS "wait_for_completion" },
	{ "posts under a spinlock", post_under_spinlock },
	{ "frees a busy CQ", free_busy_cq, "ib_free_cq: the CQ is still in use" },
	{ "frees a busy PD", free_busy_pd, "ib_dealloc_pd: the PD is still in use" },
	{ "drains a full queue", drain_a_full_queue, "has no free slot for the marker" },
	{ "destroys its id in a handler", destroy_id_in_handler, "by returning nonzero" },
	{ "maps the stack", map_the_stack, "the stack cannot be mapped" },
	{ "maps vmalloc memory", map_vmalloc_memory, "vmalloc() cannot be mapped" },
	{ "puts once too often", put_once_too_often, "refcount_t: underflow" },
	{ "receives", receive_NONE },
	{ "unmaps a posted buffer", receive_UNMAPPED_EARLY, "DMA after unmap: the device wrote to",
	  true },
	{ "never maps", receive_NEVER_MAPPED, "which is not mapped for DMA", true },
	{ "maps the wrong way", receive_WRONG_DIRECTION, "which was mapped DMA_TO_DEVICE", true },
	{ "unmaps too little", receive_UNMAPPED_SHORT,
	  "64 bytes were mapped DMA_FROM_DEVICE, and 8", true },
	{ "never unmaps", receive_LEFT_MAPPED, "leak: a DMA mapping of 64 bytes", true, true },
};

static int status_of(void (*run)(void))
{
	const pid_t child = fork_bound();
	int status;

	if (!child) {
		run();
		destroy_all_owned();
		exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	return status;
}

static void play(const struct scenario *scenario, bool checked)
{
	const char *says = checked || !scenario->only_checked ? scenario->says : NULL, *said;
	int status;

	setenv("VERBATIM_CHECK", checked ? "1" : "0", 1);
	capture_stderr();
	status = status_of(scenario->run);
	said = captured_stderr();
	if (says) {
		assert_contains(said, says);
		assert_int_equal(count_lines(said), checked ? 2 : 1);
	} else {
		assert_string_equal(said, "");
	}
	assert_true(WIFEXITED(status));
	assert_int_equal(WEXITSTATUS(status), checked && says && !scenario->harmless ? FAILED : 0);
}

TEST_EACH(a_module_that, scenarios)
{
	play(row, false);
	play(row, true);
}

static void lock_twice(void)
{
	spin_lock(&spinlock);
	spin_lock(&spinlock);
}

static void delete_twice(void)
{
	LIST_HEAD(list);
	struct list_head entry;

	list_add(&entry, &list);
	list_del(&entry);
	list_del(&entry);
}

static void flush_own_queue(struct work_struct *work)
{
	flush_workqueue(system_wq);
}

static void wait_for_own_work(void)
{
	static DECLARE_WORK(work, flush_own_queue);

	schedule_work(&work);
	flush_work(&work);
}

static const struct scenario bugs[] = {
	{ "locks twice", lock_twice, "BUG: deadlock: this task holds the spinlock" },
	{ "deletes twice", delete_twice, "BUG: list_del corruption" },
	{ "flushes its own workqueue", wait_for_own_work, "BUG: deadlock: work waits for itself" },
};

TEST_EACH(a_module_is_stopped_that, bugs)
{
	int status;

	signal(SIGABRT, SIG_DFL);
	capture_stderr();
	status = status_of(row->run);
	assert_contains(captured_stderr(), row->says);
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}
