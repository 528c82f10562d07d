// SPDX-License-Identifier: BSD-2-Clause
/* verbatim topology: prints a cluster as ibnetdiscover would. */
#include <stdlib.h>

#include "cli/cli.h"
#include "fabric/cluster.h"

static int topology_main(char **operands)
{
	static struct vb_topology described;
	struct vb_reason why;

	(void)operands;
	if (vb_settings()->topology || vb_settings()->hosts) {
		if (!vb_cluster_describe(&described, &why))
			die(EXIT_USAGE, "%s", why.text);
	} else if (vb_cluster()->error) {
		die(EXIT_USAGE, "%s", vb_cluster()->error);
	} else if (vb_cluster()->is_lone) {
		die(EXIT_USAGE, "topology needs a cluster: try verbatim topology --hosts 8");
	}
	vb_topology_print(described.head ? &described : vb_topology(), stdout);
	return EXIT_SUCCESS;
}

const struct subcommand topology_subcommand = {
	.name = "topology",
	.summary = "Print the cluster of --hosts or --topology, as ibnetdiscover would.",
	.options = "topology hosts rails devices ports fabric",
	.main = topology_main,
};
