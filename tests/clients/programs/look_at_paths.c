// SPDX-License-Identifier: BSD-2-Clause
/*
 * Looks for the device through each of the C library's ways, and sees that other paths are as ever.
 */
#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NODE "/dev/infiniband/uverbs0"
#define DEVICE "/sys/class/infiniband/mlx5_0"

static void look_at_ours(void)
{
	volatile int read_write = O_RDWR; /* a fortified build then calls __open_2 */
	char path[PATH_MAX];
	struct dirent **entries;
	struct statx extended;
	struct stat status;
	glob_t found;

	assert(!stat(NODE, &status) && S_ISCHR(status.st_mode));
	assert(!fstatat(AT_FDCWD, "//dev/./infiniband//uverbs0", &status, 0));
	assert(!lstat(DEVICE, &status) && S_ISLNK(status.st_mode));
	assert(!statx(AT_FDCWD, DEVICE "/ports/1", 0, STATX_TYPE, &extended));
	assert(!access(NODE, R_OK | W_OK) && !faccessat(AT_FDCWD, NODE, W_OK, 0));
	assert(open(NODE, read_write) >= 0 && openat(AT_FDCWD, NODE, O_RDWR) >= 0);
	assert(fopen(DEVICE "/node_guid", "r") && opendir(DEVICE "/device/net/"));
	assert(readlink(DEVICE "/device/driver", path, sizeof(path)) > 0);
	assert(realpath(DEVICE, path) && !access(path, F_OK) && realpath(DEVICE, NULL));
	assert(scandir("/sys/class/infiniband", &entries, NULL, alphasort) == 3);
	assert(scandirat(AT_FDCWD, DEVICE "/ports", &entries, NULL, alphasort) == 3);
	assert(!glob("/sys/class/infiniband/*/ports/*/state", 0, NULL, &found));
	assert(found.gl_pathc == 1 && !strcmp(*found.gl_pathv, DEVICE "/ports/1/state"));
	assert(access(DEVICE "/missing", F_OK) && errno == ENOENT);
}

static void look_at_others(void)
{
	const char *volatile null = NULL;
	struct stat status;

	umask(0);
	errno = EDOM;
	assert(!fstat(open("made", O_CREAT | O_WRONLY, 0641), &status) && errno == EDOM);
	assert((status.st_mode & 0777) == 0641);
	assert(access(null, F_OK) && errno == EFAULT);
	assert(access("/sys/class/infiniband0", F_OK) && errno == ENOENT);
	assert(access("dev/infiniband", F_OK) && errno == ENOENT);
	assert(!strcmp(realpath("/dev/./null", NULL), "/dev/null"));
}

int main(void)
{
	look_at_ours();
	look_at_others();
	return 0;
}
