// SPDX-License-Identifier: BSD-2-Clause
/*
 * Membership and claims. Each key has a range of offsets in the fabric's file, far past its end.
 * An exclusive claim locks the range's first M bytes, M being the member's number, so any two
 * collide and the lock's length names the owner. A group's member locks byte M alone.
 */
#include "link/fabric.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "link/fabric_file.h"
#include "util/descriptor.h"
#include "util/fabric_dir.h"

enum {
	KEY_BITS = 40,
	RANGE_BITS = 17,
	RANGE = 1 << RANGE_BITS,
	FILE_BYTES = 4096
};

_Static_assert(sizeof(struct fabric_page) <= FILE_BYTES, "the page must fit its file");
_Static_assert(sizeof(off_t) == 8, "claims need 64-bit offsets");

/* Files that last as long as a claim, named by prefix and key. */
static const char *const file_prefix[] = {
	[VB_CLAIM_BLOCK] = "member-",
	[VB_CLAIM_XRC_TARGET] = "xrc-",
	[VB_CLAIM_STORE] = "store-",
};

struct fabric_page *fabric_page;

static struct {
	int dir;
	int claims;
	int probe; /* a second description of the file, from which our own claims show too */
	uint32_t member;
} fabric = { -1, -1, -1, 0 };

static off_t range_of(enum vb_claim_space space, uint64_t key)
{
	return (off_t)(((uint64_t)space << KEY_BITS | (key & ((UINT64_C(1) << KEY_BITS) - 1)))
		       << RANGE_BITS);
}

static int set_lock(short type, off_t start, off_t length)
{
	struct flock lock = { .l_type = type, .l_start = start, .l_len = length };

	if (!vb_fds_intact())
		return -EBADF;
	if (!fcntl(fabric.claims, F_OFD_SETLK, &lock))
		return 0;
	return errno == EAGAIN || errno == EACCES ? -EADDRINUSE : -errno;
}

/* Finds any one lock in a range. */
static bool find_lock(off_t start, off_t length, struct flock *lock)
{
	*lock = (struct flock){ .l_type = F_WRLCK, .l_start = start, .l_len = length };
	return length > 0 && !fcntl(fabric.probe, F_OFD_GETLK, lock) && lock->l_type != F_UNLCK;
}

int vb_claim(enum vb_claim_space space, uint64_t key)
{
	return set_lock(F_WRLCK, range_of(space, key), fabric.member);
}

uint32_t vb_claim_owner(enum vb_claim_space space, uint64_t key)
{
	struct flock lock;

	return find_lock(range_of(space, key), 1, &lock) && lock.l_len < VB_BLOCKS ? lock.l_len : 0;
}

bool claim_is_held(int file, enum vb_claim_space space, uint64_t key)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = range_of(space, key), .l_len = 1 };

	return !fcntl(file, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK && lock.l_len < VB_BLOCKS;
}

int vb_group_join(enum vb_claim_space space, uint64_t key)
{
	return set_lock(F_WRLCK, range_of(space, key) + fabric.member, 1);
}

uint32_t vb_group_next(enum vb_claim_space space, uint64_t key, uint32_t after)
{
	const off_t range = range_of(space, key);
	off_t lowest = VB_BLOCKS;
	struct flock lock;

	while (find_lock(range + after + 1, lowest - after - 1, &lock))
		lowest = lock.l_start - range;
	return lowest > after && lowest < VB_BLOCKS ? lowest : 0;
}

void vb_release(enum vb_claim_space space, uint64_t key)
{
	set_lock(F_UNLCK, range_of(space, key), RANGE);
}

uint64_t vb_claim_key(const void *name, size_t length)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325); /* FNV-1a */

	for (size_t i = 0; i < length; i++)
		hash = (hash ^ ((const uint8_t *)name)[i]) * UINT64_C(0x100000001b3);
	return hash ^ hash >> KEY_BITS;
}

void vb_claim_file(enum vb_claim_space space, uint32_t key, char name[VB_CLAIM_FILE_BYTES])
{
	snprintf(name, VB_CLAIM_FILE_BYTES, "%s%x", file_prefix[space], key);
}

bool claim_file_key(enum vb_claim_space space, const char *name, uint32_t *key)
{
	const char *prefix = file_prefix[space];

	if (!prefix || strncmp(name, prefix, strlen(prefix)) != 0)
		return false;
	*key = strtoul(name + strlen(prefix), NULL, 16);
	return true;
}

void vb_claim_file_remove(enum vb_claim_space space, uint32_t key)
{
	char name[VB_CLAIM_FILE_BYTES];

	/* Holding the whole range shows that nobody else has a claim, and keeps it so. */
	if (!set_lock(F_WRLCK, range_of(space, key), RANGE)) {
		vb_claim_file(space, key, name);
		unlinkat(fabric.dir, name, 0);
	}
	vb_release(space, key);
}

