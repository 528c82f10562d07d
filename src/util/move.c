// SPDX-License-Identifier: BSD-2-Clause
/* The move instructions of x86-64, as the second volume of Intel's manual encodes them. */
#include "util/move.h"

#include <string.h>
#include <ucontext.h>

#include "util/compiler.h"

#ifdef __x86_64__

enum {
	OPERAND_16 = 0x66,
	REPEAT = 0xf3,
	REX = 0x40,
	REX_W = 8,
	REX_R = 4,
	REX_X = 2,
	REX_B = 1,
	VEX_2 = 0xc5,
	VEX_3 = 0xc4,
	EVEX = 0x62,
	TWO_BYTES = 0x0f,
	SSE_BYTES = 16,
	SSE_REGISTERS = 16
};

enum source {
	MEMORY,
	MEMORY_SIGNED,
	REGISTER,
	IMMEDIATE
};

/* A size of 0 is that of the operand, which prefixes choose. A vector's prefix is part of its name.
 */
static const struct form {
	uint16_t opcode;
	enum source source;
	uint8_t size, reg_size;
	bool is_vector;
	uint8_t prefix;
} forms[] = {
	{ 0x88, REGISTER, .size = 1, 1 },
	{ 0x89, REGISTER, .size = 0 },
	{ 0x0fc3, REGISTER, .size = 0 }, /* movnti */
	{ 0xc6, IMMEDIATE, .size = 1, 1 },
	{ 0xc7, IMMEDIATE, .size = 0 },
	{ 0x8a, MEMORY, .size = 1, 1 },
	{ 0x8b, MEMORY, .size = 0 },
	{ 0x0fb6, MEMORY, .size = 1 },
	{ 0x0fb7, MEMORY, .size = 2 },
	{ 0x0fbe, MEMORY_SIGNED, .size = 1 },
	{ 0x0fbf, MEMORY_SIGNED, .size = 2 },
	{ 0x63, MEMORY_SIGNED, .size = 4 },
	{ 0x0f10, MEMORY, .is_vector = true },				/* movups */
	{ 0x0f28, MEMORY, .is_vector = true },				/* movaps */
	{ 0x0f6f, MEMORY, .is_vector = true, OPERAND_16 },		/* movdqa */
	{ 0x0f6f, MEMORY, .is_vector = true, REPEAT },			/* movdqu */
	{ 0x0f11, REGISTER, .is_vector = true },			/* movups */
	{ 0x0f29, REGISTER, .is_vector = true },			/* movaps */
	{ 0x0f7f, REGISTER, .is_vector = true, OPERAND_16 },		/* movdqa */
	{ 0x0f7f, REGISTER, .is_vector = true, REPEAT },		/* movdqu */
	{ 0x0fe7, REGISTER, .is_vector = true, OPERAND_16 },		/* movntdq */
	{ 0x0fd6, REGISTER, .size = 8, .is_vector = true, OPERAND_16 }, /* movq */
};

static const int registers[16] = { REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
				   REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
				   REG_R12, REG_R13, REG_R14, REG_R15 };

/* What comes before the ModRM byte. */
struct head {
	unsigned int opcode, prefix, rex;
	unsigned int avx_bytes; /* 0 unless it has a VEX or EVEX prefix */
	bool is_evex, high_register;
};

/* These hold the bits of a REX prefix inverted. Returns NULL for what is no plain move. */
static const uint8_t *read_avx_head(const uint8_t *at, struct head *head)
{
	static const uint8_t prefixes[] = { 0, OPERAND_16, REPEAT, 0xf2 };
	const bool is_short = at[0] == VEX_2;
	const uint8_t selector = at[is_short ? 1 : 2];

	head->is_evex = at[0] == EVEX;
	head->rex = (at[1] ^ 0xff) >> 5 & (is_short ? REX_R : REX_R | REX_X | REX_B);
	head->prefix = prefixes[selector & 3];
	head->avx_bytes = SSE_BYTES << (head->is_evex ? at[3] >> 5 & 3 : selector >> 2 & 1);
	head->high_register = head->is_evex && !(at[1] & 0x10);
	/* Another map of opcodes than 0x0f's, or a mask. */
	if ((!is_short && (at[1] & 0x0f) != 1) || (head->is_evex && (at[3] & 7)))
		return NULL;
	at += is_short ? 2 : head->is_evex ? 4 : 3;
	head->opcode = TWO_BYTES << 8 | *at;
	return at + 1;
}

static const uint8_t *read_head(const uint8_t *at, struct head *head)
{
	if (*at == VEX_2 || *at == VEX_3 || *at == EVEX)
		return read_avx_head(at, head);
	if (*at == OPERAND_16 || *at == REPEAT)
		head->prefix = *at++;
	if ((*at & 0xf0) == REX)
		head->rex = *at++;
	head->opcode = *at++;
	if (head->opcode == TWO_BYTES)
		head->opcode = TWO_BYTES << 8 | *at++;
	return at;
}

