// SPDX-License-Identifier: BSD-2-Clause
/* The operations for persistent memory: atomic write and flush. */
#include "support/harness.h"

/* These came after the oldest header that the project is built with. */
struct newer_qp {
	char older[offsetof(struct ibv_qp_ex, wr_abort) + sizeof(void *)];
	void (*wr_atomic_write)(struct ibv_qp_ex *, uint32_t, uint64_t, const void *);
	void (*wr_flush)(struct ibv_qp_ex *, uint32_t, uint64_t, size_t, uint8_t, uint8_t);
};

enum {
	WITH_FLUSH = 1 << 11,
	WITH_ATOMIC_WRITE = 1 << 12
};
enum {
	ACCESS_FLUSH_GLOBAL = 1 << 8,
	ACCESS_FLUSH_PERSISTENT = 1 << 9
};
enum {
	FLUSH_GLOBAL = 1 << 0,
	FLUSH_PERSISTENT = 1 << 1
};
enum {
	FLUSH_RANGE,
	FLUSH_REGION
};
enum {
	WC_FLUSH = 8,
	WC_ATOMIC_WRITE = 9
};

#define SIZE 4096

static struct endpoint *pair_with(unsigned int mr_access)
{
	return connected_pair(.wr_api = true, .size = SIZE, .mr_access = mr_access,
			      .qp_access =
				      ACCESS_REMOTE | ACCESS_FLUSH_GLOBAL | ACCESS_FLUSH_PERSISTENT,
			      .more_send_ops = WITH_ATOMIC_WRITE | WITH_FLUSH);
}

static struct ibv_qp_ex *start(struct endpoint *ep)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(ep->qp);

	ibv_wr_start(qp);
	qp->wr_id = 1;
	qp->wr_flags = IBV_SEND_SIGNALED;
	return qp;
}

static const struct {
	const char *name;
	unsigned int mr_access;
	size_t offset;
	enum ibv_wc_status status;
} atomic_writes[] = {
	{ "good", IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, 8, IBV_WC_SUCCESS },
	{ "misaligned", ACCESS_ALL, 4, IBV_WC_REM_INV_REQ_ERR },
	{ "past the end", ACCESS_ALL, SIZE, IBV_WC_REM_ACCESS_ERR },
	{ "without the right", IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC, 8,
	  IBV_WC_REM_ACCESS_ERR },
};

TEST_EACH(an_atomic_write_places_eight_bytes, atomic_writes, ONLY_GENERIC)
{
	struct endpoint *ep = pair_with(row->mr_access);
	uint64_t value;

	if (is_peer()) {
		barrier();
		if (row->status == IBV_WC_SUCCESS) {
			assert_pattern(ep->buf + row->offset, 8, 1);
			poke_word(ep->buf + row->offset, 0);
		}
		assert_zero(ep->buf, SIZE);
		return;
	}

	struct ibv_qp_ex *qp = start(ep);

	fill_pattern(&value, 8, 1);
	((struct newer_qp *)qp)
		->wr_atomic_write(qp, ep->remote.rkey, ep->remote.addr + row->offset, &value);
	value = 0;
	assert_ok(ibv_wr_complete(qp));

	struct ibv_wc wc = expect_wc(ep->cq, 1, row->status);

	if (row->status == IBV_WC_SUCCESS)
		assert_int_equal(wc.opcode, WC_ATOMIC_WRITE);
	barrier();
}

static const struct {
	const char *name;
	unsigned int right;
	uint8_t placement, selectivity;
	size_t length;
	enum ibv_wc_status status;
} flushes[] = {
	{ "a range", ACCESS_FLUSH_GLOBAL, FLUSH_GLOBAL, FLUSH_RANGE, SIZE, IBV_WC_SUCCESS },
	{ "the region", ACCESS_FLUSH_GLOBAL, FLUSH_GLOBAL, FLUSH_REGION, 0, IBV_WC_SUCCESS },
	{ "past the end", ACCESS_FLUSH_GLOBAL, FLUSH_GLOBAL, FLUSH_RANGE, SIZE + 1,
	  IBV_WC_REM_ACCESS_ERR },
	{ "without a right", 0, FLUSH_GLOBAL, FLUSH_RANGE, SIZE, IBV_WC_REM_ACCESS_ERR },
	{ "with the other right", ACCESS_FLUSH_GLOBAL, FLUSH_PERSISTENT, FLUSH_RANGE, SIZE,
	  IBV_WC_REM_ACCESS_ERR },
};

TEST_EACH(a_flush_completes_after_earlier_writes_are_placed, flushes, ONLY_GENERIC)
{
	struct endpoint *ep = pair_with(ACCESS_ALL | row->right);

	if (!is_peer()) {
		fill_pattern(ep->buf, SIZE, 1);
		post_send(ep, IBV_WR_RDMA_WRITE, .length = SIZE, .unsignaled = true);

		struct ibv_qp_ex *qp = start(ep);

		((struct newer_qp *)qp)
			->wr_flush(qp, ep->remote.rkey, ep->remote.addr, row->length,
				   row->placement, row->selectivity);
		assert_ok(ibv_wr_complete(qp));

		struct ibv_wc wc = expect_wc(ep->cq, 1, row->status);

		if (row->status == IBV_WC_SUCCESS)
			assert_int_equal(wc.opcode, WC_FLUSH);
	}
	barrier();
	assert_pattern(ep->buf, SIZE, 1);
}
