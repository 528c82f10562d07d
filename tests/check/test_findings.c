// SPDX-License-Identifier: BSD-2-Clause
/* --check sees each kind of misuse, and stays silent about programs that are right. */
#include <fcntl.h>
#include <infiniband/mlx5dv.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "support/harness.h"

enum {
	FAILED = 66,
	POISON = 0xdb
};

static struct endpoint *a, *b;

#define connect_two(...) \
	(a = open_endpoint(__VA_ARGS__), b = open_endpoint(__VA_ARGS__), connect_locally(a, b))

static void change_after(struct work work)
{
	work.id = 7;
	post_recv(b, .id = 1, .length = 65536);
	assert_ok(submit_send(a, &work));
	a->buf[work.length - 1]++;
	expect_wc(a->cq, 7, IBV_WC_SUCCESS);
}

static void change_a_send(void)
{
	connect_two();
	change_after((struct work){ IBV_WR_SEND, .length = 13 });
}

static void change_a_large_write(void)
{
	connect_two();
	change_after((struct work){ IBV_WR_RDMA_WRITE, .length = 65536 });
}

static void change_a_datagram(void)
{
	connect_two(.type = IBV_QPT_UD);
	change_after((struct work){ IBV_WR_SEND, .length = 512 });
}

static void change_one_of_a_batch(void)
{
	connect_two(.wr_api = true);
	change_after((struct work){ IBV_WR_SEND, .length = 100 });
}

static void change_after_delivery(void)
{
	connect_two();
	post_recv(b, .id = 1, .length = 128);
	fill_pattern(a->buf, 128, 1);
	post_send(a, IBV_WR_SEND, .id = 7, .length = 128);
	expect_wc(b->cq, 1, IBV_WC_SUCCESS);
	memmove(a->buf, a->buf + 64, 64);
	expect_wc(a->cq, 7, IBV_WC_SUCCESS);
}

static void change_an_unsignaled_one(void)
{
	connect_two();
	post_send(a, IBV_WR_RDMA_WRITE, .id = 7, .length = 8, .unsignaled = true);
	a->buf[0]++;
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .id = 8, .offset = 8, .length = 8);
}

static void deregister_under_a_receive(void)
{
	connect_two();
	post_recv(b, .id = 7, .length = 64);
	destroy(b->mr);
	assert_zero(b->buf, 64);
}

static void deregister_under_a_read(void)
{
	connect_two();
	post_send(a, IBV_WR_RDMA_READ, .id = 7, .length = 64);
	destroy(a->mr);
}

static struct ibv_srq *open_srq(struct ibv_pd *pd, uint32_t size)
{
	return owned(ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { size, 1, 0 } }));
}

static void connect_through_srq(void)
{
	a = open_endpoint();
	b = open_endpoint(.pd = a->pd, .srq = open_srq(a->pd, 16));
	connect_locally(a, b);
}

static void deregister_under_an_srq(void)
{
	connect_through_srq();
	post_recv(b, .id = 7, .length = 64);
	destroy(b->mr);
}

static struct ibv_sge lend_a_page(struct endpoint *ep)
{
	void *page = owned_pages(page_size());
	struct ibv_mr *mr = owned(ibv_reg_mr(ep->pd, page, 64, IBV_ACCESS_LOCAL_WRITE));

	return (struct ibv_sge){ (uintptr_t)page, 64, mr->lkey };
}

/* As good as munmap(), and nothing else gets the address. */
static void take_away(const struct ibv_sge *sge)
{
	void *page = (void *)(uintptr_t)sge->addr; /* NOLINT(performance-no-int-to-ptr) */

	assert_ok(mprotect(page, page_size(), PROT_NONE));
}

static void unmap_a_send(void)
{
	struct ibv_sge sge;

	connect_two();
	sge = lend_a_page(a);
	post_send(a, IBV_WR_RDMA_WRITE, .id = 7, .sges = &sge, .sge_count = 1);
	take_away(&sge);
	next_wc(a->cq);
}

static void unmap_a_receive(void)
{
	struct ibv_sge sge;

	connect_two();
	sge = lend_a_page(b);
	post_recv(b, .id = 7, .sges = &sge, .sge_count = 1);
	take_away(&sge);
	post_send(a, IBV_WR_SEND, .id = 1, .length = 64);
	next_wc(b->cq);
	next_wc(a->cq);
}

