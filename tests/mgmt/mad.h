/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the tests of management share. Offsets into attributes are in bytes, as IBA volume 1 gives
 * them. The first cluster has node1 and node2 with LIDs 1 and 2, on leaf1 and leaf2 with LIDs 3 and
 * 4. Each leaf has its host on port 1, and the spines on ports 2 and 3.
 */
#ifndef VB_TESTS_MGMT_MAD_H
#define VB_TESTS_MGMT_MAD_H

#include <errno.h>
#include <infiniband/umad_sa_mcm.h>
#include <infiniband/umad_sm.h>
#include <string.h>

#include "support/harness.h"

enum {
	MAD_SIZE = 256,
	PERMISSIVE = 0xffff,
	VENDOR_CLASS = 0x33,
	TEST_OUI = 0x123456,
	/* In place of a status. */
	NO_ANSWER = -1,

	NODE1 = 1,
	NODE2,
	LEAF1,
	LEAF2,
	SPINE1,
	SPINE2,
};

struct mad {
	union {
		struct ib_user_mad user;
		uint64_t aligned[sizeof(struct ib_user_mad) / 8];
	};
	union {
		struct umad_hdr header;
		struct umad_smp smp;
		struct umad_sa_packet sa;
		struct umad_vendor_packet vendor;
		uint8_t bytes[1 << 16];
	};
	int length;
};

struct agent {
	int fd, id;
};

/* On the first port. The port is closed at the test's end. @methods is a mask. */
struct agent open_agent(uint8_t class, uint8_t rmpp_version, uint64_t methods);

/* Each lasts for the next few calls. */
struct mad *new_mad(uint8_t class, uint8_t method, uint16_t attribute, uint32_t modifier,
		    uint16_t lid);
/* @path has the ports, one in each byte. */
struct mad *directed(uint8_t method, uint16_t attribute, uint32_t modifier, const char *path);

#define smp_get(lid, attribute, modifier)                                                        \
	new_mad(UMAD_CLASS_SUBN_LID_ROUTED, UMAD_METHOD_GET, UMAD_SM_ATTR_##attribute, modifier, \
		lid)

void send_mad(struct agent agent, struct mad *mad, int timeout_ms, int retries);
/* Returns it, with the agent's id checked. */
#define receive_mad(agent) HERE(await_mad(agent))
struct mad *await_mad(struct agent agent);

/* Puts the response in its place, and returns its status. It waits for long only if one is due. */
#define expect_status(mad, status) HERE(check_status(mad, status))
struct mad *check_status(struct mad *mad, int status);
#define ask(mad) expect_status(mad, 0)
/* Makes the response to an SMP's Get a Set with its data, and with no change of a port's state. */
struct mad *as_set(struct mad *response);

uint64_t read_be(const uint8_t *bytes, size_t count);
void write_be(uint8_t *bytes, size_t count, uint64_t value);

/* Of PortCounters, at that offset. */
uint64_t port_counter(uint16_t lid, uint8_t port, size_t offset, size_t count);
void set_lft_entry(uint16_t switch_lid, uint16_t lid, uint8_t port);

#endif
