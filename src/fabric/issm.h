/* SPDX-License-Identifier: BSD-2-Clause */
/* Which ports have a subnet manager. As in Linux, a program says so by holding a file open. */
#ifndef VB_FABRIC_ISSM_H
#define VB_FABRIC_ISSM_H

#include <stdbool.h>
#include <stdint.h>

/* For members. Returns that file, or negative errno: -EAGAIN if it is held, unless we @wait. */
int vb_issm_open(uint32_t end, bool wait);
/* For anyone: whether an endport has that file held, or has the built-in manager. */
bool vb_has_sm(uint32_t port);

#endif
