// SPDX-License-Identifier: BSD-2-Clause
/*
 * Gives a running device a series of DEVX commands. Each starts as one that would succeed, and
 * the input changes some of its bytes and its lengths. Then all that they made must go again.
 */
#include "mlx5/ethernet.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum slot {
	PD,
	CQ,
	RMP,
	QP,
	DCT,
	KEY,
	DOMAIN,
	TIS,
	SQ,
	RQ,
	RQT,
	TIR,
	COUNTER,
	TABLE,
	GROUP,
	ENTRY,
	REFORMAT,
	REWRITE,
	SLOTS
};

enum {
	MAX_OBJECTS = SLOTS + 18
};

static struct kit kit;

static struct {
	const uint8_t *data;
	size_t size;
	struct mlx5dv_devx_obj *objects[MAX_OBJECTS], *latest[SLOTS];
	uint32_t numbers[SLOTS];
	size_t count;
} run;

static uint8_t next_byte(void)
{
	if (!run.size)
		return 0;
	run.size--;
	return *run.data++;
}

static void open_device(void)
{
	static _Alignas(4096) uint8_t memory[1 << 16];
	struct ibv_device **list = ibv_get_device_list(NULL);

	kit.context = mlx5dv_open_device(list[0], NULL);
	ibv_free_device_list(list);
	kit.uar = mlx5dv_devx_alloc_uar(kit.context, 0);
	kit.umem.memory = memory;
	kit.umem.handle =
		mlx5dv_devx_umem_reg(kit.context, memory, sizeof(memory), IBV_ACCESS_LOCAL_WRITE);
	if (!kit.uar || !kit.umem.handle)
		abort();
}

static struct mailbox key_command(void)
{
	struct mailbox command = mailbox_of(CREATE_MKEY, 0);

	set(command.in + MKC_AT, mkc_pd, run.numbers[PD]);
	set(command.in + MKC_AT, mkc_access_mode_1_0, next_byte());
	set(command.in + MKC_AT, mkc_translations_octword_size, 64);
	set(command.in, mkey_in_translations_octword_actual_size, next_byte());
	set(command.in, mkey_in_mkey_umem_id, kit.umem.handle->umem_id);
	return command;
}

static struct mailbox ethernet_creation(enum slot slot)
{
	const uint32_t *numbers = run.numbers;
	struct mailbox command;

	switch (slot) {
	case DOMAIN:
		return mailbox_of(ALLOC_TRANSPORT_DOMAIN, 0);
	case TIS:
		return tis_command(numbers[DOMAIN]);
	case SQ:
		return queue_command(&kit, CREATE_SQ, numbers[PD], numbers[CQ], numbers[TIS]);
	case RQ:
		return queue_command(&kit, CREATE_RQ, numbers[PD], numbers[CQ], 0);
	case RQT:
		command = mailbox_of(CREATE_RQT, 0);
		set(command.in + QUEUE_AT, rqtc_rqt_max_size, 1);
		set(command.in + QUEUE_AT, rqtc_rqt_actual_size, 1);
		set(command.in + QUEUE_AT, rqtc_rq_num_0, numbers[RQ]);
		return command;
	case TIR:
		return tir_command(numbers[DOMAIN], numbers[RQ]);
	case COUNTER:
		return mailbox_of(ALLOC_FLOW_COUNTER, 0);
	case TABLE:
		return table_command(TABLE_NIC_RX);
	case GROUP:
		return group_command(TABLE_NIC_RX, numbers[TABLE]);
	case ENTRY:
		return entry_command(TABLE_NIC_RX, numbers[TABLE], numbers[GROUP], ACTION_DROP,
				     numbers[COUNTER]);
	case REFORMAT:
		command = mailbox_of(ALLOC_PACKET_REFORMAT_CONTEXT, 0);
		set(command.in, reformat_in_reformat_type, 2);
		set(command.in, reformat_in_reformat_data_size, 50);
		return command;
	default:
		command = mailbox_of(ALLOC_MODIFY_HEADER_CONTEXT, 0);
		set(command.in, modify_header_in_num_of_actions, 1);
		set(command.in, modify_header_in_action_0, 0x100c001000000009);
		return command;
	}
}

static struct mailbox creation(enum slot slot)
{
	switch (slot) {
	case CQ:
		return cq_command(&kit, 2);
	case RMP:
		return rmp_command(&kit, run.numbers[PD]);
	case QP:
		return qp_command(&kit, run.numbers[PD], run.numbers[CQ]);
	case DCT:
		return dct_command(run.numbers[PD], run.numbers[CQ], run.numbers[RMP], 1);
	case KEY:
		return key_command();
	case PD:
		return mailbox_of(ALLOC_PD, 0);
	default:
		return ethernet_creation(slot);
	}
}

static struct mailbox change(enum opcode opcode, enum slot slot)
{
	struct mailbox command;

	if (slot == QP)
		return transition_command(opcode, run.numbers[QP],
					  &(struct address){ .qpn = run.numbers[QP], .lid = 1 });
	if (slot == SQ || slot == RQ)
		return ready_command(opcode, run.numbers[slot]);
	command = creation(slot);
	set(command.in, in_opcode, opcode);
	if (slot != ENTRY)
		set(command.in, slot == COUNTER ? counter_in_flow_counter_id : in_object_number,
		    run.numbers[slot]);
	return command;
}

