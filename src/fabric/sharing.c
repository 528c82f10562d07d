// SPDX-License-Identifier: BSD-2-Clause
/* Making a fabric's directory and files, for one user or for a group. */
#include "fabric/sharing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/descriptor.h"
#include "util/random.h"

/* Opening the directory has checked that this was meant. */
static bool is_shared(int dir)
{
	struct stat status;

	return !fstat(dir, &status) && (status.st_mode & S_IWGRP);
}

mode_t vb_fabric_mode(int dir, mode_t mode)
{
	if (is_shared(dir))
		mode |= (mode & S_IRWXU) >> 3 | (S_ISDIR(mode) ? S_ISGID : 0);
	return mode & ALLPERMS;
}

/* Another member could have put a link in its place. */
int fabric_chmod(int dir, int at, const char *name, mode_t mode)
{
	return fchmodat(at, name, vb_fabric_mode(dir, mode),
			is_shared(dir) ? AT_SYMLINK_NOFOLLOW : 0);
}

static int create(int dir, const char *name, mode_t mode)
{
	return S_ISDIR(mode) ? mkdirat(dir, name, mode & ALLPERMS) : mknodat(dir, name, mode, 0);
}

static int add_by_draft(int dir, const char *name, mode_t mode)
{
	char draft[NAME_MAX];
	int err = 0;

	snprintf(draft, sizeof(draft), "%s.%" PRIx64, name, vb_random());
	if (create(dir, draft, mode) || fabric_chmod(dir, dir, draft, mode) ||
	    renameat2(dir, draft, dir, name, RENAME_NOREPLACE)) {
		err = errno == EEXIST ? 0 : -errno;
		unlinkat(dir, draft, S_ISDIR(mode) ? AT_REMOVEDIR : 0);
	}
	return err;
}

int fabric_add(int dir, const char *name, mode_t mode)
{
	struct stat status;

	if (!fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) &&
	    (is_shared(dir) || status.st_mode == mode || S_ISLNK(status.st_mode)))
		return 0;
	if (is_shared(dir))
		return add_by_draft(dir, name, mode);
	/* Its maker may have been killed half way. */
	return (create(dir, name, mode) && errno != EEXIST) || fabric_chmod(dir, dir, name, mode)
		       ? -errno
		       : 0;
}

static bool is_empty(int dir)
{
	int fd = openat(dir, ".", O_RDONLY | O_CLOEXEC);
	DIR *list = fdopendir(fd);
	const struct dirent *entry = NULL;

	if (!list) {
		vb_fd_close(&fd);
		return false;
	}
	while ((entry = readdir(list)) &&
	       (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")))
		;
	closedir(list);
	return !entry;
}

int sharing_begin(int dir, gid_t group)
{
	if (!is_empty(dir))
		return -ENOTEMPTY;
	if (fchown(dir, -1, group) || fchmod(dir, SHARED_MODE))
		return -errno;
	return fabric_add(dir, VB_SHARING_MARK, S_IFREG | 0400);
}

int sharing_make_directory(const char *path, gid_t group)
{
	char *draft;
	int dir, err;

	if (asprintf(&draft, "%s.XXXXXX", path) < 0)
		return -ENOMEM;
	if (!mkdtemp(draft)) {
		err = errno == EPERM ? -EACCES : -errno;
		free(draft);
		return err;
	}
	dir = open(draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
	err = dir < 0 ? -errno : sharing_begin(dir, group);
	if (err || renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE)) {
		err = err ?: errno == EEXIST ? 0 : -errno;
		unlinkat(dir, VB_SHARING_MARK, 0);
		rmdir(draft);
	}
	vb_fd_close(&dir);
	free(draft);
	return err;
}

bool sharing_is_marked(int dir, struct stat *mark)
{
	return !fstatat(dir, VB_SHARING_MARK, mark, AT_SYMLINK_NOFOLLOW);
}
