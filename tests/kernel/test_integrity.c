// SPDX-License-Identifier: BSD-2-Clause
/* Integrity regions: T10-DIF is inserted, checked, stripped and passed on. */
#include <endian.h>

#include "client.h"

enum {
	BLOCK = 512,
	BLOCKS = 4,
	APP_TAG = 0x1234,
	FIRST_REF_TAG = 1000
};

struct tuple {
	uint16_t guard, app_tag;
	uint32_t ref_tag;
};

struct signed_block {
	uint8_t data[BLOCK];
	struct tuple tuple;
};

struct rig {
	struct ib_cq *cq;
	struct ib_qp *qp;
	struct ib_mr *mr;
	struct endpoint *ep;
	struct signed_block *wire; /* the endpoint's buffer */
	uint8_t (*data)[BLOCK];
	struct tuple *metadata;
};

static const struct ib_sig_domain dif = {
	IB_SIG_TYPE_T10_DIF,
	.sig.dif = { .pi_interval = BLOCK,
		     .app_tag = APP_TAG,
		     .ref_tag = FIRST_REF_TAG,
		     .ref_remap = true,
		     .apptag_check_mask = 0xffff },
};

/* Bit by bit from the polynomial, so that it shares nothing with the device's. */
static struct tuple tuple_for(const uint8_t *data, int block)
{
	uint16_t crc = 0;

	for (int bit = 0; bit < BLOCK * 8; bit++)
		crc = crc << 1 ^ ((crc >> 15 ^ data[bit / 8] >> (7 - bit % 8)) & 1 ? 0x8bb7 : 0);
	return (struct tuple){ htobe16(crc), htobe16(APP_TAG), htobe32(FIRST_REF_TAG + block) };
}

static struct rig new_rig(void)
{
	struct ib_pd *pd = new_pd();
	struct rig rig = { .data = owned_pages(BLOCKS * sizeof(struct signed_block)),
			   .metadata = owned_pages(BLOCKS * sizeof(struct tuple)) };

	rig.cq = new_cq();
	rig.qp = new_qp(pd, rig.cq, .create_flags = IB_QP_CREATE_INTEGRITY_EN);
	rig.mr = held(ib_alloc_mr_integrity(pd, 2, 1));
	rig.ep = verbs_partner(rig.qp);
	rig.wire = (void *)rig.ep->buf;
	assert_zero(rig.mr->sig_attrs, sizeof(*rig.mr->sig_attrs));
	return rig;
}

/* The data is in two entries, which part in the middle of a block. */
static int try_register(const struct rig *rig, u32 data_length, u32 metadata_length)
{
	const struct ib_reg_wr wr = {
		{ .opcode = IB_WR_REG_MR_INTEGRITY }, rig->mr, rig->mr->rkey, ACCESS_ALL
	};
	struct scatterlist data[2], metadata;

	sg_init_table(data, 2);
	sg_set_buf(&data[0], rig->data, 700);
	sg_set_buf(&data[1], (char *)rig->data + 700, data_length - 700);
	sg_init_one(&metadata, rig->metadata, metadata_length);
	ib_dma_map_sg(the_device(), data, 2, DMA_BIDIRECTIONAL);
	ib_dma_map_sg(the_device(), &metadata, 1, DMA_BIDIRECTIONAL);
	assert_ok(ib_map_mr_sg_pi(rig->mr, data, 2, NULL, &metadata, !!metadata_length, NULL,
				  PAGE_SIZE));
	assert_int_equal(rig->mr->length, data_length + metadata_length);
	rig->mr->sig_attrs->check_mask =
		IB_SIG_CHECK_GUARD | IB_SIG_CHECK_APPTAG | IB_SIG_CHECK_REFTAG;
	rig->ep->remote.addr = rig->mr->iova;
	rig->ep->remote.rkey = rig->mr->rkey;
	return ib_post_send(rig->qp, &wr.wr, NULL);
}

static void register_blocks(const struct rig *rig, u32 data_length, u32 metadata_length)
{
	assert_ok(try_register(rig, data_length, metadata_length));
	expect_completion(rig->cq, 0, IB_WC_SUCCESS);
}

static struct ib_mr_status status_of(struct ib_mr *mr)
{
	struct ib_mr_status status;

	assert_ok(ib_check_mr_status(mr, IB_MR_CHECK_SIG_STATUS, &status));
	return status;
}

static void sign_blocks(struct signed_block *blocks)
{
	for (int i = 0; i < BLOCKS; i++) {
		fill_pattern(blocks[i].data, BLOCK, i);
		blocks[i].tuple = tuple_for(blocks[i].data, i);
	}
}

