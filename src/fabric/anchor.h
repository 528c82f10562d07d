/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A fabric's directory may be removed and made again while programs use it. Old and new members
 * then share no file, yet may still exchange QP numbers, and one that was told its own would
 * receive what it sends. So each also marks its blocks, under the fabric's path, on something that
 * stays: with read locks on the root directory. A process that cannot open that goes without.
 */
#ifndef VB_FABRIC_ANCHOR_H
#define VB_FABRIC_ANCHOR_H

#include "util/compiler.h"

void anchor_open(void);
/* A forked child must leave the parent's marks. */
void anchor_close(bool forked);

/* Whether another process has marked @block. Mark first: then of two racers, one sees the other. */
bool anchor_is_marked(uint32_t block);
void anchor_mark(uint32_t block, bool ours);

#endif
