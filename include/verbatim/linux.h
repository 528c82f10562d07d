/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The little of Linux that RDMA modules need. Each <linux/...> header gives all of it, since
 * modules count on what Linux's own headers include. Names and meanings are those of 6.12.
 */
#ifndef VERBATIM_LINUX_H
#define VERBATIM_LINUX_H

#include <verbatim/linux/atomic.h>
#include <verbatim/linux/base.h>
#include <verbatim/linux/bitops.h>
#include <verbatim/linux/idr.h>
#include <verbatim/linux/list.h>
#include <verbatim/linux/locks.h>
#include <verbatim/linux/module.h>
#include <verbatim/linux/net.h>
#include <verbatim/linux/printk.h>
#include <verbatim/linux/proc_fs.h>
#include <verbatim/linux/scatterlist.h>
#include <verbatim/linux/sched.h>
#include <verbatim/linux/slab.h>
#include <verbatim/linux/string.h>
#include <verbatim/linux/time.h>
#include <verbatim/linux/wait.h>
#include <verbatim/linux/workqueue.h>

#endif
