// SPDX-License-Identifier: BSD-2-Clause
/* The table of DEVX commands, and the checks that they share. */
#include "mlx5/command.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

#include "device/hca/adapter.h"
#include "mlx5/steering.h"
#include "sysfs/tree.h"
#include "util/crc.h"

enum {
	SHORT = HEADER_BYTES,
	LONG = OBJECT_MAILBOX_BYTES,
	ENTRY_BYTES = FLOW_CONTEXT_AT + FLOW_CONTEXT_BYTES,
	MAX_MAILBOX_BYTES = UINT16_MAX,
	NO_KIND = KINDS,
};

static int answer_zeros(struct command *command)
{
	(void)command;
	return 0;
}

/* clang-format off */
#define ROW(op, entry, kind, in, out, run) { op, #op, ENTRY_##entry, kind, in, out, run }
/* clang-format on */

static const struct row {
	enum opcode opcode;
	const char *name;
	enum entry entry;
	int kind;
	size_t least_in, least_out; /* an answer that has less room than it needs is cut short */
	handler *run;
} commands[] = {
	ROW(NOP, GENERAL, NO_KIND, SHORT, SHORT, answer_zeros),
	/* Zeros say that no ports are aggregated. */
	ROW(QUERY_LAG, GENERAL, NO_KIND, SHORT, SHORT, answer_zeros),
	ROW(QUERY_HCA_CAP, GENERAL, NO_KIND, SHORT, 0x20, query_hca_cap),
	ROW(QUERY_HCA_VPORT_CONTEXT, GENERAL, NO_KIND, SHORT, 0x80, query_hca_vport_context),
	ROW(QUERY_NIC_VPORT_CONTEXT, GENERAL, NO_KIND, SHORT, LONG, query_nic_vport_context),
	ROW(QUERY_ROCE_ADDRESS, GENERAL, NO_KIND, SHORT, 0x30, query_roce_address),

	ROW(ALLOC_PD, CREATE, KIND_PD, SHORT, SHORT, alloc_pd),
	ROW(CREATE_GENERAL_OBJECT, CREATE, KIND_RESERVED_QPN, SHORT, SHORT, create_general_object),

	ROW(CREATE_MKEY, CREATE, KIND_MKEY, LONG, SHORT, create_mkey),
	ROW(QUERY_MKEY, QUERY, KIND_MKEY, SHORT, MKC_AT + MKC_BYTES, query_mkey),

	ROW(CREATE_CQ, CREATE, KIND_CQ, LONG, SHORT, create_cq),
	ROW(QUERY_CQ, QUERY, KIND_CQ, SHORT, CQC_AT + CQC_BYTES, query_cq),
	ROW(MODIFY_CQ, MODIFY, KIND_CQ, LONG, SHORT, modify_cq),

	ROW(CREATE_QP, CREATE, KIND_QP, LONG, SHORT, create_qp),
	ROW(QUERY_QP, QUERY, KIND_QP, SHORT, QPC_AT + QPC_BYTES, query_qp),
	ROW(RST2INIT_QP, MODIFY, KIND_QP, LONG, SHORT, modify_qp),
	ROW(INIT2INIT_QP, MODIFY, KIND_QP, LONG, SHORT, modify_qp),
	ROW(INIT2RTR_QP, MODIFY, KIND_QP, LONG, SHORT, modify_qp),
	ROW(RTR2RTS_QP, MODIFY, KIND_QP, LONG, SHORT, modify_qp),
	ROW(RTS2RTS_QP, MODIFY, KIND_QP, LONG, SHORT, modify_qp),
	ROW(SQERR2RTS_QP, MODIFY, KIND_QP, LONG, SHORT, modify_qp),
	ROW(TO_ERR_QP, MODIFY, KIND_QP, SHORT, SHORT, modify_qp),
	ROW(TO_RST_QP, MODIFY, KIND_QP, SHORT, SHORT, modify_qp),

	ROW(CREATE_RMP, CREATE, KIND_RMP, LONG, SHORT, create_rmp),
	ROW(QUERY_RMP, QUERY, KIND_RMP, SHORT, LONG, query_rmp),
	ROW(MODIFY_RMP, MODIFY, KIND_RMP, LONG, SHORT, modify_rmp),

	ROW(CREATE_DCT, CREATE, KIND_DCT, DCTC_AT + DCTC_BYTES, SHORT, create_dct),
	ROW(QUERY_DCT, QUERY, KIND_DCT, SHORT, 0x50, query_dct),

	ROW(ALLOC_TRANSPORT_DOMAIN, CREATE, KIND_TRANSPORT_DOMAIN, SHORT, SHORT,
	    alloc_transport_domain),
	ROW(CREATE_TIS, CREATE, KIND_TIS, QUEUE_AT + TISC_BYTES, SHORT, create_tis),
	ROW(QUERY_TIS, QUERY, KIND_TIS, SHORT, SHORT + TISC_BYTES, query_tis),
	ROW(CREATE_SQ, CREATE, KIND_SQ, LONG, SHORT, create_sq),
	ROW(MODIFY_SQ, MODIFY, KIND_SQ, LONG, SHORT, modify_sq),
	ROW(QUERY_SQ, QUERY, KIND_SQ, SHORT, LONG, query_queue),
	ROW(CREATE_RQ, CREATE, KIND_RQ, LONG, SHORT, create_rq),
	ROW(MODIFY_RQ, MODIFY, KIND_RQ, LONG, SHORT, modify_rq),
	ROW(QUERY_RQ, QUERY, KIND_RQ, SHORT, LONG, query_queue),
	ROW(CREATE_RQT, CREATE, KIND_RQT, LONG, SHORT, create_rqt),
	ROW(MODIFY_RQT, MODIFY, KIND_RQT, LONG, SHORT, modify_rqt),
	ROW(QUERY_RQT, QUERY, KIND_RQT, SHORT, LONG, query_description),
	ROW(CREATE_TIR, CREATE, KIND_TIR, LONG, SHORT, create_tir),
	ROW(MODIFY_TIR, MODIFY, KIND_TIR, LONG, SHORT, modify_tir),
	ROW(QUERY_TIR, QUERY, KIND_TIR, SHORT, LONG, query_description),
	ROW(ALLOC_Q_COUNTER, CREATE, KIND_Q_COUNTER, SHORT, SHORT, alloc_q_counter),
	ROW(QUERY_Q_COUNTER, QUERY, KIND_Q_COUNTER, 0x20, Q_COUNTERS_BYTES, query_q_counter),

	ROW(CREATE_FLOW_TABLE, CREATE, KIND_FLOW_TABLE, FLOW_TABLE_BYTES, SHORT, create_flow_table),
	ROW(QUERY_FLOW_TABLE, QUERY, KIND_FLOW_TABLE, 0x20, FLOW_TABLE_BYTES, query_flow_table),
	ROW(CREATE_FLOW_GROUP, CREATE, KIND_FLOW_GROUP, FLOW_MATCH_AT + VB_MATCH_BYTES, SHORT,
	    create_flow_group),
	ROW(SET_FLOW_TABLE_ENTRY, CREATE, KIND_FLOW_ENTRY, ENTRY_BYTES, SHORT, create_flow_entry),
	ROW(SET_FLOW_TABLE_ENTRY, MODIFY, KIND_FLOW_ENTRY, ENTRY_BYTES, SHORT, modify_flow_entry),
	ROW(ALLOC_FLOW_COUNTER, CREATE, KIND_FLOW_COUNTER, SHORT, SHORT, alloc_flow_counter),
	ROW(QUERY_FLOW_COUNTER, QUERY, KIND_FLOW_COUNTER, 0x20, 0x20, query_flow_counter),
	ROW(ALLOC_PACKET_REFORMAT_CONTEXT, CREATE, KIND_REFORMAT, REFORMAT_DATA_AT, SHORT,
	    alloc_packet_reformat),
	ROW(ALLOC_MODIFY_HEADER_CONTEXT, CREATE, KIND_MODIFY_HEADER, SHORT, SHORT,
	    alloc_modify_header),
};

