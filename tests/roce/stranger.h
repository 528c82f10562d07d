/* SPDX-License-Identifier: BSD-2-Clause */
/* Another host, played by a plain UDP socket that sends whatever the test likes. */
#ifndef VB_TESTS_ROCE_STRANGER_H
#define VB_TESTS_ROCE_STRANGER_H

#include "fabric/counters.h"
#include "link/roce/wire.h"
#include "support/harness.h"

#define STRANGER_QPN 0x4242
#define STRANGER_PSN 0xfffffe

struct stranger {
	int socket;
	struct roce_flow flow;
	struct endpoint *ep; /* ours, which is connected to it */
	struct vb_packet heard;
	struct vb_atomic_operands operands;
	uint8_t bytes[ROCE_MAX_PACKET];
	size_t length;
};

/* Gives this process an address. @options are as from ENDPOINT_OPTIONS(). */
struct stranger *meet_stranger(const struct endpoint_options *options);
/* The same peer, but speaking from an address that nobody is connected to. */
struct stranger *impostor_of(const struct stranger *stranger);

/* From now on it speaks and listens at another loopback address. */
void move_stranger(struct stranger *stranger, in_addr_t address);

/* A request for the start of our buffer that would succeed, with the @nth PSN. */
struct vb_header request(const struct stranger *stranger, enum vb_op op, uint32_t length,
			 uint32_t nth);

/* Builds a sealed packet in @stranger's bytes. A NULL @payload is the pattern of seed 1. */
void compose(struct stranger *stranger, struct vb_header header, const void *payload);
void send_composed(struct stranger *stranger);
void say(struct stranger *stranger, struct vb_header header);
/* In one batch, which the device reads at once. The @second must be no longer. */
void say_together(struct stranger *stranger, struct vb_header first, struct vb_header second);

/* The next packet, which must be intact and well formed. */
const struct vb_header *listen_for_packet(struct stranger *stranger);
void expect_acknowledgement(struct stranger *stranger, uint8_t syndrome, uint32_t nth);

uint64_t counter(enum vb_counter which);

#endif
