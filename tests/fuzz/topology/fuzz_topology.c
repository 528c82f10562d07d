// SPDX-License-Identifier: BSD-2-Clause
/* Any text is refused with a reason, or is a topology that is whole and survives being printed. */
#undef NDEBUG
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "topology/topology.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_printable(const char *text)
{
	for (; *text; text++)
		assert((unsigned char)*text >= ' ' && *text != 0x7f);
}

static void check_ends(const struct vb_topology *topology)
{
	for (uint32_t i = 0; i < topology->head->ends; i++) {
		const struct vb_end *end = &topology->ends[i];

		if (end->peer == VB_NONE)
			continue;
		assert(end->peer != i && topology->ends[end->peer].peer == i);
		if (i >= topology->head->adapter_ends)
			continue;
		assert(end->lid && end->lid + (1 << end->lmc) - 1 <= VB_MAX_LIDS);
		assert(vb_find_end_by_lid(topology, end->subnet, end->lid) == i);
		assert(vb_find_end_by_guid(topology, end->guid) == i);
	}
}

static void check_names(const struct vb_topology *topology)
{
	for (uint32_t i = 0; i < topology->head->hosts; i++) {
		const char *name = vb_text(topology, topology->hosts[i].name);

		assert(vb_find_host(topology, name) == i);
		assert(*name != '.' && *name != '-' && !strpbrk(name, " /'\"$`\\"));
	}
	for (uint32_t i = 0; i < topology->head->nodes; i++) {
		check_printable(vb_text(topology, topology->nodes[i].name));
		check_printable(vb_text(topology, topology->nodes[i].description));
	}
}

static void check_round_trip(const struct vb_topology *topology)
{
	struct vb_topology again;
	struct vb_reason why;
	size_t length;
	char *text;
	FILE *stream = open_memstream(&text, &length);

	vb_topology_print(topology, stream);
	fclose(stream);
	if (!vb_topology_parse(text, length, &again, &why)) {
		fprintf(stderr, "%s\n", why.text);
		abort();
	}
	assert(again.head->digest == topology->head->digest);
	vb_topology_free(&again);
	free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = memcpy(calloc(size + 1, 1), data, size);
	struct vb_topology topology;
	struct vb_reason why = { "" };

	if (vb_topology_parse(text, size, &topology, &why)) {
		check_ends(&topology);
		check_names(&topology);
		check_round_trip(&topology);
		vb_topology_free(&topology);
	} else {
		assert(*why.text);
		check_printable(why.text);
	}
	free(text);
	return 0;
}
