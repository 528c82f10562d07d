// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writes the tree into the fabric's directory, once for all processes that would write the same.
 *
 * A tree is named by a hash of its contents, so models, link layers and releases never clash. It
 * never changes: when an adapter is unplugged, programs are led to another.
 */
#include "sysfs/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fabric/cluster.h"
#include "fabric/directory.h"
#include "fabric/sharing.h"
#include "fabric/slots.h"
#include "sysfs/draft.h"
#include "sysfs/layout.h"
#include "util/barrier.h"
#include "util/explain.h"
#include "util/fork.h"

/* The tree for one set of adapters. */
struct tree {
	uint32_t plugged; /* a mask of slots */
	struct tree *older;
	char root[IBV_SYSFS_PATH_MAX - sizeof("/class/infiniband_verbs/uverbs31")];
	char path[PATH_MAX]; /* empty if it could not be written */
};

static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(struct tree *) newest;

/* FNV-1a, with the final zero. */
static void hash_text(uint64_t *hash, const char *text)
{
	do
		*hash = (*hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
	while (*text++);
}

static void hash_entry(void *hash, enum sysfs_kind kind, const char *path, const char *text)
{
	(void)kind;
	hash_text(hash, path);
	hash_text(hash, text);
}

static int make_tokens(int fabric)
{
	int error = 0;

	for (int token = 0; token < VB_TOKEN_COUNT && !error; token++)
		error = fabric_add(fabric, sysfs_token_names[token], S_IFREG | 0600);
	return error;
}

static int find_or_write(struct tree *tree)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);
	const int fabric = vb_fabric_dir_open(NULL);
	int error;

	/* Opening a device says what is wrong with it. */
	if (fabric < 0)
		return fabric;
	sysfs_describe(tree->plugged, hash_entry, &hash);
	snprintf(tree->path, sizeof(tree->path), "%s" VB_TREE_PREFIX "%0*" PRIx64,
		 vb_fabric_dir_path(), VB_TREE_DIGITS, hash);
	error = make_tokens(fabric);
	if (!error && access(tree->path, F_OK))
		error = draft_publish(tree->path, tree->plugged,
				      vb_fabric_mode(fabric, S_IFDIR | 0700));
	close(fabric);
	if (error)
		vb_say("cannot write %s: %s; programs that look in /sys will miss the device",
		       tree->path, strerror(-error));
	return error;
}

static struct tree *find_known(uint32_t plugged)
{
	struct tree *tree = vb_load_acquire(&newest);

	while (tree && tree->plugged != plugged)
		tree = tree->older;
	return tree;
}

static struct tree *add_tree(uint32_t plugged)
{
	struct tree *tree = calloc(1, sizeof(*tree));

	if (!tree)
		return NULL;
	tree->plugged = plugged;
	if (find_or_write(tree))
		*tree->path = '\0';
	if (!*tree->path || snprintf(tree->root, sizeof(tree->root), "%s/sys", tree->path) >=
				    (int)sizeof(tree->root))
		strcpy(tree->root, "/sys");
	tree->older = vb_load(&newest);
	/* The tree, before the list that shows it. */
	vb_store_release(&newest, tree);
	return tree;
}

static void forget_lock(void)
{
	writing = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

uint32_t sysfs_plugged(void)
{
	struct vb_slot slots[VB_MAX_ADAPTERS];
	uint32_t plugged = 0;

	vb_own_slots_read(slots);
	for (unsigned int slot = 0; slot < vb_cluster()->slots; slot++)
		plugged |= (uint32_t)!vb_slot_is_unplugged(&slots[slot]) << slot;
	return plugged;
}

static const struct tree *present_tree(void)
{
	struct tree *tree;
	uint32_t plugged;
	int cancel_state;

	/* Listing the devices says what is wrong with them. */
	if (vb_cluster()->error)
		return NULL;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	plugged = sysfs_plugged();
	tree = find_known(plugged);
	if (!tree) {
		vb_fork_watch_child(VB_FORK_SYSFS, forget_lock);
		pthread_mutex_lock(&writing);
		tree = find_known(plugged) ?: add_tree(plugged);
		pthread_mutex_unlock(&writing);
	}
	pthread_setcancelstate(cancel_state, NULL);
	return tree;
}

const char *vb_sysfs_tree(void)
{
	const struct tree *tree = present_tree();

	return tree && *tree->path ? tree->path : NULL;
}

const char *vb_sysfs_root(void)
{
	const struct tree *tree = present_tree();

	return tree ? tree->root : "/sys";
}

int vb_sysfs_token_of(int fd)
{
	struct stat given, token_file;
	char path[PATH_MAX];

	if (fstat(fd, &given))
		return -EBADF;
	for (int token = 0; token < VB_TOKEN_COUNT; token++) {
		snprintf(path, sizeof(path), "%s/%s", vb_fabric_dir_path(),
			 sysfs_token_names[token]);
		if (!stat(path, &token_file) && token_file.st_dev == given.st_dev &&
		    token_file.st_ino == given.st_ino)
			return token;
	}
	return -EINVAL;
}
