// SPDX-License-Identifier: BSD-2-Clause
/* Reads the hops of `verbatim ssh` from the environment. */
#include "util/hops.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct vb_hop_variable vb_hop_variable(unsigned int number)
{
	struct vb_hop_variable variable;

	snprintf(variable.name, sizeof(variable.name), "VERBATIM_HOP_%u", number);
	return variable;
}

unsigned int vb_hop_count(void)
{
	unsigned int count = 0;

	while (getenv(vb_hop_variable(count + 1).name))
		count++;
	return count;
}

const char *vb_follow_hops(const char *host)
{
	const char *hop;

	for (unsigned int number = 1; (hop = getenv(vb_hop_variable(number).name)); number++) {
		const size_t length = strlen(host);

		if (!strncmp(hop, host, length) && hop[length] == ' ')
			host = hop + length + 1;
	}
	return host;
}
