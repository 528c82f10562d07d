// SPDX-License-Identifier: BSD-2-Clause
/* Words that a program spins on, clears or changes while the device moves them. */
#include "support/harness.h"

#define EACH_BYTE UINT64_C(0x0101010101010101)

/* Processors' string copies go wrong in different ways for each: see link/shm/cma_copy.c. */
static const struct {
	const char *name;
	uint64_t mask;
	uint32_t second_piece;
} signals[] = {
	{ "a counter", 0x00ffffffffffffff, 0 },
	{ "a counter in two pieces", 0x00ffffffffffffff, 5 },
	{ "a flag in the last byte", 0xff00000000000000, 0 },
	{ "a whole word", UINT64_MAX, 0 },
};

/* With no pause between looks, because a torn word heals in nanoseconds. */
static uint64_t catch_word(const void *address)
{
	uint64_t word = 0;

	for (int looks = 0; !word && looks < 10000; looks++)
		word = peek_word(address);
	return word;
}

TEST_EACH(a_word_from_the_end_of_a_page_lands_whole_and_once, signals)
{
	struct endpoint *ep = connected_pair();
	const size_t source = getpagesize() - 8, first_piece = 8 - row->second_piece;
	struct ibv_sge pieces[] = { sge_at(ep, source, first_piece),
				    sge_at(ep, source + first_piece, row->second_piece) };

	for (uint64_t round = 0; round < 2000; round++) {
		uint64_t sent, seen;

		fill_pattern(&sent, 8, round);
		sent &= htole64(row->mask);
		if (round % 2 == (uint64_t)my_rank()) {
			memcpy(ep->buf + source, &sent, 8);
			complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .sges = pieces,
				      .sge_count = row->second_piece ? 2 : 1);
			continue;
		}
		await_true((seen = catch_word(ep->buf)));
		poke_word(ep->buf, 0);
		assert_int_equal(seen, sent);
	}
}

enum {
	DONE = 40 * KIB, /* the flag that ends a peer's loop */
	STREAM_MS = 25
};

static void end_peers_loop(struct endpoint *ep)
{
	ep->buf[DONE] = 1;
	complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .offset = DONE, .length = 1,
		      .remote_offset = DONE);
}

static const struct shape {
	const char *name;
	uint32_t offset, length;
} shapes[] = {
	{ "2 bytes", 0, 2 },
	{ "2 bytes, not aligned", 3, 2 },
	{ "3 bytes", 0, 3 },
	{ "4 bytes", 0, 4 },
	{ "4 bytes, the upper half", 4, 4 },
	{ "4 bytes, not aligned", 1, 4 },
	{ "6 bytes", 2, 6 },
	{ "7 bytes", 0, 7 },
	{ "8 bytes", 0, 8 },
	{ "a body and 4 bytes", 0, 100 },
	{ "a body and 5 bytes", 0, 69 },
	{ "in two packets of one MTU", 4, KIB + 4 },
	{ "in two packets of the ring", 4, 32 * KIB + 4 },
};

static size_t final_word(const struct shape *shape)
{
	return (shape->offset + shape->length - 1) / 8 * 8;
}

/* The bytes of that word which the WRITE covers. */
static uint64_t final_mask(const struct shape *shape)
{
	uint8_t bytes[8];
	uint64_t mask;

	for (size_t i = 0; i < 8; i++)
		bytes[i] = final_word(shape) + i - shape->offset < shape->length ? 0xff : 0;
	memcpy(&mask, bytes, 8);
	return mask;
}

TEST_EACH(a_final_word_of_any_shape_lands_whole, shapes, ALSO_WITHOUT_PROCESS_VM)
{
	const uint64_t mask = final_mask(row);
	struct endpoint *ep = connected_pair();

	while (is_peer() && !peek_byte(ep->buf + DONE)) {
		const uint64_t word = peek_word(ep->buf + final_word(row));
		const uint8_t byte = word >> __builtin_ctzll(mask);

		if (word != (byte * EACH_BYTE & mask))
			fail_msg("the word was %#llx", (unsigned long long)word);
	}
	if (is_peer())
		return;
	for (int64_t round = 0, end = now_ms() + STREAM_MS; round < 10 || now_ms() < end; round++) {
		memset(ep->buf, (uint8_t)round, row->length);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = row->length,
			      .remote_offset = row->offset);
	}
	end_peers_loop(ep);
}

