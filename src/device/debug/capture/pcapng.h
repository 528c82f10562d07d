/* SPDX-License-Identifier: BSD-2-Clause */
/* A pcapng file of Ethernet frames that is whole at every moment. The caller serializes. */
#ifndef VB_DEVICE_DEBUG_CAPTURE_PCAPNG_H
#define VB_DEVICE_DEBUG_CAPTURE_PCAPNG_H

#include "util/explain.h"

struct pcapng {
	int fd;
	uint64_t limit; /* of the file's size */
	/* Offsets. Blocks end at `used`, where a filler begins; more follow up to `size`. */
	uint64_t used, filler_end, size;
	uint8_t *window; /* maps the file from window_start to its size */
	uint64_t window_start;
};

struct pcapng_frame {
	const void *bytes;
	uint32_t captured, length;
	uint64_t time; /* in ns since 1970 */
	bool outbound;
	const char *comment; /* or NULL */
};

/*
 * Adds a section to the file. All return 0 or negative errno: -EWOULDBLOCK if another process
 * is writing the file, -ESPIPE if it is no regular one, and -EFBIG at the limit.
 */
int pcapng_open(struct pcapng *file, const char *path, bool keep, uint64_t limit, uint32_t snap,
		const char *interface);
int pcapng_write(struct pcapng *file, const struct pcapng_frame *frame);
/* Fails as pcapng_open() would, and adds nothing. */
int pcapng_try(const char *path, bool keep, uint64_t limit);

/* Cuts the fillers off. Writing may go on. */
void pcapng_trim(struct pcapng *file);
void pcapng_close(struct pcapng *file);

#endif
