// SPDX-License-Identifier: BSD-2-Clause
/* DEVX commands on the firmware's flow tables. A group is a range of entries with one mask. */
#include "mlx5/steering.h"
#include "sysfs/tree.h"

enum {
	MISS_GOES_TO_TABLE = 1,
	TO_TABLE = 1,
	TO_TIR = 2,

	ALLOW = 1 << 0,
	DROP = 1 << 1,
	FORWARD = 1 << 2,
	COUNT = 1 << 3,
	REFORMAT = 1 << 4,
	DECAP = 1 << 5,
	MODIFY_HEADER = 1 << 6,
	POP_VLAN = 1 << 7,
	PUSH_VLAN = 1 << 8,
	POP_VLAN_2 = 1 << 10,
	PUSH_VLAN_2 = 1 << 11,
	KNOWN_ACTIONS = ((PUSH_VLAN << 1) - 1) | POP_VLAN_2 | PUSH_VLAN_2,
};

static const uint8_t table_types[VB_FLOW_DOMAINS] = {
	[VB_NIC_RX] = 0x0,
	[VB_NIC_TX] = 0x1,
	[VB_RDMA_RX] = 0x7,
	[VB_RDMA_TX] = 0x8,
	[VB_RDMA_TRANSPORT_RX] = 0xd,
	[VB_RDMA_TRANSPORT_TX] = 0xe,
};

int require_table_type(struct command *command, struct field field, enum vb_flow_domain *domain)
{
	const uint8_t *type =
		memchr(table_types, (int)get(command->in, field), sizeof(table_types));

	if (!type)
		return fail(command, STATUS_BAD_PARAMETER, "%s %#x is not supported", field.name,
			    (unsigned int)get(command->in, field));
	*domain = type - table_types;
	if (*domain >= VB_RDMA_TRANSPORT_RX)
		return require_ethernet(command)
			       ?: require_token(command, VB_TOKEN_CTRL_LOCAL,
						"a table of the RDMA transport");
	return *domain <= VB_NIC_TX ? require_ethernet(command) : 0;
}

static int require_table(struct command *command, const uint8_t *structure, struct field field,
			 struct object **table)
{
	const int err = require_object(command, structure, field, KIND_FLOW_TABLE, table);

	if (err ||
	    get((*table)->description, flow_in_table_type) == get(command->in, flow_in_table_type))
		return err;
	return fail(command, STATUS_BAD_PARAMETER, "%s names a table of another type", field.name);
}

static int require_later(struct command *command, const struct object *next, const uint8_t *table)
{
	if (get(next->description, flow_table_level) > get(table, flow_table_level))
		return 0;
	return fail(command, STATUS_BAD_PARAMETER, "table %#x is of no higher level than this one",
		    next->number);
}

int create_flow_table(struct command *command)
{
	const uint8_t *in = command->in;
	struct object *object = command->object, *next = NULL;
	enum vb_flow_domain domain = VB_NIC_RX;
	int err = require_clear(command, in, flow_in_other_vport)
		?: require_table_type(command, flow_in_table_type, &domain)
		?: require_clear(command, in, flow_table_sw_owner)
		?: require_range(command, in, flow_table_log_size, 0, LOG_MAX_TABLE_SIZE)
		?: require_range(command, in, flow_table_table_miss_action, 0, MISS_GOES_TO_TABLE);

	if (!err && get(in, flow_table_table_miss_action))
		err = require_table(command, in, flow_table_table_miss_id, &next)
			      ?: require_later(command, next, in);
	err = err ?: keep_description(command, 0, FLOW_TABLE_BYTES)
		  ?: vb_flow_table_create(command_adapter(command), domain,
					  next ? next->action.object : NULL, &object->action);
	if (err)
		return err;
	if (next)
		object_use(object, next);
	object_publish_anew(object, release_action);
	return 0;
}

int query_flow_table(struct command *command)
{
	memcpy(command->out + HEADER_BYTES + 8, command->object->description + HEADER_BYTES + 8,
	       FLOW_TABLE_BYTES - HEADER_BYTES - 8);
	return 0;
}

static void read_mask(const uint8_t *group, union vb_match *mask)
{
	vb_match_read(mask, group + FLOW_MATCH_AT, VB_MATCH_BYTES,
		      get(group, flow_group_match_criteria_enable));
}

static int check_range(struct command *command, struct object *table)
{
	const uint64_t first = get(command->in, flow_group_start_flow_index);
	const uint64_t last = get(command->in, flow_group_end_flow_index);
	const struct object *other;

	vb_list_for_each(other, &table->children, sibling)
		if (first <= get(other->description, flow_group_end_flow_index) &&
		    last >= get(other->description, flow_group_start_flow_index))
			return fail(command, STATUS_BAD_PARAMETER,
				    "the range overlaps that of group %#x", other->number);
	return require_range(command, command->in, flow_group_end_flow_index, first,
			     (UINT64_C(1) << get(table->description, flow_table_log_size)) - 1);
}

