/* SPDX-License-Identifier: BSD-2-Clause */
/* What the subcommands that change a fabric's conditions share. */
#ifndef VB_CLI_CHANGE_H
#define VB_CLI_CHANGE_H

#include "cli/ports.h"

struct targets {
	struct target *all;
	size_t count;
};

#define for_each_target(target, targets)                   \
	for (const struct target *target = (targets)->all; \
	     target < (targets)->all + (targets)->count; target++)
#define for_each_end_of(end, target)                                                              \
	for (uint32_t end = (target)->first_end; end < (target)->first_end + (target)->end_count; \
	     end++)

/* Of the first @count @names. All are checked before anything changes. */
struct targets find_targets(char **names, size_t count, const char *usage);
/* Exits if one of them is a port that has no cable. */
void require_cables(const struct targets *targets);
size_t count_words(char **words);
/* After the end each program that runs has its events. It exits if @err is a negative errno. */
void begin_change(void);
void end_change(int err);
/* Both, around a change of the conditions. */
void change_fabric(vb_editor *edit, void *context);

/* link_set.c and link_list.c */
void link_set(char **operands);
void link_list(void);

#endif
