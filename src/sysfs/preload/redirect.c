// SPDX-License-Identifier: BSD-2-Clause
/* Tells the RDMA paths of /sys and /dev from all others, and finds their stand-ins. */
#include "sysfs/preload/redirect.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sysfs/identity.h"
#include "sysfs/live_files.h"
#include "sysfs/tree.h"

enum {
	LONGEST_LINE = 64
};

enum extent {
	WITH_CONTENTS,
	ALONE,	/* its entries are the machine's, unless a row names them */
	PREFIX, /* of the last name */
};

static const struct {
	const char *path;
	enum extent extent;
} places[] = {
	{ "/sys/class/infiniband", WITH_CONTENTS },
	{ "/sys/class/infiniband_verbs", WITH_CONTENTS },
	{ "/sys/class/infiniband_mad", WITH_CONTENTS },
	{ "/dev/infiniband", WITH_CONTENTS },
	{ "/sys/devices/pci" VB_PCI_DOMAIN ":", PREFIX },
	{ "/sys/bus/pci/devices", ALONE },
	{ "/sys/bus/pci/devices/" VB_PCI_DOMAIN ":", PREFIX },
	{ "/sys/bus/pci/drivers/mlx5_core", WITH_CONTENTS },
	{ "/sys/bus/pci/drivers/verbatim", WITH_CONTENTS },
	{ "/sys/class/pci_bus", ALONE },
	{ "/sys/class/pci_bus/" VB_PCI_DOMAIN ":", PREFIX },
};

/* These are redirected only in a cluster. */
static const char *const identities[] = {
	"/proc/sys/kernel/hostname", "/proc/sys/kernel/random/boot_id", "/etc/hostname",
	"/etc/machine-id",	     "/var/lib/dbus/machine-id",
};

/* Skips all that the kernel reads as one slash, such as "//" and "/./". */
static const char *after_slashes(const char *path)
{
	while (path[0] == '/' || (path[0] == '.' && path[1] == '/'))
		path++;
	return path;
}

static bool is_within(const char *path, const char *directory, enum extent extent)
{
	for (; *directory; directory++) {
		if (*path != *directory)
			return false;
		path = *path == '/' ? after_slashes(path) : path + 1;
	}
	if (extent == PREFIX || !*path)
		return true;
	return *path == '/' && (extent == WITH_CONTENTS || !*after_slashes(path));
}

bool paths_is_ours(const char *path)
{
	for (size_t i = 0; path && i < ARRAY_SIZE(places); i++)
		if (is_within(path, places[i].path, places[i].extent))
			return true;
	for (size_t i = 0; path && i < ARRAY_SIZE(identities); i++)
		if (is_within(path, identities[i], ALONE))
			return may_be_in_cluster() && vb_host_own_name();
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

/* By the name alone, because the path may be relative, or may lead into the fabric's directory. */
static bool may_change(const char *name)
{
	const char *digit = name;

	while (*digit >= '0' && *digit <= '9')
		digit++;
	if (!*digit || is_same(name, "state") || is_same(name, "phys_state"))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(subnet_files); i++)
		if (is_same(name, subnet_files[i]))
			return true;
	for (size_t i = 0; i < ARRAY_SIZE(counter_files); i++)
		if (counter_files[i].kind && is_same(name, counter_files[i].name))
			return true;
	return false;
}

/* What follows a tree's own place in the real @path; NULL if that is in none. */
static char *within_tree(char *path)
{
	for (char *at = path; (at = strstr(at, VB_TREE_PREFIX));) {
		at += strlen(VB_TREE_PREFIX);
		if (strspn(at, "0123456789abcdef") == VB_TREE_DIGITS &&
		    !strncmp(at + VB_TREE_DIGITS, "/sys/", strlen("/sys/")))
			return at + VB_TREE_DIGITS;
	}
	return NULL;
}

static __attribute__((noinline)) void bring_to_life(int fd)
{
	char link[sizeof("/proc/thread-self/fd/2147483647")], real[PATH_MAX];
	const char *path;
	ssize_t length;

	snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", fd);
	length = readlink(link, real, sizeof(real) - 1);
	real[length > 0 ? length : 0] = '\0';
	path = within_tree(real);
	if (path)
		vb_sysfs_bring_to_life(fd, path);
}

int paths_note_opened(const char *path, int fd)
{
	const int saved_errno = errno;
	struct stat status;

	/* The kernel's own files of such names have no size, or that of a page. */
	if (fd >= 0 && path && may_change(last_name(path)) && !fstat(fd, &status) &&
	    status.st_mode == (S_IFREG | 0444) && status.st_size > 0 &&
	    status.st_size < LONGEST_LINE)
		bring_to_life(fd);
	errno = saved_errno;
	return fd;
}

int paths_note_issm(const char *path, int fd)
{
	const char *name = fd >= 0 && path ? last_name(path) : "", *tree;
	int error;

	if (!is_within(name, "issm", PREFIX))
		return fd;
	tree = vb_sysfs_tree();
	if (!tree || !is_within(path, tree, WITH_CONTENTS))
		return fd;
	error = vb_sysfs_become_sm(fd, strtoul(name + strlen("issm"), NULL, 10));
	if (!error)
		return fd;
	close(fd);
	errno = -error;
	return -1;
}

char *paths_unveil(char *path)
{
	const char *rest = path ? within_tree(path) : NULL;

	return rest ? memmove(path, rest, strlen(rest) + 1) : path;
}
