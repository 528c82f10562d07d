// SPDX-License-Identifier: BSD-2-Clause
/*
 * Who gets a key. A member first adds a bid to the table, and then looks at the key's other
 * records, so of two racers at least one sees the other. It voids the bids that it finds, instead
 * of waiting for owners that may be stopped. A bid that nobody voided rests on a true view, and
 * becomes the claim in one step. The records of a member that has gone count for nothing.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fabric/claim_table.h"
#include "fabric/fabric_file.h"
#include "fabric/sharing.h"
#include "util/descriptor.h"
#include "util/lock.h"

/* What a bid comes to, by who has the key already. */
struct rule {
	int if_nobody, if_ours, if_others;
	enum claim_state grant;
};

static const struct rule exclusive = { 0, 0, -EADDRINUSE, CLAIM_HELD };
static const struct rule joining = { 0, 0, 0, CLAIM_HELD };
static const struct rule founding = { 0, -EEXIST, -EEXIST, CLAIM_HELD };
static const struct rule following = { -ENOENT, 0, 0, CLAIM_HELD };
static const struct rule clearing = { 0, -EBUSY, -EBUSY, CLAIM_CLEARING };

/* Files that last as long as a claim, named by prefix and key. */
static const char *const file_prefix[] = {
	[VB_CLAIM_BLOCK] = "member-",
	[VB_CLAIM_XRC_TARGET] = "xrc-",
	[VB_CLAIM_POOL] = "pool-",
};

/* Keeps this member's threads from making two records of one claim. Readers do not take it. */
static struct vb_lock writing;

void claims_forget(void)
{
	writing = (struct vb_lock){ 0 };
}

static bool is_ours(const struct claim_cursor *record)
{
	return record->word.ticket == fabric_ticket();
}

/* Erases the record if not. */
static bool owner_lives(struct claim_cursor *record)
{
	if (fabric_ticket_lives(record->word.ticket))
		return true;
	claim_erase(record);
	return false;
}

/* Voids the others' bids, and says what becomes of ours. */
static int judge(const struct claim_cursor *bid, const struct rule *rule)
{
	struct claim_cursor other = { bid->space, bid->key };
	bool held = false, closed = false;

	while (claim_next(&other)) {
		if (is_ours(&other))
			continue;
		while (other.word.state == CLAIM_BID)
			claim_change(&other, CLAIM_OUTBID);
		if (other.word.state == CLAIM_CLEARING)
			closed |= owner_lives(&other);
		else if (other.word.state == CLAIM_HELD && !held)
			held = owner_lives(&other);
	}
	return held ? rule->if_others : rule->if_nobody ?: closed ? -EADDRINUSE : 0;
}

static bool find_ours(struct claim_cursor *record)
{
	while (claim_next(record))
		if (is_ours(record))
			return true;
	return false;
}

static int bid_for(struct claim_cursor *bid, const struct rule *rule)
{
	unsigned int steps = 0;
	int err = claim_insert(bid);

	if (err)
		return err;
	for (;;) {
		err = judge(bid, rule);
		if (err ? claim_erase(bid) : claim_change(bid, rule->grant))
			break;
		/* Only a member whose descriptors were closed is taken for dead. */
		if (!is_ours(bid) || bid->word.state != CLAIM_OUTBID)
			return -EBADF;
		/* The pauses grow, until one racer gets through undisturbed. */
		for (unsigned int pauses = steps + 1; pauses--;)
			vb_back_off(&steps);
		if (!claim_change(bid, CLAIM_BID))
			return -EBADF;
	}
	if (!err)
		atomic_fetch_add(claim_grants(bid), 1);
	return err;
}

static int enter(enum vb_claim_space space, uint64_t key, const struct rule *rule)
{
	struct claim_cursor record = { space, key };
	int err;

	if (!vb_fds_intact())
		return -EBADF;
	vb_lock(&writing);
	err = find_ours(&record) ? rule->if_ours : bid_for(&record, rule);
	vb_unlock(&writing);
	return err;
}

int vb_claim(enum vb_claim_space space, uint64_t key)
{
	return enter(space, key, &exclusive);
}

int vb_group_join(enum vb_claim_space space, uint64_t key)
{
	return enter(space, key, &joining);
}

