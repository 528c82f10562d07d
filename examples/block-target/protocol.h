/* SPDX-License-Identifier: BSD-2-Clause */
/* What the block target and its client say to each other. */
#ifndef BLOCK_TARGET_PROTOCOL_H
#define BLOCK_TARGET_PROTOCOL_H

#include <stdint.h>

enum {
	BLOCK_SIZE = 4096,
	DISK_BLOCKS = 256,
	MAX_BLOCKS = 16, /* in one command */
	QUEUE_DEPTH = 8, /* commands in flight */
	PORT = 1,
};

/* Exchanged over a Unix socket. The connection ends when the client closes that. */
struct hello {
	uint8_t gid[16];
	uint32_t qp_num;
	uint16_t lid;
};

enum operation {
	BLOCK_READ,
	BLOCK_WRITE
};

/* The target moves the data itself, to or from the client's buffer. */
struct command {
	uint64_t address;
	uint32_t rkey;
	uint32_t tag;
	uint32_t operation;
	uint32_t first_block;
	uint32_t blocks;
};

struct reply {
	uint32_t tag;
	int32_t error; /* 0 or an errno value */
};

#endif
