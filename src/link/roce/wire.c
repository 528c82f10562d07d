// SPDX-License-Identifier: BSD-2-Clause
/*
 * The transport headers. An opcode is a service in its top three bits and an operation in the
 * rest; the two together give the extension headers, which follow the BTH in a fixed order.
 *
 * Beyond the standard, for peers that are Verbatim too: DC and masked atomics take opcodes from
 * the manufacturers' range, and VB_SKIP takes reserved bits, which other adapters ignore.
 */
#include "link/roce/wire.h"
#include "fabric/subnet.h"

#include <endian.h>
#include <string.h>

enum {
	OPERATION_BITS = 5,
	OPERATIONS = 1 << OPERATION_BITS,
	FIRST_MASKED = 0x1e,
	/* The masked atomics of RC and XRC: this, plus twice the service, plus 0 or 1. */
	MASKED_OPCODES = 0xe0,

	BTH_SOLICITED = 0x80,
	BTH_MIGRATED = 0x40,
	BTH_PAD_SHIFT = 4,
	BTH_VERSION = 0x0f,
	BTH_ACK_REQUEST = 0x80,
	BTH_SKIP = 0x01,
	FETH_FIELDS = 0x3f,
	SYNDROME_FIELDS = 0x7f,
	LOW_24 = 0xffffff,
};

/* In their order on the wire. */
enum extension {
	DETH,
	XRCETH,
	DCETH,
	FETH,
	RETH,
	ATOMICETH,
	MASKETH,
	AETH,
	ATOMICACKETH,
	IMMDT,
	IETH,
	EXTENSIONS
};

static const uint8_t extension_bytes[EXTENSIONS] = {
	[DETH] = 8,	  [XRCETH] = 4,	  [DCETH] = 12,	      [FETH] = 4,  [RETH] = 16, [AETH] = 4,
	[ATOMICETH] = 28, [MASKETH] = 20, [ATOMICACKETH] = 8, [IMMDT] = 4, [IETH] = 4,
};

#define HAS(extension) (1U << (extension))
#define PAYLOAD HAS(EXTENSIONS)
#define ONLY (VB_FIRST | VB_LAST)
#define OPCODE_FLAGS (ONLY | VB_IMMEDIATE | VB_INVALIDATE)

/* A row with no parts is reserved. */
static const struct operation {
	uint8_t op, flags;
	uint16_t parts;
} operations[OPERATIONS] = {
	[0x00] = { VB_OP_SEND, VB_FIRST, PAYLOAD },
	[0x01] = { VB_OP_SEND, 0, PAYLOAD },
	[0x02] = { VB_OP_SEND, VB_LAST, PAYLOAD },
	[0x03] = { VB_OP_SEND, VB_LAST | VB_IMMEDIATE, HAS(IMMDT) | PAYLOAD },
	[0x04] = { VB_OP_SEND, ONLY, PAYLOAD },
	[0x05] = { VB_OP_SEND, ONLY | VB_IMMEDIATE, HAS(IMMDT) | PAYLOAD },
	[0x06] = { VB_OP_WRITE, VB_FIRST, HAS(RETH) | PAYLOAD },
	[0x07] = { VB_OP_WRITE, 0, PAYLOAD },
	[0x08] = { VB_OP_WRITE, VB_LAST, PAYLOAD },
	[0x09] = { VB_OP_WRITE, VB_LAST | VB_IMMEDIATE, HAS(IMMDT) | PAYLOAD },
	[0x0a] = { VB_OP_WRITE, ONLY, HAS(RETH) | PAYLOAD },
	[0x0b] = { VB_OP_WRITE, ONLY | VB_IMMEDIATE, HAS(RETH) | HAS(IMMDT) | PAYLOAD },
	[0x0c] = { VB_OP_READ, ONLY, HAS(RETH) },
	[0x0d] = { VB_OP_READ_RESPONSE, VB_FIRST, HAS(AETH) | PAYLOAD },
	[0x0e] = { VB_OP_READ_RESPONSE, 0, PAYLOAD },
	[0x0f] = { VB_OP_READ_RESPONSE, VB_LAST, HAS(AETH) | PAYLOAD },
	[0x10] = { VB_OP_READ_RESPONSE, ONLY, HAS(AETH) | PAYLOAD },
	[0x11] = { VB_OP_ACK, ONLY, HAS(AETH) },
	[0x12] = { VB_OP_ATOMIC_ACK, ONLY, HAS(AETH) | HAS(ATOMICACKETH) },
	[0x13] = { VB_OP_CMP_SWAP, ONLY, HAS(ATOMICETH) },
	[0x14] = { VB_OP_FETCH_ADD, ONLY, HAS(ATOMICETH) },
	[0x16] = { VB_OP_SEND, VB_LAST | VB_INVALIDATE, HAS(IETH) | PAYLOAD },
	[0x17] = { VB_OP_SEND, ONLY | VB_INVALIDATE, HAS(IETH) | PAYLOAD },
	[0x18] = { VB_OP_CONNECT, ONLY, HAS(DCETH) | HAS(RETH) },
	[0x19] = { VB_OP_DISCONNECT, ONLY, HAS(DCETH) },
	[0x1c] = { VB_OP_FLUSH, ONLY, HAS(FETH) | HAS(RETH) },
	[0x1d] = { VB_OP_ATOMIC_WRITE, ONLY, HAS(RETH) | PAYLOAD },
	[FIRST_MASKED] = { VB_OP_MASKED_CMP_SWAP, ONLY, HAS(ATOMICETH) | HAS(MASKETH) },
	[FIRST_MASKED + 1] = { VB_OP_MASKED_FETCH_ADD, ONLY, HAS(ATOMICETH) | HAS(MASKETH) },
};

