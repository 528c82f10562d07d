// SPDX-License-Identifier: BSD-2-Clause
/* A port's counters, as a struct rdma_hw_stats. */
#include <limits.h>

#include "core/core.h"
#include "fabric/counters.h"
#include "util/clock.h"

enum {
	BITS_PER_LONG = sizeof(long) * CHAR_BIT
};

static const struct rdma_stat_desc port_counters[] = {
#define X(constant, name_, meaning) [VB_COUNT_##constant] = { .name = (name_) },
	VB_COUNTERS(X)
#undef X
};

struct rdma_hw_stats *rdma_alloc_hw_stats_struct(const struct rdma_stat_desc *descs,
						 int num_counters, unsigned long lifespan)
{
	VB_CALL();
	struct rdma_hw_stats *stats;
	unsigned long *disabled;

	if (num_counters < 0) {
		vb_explain_refusal(NULL, "num_counters is %d", num_counters);
		return NULL;
	}
	stats = calloc(1, sizeof(*stats) + num_counters * sizeof(stats->value[0]));
	disabled = calloc(num_counters / BITS_PER_LONG + 1, sizeof(*disabled));
	if (!stats || !disabled) {
		vb_explain_refusal(NULL, "out of memory");
		free(stats);
		free(disabled);
		return NULL;
	}
	pthread_mutex_init(&stats->lock, NULL);
	stats->lifespan = lifespan;
	stats->descs = descs;
	stats->is_disabled = disabled;
	stats->num_counters = num_counters;
	return stats;
}

void rdma_free_hw_stats_struct(struct rdma_hw_stats *stats)
{
	if (!stats)
		return;
	pthread_mutex_destroy(&stats->lock);
	free(stats->is_disabled);
	free(stats);
}

struct rdma_hw_stats *alloc_hw_port_stats(struct ib_device *device, u32 port_num)
{
	VB_CALL();

	if (admit_port(device, port_num))
		return NULL;
	return rdma_alloc_hw_stats_struct(port_counters, VB_COUNTER_COUNT,
					  RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

int get_hw_stats(struct ib_device *device, struct rdma_hw_stats *stats, u32 port_num, int index)
{
	VB_CALL();
	int error = admit_port(device, port_num);
	uint64_t values[VB_COUNTER_COUNT];
	struct vb_reason why;

	if (error)
		return error;
	if (!stats || stats->descs != port_counters)
		return vb_refuse(EINVAL, "the counters are not from alloc_hw_port_stats()");
	if (index < 0 || index >= VB_COUNTER_COUNT)
		return vb_refuse(EINVAL, "there is no counter %d", index);
	error = vb_device_get();
	if (error)
		return error;
	vb_device_update_counters();
	vb_device_put();
	error = vb_counters_read(vb_adapter_port(device->hw, port_num), values, &why);
	if (error)
		return vb_refuse(-error, "%s", why.text);
	for (int i = 0; i < VB_COUNTER_COUNT; i++)
		if (!(stats->is_disabled[i / BITS_PER_LONG] >> i % BITS_PER_LONG & 1))
			stats->value[i] = values[i];
	stats->timestamp = vb_now() / VB_MSEC;
	return VB_COUNTER_COUNT;
}
