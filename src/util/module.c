// SPDX-License-Identifier: BSD-2-Clause
/* The state that module.h describes. */
#include "util/module.h"

const struct vb_module_hooks *vb_module;
VB_THREAD_LOCAL struct vb_atomic_context vb_atomic_context;
