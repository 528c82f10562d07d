/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains. */
#ifndef VB_DEVICE_MEM_PD_H
#define VB_DEVICE_MEM_PD_H

#include <stdint.h>

/* Numbers a protection domain. Keys and queues know their domain by this number alone. */
int vb_pd_alloc(uint32_t *pdn);
void vb_pd_free(uint32_t pdn);

#endif
