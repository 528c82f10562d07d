// SPDX-License-Identifier: BSD-2-Clause
/* mlx5dv_open_device(), its permission tokens, and what a context tells about the device. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <time.h>

#include "devx.h"
#include "tokens.h"

static void check_devx(struct ibv_context *context)
{
	struct mailbox nop = mailbox_of(NOP, 0);

	assert_ok(try_general(context, &nop));
}

TEST(every_way_to_open_gives_devx)
{
	check_devx(owned(open_with(NULL)));
	check_devx(owned(open_with(&(struct new_attr){ 0 })));
	check_devx(owned(open_with(&(struct new_attr){ .flags = MLX5DV_CONTEXT_FLAGS_DEVX })));
	check_devx(owned(open_with(&(struct new_attr){ .comp_mask = FD_ARRAY })));
}

TEST(an_old_struct_is_not_read_past_its_end)
{
	char *page = owned_pages(page_size());

	check_devx(owned(open_with(page + page_size() - 16)));
}

TEST(fds_is_read_only_under_its_bit)
{
	check_devx(owned(open_with(&(struct new_attr){ .fds = MAP_FAILED })));
}

TEST(only_a_listed_device_opens)
{
	assert_false(mlx5dv_is_supported(NULL));
	assert_refused(mlx5dv_open_device(NULL, NULL), EOPNOTSUPP);
	assert_refused(mlx5dv_open_device(&(struct ibv_device){ 0 }, NULL), EOPNOTSUPP);
}

TEST(unknown_bits_are_refused)
{
	assert_refused(open_with(&(struct new_attr){ .comp_mask = 2 }), EINVAL);
	assert_refused(open_with(&(struct new_attr){ .comp_mask = UINT64_C(1) << 32 }), EINVAL);
	assert_refused(open_with(&(struct new_attr){ .flags = 2 }), EINVAL);
}

TEST(bad_descriptors_are_refused)
{
	int fds[2] = { open(LOCAL_TOKEN, O_RDWR), open("/dev/null", O_RDWR) };

	assert_refused(open_with_fds(NULL, 1), EFAULT);
	assert_refused(open_with_fds(&(int){ -1 }, 1), EBADF);
	assert_refused(open_with_fds(fds, 0), EINVAL);
	assert_refused(open_with_fds(fds, 16384), EINVAL);
	assert_refused(open_with_fds(fds, 2), EINVAL);
	close(fds[1]);
	assert_refused(open_with_fds(fds, 2), EBADF);
	close(fds[0]);
}

TEST(the_generic_model_is_not_supported)
{
	struct ibv_context *context;

	setenv("VERBATIM_MODEL", "generic", 1);
	context = open_context();
	assert_false(mlx5dv_is_supported(context->device));
	assert_refused(open_with(NULL), EOPNOTSUPP);
	assert_int_equal(mlx5dv_query_device(context, &(struct mlx5dv_context){ 0 }), EOPNOTSUPP);
	assert_refused(mlx5dv_devx_alloc_uar(context, 0), EOPNOTSUPP);
}

static int name_a_function(struct ibv_context *context)
{
	struct mailbox command = mailbox_of(QUERY_HCA_CAP, 0);

	set(command.in, in_other_function, 1);
	return try_general(context, &command);
}

static int take_controlled_qkey(struct ibv_context *context)
{
	struct ibv_pd *pd = owned(ibv_alloc_pd(context));
	struct ibv_qp *qp = open_endpoint(.type = IBV_QPT_UD, .pd = pd)->qp;
	struct mailbox command =
		transition_command(RST2INIT_QP, qp->qp_num, &(struct address){ 0 });

	set(command.in + QPC_AT, qpc_q_key, 0x80000001);
	return mlx5dv_devx_qp_modify(qp, command.in, sizeof(command.in), command.out, 16);
}

TEST(each_token_grants_its_own_commands)
{
	struct ibv_context *none = owned(open_with(NULL));
	struct ibv_context *local = open_with_token(LOCAL_TOKEN);
	struct ibv_context *other = open_with_token(OTHER_TOKEN);

	assert_int_equal(name_a_function(none), EREMOTEIO);
	assert_int_equal(name_a_function(local), EREMOTEIO);
	assert_ok(name_a_function(other));
}

/* Linux checks a controlled Q_Key in uverbs, which DEVX passes by. */
TEST(a_controlled_qkey_needs_no_token)
{
	assert_ok(take_controlled_qkey(owned(open_with(NULL))));
}

