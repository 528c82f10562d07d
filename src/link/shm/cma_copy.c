// SPDX-License-Identifier: BSD-2-Clause
/*
 * The copy of CMA. Programs spin on the final word of a WRITE, and many clear it at once, so
 * it must land last, whole and once. The kernel copies each piece by itself and in order, but how
 * depends on the processor. A final word of a size that it may tear or repeat takes the ring.
 */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "link/cma.h"
#include "link/shm/peer.h"
#include "util/guarded_copy.h"
#include "util/word_copy.h"

enum {
	HALF_PAGE = 2048
};

#define SIZE(bytes) (1U << (bytes))

#ifdef __x86_64__
#include <cpuid.h>

static bool has_fast_short_movsb(void)
{
	const unsigned int extended_features = 7, fsrm = 1 << 4;
	unsigned int a, b, c, d;

	return __get_cpuid_count(extended_features, 0, &a, &b, &c, &d) && (d & fsrm);
}

static bool is_zen_3_to_5(void)
{
	unsigned int signature, b, c, d, family;

	__cpuid(1, signature, b, c, d);
	family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
	return __builtin_cpu_is("amd") && (family == 0x19 || family == 0x1a);
}

/*
 * Without FSRM, Linux copies a short piece by moves of 8 bytes, and the rest byte by byte. With
 * it, Linux uses "rep movsb". On Intel's processors that stores the last of several bytes twice.
 * On Zen it is one store for a power of two, unless the source is just below it within its page.
 */
static unsigned int find_whole_sizes(void)
{
	if (!has_fast_short_movsb())
		return SIZE(1) | SIZE(8);
	return is_zen_3_to_5() ? SIZE(1) | SIZE(2) | SIZE(4) | SIZE(8) : SIZE(1);
}
#else
/* Elsewhere the pieces need not even become visible in order. */
static unsigned int find_whole_sizes(void)
{
	return 0;
}
#endif

/* Remembered, because a virtual machine traps the question. */
static unsigned int whole_sizes(void)
{
	static _Atomic unsigned int sizes;

	if (unlikely(!vb_load(&sizes)))
		vb_store(&sizes, find_whole_sizes() | SIZE(0));
	return vb_load(&sizes);
}

bool vb_cma_lands_whole(uint64_t address, size_t length)
{
	const size_t final = vb_final_bytes(address, length);

	return (whole_sizes() & SIZE(final)) && !((address + length) % final);
}

/* By measurement, Zen's "rep movsb" loads words whole if they keep their places in a cache line. */
bool vb_loan_keeps_words(uint64_t from, uint64_t to)
{
	const bool is_zen = whole_sizes() & SIZE(2);

	return is_zen && !(from % sizeof(uint64_t)) && !((from - to) % VB_CACHE_LINE);
}

/* The first byte passes a guard page (see cma.c), for which @local[0] is kept. */
static int copy_pieces(struct peer *peer, enum cma_direction direction, struct iovec *local,
		       size_t pieces, uint64_t address, size_t length)
{
	const struct iovec remote[] = { { vb_pointer(guard_to_pass(peer)), 1 },
					{ vb_pointer(address), length } };
	uint8_t token = 0;
	long copied;

	local[0] = (struct iovec){ &token, 1 };
	copied = syscall(direction == CMA_PUSH ? SYS_process_vm_writev : SYS_process_vm_readv,
			 peer->pid, local, pieces, remote, ARRAY_SIZE(remote), 0UL);
	if (copied >= 0)
		return copied == (long)length + 1 ? 0 : -EFAULT;
	if (errno == EFAULT) {
		guard_was_closed(peer);
		return -EAGAIN;
	}
	peer->cma_denied = true;
	return -EPERM;
}

int cma_copy(struct peer *peer, enum cma_direction direction, void *local, uint64_t remote,
	     size_t length)
{
	struct iovec pieces[2] = { [1] = { local, length } };

	return copy_pieces(peer, direction, pieces, ARRAY_SIZE(pieces), remote, length);
}

/* Moves the last @length bytes out of the pieces that end with @piece. */
static bool cut_off(uint8_t *to, size_t length, struct iovec *piece)
{
	for (; length; piece--) {
		const size_t taken = vb_min(length, piece->iov_len);

		length -= taken;
		piece->iov_len -= taken;
		if (!vb_guarded_fetch(to + length, (char *)piece->iov_base + piece->iov_len, taken))
			return false;
	}
	return true;
}

/* The final word is a piece of its own. */
bool vb_cma_write(struct vb_channel *channel, struct iovec *local, int pieces, uint64_t address,
		  size_t length)
{
	struct peer *peer = to_peer(channel);
	const size_t final = vb_final_bytes(address, length);
	uint64_t room[HALF_PAGE / sizeof(uint64_t) + 1];
	/* Of its two ends, the one whose place in the page is far from the final word's. */
	const bool near =
		(address + length - (uintptr_t)room + HALF_PAGE / 2) % (2 * HALF_PAGE) < HALF_PAGE;
	uint8_t *word = (uint8_t *)room + (near ? HALF_PAGE : 0);

	if (!vb_cma_lands_whole(address, length) || !cut_off(word, final, &local[pieces]))
		return false;
	local[pieces + 1] = (struct iovec){ word, final };
	vb_store(&peer->in_mapping->visitor_wrote, true);
	return !copy_pieces(peer, CMA_PUSH, local, pieces + 2UL, address, length);
}