static void unmap_an_unused_receive(void)
{
	struct ibv_sge sge;

	connect_two();
	sge = lend_a_page(b);
	post_recv(b, .id = 7, .sges = &sge, .sge_count = 1);
	take_away(&sge);
	destroy(b->qp);
}

static void share_a_small_cq(void)
{
	a = open_endpoint(.depth = 5, .cqe = 15);
	open_endpoint(.depth = 5, .pd = a->pd, .cq = a->cq);
}

static void shrink_a_cq(void)
{
	assert_ok(ibv_resize_cq(open_endpoint(.depth = 10)->cq, 15));
}

static void feed_a_cq_from_an_srq(void)
{
	a = open_endpoint();
	open_endpoint(.depth = 1, .cqe = 15, .pd = a->pd, .srq = open_srq(a->pd, 19));
}

static void feed_a_cq_from_two_srqs(void)
{
	a = open_endpoint(.depth = 1, .cqe = 15);
	for (int i = 0; i < 2; i++)
		open_endpoint(.depth = 1, .pd = a->pd, .cq = a->cq, .srq = open_srq(a->pd, 8));
}

static void grow_an_srq(void)
{
	setenv("VERBATIM_MODEL", "generic", 1);
	a = open_endpoint();
	b = open_endpoint(.depth = 1, .cqe = 15, .pd = a->pd, .srq = open_srq(a->pd, 4));
	assert_ok(
		ibv_modify_srq(b->qp->srq, &(struct ibv_srq_attr){ .max_wr = 19 }, IBV_SRQ_MAX_WR));
}

static void feed_a_cq_from_an_xrc_srq(void)
{
	struct ibv_xrcd_init_attr domain = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					     O_CREAT };
	struct ibv_srq_init_attr_ex attr = {
		.attr = { 18, 1, 0 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
	};

	a = open_endpoint(.depth = 1, .cqe = 15);
	attr.pd = a->pd;
	attr.cq = a->cq;
	attr.xrcd = owned(ibv_open_xrcd(a->context, &domain));
	owned(ibv_create_srq_ex(a->context, &attr));
}

static void take_a_cq_event(void)
{
	struct ibv_cq *cq;
	void *context;

	connect_two(.channel = true);
	assert_ok(ibv_req_notify_cq(a->cq, 0));
	post_send(a, IBV_WR_RDMA_WRITE, .id = 7, .length = 8);
	assert_ok(ibv_get_cq_event(a->channel, &cq, &context));
	expect_wc(a->cq, 7, IBV_WC_SUCCESS);
}

static void keep_a_cq_event(void)
{
	take_a_cq_event();
	exit(0);
}

static void keep_an_asynchronous_event(void)
{
	connect_through_srq();
	set_state(b->qp, IBV_QPS_ERR);
	next_event(b->context);
	exit(0);
}

static void leak_at_exit(void)
{
	open_endpoint();
	exit(0);
}

static void leak_at_close(void)
{
	struct ibv_context *context = open_context();

	assert_non_null(ibv_create_cq(context, 1, NULL, NULL, 0));
}

static void fail_anyway(void)
{
	change_a_send();
	exit(3);
}

static void leave_the_child_out_of_it(void)
{
	pid_t child;

	change_a_send();
	child = fork_bound();
	if (!child)
		exit(0);
	await_child(child);
}

static void reuse_after_polling(void)
{
	connect_two();
	for (int i = 0; i < 100; i++) {
		fill_pattern(a->buf, 8192, i);
		post_recv(b, .id = i, .length = 8192);
		complete_send(a, IBV_WC_SUCCESS, IBV_WR_SEND, .id = i, .length = 8192);
		expect_wc(b->cq, i, IBV_WC_SUCCESS);
		assert_pattern(b->buf, 8192, i);
	}
}

static void reuse_inline_data(void)
{
	connect_two();
	change_after((struct work){ IBV_WR_SEND, .length = 8, .flags = IBV_SEND_INLINE });
}

