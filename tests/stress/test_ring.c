// SPDX-License-Identifier: BSD-2-Clause
/* The ring by itself: the order of piggybacks, and giving pages back when the budget falls. */
#include <sys/mman.h>

#include "support/harness.h"

/* The library keeps these to itself, and the public API cannot steer a ring so finely. */
#include "util/compiler.h"
#undef VB_INLINE
#define VB_INLINE
#include "link/shm/ring_reader.c"
#include "link/shm/ring_writer.c"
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

static unsigned int fill(void)
{
	unsigned int count = 0;

	for (void *room; (room = ring_reserve(&writer, RING_MAX_PAYLOAD, false)); count++) {
		fill_pattern(room, RING_MAX_PAYLOAD, count);
		ring_commit(&writer, &(struct vb_header){ .length = RING_MAX_PAYLOAD }, 0);
	}
	assert_true(count > 0);
	return count;
}

static void drain(unsigned int count)
{
	struct vb_packet packets[2];

	for (unsigned int i = 0; i < count; i++) {
		assert_int_equal(ring_peek(&reader, packets, 2), 1);
		assert_pattern(packets->payload, RING_MAX_PAYLOAD, i);
		ring_consume(&reader);
	}
}

static void open_ring(void)
{
	reader.ring = mmap(NULL, sizeof(struct ring), PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	assert_true(reader.ring != MAP_FAILED);
	ring_writer_init(&writer, reader.ring, RING_SLOTS, RING_MIN_DATA);
}

TEST(a_data_area_that_shrinks_gives_its_pages_back)
{
	unsigned int count;

	if (getpagesize() != 4096)
		skip_test("the data area is aligned for pages of 4 KiB");
	open_ring();
	ring_resize_data(&writer, RING_MAX_DATA);
	count = fill();
	assert_false(ring_is_empty(&writer));
	assert_int_equal(resident_data(), RING_MAX_DATA);
	drain(count);
	assert_true(ring_is_empty(&writer));
	ring_resize_data(&writer, 128 * KIB);
	drain(fill());
	assert_int_equal(resident_data(), 128 * KIB);
}

TEST(every_slot_has_its_turn_in_each_lap)
{
	bool used[RING_SLOTS] = { false };

	open_ring();
	for (uint32_t index = UINT32_MAX - 100, left = RING_SLOTS; left; index++, left--)
		used[ring_slot(writer.ring, index) - writer.ring->slots] = true;
	assert_null(memchr(used, false, sizeof(used)));
}

/* What was written. Each PSN is the packet's place here. */
static struct vb_header written[20000];

static void write_one(struct random *random, uint32_t psn)
{
	const uint32_t qpn = random_between(random, 0, 7) ? 1 : 2;
	const bool ack = random_between(random, 0, 2);

	written[psn] = (struct vb_header){ ack ? VB_OP_ACK : VB_OP_SEND, .dest_qpn = qpn,
					   .src_qpn = qpn + 10, .psn = psn };
	if (ack && ring_leave_piggyback(&writer, written[psn].ends, psn))
		return;
	assert_non_null(ring_reserve(&writer, 0, ack));
	ring_commit(&writer, &written[psn], random_between(random, 0, 1) ? SLOT_IN_STREAM : 0);
}

/* Returns the PSN that is expected next. */
static uint32_t read_batch(uint32_t next)
{
	struct vb_packet packets[4];
	const unsigned int count = ring_peek(&reader, packets, ARRAY_SIZE(packets));

	for (unsigned int i = 0; i < count; i++, next++) {
		const struct vb_header *header = &packets[i].header;

		assert_true(header->psn >= next);
		for (; next < header->psn; next++) {
			assert_int_equal(written[next].op, VB_OP_ACK);
			assert_int_equal(header->op, VB_OP_ACK);
			assert_int_equal(header->dest_qpn, written[next].dest_qpn);
		}
		assert_int_equal(header->op, written[next].op);
		assert_int_equal(header->dest_qpn, written[next].dest_qpn);
		assert_int_equal(header->src_qpn, written[next].src_qpn);
	}
	ring_consume(&reader);
	return next;
}

TEST(piggybacks_come_once_and_in_order_unless_the_next_supersedes_them)
{
	struct random random = random_stream(0);
	uint32_t next = 0;

	open_ring();
	for (uint32_t psn = 0; psn < ARRAY_SIZE(written); psn++) {
		if (!random_between(&random, 0, 50) && ring_is_empty(&writer))
			ring_resize_slots(&writer, RING_SLOTS >> random_between(&random, 0, 2));
		write_one(&random, psn);
		while (random_between(&random, 0, 1))
			next = read_batch(next);
	}
	for (int batch = 0; batch < RING_SLOTS; batch++)
		next = read_batch(next);
	assert_int_equal(next, ARRAY_SIZE(written));
}