#define SPAN(first, last) ((UINT32_C(2) << (last)) - (UINT32_C(1) << (first)))
#define OF_DC SPAN(0x18, 0x19)

static const struct service {
	uint8_t first_opcode;
	uint16_t request_parts;
	uint32_t operations;
	uint16_t response_parts;
} services[] = {
	[VB_SERVICE_RC] = { 0x00, 0, ~OF_DC },
	[VB_SERVICE_UC] = { 0x20, 0, SPAN(0x00, 0x0b) },
	[VB_SERVICE_UD] = { 0x60, HAS(DETH), SPAN(0x04, 0x05) },
	[VB_SERVICE_XRC] = { 0xa0, HAS(XRCETH), ~OF_DC },
	[VB_SERVICE_DC] = { 0xc0, HAS(DCETH), UINT32_MAX, HAS(DCETH) },
};

struct opcode {
	unsigned int service, operation;
};

static bool exists(struct opcode code)
{
	return code.service < ARRAY_SIZE(services) && code.operation < OPERATIONS &&
	       (services[code.service].operations >> code.operation & 1) &&
	       operations[code.operation].parts;
}

static unsigned int parts_of(struct opcode code)
{
	const struct operation *operation = &operations[code.operation];

	return operation->parts |
	       (operation->op < VB_OP_READ_RESPONSE ? services[code.service].request_parts
						    : services[code.service].response_parts);
}

static size_t header_bytes(unsigned int parts)
{
	size_t bytes = ROCE_BTH_BYTES;

	for (parts &= ~PAYLOAD; parts; parts &= parts - 1)
		bytes += extension_bytes[__builtin_ctz(parts)];
	return bytes;
}

static uint8_t opcode_byte(struct opcode code)
{
	if (code.operation >= FIRST_MASKED && code.service != VB_SERVICE_DC)
		return MASKED_OPCODES + 2 * code.service + code.operation - FIRST_MASKED;
	return services[code.service].first_opcode + code.operation;
}

static bool opcode_from_byte(uint8_t byte, struct opcode *code)
{
	*code = (struct opcode){ 0, byte % OPERATIONS };
	if (byte >= MASKED_OPCODES)
		*code = (struct opcode){ code->operation / 2, FIRST_MASKED + byte % 2 };
	else
		while (code->service < ARRAY_SIZE(services) &&
		       services[code->service].first_opcode != byte - code->operation)
			code->service++;
	return exists(*code) && opcode_byte(*code) == byte;
}

static bool opcode_from_header(const struct vb_header *header, struct opcode *code)
{
	for (unsigned int i = 0; i < OPERATIONS; i++) {
		*code = (struct opcode){ header->service, i };
		if (operations[i].op == header->op &&
		    operations[i].flags == (header->flags & OPCODE_FLAGS))
			return exists(*code);
	}
	return false;
}

int roce_opcode(const struct vb_header *header)
{
	struct opcode code;

	return opcode_from_header(header, &code) ? opcode_byte(code) : -1;
}

uint32_t roce_piece_bytes(const struct vb_header *whole)
{
	const uint32_t mtu = whole->op == VB_OP_READ_RESPONSE ? whole->key : whole->mtu;

	if (whole->service == VB_SERVICE_UD ||
	    (whole->op > VB_OP_WRITE && whole->op != VB_OP_READ_RESPONSE))
		return UINT16_MAX;
	return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? 128U << mtu : ROCE_MAX_PAYLOAD;
}

