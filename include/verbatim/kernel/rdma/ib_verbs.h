/* SPDX-License-Identifier: BSD-2-Clause */
/* The verbs API as a module sees it. */
#ifndef VERBATIM_KERNEL_RDMA_IB_VERBS_H
#define VERBATIM_KERNEL_RDMA_IB_VERBS_H

#include <verbatim/linux.h>

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <verbatim/ib_verbs.h>

#ifdef __KERNEL__
/* These are void in Linux. */
#define ib_dealloc_pd(pd) ((void)ib_dealloc_pd(pd))
#define ib_destroy_cq(cq) ((void)ib_destroy_cq(cq))
#define ib_destroy_srq(srq) ((void)ib_destroy_srq(srq))
#define ib_free_cq(cq) ((void)ib_free_cq(cq))
#define rdma_destroy_ah(ah, flags) ((void)rdma_destroy_ah(ah, flags))
#endif

#define ibdev_err(ibdev, ...) dev_err(&(ibdev)->dev, __VA_ARGS__)
#define ibdev_warn(ibdev, ...) dev_warn(&(ibdev)->dev, __VA_ARGS__)
#define ibdev_info(ibdev, ...) dev_info(&(ibdev)->dev, __VA_ARGS__)
#define ibdev_dbg(ibdev, ...) dev_dbg(&(ibdev)->dev, __VA_ARGS__)
#define ibdev_to_node(ibdev) dev_to_node((ibdev)->dev.parent)

/* What every ConnectX port answers. */
#define __port_constant(device, port_num, answer) ((void)(device), (void)(port_num), (answer))
#define rdma_ib_or_roce(device, port_num) __port_constant(device, port_num, true)
#define rdma_cap_ib_cm(device, port_num) __port_constant(device, port_num, true)
#define rdma_protocol_iwarp(device, port_num) __port_constant(device, port_num, false)
#define rdma_cap_iw_cm(device, port_num) __port_constant(device, port_num, false)
#define rdma_cap_read_inv(device, port_num) __port_constant(device, port_num, false)
#define rdma_cap_ib_sa rdma_protocol_ib
#define rdma_cap_eth_ah rdma_protocol_roce
#define ib_dma_pci_p2p_dma_supported(device) ((void)(device), false)

/* An adapter's struct is never freed. */
#define ib_device_try_get(device) ((void)(device), true)
#define ib_device_put(device) ((void)(device))

static inline int ib_dma_map_sgtable_attrs(struct ib_device *device, struct sg_table *table,
					   enum dma_data_direction direction, unsigned long attrs)
{
	(void)attrs;
	table->nents = ib_dma_map_sg(device, table->sgl, table->orig_nents, direction);
	return table->nents ? 0 : -EIO;
}

#define ib_dma_unmap_sgtable_attrs(device, table, direction, attrs) \
	ib_dma_unmap_sg(device, (table)->sgl, (table)->orig_nents, direction)

#endif
