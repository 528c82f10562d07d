// SPDX-License-Identifier: BSD-2-Clause
/* verbatim map: draws the fabric's hosts, switches and cables. */
#include "cli/map.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "fabric/path.h"

static const char *svg;

static uint32_t box_at(uint32_t end)
{
	const struct vb_topology *topology = vb_topology();
	const uint32_t node = topology->ends[end].node;

	return node < topology->head->adapters
		       ? topology->nodes[node].host
		       : topology->head->hosts + node - topology->head->adapters;
}

static void add_boxes(struct graph *graph, const struct vb_conditions *conditions)
{
	const struct vb_topology *topology = vb_topology();

	for (uint32_t host = 0; host < topology->head->hosts; host++)
		graph->boxes[graph->box_count++] =
			(struct box){ vb_cluster()->is_lone ? "host" : vb_host_name(host), true,
				      conditions->partitions_of[host] };
	for (uint32_t node = topology->head->adapters; node < topology->head->nodes; node++)
		graph->boxes[graph->box_count++] =
			(struct box){ vb_text(topology, topology->nodes[node].name), false,
				      conditions->switched_off[node] };
}

static struct line line_at(uint32_t end, const struct vb_conditions *conditions,
			   const uint64_t *loads)
{
	const uint32_t peer = vb_topology()->ends[end].peer;
	const uint64_t load = loads[end] + loads[peer];
	char *near = end_name(end), *far = end_name(peer);
	const struct line line = {
		.boxes = { box_at(end), box_at(peer) },
		.broken = !vb_cable_works(conditions, end),
		.share = (double)load,
		.name = near,
		.load = load ? format_string("%sB", with_prefix((double)load).text)
			     : format_string("%s", ""),
		.settings = describe_settings(end, true),
		.title = format_string("%s - %s: %" PRIu64 " bytes there, %" PRIu64 " back", near,
				       far, loads[end], loads[peer]),
	};

	free(far);
	return line;
}

static void add_lines(struct graph *graph, const struct vb_conditions *conditions)
{
	uint64_t *loads = allocate(vb_topology()->head->ends, sizeof(*loads));
	struct vb_reason why;
	double greatest = 1;

	if (vb_loads_read(loads, &why))
		die(EXIT_FAILURE, "%s", why.text);
	for (uint32_t end = 0; end < vb_topology()->head->ends; end++)
		if (begins_cable(end))
			graph->lines[graph->line_count++] = line_at(end, conditions, loads);
	for (uint32_t i = 0; i < graph->line_count; i++)
		greatest = graph->lines[i].share > greatest ? graph->lines[i].share : greatest;
	for (uint32_t i = 0; i < graph->line_count; i++)
		graph->lines[i].share /= greatest;
	free(loads);
}

/* Graphviz reads entities in any string, and gives a backslash meanings of its own. */
static void print_attribute(const char *name, const char *text)
{
	char *copy = format_string("%s", text);

	printf("%s=\"", name);
	for (char *rest = copy; rest; fputs(rest ? "\\\\" : "\"", stdout))
		print_xml(stdout, strsep(&rest, "\\"));
	free(copy);
}

static void print_dot(const struct graph *graph)
{
	puts("graph cluster {\n\trankdir=BT;\n\tnode [shape=box];");
	for (uint32_t i = 0; i < graph->box_count; i++) {
		const struct box *box = &graph->boxes[i];

		printf("\tn%u [", i);
		print_attribute("label", box->name);
		printf("%s%s];\n", box->is_host ? ", style=rounded" : "",
		       box->broken ? ", color=red, fontcolor=red" : "");
	}
	for (const struct line *line = graph->lines; line < graph->lines + graph->line_count;
	     line++) {
		char *label =
			format_string("%s%s%s", line->load,
				      *line->load && *line->settings ? " " : "", line->settings);

		printf("\tn%u -- n%u [", line->boxes[0], line->boxes[1]);
		print_attribute("label", label);
		free(label);
		print_attribute(", tooltip", line->title);
		printf(", penwidth=%.1f%s];\n", line_width(line),
		       line->broken ? ", color=red, style=dashed" : "");
	}
	puts("}");
}

static int map_main(char **operands)
{
	const struct fabric_ports *ports;
	struct graph graph = { 0 };

	(void)operands;
	require_fabric();
	ports = list_ports();
	graph.boxes = allocate(vb_topology()->head->nodes, sizeof(*graph.boxes));
	graph.lines = allocate(vb_topology()->head->ends, sizeof(*graph.lines));
	add_boxes(&graph, &ports->conditions);
	add_lines(&graph, &ports->conditions);
	(svg ? print_svg : print_dot)(&graph);
	for (uint32_t i = 0; i < graph.line_count; i++) {
		free(graph.lines[i].name);
		free(graph.lines[i].load);
		free(graph.lines[i].settings);
		free(graph.lines[i].title);
	}
	free(graph.boxes);
	free(graph.lines);
	return EXIT_SUCCESS;
}

const struct subcommand map_subcommand = {
	.name = "map",
	.summary = "Draw hosts, switches and cables with their load, for Graphviz or as SVG.",
	.help = "For Graphviz: verbatim map | dot -Tpng > map.png",
	.options = FABRIC_OPTIONS,
	.own_options =
		(const struct own_option[]){
			{ "svg", NULL, &svg, "Print SVG, which needs no Graphviz." }, { 0 } },
	.main = map_main,
};
