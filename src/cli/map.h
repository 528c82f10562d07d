/* SPDX-License-Identifier: BSD-2-Clause */
/* A fabric as a graph to be drawn. */
#ifndef VB_CLI_MAP_H
#define VB_CLI_MAP_H

#include "cli/ports.h"

/* A host, a switch, or another node that is no adapter. */
struct box {
	const char *name;
	bool is_host, broken;
};

struct line {
	uint32_t boxes[2];
	bool broken;
	double share;	/* of the greatest load, from 0 to 1 */
	char *name;	/* of its first end */
	char *load;	/* may be empty */
	char *settings; /* may be empty */
	char *title;	/* its two ends, and its load each way */
};

struct graph {
	struct box *boxes; /* the hosts first */
	struct line *lines;
	uint32_t box_count, line_count;
};

static inline double line_width(const struct line *line)
{
	return 1 + 3 * line->share;
}

void print_svg(const struct graph *graph);

#endif