/* The answer lands in the buffer of a request whose completion is unpolled. */
static void be_answered(enum ibv_wr_opcode opcode)
{
	connect_two();
	post_recv(b, .id = 1, .length = 64);
	if (opcode == IBV_WR_SEND)
		post_recv(a, .id = 2, .length = 64);
	post_send(a, IBV_WR_SEND, .id = 7, .length = 64);
	expect_wc(b->cq, 1, IBV_WC_SUCCESS);
	fill_pattern(b->buf, 64, 1);
	complete_send(b, IBV_WC_SUCCESS, opcode, .id = 3, .length = 64);
	expect_wc(a->cq, 7, IBV_WC_SUCCESS);
	if (opcode == IBV_WR_SEND)
		expect_wc(a->cq, 2, IBV_WC_SUCCESS);
	assert_pattern(a->buf, 64, 1);
}

static void be_answered_by_a_send(void)
{
	be_answered(IBV_WR_SEND);
}

static void be_answered_by_a_write(void)
{
	be_answered(IBV_WR_RDMA_WRITE);
}

static void deregister_after_a_flush(void)
{
	connect_two();
	post_recv(b, .id = 7, .length = 64);
	post_send(b, IBV_WR_SEND, .id = 8, .offset = 64, .length = 64);
	set_state(b->qp, IBV_QPS_ERR);
	destroy(b->mr);
}

static void destroy_a_qp_that_took_from_an_srq(void)
{
	connect_through_srq();
	fill_pattern(a->buf, 64, 1);
	post_recv(b, .id = 1, .length = 64);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_SEND, .id = 7, .length = 64);
	destroy(b->qp);
	assert_pattern(b->buf, 64, 1);
}

static void deregister_under_an_srq_without_qps(void)
{
	connect_through_srq();
	post_recv(b, .id = 7, .length = 64);
	destroy(b->qp);
	destroy(b->mr);
}

static void fill_a_cq_exactly(void)
{
	a = open_endpoint(.depth = 5, .cqe = 10);
	destroy(a->qp);
	open_endpoint(.depth = 5, .pd = a->pd, .cq = a->cq);
}

/* It counts once, and only while a QP leads from it to the CQ. */
static void share_an_srq_and_leave_it(void)
{
	struct ibv_srq *srq;

	a = open_endpoint(.depth = 1, .cqe = 15);
	srq = open_srq(a->pd, 11);
	b = open_endpoint(.depth = 1, .pd = a->pd, .cq = a->cq, .srq = srq);
	destroy(open_endpoint(.depth = 1, .pd = a->pd, .cq = a->cq, .srq = srq)->qp);
	destroy(b->qp);
	open_endpoint(.depth = 6, .pd = a->pd, .cq = a->cq);
}

static void fail_to_deregister(void)
{
	setenv("VERBATIM_FAULT", "call:name=ibv_dereg_mr,errno=EIO,nth=1", 1);
	setenv("VERBATIM_QUIET", "1", 1);
	connect_two();
	post_recv(b, .id = 7, .length = 64);
	assert_int_equal(ibv_dereg_mr(b->mr), EIO);
}

static void assert_poison(const uint8_t *memory, size_t length)
{
	for (size_t i = 0; i < length; i++)
		assert_int_equal(memory[i], POISON);
}

static void see_poison_until_polled(void)
{
	struct ibv_sge sges[2];

	connect_two();
	sges[0] = sge_at(b, 3, 10);
	sges[1] = sge_at(b, 101, 50);
	memset(a->buf, 1, 15);
	post_recv(b, .id = 1, .sges = sges, .sge_count = 2);
	assert_poison(b->buf + 3, 10);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_SEND, .id = 7, .length = 15);
	/* This outwaits the delivery. */
	state_of(b->qp);
	assert_poison(b->buf + 3, 10);
	assert_poison(b->buf + 101, 50);
	expect_wc(b->cq, 1, IBV_WC_SUCCESS);
	assert_memory_equal(b->buf + 3, a->buf, 10);
	assert_memory_equal(b->buf + 101, a->buf, 5);
	assert_zero(b->buf + 106, 100);
}

static void never_poll(void)
{
	connect_two();
	a->buf[0] = 1;
	post_send(a, IBV_WR_RDMA_WRITE, .id = 7, .length = 1);
	await_true(peek_byte(b->buf) == 1);
	expect_wc(a->cq, 7, IBV_WC_SUCCESS);
}