static void set_status(struct command *command, enum status status, const char *cause)
{
	set(command->out, out_status, status);
	set(command->out, out_syndrome, (vb_crc32(0, cause, strlen(cause)) & 0xffffff) | 1);
}

int fail(struct command *command, enum status status, const char *format, ...)
{
	struct vb_reason why;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(why.text, sizeof(why.text), format, arguments);
	va_end(arguments);
	set_status(command, status, format);
	return vb_refuse_about(command->name, EREMOTEIO, "%s (status %#x, syndrome %#" PRIx64 ")",
			       why.text, status, get(command->out, out_syndrome));
}

int require_range(struct command *command, const uint8_t *structure, struct field field,
		  uint64_t least, uint64_t most)
{
	uint64_t value = get(structure, field);

	if (value >= least && value <= most)
		return 0;
	return fail(command, STATUS_BAD_PARAMETER,
		    "%s is %" PRIu64 ", not between %" PRIu64 " and %" PRIu64, field.name, value,
		    least, most);
}

int require_clear(struct command *command, const uint8_t *structure, struct field field)
{
	if (!get(structure, field))
		return 0;
	return fail(command, STATUS_BAD_PARAMETER, "%s is not supported", field.name);
}

int require_object(struct command *command, const uint8_t *structure, struct field field,
		   enum kind kind, struct object **object)
{
	uint32_t number = get(structure, field);