TEST(protection_is_inserted_on_the_wire)
{
	const struct rig rig = new_rig();
	struct signed_block expected[BLOCKS];

	sign_blocks(expected);
	for (int i = 0; i < BLOCKS; i++)
		fill_pattern(rig.data[i], BLOCK, i);
	rig.mr->sig_attrs->wire = dif;
	register_blocks(&rig, BLOCKS * BLOCK, 0);
	complete_send(rig.ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = sizeof(expected));
	assert_memory_equal(rig.wire, expected, sizeof(expected));
}

TEST(protection_is_inserted_into_a_list_of_its_own)
{
	const struct rig rig = new_rig();

	rig.mr->sig_attrs->mem = dif;
	register_blocks(&rig, BLOCKS * BLOCK, BLOCKS * sizeof(struct tuple));
	fill_pattern(rig.ep->buf, BLOCKS * BLOCK, 1);
	complete_send(rig.ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = BLOCKS * BLOCK);
	assert_pattern(rig.data, BLOCKS * BLOCK, 1);
	for (int i = 0; i < BLOCKS; i++) {
		const struct tuple expected = tuple_for(rig.data[i], i);

		assert_memory_equal(&rig.metadata[i], &expected, sizeof(expected));
	}
}

TEST(interleaved_protection_is_passed_on)
{
	const struct rig rig = new_rig();
	const u32 length = BLOCKS * sizeof(struct signed_block);

	rig.mr->sig_attrs->mem = rig.mr->sig_attrs->wire = dif;
	register_blocks(&rig, length, 0);
	sign_blocks(rig.wire);
	complete_send(rig.ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = length);
	assert_memory_equal(rig.data, rig.wire, length);
	assert_int_equal(status_of(rig.mr).fail_status, 0);
}

static const struct {
	const char *name;
	int damaged_byte; /* of the third block, or -1 */
	enum ib_sig_err_type error;
} damages[] = {
	{ "none", -1, 0 },
	{ "data", 17, IB_SIG_BAD_GUARD },
	{ "app_tag", BLOCK + 2, IB_SIG_BAD_APPTAG },
	{ "ref_tag", BLOCK + 7, IB_SIG_BAD_REFTAG },
};

TEST_EACH(protection_is_checked_and_stripped, damages)
{
	const struct rig rig = new_rig();
	struct ib_mr_status status;

	rig.mr->sig_attrs->wire = dif;
	register_blocks(&rig, BLOCKS * BLOCK, 0);
	sign_blocks(rig.wire);
	if (row->damaged_byte >= 0)
		((uint8_t *)&rig.wire[2])[row->damaged_byte] ^= 1;
	complete_send(rig.ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE,
		      .length = BLOCKS * sizeof(*rig.wire));
	for (int i = 0; i < BLOCKS; i++)
		assert_memory_equal(rig.data[i], rig.wire[i].data, BLOCK);

	status = status_of(rig.mr);
	assert_int_equal(status.fail_status, row->damaged_byte < 0 ? 0 : IB_MR_CHECK_SIG_STATUS);
	if (!status.fail_status)
		return;
	assert_int_equal(status.sig_err.err_type, row->error);
	assert_int_equal(status.sig_err.sig_err_offset, 2 * sizeof(*rig.wire));
	assert_int_equal(status.sig_err.key, rig.mr->lkey);
	assert_int_not_equal(status.sig_err.expected, status.sig_err.actual);
	assert_int_equal(status_of(rig.mr).fail_status, 0);
}

TEST(bad_integrity_requests_are_refused)
{
	struct rig rig = new_rig();
	struct ib_mr *plain = held(ib_alloc_mr(rig.mr->pd, IB_MR_TYPE_MEM_REG, 1));
	struct ib_mr_status status;
	struct scatterlist sg;

	assert_error(ib_alloc_mr_integrity(rig.mr->pd, 1, 0), EINVAL);
	sg_init_one(&sg, rig.data, BLOCK);
	assert_int_equal(ib_map_mr_sg_pi(plain, &sg, 1, NULL, NULL, 0, NULL, PAGE_SIZE),
			 -EOPNOTSUPP);
	assert_int_equal(ib_check_mr_status(plain, IB_MR_CHECK_SIG_STATUS, &status), -EINVAL);

	rig.mr->sig_attrs->mem = dif;
	assert_int_equal(try_register(&rig, BLOCKS * BLOCK - 1, 32), -EINVAL);
	assert_int_equal(try_register(&rig, BLOCKS * BLOCK, 24), -EINVAL);
	rig.qp = new_qp(rig.mr->pd, rig.cq);
	connect_qp(rig.qp, rig.qp->qp_num);
	assert_int_equal(try_register(&rig, BLOCKS * BLOCK, 32), -EINVAL);
}
