// SPDX-License-Identifier: BSD-2-Clause
/* Flow meters. A bucket lets a frame pass unless it is in debt, so even one of no size works. */
#include <errno.h>

#include "device/eth/engine.h"
#include "util/clock.h"

enum color {
	RED,
	YELLOW,
	GREEN
};

enum {
	BYTES_PER_PACKET = 128
};

struct meter {
	struct vb_flow_object object;
	struct vb_lock lock; /* no other is taken under it */
	struct vb_flow_meter settings;
	double committed, excess; /* bytes */
	uint64_t filled;
};

void vb_flow_meter_set(struct vb_flow_object *object, const struct vb_flow_meter *settings)
{
	struct meter *meter = object_as(meter, object);

	vb_lock(&meter->lock);
	meter->settings = *settings;
	meter->committed = (double)settings->committed.burst;
	meter->excess = (double)settings->excess.burst;
	meter->filled = vb_now();
	vb_unlock(&meter->lock);
}

int vb_flow_meter_create(const struct vb_flow_meter *settings, unsigned int register_c,
			 struct vb_flow_action *action)
{
	struct meter *meter = flow_object_alloc(sizeof(*meter), NULL);

	if (!meter)
		return -ENOMEM;
	vb_flow_meter_set(&meter->object, settings);
	*action = (struct vb_flow_action){ VB_FLOW_METER, register_c, &meter->object };
	return 0;
}

static double capped(double bytes, uint64_t burst)
{
	return bytes < (double)burst ? bytes : (double)burst;
}

static void fill(struct meter *meter)
{
	const struct vb_flow_meter *settings = &meter->settings;
	const uint64_t now = vb_now();
	const double seconds = (double)(now - meter->filled) / VB_SEC;
	const double committed = meter->committed + seconds * (double)settings->committed.rate;

	meter->filled = now;
	meter->committed = capped(committed, settings->committed.burst);
	meter->excess = capped(meter->excess + seconds * (double)settings->excess.rate +
				       (settings->overflows ? committed - meter->committed : 0),
			       settings->excess.burst);
}

static enum color take(struct meter *meter, const struct frame *frame)
{
	const struct vb_flow_meter *settings = &meter->settings;
	const uint32_t bytes =
		settings->counts_packets
			? BYTES_PER_PACKET
			: frame->length - (settings->counts_l2 ? 0 : frame->layers[VB_OUTER].l3);

	fill(meter);
	if (meter->committed >= 0) {
		meter->committed -= bytes;
		return GREEN;
	}
	if (meter->excess < 0 || !(settings->excess.burst || settings->excess.rate))
		return RED;
	meter->excess -= bytes;
	return YELLOW;
}

uint8_t meter_color(struct vb_flow_object *object, const struct frame *frame)
{
	struct meter *meter = object_as(meter, object);
	enum color color;

	vb_lock(&meter->lock);
	color = meter->settings.is_active ? take(meter, frame) : GREEN;
	vb_unlock(&meter->lock);
	return color;
}
