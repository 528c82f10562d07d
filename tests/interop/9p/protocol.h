/* SPDX-License-Identifier: BSD-2-Clause */
/* The two messages of 9P that the test uses, as 9P2000's read(5) lays them out. Little-endian. */
#ifndef TESTS_INTEROP_9P_PROTOCOL_H
#define TESTS_INTEROP_9P_PROTOCOL_H

#include <linux/types.h>

enum {
	TREAD = 116,
	RREAD,
	TWRITE,
	RWRITE,
	MESSAGE_BYTES = 64 << 10,
	FILE_BYTES = 4 << 20,
	DEPTH = 32, /* requests in flight, which is the transport's default */
};

struct header {
	__le32 size;
	__u8 type;
	__le16 tag;
} __attribute__((packed));

struct request {
	struct header header;
	__le32 fid;
	__le64 offset;
	__le32 count;
	__u8 data[];
} __attribute__((packed));

struct response {
	struct header header;
	__le32 count;
	__u8 data[];
} __attribute__((packed));

#endif
