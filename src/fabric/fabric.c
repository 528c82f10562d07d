// SPDX-License-Identifier: BSD-2-Clause
/*
 * Membership. For as long as it lives, each member locks one byte of the fabric's file, which its
 * number and its ticket name. Nobody else wants that byte, so nobody waits for it.
 */
#include "fabric/fabric.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fabric/anchor.h"
#include "fabric/directory.h"
#include "fabric/fabric_file.h"
#include "fabric/path.h"
#include "fabric/port_file.h"
#include "fabric/sharing.h"
#include "util/descriptor.h"

_Static_assert(sizeof(off_t) == 8, "members' locks need 64-bit offsets");

struct fabric_page *fabric_page;

static struct {
	int dir, inner, file;
	uint32_t ticket;
	_Atomic size_t reachable;
} fabric = { -1, -1, -1, 0 };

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

bool fabric_has_members(int dir)
{
	int file = openat(dir, FABRIC_FILE, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	const bool found = is_locked(file, 0, 0) > 0;

	vb_fd_close(&file);
	return found;
}

int fabric_file_reserve(size_t bytes)
{
	int cancel_state, err;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	err = vb_file_reserve(fabric.file, 0, bytes);
	pthread_setcancelstate(cancel_state, NULL);
	return err;
}

/* The rest stays closed, or valgrind's search for leaks would take a SIGBUS for each word of it. */
bool fabric_file_reach(size_t bytes)
{
	if (likely(bytes <= vb_load_acquire(&fabric.reachable)))
		return true;
	if (mprotect(fabric_page, bytes, PROT_READ | PROT_WRITE))
		return false;
	/* The pages, before the size that lets other threads touch them. */
	vb_store_release(&fabric.reachable, bytes);
	return true;
}

static uint32_t draw_ticket(void)
{
	uint32_t ticket;

	do
		ticket = atomic_fetch_add(&fabric_page->tickets, 1) + 1;
	while (!ticket);
	return ticket;
}

/* Anybody can lock the anchor, so it must not be able to keep us out. */
static int take_block(uint32_t block, bool heed_anchor)
{
	const int err = claim_block(block);

	if (err)
		return err;
	anchor_mark(block, true);
	if (!heed_anchor || !anchor_is_marked(block))
		return 0;
	vb_store(&fabric_page->follows_another, true);
	anchor_mark(block, false);
	vb_release(VB_CLAIM_BLOCK, block);
	return -EEXIST;
}

/* Blocks rotate, so that a number which a peer still holds is not soon someone else's. */
int vb_fabric_claim_block(void)
{
	const bool first = !fabric.ticket;

	for (int tries = 0; tries < 2 * VB_BLOCKS; tries++) {
		const uint32_t ticket = draw_ticket(), block = fabric_ticket_block(ticket);
		int err = 0;

		if (first) {
			fabric.ticket = ticket;
			err = set_life_lock(F_WRLCK);
		}
		err = err ?: take_block(block, tries < VB_BLOCKS);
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

static bool was_removed(int fd)
{
	struct stat status;

	return !fstat(fd, &status) && !status.st_nlink;
}

/* A process of this fabric may be seen with its mark but no claim, as it comes or goes. */
bool fabric_is_split(uint32_t block)
{
	if (vb_claim_owner(VB_CLAIM_BLOCK, block))
		return was_removed(fabric.inner) || was_removed(fabric.file);
	return anchor_is_marked(block) &&
	       (vb_load(&fabric_page->follows_another) || was_removed(fabric.file));
}

static int open_inner_dir(void)
{
	const int err = fabric_add(fabric.dir, FABRIC_GATE, S_IFDIR | 0700)
				?: fabric_add(fabric.dir, FABRIC_INNER, S_IFDIR | 0777);

	if (err)
		return err;
	fabric.inner =
		vb_fd_keep(openat(fabric.dir, FABRIC_INNER, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	return fabric.inner < 0 ? -errno : 0;
}

static int map_file(void)
{
	const int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW;
	const size_t first_bytes = offsetof(struct fabric_file, claims.slots) +
				   (sizeof(struct claim_slot) << CLAIM_FIRST_BITS);
	void *mapping;
	int again, err = fabric_add(fabric.dir, FABRIC_FILE, S_IFREG | 0600);

	if (err)
		return err;
	fabric.file = vb_fd_keep(openat(fabric.dir, FABRIC_FILE, flags));
	if (fabric.file < 0)
		return -errno;
	err = fabric_file_reserve(first_bytes);
	if (err)
		return err;
	/* A mapping holds its description open, also in a forked child: this one has no lock. */
	again = vb_fd_keep(openat(fabric.dir, FABRIC_FILE, flags));
	if (again < 0)
		return -errno;
	mapping = mmap(NULL, sizeof(struct fabric_file), PROT_NONE, MAP_SHARED, again, 0);
	vb_fd_close(&again);
	if (mapping == MAP_FAILED)
		return -errno;
	madvise(mapping, sizeof(struct fabric_file), MADV_RANDOM);
	fabric_page = mapping;
	return fabric_file_reach(first_bytes) ? 0 : -errno;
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
	/* It may have had anything in their place. */
	for (int i = 0; i < HELLO_PERMITS; i++)
		vb_store(&fabric_page->permits[i], 0);
	vb_store(&fabric_page->version, FABRIC_VERSION);
	return 0;
}

/* For anyone. It is 0 until a member has made the file. */
static int read_word(size_t offset, uint32_t *word, struct vb_reason *why)
{
	int dir = vb_fabric_dir_open(why), file;

	*word = 0;
	if (dir < 0)
		return dir;
	file = openat(dir, FABRIC_FILE, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	if (pread(file, word, sizeof(*word), (off_t)offset) < 0)
		*word = 0;
	vb_fd_close(&file);
	vb_fd_close(&dir);
	return 0;
}

int vb_fabric_check_version(struct vb_reason *why)
{
	uint32_t version;
	const int err = read_word(offsetof(struct fabric_page, version), &version, why);

	if (err || !version || version == FABRIC_VERSION)
		return err;
	vb_reason_set(why, "the fabric %s belongs to another version of Verbatim",
		      vb_fabric_dir_path());
	return -EPROTO;
}

void fabric_note_listen(void)
{
	atomic_fetch_add(&fabric_page->listens, 1);
}

int vb_fabric_count_listens(uint32_t *count, struct vb_reason *why)
{
	return read_word(offsetof(struct fabric_page, listens), count, why);
}

static const char *mend_for(int err)
{
	switch (-err) {
	case EMFILE:
		return "raise ulimit -n";
	case EFBIG:
		return "raise ulimit -f";
	case ENOMEM:
		return "raise ulimit -v";
	default:
		return "name another directory with --fabric";
	}
}

static _Atomic uint16_t *host_word(uint32_t member)
{
	return (_Atomic uint16_t *)PORT_FILE_PART(member_hosts) + member % VB_BLOCKS;
}

uint32_t vb_member_host(uint32_t member)
{
	const uint32_t hosts = vb_topology()->head->hosts;

	return hosts > 1 ? vb_load(host_word(member)) % hosts : 0;
}

static int join(struct vb_reason *why)
{
	int result = vb_fabric_dir_open(why);

	if (result < 0)
		return result;
	fabric.dir = vb_fd_keep(result);
	if (fabric.dir >= 0 && cluster_confirm(fabric.dir, why))
		return -EPROTO;
	result = fabric.dir < 0 ? -errno : map_file() ?: open_inner_dir() ?: port_file_map(fabric.dir);
	if (result) {
		vb_reason_set(why, "cannot use the fabric %s: %s; %s", vb_fabric_dir_path(),
			      strerror(-result), mend_for(result));
		return result;
	}
	/* systemd-tmpfiles does not clean a directory that is locked. */
	flock(fabric.dir, LOCK_SH | LOCK_NB);
	anchor_open();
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
	if (vb_topology()->head->hosts > 1)
		vb_store(host_word(result), vb_cluster()->host);
	vb_fd_set_sentinel(fabric.file);
	claim_files_sweep();
	result = paths_start(!is_locked(fabric.file, 0, 0));
	if (result)
		vb_reason_set(why, "no memory for the fabric's routes");
	return result;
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
	anchor_close(false);
	vb_claim_file_remove(VB_CLAIM_BLOCK, vb_fabric_member());
	/* Closing would not do if a child that has not yet called exec shares the description. */
	if (vb_fds_intact())
		set_life_lock(F_UNLCK);
	paths_stop(false);
	vb_fabric_forget();
}

void vb_fabric_forget(void)
{
	if (fabric_page)
		munmap(fabric_page, sizeof(struct fabric_file));
	fabric_page = NULL;
	vb_store(&fabric.reachable, 0);
	paths_stop(true);
	port_file_unmap();
	anchor_close(true);
	vb_fd_close(&fabric.inner);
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

int fabric_inner_dir(void)
{
	return fabric.inner;
}

DIR *vb_fabric_list_sockets(void)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" FABRIC_INNER, vb_fabric_dir_path());
	return opendir(path);
}
