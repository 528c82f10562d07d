// SPDX-License-Identifier: BSD-2-Clause
/* DEVX commands on what spreads frames over RQs: TIRs, and their tables. */
#include <stdlib.h>

#include "mlx5/steering.h"

enum {
	DIRECT = 0,
	INDIRECT = 1,
	HASH_NONE = 0,
	HASH_TOEPLITZ = 2,
	LOOP_UNICAST = 1 << 0,
	LOOP_MULTICAST = 1 << 1,
	RQT_ENTRY_BYTES = 4,

	TIR_MODIFY_TABLE = 1 << 1,
	TIR_MODIFY_HASH = 1 << 2,
	TIR_MODIFY_LOOPBACK = 1 << 4,
};

/* It may be a work queue of verbs too. */
static int require_rq(struct command *command, const uint8_t *structure, struct field field,
		      struct vb_qp **queue)
{
	*queue = vb_work_queue_find(command_adapter(command), get(structure, field));
	return *queue ? 0
		      : fail(command, STATUS_BAD_RESOURCE, "%s is %#x, which is no RQ", field.name,
			     (unsigned int)get(structure, field));
}

static int fill_rqt(struct command *command, uint32_t most)
{
	const uint8_t *rqtc = command->in + QUEUE_AT;
	const size_t count = get(rqtc, rqtc_rqt_actual_size);
	const size_t length = QUEUE_BYTES + count * RQT_ENTRY_BYTES;
	struct vb_qp **queues;
	int err = require_range(command, rqtc, rqtc_rqt_actual_size, 1, most)
			  ?: require_input(command, QUEUE_AT + length);

	if (err)
		return err;
	queues = calloc(count, sizeof(struct vb_qp *));
	if (!queues)
		return fail(command, STATUS_NO_RESOURCES, "no memory for the table");
	for (size_t i = 0; i < count && !err; i++)
		err = require_rq(command, rqtc + QUEUE_BYTES + i * RQT_ENTRY_BYTES,
				 rqt_entry_rq_num, &queues[i]);
	err = err ?: vb_rqt_set(command->object->action.object, queues, count);
	free(queues);
	if (!err)
		set(command->object->description, rqtc_rqt_actual_size, count);
	return err;
}

static int destroy_rqt(struct object *object)
{
	vb_rqt_set(object->action.object, NULL, 0);
	return release_action(object);
}

int create_rqt(struct command *command)
{
	const uint8_t *rqtc = command->in + QUEUE_AT;
	int err = require_range(command, rqtc, rqtc_rqt_max_size, 1, VB_MAX_RSS_TABLE)
			  ?: keep_description(command, QUEUE_AT, QUEUE_BYTES)
			  ?: vb_rqt_create(&command->object->action.object)
			  ?: fill_rqt(command, get(rqtc, rqtc_rqt_max_size));

	if (err)
		release_action(command->object);
	else
		object_publish_anew(command->object, destroy_rqt);
	return err;
}

int modify_rqt(struct command *command)
{
	const int err = require_range(command, command->in, queue_in_modify_bitmask, 0, 1);

	if (err || !get(command->in, queue_in_modify_bitmask))
		return err;
	return fill_rqt(command, get(command->object->description, rqtc_rqt_max_size));
}

/* From the top: IPv6, UDP. From the bottom: the two addresses, and the two ports. */
static int read_selector(struct command *command, const uint8_t *tirc, struct field field,
			 uint32_t *fields)
{
	const uint32_t selector = get(tirc, field);

	if (selector << 2 >> 2 > 0xf)
		return fail(command, STATUS_BAD_PARAMETER,
			    "%s selects more than addresses and ports", field.name);
	*fields = (selector & 3) * (selector >> 31 ? IBV_RX_HASH_SRC_IPV6 : IBV_RX_HASH_SRC_IPV4) |
		  (selector >> 2 & 3) * (selector >> 30 & 1 ? IBV_RX_HASH_SRC_PORT_UDP
							    : IBV_RX_HASH_SRC_PORT_TCP);
	return 0;
}

static int read_hash(struct command *command, const uint8_t *tirc, struct vb_tir *tir)
{
	int err;

	if (get(tirc, tirc_rx_hash_fn) == HASH_NONE)
		return 0;
	memcpy(tir->key, tirc + TIR_KEY_AT, sizeof(tir->key));
	err = require_range(command, tirc, tirc_rx_hash_fn, HASH_TOEPLITZ, HASH_TOEPLITZ)
		?: require_clear(command, tirc, tirc_rx_hash_symmetric)
		?: read_selector(command, tirc, tirc_rx_hash_field_selector_outer,
				 &tir->fields[VB_OUTER]);
	if (err || !get(tirc, tirc_tunneled_offload_en))
		return err;
	return read_selector(command, tirc, tirc_rx_hash_field_selector_inner,
			     &tir->fields[VB_INNER]);
}

