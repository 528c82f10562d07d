// SPDX-License-Identifier: BSD-2-Clause
/* Changing a fabric's conditions, and telling its programs. */
#include "cli/change.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "fabric/fabric.h"
#include "link/channel.h"

size_t count_words(char **words)
{
	size_t count = 0;

	while (words[count])
		count++;
	return count;
}

struct targets find_targets(char **names, size_t count, const char *usage)
{
	struct targets targets = { allocate(count, sizeof(*targets.all)), count };

	if (!count)
		die(EXIT_USAGE, "%s; verbatim link lists them", usage);
	require_fabric();
	list_ports();
	for (size_t i = 0; i < count; i++)
		targets.all[i] = find_target(names[i]);
	return targets;
}

void require_cables(const struct targets *targets)
{
	for_each_target(target, targets)
		if (target->kind == TARGET_PORT &&
		    vb_topology()->ends[target->first_end].peer == VB_NONE)
			die(EXIT_USAGE, "%s has no cable in the topology",
			    end_name(target->first_end));
}

int give_order(const char *text, vb_order_listener *hear, void *context)
{
	const int members = vb_give_order(text, hear, context);

	if (members < 0)
		die(EXIT_FAILURE, "cannot reach the programs of %s: %s", vb_fabric_dir_path(),
		    strerror(-members));
	return members;
}

static void note_reply(int pid, char *reply, void *unused)
{
	(void)unused;
	if (!reply)
		printf("process %d is stopped or busy, and hears of it when it goes on\n", pid);
}

void begin_change(void)
{
	/* Only a member may write to the fabric. */
	if (vb_fabric_join())
		exit(EXIT_FAILURE);
}

void end_change(int err)
{
	vb_fabric_leave();
	if (err)
		die(EXIT_FAILURE, "cannot change the fabric %s: %s", vb_fabric_dir_path(),
		    err == -EBUSY ? "several commands that change it are stopped; end them"
				  : strerror(-err));
	give_order(VB_ORDER_REVIEW, note_reply, NULL);
}

void change_fabric(vb_editor *edit, void *context)
{
	begin_change();
	end_change(vb_conditions_change(edit, context));
}
