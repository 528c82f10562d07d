// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writes the tree into the fabric's directory, once for all processes that would write the same.
 *
 * A tree is named by a hash of its contents, so models, link layers and releases never clash. It is
 * drafted under another name and then renamed, so nobody sees half of one, and no lock is needed.
 */
#include "sysfs/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device/debug/fault/set.h"
#include "sysfs/layout.h"
#include "util/clock.h"
#include "util/descriptor.h"
#include "util/explain.h"
#include "util/fabric_dir.h"
#include "util/settings.h"

static char tree[PATH_MAX];
static char root[IBV_SYSFS_PATH_MAX - sizeof("/class/infiniband_verbs/" VB_UVERBS_NAME)];

struct draft {
	int directory;
	int error; /* the first */
};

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

static int make_parents(int at, const char *path)
{
	char parent[PATH_MAX / 8]; /* as the layout's paths are short, and so may the stack be */

	for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
		snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
		if ((mkdirat(at, parent, 0755) || fchmodat(at, parent, 0755, 0)) && errno != EEXIST)
			return -errno;
	}
	return 0;
}

static int write_file(int at, const char *path, const char *text)
{
	int fd = openat(at, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
	int error;

	if (fd < 0)
		return -errno;
	fchmod(fd, 0444);
	error = vb_file_write(fd, text, strlen(text));
	close(fd);
	return error;
}

static void write_entry(void *context, enum sysfs_kind kind, const char *path, const char *text)
{
	struct draft *draft = context;

	if (!draft->error)
		draft->error = make_parents(draft->directory, path);
	if (draft->error)
		return;
	if (kind == SYSFS_FILE)
		draft->error = write_file(draft->directory, path, text);
	else if (symlinkat(text, draft->directory, path))
		draft->error = -errno;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

static int publish(void)
{
	struct draft draft = { 0 };
	static char name[sizeof(tree) + sizeof(".XXXXXX")];

	snprintf(name, sizeof(name), "%s.XXXXXX", tree);
	/* Each mode is set once more, because the umask may have taken too much. */
	if (!mkdtemp(name) || chmod(name, 0700))
		return -errno;
	draft.directory = open(name, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (draft.directory < 0) {
		draft.error = -errno;
	} else {
		sysfs_describe(write_entry, &draft);
		close(draft.directory);
	}
	if (!draft.error && !rename(name, tree))
		return 0;
	/* If the name is taken, another process was quicker, and its tree is as good. */
	if (!draft.error && errno != ENOTEMPTY && errno != EEXIST)
		draft.error = -errno;
	nftw(name, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
	return draft.error;
}

static int make_tokens(int fabric)
{
	for (int token = 0; token < VB_TOKEN_COUNT; token++)
		if ((mknodat(fabric, sysfs_token_names[token], S_IFREG | 0600, 0) ||
		     fchmodat(fabric, sysfs_token_names[token], 0600, 0)) &&
		    errno != EEXIST)
			return -errno;
	return 0;
}

static int find_or_write(void)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);
	struct vb_reason why;
	int fabric;
	int error;

	/* Listing the devices says what is wrong with either. */
	if (vb_settings()->error)
		return -EINVAL;
	fabric = vb_fabric_dir_open(&why);
	if (fabric < 0)
		return fabric;

	sysfs_describe(hash_entry, &hash);
	snprintf(tree, sizeof(tree), "%s/sysfs-%016" PRIx64, vb_fabric_dir_path(), hash);
	error = make_tokens(fabric);
	close(fabric);
	if (!error && access(tree, F_OK))
		error = publish();
	if (error)
		vb_say("cannot write %s: %s; programs that look in /sys will miss the device", tree,
		       strerror(-error));
	return error;
}

static void set_up(void)
{
	if (find_or_write())
		*tree = '\0';
	if (!*tree || snprintf(root, sizeof(root), "%s/sys", tree) >= (int)sizeof(root))
		strcpy(root, "/sys");
}

const char *vb_sysfs_tree(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, set_up);
	return *tree ? tree : NULL;
}

const char *vb_sysfs_root(void)
{
	vb_sysfs_tree();
	return root;
}

bool vb_sysfs_port_is_down(void)
{
	struct vb_fault_spec fault;

	faults_load();
	return fault_port_is_down() || fault_in_force(VB_FAULT_PORT_DOWN, vb_now(), &fault);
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