TEST(the_longest_array_of_tokens_grants_them_all_and_stays_the_callers)
{
	static int fds[16383];
	const int local = open(LOCAL_TOKEN, O_RDONLY), other = open(OTHER_TOKEN, O_WRONLY);
	struct ibv_context *context;

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		fds[i] = i + 1 < ARRAY_SIZE(fds) ? local : other;
	context = owned(open_with_fds(fds, ARRAY_SIZE(fds)));
	assert_ok(close(local));
	assert_ok(close(other));
	assert_ok(name_a_function(context));
}

TEST(the_capabilities_are_the_limits_of_verbs, ALSO_ETHERNET)
{
	struct ibv_context *context = owned(open_with(NULL));
	struct ibv_device_attr limits = device_limits(context);
	struct mailbox command = mailbox_of(QUERY_HCA_CAP, 0);
	const uint8_t *cap = command.out + HEADER_BYTES;
	struct ibv_port_attr port;

	set(command.in, in_op_mod, 1);
	assert_ok(try_general(context, &command));
	assert_ok(ibv_query_port(context, PORT, &port));
	assert_int_equal(1 << get(cap, cap_log_max_qp), limits.max_qp);
	assert_int_equal(1 << get(cap, cap_log_max_qp_sz), limits.max_qp_wr);
	assert_int_equal(1 << get(cap, cap_log_max_cq_sz), limits.max_cqe + 1);
	assert_int_equal(1 << get(cap, cap_log_max_srq_sz), limits.max_srq_wr + 1);
	assert_int_equal(1 << get(cap, cap_log_max_msg), port.max_msg_sz);
	assert_int_equal(get(cap, cap_port_type), port.link_layer == IBV_LINK_LAYER_ETHERNET);
}

TEST(a_query_answers_only_what_is_asked)
{
	struct mlx5dv_context attr = { .comp_mask = MLX5DV_CONTEXT_MASK_SIGNATURE_OFFLOAD |
						    MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS |
						    MLX5DV_CONTEXT_MASK_HCA_CORE_CLOCK,
				       .max_wr_memcpy_length = 7 };

	assert_ok(mlx5dv_query_device(open_context(), &attr));
	assert_int_equal(attr.comp_mask, MLX5DV_CONTEXT_MASK_SIGNATURE_OFFLOAD);
	assert_true(attr.sig_caps.block_prot & MLX5DV_SIG_PROT_CAP_T10DIF);
	assert_int_equal(attr.max_wr_memcpy_length, 7);
}

TEST(a_newer_caller_learns_of_blueflame_and_the_limits_of_dc)
{
	const uint64_t max_dc_rd_atom = 1 << 14, blueflame = 1 << 8;
	struct ibv_context *context = open_context();
	union {
		struct mlx5dv_context attr;
		struct {
			char older[offsetof(struct mlx5dv_context, crypto_caps)];
			struct mlx5dv_crypto_caps crypto_caps;
			uint64_t responder, requester;
		};
	} newer = { .attr.comp_mask = max_dc_rd_atom };

	assert_ok(mlx5dv_query_device(context, &newer.attr));
	assert_int_equal(newer.attr.comp_mask, max_dc_rd_atom);
	assert_true(newer.attr.flags & blueflame);
	assert_int_equal(newer.responder, device_limits(context).max_qp_rd_atom);
	assert_int_equal(newer.requester, device_limits(context).max_qp_init_rd_atom);
}

TEST(the_clock_info_turns_ticks_into_the_time_of_day)
{
	struct ibv_context *context = open_context();
	struct ibv_values_ex now = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };
	struct mlx5dv_clock_info info;
	uint64_t ticks;

	assert_ok(ibv_query_rt_values_ex(context, &now));
	ticks = now.raw_clock.tv_sec * UINT64_C(1000000000) + now.raw_clock.tv_nsec;
	assert_ok(mlx5dv_get_clock_info(context, &info));
	assert_in_range(mlx5dv_ts_to_ns(&info, ticks) / 1000000000, time(NULL) - 20,
			time(NULL) + 1);
}

TEST(reserved_numbers_are_nobody_elses)
{
	struct ibv_context *context = open_context();
	uint32_t first, second;

	assert_ok(mlx5dv_reserved_qpn_alloc(context, &first));
	assert_ok(mlx5dv_reserved_qpn_alloc(context, &second));
	assert_int_not_equal(first, second);
	assert_int_not_equal(open_endpoint()->qp->qp_num, first);
	assert_ok(mlx5dv_reserved_qpn_dealloc(context, first));
	assert_int_equal(mlx5dv_reserved_qpn_dealloc(context, first), EINVAL);
}

/* The oldest supported header declares few of the newer calls. None reads an argument. */
#define call_absent(type, name) ((type(*)(void))dlsym(RTLD_DEFAULT, name))()