struct vb_header roce_piece(const struct vb_header *whole, uint32_t offset)
{
	const uint8_t of_the_last =
		VB_LAST | VB_IMMEDIATE | VB_INVALIDATE | VB_SOLICITED | VB_ACK_REQUEST;
	const uint32_t bytes = roce_piece_bytes(whole);
	struct vb_header piece = *whole;

	piece.psn += offset / bytes;
	piece.length = vb_min(whole->length - offset, bytes);
	piece.flags &= ~(offset ? VB_FIRST | VB_SKIP : 0) &
		       ~(offset + bytes < whole->length ? of_the_last : 0);
	return piece;
}

static void put32(uint8_t *at, uint32_t value)
{
	value = htobe32(value);
	memcpy(at, &value, sizeof(value));
}

static void put64(uint8_t *at, uint64_t value)
{
	put32(at, value >> 32);
	put32(at + 4, value);
}

static uint32_t get32(const uint8_t *at)
{
	uint32_t value;

	memcpy(&value, at, sizeof(value));
	return be32toh(value);
}

static uint64_t get64(const uint8_t *at)
{
	return (uint64_t)get32(at) << 32 | get32(at + 4);
}

static bool is_addition(const struct vb_header *header)
{
	return header->op == VB_OP_FETCH_ADD || header->op == VB_OP_MASKED_FETCH_ADD;
}

static void put_extension(enum extension extension, const struct vb_header *header,
			  const struct vb_atomic_operands *operands, uint8_t *at)
{
	const uint32_t psn_top = header->flags & VB_SKIP ? header->psn & ~LOW_24 : 0;

	switch (extension) {
	case DETH:
		put32(at, header->key);
		put32(at + 4, header->src_qpn);
		break;
	case XRCETH:
		put32(at, psn_top | (header->srqn & LOW_24));
		break;
	case DCETH:
		put32(at, header->src_qpn);
		put64(at + 4, header->connection);
		break;
	case FETH:
		put32(at, header->imm & FETH_FIELDS);
		break;
	case RETH:
		put64(at, header->va);
		put32(at + 8, header->key);
		put32(at + 12, header->total);
		break;
	case ATOMICETH:
		put64(at, header->va);
		put32(at + 8, header->key);
		put64(at + 12, is_addition(header) ? operands->compare_add : operands->swap);
		put64(at + 20, is_addition(header) ? 0 : operands->compare_add);
		break;
	case MASKETH:
		put64(at, operands->swap_mask);
		put64(at + 8, operands->compare_mask);
		put32(at + 16, header->total);
		break;
	case AETH:
		put32(at, (uint32_t)header->syndrome << 24 | (header->imm & LOW_24));
		break;
	case ATOMICACKETH:
		put64(at, header->va);
		break;
	case IMMDT:
		put32(at, be32toh(header->imm));
		break;
	default:
		put32(at, header->imm);
	}
}

static void get_extension(enum extension extension, const uint8_t *at, struct vb_header *header,
			  struct vb_atomic_operands *operands)
{
	const uint32_t word = get32(at);
	const uint32_t psn_top = header->flags & VB_SKIP ? word & ~LOW_24 : 0;

	switch (extension) {
	case DETH:
		header->key = word;
		header->src_qpn = get32(at + 4) & LOW_24;
		break;
	case XRCETH:
		header->psn |= psn_top;
		header->srqn = word & LOW_24;
		break;
	case DCETH:
		header->src_qpn = word & LOW_24;
		header->connection = get64(at + 4);
		break;
	case FETH:
		header->imm = word & FETH_FIELDS;
		break;
	case RETH:
		header->va = get64(at);
		header->key = get32(at + 8);
		header->total = get32(at + 12);
		break;
	case ATOMICETH:
		header->va = get64(at);
		header->key = get32(at + 8);
		header->total = sizeof(uint64_t);
		*operands = (struct vb_atomic_operands){
			.compare_add = get64(at + (is_addition(header) ? 12 : 20)),
			.swap = is_addition(header) ? 0 : get64(at + 12),
		};
		break;
	case MASKETH:
		operands->swap_mask = get64(at);
		operands->compare_mask = get64(at + 8);
		header->total = get32(at + 16);
		break;
	case AETH:
		header->syndrome = word >> 24 & SYNDROME_FIELDS;
		header->imm = word & LOW_24;
		break;
	case ATOMICACKETH:
		header->va = get64(at);
		break;
	case IMMDT:
		header->imm = htobe32(word);
		break;
	default:
		header->imm = word;
	}
}

