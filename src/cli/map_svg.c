// SPDX-License-Identifier: BSD-2-Clause
/*
 * A fabric's graph as SVG. The hosts are the lowest row, and each switch is as many rows up as it
 * is cables away from them. That suits the trees that clusters are, and takes no time for a large
 * one.
 */
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/map.h"

enum {
	CHARACTER_WIDTH = 8,
	BOX_HEIGHT = 28,
	GAP = 24,
	ROW_HEIGHT = 120,
	LEAST_BOX_WIDTH = 72,
	NOTE_HEIGHT = 18,
	ARCH = 40, /* of a cable within a row */
};

struct place {
	uint32_t row;	       /* from 1; 0 until it is known */
	uint32_t first, count; /* of its neighbours */
	double x, y, width;
};

/* One end of a line, at the box where it lies. */
struct tie {
	uint32_t box, other;
	uint32_t line_end; /* twice the line, and which of its ends */
};

static struct place *places;

static int compare(double a, double b)
{
	return (a > b) - (a < b);
}

static double larger(double a, double b)
{
	return a > b ? a : b;
}

static bool goes_up(const struct tie *tie)
{
	return places[tie->other].row >= places[tie->box].row;
}

/* A box's lines in the order in which they fan out, those that go up apart from the others. */
static int by_box(const void *left, const void *right)
{
	const struct tie *a = left, *b = right;

	return compare(a->box, b->box)
		       ?: compare(goes_up(a), goes_up(b))
		       ?: compare(places[a->other].x, places[b->other].x)
		       ?: compare(a->line_end, b->line_end);
}

static struct tie *list_ties(const struct graph *graph)
{
	const uint32_t count = 2 * graph->line_count;
	struct tie *ties = allocate(count, sizeof(*ties));

	for (uint32_t i = 0; i < count; i++)
		ties[i] = (struct tie){ graph->lines[i / 2].boxes[i % 2],
					graph->lines[i / 2].boxes[!(i % 2)], i };
	qsort(ties, count, sizeof(*ties), by_box);
	for (uint32_t i = count; i--;) {
		places[ties[i].box].first = i;
		places[ties[i].box].count++;
	}
	return ties;
}

/* Leaves the boxes in @order, by row. What no host reaches goes above the hosts. */
static void assign_rows(const struct graph *graph, const struct tie *ties, uint32_t *order)
{
	uint32_t queued = 0;

	for (uint32_t box = 0; box < graph->box_count && graph->boxes[box].is_host; box++)
		places[order[queued++] = box].row = 1;
	for (uint32_t next = 0; next < queued; next++) {
		const struct place *place = &places[order[next]];

		for (uint32_t i = place->first; i < place->first + place->count; i++)
			if (!places[ties[i].other].row)
				places[order[queued++] = ties[i].other].row = place->row + 1;
	}
	for (uint32_t box = 0; box < graph->box_count; box++)
		if (!places[box].row)
			places[order[queued++] = box].row = 2;
}

static int by_place(const void *left, const void *right)
{
	const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return compare(places[a].row, places[b].row) ?: compare(places[a].x, places[b].x) ?: compare(a, b);
}

/* Where it would like to be: over the middle of what hangs on it, a host by its first switch. */
static double wish_of(const struct place *place, const struct tie *ties)
{
	double sum = 0, count = 0;

	if (place->row == 1)
		return place->count ? ties[place->first].other : 0;
	for (uint32_t i = place->first; i < place->first + place->count; i++) {
		if (places[ties[i].other].row < place->row) {
			sum += places[ties[i].other].x;
			count++;
		}
	}
	return count ? sum / count : 0;
}

static uint32_t row_length(const uint32_t *row, const uint32_t *end, double *width)
{
	uint32_t length = 0;

	for (*width = 0; row + length < end && places[row[length]].row == places[*row].row;
	     length++)
		*width += places[row[length]].width + GAP;
	return length;
}

/* Spreads each row over the width of the widest, which it returns. */
static double arrange(const struct graph *graph, const struct tie *ties, uint32_t *order)
{
	const uint32_t *end = order + graph->box_count;
	double widest = 0, width;

	qsort(order, graph->box_count, sizeof(*order), by_place);
	for (const uint32_t *row = order; row != end; widest = larger(widest, width))
		row += row_length(row, end, &width);
	for (uint32_t *row = order, length; row < end; row += length) {
		double x = 0;

		length = row_length(row, end, &width);
		for (uint32_t i = 0; i < length; i++)
			places[row[i]].x = wish_of(&places[row[i]], ties);
		qsort(row, length, sizeof(*row), by_place);
		for (uint32_t i = 0; i < length; i++) {
			struct place *place = &places[row[i]];
			const double room = (place->width + GAP) * widest / width;

			place->x = x + room / 2;
			place->y =
				ARCH + BOX_HEIGHT + (places[end[-1]].row - place->row) * ROW_HEIGHT;
			x += room;
		}
	}
	return widest;
}

struct point {
	double x, y;
};

/* By line_end: where each meets its box's upper or lower edge. */
static struct point *find_points(const struct graph *graph, struct tie *ties)
{
	const uint32_t count = 2 * graph->line_count;
	struct point *points = allocate(count, sizeof(*points));