/* A timer ends the hold, so on a busy machine one try may be too slow. */
static void send_what_was_written_too_late(void)
{
	connect_two();
	for (int64_t since = now_ms(); b->buf[0] != 2; keep_waiting(since, "a late transfer")) {
		a->buf[0] = 1;
		post_send(a, IBV_WR_RDMA_WRITE, .id = 7, .length = 1);
		a->buf[0] = 2;
		expect_wc(a->cq, 7, IBV_WC_SUCCESS);
	}
}

static void map_over(const struct ibv_sge *sge)
{
	void *page = (void *)(uintptr_t)sge->addr; /* NOLINT(performance-no-int-to-ptr) */

	assert_ptr_equal(mmap(page, 1, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 page);
}

static void send_under_a_stale_key(void)
{
	struct ibv_sge sge;

	connect_two();
	sge = lend_a_page(a);
	map_over(&sge);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .id = 7, .sges = &sge, .sge_count = 1);
}

static void be_written_under_a_stale_key(void)
{
	connect_two(.size = 64);
	map_over(&(struct ibv_sge){ .addr = (uintptr_t)b->buf });
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 8);
}

/* The buffer is registered once more, with the address of its second half for an iova. */
static struct ibv_sge shifted(struct endpoint *ep)
{
	const uint64_t iova = (uintptr_t)ep->buf + 32768;

	return (struct ibv_sge){
		iova, 64, owned(ibv_reg_mr_iova(ep->pd, ep->buf, 64, iova, ACCESS_ALL))->lkey
	};
}

static void receive_with_an_iova(uint32_t length)
{
	struct ibv_sge sge;

	connect_two();
	sge = shifted(b);
	post_recv(b, .id = 7, .sges = &sge, .sge_count = 1);
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_SEND, .length = length);
	expect_wc(b->cq, 7, IBV_WC_SUCCESS);
}

static void receive_little_with_an_iova(void)
{
	receive_with_an_iova(32);
}

static void receive_more_with_an_iova(void)
{
	receive_with_an_iova(33);
}

static void read_little_with_an_iova(void)
{
	struct ibv_sge sge;

	connect_two(.signal_all = true);
	sge = shifted(a);
	sge.length = 8;
	complete_send(a, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .id = 7, .sges = &sge, .sge_count = 1);
}

static void read_at_once(int count)
{
	a = open_endpoint(.rd_atomic = 4);
	b = open_endpoint(.rd_atomic = 1);
	connect_locally(a, b);
	for (int64_t since = now_ms(); now_ms() - since < QUIET_MS;) {
		for (int i = 0; i < count; i++)
			post_send(a, IBV_WR_RDMA_READ, .offset = 8UL * i, .length = 8);
		for (int i = 0; i < count; i++)
			next_wc(a->cq);
	}
}

static void allow_too_many_reads(void)
{
	read_at_once(1);
}

static void send_too_many_reads(void)
{
	read_at_once(4);
}

static void acknowledge_too_many(void)
{
	connect_two(.channel = true);
	assert_ok(ibv_req_notify_cq(a->cq, 0));
	post_send(a, IBV_WR_RDMA_WRITE);
	expect_cq_event(a->cq);
	ibv_ack_cq_events(a->cq, 1);
}

static void acknowledge_twice(void)
{
	struct ibv_async_event event;

	connect_through_srq();
	set_state(b->qp, IBV_QPS_ERR);
	event = next_event(b->context);
	ibv_ack_async_event(&event);
	ibv_ack_async_event(&event);
}

static void record_without_ringing(void)
{
	struct mlx5dv_qp qp = { 0 };

	connect_two();
	assert_ok(mlx5dv_init_obj(&(struct mlx5dv_obj){ .qp = { a->qp, &qp } }, MLX5DV_OBJ_QP));
	__atomic_store_n(&qp.dbrec[MLX5_SND_DBR], htobe32(1), __ATOMIC_RELEASE);
	sleep_ms(500);
}

static void pin_beyond_the_limit(void)
{
	assert_ok(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 65536, 65536 }));
	open_endpoint(.size = 65536);
	open_endpoint(.size = 1);
}

static void make_a_raw_qp(void)
{
	setenv("VERBATIM_LINK_LAYER", "ethernet", 1);
	open_endpoint(.type = IBV_QPT_RAW_PACKET);
}

static void take_a_controlled_qkey(void)
{
	connect_two(.type = IBV_QPT_UD);
	assert_ok(ibv_modify_qp(a->qp, &(struct ibv_qp_attr){ .qkey = 0x80010000 }, IBV_QP_QKEY));
}

