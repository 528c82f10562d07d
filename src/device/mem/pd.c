// SPDX-License-Identifier: BSD-2-Clause
/* The numbers of protection domains. */
#include "device/mem/pd.h"

#include <errno.h>

#include "device/hca/adapter.h"
#include "util/barrier.h"
#include "util/explain.h"

static struct {
	_Atomic uint64_t used[VB_MAX_PD / 64];
	_Atomic uint32_t last, count;
} domains;

static void free_index(uint32_t index)
{
	atomic_fetch_and(&domains.used[index / 64], ~(UINT64_C(1) << index % 64));
	atomic_fetch_sub(&domains.count, 1);
}

int vb_pd_alloc(const struct vb_adapter *adapter, struct vb_resource **pd)
{
	uint32_t index;
	uint64_t bit;

	if (atomic_fetch_add(&domains.count, 1) >= VB_MAX_PD) {
		atomic_fetch_sub(&domains.count, 1);
		return vb_refuse(ENOMEM, "all %d protection domains are in use", VB_MAX_PD);
	}
	do {
		index = atomic_fetch_add(&domains.last, 1) % VB_MAX_PD;
		bit = UINT64_C(1) << index % 64;
	} while (atomic_fetch_or(&domains.used[index / 64], bit) & bit);
	*pd = vb_resource_add(POOL_PD, adapter, index + 1);
	if (*pd)
		return 0;
	free_index(index);
	return vb_refuse(ENOMEM, "no memory for a protection domain");
}

void vb_pd_free(struct vb_resource *pd)
{
	const uint32_t index = pd->number - 1;

	vb_resource_remove(pd);
	free_index(index);
}
