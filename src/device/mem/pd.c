// SPDX-License-Identifier: BSD-2-Clause
/* The numbers of protection domains. */
#include "device/mem/pd.h"

#include <errno.h>

#include "device/hca/identity.h"
#include "util/barrier.h"
#include "util/explain.h"

static struct {
	_Atomic uint64_t used[VB_MAX_PD / 64];
	_Atomic uint32_t last, count;
} domains;

int vb_pd_alloc(uint32_t *pdn)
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
	*pdn = index + 1;
	return 0;
}

void vb_pd_free(uint32_t pdn)
{
	atomic_fetch_and(&domains.used[(pdn - 1) / 64], ~(UINT64_C(1) << (pdn - 1) % 64));
	atomic_fetch_sub(&domains.count, 1);
}
