// SPDX-License-Identifier: BSD-2-Clause
/*
 * A libFuzzer target for the CM's parser and states. The input is a script: it makes calls, lets
 * time pass, and delivers messages that are made up, or are real ones with some bytes changed.
 */
#include <stdlib.h>

#include "util/clock.h"
#include "world.h"

enum {
	IDS = 8
};

static struct vb_cm_id *ids[IDS];
static uint8_t private_data[UINT8_MAX];

struct script {
	const uint8_t *at, *end;
};

static uint8_t next(struct script *script)
{
	return script->at < script->end ? *script->at++ : 0;
}

static int handle(void *context, const struct vb_cm_event *event)
{
	/* The sanitizer checks that all of the private data is there. */
	if (event->param.private_data_len)
		memcpy(context, event->param.private_data, event->param.private_data_len);
	if (event->request)
		*event->request_context = context;
	for (int i = 0; event->request && i < IDS; i++) {
		if (!ids[i]) {
			ids[i] = event->request;
			return 0;
		}
	}
	return -1;
}

/* What has been decoded must come out of encoding and decoding the same. */
static void deliver(const uint8_t *mad, size_t length)
{
	struct cm_message first, second;
	uint8_t again[MAD_SIZE];

	if (cm_decode(mad, length, &first)) {
		cm_encode(&first, again);
		if (!cm_decode(again, sizeof(again), &second) ||
		    memcmp(&first, &second, sizeof(first)) != 0)
			abort();
	}
	world_deliver(mad, length);
}

static void deliver_changed(struct script *script)
{
	if (!world_wire_length)
		return;

	size_t index = next(script) % world_wire_length;
	uint8_t choice = next(script);
	struct world_packet packet = choice & 0x80 ? world_wire[index] : world_take(index);

	for (int changes = choice % 4; changes; changes--) {
		uint8_t offset = next(script);

		packet.mad[offset] = next(script);
	}
	deliver(packet.mad, sizeof(packet.mad));
}

static void call(struct vb_cm_id **id, uint8_t which)
{
	static const struct vb_cm_param param = { .qp_num = 0x100 };
	struct ibv_qp_attr attr = { .qp_state = which & 8 ? IBV_QPS_RTR : IBV_QPS_RTS };
	int mask;

	if (!*id) {
		*id = world_connect(which % 4 ? RDMA_PS_TCP : RDMA_PS_UDP, handle, private_data,
				    &param);
		return;
	}
	switch (which % 8) {
	case 0:
		vb_cm_destroy_id(*id);
		*id = NULL;
		break;
	case 1:
		vb_cm_reject(*id, CM_REJ_CONSUMER, NULL, 0);
		break;
	case 2:
		vb_cm_disconnect(*id);
		break;
	case 3:
		vb_cm_notify_established(*id);
		break;
	case 4:
		vb_cm_init_qp_attr(*id, &attr, &mask);
		break;
	default:
		vb_cm_accept(*id, &param, &(struct ibv_ece){});
		vb_cm_establish(*id);
	}
}

static void step(struct script *script)
{
	uint8_t choice = next(script);
	size_t length = vb_min(script->end - script->at, MAD_SIZE);

	if (choice == 0xff) {
		deliver(script->at, length);
		script->at += length;
	} else if (choice % 8 == 0) {
		world_wait(VB_MSEC << next(script) % 18);
	} else if (choice % 8 < 4) {
		call(&ids[choice / 8 % IDS], next(script));
	} else {
		deliver_changed(script);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct script script = { data, data + size };

	world_begin(next(&script) & 1);

	struct vb_cm_id *streams = world_listen(RDMA_PS_TCP, handle, private_data);
	struct vb_cm_id *datagrams = world_listen(RDMA_PS_UDP, handle, private_data);

	while (script.at < script.end)
		step(&script);
	for (int i = 0; i < IDS; i++)
		if (ids[i])
			call(&ids[i], 0);
	vb_cm_destroy_id(streams);
	vb_cm_destroy_id(datagrams);
	world_end();
	return 0;
}
