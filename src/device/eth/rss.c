// SPDX-License-Identifier: BSD-2-Clause
/* Receive-side scaling: the Toeplitz hash of a frame's addresses and ports picks its work queue. */
#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "device/eth/engine.h"
#include "device/transport/transport.h"

/* Both change under the lock of VB_NIC_RX. */
struct rqt {
	struct vb_flow_object object;
	uint32_t count;
	struct vb_qp **queues;
};

struct tir {
	struct vb_flow_object object;
	struct vb_tir settings;
};

#define INPUT(name, field, size, version, protocol, kind)                                    \
	{                                                                                    \
		IBV_RX_HASH_##name, offsetof(struct vb_match_headers, field), size, version, \
			protocol, kind                                                       \
	}

/* In the order in which they are hashed. */
static const struct {
	uint32_t bit;
	uint8_t offset, size;
	uint8_t version, protocol; /* one of which the frame must have */
	uint8_t kind;		   /* see vb_frame_info::hashed */
} inputs[] = {
	INPUT(SRC_IPV4, source[VB_MATCH_IPV4_AT], 4, 4, 0, 1),
	INPUT(DST_IPV4, destination[VB_MATCH_IPV4_AT], 4, 4, 0, 1),
	INPUT(SRC_IPV6, source, 16, 6, 0, 2),
	INPUT(DST_IPV6, destination, 16, 6, 0, 2),
	INPUT(SRC_PORT_TCP, tcp_ports[0], 2, 0, IPPROTO_TCP, 1 << 2),
	INPUT(DST_PORT_TCP, tcp_ports[1], 2, 0, IPPROTO_TCP, 1 << 2),
	INPUT(SRC_PORT_UDP, udp_ports[0], 2, 0, IPPROTO_UDP, 2 << 2),
	INPUT(DST_PORT_UDP, udp_ports[1], 2, 0, IPPROTO_UDP, 2 << 2),
};

static void release_queues(struct vb_qp **queues, uint32_t count)
{
	while (count--)
		atomic_fetch_sub(&queues[count]->attachments, 1);
	free(queues);
}

static void release_rqt(struct vb_flow_object *object)
{
	release_queues(object_as(rqt, object)->queues, object_as(rqt, object)->count);
}

int vb_rqt_create(struct vb_flow_object **rqt)
{
	*rqt = flow_object_alloc(sizeof(struct rqt), release_rqt);
	return *rqt ? 0 : -ENOMEM;
}

int vb_rqt_set(struct vb_flow_object *object, struct vb_qp *const *queues, uint32_t count)
{
	struct rqt *rqt = object_as(rqt, object);
	struct vb_qp **copy = NULL, **old;
	uint32_t old_count;

	if (count > VB_MAX_RSS_TABLE || (count & (count - 1)))
		return vb_refuse(
			EINVAL,
			"the indirection table has %u entries; it takes a power of two up to %d",
			count, VB_MAX_RSS_TABLE);
	if (count && !(copy = calloc(count, sizeof(struct vb_qp *))))
		return vb_refuse(ENOMEM, "no memory for an indirection table");
	for (uint32_t i = 0; i < count; i++)
		atomic_fetch_add(&(copy[i] = queues[i])->attachments, 1);
	vb_lock(&flow_domains[VB_NIC_RX].lock);
	old = rqt->queues;
	old_count = rqt->count;
	rqt->queues = copy;
	rqt->count = count;
	vb_unlock(&flow_domains[VB_NIC_RX].lock);
	release_queues(old, old_count);
	return 0;
}

static void release_tir(struct vb_flow_object *object)
{
	vb_flow_object_put(object_as(tir, object)->settings.rqt);
}

