// SPDX-License-Identifier: BSD-2-Clause
/* What the device does not have. Each call exists, so that programs load, and says so. */
#include "verbs/edge.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static int absent(const char *call, const char *feature)
{
	VB_CALL_NAMED(call);

	return vb_refuse_probe(EOPNOTSUPP, "the device has no %s", feature);
}

/* Defines a function that refuses in the given convention. */
#define ABSENT(feature, convention, type, name, ...)       \
	type name(__VA_ARGS__)                             \
	{                                                  \
		return convention(absent(#name, feature)); \
	}

#define COUNTER "completion counters"

ABSENT("export of its memory as a dma-buf", return_minus_one, int, ibv_dm_export_dmabuf_fd,
       struct ibv_dm *dm)
ABSENT(COUNTER, return_null, struct ibv_comp_cntr *, ibv_create_comp_cntr,
       struct ibv_context *context, struct ibv_comp_cntr_init_attr *attr)
ABSENT(COUNTER, return_errno, int, ibv_destroy_comp_cntr, struct ibv_comp_cntr *counter)
ABSENT(COUNTER, return_errno, int, ibv_set_comp_cntr, struct ibv_comp_cntr *counter, uint64_t value)
ABSENT(COUNTER, return_errno, int, ibv_set_err_comp_cntr, struct ibv_comp_cntr *counter,
       uint64_t value)
ABSENT(COUNTER, return_errno, int, ibv_inc_comp_cntr, struct ibv_comp_cntr *counter,
       uint64_t amount)
ABSENT(COUNTER, return_errno, int, ibv_inc_err_comp_cntr, struct ibv_comp_cntr *counter,
       uint64_t amount)
ABSENT(COUNTER, return_errno, int, ibv_read_comp_cntr, struct ibv_comp_cntr *counter,
       uint64_t *value)
ABSENT(COUNTER, return_errno, int, ibv_read_err_comp_cntr, struct ibv_comp_cntr *counter,
       uint64_t *value)
ABSENT(COUNTER, return_errno, int, ibv_qp_attach_comp_cntr, struct ibv_qp *qp,
       struct ibv_comp_cntr *counter, struct ibv_qp_attach_comp_cntr_attr *attr)

int _ibv_query_comp_cntr_caps(struct ibv_context *context, struct ibv_comp_cntr_caps *caps,
			      size_t caps_size)
{
	if (caps)
		memset(caps, 0, caps_size);
	return return_errno(absent("ibv_query_comp_cntr_caps", COUNTER));
}

/* For providers of the oldest kind. There is one device, and it needs none. */
void register_driver(const char *name, void *init_function)
{
	absent("ibv_register_driver", "use for a provider");
}
__asm__(".symver register_driver, ibv_register_driver@IBVERBS_1.1");

static struct ibv_flow_action *create_flow_action_esp(struct ibv_context *context,
						      struct ibv_flow_action_esp_attr *attr)
{
	return return_null(absent("ibv_create_flow_action_esp", "IPsec offload"));
}

/* The operations on such objects stay NULL, which the header turns into EOPNOTSUPP. */
void install_absent_ops(struct verbs_context *verbs)
{
	verbs->create_flow_action_esp = create_flow_action_esp;
}
