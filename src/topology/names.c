// SPDX-License-Identifier: BSD-2-Clause
/*
 * Hosts and names. The source has only each node's description, which rdma-ndd sets to
 * "HOST DEVICE" for an adapter, and a managed switch to "MF0;NAME:MODEL/U1" for itself.
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "topology/draft.h"

#define DIGITS "0123456789"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
	AGGREGATOR_DEVICE_ID = 0xcf09
};

void name_by_guid(char name[20], enum vb_node_type type, uint64_t guid)
{
	sprintf(name, "%c-%016" PRIx64, "HSHR"[type], guid);
}

static bool is_host_name(const char *word, size_t length)
{
	/* "localhost" is what a machine is called before it has a name. */
	return length && length < HOST_NAME_BYTES && isalnum((unsigned char)*word) &&
	       strspn(word, LOWER_CASE UPPER_CASE DIGITS "._-") == length &&
	       strspn(word, DIGITS ".") < length &&
	       !(strcspn(word, ". ") == strlen("localhost") &&
		 !strncasecmp(word, "localhost", strlen("localhost")));
}

/* From what follows the host's name: nothing, "HCA-2", or a device as "mlx5_1" or "ibp59s0". */
static bool read_adapter_name(const char *rest, char name[VB_ADAPTER_NAME_BYTES])
{
	const size_t length = strcspn(rest, " "), prefix = strlen("HCA-");
	unsigned long number = 1;

	if (*rest && strncasecmp(rest, "HCA-", prefix) != 0) {
		snprintf(name, VB_ADAPTER_NAME_BYTES, "%.*s", (int)length, rest);
		return length < VB_ADAPTER_NAME_BYTES && islower((unsigned char)*rest) &&
		       strspn(rest, LOWER_CASE DIGITS "_") == length &&
		       isdigit((unsigned char)rest[length - 1]);
	}
	if (*rest)
		number = prefix + strspn(rest + prefix, DIGITS) == length
				 ? strtoul(rest + prefix, NULL, 10)
				 : 0;
	snprintf(name, VB_ADAPTER_NAME_BYTES, VB_ADAPTER_PREFIX "%u", (uint16_t)(number - 1));
	return number && number <= UINT16_MAX;
}

static bool set_name(struct draft *draft, struct draft_node *node, const char *name, size_t length)
{
	free(node->name);
	node->name = strndup(name, length);
	return node->name || draft_lacks_memory(draft);
}

static bool give_own_host(struct draft *draft, struct draft_node *node)
{
	static const char name[] = VB_ADAPTER_PREFIX "0";

	node->host_is_its_own = true;
	sprintf(node->host, "host-%016" PRIx64, node->guid.value);
	return set_name(draft, node, name, strlen(name));
}

static bool name_adapter(struct draft *draft, struct draft_node *node)
{
	const char *description = node->description;
	const size_t length = strcspn(description, " ");
	char name[VB_ADAPTER_NAME_BYTES];

	if (!is_host_name(description, length) ||
	    !read_adapter_name(description + length + !!description[length], name))
		return give_own_host(draft, node);
	memcpy(node->host, description, length);
	return set_name(draft, node, name, strlen(name));
}

static bool name_switch(struct draft *draft, struct draft_node *node)
{
	const char *name = node->description;
	size_t length = strlen(name);

	if (!strncmp(name, "MF0;", strlen("MF0;"))) {
		name += strlen("MF0;");
		length = strcspn(name, ":");
	}
	/* It would be taken for an option. */
	return !length || *name == '-' || set_name(draft, node, name, length);
}

static bool name_node(struct draft *draft, struct draft_node *node)
{
	if (node->type.value == VB_NODE_ADAPTER && (node->device_id.value == AGGREGATOR_DEVICE_ID ||
						    strstr(node->description, "Aggregation Node")))
		node->type.value = VB_NODE_AGGREGATOR;
	if (node->type.value == VB_NODE_ADAPTER)
		return name_adapter(draft, node);
	return node->type.value != VB_NODE_SWITCH || name_switch(draft, node);
}

/* node2 comes before node10. */
static int compare_names(const struct draft_node *a, const struct draft_node *b)
{
	return vb_compare(a->type.value, b->type.value)
		       ?: vb_compare(a->host_is_its_own, b->host_is_its_own)
		       ?: strverscmp(a->host, b->host)
		       ?: vb_compare(!a->name, !b->name) ?: strverscmp(a->name ?: "", b->name ?: "");
}

static int in_order(const void *left, const void *right)
{
	const struct draft_node *a = *(void *const *)left, *b = *(void *const *)right;

	return compare_names(a, b) ?: vb_compare(a->guid.value, b->guid.value);
}

static void sort(struct draft *draft)
{
	qsort((void *)draft->nodes, draft->count, sizeof(void *), in_order);
}

static bool take_name_away(struct draft *draft, struct draft_node *node)
{
	if (node->type.value == VB_NODE_ADAPTER)
		return give_own_host(draft, node);
	free(node->name);
	node->name = NULL;
	return true;
}

/* Of those that share a name, none keeps it. */
static bool part_namesakes(struct draft *draft)
{
	for (size_t first = 0, end; first < draft->count; first = end) {
		for (end = first + 1;
		     end < draft->count && !compare_names(draft->nodes[first], draft->nodes[end]);)
			end++;
		for (size_t i = first; end - first > 1 && i < end; i++)
			if (!take_name_away(draft, draft->nodes[i]))
				return false;
	}
	return true;
}

bool draft_name_all(struct draft *draft)
{
	for (size_t i = 0; i < draft->count; i++)
		if (!name_node(draft, draft->nodes[i]))
			return false;
	sort(draft);
	if (!part_namesakes(draft))
		return false;
	sort(draft);
	return true;
}
