// SPDX-License-Identifier: BSD-2-Clause
/* The move instructions of x86-64. The fault tells the address, so only the length is needed. */
#include "mlx5/move.h"

#include <string.h>
#include <ucontext.h>

#include "util/compiler.h"

#ifdef __x86_64__

enum {
	OPERAND_16 = 0x66,
	REX = 0x40,
	REX_W = 8,
	REX_R = 4,
	TWO_BYTES = 0x0f
};

enum source {
	MEMORY,
	MEMORY_SIGNED,
	REGISTER,
	IMMEDIATE
};

/* A size of 0 is that of the operand, which prefixes choose. */
static const struct form {
	uint16_t opcode;
	enum source source;
	uint8_t size, reg_size;
} forms[] = {
	{ 0x88, REGISTER, 1, 1 },	 { 0x89, REGISTER, 0, 0 },
	{ 0xc6, IMMEDIATE, 1, 1 },	 { 0xc7, IMMEDIATE, 0, 0 },
	{ 0x8a, MEMORY, 1, 1 },		 { 0x8b, MEMORY, 0, 0 },
	{ 0x0fb6, MEMORY, 1, 0 },	 { 0x0fb7, MEMORY, 2, 0 },
	{ 0x0fbe, MEMORY_SIGNED, 1, 0 }, { 0x0fbf, MEMORY_SIGNED, 2, 0 },
	{ 0x63, MEMORY_SIGNED, 4, 0 },
};

static const int registers[16] = { REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
				   REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
				   REG_R12, REG_R13, REG_R14, REG_R15 };

/* The ModRM byte, with the SIB byte and the displacement that it calls for. */
static unsigned int address_length(const uint8_t *modrm)
{
	unsigned int mod = modrm[0] >> 6, has_sib = (modrm[0] & 7) == 4, base = modrm[has_sib] & 7;

	return 1 + has_sib + (mod == 1 ? 1 : mod == 2 || base == 5 ? 4 : 0);
}

static uint64_t sign_extend(uint64_t value, unsigned int size)
{
	uint64_t sign = UINT64_C(1) << (8 * size - 1);

	return (value ^ sign) - sign;
}

static const struct form *find_form(unsigned int opcode)
{
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		if (forms[i].opcode == opcode)
			return &forms[i];
	return NULL;
}

bool move_decode(const void *context, struct move *move)
{
	const greg_t *values = ((const ucontext_t *)context)->uc_mcontext.gregs;
	const uint8_t *start = vb_pointer(values[REG_RIP]), *at = start;
	unsigned int operand = 4, rex = 0, opcode, reg;
	const struct form *form;

	for (; *at == OPERAND_16; at++)
		operand = 2;
	if ((*at & 0xf0) == REX)
		rex = *at++;
	if (rex & REX_W)
		operand = 8;
	opcode = *at++;
	if (opcode == TWO_BYTES)
		opcode = opcode << 8 | *at++;
	form = find_form(opcode);
	if (!form)
		return false;
	*move = (struct move){ .stores = form->source >= REGISTER,
			       .size = form->size ?: operand,
			       .reg_size = form->reg_size ?: operand,
			       .sign_extends = form->source == MEMORY_SIGNED };
	reg = (*at >> 3 & 7) | (rex & REX_R ? 8 : 0);
	/* Without a prefix these name AH to BH. */
	if (move->reg_size == 1 && !rex && reg >= 4) {
		reg -= 4;
		move->reg_shift = 8;
	}
	move->reg = registers[reg];
	at += address_length(at);
	if (form->source == IMMEDIATE) {
		unsigned int size = vb_min(move->size, 4);

		memcpy(&move->value, at, size);
		move->value = sign_extend(move->value, size);
		at += size;
	} else {
		move->value = (uint64_t)values[move->reg] >> move->reg_shift;
	}
	move->length = at - start;
	return true;
}

void move_finish(void *context, const struct move *move, uint64_t loaded)
{
	greg_t *values = ((ucontext_t *)context)->uc_mcontext.gregs;
	uint64_t mask = UINT64_MAX >> (64 - 8 * move->reg_size) << move->reg_shift;
	/* Writing the low half of a register clears the high one; smaller writes keep the rest. */
	uint64_t kept = move->reg_size == 4 ? 0 : values[move->reg] & ~mask;

	values[REG_RIP] += move->length;
	if (move->stores)
		return;
	if (move->sign_extends)
		loaded = sign_extend(loaded, move->size);
	values[move->reg] = (greg_t)(kept | (loaded << move->reg_shift & mask));
}

#else

bool move_decode(const void *context, struct move *move)
{
	(void)context;
	(void)move;
	return false;
}

void move_finish(void *context, const struct move *move, uint64_t loaded)
{
	(void)context;
	(void)move;
	(void)loaded;
}

#endif