/* Blocks rotate, so that a number which a peer still holds is not soon someone else's. */
int vb_fabric_claim_block(void)
{
	for (int tries = 0; tries < VB_BLOCKS; tries++) {
		/* Block 0 has the special QPs, and the last one the multicast QP. */
		uint32_t block =
			atomic_fetch_add(&fabric_page->last_block, 1) % (VB_BLOCKS - 2) + 1;
		int err = -EADDRINUSE;

		if (!vb_claim_owner(VB_CLAIM_BLOCK, block))
			err = set_lock(F_WRLCK, range_of(VB_CLAIM_BLOCK, block),
				       fabric.member ?: block);
		if (err != -EADDRINUSE)
			return err ?: (int)block;
	}
	return -ENOMEM;
}

bool vb_fabric_block_was_claimed(uint32_t block)
{
	return block && block <= vb_load(&fabric_page->last_block);
}

/* Removes the files that killed members left. */
static void sweep(void)
{
	DIR *dir = opendir(vb_fabric_dir_path());

	if (!dir)
		return;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		for (size_t space = 0; space < ARRAY_SIZE(file_prefix); space++) {
			uint32_t key;

			if (claim_file_key(space, entry->d_name, &key))
				vb_claim_file_remove(space, key);
		}
	}
	closedir(dir);
}

static int map_file(void)
{
	const int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW;
	void *page;
	int err;

	fabric.claims = vb_fd_keep(openat(fabric.dir, FABRIC_FILE, flags | O_CREAT, 0600));
	if (fabric.claims < 0)
		return -errno;
	fabric.probe = vb_fd_keep(openat(fabric.dir, FABRIC_FILE, flags));
	if (fabric.probe < 0)
		return -errno;
	err = vb_file_reserve(fabric.claims, 0, FILE_BYTES);
	if (err)
		return err;
	/* A mapping holds its description open, also in a forked child: this one has no locks. */
	page = mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fabric.probe, 0);
	if (page == MAP_FAILED)
		return -errno;
	fabric_page = page;
	return 0;
}

/* What another version left is taken over, unless its members are still there. */
static int check_version(struct vb_reason *why)
{
	uint32_t found = 0;
	struct flock lock;

	if (atomic_compare_exchange_strong(&fabric_page->version, &found, FABRIC_VERSION) ||
	    found == FABRIC_VERSION)
		return 0;
	if (find_lock(0, INT64_MAX, &lock) && vb_load(&fabric_page->version) != FABRIC_VERSION) {
		vb_reason_set(
			why,
			"the fabric %s is in use by another version of Verbatim (format %u, not %u): end its programs, or name another with --fabric",
			vb_fabric_dir_path(), found, FABRIC_VERSION);
		return -EPROTO;
	}
	for (int i = 0; i < VB_COUNTER_COUNT; i++)
		vb_store(&fabric_page->counters[i], 0);
	vb_store(&fabric_page->version, FABRIC_VERSION);
	return 0;
}

static int join(struct vb_reason *why)
{
	int result = vb_fabric_dir_open(why);

	if (result < 0)
		return result;
	fabric.dir = vb_fd_keep(result);
	result = map_file();
	if (result) {
		vb_reason_set(why, "cannot use %s/" FABRIC_FILE ": %s", vb_fabric_dir_path(),
			      strerror(-result));
		return result;
	}
	result = check_version(why);
	if (result)
		return result;
	sweep();
	result = vb_fabric_claim_block();
	if (result < 0) {
		vb_reason_set(why,
			      "cannot lock a file in %s: %s; name a local directory with --fabric",
			      vb_fabric_dir_path(), strerror(-result));
		return result;
	}
	fabric.member = result;
	vb_fd_set_sentinel(fabric.claims);
	return 0;
}

int vb_fabric_join(void)
{
	struct vb_reason why;
	int err = join(&why);

	if (err) {
		vb_say("%s", why.text);
		vb_fabric_forget();
	}
	return err;
}

void vb_fabric_leave(void)
{
	vb_claim_file_remove(VB_CLAIM_BLOCK, fabric.member);
	/* Closing would not do if a child that has not yet called exec shares the description. */
	set_lock(F_UNLCK, 0, 0);
	vb_fabric_forget();
}

void vb_fabric_forget(void)
{
	if (fabric_page)
		munmap(fabric_page, FILE_BYTES);
	fabric_page = NULL;
	vb_fd_close(&fabric.probe);
	vb_fd_close(&fabric.dir);
	if (!vb_fds_intact())
		fabric.claims = -1;
	vb_fd_set_sentinel(-1);
	vb_fd_close(&fabric.claims);
	fabric.member = 0;
}

uint32_t vb_fabric_member(void)
{
	return fabric.member;
}

int vb_fabric_dir(void)
{
	return fabric.dir;
}
