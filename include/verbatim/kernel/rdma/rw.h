/* SPDX-License-Identifier: BSD-2-Clause */
/* READs and WRITEs of whole scatterlists, and pools of regions. */
#ifndef VERBATIM_KERNEL_RDMA_RW_H
#define VERBATIM_KERNEL_RDMA_RW_H

#include <rdma/rdma_cm.h>
#include <verbatim/ib_rw.h>

#endif
