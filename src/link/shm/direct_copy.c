// SPDX-License-Identifier: BSD-2-Clause
/*
 * The direct path's copies. Programs count on a card to move each aligned word whole and once. The
 * kernel copies piece by piece, and promises neither. On Intel's processors since Ice Lake its "rep
 * movsb" stutters: it copies the last byte a second time, and from the last cache line of a page
 * it goes byte by byte. What cannot be made safe takes the ring.
 */
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "link/direct.h"
#include "link/shm/peer.h"
#include "util/guarded_copy.h"

enum {
	PAGE = 4096,
};

#ifdef __x86_64__
#include <cpuid.h>

static bool is_intel_with_fast_short_movsb(void)
{
	const unsigned int extended_features = 7, fsrm = 1 << 4;
	unsigned int a, b, c, d;

	return __builtin_cpu_is("intel") &&
	       __get_cpuid_count(extended_features, 0, &a, &b, &c, &d) && (d & fsrm);
}
#else
static bool is_intel_with_fast_short_movsb(void)
{
	return false;
}
#endif

/* Remembered, because a virtual machine traps the question. */
static bool kernel_stutters(void)
{
	static _Atomic enum {
		UNKNOWN,
		NO,
		YES
	} answer;

	if (unlikely(vb_load(&answer) == UNKNOWN))
		vb_store(&answer, is_intel_with_fast_short_movsb() ? YES : NO);
	return vb_load(&answer) == YES;
}

/* Copies @range so many @times, one or two. The first byte goes to the guard page: see direct.c. */
static bool copy(long call, struct peer *peer, struct iovec *local, int pieces, struct iovec range,
		 int times)
{
	const struct iovec remote[] = { { vb_pointer(peer->in_mapping->guard), 1 }, range, range };
	char token = 0;
	long copied;

	local[0] = (struct iovec){ &token, 1 };
	copied = syscall(call, peer->pid, local, pieces + 1UL, remote, times + 1UL, 0UL);
	if (copied < 0 && errno != EFAULT)
		peer->direct_denied = true;
	return copied == (long)range.iov_len * times + 1;
}

/* Moves the last @length bytes out of the pieces that end with @piece. */
static bool cut_off(uint8_t *to, size_t length, struct iovec *piece)
{
	for (; length; piece--) {
		const size_t taken = vb_min(length, piece->iov_len);

		length -= taken;
		piece->iov_len -= taken;
		if (!vb_guarded_copy(to + length, (char *)piece->iov_base + piece->iov_len, taken))
			return false;
	}
	return true;
}

/*
 * The final word is a piece of its own, so that it lands last. Programs spin on it, and many clear
 * it at once, which a stutter undoes unless it stores a zero. But one byte alone is stored once,
 * and may go alone if it is all that the word says.
 */
bool vb_direct_write(struct vb_channel *channel, struct iovec *local, int pieces, uint64_t address,
		     size_t length)
{
	static const uint8_t zeros[sizeof(uint64_t)];
	VB_CACHE_ALIGNED uint8_t word[sizeof(uint64_t)]; /* not in a page's last line */
	const size_t word_length = vb_final_bytes(address, length), last = word_length - 1;
	struct peer *peer = to_peer(channel);

	if (!cut_off(word, word_length, &local[pieces]))
		return false;
	if (!word[last] || !kernel_stutters()) {
		local[++pieces] = (struct iovec){ word, word_length };
	} else if (!memcmp(word, zeros, last)) {
		local[++pieces] = (struct iovec){ word, last };
		local[++pieces] = (struct iovec){ word + last, 1 };
	} else {
		return false;
	}
	vb_store(&peer->in_mapping->visitor_wrote, true);
	return copy(SYS_process_vm_writev, peer, local, pieces,
		    (struct iovec){ vb_pointer(address), length }, 1);
}

static bool scatter(const struct iovec *piece, int pieces, const uint8_t *bytes)
{
	for (; pieces--; bytes += piece++->iov_len)
		if (!vb_guarded_place(piece->iov_base, bytes, piece->iov_len))
			return false;
	return true;
}

/*
 * The peer may be changing what we read, so it is read twice and must agree. A stutter would tear
 * both alike too often, and is given a byte to spare after the data.
 */
bool vb_direct_read(struct vb_channel *channel, struct iovec *local, int pieces, uint64_t address,
		    size_t length)
{
	const struct iovec range = { vb_pointer(address),
				     length + ((address + length) % PAGE != 0) };
	uint8_t bytes[2 * (VB_DIRECT_MAX_READ + 1)];
	struct iovec both[2] = { [1] = { bytes, 2 * range.iov_len } };

	return length <= VB_DIRECT_MAX_READ &&
	       copy(SYS_process_vm_readv, to_peer(channel), both, 1, range, 2) &&
	       !memcmp(bytes, bytes + range.iov_len, length) && scatter(local + 1, pieces, bytes);
}
