// SPDX-License-Identifier: BSD-2-Clause
/* Packs and unpacks CM messages, both by one table of fields. */
#include "cm/mad.h"

#include <string.h>

enum {
	MAD_HEADER_SIZE = 24,
	IP_HEADER_VERSION = 0,
};

/* Base version 1, class CM, class version 2, method Send. */
static const uint8_t mad_prefix[] = { 1, 0x07, 2, 0x03 };

struct field {
	uint16_t position, bits; /* in the message; more than 64 bits are a string of bytes */
	uint16_t offset, size;	 /* in struct cm_message */
	uint8_t shift;		 /* where a value is scattered over several fields */
};

/* Bits count from the most significant of a byte, as in the standard's tables. */
#define PART(member, byte, bit, bits, shift)                                   \
	{                                                                      \
		8 * (byte) + (bit), bits, offsetof(struct cm_message, member), \
			sizeof(((struct cm_message *)NULL)->member), shift     \
	}
#define FIELD(member, byte, bit, bits) PART(member, byte, bit, bits, 0)

/* clang-format off */
static const struct field header_fields[] = {
	FIELD(transaction, 8, 0, 64),
	FIELD(type, 16, 0, 16),
	FIELD(ece_options, 20, 0, 32),
	{},
};

static const struct field req_fields[] = {
	FIELD(local_id, 0, 0, 32),
	FIELD(ece_vendor, 5, 0, 24),
	FIELD(service_id, 8, 0, 64),
	FIELD(guid, 16, 0, 64),
	FIELD(qkey, 28, 0, 32),
	FIELD(qpn, 32, 0, 24),
	FIELD(responder_resources, 35, 0, 8),
	FIELD(initiator_depth, 39, 0, 8),
	FIELD(remote_response_time, 43, 0, 5),
	FIELD(transport, 43, 5, 2),
	FIELD(flow_control, 43, 7, 1),
	FIELD(psn, 44, 0, 24),
	FIELD(local_response_time, 47, 0, 5),
	FIELD(retry_count, 47, 5, 3),
	FIELD(pkey, 48, 0, 16),
	FIELD(mtu, 50, 0, 4),
	FIELD(rnr_retry_count, 50, 5, 3),
	FIELD(max_cm_retries, 51, 0, 4),
	FIELD(srq, 51, 4, 1),
	FIELD(extended_transport, 51, 5, 3),
	FIELD(local_lid, 52, 0, 16),
	FIELD(remote_lid, 54, 0, 16),
	FIELD(local_gid, 56, 0, 128),
	FIELD(remote_gid, 72, 0, 128),
	FIELD(flow_label, 88, 0, 20),
	FIELD(rate, 91, 2, 6),
	FIELD(traffic_class, 92, 0, 8),
	FIELD(hop_limit, 93, 0, 8),
	FIELD(sl, 94, 0, 4),
	FIELD(subnet_local, 94, 4, 1),
	FIELD(ack_timeout, 95, 0, 5),
	{},
};

#define BOTH_IDS FIELD(local_id, 0, 0, 32), FIELD(remote_id, 4, 0, 32)

static const struct field mra_fields[] = {
	BOTH_IDS,
	FIELD(subject, 8, 0, 2),
	FIELD(service_time, 9, 0, 5),
	{},
};

static const struct field rej_fields[] = {
	BOTH_IDS,
	FIELD(subject, 8, 0, 2),
	FIELD(info_length, 9, 0, 7),
	FIELD(reason, 10, 0, 16),
	FIELD(guid, 12, 0, 64), /* the additional information of a time-out */
	{},
};

static const struct field rep_fields[] = {
	BOTH_IDS,
	FIELD(qkey, 8, 0, 32),
	FIELD(qpn, 12, 0, 24),
	PART(ece_vendor, 15, 0, 8, 16),
	FIELD(xrc_qpn, 16, 0, 24),
	PART(ece_vendor, 19, 0, 8, 8),
	FIELD(psn, 20, 0, 24),
	PART(ece_vendor, 23, 0, 8, 0),
	FIELD(responder_resources, 24, 0, 8),
	FIELD(initiator_depth, 25, 0, 8),
	FIELD(target_ack_delay, 26, 0, 5),
	FIELD(flow_control, 26, 7, 1),
	FIELD(rnr_retry_count, 27, 0, 3),
	FIELD(srq, 27, 3, 1),
	FIELD(guid, 28, 0, 64),
	{},
};

static const struct field id_fields[] = {
	BOTH_IDS,
	{},
};

static const struct field dreq_fields[] = {
	BOTH_IDS,
	FIELD(qpn, 8, 0, 24), /* the receiver's */
	{},
};

static const struct field sidr_req_fields[] = {
	FIELD(local_id, 0, 0, 32),
	FIELD(pkey, 4, 0, 16),
	FIELD(service_id, 8, 0, 64),
	{},
};

static const struct field sidr_rep_fields[] = {
	FIELD(remote_id, 0, 0, 32),
	FIELD(reason, 4, 0, 8),
	PART(ece_vendor, 6, 0, 16, 8),
	FIELD(qpn, 8, 0, 24),
	PART(ece_vendor, 11, 0, 8, 0),
	FIELD(service_id, 12, 0, 64),
	FIELD(qkey, 20, 0, 32),
	{},
};

