/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The verbs API of the Linux kernel, as of 6.12, for programs in user space.
 *
 * Unless a comment says otherwise, a pointer result is an object or ERR_PTR(-errno), never NULL,
 * and an int result is 0 or a negative errno. A call that fails leaves every object as it was, and
 * with VERBATIM_EXPLAIN=1 it says why on stderr. Names marked "extension" are not in Linux 6.12.
 */
#ifndef VERBATIM_IB_VERBS_H
#define VERBATIM_IB_VERBS_H

#include <verbatim/ib_ah.h>
#include <verbatim/ib_cq.h>
#include <verbatim/ib_device.h>
#include <verbatim/ib_dma.h>
#include <verbatim/ib_flow.h>
#include <verbatim/ib_mr.h>
#include <verbatim/ib_qp.h>
#include <verbatim/ib_srq.h>
#include <verbatim/ib_wr.h>

#endif
