// SPDX-License-Identifier: BSD-2-Clause
/* Modifying headers and registers, by commands in the card's format: set_action_in and its kin. */
#include <errno.h>
#include <netinet/in.h>

#include "device/eth/engine.h"
#include "device/transport/wqe.h"
#include "util/bits.h"

enum operation {
	SET = 1,
	ADD,
	COPY
};

enum place {
	ETHERNET,
	FIRST_TAG,
	TYPE,
	IPV4,
	IPV6,
	TCP,
	UDP,
	REGISTERS,
	REGISTER_B
};

enum {
	COMMAND_BYTES = 8,
	MAY_ADD = 1 << 0,
	ONLY_RX = 1 << 1,
	ONLY_TX = 1 << 2,
};

#define REGISTER(member) REGISTERS, 8 * offsetof(struct vb_match_misc2, member), 32

/* By their numbers in mlx5_ifc.h. One that both versions of IP have is here twice. */
static const struct field {
	uint16_t number;
	enum place place;
	uint16_t bit;
	uint8_t width, flags;
} fields[] = {
	{ 0x01, ETHERNET, 48, 32 }, /* the source's upper part */
	{ 0x02, ETHERNET, 80, 16 },
	{ 0x03, TYPE, 0, 16 },
	{ 0x04, ETHERNET, 0, 32 },
	{ 0x05, ETHERNET, 32, 16 },
	{ 0x06, IPV4, 8, 6 }, /* DSCP */
	{ 0x06, IPV6, 4, 6 },
	{ 0x07, TCP, 103, 9 }, /* the flags */
	{ 0x08, TCP, 0, 16 },
	{ 0x09, TCP, 16, 16 },
	{ 0x0a, IPV4, 64, 8, MAY_ADD }, /* the time to live */
	{ 0x0a, IPV6, 56, 8, MAY_ADD },
	{ 0x0b, UDP, 0, 16 },
	{ 0x0c, UDP, 16, 16 },
	{ 0x0d, IPV6, 64, 32 }, /* the addresses */
	{ 0x0e, IPV6, 96, 32 },
	{ 0x0f, IPV6, 128, 32 },
	{ 0x10, IPV6, 160, 32 },
	{ 0x11, IPV6, 192, 32 },
	{ 0x12, IPV6, 224, 32 },
	{ 0x13, IPV6, 256, 32 },
	{ 0x14, IPV6, 288, 32 },
	{ 0x15, IPV4, 96, 32 },
	{ 0x16, IPV4, 128, 32 },
	{ 0x17, FIRST_TAG, 20, 12 },
	{ 0x47, IPV6, 56, 8, MAY_ADD },
	{ 0x49, REGISTER(register_a), ONLY_TX },
	{ 0x50, REGISTER_B, 0, 32, ONLY_RX },
	{ 0x51, REGISTER(registers_c[7]) },
	{ 0x52, REGISTER(registers_c[6]) },
	{ 0x53, REGISTER(registers_c[5]) },
	{ 0x54, REGISTER(registers_c[4]) },
	{ 0x55, REGISTER(registers_c[3]) },
	{ 0x56, REGISTER(registers_c[2]) },
	{ 0x59, TCP, 32, 32, MAY_ADD }, /* the sequence numbers */
	{ 0x5b, TCP, 64, 32, MAY_ADD },
	{ 0x73, IPV4, 14, 2 }, /* ECN */
	{ 0x73, IPV6, 10, 2 },
};

/* Part of a field, which counts from its least significant bit. */
struct operand {
	unsigned int number, offset;
};

struct command {
	enum operation operation;
	struct operand to, from;
	unsigned int width;
	uint32_t data;
};

static struct operand operand_at(const uint8_t *word)
{
	return (struct operand){ vb_bits_get(word, 4, 12), vb_bits_get(word, 19, 5) };
}

static struct command decode(const uint8_t *bytes)
{
	const enum operation operation = bytes[0] >> 4;

	return (struct command){ operation, operand_at(operation == COPY ? bytes + 4 : bytes),
				 operand_at(bytes), vb_bits_get(bytes, 27, 5) ?: 32,
				 vb_bits_get(bytes, 32, 32) };
}