#define assert_no_descriptor(call)                   \
	do {                                         \
		errno = 0;                           \
		assert_int_equal(call, -1);          \
		assert_int_equal(errno, EOPNOTSUPP); \
	} while (0)

TEST(absent_calls_fail_in_their_own_conventions)
{
	assert_refused(call_absent(void *, "mlx5dv_create_steering_anchor"), EOPNOTSUPP);
	assert_no_descriptor(call_absent(int, "mlx5dv_devx_uar_export_dmabuf_fd"));
	assert_no_descriptor(call_absent(int, "mlx5dv_vfio_get_events_fd"));
	assert_no_descriptor(call_absent(int, "ibv_dm_export_dmabuf_fd"));
	assert_int_equal(call_absent(int, "mlx5dv_destroy_steering_anchor"), EOPNOTSUPP);
}

TEST(absent_features_have_sizes_and_capabilities_of_zero)
{
	void (*get_sizes)(void *, size_t) = dlsym(RTLD_DEFAULT, "_mlx5dv_get_export_sizes");
	int (*query)(void *, void *, size_t) = dlsym(RTLD_DEFAULT, "_ibv_query_comp_cntr_caps");
	uint64_t sizes[2] = { -1, -1 }, caps[2] = { -1, -1 };

	get_sizes(sizes, sizeof(sizes));
	assert_zero(sizes, sizeof(sizes));
	assert_int_equal(query(open_context(), caps, sizeof(caps)), EOPNOTSUPP);
	assert_zero(caps, sizeof(caps));
}

TEST(absent_calls_say_so)
{
	struct ibv_context *context = open_context();

	assert_refused(mlx5dv_dr_domain_create(context, MLX5DV_DR_DOMAIN_TYPE_FDB), EOPNOTSUPP);
	assert_int_equal(mlx5dv_crypto_logout(context), EOPNOTSUPP);
	assert_int_equal(mlx5dv_init_obj(&(struct mlx5dv_obj){ 0 }, 1 << 7), EOPNOTSUPP);
}

TEST(null_arguments_are_refused)
{
	struct endpoint *ep = open_endpoint();
	struct ibv_context *context = ep->context;
	struct mailbox c = mailbox_of(QUERY_CQ, 0);
	const int results[] = {
		mlx5dv_query_device(context, NULL),
		mlx5dv_query_port(context, PORT, NULL),
		mlx5dv_get_clock_info(context, NULL),
		mlx5dv_reserved_qpn_alloc(context, NULL),
		mlx5dv_devx_query_eqn(context, 0, NULL),
		mlx5dv_init_obj(NULL, MLX5DV_OBJ_CQ),
		mlx5dv_init_obj(&(struct mlx5dv_obj){ .cq.in = ep->cq }, MLX5DV_OBJ_CQ),
		mlx5dv_dci_stream_id_reset(NULL, 0),
		-mlx5dv_qp_cancel_posted_send_wrs(NULL, 0),
		mlx5dv_destroy_mkey(NULL),
		mlx5dv_mkey_check(NULL, NULL),
		mlx5dv_devx_umem_dereg(NULL),
		mlx5dv_devx_obj_destroy(NULL),
		mlx5dv_devx_cq_query(NULL, c.in, 16, c.out, 16),
		mlx5dv_devx_qp_query(NULL, c.in, 16, c.out, 16),
		mlx5dv_devx_srq_query(NULL, c.in, 16, c.out, 16),
		mlx5dv_devx_obj_query_async(NULL, c.in, 16, 16, 0, NULL),
		mlx5dv_devx_get_async_cmd_comp(NULL, NULL, 0),
		mlx5dv_devx_get_event(NULL, NULL, 0) < 0 ? errno : 0,
	};

	for (size_t i = 0; i < ARRAY_SIZE(results); i++)
		assert_int_equal(results[i], EINVAL);
	assert_refused(mlx5dv_create_cq(context, NULL, NULL), EINVAL);
	assert_refused(mlx5dv_create_qp(context, NULL, NULL), EINVAL);
	assert_refused(mlx5dv_create_wq(context, NULL, NULL), EINVAL);
	assert_refused(mlx5dv_alloc_dm(context, NULL, NULL), EINVAL);
	assert_refused(mlx5dv_dm_map_op_addr(NULL, 0), EINVAL);
	assert_refused(mlx5dv_create_mkey(NULL), EINVAL);
	assert_refused(mlx5dv_devx_umem_reg_ex(context, NULL), EINVAL);
	mlx5dv_devx_free_uar(NULL);
	mlx5dv_devx_destroy_event_channel(NULL);
	mlx5dv_devx_destroy_cmd_comp(NULL);
}
