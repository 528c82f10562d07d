/* SPDX-License-Identifier: BSD-2-Clause */
/* Touching the memory of a region, wherever its pages are now. The range has been checked. */
#ifndef VB_DEVICE_MEM_REGION_H
#define VB_DEVICE_MEM_REGION_H

#include "device/mem/access.h"

/* @iova stands for that of @access, which may have come through a window. */
bool region_transfer(struct vb_mkey *region, uint64_t iova, const struct access *access,
		     void *bytes, enum vb_direction direction, struct vb_reason *why);
bool region_update(struct vb_mkey *region, uint64_t iova, const struct access *access,
		   const struct vb_update *update, struct vb_reason *why);
/* Writes the pages of a file mapping to their storage. */
bool region_persist(struct vb_mkey *region, const struct access *access, struct vb_reason *why);

#endif
