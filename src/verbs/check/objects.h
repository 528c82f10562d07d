/* SPDX-License-Identifier: BSD-2-Clause */
/* The objects that the program has, and where it made them. */
#ifndef VB_VERBS_CHECK_OBJECTS_H
#define VB_VERBS_CHECK_OBJECTS_H

#include "verbs/objects.h"

void objects_start(void);
/* Reports what is left in @context; in every context if it is NULL. */
void objects_report_left(const struct ib_ucontext *context);

/* ops.c */
extern bool checking;
void ops_wrap_cq(struct user_cq *cq);
void ops_wrap_qp(struct user_qp *qp);

#endif