static bool can_skip(unsigned int parts)
{
	return parts & HAS(XRCETH);
}

static void put_bth(const struct vb_header *header, struct opcode code, unsigned int pad,
		    uint8_t *bth)
{
	const bool asks = (header->flags & VB_ACK_REQUEST) && header->service != VB_SERVICE_UC;
	const bool skips = (header->flags & VB_SKIP) && can_skip(parts_of(code));

	put32(bth, header->pkey);
	put32(bth + 4, header->dest_qpn);
	put32(bth + 8, header->psn & LOW_24);
	bth[0] = opcode_byte(code);
	bth[1] = (header->flags & VB_SOLICITED ? BTH_SOLICITED : 0) | BTH_MIGRATED |
		 pad << BTH_PAD_SHIFT;
	bth[8] = (asks ? BTH_ACK_REQUEST : 0) | (skips ? BTH_SKIP : 0);
}

static struct vb_header get_bth(const uint8_t *bth, struct opcode code)
{
	const struct operation *operation = &operations[code.operation];

	return (struct vb_header){
		.op = operation->op,
		.service = code.service,
		.flags = operation->flags | (bth[1] & BTH_SOLICITED ? VB_SOLICITED : 0) |
			 (bth[8] & BTH_ACK_REQUEST ? VB_ACK_REQUEST : 0) |
			 ((bth[8] & BTH_SKIP) && can_skip(parts_of(code)) ? VB_SKIP : 0),
		.syndrome = operation->op == VB_OP_READ_RESPONSE ? VB_SYNDROME_ACK : 0,
		.pkey = (uint16_t)get32(bth),
		.dest_qpn = get32(bth + 4) & LOW_24,
		.psn = get32(bth + 8) & LOW_24,
	};
}

size_t roce_encode(const struct vb_header *header, const void *payload, uint8_t *packet)
{
	const size_t grh = header->flags & VB_GRH ? VB_GRH_BYTES : 0;
	struct vb_atomic_operands operands = { 0 };
	uint8_t *at = packet + ROCE_BTH_BYTES, *body;
	unsigned int parts, pad;
	struct opcode code;
	size_t length;

	if (!opcode_from_header(header, &code))
		return 0;
	parts = parts_of(code);
	body = packet + header_bytes(parts);
	length = parts & PAYLOAD ? header->length - grh : 0;
	pad = -length % 4;
	if (parts & HAS(ATOMICETH))
		memcpy(&operands, payload, sizeof(operands));
	else if (length && (const uint8_t *)payload + grh != body)
		memmove(body, (const uint8_t *)payload + grh, length);
	memset(body + length, 0, pad + ROCE_ICRC_BYTES);

	put_bth(header, code, pad, packet);
	for (parts &= ~PAYLOAD; parts; parts &= parts - 1) {
		put_extension(__builtin_ctz(parts), header, &operands, at);
		at += extension_bytes[__builtin_ctz(parts)];
	}
	return body - packet + length + pad + ROCE_ICRC_BYTES;
}

bool roce_decode(const uint8_t *bytes, size_t length, struct vb_packet *packet,
		 struct vb_atomic_operands *operands)
{
	struct vb_header *header = &packet->header;
	const uint8_t *at;
	unsigned int parts;
	struct opcode code;
	size_t overhead;

	if (length < ROCE_BTH_BYTES || length % 4 || !opcode_from_byte(bytes[0], &code) ||
	    (bytes[1] & BTH_VERSION) ||
	    (uint16_t)(get32(bytes) | VB_PKEY_FULL_MEMBER) != VB_DEFAULT_PKEY)
		return false;
	parts = parts_of(code);
	overhead = header_bytes(parts) + (bytes[1] >> BTH_PAD_SHIFT) % 4 + ROCE_ICRC_BYTES;
	if (length < overhead || length - overhead > (parts & PAYLOAD ? ROCE_MAX_PAYLOAD : 0))
		return false;

	*header = get_bth(bytes, code);
	at = bytes + ROCE_BTH_BYTES;
	for (unsigned int left = parts & ~PAYLOAD; left; left &= left - 1) {
		get_extension(__builtin_ctz(left), at, header, operands);
		at += extension_bytes[__builtin_ctz(left)];
	}
	header->length = parts & HAS(ATOMICETH) ? sizeof(*operands) : length - overhead;
	packet->payload = parts & HAS(ATOMICETH) ? (const uint8_t *)operands : at;
	return true;
}