int create_flow_group(struct command *command)
{
	struct object *table = NULL;
	struct vb_reason why;
	union vb_match mask;
	int err = require_table(command, command->in, flow_in_table_id, &table)
		?: check_range(command, table)
		?: require_range(command, command->in, flow_group_match_criteria_enable, 0,
				 VB_MATCH_CRITERIA);

	read_mask(command->in, &mask);
	if (!err && !vb_mask_is_supported(&mask, &why))
		err = fail(command, STATUS_BAD_PARAMETER, "%s", why.text);
	err = err ?: keep_description(command, 0, FLOW_MATCH_AT + VB_MATCH_BYTES);
	if (!err)
		object_publish_within(command->object, table, NULL);
	return err;
}

struct table_entry {
	const uint8_t *context;
	struct object *table, *group;
	struct vb_flow_action actions[VB_MAX_FLOW_ACTIONS];
	size_t count;
};

static int add_object(struct command *command, struct table_entry *entry, struct field field,
		      enum kind kind)
{
	struct object *object;
	const int err = require_object(command, entry->context, field, kind, &object);

	if (!err)
		entry->actions[entry->count++] = object->action;
	return err;
}

static int add_counter(struct command *command, struct table_entry *entry)
{
	const uint32_t id = get(entry->context + FLOW_CONTEXT_BYTES +
					get(entry->context, flow_context_destination_list_size) *
						FLOW_LIST_ENTRY_BYTES,
				destination_flow_counter_id);
	const struct object *bulk =
		object_find(command->context, KIND_FLOW_COUNTER, bulk_of_counter(id));

	if (!bulk)
		return fail(command, STATUS_BAD_RESOURCE, "%#x is no flow counter of this context",
			    id);
	entry->actions[entry->count++] =
		(struct vb_flow_action){ VB_FLOW_COUNT, id - bulk->number, bulk->action.object };
	return 0;
}

/* All but the last get a copy. */
static int add_destination(struct command *command, struct table_entry *entry,
			   const uint8_t *destination, bool is_last)
{
	const bool is_tir = get(destination, destination_destination_type) == TO_TIR;
	struct vb_flow_action *action = &entry->actions[entry->count];
	struct object *object = NULL;
	int err =
		require_range(command, destination, destination_destination_type, TO_TABLE, TO_TIR)
			?: require_object(command, destination, destination_destination_id,
					  is_tir ? KIND_TIR : KIND_FLOW_TABLE, &object);

	if (!err && !is_tir && !get(command->in, fte_in_ignore_flow_level))
		err = require_later(command, object, entry->table->description);
	if (!err && is_last)
		*action = object->action;
	else if (!err)
		err = vb_flow_mirror_create(1, &object->action, 1, action);
	entry->count += !err;
	return err;
}

static int check_actions(struct command *command, const struct table_entry *entry)
{
	const uint8_t *context = entry->context, *table = entry->table->description;
	const unsigned int actions = get(context, flow_context_action);
	const unsigned int ends = actions & (ALLOW | DROP | FORWARD);

	if (actions & ~KNOWN_ACTIONS || !ends || ends & (ends - 1))
		return fail(command, STATUS_BAD_PARAMETER,
			    "%s is %#x; it takes known bits, and one of allow, drop and forward",
			    flow_context_action.name, actions);
	if ((actions & DECAP && !get(table, flow_table_decap_en)) ||
	    (actions & REFORMAT && !get(table, flow_table_reformat_en)))
		return fail(command, STATUS_BAD_PARAMETER,
			    "the table lacks decap_en or reformat_en");
	return require_clear(command, context, flow_context_extended_destination)
		?: require_range(command, context, flow_context_destination_list_size,
				 ends == FORWARD, ends == FORWARD ? VB_MAX_FLOW_DESTINATIONS : 0)
		?: require_range(command, context, flow_context_flow_counter_list_size,
				 !!(actions & COUNT), !!(actions & COUNT))
		?: require_input(command, FLOW_CONTEXT_AT + FLOW_CONTEXT_BYTES +
				 (get(context, flow_context_destination_list_size) + !!(actions & COUNT)) *
					FLOW_LIST_ENTRY_BYTES);
}

