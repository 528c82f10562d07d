/* SPDX-License-Identifier: BSD-2-Clause */
/* The program by which the kernel picks one of the members' sockets for a packet. */
#ifndef VB_LINK_ROCE_STEERING_H
#define VB_LINK_ROCE_STEERING_H

#include <limits.h>

#include "util/compiler.h"

/* As much of the connection manager's messages as it takes to find their receiver. */
enum {
	MAD_BYTES = 256,
	MAD_ATTRIBUTE = 16,
	MAD_DATA = 24,
	ATTRIBUTE_REQ = 0x10,
	ATTRIBUTE_REJ = 0x12,
	ATTRIBUTE_SIDR_REQ = 0x17,
	ATTRIBUTE_SIDR_REP = 0x18,
	SERVICE_ID = MAD_DATA + 8,
	RECEIVER_ID = MAD_DATA + 4,
	SIDR_REQUEST_ID = MAD_DATA,
	BLOCK_BYTES = 2, /* at the start of an id */
};

enum {
	ROLL_CALL_OPCODE = 0xff /* no packet has it */
};

/* Goes to the socket that has this index. It never leaves the host. */
struct roll_call {
	uint8_t opcode, reserved[3];
	uint32_t index; /* in network order */
};

/* Maps the program's file. Returns 0 or negative errno. */
int steering_open(void);
void steering_close(bool forked);
void steering_path(char path[PATH_MAX]);

/* Once our socket is bound, with an index that is no lower than its own. */
void steering_start(uint32_t index);
uint32_t steering_index(void);
void steering_lower_index(uint32_t index);
/* Gives the kernel our latest change again, in case an older program has overtaken it. */
void steering_confirm(bool for_the_last_time);

/* What is ours. If the program is full, its packets go to any member, which passes them on. */
void steering_add_block(uint32_t block);
void steering_add_service(uint64_t service_id);
void steering_remove_service(uint64_t service_id);

#endif
