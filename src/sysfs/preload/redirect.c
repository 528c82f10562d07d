// SPDX-License-Identifier: BSD-2-Clause
// Tells the RDMA paths of /sys and /dev from all others, and finds their stand-ins.
#include "sysfs/preload/redirect.h"

#include <errno.h>
#include <stddef.h>
#include <stdio.h>

#include "sysfs/tree.h"

static const char *const directories[] = {
	"/sys/class/infiniband",
	"/sys/class/infiniband_verbs",
	"/dev/infiniband",
};

/* Skips all that the kernel reads as one slash, such as "//" and "/./". */
static const char *after_slashes(const char *path)
{
	while (path[0] == '/' || (path[0] == '.' && path[1] == '/'))
		path++;
	return path;
}

static bool is_within(const char *path, const char *directory)
{
	for (; *directory; directory++) {
		if (*path != *directory)
			return false;
		path = *path == '/' ? after_slashes(path) : path + 1;
	}
	return *path == '\0' || *path == '/';
}

bool paths_is_ours(const char *path)
{
	for (size_t i = 0; path && i < sizeof(directories) / sizeof(*directories); i++)
		if (is_within(path, directories[i]))
			return true;
	return false;
}

const char *paths_rewrite(const char *path, char *buffer)
{
	/* Writing the tree comes back here if the fabric itself was put under one of our paths. */
	static _Thread_local bool busy;
	int saved_errno = errno;
	const char *tree;

	if (busy)
		return path;
	busy = true;
	tree = vb_sysfs_tree();
	busy = false;
	if (tree && snprintf(buffer, PATH_MAX, "%s%s", tree, path) < PATH_MAX)
		path = buffer;
	errno = saved_errno;
	return path;
}