static void bind_a_low_port(void)
{
	struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(1023) };
	struct rdma_cm_id *id;

	assert_ok(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	assert_ok(rdma_bind_addr(id, (struct sockaddr *)&any));
	assert_ok(rdma_destroy_id(id));
}

static void see_poison_in_a_failure(void)
{
	struct ibv_wc wc;

	connect_two();
	post_recv(b, .id = 7, .length = 8);
	set_state(b->qp, IBV_QPS_ERR);
	wc = expect_wc(b->cq, 7, IBV_WC_WR_FLUSH_ERR);
	assert_true(wc.qp_num == b->qp->qp_num && wc.byte_len == 0xdbdbdbdb &&
		    wc.opcode == 0xdbdbdbdb);
}

static void deregister_under_a_work_queue(void)
{
	setenv("VERBATIM_LINK_LAYER", "ethernet", 1);
	a = open_endpoint();

	struct ibv_wq_init_attr init = {
		.wq_type = IBV_WQT_RQ, .max_wr = 1, .max_sge = 1, .pd = a->pd, .cq = a->cq
	};
	struct ibv_wq *wq = ibv_create_wq(a->context, &init);
	struct ibv_sge sge = sge_at(a, 0, 64);
	struct ibv_recv_wr wr = { .wr_id = 7, .sg_list = &sge, .num_sge = 1 }, *bad;

	assert_ok(ibv_modify_wq(
		wq, &(struct ibv_wq_attr){ IBV_WQ_ATTR_STATE, .wq_state = IBV_WQS_RDY }));
	assert_ok(ibv_post_wq_recv(wq, &wr, &bad));
	assert_int_equal(a->buf[0], POISON);
	destroy(a->mr);
	assert_ok(ibv_destroy_wq(wq));
}

#define CHANGED "error: send buffer changed: QP "
/* clang-format off */
#define CASE(scenario, ...) { #scenario, scenario, __VA_ARGS__ }
/* clang-format on */

