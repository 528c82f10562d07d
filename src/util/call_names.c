// SPDX-License-Identifier: BSD-2-Clause
/* The calls that `call:` can make fail. */
#include <fnmatch.h>
#include <string.h>

#include "util/fault_spec.h"

/* clang-format off */
const char *const vb_control_calls[] = {
	"ibv_advise_mr", "ibv_alloc_buf", "ibv_alloc_dm", "ibv_alloc_dmah", "ibv_alloc_mw",
	"ibv_alloc_null_mr", "ibv_alloc_parent_domain", "ibv_alloc_pd", "ibv_alloc_td",
	"ibv_attach_counters_point_flow", "ibv_attach_mcast", "ibv_close_device", "ibv_close_xrcd",
	"ibv_create_ah", "ibv_create_ah_from_wc", "ibv_create_comp_channel", "ibv_create_counters",
	"ibv_create_cq", "ibv_create_cq_ex", "ibv_create_flow", "ibv_create_qp", "ibv_create_qp_ex",
	"ibv_create_rwq_ind_table", "ibv_create_srq", "ibv_create_srq_ex", "ibv_create_wq",
	"ibv_dealloc_dmah", "ibv_dealloc_mw", "ibv_dealloc_pd", "ibv_dealloc_td", "ibv_dereg_mr",
	"ibv_destroy_ah", "ibv_destroy_comp_channel", "ibv_destroy_counters", "ibv_destroy_cq",
	"ibv_destroy_flow", "ibv_destroy_flow_action", "ibv_destroy_qp",
	"ibv_destroy_rwq_ind_table", "ibv_destroy_srq", "ibv_destroy_wq", "ibv_detach_mcast",
	"ibv_free_dm", "ibv_get_device_list", "ibv_get_pkey_index", "ibv_import_device",
	"ibv_import_dm", "ibv_import_mr", "ibv_import_pd", "ibv_init_ah_from_wc", "ibv_modify_cq",
	"ibv_modify_qp", "ibv_modify_qp_rate_limit", "ibv_modify_srq", "ibv_modify_wq",
	"ibv_open_device", "ibv_open_qp", "ibv_open_xrcd", "ibv_query_device",
	"ibv_query_device_ex", "ibv_query_ece", "ibv_query_gid", "ibv_query_gid_ex",
	"ibv_query_gid_table", "ibv_query_gid_type", "ibv_query_pkey", "ibv_query_port",
	"ibv_query_port_speed", "ibv_query_qp", "ibv_query_srq", "ibv_read_counters",
	"ibv_reg_buf_mr", "ibv_reg_dm_mr", "ibv_reg_dmabuf_mr", "ibv_reg_mr", "ibv_reg_mr_ex",
	"ibv_reg_mr_iova", "ibv_rereg_mr", "ibv_resize_cq", "ibv_resolve_eth_l2_from_gid",
	"ibv_set_ece", "mlx5dv_alloc_dm", "mlx5dv_alloc_var", "mlx5dv_create_cq",
	"mlx5dv_create_flow", "mlx5dv_create_flow_action_modify_header",
	"mlx5dv_create_flow_action_packet_reformat", "mlx5dv_create_flow_matcher",
	"mlx5dv_create_mkey", "mlx5dv_create_qp", "mlx5dv_create_wq", "mlx5dv_dci_stream_id_reset",
	"mlx5dv_destroy_flow_matcher", "mlx5dv_destroy_mkey", "mlx5dv_devx_alloc_uar",
	"mlx5dv_devx_cq_modify", "mlx5dv_devx_cq_query", "mlx5dv_devx_create_cmd_comp",
	"mlx5dv_devx_create_event_channel", "mlx5dv_devx_general_cmd", "mlx5dv_devx_get_event",
	"mlx5dv_devx_obj_create", "mlx5dv_devx_obj_destroy", "mlx5dv_devx_obj_modify",
	"mlx5dv_devx_obj_query", "mlx5dv_devx_obj_query_async", "mlx5dv_devx_qp_modify",
	"mlx5dv_devx_qp_query", "mlx5dv_devx_query_eqn", "mlx5dv_devx_srq_modify",
	"mlx5dv_devx_srq_query", "mlx5dv_devx_subscribe_devx_event",
	"mlx5dv_devx_subscribe_devx_event_fd", "mlx5dv_devx_umem_dereg", "mlx5dv_devx_umem_reg",
	"mlx5dv_devx_umem_reg_ex", "mlx5dv_dm_map_op_addr", "mlx5dv_dr_action_create_default_miss",
	"mlx5dv_dr_action_create_dest_array", "mlx5dv_dr_action_create_dest_devx_tir",
	"mlx5dv_dr_action_create_dest_ibv_qp", "mlx5dv_dr_action_create_dest_table",
	"mlx5dv_dr_action_create_drop", "mlx5dv_dr_action_create_flow_counter",
	"mlx5dv_dr_action_create_flow_meter", "mlx5dv_dr_action_create_flow_sampler",
	"mlx5dv_dr_action_create_modify_header", "mlx5dv_dr_action_create_packet_reformat",
	"mlx5dv_dr_action_create_pop_vlan", "mlx5dv_dr_action_create_push_vlan",
	"mlx5dv_dr_action_create_tag", "mlx5dv_dr_action_destroy",
	"mlx5dv_dr_action_modify_flow_meter", "mlx5dv_dr_domain_create", "mlx5dv_dr_domain_destroy",
	"mlx5dv_dr_domain_sync", "mlx5dv_dr_matcher_create", "mlx5dv_dr_matcher_destroy",
	"mlx5dv_dr_matcher_set_layout", "mlx5dv_dr_rule_create", "mlx5dv_dr_rule_destroy",
	"mlx5dv_dr_table_create", "mlx5dv_dr_table_destroy", "mlx5dv_dump_dr_domain",
	"mlx5dv_dump_dr_matcher", "mlx5dv_dump_dr_rule", "mlx5dv_dump_dr_table",
	"mlx5dv_get_clock_info", "mlx5dv_get_data_direct_sysfs_path", "mlx5dv_init_obj",
	"mlx5dv_modify_qp_sched_elem", "mlx5dv_modify_qp_udp_sport", "mlx5dv_open_device",
	"mlx5dv_pp_alloc", "mlx5dv_qp_cancel_posted_send_wrs", "mlx5dv_query_device",
	"mlx5dv_query_port", "mlx5dv_reg_dmabuf_mr", "mlx5dv_reserved_qpn_alloc",
	"mlx5dv_reserved_qpn_dealloc", "mlx5dv_sched_leaf_create", "mlx5dv_sched_leaf_destroy",
	"mlx5dv_sched_leaf_modify", "mlx5dv_sched_node_create", "mlx5dv_sched_node_destroy",
	"mlx5dv_sched_node_modify", "rbind", "rdma_accept", "rdma_bind_addr", "rdma_connect",
	"rdma_create_ep", "rdma_create_event_channel", "rdma_create_id", "rdma_create_qp",
	"rdma_create_qp_ex", "rdma_create_srq", "rdma_create_srq_ex", "rdma_destroy_id",
	"rdma_disconnect", "rdma_establish", "rdma_get_cm_event", "rdma_get_devices",
	"rdma_get_remote_ece", "rdma_get_request", "rdma_getaddrinfo", "rdma_init_qp_attr",
	"rdma_join_multicast", "rdma_join_multicast_ex", "rdma_leave_multicast", "rdma_listen",
	"rdma_migrate_id", "rdma_notify", "rdma_query_addrinfo", "rdma_reject", "rdma_reject_ece",
	"rdma_resolve_addr", "rdma_resolve_addrinfo", "rdma_resolve_route", "rdma_set_local_ece",
	"rdma_set_option", "rdma_write_cm_event", "rlisten", "rsocket",
	NULL,
};

