/* SPDX-License-Identifier: BSD-2-Clause */
/* The link of a circular list. A module's <linux/types.h> names it struct list_head. */
#ifndef VERBATIM_LIST_HEAD_H
#define VERBATIM_LIST_HEAD_H

#include <linux/types.h>

struct vb_list {
	struct vb_list *next, *prev;
};

#endif
