// SPDX-License-Identifier: BSD-2-Clause
/*
 * The calls that the device does not have. Each exists so that programs load, and fails with
 * EOPNOTSUPP in its own convention. They ignore their arguments, so they are declared with none.
 */
#include <errno.h>
#include <string.h>

#include "util/explain.h"

static void absent(const char *call, const char *feature)
{
	VB_CALL_NAMED(call);
	errno = -vb_refuse_probe(EOPNOTSUPP, "the device does not support %s", feature);
}

#define ABSENT(type, name, result)      \
	type name(void)                 \
	{                               \
		absent(#name, FEATURE); \
		return result;          \
	}
#define RETURNS_POINTER(name) ABSENT(void *, name, NULL)
#define RETURNS_ERRNO(name) ABSENT(int, name, EOPNOTSUPP)
#define RETURNS_DESCRIPTOR(name) ABSENT(int, name, -1)
#define RETURNS_VOID(name) ABSENT(void, name, )

#define FEATURE "an e-switch"
RETURNS_POINTER(mlx5dv_dr_action_create_dest_ib_port)
RETURNS_POINTER(mlx5dv_dr_action_create_dest_vport)
#undef FEATURE

#define FEATURE "steering back to a root table"
RETURNS_POINTER(mlx5dv_create_steering_anchor)
RETURNS_ERRNO(mlx5dv_destroy_steering_anchor)
RETURNS_POINTER(mlx5dv_dr_action_create_dest_root_table)
#undef FEATURE

#define FEATURE "advanced steering operations (ASO)"
RETURNS_POINTER(mlx5dv_dr_action_create_aso)
RETURNS_ERRNO(mlx5dv_dr_action_modify_aso)
RETURNS_ERRNO(mlx5dv_dr_aso_other_domain_link)
RETURNS_ERRNO(mlx5dv_dr_aso_other_domain_unlink)
#undef FEATURE

#define FEATURE "encryption"
RETURNS_POINTER(mlx5dv_create_flow_action_esp)
RETURNS_ERRNO(mlx5dv_crypto_login)
RETURNS_POINTER(mlx5dv_crypto_login_create)
RETURNS_ERRNO(mlx5dv_crypto_login_destroy)
RETURNS_ERRNO(mlx5dv_crypto_login_query)
RETURNS_ERRNO(mlx5dv_crypto_login_query_state)
RETURNS_ERRNO(mlx5dv_crypto_logout)
RETURNS_POINTER(mlx5dv_dek_create)
RETURNS_ERRNO(mlx5dv_dek_destroy)
RETURNS_ERRNO(mlx5dv_dek_query)
#undef FEATURE

#define FEATURE "VFIO"
RETURNS_POINTER(mlx5dv_devx_alloc_msi_vector)
RETURNS_POINTER(mlx5dv_devx_create_eq)
RETURNS_ERRNO(mlx5dv_devx_destroy_eq)
RETURNS_ERRNO(mlx5dv_devx_free_msi_vector)
RETURNS_POINTER(mlx5dv_get_vfio_device_list)
RETURNS_DESCRIPTOR(mlx5dv_vfio_get_events_fd)
RETURNS_ERRNO(mlx5dv_vfio_process_events)
#undef FEATURE

#define FEATURE "link aggregation"
RETURNS_ERRNO(mlx5dv_modify_qp_lag_port)
RETURNS_ERRNO(mlx5dv_query_qp_lag_port)
#undef FEATURE

#define FEATURE "sharing DEVX objects"
/* It cannot fail, and its caller allocates as much as it says. */
void _mlx5dv_get_export_sizes(void *sizes, size_t length)
{
	memset(sizes, 0, length);
}

RETURNS_ERRNO(mlx5dv_devx_obj_export)
RETURNS_POINTER(mlx5dv_devx_obj_import)
RETURNS_VOID(mlx5dv_devx_obj_unimport)
RETURNS_ERRNO(mlx5dv_devx_umem_export)
RETURNS_POINTER(mlx5dv_devx_umem_import)
RETURNS_VOID(mlx5dv_devx_umem_unimport)
RETURNS_ERRNO(mlx5dv_var_export)
RETURNS_POINTER(mlx5dv_var_import)
RETURNS_VOID(mlx5dv_var_unimport)
#undef FEATURE

#define FEATURE "exporting a UAR as a dma-buf"
RETURNS_DESCRIPTOR(mlx5dv_devx_uar_export_dmabuf_fd)
#undef FEATURE

#define FEATURE "this call"
RETURNS_ERRNO(mlx5dv_devx_ind_tbl_modify)
RETURNS_ERRNO(mlx5dv_devx_ind_tbl_query)
RETURNS_ERRNO(mlx5dv_devx_wq_modify)
RETURNS_ERRNO(mlx5dv_devx_wq_query)
RETURNS_ERRNO(mlx5dv_map_ah_to_qp)
RETURNS_ERRNO(mlx5dv_set_context_attr)
#undef FEATURE
