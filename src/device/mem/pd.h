/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains. */
#ifndef VB_DEVICE_MEM_PD_H
#define VB_DEVICE_MEM_PD_H

#include "device/hca/resource.h"

/* Numbers a protection domain. Keys and queues know their domain, and so their adapter, by this
 * number alone. */
int vb_pd_alloc(const struct vb_adapter *adapter, struct vb_resource **pd);
void vb_pd_free(struct vb_resource *pd);

#endif