int vb_group_found(enum vb_claim_space space, uint64_t key)
{
	return enter(space, key, &founding);
}

int vb_group_join_existing(enum vb_claim_space space, uint64_t key)
{
	return enter(space, key, &following);
}

void vb_release(enum vb_claim_space space, uint64_t key)
{
	struct claim_cursor record = { space, key };

	vb_lock(&writing);
	if (find_ours(&record) && claim_erase(&record)) {
		/* A bid may rest on our having been there. */
		for (record = (struct claim_cursor){ space, key }; claim_next(&record);)
			while (record.word.state == CLAIM_BID)
				claim_change(&record, CLAIM_OUTBID);
	}
	vb_unlock(&writing);
}

/* Finds the lowest member above @after that has a record of holding the key. */
static bool find_lowest(struct claim_cursor *lowest, uint32_t after)
{
	struct claim_cursor record = { lowest->space, lowest->key };
	uint32_t limit = VB_BLOCKS;

	while (claim_next(&record)) {
		const uint32_t member = fabric_ticket_block(record.word.ticket);

		if (record.word.state == CLAIM_HELD && member > after && member < limit) {
			*lowest = record;
			limit = member;
		}
	}
	return limit != VB_BLOCKS;
}

uint32_t vb_group_next(enum vb_claim_space space, uint64_t key, uint32_t after)
{
	struct claim_cursor lowest = { space, key };
	_Atomic uint32_t *grants = claim_grants(&lowest);
	uint32_t before;

	/* One member may join behind the search, and another then leave ahead of it. */
	do {
		before = atomic_load(grants);
		while (find_lowest(&lowest, after))
			if (owner_lives(&lowest))
				return fabric_ticket_block(lowest.word.ticket);
	} while (atomic_load(grants) != before);
	return 0;
}

uint32_t vb_claim_owner(enum vb_claim_space space, uint64_t key)
{
	return vb_group_next(space, key, 0);
}

int claim_block(uint32_t block)
{
	return enter(VB_CLAIM_BLOCK, block, &founding);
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

static int directory_of(enum vb_claim_space space)
{
	return space == VB_CLAIM_POOL ? vb_fabric_dir() : fabric_inner_dir();
}

int vb_claim_file_open(enum vb_claim_space space, uint32_t key, bool create)
{
	const int flags = (space == VB_CLAIM_POOL && !create ? O_RDONLY : O_RDWR) | O_CLOEXEC |
			  O_NOFOLLOW | (create ? O_CREAT | O_EXCL : 0);
	/* A pool has pointers, so the other users of a shared fabric may only read it. */
	const mode_t mode = space == VB_CLAIM_POOL
				    ? S_IWUSR | vb_fabric_mode(vb_fabric_dir(), S_IFREG | 0400)
				    : 0666;
	char name[VB_CLAIM_FILE_BYTES];
	int fd;

	vb_claim_file(space, key, name);
	if (create)
		unlinkat(directory_of(space), name, 0);
	fd = vb_fd_keep(openat(directory_of(space), name, flags, mode));
	/* Whatever the umask is. */
	if (fd >= 0 && create)
		fchmod(fd, mode);
	return fd;
}

static void remove_if_unclaimed(enum vb_claim_space space, uint32_t key)
{
	char name[VB_CLAIM_FILE_BYTES];

	if (enter(space, key, &clearing))
		return;
	vb_claim_file(space, key, name);
	unlinkat(directory_of(space), name, 0);
	vb_release(space, key);
}

void vb_claim_file_remove(enum vb_claim_space space, uint32_t key)
{
	vb_release(space, key);
	remove_if_unclaimed(space, key);
}

static void sweep(int directory)
{
	int fd = openat(directory, ".", O_RDONLY | O_CLOEXEC);
	DIR *dir = fdopendir(fd);

	if (!dir) {
		vb_fd_close(&fd);
		return;
	}
	for (const struct dirent *entry; (entry = readdir(dir));) {
		for (size_t space = 0; space < ARRAY_SIZE(file_prefix); space++) {
			uint32_t key;

			if (claim_file_key(space, entry->d_name, &key))
				remove_if_unclaimed(space, key);
		}
	}
	closedir(dir);
}

void claim_files_sweep(void)
{
	sweep(vb_fabric_dir());
	sweep(fabric_inner_dir());
}
