// SPDX-License-Identifier: BSD-2-Clause
/* A ring that has grown gives its pages back when the budget falls, but never unread data. */
#include <sys/mman.h>

#include "support/harness.h"

/* The library keeps these to itself, and the public API would need dozens of processes. */
#include "link/shm/ring.c"
#include "link/shm/store_choice.c"

static struct ring_writer writer;
static struct ring_reader reader;

static size_t resident_data(void)
{
	unsigned char pages[RING_MAX_DATA / 4096];
	size_t bytes = 0;

	assert_ok(mincore(writer.ring->data, RING_MAX_DATA, pages));
	for (size_t i = 0; i < RING_MAX_DATA / 4096; i++)
		bytes += pages[i] & 1 ? 4096 : 0;
	return bytes;
}

static unsigned int fill(uint32_t limit)
{
	unsigned int count = 0;

	for (void *room; (room = ring_reserve(&writer, RING_MAX_PAYLOAD, false, limit)); count++) {
		fill_pattern(room, RING_MAX_PAYLOAD, count);
		ring_commit(&writer, &(struct vb_header){ .length = RING_MAX_PAYLOAD });
	}
	assert_true(count > 0);
	return count;
}

static void drain(unsigned int count)
{
	struct vb_packet packet;

	for (unsigned int i = 0; i < count; i++) {
		assert_int_equal(ring_peek(&reader, &packet, 1), 1);
		assert_pattern(packet.payload, RING_MAX_PAYLOAD, i);
		ring_consume(&reader, 1);
	}
}

TEST(only_an_empty_ring_shrinks)
{
	unsigned int count;

	if (getpagesize() != 4096)
		skip_test("the data area is aligned for pages of 4 KiB");
	reader.ring = mmap(NULL, sizeof(struct ring), PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	assert_true(reader.ring != MAP_FAILED);
	ring_writer_init(&writer, reader.ring);
	count = fill(RING_MAX_DATA);
	ring_trim(&writer, 0);
	assert_int_equal(resident_data(), RING_MAX_DATA);
	drain(count);
	ring_trim(&writer, 0);
	drain(fill(0));
	assert_int_equal(resident_data(), RING_MIN_DATA);
}
