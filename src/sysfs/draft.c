// SPDX-License-Identifier: BSD-2-Clause
/* A tree is drafted under another name and then renamed, so nobody sees half of one. */
#include "sysfs/draft.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fabric/subnet.h"
#include "sysfs/layout.h"
#include "util/descriptor.h"

struct draft {
	int directory;
	mode_t mode;
	int error; /* the first */
};

static int make_parents(int at, const char *path, mode_t mode)
{
	char parent[PATH_MAX / 8]; /* as the layout's paths are short, and so may the stack be */

	for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
		snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
		if ((mkdirat(at, parent, mode) || fchmodat(at, parent, mode, 0)) && errno != EEXIST)
			return -errno;
	}
	return 0;
}

static int write_bytes(int at, const char *path, const void *bytes, size_t length)
{
	int fd = openat(at, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
	int error;

	if (fd < 0)
		return -errno;
	fchmod(fd, 0444);
	error = vb_file_write(fd, bytes, length);
	close(fd);
	return error;
}

static int write_text(int at, const char *path, const char *text)
{
	return write_bytes(at, path, text, strlen(text));
}

static int write_binary(int at, const char *path, const char *digits)
{
	uint8_t bytes[SYSFS_TEXT_SIZE / 2];
	size_t length = 0;

	for (; *digits; digits += 2)
		bytes[length++] = strtoul((char[]){ digits[0], digits[1], '\0' }, NULL, 16);
	return write_bytes(at, path, bytes, length);
}

static int write_link(int at, const char *path, const char *target)
{
	return symlinkat(target, at, path) ? -errno : 0;
}

/* They share one file, as there are hundreds for each port. */
static int write_table(int at, const char *first, const char *text, long length)
{
	const char *name = strrchr(first, '/') + 1;
	int error = write_text(at, first, text);

	for (long slot = strtol(name, NULL, 10) + 1; !error && slot < length; slot++) {
		char path[2 * SYSFS_TEXT_SIZE];

		snprintf(path, sizeof(path), "%.*s%ld", (int)(name - first), first, slot);
		if (linkat(at, first, at, path, 0))
			error = write_text(at, path, text);
	}
	return error;
}

static int write_slots(int at, const char *first, const char *text)
{
	return write_table(at, first, text, VB_ROCE_GID_SLOTS);
}

static int write_pkeys(int at, const char *first, const char *text)
{
	return write_table(at, first, text, VB_PKEYS);
}

/* A path that is relative to /sys escapes the preloaded library. */
static DIR *open_real(const char *name)
{
	const int sys = open("/sys", O_PATH | O_DIRECTORY | O_CLOEXEC);
	const int fd = openat(sys, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (sys >= 0)
		close(sys);
	return fd < 0 ? NULL : fdopendir(fd);
}

static int write_mirror(int at, const char *path, const char *name)
{
	DIR *real = open_real(name);

	for (const struct dirent *entry; real && (entry = readdir(real));) {
		char link[2 * SYSFS_TEXT_SIZE], target[PATH_MAX / 4] = "/sys/",
								  relative[PATH_MAX / 8];
		const ssize_t length =
			readlinkat(dirfd(real), entry->d_name, relative, sizeof(relative) - 1);

		if (length <= 0)
			continue;
		relative[length] = '\0';
		/* It climbs to /sys, and goes down from there. */
		strcat(target, relative + strspn(relative, "./"));
		snprintf(link, sizeof(link), "%s%s", path, entry->d_name);
		write_link(at, link, target);
	}
	if (real)
		closedir(real);
	return 0;
}

static void write_entry(void *context, enum sysfs_kind kind, const char *path, const char *text)
{
	static int (*const writers[])(int at, const char *path, const char *text) = {
		[SYSFS_FILE] = write_text,   [SYSFS_BINARY] = write_binary,
		[SYSFS_LINK] = write_link,   [SYSFS_SLOTS] = write_slots,
		[SYSFS_PKEYS] = write_pkeys, [SYSFS_MIRROR] = write_mirror,
	};
	struct draft *draft = context;

	if (!draft->error)
		draft->error = make_parents(draft->directory, path, draft->mode);
	if (!draft->error && kind != SYSFS_DIRECTORY)
		draft->error = writers[kind](draft->directory, path, text);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	remove(path);
	return 0;
}

void vb_remove_tree(const char *path)
{
	nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

int draft_publish(const char *tree, uint32_t plugged, mode_t mode)
{
	struct draft draft = { .mode = mode };
	static char name[PATH_MAX + sizeof(".XXXXXX")];

	snprintf(name, sizeof(name), "%s.XXXXXX", tree);
	/* Each mode is set once more, because the umask may have taken too much. */
	if (!mkdtemp(name) || fchmodat(AT_FDCWD, name, mode & ~(S_IRWXG | S_IRWXO),
				       mode & S_IWGRP ? AT_SYMLINK_NOFOLLOW : 0))
		return -errno;
	draft.directory = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
	if (draft.directory < 0)
		draft.error = -errno;
	else
		sysfs_describe(plugged, write_entry, &draft);
	/* Other users can reach into it only now. */
	if (!draft.error && fchmod(draft.directory, mode))
		draft.error = -errno;
	vb_fd_close(&draft.directory);
	if (!draft.error && !rename(name, tree))
		return 0;
	/* If the name is taken, another process was quicker, and its tree is as good. */
	if (!draft.error && errno != ENOTEMPTY && errno != EEXIST)
		draft.error = -errno;
	vb_remove_tree(name);
	return draft.error;
}
