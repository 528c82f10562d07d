/* SPDX-License-Identifier: BSD-2-Clause */
/* dma.c, for the other files of --check. */
#ifndef VB_CHECK_DMA_H
#define VB_CHECK_DMA_H

#include "util/compiler.h"

void dma_accessing(uint64_t address, uint64_t length, bool writing);
void dma_report_left(void);
void dma_reset(void);

#endif