void vb_tir_set(struct vb_flow_object *object, const struct vb_tir *settings)
{
	struct tir *tir = object_as(tir, object);
	struct vb_flow_object *old;

	vb_lock(&flow_domains[VB_NIC_RX].lock);
	old = tir->settings.rqt;
	tir->settings = settings ? *settings : (struct vb_tir){ 0 };
	vb_flow_object_get(tir->settings.rqt);
	vb_unlock(&flow_domains[VB_NIC_RX].lock);
	vb_flow_object_put(old);
}

int vb_tir_create(const struct vb_tir *settings, struct vb_flow_action *action)
{
	struct tir *tir = flow_object_alloc(sizeof(*tir), release_tir);

	if (!tir)
		return -ENOMEM;
	vb_tir_set(&tir->object, settings);
	*action = (struct vb_flow_action){ VB_FLOW_TO_TIR, .object = &tir->object };
	return 0;
}

int rss_create(const struct vb_rss *config, struct vb_flow_object **tir)
{
	struct vb_flow_action action = { 0 };
	struct vb_tir settings = { .fields[VB_OUTER] = config->fields };
	int err;

	if (config->fields & ~(uint64_t)VB_RSS_FIELDS)
		return vb_refuse(EOPNOTSUPP,
				 "the device hashes only IP addresses, and ports of TCP and UDP");
	memcpy(settings.key, config->key, sizeof(settings.key));
	err = vb_rqt_create(&settings.rqt)
		      ?: vb_rqt_set(settings.rqt, config->queues, config->count)
		      ?: vb_tir_create(&settings, &action);
	vb_flow_object_put(settings.rqt);
	*tir = action.object;
	return err;
}

/* Each set bit of the input adds the 32 bits of the key that start at its position. */
static uint32_t toeplitz(const uint8_t *key, const uint8_t *input, size_t length)
{
	uint64_t window = (uint64_t)key[0] << 24 | key[1] << 16 | key[2] << 8 | key[3];
	uint32_t hash = 0;

	for (size_t i = 0; i < length; i++) {
		window = window << 8 | key[i + 4];
		for (unsigned int bits = input[i]; bits; bits &= bits - 1)
			hash ^= window >> (__builtin_ctz(bits) + 1);
	}
	return hash;
}

static void hash(const struct vb_tir *tir, const struct frame *frame, struct vb_frame_info *info)
{
	const unsigned int depth = frame->tunneled && tir->fields[VB_INNER] ? VB_INNER : VB_OUTER;
	const uint8_t *headers =
		(const uint8_t *)(depth ? &frame->match.inner : &frame->match.outer);
	const struct frame_layer *layer = &frame->layers[depth];
	/* All the fragments of a packet go to one queue. */
	const uint8_t protocol = layer->l4 && !layer->is_fragment ? layer->protocol : 0;
	uint8_t input[VB_RSS_KEY_BYTES - sizeof(uint32_t)];
	size_t length = 0;

	for (size_t i = 0; tir->fields[depth] && i < ARRAY_SIZE(inputs); i++) {
		const bool present = inputs[i].protocol ? inputs[i].protocol == protocol
							: inputs[i].version == layer->version;

		if (present && (tir->fields[depth] & inputs[i].bit)) {
			memcpy(input + length, headers + inputs[i].offset, inputs[i].size);
			length += inputs[i].size;
			info->hashed |= inputs[i].kind;
		}
	}
	info->hash = toeplitz(tir->key, input, length);
}

struct vb_qp *tir_select(const struct vb_flow_object *object, const struct frame *frame,
			 uint32_t transport_domain, struct vb_frame_info *info)
{
	const struct vb_tir *tir = &object_as(tir, object)->settings;
	const struct rqt *rqt = object_as(rqt, tir->rqt);

	if (!rqt || !rqt->count ||
	    (transport_domain && transport_domain == tir->transport_domain &&
	     !(frame->bytes[0] & 1 ? tir->loops_multicast : tir->loops_unicast)))
		return NULL;
	hash(tir, frame, info);
	return rqt->queues[info->hash & (rqt->count - 1)];
}
