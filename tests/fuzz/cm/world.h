/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The connection manager's own sources, on a wire and a clock that the caller controls. There is
 * one member, which talks to itself, and no device.
 */
#ifndef VB_TESTS_FUZZ_CM_WORLD_H
#define VB_TESTS_FUZZ_CM_WORLD_H

#include "cm/id.h"

enum {
	WORLD_PORT = 7471
};

struct world_packet {
	uint8_t mad[MAD_SIZE];
};

/* What has been sent, and not yet taken. */
extern struct world_packet world_wire[];
extern size_t world_wire_length;

/* May be called again after world_end(), for which all ids must have been destroyed. */
void world_begin(bool ethernet);
void world_end(void);

void world_deliver(const uint8_t *mad, size_t length);
struct world_packet world_take(size_t index);
/* Moves the clock, and runs the timers that expire on the way. */
void world_wait(uint64_t nanoseconds);
uint64_t world_now(void);

struct vb_cm_id *world_listen(enum rdma_port_space ps, vb_cm_handler *handler, void *context);
/* Sends a request to the listener's port. */
struct vb_cm_id *world_connect(enum rdma_port_space ps, vb_cm_handler *handler, void *context,
			       const struct vb_cm_param *param);

#endif