TEST_EACH(a_final_word_of_any_shape_lands_last_and_once, shapes)
{
	struct endpoint *ep = connected_pair(.size = 128 * KIB);
	const size_t outbox = 64 * KIB, word = final_word(row);

	for (uint64_t round = 0; round < 40; round++) {
		const uint8_t *sent = ep->buf + outbox;
		uint64_t seen;

		fill_pattern(ep->buf + outbox + row->offset, row->length, round);
		if (round % 2 == (uint64_t)my_rank()) {
			complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE,
				      .offset = outbox + row->offset, .length = row->length,
				      .remote_offset = row->offset);
			continue;
		}
		await_true((seen = catch_word(ep->buf + word)));
		poke_word(ep->buf + word, 0);
		assert_int_equal(seen, peek_word(sent + word));
		assert_ok(memcmp(ep->buf, sent, word));
	}
}

TEST(a_write_spares_the_changing_bytes_beside_it, ALSO_WITHOUT_PROCESS_VM)
{
	struct endpoint *ep = connected_pair();
	volatile uint8_t *beside = ep->buf + 3;

	for (uint8_t count = 0; is_peer() && !peek_byte(ep->buf + DONE); *beside = ++count)
		if (*beside != count)
			fail_msg("an increment was undone");
	if (is_peer())
		return;
	for (int64_t end = now_ms() + STREAM_MS; now_ms() < end;)
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .length = 3);
	end_peers_loop(ep);
}

static const struct {
	const char *name;
	uint32_t offset, length, word;
} readings[] = {
	{ "alone", 128, 8, 0 },
	{ "at the end of a page", 4088, 8, 0 },
	{ "the last of a cache line", 128, 64, 56 },
	{ "before a short tail", 128, 12, 0 },
	{ "after a short head", 124, 12, 4 },
	{ "in a range that is not aligned", 125, 1000, 67 },
	{ "at the end of a whole packet", 125, KIB, 1011 },
};

TEST_EACH(a_read_gets_a_changing_word_whole, readings)
{
	struct endpoint *ep = connected_pair();

	if (is_peer()) {
		for (uint8_t count = 0; !peek_byte(ep->buf + DONE); count++)
			poke_word(ep->buf + row->offset + row->word, count * EACH_BYTE);
		return;
	}
	for (int i = 0; i < 1000; i++) {
		uint64_t word;

		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .length = row->length,
			      .remote_offset = row->offset);
		memcpy(&word, ep->buf + row->word, sizeof(word));
		assert_int_equal(word, (uint8_t)word * EACH_BYTE);
	}
	end_peers_loop(ep);
}

TEST(every_short_range_moves_exactly)
{
	struct endpoint *ep = open_endpoint();
	uint8_t *source = ep->buf, *target = ep->buf + 4 * KIB;

	connect_locally(ep, ep);
	fill_pattern(source, 4 * KIB, 1);
	for (uint32_t shape = 0; shape < 8 * 8 * 48; shape++) {
		const uint32_t from = shape % 8, to = shape / 8 % 8;
		const uint32_t length = shape / 64 + (shape / 64 < 40 ? 0 : KIB);

		memset(target, 0, 2 * KIB);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_READ, .offset = 4 * KIB + to,
			      .length = length, .remote_offset = from);
		assert_zero(target, to);
		assert_ok(memcmp(target + to, source + from, length));
		assert_zero(target + to + length, 64);
		memset(target, 0, 2 * KIB);
		complete_send(ep, IBV_WC_SUCCESS, IBV_WR_RDMA_WRITE, .offset = from,
			      .length = length, .remote_offset = 4 * KIB + to);
		assert_zero(target, to);
		assert_ok(memcmp(target + to, source + from, length));
		assert_zero(target + to + length, 64);
	}
}
