// SPDX-License-Identifier: BSD-2-Clause
/* DEVX commands on what the entries of flow tables name: counters, and changes of headers. */
#include "mlx5/steering.h"

/* A counter's id is that of its bulk, and its offset. Bulks have the top bit, and lie far apart. */
#define BULK_IDS UINT32_C(0x80000000)

enum {
	BULK_UNIT = 128,
	COUNTS_BYTES = 2 * sizeof(uint64_t),
	MOST_COUNTS = CAP_BYTES / COUNTS_BYTES, /* in one answer */
};

int release_action(struct object *object)
{
	const int err =
		vb_flow_object_check_unpinned(object->action.object, kind_name(object->kind));

	if (!err)
		vb_flow_object_put(object->action.object);
	return err;
}

uint32_t bulk_of_counter(uint32_t id)
{
	return id & BULK_IDS ? id >> LOG_MAX_COUNTER_BULK << LOG_MAX_COUNTER_BULK : id;
}

static int publish_bulk(struct command *command)
{
	uint32_t id = BULK_IDS;

	while (id && object_find(command->context, KIND_FLOW_COUNTER, id))
		id += 1U << LOG_MAX_COUNTER_BULK;
	if (!id) {
		release_action(command->object);
		return fail(command, STATUS_NO_RESOURCES, "the context has too many bulks");
	}
	object_publish(command->object, id, release_action);
	set(command->out, counter_out_flow_counter_id, id);
	return 0;
}

int alloc_flow_counter(struct command *command)
{
	const uint32_t units = get(command->in, counter_in_flow_counter_bulk);
	const unsigned int log = get(command->in, counter_in_flow_counter_bulk_log_size);
	int err = require_range(command, command->in, counter_in_flow_counter_bulk_log_size, 0,
				units ? 0 : LOG_MAX_COUNTER_BULK);

	if (!err && units & (units - 1))
		err = fail(command, STATUS_BAD_PARAMETER, "%s has more than one bit",
			   counter_in_flow_counter_bulk.name);
	err = err
		      ?: vb_flow_counters_create(units ? units * BULK_UNIT : 1U << log,
						 &command->object->action);
	if (err || units || log)
		return err ?: publish_bulk(command);
	object_publish_anew(command->object, release_action);
	return 0;
}

int query_flow_counter(struct command *command)
{
	struct vb_flow_object *counters = command->object->action.object;
	const uint32_t first =
		get(command->in, counter_in_flow_counter_id) - command->object->number;
	const uint32_t all = vb_flow_counters_count(counters);
	const uint32_t count = get(command->in, counter_in_num_of_counters) ?: 1;
	struct vb_flow_counts counts[MOST_COUNTS];
	int err;

	if (first >= all)
		return fail(command, STATUS_BAD_RESOURCE, "%s lies past the bulk's %u counters",
			    counter_in_flow_counter_id.name, all);
	err = require_clear(command, command->in, counter_in_dump_to_memory)
		      ?: require_range(command, command->in, counter_in_num_of_counters, 0,
				       vb_min(all - first, MOST_COUNTS));
	if (err)
		return err;
	vb_flow_counters_read(counters, first, count, get(command->in, counter_in_clear), counts);
	for (size_t i = 0; i < count; i++)
		memcpy(command->out + HEADER_BYTES + i * COUNTS_BYTES,
		       (__be64[]){ htobe64(counts[i].packets), htobe64(counts[i].bytes) },
		       COUNTS_BYTES);
	return 0;
}

int alloc_packet_reformat(struct command *command)
{
	/* The first two are for VXLAN and NVGRE alone. */
	static const enum vb_flow_action_type types[] = { VB_FLOW_ENCAP_L2, VB_FLOW_ENCAP_L2,
							  VB_FLOW_ENCAP_L2, VB_FLOW_DECAP_L3,
							  VB_FLOW_ENCAP_L3 };
	const size_t length = get(command->in, reformat_in_reformat_data_size);
	const int err = require_ethernet(command)
		?: require_range(command, command->in, reformat_in_reformat_type, 0, ARRAY_SIZE(types) - 1)
		?: require_input(command, REFORMAT_DATA_AT + length)
		?: vb_flow_reformat_create(types[get(command->in, reformat_in_reformat_type)],
					   command->in + REFORMAT_DATA_AT, length,
					   &command->object->action);

	if (!err)
		object_publish_anew(command->object, release_action);
	return err;
}

int alloc_modify_header(struct command *command)
{
	const size_t length = get(command->in, modify_header_in_num_of_actions) * sizeof(__be64);
	enum vb_flow_domain domain = VB_NIC_RX;
	const int err = require_table_type(command, modify_header_in_table_type, &domain)
		?: require_input(command, HEADER_BYTES + length)
		?: vb_flow_rewrite_create(domain, command->in + HEADER_BYTES, length,
					  &command->object->action);

	if (!err)
		object_publish_anew(command->object, release_action);
	return err;
}
