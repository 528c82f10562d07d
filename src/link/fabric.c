// SPDX-License-Identifier: BSD-2-Clause
/*
 * Membership. For as long as it lives, each member locks one byte of the fabric's file, which its
 * number and its ticket name. Nobody else wants that byte, so nobody waits for it.
 */
#include "link/fabric.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "link/fabric_file.h"
#include "util/descriptor.h"
#include "util/fabric_dir.h"

_Static_assert(sizeof(off_t) == 8, "members' locks need 64-bit offsets");

struct fabric_page *fabric_page;

static struct {
	int dir, file;
	uint32_t ticket;
} fabric = { -1, -1, 0 };

static off_t byte_of(uint32_t member, uint32_t ticket)
{
	return (off_t)member << 32 | ticket;
}

static int set_life_lock(short type)
{
	struct flock lock = { .l_type = type,
			      .l_start = byte_of(vb_fabric_member(), fabric.ticket),
			      .l_len = 1 };

	return fcntl(fabric.file, F_OFD_SETLK, &lock) ? -errno : 0;
}

/* Through another description than @file. A @length of 0 has no end. */
static int is_locked(int file, off_t start, off_t length)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = start, .l_len = length };

	return fcntl(file, F_OFD_GETLK, &lock) ? -errno : lock.l_type != F_UNLCK;
}

uint32_t fabric_ticket(void)
{
	return fabric.ticket;
}

/* The dead lose their claims, so whoever is in doubt lives. */
bool fabric_ticket_lives(uint32_t ticket)
{
	return ticket == fabric.ticket ||
	       is_locked(fabric.file, byte_of(fabric_ticket_block(ticket), ticket), 1) ||
	       !vb_fds_intact();
}

bool fabric_member_lives(int file, uint32_t member)
{
	return is_locked(file, byte_of(member, 0), byte_of(1, 0)) > 0;
}

void fabric_show_space(enum vb_claim_space space)
{
	struct flock lock = { .l_type = F_RDLCK, .l_start = (off_t)space << 57, .l_len = 1 };

	if (space == VB_CLAIM_LISTENER || space == VB_CLAIM_MULTICAST)
		fcntl(fabric.file, F_OFD_SETLK, &lock);
}

int fabric_file_reserve(size_t bytes)
{
	int cancel_state, err;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	err = vb_file_reserve(fabric.file, 0, bytes);
	pthread_setcancelstate(cancel_state, NULL);
	return err;
}

static uint32_t draw_ticket(void)
{
	uint32_t ticket;

	do
		ticket = atomic_fetch_add(&fabric_page->tickets, 1) + 1;
	while (!ticket);
	return ticket;
}

/* Blocks rotate, so that a number which a peer still holds is not soon someone else's. */
int vb_fabric_claim_block(void)
{
	const bool first = !fabric.ticket;

	for (int tries = 0; tries < VB_BLOCKS; tries++) {
		const uint32_t ticket = draw_ticket(), block = fabric_ticket_block(ticket);
		int err = 0;

		if (first) {
			fabric.ticket = ticket;
			err = set_life_lock(F_WRLCK);
		}
		err = err ?: claim_block(block);
		if (err != -EEXIST && err != -EADDRINUSE)
			return err ?: (int)block;
		if (first)
			set_life_lock(F_UNLCK);
	}
	return -ENOMEM;
}

bool vb_fabric_block_was_claimed(uint32_t block)
{
	return block && block <= vb_load(&fabric_page->tickets);
}

static int map_file(void)
{
	const int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW;
	void *mapping;
	int again, err;

	fabric.file = vb_fd_keep(openat(fabric.dir, FABRIC_FILE, flags | O_CREAT, 0600));
	if (fabric.file < 0)
		return -errno;
	err = fabric_file_reserve(offsetof(struct fabric_file, claims.slots) +
				  (sizeof(struct claim_slot) << CLAIM_FIRST_BITS));
	if (err)
		return err;
	/* A mapping holds its description open, also in a forked child: this one has no lock. */
	again = openat(fabric.dir, FABRIC_FILE, flags);
	if (again < 0)
		return -errno;
	mapping = mmap(NULL, sizeof(struct fabric_file), PROT_READ | PROT_WRITE, MAP_SHARED, again,
		       0);
	vb_fd_close(&again);
	if (mapping == MAP_FAILED)
		return -errno;
	madvise(mapping, sizeof(struct fabric_file), MADV_RANDOM);
	fabric_page = mapping;
	return 0;
}

/* What another version left is taken over, unless its members are still there. */
static int check_version(struct vb_reason *why)
{
	uint32_t found = 0;

	if (atomic_compare_exchange_strong(&fabric_page->version, &found, FABRIC_VERSION) ||
	    found == FABRIC_VERSION)
		return 0;
	if (is_locked(fabric.file, 0, 0) > 0 && vb_load(&fabric_page->version) != FABRIC_VERSION) {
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
	result = vb_fabric_claim_block();
	if (result < 0) {
		vb_reason_set(
			why,
			"cannot claim a number in %s: %s; name a local directory with --fabric",
			vb_fabric_dir_path(), strerror(-result));
		return result;
	}
	vb_fd_set_sentinel(fabric.file);
	claim_files_sweep();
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
	vb_claim_file_remove(VB_CLAIM_BLOCK, vb_fabric_member());
	/* Closing would not do if a child that has not yet called exec shares the description. */
	if (vb_fds_intact())
		set_life_lock(F_UNLCK);
	vb_fabric_forget();
}

void vb_fabric_forget(void)
{
	if (fabric_page)
		munmap(fabric_page, sizeof(struct fabric_file));
	fabric_page = NULL;
	vb_fd_close(&fabric.dir);
	if (!vb_fds_intact())
		fabric.file = -1;
	vb_fd_set_sentinel(-1);
	vb_fd_close(&fabric.file);
	fabric.ticket = 0;
	claims_forget();
}

uint32_t vb_fabric_member(void)
{
	return fabric.ticket ? fabric_ticket_block(fabric.ticket) : 0;
}

int vb_fabric_dir(void)
{
	return fabric.dir;
}
