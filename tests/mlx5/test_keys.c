// SPDX-License-Identifier: BSD-2-Clause
/* Indirect keys, block signatures, copies, and atomic operations on device memory. */
#include <sys/mman.h>

#include "rings.h"

enum {
	OPERATIONS = MLX5DV_QP_EX_WITH_MKEY_CONFIGURE | MLX5DV_QP_EX_WITH_MEMCPY,
	FAR = 200000, /* where the other end of a transfer lies in the buffer */
};

struct rig {
	struct endpoint *ep;
	struct ibv_qp_ex *ex;
	struct mlx5dv_qp_ex *dv;
	struct mlx5dv_mkey *key;
};

static int destroy_key(void *key)
{
	return mlx5dv_destroy_mkey(key);
}

static struct rig open_rig(uint32_t key_flags, uint32_t qp_flags)
{
	struct rig rig = { .ep = open_endpoint(.size = (size_t)2 * FAR) };
	struct mlx5dv_mkey_init_attr attr = { rig.ep->pd,
					      MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT | key_flags, 3 };

	rig.dv = loop_with(rig.ep, OPERATIONS, qp_flags);
	rig.ex = ibv_qp_to_qp_ex(rig.ep->qp);
	rig.key = own_with(mlx5dv_create_mkey(&attr), destroy_key, "a key");
	assert_int_equal(attr.max_entries, 4);
	return rig;
}

static void start(const struct rig *rig)
{
	ibv_wr_start(rig->ex);
	rig->ex->wr_id = 0;
	rig->ex->wr_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE;
}

static struct ibv_wc finish(const struct rig *rig, enum ibv_wc_status status)
{
	assert_ok(ibv_wr_complete(rig->ex));
	return expect_wc(rig->ep->cq, 0, status);
}

static void map(const struct rig *rig, uint32_t length, const struct mlx5dv_sig_block_attr *attr)
{
	struct ibv_sge sge = sge_at(rig->ep, 0, length);

	start(rig);
	mlx5dv_wr_mkey_configure(rig->dv, rig->key, attr ? 3 : 2,
				 &(struct mlx5dv_mkey_conf_attr){ 0 });
	mlx5dv_wr_set_mkey_access_flags(rig->dv, ACCESS_ALL);
	mlx5dv_wr_set_mkey_layout_list(rig->dv, 1, &sge);
	if (attr)
		mlx5dv_wr_set_mkey_sig_block(rig->dv, attr);
	assert_int_equal(finish(rig, IBV_WC_SUCCESS).opcode, MLX5DV_WC_UMR);
}

/* Between the key's first @length bytes and the far end of the buffer. */
static void transfer(const struct rig *rig, enum ibv_wr_opcode opcode, uint32_t length,
		     enum ibv_wc_status status)
{
	complete_send(rig->ep, status, opcode, .offset = FAR, .length = length,
		      .rkey = rig->key->rkey, .remote_offset = -rig->ep->remote.addr);
}

static struct mlx5dv_mkey_err check(const struct rig *rig, enum mlx5dv_mkey_err_type type)
{
	struct mlx5dv_mkey_err error;

	assert_ok(mlx5dv_mkey_check(rig->key, &error));
	assert_int_equal(error.err_type, type);
	return error;
}

TEST(a_list_joins_its_entries)
{
	struct rig rig = open_rig(0, 0);
	uint8_t *buf = rig.ep->buf;
	struct ibv_sge list[] = { sge_at(rig.ep, 500, 30), sge_at(rig.ep, 0, 0),
				  sge_at(rig.ep, 0, 70) };

	start(&rig);
	mlx5dv_wr_mr_list(rig.dv, rig.key, ACCESS_ALL, 3, list);
	finish(&rig, IBV_WC_SUCCESS);
	fill_pattern(buf + FAR, 100, 1);
	transfer(&rig, IBV_WR_RDMA_WRITE, 100, IBV_WC_SUCCESS);
	assert_memory_equal(buf + 500, buf + FAR, 30);
	assert_memory_equal(buf, buf + FAR + 30, 70);
	transfer(&rig, IBV_WR_RDMA_WRITE, 101, REFUSED_IN_LOOP);
}

static void add_one(const struct rig *rig, uint64_t offset, enum ibv_wc_status status)
{
	complete_send(rig->ep, status, IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = FAR, .length = 8,
		      .compare_add = 1, .rkey = rig->key->rkey,
		      .remote_offset = offset - rig->ep->remote.addr);
}