static int check_operand(const struct command *command, struct operand operand,
			 unsigned int forbidden)
{
	for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++) {
		if (field->number != operand.number)
			continue;
		if (field->flags & forbidden)
			return vb_refuse(EINVAL, "field %#x cannot be changed in this direction",
					 field->number);
		if (command->operation == ADD && !(field->flags & MAY_ADD))
			return vb_refuse(EINVAL, "nothing can be added to field %#x",
					 field->number);
		if (command->operation != ADD && operand.offset + command->width > field->width)
			return vb_refuse(EINVAL, "field %#x has %u bits, not %u from bit %u on",
					 field->number, field->width, command->width,
					 operand.offset);
		return 0;
	}
	return vb_refuse(EINVAL, "the device does not modify field %#x", operand.number);
}

int vb_flow_rewrite_create(enum vb_flow_domain domain, const void *commands, size_t length,
			   struct vb_flow_action *action)
{
	int err = 0;

	if (!commands || !length || length % COMMAND_BYTES)
		return vb_refuse(EINVAL, "%zu bytes are no list of actions, which have %d each",
				 commands ? length : 0, COMMAND_BYTES);
	if (length > (size_t)VB_MAX_REWRITES * COMMAND_BYTES)
		return vb_refuse(EOPNOTSUPP, "one list has up to %d actions", VB_MAX_REWRITES);
	for (size_t at = 0; at < length && !err; at += COMMAND_BYTES) {
		const struct command command = decode((const uint8_t *)commands + at);

		if (command.operation < SET || command.operation > COPY)
			return vb_refuse(EOPNOTSUPP, "action_type is %d, not set, add or copy",
					 command.operation);
		err = check_operand(&command, command.to, domain == VB_NIC_RX ? ONLY_TX : ONLY_RX)
			      ?: check_operand(&command, command.from, 0);
	}
	return err ?: flow_bytes_create(VB_FLOW_REWRITE, commands, length, action);
}

/* NULL if the frame has no such header. */
static uint8_t *find_place(struct frame *frame, enum place place)
{
	const struct frame_layer *layer = &frame->layers[VB_OUTER];

	switch (place) {
	case ETHERNET:
		return frame->own;
	case FIRST_TAG:
		return layer->tags ? frame->own + VLAN_AT : NULL;
	case TYPE:
		return frame->own + layer->l3 - sizeof(__be16);
	case IPV4:
	case IPV6:
		return layer->version == (place == IPV4 ? 4 : 6) ? frame->own + layer->l3 : NULL;
	case TCP:
	case UDP:
		return layer->l4 && layer->protocol == (place == TCP ? IPPROTO_TCP : IPPROTO_UDP)
			       ? frame->own + layer->l4
			       : NULL;
	case REGISTERS:
		return (uint8_t *)&frame->match.misc2;
	default:
		return (uint8_t *)&frame->register_b;
	}
}

static const struct field *find_field(struct frame *frame, unsigned int number, uint8_t **place)
{
	for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++)
		if (field->number == number && (*place = find_place(frame, field->place)))
			return field;
	return NULL;
}

static unsigned int first_bit(const struct field *field, struct operand operand, unsigned int width)
{
	return field->bit + field->width - operand.offset - width;
}

/* Returns the checksums that it has spoilt. A field that the frame lacks is left alone. */
static unsigned int execute(struct frame *frame, struct command command)
{
	uint8_t *to, *from;
	const struct field *target = find_field(frame, command.to.number, &to),
			   *source = find_field(frame, command.from.number, &from);

	if (!target || !source)
		return 0;
	if (command.operation == ADD) {
		command.data += vb_bits_get(to, target->bit, target->width);
		command.width = target->width;
		command.to.offset = 0;
	} else if (command.operation == COPY) {
		command.data = vb_bits_get(from, first_bit(source, command.from, command.width),
					   command.width);
	}
	vb_bits_set(to, first_bit(target, command.to, command.width), command.width, command.data);
	return target->place >= IPV4 && target->place <= UDP ? VB_CHECKSUM_L3 | VB_CHECKSUM_L4 : 0;
}

/* A checksum that was wrong stays so, and UDP without one gets none. */
bool frame_rewrite(struct frame *frame, const uint8_t *commands, uint32_t length)
{
	const struct frame_layer *layer = &frame->layers[VB_OUTER];
	unsigned int good = checksums_verify(frame->bytes, frame->length, layer), spoilt = 0;

	if (layer->l4 && layer->protocol == IPPROTO_UDP && !load16(frame->bytes + layer->l4 + 6))
		good &= ~VB_CHECKSUM_L4;
	if (!frame_make_writable(frame))
		return false;
	for (uint32_t at = 0; at < length; at += COMMAND_BYTES)
		spoilt |= execute(frame, decode(commands + at));
	checksums_fill(frame->own, frame->length, layer, good & spoilt);
	frame_parse(frame);
	return true;
}
