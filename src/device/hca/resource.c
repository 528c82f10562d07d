// SPDX-License-Identifier: BSD-2-Clause
/* Records of objects that are in the pool only to be listed. */
#include "device/hca/resource.h"

struct vb_resource *vb_resource_add(enum pool_kind kind, const struct vb_adapter *adapter,
				    uint32_t number)
{
	struct vb_resource *resource = pool_alloc(kind);

	if (resource)
		*resource =
			(struct vb_resource){ number, adapter ? adapter->index : VB_NO_ADAPTER };
	return resource;
}

void vb_resource_remove(struct vb_resource *resource)
{
	if (resource)
		pool_free(resource);
}