static int read_actions(struct command *command, struct table_entry *entry)
{
	static const struct {
		unsigned int bit;
		enum vb_flow_action_type type;
		const struct field *value;
	} plain[] = {
		{ ALLOW, VB_FLOW_PASS },
		{ DROP, VB_FLOW_DROP },
		{ DECAP, VB_FLOW_DECAP_L2 },
		{ POP_VLAN, VB_FLOW_POP_VLAN },
		{ POP_VLAN_2, VB_FLOW_POP_VLAN },
		{ PUSH_VLAN, VB_FLOW_PUSH_VLAN, &flow_context_push_vlan },
		{ PUSH_VLAN_2, VB_FLOW_PUSH_VLAN, &flow_context_push_vlan_2 },
	};
	const uint8_t *context = entry->context;
	const unsigned int actions = get(context, flow_context_action);
	const size_t destinations = get(context, flow_context_destination_list_size);
	int err = check_actions(command, entry);

	for (size_t i = 0; i < ARRAY_SIZE(plain); i++)
		if (actions & plain[i].bit)
			entry->actions[entry->count++] = (struct vb_flow_action){
				plain[i].type, plain[i].value ? get(context, *plain[i].value) : 0
			};
	if (get(context, flow_context_flow_tag))
		entry->actions[entry->count++] =
			(struct vb_flow_action){ VB_FLOW_TAG, get(context, flow_context_flow_tag) };
	if (!err && actions & COUNT)
		err = add_counter(command, entry);
	if (!err && actions & REFORMAT)
		err = add_object(command, entry, flow_context_packet_reformat_id, KIND_REFORMAT);
	if (!err && actions & MODIFY_HEADER)
		err = add_object(command, entry, flow_context_modify_header_id, KIND_MODIFY_HEADER);
	for (size_t i = 0; i < destinations && !err; i++)
		err = add_destination(command, entry,
				      context + FLOW_CONTEXT_BYTES + i * FLOW_LIST_ENTRY_BYTES,
				      i + 1 == destinations);
	return err;
}

static int read_place(struct command *command, struct table_entry *entry)
{
	const int err = require_table(command, command->in, flow_in_table_id, &entry->table)
				?: require_object(command, entry->context, flow_context_group_id,
						  KIND_FLOW_GROUP, &entry->group);

	if (err)
		return err;
	if (entry->group->uses[0] != entry->table)
		return fail(command, STATUS_BAD_PARAMETER, "the group is of another table");
	return require_range(command, command->in, fte_in_flow_index,
			     get(entry->group->description, flow_group_start_flow_index),
			     get(entry->group->description, flow_group_end_flow_index));
}

static int add_flow(struct command *command, struct table_entry *entry, struct vb_flow **flow)
{
	union vb_match value, mask;
	struct vb_reason why;
	int err;

	read_mask(entry->group->description, &mask);
	vb_match_read(&value, entry->context + FLOW_MATCH_AT, VB_MATCH_BYTES,
		      get(entry->group->description, flow_group_match_criteria_enable));
	if (!vb_match_is_within(&value, &mask, &why))
		return fail(command, STATUS_BAD_PARAMETER, "%s", why.text);
	err = read_actions(command, entry)
		      ?: vb_flow_create(
				 &(struct vb_flow_init){
					 .table = entry->table->action.object,
					 .value = &value,
					 .mask = &mask,
					 .rank = get(command->in, fte_in_flow_index),
					 .in_firmware = true,
					 .actions = entry->actions,
					 .action_count = entry->count },
				 flow);
	for (size_t i = 0; i < entry->count; i++)
		if (entry->actions[i].type == VB_FLOW_MIRROR)
			vb_flow_object_put(entry->actions[i].object);
	return err;
}

int destroy_flow(struct object *object)
{
	vb_flow_destroy(object->flow);
	return 0;
}

/* An entry's number is its index, which those of other tables may have too. */
int create_flow_entry(struct command *command)
{
	struct table_entry entry = { command->in + FLOW_CONTEXT_AT };
	const uint32_t index = get(command->in, fte_in_flow_index);
	struct object *other;
	int err =
		require_range(command, command->in, in_op_mod, 0, 0) ?: read_place(command, &entry);

	if (err)
		return err;
	vb_hash_for_key(other, &command->context->objects[KIND_FLOW_ENTRY], index, entry)
		if (other->uses[0] == entry.group)
			return fail(command, STATUS_BAD_RESOURCE_STATE, "the table has an entry %u",
				    index);
	err = add_flow(command, &entry, &command->object->flow);
	if (err)
		return err;
	object_use(command->object, entry.group);
	object_publish(command->object, index, destroy_flow);
	return 0;
}

/* The old flow takes the frames until it goes, so none is lost. */
int modify_flow_entry(struct command *command)
{
	struct table_entry entry = { command->in + FLOW_CONTEXT_AT };
	struct vb_flow *flow = NULL;
	int err =
		require_range(command, command->in, in_op_mod, 1, 1) ?: read_place(command, &entry);

	if (!err && entry.group != command->object->uses[0])
		err = fail(command, STATUS_BAD_PARAMETER, "the entry is of another group");
	err = err ?: add_flow(command, &entry, &flow);
	if (err)
		return err;
	vb_flow_destroy(command->object->flow);
	command->object->flow = flow;
	return 0;
}
