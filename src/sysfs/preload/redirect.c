// SPDX-License-Identifier: BSD-2-Clause
/* Tells the RDMA paths of /sys and /dev from all others, and finds their stand-ins. */
#include "sysfs/preload/redirect.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <unistd.h>

#include "sysfs/counter_files.h"
#include "sysfs/tree.h"

static const char *const directories[] = {
	"/sys/class/infiniband",
	"/sys/class/infiniband_verbs",
	"/dev/infiniband",
	/* Where the links of the classes lead, for programs that follow them step by step. */
	"/sys/devices/" VB_PCI_ROOT,
	"/sys/devices/" VB_VIRTUAL_FUNCTION,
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

/* A sanitizer's strcmp cannot be called while that sanitizer starts. */
static bool is_same(const char *a, const char *b)
{
	while (*a && *a == *b)
		a++, b++;
	return *a == *b;
}

static const char *last_name(const char *path)
{
	const char *name = path;

	for (; *path; path++)
		if (*path == '/')
			name = path + 1;
	return name;
}

bool paths_may_be_state(const char *path, int flags)
{
	return path && !(flags & O_CREAT) &&
	       (is_same(last_name(path), "state") || is_same(last_name(path), "phys_state"));
}

const char *paths_choose_state(int at, const char *path, char *buffer)
{
	const char *name = last_name(path);
	const int saved_errno = errno;

	/* Only from our port's directory does this lead anywhere. */
	if (snprintf(buffer, PATH_MAX, "%.*s" VB_PORT_TO_TOP VB_PORT_DOWN_FILES "/%s",
		     (int)(name - path), path, name) < PATH_MAX &&
	    !faccessat(at, buffer, F_OK, 0) && vb_sysfs_port_is_down())
		path = buffer;
	errno = saved_errno;
	return path;
}

/* By the name alone, because the path may be relative, or may lead into the fabric's directory. */
void paths_refresh(const char *path, int flags)
{
	static _Thread_local bool busy;

	if (!path || (flags & O_CREAT) || busy)
		return;

	const char *name = last_name(path);

	for (size_t i = 0; i < ARRAY_SIZE(counter_files); i++) {
		if (counter_files[i].sum && is_same(name, counter_files[i].name)) {
			busy = true;
			vb_sysfs_refresh(i);
			busy = false;
		}
	}
}