static const struct {
	const char *name;
	void (*run)(void);
	int status;
	const char *says[2]; /* nothing at all, if the first is NULL */
} scenarios[] = {
	CASE(change_a_send, FAILED, { CHANGED, "SEND wr_id 7: its 13 bytes" }),
	CASE(change_a_large_write, FAILED, { CHANGED, "WRITE wr_id 7" }),
	CASE(change_a_datagram, FAILED, { CHANGED, "check: 1 error, 0 warnings" }),
	CASE(change_one_of_a_batch, FAILED, { CHANGED, "test_findings+0x" }),
	CASE(change_after_delivery, FAILED, { CHANGED, "wr_id 7" }),
	CASE(change_an_unsignaled_one, FAILED, { CHANGED, "before a later request's completion" }),
	CASE(deregister_under_a_receive, FAILED, { "error: region in use", "RECV wr_id 7" }),
	CASE(deregister_under_a_read, FAILED, { "error: region in use", "READ wr_id 7" }),
	CASE(deregister_under_an_srq, FAILED, { "region in use: SRQ", "was deregistered at" }),
	CASE(unmap_a_send, FAILED, { "error: memory unmapped", "WRITE wr_id 7" }),
	CASE(unmap_a_receive, FAILED, { "error: memory unmapped", "RECV wr_id 7" }),
	CASE(unmap_an_unused_receive, 0, { "warning: memory unmapped", "RECV wr_id 7" }),
	CASE(share_a_small_cq, 0,
	     { "warning: CQ too small", "size of 15, but its queues hold 20" }),
	CASE(shrink_a_cq, 0, { "warning: CQ too small", "resized" }),
	CASE(feed_a_cq_from_an_srq, 0, { "warning: CQ too small", "hold 20" }),
	CASE(feed_a_cq_from_two_srqs, 0, { "warning: CQ too small", "hold 20" }),
	CASE(grow_an_srq, 0, { "warning: CQ too small", "hold 20 requests since an SRQ" }),
	CASE(feed_a_cq_from_an_xrc_srq, 0, { "warning: CQ too small", "hold 20" }),
	CASE(keep_a_cq_event, 0, { "warning: event not acknowledged", "1 event of CQ" }),
	CASE(keep_an_asynchronous_event, 0, { "warning: event not acknowledged", "1 event of QP" }),
	CASE(leak_at_exit, 0, { "warning: leak: QP", "at exit; ibv_reg_mr made it at" }),
	CASE(leak_at_close, 0, { "warning: leak: CQ", "when its context was closed" }),
	CASE(fail_anyway, 3, { CHANGED, "wr_id 7" }),
	CASE(leave_the_child_out_of_it, FAILED, { CHANGED, "wr_id 7" }),
	CASE(send_what_was_written_too_late, FAILED, { CHANGED, "wr_id 7" }),
	CASE(send_under_a_stale_key, FAILED,
	     { "error: stale key: WRITE wr_id 7", "MAP_FIXED; it was posted at" }),
	CASE(be_written_under_a_stale_key, FAILED, { "error: stale key", "it was registered at" }),
	CASE(receive_little_with_an_iova, FAILED,
	     { "error: small receive", "RECV wr_id 7: its 32 bytes" }),
	CASE(read_little_with_an_iova, FAILED, { "error: small receive", "READ wr_id 7" }),
	CASE(allow_too_many_reads, 0,
	     { "warning: max_rd_atomic above", "of 4, and its peer a max_dest_rd_atomic of 1" }),
	CASE(send_too_many_reads, FAILED, { "error: max_rd_atomic above", "it was set at" }),
	CASE(acknowledge_too_many, FAILED,
	     { "error: surplus acknowledgement: 1 more", "test_findings+0x" }),
	CASE(acknowledge_twice, FAILED, { "error: surplus acknowledgement", "test_findings+0x" }),
	CASE(record_without_ringing, 0,
	     { "warning: doorbell record with no doorbell", "1 new block" }),
	CASE(pin_beyond_the_limit, 0,
	     { "65537 bytes in all", "needs CAP_IPC_LOCK; ibv_reg_mr was called at" }),
	CASE(make_a_raw_qp, 0, { "warning: capability", "raw packet QP needs CAP_NET_RAW" }),
	CASE(take_a_controlled_qkey, 0, { "Q_Key", "needs CAP_NET_RAW" }),
	CASE(bind_a_low_port, 0, { "warning: capability", "needs CAP_NET_BIND_SERVICE" }),
	CASE(deregister_under_a_work_queue, FAILED,
	     { "region in use: work queue", "RECV wr_id 7" }),
	CASE(receive_more_with_an_iova, 0),
	CASE(see_poison_in_a_failure, 0),
	CASE(reuse_after_polling, 0),
	CASE(reuse_inline_data, 0),
	CASE(be_answered_by_a_send, 0),
	CASE(be_answered_by_a_write, 0),
	CASE(deregister_after_a_flush, 0),
	CASE(destroy_a_qp_that_took_from_an_srq, 0),
	CASE(deregister_under_an_srq_without_qps, 0),
	CASE(fill_a_cq_exactly, 0),
	CASE(share_an_srq_and_leave_it, 0),
	CASE(fail_to_deregister, 0),
	CASE(see_poison_until_polled, 0),
	CASE(never_poll, 0),
};

static int status_of(void (*scenario)(void))
{
	const pid_t child = fork_bound();
	int status;

	if (!child) {
		scenario();
		/* A QP goes before its region, which its receives may still use. */
		destroy_all_owned();
		exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST_EACH(a_program_that_does, scenarios, ALSO_WITHOUT_PROCESS_VM)
{
	const char *said;
	int status;

	/* These race with the device on purpose, or leave its thread running. */
	if (THREAD_SANITIZED && row->says[0] && !strstr(row->says[0], "CQ too small"))
		skip_test("ThreadSanitizer reports the misuse first");
	setenv("VERBATIM_CHECK", "1", 1);
	capture_stderr();
	status = status_of(row->run);
	said = captured_stderr();
	if (!row->says[0])
		assert_string_equal(said, "");
	for (int i = 0; i < 2 && row->says[0]; i++)
		assert_contains(said, row->says[i]);
	assert_int_equal(status, row->status);
}

TEST(nothing_is_said_without_the_option)
{
	if (THREAD_SANITIZED)
		skip_test("ThreadSanitizer reports the misuse first");
	capture_stderr();
	assert_int_equal(status_of(change_a_send), 0);
	assert_string_equal(captured_stderr(), "");
}
