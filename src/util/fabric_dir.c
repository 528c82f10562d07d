// SPDX-License-Identifier: BSD-2-Clause
/* Chooses, makes and checks the fabric's directory. */
#include "util/fabric_dir.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/explain.h"
#include "util/settings.h"

#define OR_ANOTHER "or name another directory with --fabric"

/* Leaves room for the names of the files inside. */
static char path[PATH_MAX - 256];
static int path_error;

/* No variable has a say, so that a login shell, cron and sudo all arrive at the same place. */
static const char *default_parent(void)
{
	static const char *const parents[] = { "/tmp", "/dev/shm", "/var/tmp" };

	for (size_t i = 0; i < sizeof(parents) / sizeof(*parents); i++)
		if (!faccessat(AT_FDCWD, parents[i], W_OK | X_OK, AT_EACCESS))
			return parents[i];
	return parents[0];
}

static unsigned long network_namespace(void)
{
	struct stat status;

	return stat("/proc/thread-self/ns/net", &status) ? 0 : status.st_ino;
}

/* Many users are root in a user namespace, so each goes by the id that it has outside. */
static unsigned int outer_user(void)
{
	FILE *map = fopen("/proc/thread-self/uid_map", "re");
	unsigned int inside, outside, count;
	unsigned int user = geteuid();

	if (!map)
		return user;
	while (fscanf(map, "%u %u %u", &inside, &outside, &count) == 3) {
		if (user - inside < count) {
			user += outside - inside;
			break;
		}
	}
	fclose(map);
	return user;
}

static void choose_default(const char *address)
{
	char canonical[INET6_ADDRSTRLEN];
	struct in6_addr v6;

	/* An IPv6 address has many spellings. */
	if (address && inet_pton(AF_INET6, address, &v6) == 1)
		address = inet_ntop(AF_INET6, &v6, canonical, sizeof(canonical));
	snprintf(path, sizeof(path), "%s/verbatim-%u-%lu%s%s", default_parent(), outer_user(),
		 network_namespace(), address ? "-" : "", address ? address : "");
}

static void choose_path(void)
{
	const char *named = vb_settings()->fabric;
	char cwd[PATH_MAX] = "";
	int length;

	if (!named) {
		choose_default(vb_settings()->address);
		return;
	}
	if (*named != '/' && !getcwd(cwd, sizeof(cwd)))
		path_error = errno;
	length = snprintf(path, sizeof(path), "%s%s%s", cwd, *cwd ? "/" : "", named);
	if (length >= (int)sizeof(path)) {
		path_error = ENAMETOOLONG;
		return;
	}
	/* A final slash would make lstat follow a link. */
	while (length > 1 && path[length - 1] == '/')
		path[--length] = '\0';
}

const char *vb_fabric_dir_path(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, choose_path);
	return path;
}

static int unusable(struct vb_reason *why, int error, const char *cause, const char *mend)
{
	int shown = 120;

	vb_reason_set(why, "fabric %.*s%s: %s; %s, " OR_ANOTHER, shown, path,
		      strlen(path) > (size_t)shown ? "..." : "", cause, mend);
	return -error;
}

static int failed(struct vb_reason *why, int error)
{
	switch (error) {
	case ENOENT:
		return unusable(why, error, "its parent does not exist", "make the parent");
	case ENOTDIR:
		return unusable(why, error, "not a directory", "move the file that is in the way");
	case EACCES:
	case EPERM:
		return unusable(why, error, "permission denied", "get access to it and its parent");
	default:
		return unusable(why, error, strerror(error), "mend that");
	}
}

/* A link is followed only if the user named it, and nobody else but root made it. */
static bool may_follow(const struct stat *link)
{
	return vb_settings()->fabric && (link->st_uid == geteuid() || link->st_uid == 0);
}

static int check_access(int fd, struct vb_reason *why)
{
	struct stat status;

	if (fstat(fd, &status))
		return failed(why, errno);
	if (status.st_uid != geteuid())
		return unusable(why, EPERM, "another user owns it", "have it removed");
	if (status.st_mode & (S_IWGRP | S_IWOTH))
		return unusable(why, EPERM, "other users can write to it", "chmod it to 700");
	if ((status.st_mode & S_IRWXU) != S_IRWXU)
		return unusable(why, EACCES, "you cannot write to it", "chmod it to 700");
	if (faccessat(fd, ".", W_OK, AT_EACCESS) && errno == EROFS)
		return failed(why, EROFS);
	return 0;
}

int vb_fabric_dir_open(struct vb_reason *why)
{
	int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
	struct stat status;
	int error;
	int fd;

	vb_fabric_dir_path();
	if (path_error)
		return failed(why, path_error);
	/* The umask may take too much. */
	if ((mkdir(path, 0700) || chmod(path, 0700)) && errno != EEXIST)
		return failed(why, errno);
	if (lstat(path, &status))
		return failed(why, errno);
	if (!S_ISLNK(status.st_mode))
		flags |= O_NOFOLLOW;
	else if (!may_follow(&status))
		return unusable(why, ELOOP, "a symbolic link stands in its place",
				"remove the link");

	fd = open(path, flags);
	if (fd < 0)
		return failed(why, errno);
	error = check_access(fd, why);
	if (error) {
		close(fd);
		return error;
	}
	return fd;
}
