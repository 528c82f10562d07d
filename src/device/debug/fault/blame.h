/* SPDX-License-Identifier: BSD-2-Clause */
/* Telling whether a fault is what has happened to a QP. */
#ifndef VB_DEVICE_DEBUG_FAULT_BLAME_H
#define VB_DEVICE_DEBUG_FAULT_BLAME_H

#include "device/hca/pool_file.h"

/* Whether @fault is of these @kinds, and has struck @qpn or its whole process from @since on. */
bool vb_fault_explains(const struct pool_fault *fault, unsigned int kinds, uint32_t qpn,
		       uint64_t since);

/* For `status`: @qp is about to fail by @fault. Needs its lock. */
void fault_mark_qp(struct vb_qp *qp, const char *fault);

#endif