	*object = object_find(command->context, kind, number);
	if (*object)
		return 0;
	fail(command, STATUS_BAD_RESOURCE, "%s is %#x, which is no %s of this context", field.name,
	     number, kind_name(kind));
	return -EREMOTEIO;
}

int require_input(struct command *command, size_t length)
{
	if (command->in_length >= length)
		return 0;
	return fail(command, STATUS_BAD_INPUT_LENGTH, "inlen is %zu, it takes %zu",
		    command->in_length, length);
}

int require_ethernet(struct command *command)
{
	return command_adapter(command)->ethernet
		       ? 0
		       : fail(command, STATUS_BAD_OPCODE, "the port is not an Ethernet one");
}

int require_memory(struct command *command, const struct umem_range *range, void **memory,
		   struct vb_mkey **pin)
{
	uint64_t offset = get(range->offset_in, range->offset);
	struct object *umem;
	int err = require_object(command, range->id_in, range->id, KIND_UMEM, &umem);

	if (err)
		return err;
	if (offset > umem->length || range->length > umem->length - offset)
		return fail(command, STATUS_BAD_PARAMETER,
			    "%s is %#" PRIx64 " and %" PRIu64
			    " bytes are needed there, but UMEM %#x has %zu",
			    range->offset.name, offset, range->length, umem->number, umem->length);
	if ((uintptr_t)(umem->memory + offset) % range->alignment)
		return fail(command, STATUS_BAD_PARAMETER,
			    "%s is %#" PRIx64 ", where UMEM %#x is not aligned to %" PRIu64
			    " bytes",
			    range->offset.name, offset, umem->number, range->alignment);
	object_use(command->object, umem);
	*memory = umem->memory + offset;
	*pin = umem->pin;
	return 0;
}

int require_uar(struct command *command, const uint8_t *structure, struct field field,
		struct vb_mlx5_uar **uar)
{
	struct object *page;
	int err = require_object(command, structure, field, KIND_UAR, &page);

	if (err)
		return err;
	object_use(command->object, page);
	*uar = page->uar;
	return 0;
}

int require_token(struct command *command, int token, const char *for_what)
{
	if (command->context->uobject.context->permissions & 1U << token)
		return 0;
	return fail(command, STATUS_BAD_OPCODE,
		    "%s needs a context that was opened with the token mlx5_perm_ctrl_%s", for_what,
		    token == VB_TOKEN_CTRL_LOCAL ? "local" : "other_vhca");
}

int keep_description(struct command *command, size_t at, size_t length)
{
	command->object->description = malloc(length);
	if (!command->object->description)
		return fail(command, STATUS_NO_RESOURCES, "no memory for the object");
	memcpy(command->object->description, command->in + at, length);
	return 0;
}

uint8_t *recall_description(struct command *command, size_t at, size_t length)
{
	if (command->object->description)
		memcpy(command->out + at, command->object->description, length);
	return command->out + at;
}

/* One for another call serves to say which that is. */
static const struct row *find_row(unsigned int opcode, enum entry entry)
{
	const struct row *found = NULL;

	for (const struct row *row = commands; row < commands + ARRAY_SIZE(commands); row++)
		if (row->opcode == opcode && (!found || row->entry == entry))
			found = row;
	return found;
}

