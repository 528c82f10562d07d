// SPDX-License-Identifier: BSD-2-Clause
/* Receive-side scaling: the Toeplitz hash of a frame's addresses and ports picks its work queue. */
#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "device/eth/frames.h"
#include "device/hca/adapter.h"

struct rss {
	struct vb_rss config;
	struct vb_qp *queues[];
};

#define INPUT(bit, field, size, ip_version, protocol)                                 \
	{                                                                             \
		bit, offsetof(struct frame_fields, field), size, ip_version, protocol \
	}

/* In the order in which they are hashed. */
static const struct {
	uint64_t bit;
	uint8_t offset, size;
	uint8_t ip_version, protocol; /* one of which the frame must have */
} inputs[] = {
	INPUT(IBV_RX_HASH_SRC_IPV4, source_ip, 4, 4, 0),
	INPUT(IBV_RX_HASH_DST_IPV4, destination_ip, 4, 4, 0),
	INPUT(IBV_RX_HASH_SRC_IPV6, source_ip, 16, 6, 0),
	INPUT(IBV_RX_HASH_DST_IPV6, destination_ip, 16, 6, 0),
	INPUT(IBV_RX_HASH_SRC_PORT_TCP, source_port, 2, 0, IPPROTO_TCP),
	INPUT(IBV_RX_HASH_DST_PORT_TCP, destination_port, 2, 0, IPPROTO_TCP),
	INPUT(IBV_RX_HASH_SRC_PORT_UDP, source_port, 2, 0, IPPROTO_UDP),
	INPUT(IBV_RX_HASH_DST_PORT_UDP, destination_port, 2, 0, IPPROTO_UDP),
};

int rss_create(const struct vb_rss *config, struct rss **created)
{
	const size_t table_bytes = config->count * sizeof(struct vb_qp *);
	struct rss *rss;

	if (config->fields & ~(uint64_t)VB_RSS_FIELDS)
		return vb_refuse(EOPNOTSUPP,
				 "the device hashes only IP addresses, and ports of TCP and UDP");
	if (config->count > VB_MAX_RSS_TABLE || config->count != vb_roundup_pow2(config->count))
		return vb_refuse(
			EINVAL,
			"the indirection table has %u entries; it takes a power of two up to %d",
			config->count, VB_MAX_RSS_TABLE);
	rss = malloc(sizeof(*rss) + table_bytes);
	if (!rss)
		return vb_refuse(ENOMEM, "no memory for an indirection table");
	rss->config = *config;
	rss->config.queues = memcpy(rss->queues, config->queues, table_bytes);
	*created = rss;
	return 0;
}

/* Each set bit of the input adds the 32 bits of the key that start at its position. */
static uint32_t toeplitz(const uint8_t *key, const uint8_t *input, size_t length)
{
	uint64_t window = (uint64_t)key[0] << 24 | key[1] << 16 | key[2] << 8 | key[3];
	uint32_t hash = 0;

	for (size_t i = 0; i < length; i++) {
		window = window << 8 | key[i + 4];
		for (int bit = 0; bit < 8; bit++)
			if (input[i] & 0x80 >> bit)
				hash ^= window >> (8 - bit);
	}
	return hash;
}

struct vb_qp *rss_select(const struct rss *rss, const struct frame_fields *fields)
{
	uint8_t input[VB_RSS_KEY_BYTES - sizeof(uint32_t)];
	size_t length = 0;

	for (size_t i = 0; i < ARRAY_SIZE(inputs); i++) {
		const bool present = inputs[i].protocol
					     ? inputs[i].protocol == fields->ports_of
					     : inputs[i].ip_version == fields->ip_version;

		if (present && (rss->config.fields & inputs[i].bit)) {
			memcpy(input + length, (const uint8_t *)fields + inputs[i].offset,
			       inputs[i].size);
			length += inputs[i].size;
		}
	}
	return rss->queues[toeplitz(rss->config.key, input, length) & (rss->config.count - 1)];
}
