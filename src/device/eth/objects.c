// SPDX-License-Identifier: BSD-2-Clause
/* The plainer things that actions refer to, and the lives of all. */
#include <errno.h>
#include <stdlib.h>

#include "device/eth/engine.h"
#include "device/sched/progress.h"

void *flow_object_alloc(size_t size, void (*release)(struct vb_flow_object *))
{
	struct vb_flow_object *object = calloc(1, size);

	if (object)
		*object = (struct vb_flow_object){ .references = 1, .release = release };
	else
		vb_explain_refusal(NULL, "no memory for an object of flow steering");
	return object;
}

struct vb_flow_object *vb_flow_object_get(struct vb_flow_object *object)
{
	if (object)
		atomic_fetch_add(&object->references, 1);
	return object;
}

void vb_flow_object_put(struct vb_flow_object *object)
{
	if (!object || atomic_fetch_sub(&object->references, 1) > 1)
		return;
	if (object->release)
		object->release(object);
	free(object);
}

int vb_flow_object_check_unpinned(struct vb_flow_object *object, const char *what)
{
	const unsigned int pins = object ? vb_load(&object->pins) : 0;

	return pins ? vb_refuse(EBUSY, "the %s is in use by %u flows", what, pins) : 0;
}

static void release_table(struct vb_flow_object *object)
{
	vb_flow_object_put(object_as(table, object)->next);
}

int vb_flow_table_create(const struct vb_adapter *adapter, enum vb_flow_domain domain,
			 struct vb_flow_object *next, struct vb_flow_action *action)
{
	struct table *table = flow_object_alloc(sizeof(*table), release_table);

	if (!table)
		return -ENOMEM;
	vb_list_init(&table->rules.masks);
	table->adapter = adapter;
	table->domain = domain;
	table->next = vb_flow_object_get(next);
	*action = (struct vb_flow_action){ VB_FLOW_TO_TABLE, .object = &table->object };
	return 0;
}

int vb_flow_counters_create(uint32_t count, struct vb_flow_action *action)
{
	struct counters *counters =
		flow_object_alloc(sizeof(*counters) + count * sizeof(*counters->each), NULL);

	if (!counters)
		return -ENOMEM;
	counters->count = count;
	*action = (struct vb_flow_action){ VB_FLOW_COUNT, .object = &counters->object };
	return 0;
}

uint32_t vb_flow_counters_count(const struct vb_flow_object *counters)
{
	return object_as(counters, counters)->count;
}

void counters_add(struct vb_flow_object *counters, uint32_t index, uint32_t bytes)
{
	atomic_fetch_add(&object_as(counters, counters)->each[index].packets, 1);
	atomic_fetch_add(&object_as(counters, counters)->each[index].bytes, bytes);
}

static uint64_t take(_Atomic uint64_t *word, bool clear)
{
	return clear ? atomic_exchange(word, 0) : vb_load(word);
}

void vb_flow_counters_read(struct vb_flow_object *counters, uint32_t first, uint32_t count,
			   bool clear, struct vb_flow_counts *counts)
{
	struct counters *all = object_as(counters, counters);

	progress_catch_up();
	for (uint32_t i = 0; i < count; i++)
		counts[i] = (struct vb_flow_counts){ take(&all->each[first + i].packets, clear),
						     take(&all->each[first + i].bytes, clear) };
}

int flow_bytes_create(enum vb_flow_action_type type, const void *bytes, size_t length,
		      struct vb_flow_action *action)
{
	struct flow_bytes *copy = flow_object_alloc(sizeof(*copy) + length, NULL);

	if (!copy)
		return -ENOMEM;
	copy->length = length;
	if (length)
		memcpy(copy->bytes, bytes, length);
	*action = (struct vb_flow_action){ type, .object = &copy->object };
	return 0;
}

int vb_flow_reformat_create(enum vb_flow_action_type type, const void *header, size_t length,
			    struct vb_flow_action *action)
{
	if (!header != !length)
		return vb_refuse(EINVAL, "the header and its size go together");
	if (type == VB_FLOW_DECAP_L2 && length)
		return vb_refuse(EINVAL, "taking a frame out of its tunnel needs no header");
	if (type == VB_FLOW_DECAP_L3 && length != ETH_HLEN && length != ETH_HLEN + VLAN_BYTES)
		return vb_refuse(EINVAL, "the header has %zu bytes, and Ethernet's %d or %d",
				 length, ETH_HLEN, ETH_HLEN + VLAN_BYTES);
	if (type >= VB_FLOW_ENCAP_L2 && (length < ETH_HLEN || length > VB_MAX_TUNNEL_HEADER))
		return vb_refuse(EINVAL, "the header has %zu bytes; the device takes %d to %d",
				 length, ETH_HLEN, VB_MAX_TUNNEL_HEADER);
	return flow_bytes_create(type, header, length, action);
}

static void release_mirror(struct vb_flow_object *object)
{
	actions_put(object_as(mirror, object)->actions, object_as(mirror, object)->count);
}

int vb_flow_mirror_create(uint32_t ratio, const struct vb_flow_action *actions, size_t count,
			  struct vb_flow_action *action)
{
	struct mirror *mirror;

	if (!ratio)
		return vb_refuse(EINVAL, "the ratio is 0");
	mirror = flow_object_alloc(sizeof(*mirror) + count * sizeof(*actions), release_mirror);
	if (!mirror)
		return -ENOMEM;
	mirror->count = count;
	actions_copy(mirror->actions, actions, count, true);
	*action = (struct vb_flow_action){ VB_FLOW_MIRROR, ratio, &mirror->object };
	return 0;
}