/* It gets a reference to its RQT. A direct TIR has one of its own, and no @table. */
static int read_tir(struct command *command, const uint8_t *tirc, struct vb_tir *tir,
		    struct object **table)
{
	struct vb_qp *queue = NULL;
	int err = require_range(command, tirc, tirc_disp_type, DIRECT, INDIRECT)
		?: require_clear(command, tirc, tirc_tls_en)
		?: require_clear(command, tirc, tirc_lro_enable_mask);

	tir->transport_domain = get(tirc, tirc_transport_domain);
	tir->loops_unicast = get(tirc, tirc_self_lb_block) & LOOP_UNICAST;
	tir->loops_multicast = get(tirc, tirc_self_lb_block) & LOOP_MULTICAST;
	if (err)
		return err;
	if (get(tirc, tirc_disp_type) == DIRECT)
		return require_rq(command, tirc, tirc_inline_rqn, &queue) ?: vb_rqt_create(&tir->rqt)
			?: vb_rqt_set(tir->rqt, &queue, 1);
	err = read_hash(command, tirc, tir)
		      ?: require_object(command, tirc, tirc_indirect_table, KIND_RQT, table);
	if (!err)
		tir->rqt = vb_flow_object_get((*table)->action.object);
	return err;
}

static int destroy_tir(struct object *object)
{
	const int err = vb_flow_object_check_unpinned(object->action.object, "TIR");

	if (!err)
		vb_tir_set(object->action.object, NULL);
	return err ?: release_action(object);
}

int create_tir(struct command *command)
{
	const uint8_t *tirc = command->in + QUEUE_AT;
	struct object *object = command->object, *table = NULL;
	struct vb_tir tir = { 0 };
	const int err = require_transport_domain(command, tirc, tirc_transport_domain)
		?: read_tir(command, tirc, &tir, &table)
		?: keep_description(command, QUEUE_AT, QUEUE_BYTES)
		?: vb_tir_create(&tir, &object->action);

	vb_flow_object_put(tir.rqt);
	if (err)
		return err;
	if (table)
		object_use(object, table);
	object_publish_anew(object, destroy_tir);
	return 0;
}

static void merge_tir(uint8_t *tirc, const uint8_t *asked, uint64_t changes)
{
	static const struct {
		unsigned int bit;
		const struct field *field;
	} fields[] = {
		{ TIR_MODIFY_TABLE, &tirc_indirect_table },
		{ TIR_MODIFY_HASH, &tirc_rx_hash_fn },
		{ TIR_MODIFY_HASH, &tirc_rx_hash_symmetric },
		{ TIR_MODIFY_HASH, &tirc_rx_hash_field_selector_outer },
		{ TIR_MODIFY_HASH, &tirc_rx_hash_field_selector_inner },
		{ TIR_MODIFY_LOOPBACK, &tirc_self_lb_block },
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (changes & fields[i].bit)
			set(tirc, *fields[i].field, get(asked, *fields[i].field));
	if (changes & TIR_MODIFY_HASH)
		memcpy(tirc + TIR_KEY_AT, asked + TIR_KEY_AT, VB_RSS_KEY_BYTES);
}

int modify_tir(struct command *command)
{
	const uint64_t changes = get(command->in, queue_in_modify_bitmask);
	struct object *object = command->object, *table = NULL;
	struct vb_tir tir = { 0 };
	uint8_t tirc[QUEUE_BYTES];
	int err;

	if (changes & ~(uint64_t)(TIR_MODIFY_TABLE | TIR_MODIFY_HASH | TIR_MODIFY_LOOPBACK))
		return fail(command, STATUS_BAD_PARAMETER, "%s has a bit that is not supported",
			    queue_in_modify_bitmask.name);
	memcpy(tirc, object->description, sizeof(tirc));
	merge_tir(tirc, command->in + QUEUE_AT, changes);
	err = read_tir(command, tirc, &tir, &table);
	if (!err && table) {
		object_unuse(object, object_find(command->context, KIND_RQT,
						 get(object->description, tirc_indirect_table)));
		object_use(object, table);
	}
	if (!err) {
		vb_tir_set(object->action.object, &tir);
		memcpy(object->description, tirc, sizeof(tirc));
	}
	vb_flow_object_put(tir.rqt);
	return err;
}

/* An RQT's answer has its sizes, and not its entries. */
int query_description(struct command *command)
{
	recall_description(command, QUEUE_AT, QUEUE_BYTES);
	return 0;
}