TEST(processes_that_add_to_one_word_through_lists_lose_nothing)
{
	uint64_t *page =
		mmap(NULL, 4 * KIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	const int rounds = SANITIZED ? 2000 : 50000;

	start_peer();

	struct rig rig = open_rig(0, 0);
	struct ibv_mr *shared = owned(ibv_reg_mr(rig.ep->pd, page, 4 * KIB, ACCESS_ALL));
	struct ibv_sge list[] = { sge_at(rig.ep, 0, 16),
				  { (uintptr_t)(page + 2), 16, shared->lkey } };

	start(&rig);
	mlx5dv_wr_mr_list(rig.dv, rig.key, ACCESS_ALL, 2, list);
	finish(&rig, IBV_WC_SUCCESS);
	barrier();
	for (int round = 0; round < rounds; round++)
		add_one(&rig, 24, IBV_WC_SUCCESS);
	barrier();
	assert_int_equal(peek_word(page + 3), 2 * rounds);
}

TEST(a_word_in_two_entries_cannot_be_changed_atomically)
{
	struct rig rig = open_rig(0, 0);
	struct ibv_sge list[] = { sge_at(rig.ep, 0, 4), sge_at(rig.ep, 64, 4) };

	start(&rig);
	mlx5dv_wr_mr_list(rig.dv, rig.key, ACCESS_ALL, 2, list);
	finish(&rig, IBV_WC_SUCCESS);
	add_one(&rig, 0, REFUSED_IN_LOOP);
	assert_zero(rig.ep->buf, 128);
}

TEST(an_interleaving_repeats_with_strides)
{
	struct rig rig = open_rig(0, 0);
	uint8_t *buf = rig.ep->buf;
	struct mlx5dv_mr_interleaved entries[] = { { (uintptr_t)buf, 3, 2, rig.ep->mr->lkey },
						   { (uintptr_t)buf + 100, 1, 0,
						     rig.ep->mr->lkey } };

	memcpy(buf, "abc..def..ghi", 14);
	memcpy(buf + 100, "123", 4);
	start(&rig);
	mlx5dv_wr_mr_interleaved(rig.dv, rig.key, ACCESS_ALL, 3, 2, entries);
	finish(&rig, IBV_WC_SUCCESS);
	transfer(&rig, IBV_WR_RDMA_READ, 12, IBV_WC_SUCCESS);
	assert_string_equal((char *)buf + FAR, "abc1def2ghi3");
}

TEST(a_umr_can_be_written_by_hand)
{
	struct rig rig = open_rig(0, 0);
	struct ring_qp qp = take_qp(rig.ep->qp);
	struct wqe wqe = wqe_of(MLX5_OPCODE_UMR, rig.key->lkey);
	struct mlx5_wqe_umr_ctrl_seg control = {
		.flags = MLX5_WQE_UMR_CTRL_FLAG_INLINE | MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE,
		.klm_octowords = htobe16(4),
		.mkey_mask =
			htobe64(MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN | MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE |
				MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_READ),
	};
	struct mlx5_wqe_mkey_context_seg context = {
		.access_flags = MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ, .len = htobe64(20)
	};

	add_segment(&wqe, &control, sizeof(control));
	add_segment(&wqe, &context, sizeof(context));
	add_pointer(&wqe, sge_at(rig.ep, 64, 20));
	wqe.length += 48;
	ring_send(&qp, wqe);
	expect_wc(rig.ep->cq, 0, IBV_WC_SUCCESS);
	fill_pattern(rig.ep->buf + 64, 20, 2);
	transfer(&rig, IBV_WR_RDMA_READ, 20, IBV_WC_SUCCESS);
	assert_pattern(rig.ep->buf + FAR, 20, 2);
	qp = take_qp(rig.ep->qp);
	ring_send(&qp, wqe);
	expect_wc(rig.ep->cq, 0, IBV_WC_MW_BIND_ERR);
}

TEST(a_peer_invalidates_a_key_that_allows_it)
{
	struct rig rig = open_rig(MLX5DV_MKEY_INIT_ATTR_FLAGS_REMOTE_INVALIDATE, 0);

	map(&rig, 100, NULL);
	post_recv(rig.ep, .id = 1);
	post_send(rig.ep, IBV_WR_SEND_WITH_INV, .imm = rig.key->rkey, .unsignaled = true);
	assert_int_equal(expect_wc(rig.ep->cq, 1, IBV_WC_SUCCESS).invalidated_rkey, rig.key->rkey);
	transfer(&rig, IBV_WR_RDMA_READ, 8, REFUSED_IN_LOOP);
}

TEST(a_bad_configuration_fails_its_batch)
{
	struct rig rig = open_rig(0, 0);
	struct ibv_sge list[5] = { 0 };

	start(&rig);
	mlx5dv_wr_mr_list(rig.dv, rig.key, 0, 5, list);
	assert_int_equal(ibv_wr_complete(rig.ex), ENOMEM);
	start(&rig);
	mlx5dv_wr_set_mkey_access_flags(rig.dv, 0);
	assert_int_equal(ibv_wr_complete(rig.ex), EINVAL);
	start(&rig);
	mlx5dv_wr_mkey_configure(rig.dv, rig.key, 1, &(struct mlx5dv_mkey_conf_attr){ 0 });
	mlx5dv_wr_set_mkey_sig_block(rig.dv, &(struct mlx5dv_sig_block_attr){ 0 });
	assert_int_equal(ibv_wr_complete(rig.ex), EINVAL);
	start(&rig);
	mlx5dv_wr_mkey_configure(rig.dv, rig.key, 0, NULL);
	assert_int_equal(ibv_wr_complete(rig.ex), EINVAL);
	start(&rig);
	mlx5dv_wr_mr_list(rig.dv, NULL, 0, 1, list);
	assert_int_equal(ibv_wr_complete(rig.ex), EINVAL);
	map(&rig, 8, NULL);
}

/* providers/mlx5/qp.c: mlx5_qp_fill_wr_pfns(). */
TEST(asking_for_one_operation_gives_them_all)
{
	struct rig rig = { .ep = open_endpoint() };
	const uintptr_t buffer = (uintptr_t)rig.ep->buf;

	rig.dv = loop_with(rig.ep, MLX5DV_QP_EX_WITH_RAW_WQE, 0);
	rig.ex = ibv_qp_to_qp_ex(rig.ep->qp);
	fill_pattern(rig.ep->buf, 100, 1);
	start(&rig);
	rig.ex->wr_flags = IBV_SEND_SIGNALED;
	mlx5dv_wr_memcpy(rig.dv, rig.ep->mr->lkey, buffer + 100, rig.ep->mr->lkey, buffer, 100);
	finish(&rig, IBV_WC_SUCCESS);
	assert_pattern(rig.ep->buf + 100, 100, 1);
}

TEST(a_dci_copies_but_configures_no_key)
{
	struct endpoint *ep = open_endpoint();
	struct ibv_qp_init_attr_ex init = { .qp_type = IBV_QPT_DRIVER,
					    .send_cq = ep->cq,
					    .recv_cq = ep->cq,
					    .cap = { .max_send_wr = 1, .max_send_sge = 1 },
					    .comp_mask = IBV_QP_INIT_ATTR_PD,
					    .pd = ep->pd };
	struct mlx5dv_qp_init_attr dv = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC | MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS,
		.dc_init_attr.dc_type = MLX5DV_DCTYPE_DCI,
		.send_ops_flags = OPERATIONS,
	};

	assert_refused(mlx5dv_create_qp(ep->context, &init, &dv), EOPNOTSUPP);
	dv.send_ops_flags = MLX5DV_QP_EX_WITH_MEMCPY;
	owned(mlx5dv_create_qp(ep->context, &init, &dv));
}