/* Private data fills the end of every message. */
static const struct format {
	const struct field *fields;
	size_t private_size;
} formats[] = {
	[CM_REQ] = { req_fields, 92 },
	[CM_MRA] = { mra_fields, 222 },
	[CM_REJ] = { rej_fields, 148 },
	[CM_REP] = { rep_fields, 196 },
	[CM_RTU] = { id_fields, 224 },
	[CM_DREQ] = { dreq_fields, 220 },
	[CM_DREP] = { id_fields, 224 },
	[CM_SIDR_REQ] = { sidr_req_fields, 216 },
	[CM_SIDR_REP] = { sidr_rep_fields, 136 },
};
/* clang-format on */

static uint64_t load_member(const struct cm_message *message, const struct field *field)
{
	const void *member = (const char *)message + field->offset;

	switch (field->size) {
	case 1:
		return *(const uint8_t *)member;
	case 2:
		return *(const uint16_t *)member;
	case 4:
		return *(const uint32_t *)member;
	default:
		return *(const uint64_t *)member;
	}
}

static void merge_member(struct cm_message *message, const struct field *field, uint64_t value)
{
	void *member = (char *)message + field->offset;

	switch (field->size) {
	case 1:
		*(uint8_t *)member |= value;
		break;
	case 2:
		*(uint16_t *)member |= value;
		break;
	case 4:
		*(uint32_t *)member |= value;
		break;
	default:
		*(uint64_t *)member |= value;
	}
}

/* A number is reached through the 64 bits that start at its first byte: none is near the end. */
static uint64_t load_window(const uint8_t *bytes, const struct field *field)
{
	__be64 window;

	memcpy(&window, bytes + field->position / 8, sizeof(window));
	return be64toh(window);
}

static void pack(const struct cm_message *message, const struct field *field, uint8_t *bytes)
{
	for (; field->bits; field++) {
		uint8_t *start = bytes + field->position / 8;

		if (field->bits > 64) {
			memcpy(start, (const char *)message + field->offset, field->size);
			continue;
		}
		uint64_t value = load_member(message, field) >> field->shift;
		uint64_t placed = value << (64 - field->bits) >> field->position % 8;
		__be64 window = htobe64(load_window(bytes, field) | placed);

		memcpy(start, &window, sizeof(window));
	}
}

static void unpack(struct cm_message *message, const struct field *field, const uint8_t *bytes)
{
	for (; field->bits; field++) {
		if (field->bits > 64) {
			memcpy((char *)message + field->offset, bytes + field->position / 8,
			       field->size);
			continue;
		}
		uint64_t window = load_window(bytes, field) << field->position % 8;

		merge_member(message, field, window >> (64 - field->bits) << field->shift);
	}
}

size_t cm_private_data_size(enum cm_type type)
{
	return formats[type].private_size;
}

void cm_encode(const struct cm_message *message, uint8_t mad[MAD_SIZE])
{
	const struct format *format = &formats[message->type];

	memset(mad, 0, MAD_SIZE);
	memcpy(mad, mad_prefix, sizeof(mad_prefix));
	pack(message, header_fields, mad);
	pack(message, format->fields, mad + MAD_HEADER_SIZE);
	memcpy(mad + MAD_SIZE - format->private_size, message->private_data, format->private_size);
}

bool cm_decode(const uint8_t *mad, size_t length, struct cm_message *message)
{
	if (length != MAD_SIZE || memcmp(mad, mad_prefix, sizeof(mad_prefix)) != 0)
		return false;

	memset(message, 0, sizeof(*message));
	unpack(message, header_fields, mad);
	if (message->type >= ARRAY_SIZE(formats) || !formats[message->type].fields)
		return false;

	const struct format *format = &formats[message->type];

	unpack(message, format->fields, mad + MAD_HEADER_SIZE);
	memcpy(message->private_data, mad + MAD_SIZE - format->private_size, format->private_size);
	return true;
}

struct ip_header {
	uint8_t version;
	uint8_t ip_version; /* in the high four bits */
	__be16 source_port;
	struct in6_addr source, destination; /* IPv4 takes the last word */
};

_Static_assert(sizeof(struct ip_header) == CM_IP_HEADER_SIZE, "the header has no padding");

void cm_encode_ip_header(const union cm_address *source, const union cm_address *destination,
			 uint8_t header[CM_IP_HEADER_SIZE])
{
	struct ip_header ip = {
		.version = IP_HEADER_VERSION,
		.source_port = htobe16(cm_address_port(source)),
	};

	if (source->family == AF_INET) {
		ip.ip_version = 4 << 4;
		ip.source.s6_addr32[3] = source->in.sin_addr.s_addr;
		ip.destination.s6_addr32[3] = destination->in.sin_addr.s_addr;
	} else {
		ip.ip_version = 6 << 4;
		ip.source = source->in6.sin6_addr;
		ip.destination = destination->in6.sin6_addr;
	}
	memcpy(header, &ip, sizeof(ip));
}

bool cm_decode_ip_header(const uint8_t header[CM_IP_HEADER_SIZE], union cm_address *source,
			 union cm_address *destination)
{
	struct ip_header ip;

	memcpy(&ip, header, sizeof(ip));
	memset(source, 0, sizeof(*source));
	memset(destination, 0, sizeof(*destination));
	if (ip.version != IP_HEADER_VERSION)
		return false;

	if (ip.ip_version >> 4 == 4) {
		source->family = destination->family = AF_INET;
		source->in.sin_addr.s_addr = ip.source.s6_addr32[3];
		destination->in.sin_addr.s_addr = ip.destination.s6_addr32[3];
	} else if (ip.ip_version >> 4 == 6) {
		source->family = destination->family = AF_INET6;
		source->in6.sin6_addr = ip.source;
		destination->in6.sin6_addr = ip.destination;
	} else {
		return false;
	}
	cm_address_set_port(source, be16toh(ip.source_port));
	return true;
}