static const struct step {
	enum {
		GENERAL,
		CREATE,
		QUERY,
		MODIFY
	} call;
	enum opcode opcode;
	enum slot slot;
} steps[] = {
	{ CREATE, 0, PD },
	{ CREATE, 0, CQ },
	{ CREATE, 0, RMP },
	{ CREATE, 0, QP },
	{ CREATE, 0, DCT },
	{ CREATE, 0, KEY },
	{ CREATE, 0, DOMAIN },
	{ CREATE, 0, TIS },
	{ CREATE, 0, SQ },
	{ CREATE, 0, RQ },
	{ CREATE, 0, RQT },
	{ CREATE, 0, TIR },
	{ CREATE, 0, COUNTER },
	{ CREATE, 0, TABLE },
	{ CREATE, 0, GROUP },
	{ CREATE, 0, ENTRY },
	{ CREATE, 0, REFORMAT },
	{ CREATE, 0, REWRITE },
	{ GENERAL, QUERY_HCA_CAP, PD },
	{ GENERAL, QUERY_HCA_VPORT_CONTEXT, PD },
	{ QUERY, QUERY_CQ, CQ },
	{ QUERY, QUERY_RMP, RMP },
	{ QUERY, QUERY_QP, QP },
	{ QUERY, QUERY_DCT, DCT },
	{ QUERY, QUERY_MKEY, KEY },
	{ MODIFY, MODIFY_CQ, CQ },
	{ MODIFY, MODIFY_RMP, RMP },
	{ MODIFY, RST2INIT_QP, QP },
	{ MODIFY, INIT2RTR_QP, QP },
	{ MODIFY, RTR2RTS_QP, QP },
	{ MODIFY, RTS2RTS_QP, QP },
	{ MODIFY, TO_ERR_QP, QP },
	{ MODIFY, TO_RST_QP, QP },
	{ MODIFY, MODIFY_SQ, SQ },
	{ MODIFY, MODIFY_RQ, RQ },
	{ MODIFY, MODIFY_RQT, RQT },
	{ MODIFY, MODIFY_TIR, TIR },
	{ MODIFY, SET_FLOW_TABLE_ENTRY, ENTRY },
	{ QUERY, QUERY_SQ, SQ },
	{ QUERY, QUERY_RQ, RQ },
	{ QUERY, QUERY_TIR, TIR },
	{ QUERY, QUERY_FLOW_COUNTER, COUNTER },
};

static bool give(const struct step *step, const void *in, size_t inlen, uint8_t *out, size_t outlen)
{
	struct mlx5dv_devx_obj *object = run.latest[step->slot];

	if (step->call == GENERAL)
		return !mlx5dv_devx_general_cmd(kit.context, in, inlen, out, outlen);
	if (step->call == QUERY)
		return !object || !mlx5dv_devx_obj_query(object, in, inlen, out, outlen);
	if (step->call == MODIFY)
		return !object || !mlx5dv_devx_obj_modify(object, in, inlen, out, outlen);
	object = mlx5dv_devx_obj_create(kit.context, in, inlen, out, outlen);
	if (!object)
		return false;
	run.objects[run.count++] = run.latest[step->slot] = object;
	run.numbers[step->slot] = get(out, out_object_number);
	return true;
}

/*
 * The mailboxes are on the heap and no longer than they are said to be, for the sanitizer's
 * sake.
 */
static void take_step(const struct step *step, uint8_t damage)
{
	struct mailbox command =
		step->call == CREATE ? creation(step->slot) : change(step->opcode, step->slot);
	const size_t whole =
		step->slot > KEY ? sizeof(command.in) : OBJECT_MAILBOX_BYTES + 4 * KLM_BYTES;
	size_t inlen = damage & 0x80 ? next_byte() * 4 + 1 : whole;
	size_t outlen = damage & 0x40 ? next_byte() + 1 : OBJECT_MAILBOX_BYTES;
	uint8_t *in = malloc(inlen), *out = malloc(outlen);

	for (int i = 0; i < (damage & 3); i++) {
		size_t at =
			next_byte() + (damage & 4 ? HEADER_BYTES : 0) + (damage & 8 ? 0x280 : 0);

		command.in[at] = next_byte();
	}
	memcpy(in, command.in, inlen);
	if (!give(step, in, inlen, out, outlen) && !get(out, out_status))
		abort();
	free(in);
	free(out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!kit.context)
		open_device();
	memset(&run, 0, sizeof(run));
	kit.used = 0;
	for (enum slot slot = PD; slot <= GROUP; slot++)
		if (slot <= QP || (size % 2 && slot >= DOMAIN))
			take_step(&steps[slot], 0);
	run.data = data;
	run.size = size;
	for (int i = 0; run.size && i < MAX_OBJECTS - SLOTS; i++) {
		const struct step *step = &steps[next_byte() % ARRAY_SIZE(steps)];

		take_step(step, next_byte());
	}
	while (run.count)
		if (mlx5dv_devx_obj_destroy(run.objects[--run.count]))
			abort();
	return 0;
}