#define CRC(type)                                                              \
	{                                                                      \
		MLX5DV_SIG_TYPE_CRC, .sig.crc = &(const struct mlx5dv_sig_crc) \
		{                                                              \
			MLX5DV_SIG_CRC_TYPE_##type, UINT32_MAX                 \
		}                                                              \
	}
#define DIF(guard)                                                                   \
	{                                                                            \
		MLX5DV_SIG_TYPE_T10DIF, .sig.dif = &(const struct mlx5dv_sig_t10dif) \
		{                                                                    \
			MLX5DV_SIG_T10DIF_##guard, 0, 0xabcd, 0x10,                  \
				MLX5DV_SIG_T10DIF_FLAG_REF_REMAP |                   \
					MLX5DV_SIG_T10DIF_FLAG_APP_ESCAPE            \
		}                                                                    \
	}

/* The signature of a first block whose byte number i is i modulo 256. */
static const struct {
	const char *name;
	struct mlx5dv_sig_block_domain domain;
	uint32_t size;
	uint8_t first[8];
} signatures[] = {
	{ "crc32", CRC(CRC32), 4, { 0x76, 0x35, 0x61, 0x1c } },
	{ "crc32c", CRC(CRC32C), 4, { 0x5a, 0xee, 0x10, 0xae } },
	{ "dif_crc", DIF(CRC), 8, { 0x4f, 0x10, 0xab, 0xcd, 0, 0, 0, 0x10 } },
	{ "dif_checksum", DIF(CSUM), 8, { 0x7f, 0x80, 0xab, 0xcd, 0, 0, 0, 0x10 } },
};