static const struct form *find_form(const struct head *head)
{
	for (const struct form *form = forms; form < forms + ARRAY_SIZE(forms); form++) {
		/* A load of AVX changes more of its register than a handler can reach simply. */
		const bool fits = form->is_vector
					  ? form->prefix == head->prefix &&
						    (!head->avx_bytes || form->source == REGISTER)
					  : head->prefix != REPEAT && !head->avx_bytes;

		if (form->opcode == head->opcode && fits)
			return form;
	}
	return NULL;
}

static uint64_t sign_extend(uint64_t value, unsigned int size)
{
	uint64_t sign = UINT64_C(1) << (8 * size - 1);

	return (value ^ sign) - sign;
}

static uint64_t read_signed(const uint8_t **at, unsigned int size)
{
	uint64_t value = 0;

	memcpy(&value, *at, size);
	*at += size;
	return sign_extend(value, size);
}

static uint64_t register_value(const greg_t *values, unsigned int number, bool extended)
{
	return values[registers[number | (extended ? 8 : 0)]];
}

/* The ModRM byte, with the SIB byte and the displacement that it calls for. */
static const uint8_t *read_address(const uint8_t *at, const struct head *head, const greg_t *values,
				   struct move *move)
{
	const unsigned int mod = at[0] >> 6, has_sib = (at[0] & 7) == 4, base = at[has_sib] & 7;
	const unsigned int index = at[has_sib] >> 3 & 7, scale = at[has_sib] >> 6;
	const bool has_base = mod || base != 5;

	/* Two registers, or an address that counts from the instruction. */
	if (mod == 3 || (!has_base && !has_sib))
		return NULL;
	at += 1 + has_sib;
	if (has_base)
		move->address = register_value(values, base, head->rex & REX_B);
	if (has_sib && (index != 4 || (head->rex & REX_X)))
		move->address += register_value(values, index, head->rex & REX_X) << scale;
	if (mod == 1)
		move->address += read_signed(&at, 1) * (head->is_evex ? move->size : 1);
	else if (mod == 2 || !has_base)
		move->address += read_signed(&at, 4);
	return at;
}

static void choose_register(struct move *move, const struct head *head, unsigned int field)
{
	move->reg = field | (head->rex & REX_R ? 8 : 0) | (head->high_register ? SSE_REGISTERS : 0);
	if (move->is_vector)
		return;
	/* Without a prefix these name AH to BH. */
	if (move->reg_size == 1 && !head->rex && move->reg >= 4) {
		move->reg -= 4;
		move->reg_shift = 8;
	}
	move->reg = registers[move->reg];
}

bool vb_move_decode(const void *context, struct move *move)
{
	const mcontext_t *machine = &((const ucontext_t *)context)->uc_mcontext;
	const uint8_t *const start = vb_pointer(machine->gregs[REG_RIP]);
	struct head head = { 0 };
	const uint8_t *at = read_head(start, &head);
	const struct form *form = at ? find_form(&head) : NULL;
	unsigned int operand = head.rex & REX_W ? 8 : head.prefix == OPERAND_16 ? 2 : 4;

	if (!form)
		return false;
	if (form->is_vector)
		operand = head.avx_bytes ?: SSE_BYTES;
	*move = (struct move){ .stores = form->source >= REGISTER,
			       .is_vector = form->is_vector,
			       .has_value = !head.high_register,
			       .size = form->size ?: operand,
			       .reg_size = form->reg_size ?: operand,
			       .sign_extends = form->source == MEMORY_SIGNED };
	choose_register(move, &head, *at >> 3 & 7);
	at = read_address(at, &head, machine->gregs, move);
	if (!at)
		return false;
	if (form->source == IMMEDIATE)
		move->value = read_signed(&at, vb_min(move->size, 4));
	else if (!move->is_vector)
		move->value = (uint64_t)machine->gregs[move->reg] >> move->reg_shift;
	else if (move->has_value)
		memcpy(&move->value, &machine->fpregs->_xmm[move->reg], sizeof(move->value));
	move->length = at - start;
	return true;
}

void vb_move_finish(void *context, const struct move *move, const void *loaded)
{
	mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
	uint64_t value = 0, mask, kept;

	machine->gregs[REG_RIP] += move->length;
	if (move->stores)
		return;
	if (move->is_vector) {
		memcpy(&machine->fpregs->_xmm[move->reg], loaded, SSE_BYTES);
		return;
	}
	memcpy(&value, loaded, move->size);
	if (move->sign_extends)
		value = sign_extend(value, move->size);
	mask = UINT64_MAX >> (64 - 8 * move->reg_size) << move->reg_shift;
	/* Writing the low half of a register clears the high one; smaller writes keep the rest. */
	kept = move->reg_size == 4 ? 0 : machine->gregs[move->reg] & ~mask;
	machine->gregs[move->reg] = (greg_t)(kept | (value << move->reg_shift & mask));
}

#else

bool vb_move_decode(const void *context, struct move *move)
{
	(void)context;
	(void)move;
	return false;
}

void vb_move_finish(void *context, const struct move *move, const void *loaded)
{
	(void)context;
	(void)move;
	(void)loaded;
}

#endif