/* The number of the object that a query or a change is about. */
static uint32_t number_named(const struct command *command)
{
	static const struct field *const fields[KINDS] = {
		[KIND_Q_COUNTER] = &q_counter_in_counter_set_id,
		[KIND_FLOW_TABLE] = &flow_in_table_id,
		[KIND_FLOW_ENTRY] = &fte_in_flow_index,
		[KIND_FLOW_COUNTER] = &counter_in_flow_counter_id,
	};
	const enum kind kind = command->object->kind;
	const struct field field = *(fields[kind] ?: &in_object_number);
	const uint32_t number =
		field.bit + field.width <= 8 * command->in_length ? get(command->in, field) : 0;

	return kind == KIND_FLOW_COUNTER ? bulk_of_counter(number) : number;
}

/* What Linux refuses is EINVAL. The firmware never sees it, so nothing is answered. */
static int check_allowed(const struct command *command, const struct row *row, enum entry entry)
{
	static const char *const calls[] = { "general_cmd", "obj_create", "obj_query",
					     "obj_modify" };
	const unsigned int opcode = get(command->in, in_opcode);
	const struct object *object = command->object;

	if (!row)
		return is_allowed_but_absent(opcode, entry)
			       ? 0
			       : vb_refuse(EINVAL,
					   "Linux does not pass opcode %#x on, by this call",
					   opcode);
	if (row->entry != entry)
		return vb_refuse_about(row->name, EINVAL,
				       "this command is given with mlx5dv_devx_%s",
				       calls[row->entry]);
	if (entry != ENTRY_GENERAL && get(command->in, in_vhca_tunnel_id))
		return vb_refuse_about(row->name, EINVAL, "%s is not 0", in_vhca_tunnel_id.name);
	if (object && (int)object->kind != row->kind)
		return vb_refuse_about(row->name, EINVAL, "the object is a %s",
				       kind_name(object->kind));
	if (object && number_named(command) != object->number)
		return vb_refuse_about(
			row->name, EINVAL, "the mailbox names %s %#x, the object is %#x",
			kind_name(object->kind), number_named(command), object->number);
	return 0;
}

static int create(struct command *command, const struct row *row)
{
	int err;

	command->object = object_new(command->context, row->kind);
	if (!command->object)
		return -ENOMEM;
	err = row->run(command);
	if (err)
		object_discard(command->object);
	else
		set(command->out, out_object_number, command->object->number);
	return err;
}

static int dispatch(struct command *command, const struct row *row, size_t out_length)
{
	unsigned int opcode = get(command->in, in_opcode);
	int err;

	if (!row)
		return fail(command, STATUS_BAD_OPCODE, "opcode %#x is not supported", opcode);
	command->name = row->name;
	if (require_input(command, row->least_in))
		return -EREMOTEIO;
	if (out_length < row->least_out)
		return fail(command, STATUS_BAD_OUTPUT_LENGTH, "outlen is %zu, it takes %zu",
			    out_length, row->least_out);

	err = row->entry == ENTRY_CREATE ? create(command, row) : row->run(command);
	if (!err || err == -EREMOTEIO)
		return err;
	/* A layer below has refused, and said why. */
	set_status(command, err == -ENOMEM ? STATUS_NO_RESOURCES : STATUS_BAD_PARAMETER, row->name);
	return -EREMOTEIO;
}

int run_command(struct direct_context *direct, enum entry entry, const struct mailboxes *mailboxes,
		struct object **object)
{
	uint8_t out[HEADER_BYTES + CAP_BYTES] = { 0 };
	size_t in_length = mailboxes->in_length, out_length = mailboxes->out_length;
	struct command command = { direct, NULL, mailboxes->in, in_length, out, *object };
	const struct row *row;
	int err;

	if (!mailboxes->in || !mailboxes->out)
		return vb_refuse(EINVAL, "a mailbox is NULL");
	if (in_length > MAX_MAILBOX_BYTES || out_length > MAX_MAILBOX_BYTES)
		return vb_refuse(EINVAL, "a mailbox has at most %d bytes", MAX_MAILBOX_BYTES);
	if (in_length < HEADER_BYTES || out_length < HEADER_BYTES)
		return vb_refuse(EINVAL, "inlen is %zu and outlen %zu; a header has %d bytes",
				 in_length, out_length, HEADER_BYTES);
	row = find_row(get(command.in, in_opcode), entry);
	err = check_allowed(&command, row, entry);
	if (err)
		return err;
	err = dispatch(&command, row, out_length);
	memset(mailboxes->out, 0, out_length);
	memcpy(mailboxes->out, out, vb_min(out_length, sizeof(out)));
	if (!err)
		*object = command.object;
	return err;
}