	qsort(ties, count, sizeof(*ties), by_box);
	for (uint32_t first = 0, end = 0; first < count; first = end) {
		const struct place *place = &places[ties[first].box];
		const bool up = goes_up(&ties[first]);

		while (end < count && ties[end].box == ties[first].box && goes_up(&ties[end]) == up)
			end++;
		for (uint32_t i = first; i < end; i++)
			points[ties[i].line_end] = (struct point){
				place->x + place->width *
						   ((i - first + 1.0) / (end - first + 1) - 0.5),
				place->y + (up ? -BOX_HEIGHT : BOX_HEIGHT) / 2.0
			};
	}
	return points;
}

static void print_line(const struct line *line, const struct point *ends)
{
	const double arch = ends[0].y == ends[1].y ? ARCH : 0;

	printf("<path d=\"M%.0f %.0fQ%.0f %.0f %.0f %.0f\" stroke-width=\"%.1f\" stroke=\"%s><title>",
	       ends[0].x, ends[0].y, (ends[0].x + ends[1].x) / 2,
	       (ends[0].y + ends[1].y) / 2 - arch, ends[1].x, ends[1].y, line_width(line),
	       line->broken	 ? "red\" stroke-dasharray=\"6 4\""
	       : *line->settings ? "#d98a1f\""
	       : line->share	 ? "#2f6fb3\""
				 : "#b4bac2\"");
	print_xml(stdout, line->title);
	puts("</title></path>");
}

/* At one of four heights, so that those of neighbouring and crossing lines stay apart. */
static void print_load(const struct line *line, const struct point *ends, uint32_t index)
{
	const double along = 0.15 + 0.14 * (index % 2) + (ends[1].x < ends[0].x ? 0.28 : 0);

	if (!*line->load)
		return;
	printf("<text x=\"%.0f\" y=\"%.0f\">", ends[0].x + along * (ends[1].x - ends[0].x),
	       ends[0].y + along * (ends[1].y - ends[0].y) -
		       (ends[0].y == ends[1].y ? ARCH / 2.0 : 0));
	print_xml(stdout, line->load);
	puts("</text>");
}

static void print_box(const struct box *box, const struct place *place)
{
	printf("<rect x=\"%.0f\" y=\"%.0f\" width=\"%.0f\" height=\"%d\" rx=\"%d\" fill=\"%s\" stroke=\"%s\"/>"
	       "<text x=\"%.0f\" y=\"%.0f\"%s>",
	       place->x - place->width / 2, place->y - BOX_HEIGHT / 2.0, place->width, BOX_HEIGHT,
	       box->is_host ? 8 : 0, box->is_host ? "white" : "#e8edf3",
	       box->broken ? "red" : "#39414b", place->x, place->y + 4,
	       box->broken ? " fill=\"red\"" : "");
	print_xml(stdout, box->name);
	puts("</text>");
}

/* There is no room for these along the cables. */
static void print_settings(const struct graph *graph, double y)
{
	for (const struct line *line = graph->lines; line < graph->lines + graph->line_count;
	     line++) {
		if (!*line->settings)
			continue;
		printf("<text x=\"%d\" y=\"%.0f\" text-anchor=\"start\" fill=\"#9a5c08\">", GAP / 2,
		       y + NOTE_HEIGHT / 2.0);
		print_xml(stdout, line->name);
		printf(" %s</text>\n", line->settings);
		y += NOTE_HEIGHT;
	}
}

static void print_all(const struct graph *graph, const struct point *points, double width)
{
	const double bottom = places->y + BOX_HEIGHT;
	double height = bottom;

	for (const struct line *line = graph->lines; line < graph->lines + graph->line_count;
	     line++) {
		if (*line->settings) {
			height += NOTE_HEIGHT;
			width = larger(width,
				       (double)(strlen(line->name) + strlen(line->settings)) *
						       CHARACTER_WIDTH +
					       GAP);
		}
	}
	printf("<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%.0f\" height=\"%.0f\" viewBox=\"0 0 %.0f %.0f\" "
	       "font-family=\"sans-serif\" font-size=\"13\" text-anchor=\"middle\">\n"
	       "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n<g fill=\"none\">\n",
	       width, height, width, height);
	for (uint32_t i = 0; i < graph->line_count; i++)
		print_line(&graph->lines[i], points + 2 * (size_t)i);
	puts("</g>\n<g font-size=\"10\" stroke=\"white\" stroke-width=\"3\" paint-order=\"stroke\">");
	for (uint32_t i = 0; i < graph->line_count; i++)
		print_load(&graph->lines[i], points + 2 * (size_t)i, i);
	puts("</g>");
	for (uint32_t i = 0; i < graph->box_count; i++)
		print_box(&graph->boxes[i], &places[i]);
	print_settings(graph, bottom);
	puts("</svg>");
}

void print_svg(const struct graph *graph)
{
	uint32_t *order = allocate(graph->box_count, sizeof(*order));
	struct point *points;
	struct tie *ties;
	double width;

	places = allocate(graph->box_count, sizeof(*places));
	for (uint32_t i = 0; i < graph->box_count; i++)
		places[i].width = (double)vb_max(
			LEAST_BOX_WIDTH, (strlen(graph->boxes[i].name) + 2) * CHARACTER_WIDTH);
	ties = list_ties(graph);
	assign_rows(graph, ties, order);
	width = arrange(graph, ties, order);
	points = find_points(graph, ties);
	print_all(graph, points, width);
	free(points);
	free(ties);
	free(order);
	free(places);
}