TEST(a_signature_needs_a_domain_and_is_set_once)
{
	struct rig rig = open_rig(MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE, 0);
	const struct mlx5dv_sig_block_attr none = { 0 }, good = { .wire = &signatures[0].domain };
	struct mlx5dv_mkey_conf_attr reset = { MLX5DV_MKEY_CONF_FLAG_RESET_SIG_ATTR, 0 };

	start(&rig);
	mlx5dv_wr_mkey_configure(rig.dv, rig.key, 1, &reset);
	mlx5dv_wr_set_mkey_sig_block(rig.dv, &none);
	assert_int_equal(ibv_wr_complete(rig.ex), EINVAL);
	start(&rig);
	mlx5dv_wr_mkey_configure(rig.dv, rig.key, 2, &reset);
	mlx5dv_wr_set_mkey_sig_block(rig.dv, &good);
	mlx5dv_wr_set_mkey_sig_block(rig.dv, &good);
	assert_int_equal(ibv_wr_complete(rig.ex), EINVAL);
	start(&rig);
	mlx5dv_wr_mkey_configure(rig.dv, rig.key, 1, &reset);
	mlx5dv_wr_set_mkey_sig_block(rig.dv, &good);
	finish(&rig, IBV_WC_SUCCESS);
}

enum {
	BLOCKS = 300 /* more than one packet of any link holds */
};

static void fill_blocks(uint8_t *data)
{
	fill_pattern(data, (size_t)BLOCKS * 512, 5);
	for (int i = 0; i < 512; i++)
		data[i] = i;
}

TEST_EACH(signatures_are_added_to_the_wire_and_checked_from_it, signatures)
{
	struct rig rig = open_rig(MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE, 0);
	uint8_t *buf = rig.ep->buf;
	size_t stride = 512 + row->size;

	fill_blocks(buf);
	map(&rig, BLOCKS * 512,
	    &(struct mlx5dv_sig_block_attr){ .wire = &row->domain, .check_mask = 0xff });
	transfer(&rig, IBV_WR_RDMA_READ, BLOCKS * stride, IBV_WC_SUCCESS);
	assert_memory_equal(buf + FAR + 512, row->first, row->size);
	memset(buf, 0, FAR);
	transfer(&rig, IBV_WR_RDMA_WRITE, BLOCKS * stride, IBV_WC_SUCCESS);
	check(&rig, MLX5DV_MKEY_NO_ERR);
	for (size_t block = 0; block < BLOCKS; block++)
		assert_memory_equal(buf + block * 512, buf + FAR + block * stride, 512);

	buf[FAR + 200 * stride] ^= 1;
	buf[FAR + 250 * stride] ^= 1;
	transfer(&rig, IBV_WR_RDMA_WRITE, BLOCKS * stride, IBV_WC_SUCCESS);
	assert_int_equal(check(&rig, MLX5DV_MKEY_SIG_BLOCK_BAD_GUARD).err.sig.offset, 200 * 512);
	check(&rig, MLX5DV_MKEY_NO_ERR);
}

TEST_EACH(signatures_are_added_to_memory_and_checked_from_it, signatures)
{
	struct rig rig = open_rig(MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE, 0);
	uint8_t *buf = rig.ep->buf;

	fill_blocks(buf + FAR);
	map(&rig, BLOCKS * (512 + row->size),
	    &(struct mlx5dv_sig_block_attr){ .mem = &row->domain, .check_mask = 0xff });
	transfer(&rig, IBV_WR_RDMA_WRITE, BLOCKS * 512, IBV_WC_SUCCESS);
	assert_memory_equal(buf + 512, row->first, row->size);
	transfer(&rig, IBV_WR_RDMA_READ, BLOCKS * 512, IBV_WC_SUCCESS);
	check(&rig, MLX5DV_MKEY_NO_ERR);
	buf[7] ^= 1;
	transfer(&rig, IBV_WR_RDMA_READ, BLOCKS * 512, IBV_WC_SUCCESS);
	check(&rig, MLX5DV_MKEY_SIG_BLOCK_BAD_GUARD);
}

