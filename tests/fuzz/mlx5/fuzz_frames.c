// SPDX-License-Identifier: BSD-2-Clause
/* Any bytes as a frame: it is parsed, and then edited as its first three bytes say. */
#include <stdlib.h>

#include "device/eth/frame.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
	EDITS = 3
};

static void check(struct frame *frame)
{
	for (unsigned int depth = VB_OUTER; depth < VB_LAYERS; depth++) {
		const struct frame_layer *layer = &frame->layers[depth];

		if (layer->l3 > frame->length || layer->payload > frame->length)
			abort();
		checksums_verify(frame->bytes, frame->length, layer);
	}
	if (frame->tunneled > frame->length)
		abort();
}

/* The frame lends its own first bytes as a tunnel's header. */
static bool edit(struct frame *frame, uint8_t choice, const uint8_t *header, size_t most)
{
	const uint32_t length = ETH_HLEN + (choice >> 3) * 3 % (most - ETH_HLEN + 1);

	switch (choice & 7) {
	case 0:
		return frame_pop_vlan(frame);
	case 1:
		return frame_push_vlan(frame, 0x81000005);
	case 2:
		return frame_decapsulate(frame, NULL, 0);
	case 3:
		return frame_decapsulate(frame, header, ETH_HLEN);
	case 4:
	case 5:
		return frame_encapsulate(frame, header, length, choice & 1);
	default:
		if (!frame_make_writable(frame))
			return false;
		if (choice & 8)
			lengths_fill(frame->own, frame->length, &frame->layers[choice & 1]);
		checksums_fill(frame->own, frame->length, &frame->layers[choice & 1], 3);
		frame_parse(frame);
		return true;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct frame frame;

	if (size < EDITS + ETH_HLEN)
		return 0;
	frame_init(&frame, data + EDITS, size - EDITS);
	check(&frame);
	for (int i = 0; i < EDITS && edit(&frame, data[i], data + EDITS, size - EDITS); i++)
		check(&frame);
	free(frame.own);
	return 0;
}
