// SPDX-License-Identifier: BSD-2-Clause
/*
 * The functions of libibverbs 1.0, whose objects had another layout. They exist so that a program
 * of that age loads, and learns why it finds no device. With none, it can reach no other call.
 */
#include "verbs/edge.h"

static int too_old(void)
{
	vb_say("this program calls the ABI of libibverbs 1.0, which is not served: link it again");
	return -EOPNOTSUPP;
}

static void *refuse_pointer(void)
{
	return return_null(too_old());
}

static int refuse_errno(void)
{
	return return_errno(too_old());
}

static int refuse_minus_one(void)
{
	return return_minus_one(too_old());
}

#define OLD(name, refusal)                                                      \
	extern __typeof__(refusal) old_##name __attribute__((alias(#refusal))); \
	__asm__(".symver old_" #name ", ibv_" #name "@IBVERBS_1.0")

OLD(get_device_list, refuse_pointer);
OLD(free_device_list, refuse_errno);
OLD(get_device_name, refuse_pointer);
OLD(get_device_guid, refuse_pointer);
OLD(open_device, refuse_pointer);
OLD(close_device, refuse_minus_one);
OLD(get_async_event, refuse_minus_one);
OLD(ack_async_event, refuse_errno);
OLD(query_device, refuse_errno);
OLD(query_port, refuse_errno);
OLD(query_gid, refuse_minus_one);
OLD(query_pkey, refuse_minus_one);
OLD(alloc_pd, refuse_pointer);
OLD(dealloc_pd, refuse_errno);
OLD(reg_mr, refuse_pointer);
OLD(dereg_mr, refuse_errno);
OLD(create_cq, refuse_pointer);
OLD(resize_cq, refuse_errno);
OLD(destroy_cq, refuse_errno);
OLD(get_cq_event, refuse_minus_one);
OLD(ack_cq_events, refuse_errno);
OLD(create_srq, refuse_pointer);
OLD(modify_srq, refuse_errno);
OLD(query_srq, refuse_errno);
OLD(destroy_srq, refuse_errno);
OLD(create_qp, refuse_pointer);
OLD(query_qp, refuse_errno);
OLD(modify_qp, refuse_errno);
OLD(destroy_qp, refuse_errno);
OLD(create_ah, refuse_pointer);
OLD(destroy_ah, refuse_errno);
OLD(attach_mcast, refuse_errno);
OLD(detach_mcast, refuse_errno);
