/* SPDX-License-Identifier: BSD-2-Clause */
/* What the block target and its client say to each other. */
#ifndef BLOCK_TARGET_PROTOCOL_H
#define BLOCK_TARGET_PROTOCOL_H

#include <linux/types.h>

enum {
	BLOCK_BYTES = 4096,
	DISK_BLOCKS = 256,
	MAX_BLOCKS = 16, /* in one command */
	QUEUE_DEPTH = 8, /* commands of one client in flight */
};

enum operation {
	BLOCK_READ,
	BLOCK_WRITE
};

/* The target moves the data itself, to or from the client's buffer. */
struct command {
	__u64 address;
	__u32 rkey;
	__u32 tag;
	__u32 operation;
	__u32 first_block;
	__u32 blocks;
};

struct reply {
	__u32 tag;
	__s32 error; /* 0 or an errno value */
};

#endif