/* The kernel's, beside those rdma_* that share a name. Clean-up has no result that anybody reads. */
const char *const vb_kernel_calls[] = {
	"ib_advise_mr", "ib_alloc_cq", "ib_alloc_cq_any", "ib_alloc_mr", "ib_alloc_mr_integrity",
	"ib_alloc_pd", "ib_alloc_xrcd_user", "ib_attach_mcast", "ib_cq_pool_get",
	"ib_create_ah_from_wc", "ib_create_cq", "ib_create_flow", "ib_create_qp",
	"ib_create_qp_user", "ib_create_rwq_ind_table", "ib_create_srq_user", "ib_create_wq",
	"ib_dma_map_page", "ib_dma_map_sg", "ib_dma_map_single", "ib_find_pkey", "ib_map_mr_sg",
	"ib_map_mr_sg_pi", "ib_modify_qp", "ib_modify_qp_with_udata", "ib_modify_srq",
	"ib_modify_wq", "ib_mr_pool_init", "ib_open_qp", "ib_post_recv", "ib_post_send",
	"ib_post_srq_recv", "ib_query_pkey", "ib_query_port", "ib_query_qp", "ib_query_srq",
	"ib_reg_user_mr", "ib_register_client", "ib_resize_cq", "kmalloc", "rdma_accept_ece",
	"rdma_connect_ece", "rdma_connect_locked", "rdma_create_ah", "rdma_create_user_ah",
	"rdma_rw_ctx_init", "rdma_rw_ctx_post", "rdma_rw_ctx_signature_init",
	"rdma_set_ack_timeout", "rdma_set_afonly", "rdma_set_cq_moderation", "rdma_set_ib_path",
	"rdma_set_min_rnr_timer", "rdma_set_reuseaddr",
	NULL,
};
/* clang-format on */