TEST(tags_are_checked_under_a_mask_and_passed_on)
{
	struct rig rig = open_rig(MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE, 0);
	const struct mlx5dv_sig_block_domain *dif = &signatures[2].domain;
	uint8_t *buf = rig.ep->buf, *tuple = buf + FAR + 512;
	struct mlx5dv_mkey_err error;

	map(&rig, 520, &(struct mlx5dv_sig_block_attr){ dif, dif, .check_mask = 0xef });
	fill_blocks(buf + FAR);
	memcpy(tuple, signatures[2].first, 8);
	tuple[3] = 0x77;
	transfer(&rig, IBV_WR_RDMA_WRITE, 520, IBV_WC_SUCCESS);
	check(&rig, MLX5DV_MKEY_NO_ERR);
	assert_memory_equal(buf, buf + FAR, 520);

	tuple[7] = 0x11;
	transfer(&rig, IBV_WR_RDMA_WRITE, 520, IBV_WC_SUCCESS);
	error = check(&rig, MLX5DV_MKEY_SIG_BLOCK_BAD_REFTAG);
	assert_true(error.err.sig.actual_value == 0x10 && error.err.sig.expected_value == 0x11);
	tuple[2] = 0x77;
	transfer(&rig, IBV_WR_RDMA_WRITE, 520, IBV_WC_SUCCESS);
	check(&rig, MLX5DV_MKEY_SIG_BLOCK_BAD_APPTAG);
	tuple[2] = tuple[3] = 0xff;
	transfer(&rig, IBV_WR_RDMA_WRITE, 520, IBV_WC_SUCCESS);
	check(&rig, MLX5DV_MKEY_NO_ERR);
}

TEST(a_signature_error_holds_back_the_fenced_response)
{
	struct rig rig = open_rig(MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE,
				  MLX5DV_QP_CREATE_SIG_PIPELINING);
	struct ibv_sge data = { 0, 512, rig.key->lkey };
	struct endpoint *ep = rig.ep;

	map(&rig, 516,
	    &(struct mlx5dv_sig_block_attr){ &signatures[0].domain, .check_mask = 0xff });
	post_recv(ep, .id = 9, .offset = 1000, .length = 8);
	post_send(ep, IBV_WR_RDMA_WRITE, .sges = &data, .sge_count = 1, .remote_offset = FAR,
		  .unsignaled = true);
	post_send(ep, IBV_WR_SEND, .id = 2, .length = 8, .flags = IBV_SEND_FENCE);
	expect_event(ep->context, IBV_EVENT_SQ_DRAINED, ep->qp);
	check(&rig, MLX5DV_MKEY_SIG_BLOCK_BAD_GUARD);
	assert_int_equal(mlx5dv_qp_cancel_posted_send_wrs(rig.dv, 2), 1);
	set_state(ep->qp, IBV_QPS_RTS);
	expect_wc(ep->cq, 2, IBV_WC_SUCCESS);
	expect_no_wc(ep->cq);
}

TEST(a_copy_is_whole_or_not_at_all)
{
	struct rig rig = open_rig(0, 0);
	uint32_t lkey = rig.ep->mr->lkey;
	uint8_t *buf = rig.ep->buf;

	fill_pattern(buf, 100000, 3);
	start(&rig);
	mlx5dv_wr_memcpy(rig.dv, lkey, (uintptr_t)buf + FAR, lkey, (uintptr_t)buf, 100000);
	assert_int_equal(finish(&rig, IBV_WC_SUCCESS).opcode, MLX5DV_WC_MEMCPY);
	assert_pattern(buf + FAR, 100000, 3);
	start(&rig);
	mlx5dv_wr_memcpy(rig.dv, lkey, (uintptr_t)buf + FAR + 100001, lkey, (uintptr_t)buf, 100000);
	finish(&rig, IBV_WC_LOC_PROT_ERR);
	assert_zero(buf + FAR + 100001, 99999);
}

TEST(device_memory_adds_and_tests_and_sets)
{
	struct ibv_dm *dm =
		owned(ibv_alloc_dm(open_context(), &(struct ibv_alloc_dm_attr){ .length = 64 }));
	char *add = mlx5dv_dm_map_op_addr(dm, 0), *lock = mlx5dv_dm_map_op_addr(dm, 1);
	uint64_t words[2] = { 40, 0 };

	if (!add && errno == EOPNOTSUPP)
		skip_test("the accesses are not emulated on this processor");
	assert_ok(ibv_memcpy_to_dm(dm, 0, words, sizeof(words)));
	*(volatile uint64_t *)add = 3;
	*(volatile uint64_t *)add = -1;
	*(volatile uint16_t *)(add + 8) = 0x1234;
	assert_int_equal(*(volatile uint8_t *)(lock + 9), 0x12);
	assert_int_equal(*(volatile int8_t *)(lock + 9), 1);
	assert_int_equal(*(volatile uint32_t *)(lock + 12), 0);
	assert_ok(ibv_memcpy_from_dm(words, dm, 0, sizeof(words)));
	assert_int_equal(words[0], 42);
	assert_int_equal(words[1], 0x0000000100000134);
	assert_ok(munmap(add, 64) | munmap(lock, 64));
}
