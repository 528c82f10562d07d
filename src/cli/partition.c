// SPDX-License-Identifier: BSD-2-Clause
/* verbatim partition and heal. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/change.h"
#include "cli/cli.h"
#include "fabric/subnet.h"

static const char *one_way;

static bool cut_off(const struct vb_conditions *conditions, void *context)
{
	const uint64_t free_bits = ~conditions->partitions->in_force, bit = free_bits & -free_bits;
	const bool *named = context;

	for (uint32_t host = 0; host < vb_topology()->head->hosts; host++)
		conditions->partitions_of[host] |= named[host] ? bit : 0;
	conditions->partitions->in_force |= bit;
	conditions->partitions->one_way |= one_way ? bit : 0;
	return bit;
}

/* Returns how many it has added to the @named. */
static uint32_t name_hosts(char *list, bool *named)
{
	uint32_t count = 0;

	for (const char *name; (name = strtok_r(list, ", ", &list));) {
		const uint32_t host = vb_find_host(vb_topology(), name);

		if (host == VB_NONE)
			die(EXIT_USAGE, "the cluster has no host '%.64s'; verbatim link lists them",
			    name);
		count += !named[host];
		named[host] = true;
	}
	return count;
}

static int partition_main(char **operands)
{
	uint32_t count = 0;
	bool *named;
	int err;

	require_fabric();
	if (vb_cluster()->is_lone)
		die(EXIT_USAGE,
		    "partition needs a cluster: give the --hosts or --topology of its programs");
	named = allocate(vb_topology()->head->hosts, sizeof(*named));
	for (; *operands; operands++)
		count += name_hosts(*operands, named);
	if (!count || count == vb_topology()->head->hosts)
		die(EXIT_USAGE,
		    "partition needs some of the hosts, and not all, as in: partition %s",
		    vb_host_name(0));
	begin_change();
	err = vb_conditions_change(cut_off, named);
	end_change(err == -ECANCELED ? 0 : err);
	if (err)
		die(EXIT_FAILURE, "a fabric holds %d partitions; verbatim heal ends them",
		    VB_MAX_PARTITIONS);
	free(named);
	return EXIT_SUCCESS;
}

/* The slots' counts of changes stay, since running programs go by them. */
static bool mend_all(const struct vb_conditions *conditions, void *unused)
{
	const struct vb_topology_head *head = vb_topology()->head;

	(void)unused;
	*conditions->partitions = (struct vb_partitions){ 0 };
	memset(conditions->partitions_of, 0, head->hosts * sizeof(*conditions->partitions_of));
	memset(conditions->card_rates, 0, head->adapters * sizeof(*conditions->card_rates));
	memset(conditions->ends, 0, head->ends * sizeof(*conditions->ends));
	memset(conditions->switched_off, 0, head->nodes);
	for (uint32_t node = 0; node < head->adapters; node++)
		vb_slot_set(&conditions->slots[node], true);
	return true;
}

static int heal_main(char **operands)
{
	(void)operands;
	require_fabric();
	begin_change();
	vb_subnet_heal();
	end_change(vb_conditions_change(mend_all, NULL));
	return EXIT_SUCCESS;
}

const struct subcommand partition_subcommand = {
	.name = "partition",
	.operands = "HOST,...",
	.summary = "Cut these hosts off from the rest; with --one-way, only what they send.",
	.help = "verbatim heal joins them again.",
	.options = FABRIC_OPTIONS,
	.own_options =
		(const struct own_option[]){
			{ "one-way", NULL, &one_way, "Lose only what these hosts send." }, { 0 } },
	.options_anywhere = true,
	.main = partition_main,
};

const struct subcommand heal_subcommand = {
	.name = "heal",
	.summary = "Undo all that link, partition and unplug have done.",
	.options = FABRIC_OPTIONS,
	.main = heal_main,
};