/* What a program calls, and what a header or the library may turn that into. */
static const struct {
	const char *written, *runs_as;
} renamed[] = {
	{ "ib_create_srq", "ib_create_srq_user" }, { "ibv_create_qp_ex", "ibv_create_qp" },
	{ "ibv_create_srq_ex", "ibv_create_srq" }, { "ibv_reg_mr_iova2", "ibv_reg_mr" },
	{ "ibv_reg_mr_iova2", "ibv_reg_mr_iova" },
};

static bool is_among(const char *const *calls, const char *name)
{
	while (*calls && strcmp(*calls, name) != 0)
		calls++;
	return *calls;
}

bool is_control_call(const char *name)
{
	return is_among(vb_control_calls, name);
}

bool is_kernel_call(const char *name)
{
	return is_among(vb_kernel_calls, name);
}

bool vb_call_matches(const char *pattern, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(renamed); i++)
		if (!strcmp(pattern, renamed[i].written) && !strcmp(name, renamed[i].runs_as))
			return true;
	return !fnmatch(pattern, name, 0);
}

bool vb_call_cleans_up(const char *name)
{
	static const char *const words[] = { "destroy", "dealloc", "dereg", "close",
					     "free",	"detach",  "leave", "disconnect" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (strstr(name, words[i]))
			return true;
	return false;
}

/* Levenshtein's. @typed is shorter than VB_FAULT_NAME_BYTES. */
static size_t distance(const char *typed, const char *name)
{
	const size_t length = strlen(typed);
	size_t row[VB_FAULT_NAME_BYTES];

	for (size_t i = 0; i <= length; i++)
		row[i] = i;
	for (; *name; name++) {
		size_t diagonal = row[0]++;

		for (size_t i = 1; i <= length; i++) {
			const size_t replaced = diagonal + (typed[i - 1] != *name);

			diagonal = row[i];
			row[i] = vb_min(replaced, vb_min(row[i], row[i - 1]) + 1);
		}
	}
	return row[length];
}

/* If none matches, *@nearest is the best so far. */
static bool matches_any(const char *pattern, const char *const *calls, const char **nearest)
{
	for (; *calls; calls++) {
		if (vb_call_matches(pattern, *calls))
			return true;
		if (distance(pattern, *calls) < distance(pattern, *nearest))
			*nearest = *calls;
	}
	return false;
}

bool call_pattern_check(const char *pattern, struct vb_reason *why)
{
	const char *nearest = *vb_control_calls;

	if (matches_any(pattern, vb_control_calls, &nearest) ||
	    matches_any(pattern, vb_kernel_calls, &nearest))
		return true;
	if (strstr(pattern, "_post_") || strstr(pattern, "_poll") || strstr(pattern, "_wr_"))
		return vb_because(why, "'%s' is no control call; wc-error fails the data path",
				  pattern);
	return vb_because(
		why,
		"'%s' is no control call that can fail; the nearest is %s, and verbatim faults lists all",
		pattern, nearest);
}
