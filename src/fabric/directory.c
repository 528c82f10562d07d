// SPDX-License-Identifier: BSD-2-Clause
/* Chooses, makes and checks the fabric's directory. */
#include "fabric/directory.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/explain.h"
#include "util/settings.h"

#define OR_ANOTHER "or name another directory with --fabric"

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

static void choose_default(struct directory *directory, const char *suffix)
{
	char canonical[INET6_ADDRSTRLEN];
	struct in6_addr v6;

	/* An IPv6 address has many spellings. */
	if (suffix && inet_pton(AF_INET6, suffix, &v6) == 1)
		suffix = inet_ntop(AF_INET6, &v6, canonical, sizeof(canonical));
	snprintf(directory->path, sizeof(directory->path), "%s/verbatim-%u-%lu%s%s",
		 default_parent(), outer_user(), network_namespace(), suffix ? "-" : "",
		 suffix ?: "");
}

void directory_choose(struct directory *directory, const char *named, const char *suffix)
{
	char *path = directory->path, cwd[PATH_MAX] = "";
	int length;

	directory->error = 0;
	if (!named) {
		choose_default(directory, suffix);
		return;
	}
	if (*named != '/' && !getcwd(cwd, sizeof(cwd)))
		directory->error = errno;
	length = snprintf(path, sizeof(directory->path), "%s%s%s", cwd, *cwd ? "/" : "", named);
	if (length >= (int)sizeof(directory->path)) {
		directory->error = ENAMETOOLONG;
		return;
	}
	/* A final slash would make lstat follow a link. */
	while (length > 1 && path[length - 1] == '/')
		path[--length] = '\0';
}

static int unusable(const char *path, struct vb_reason *why, int error, const char *cause,
		    const char *mend)
{
	int shown = 120;

	vb_reason_set(why, "fabric %.*s%s: %s; %s, " OR_ANOTHER, shown, path,
		      strlen(path) > (size_t)shown ? "..." : "", cause, mend);
	return -error;
}

static int failed(const char *path, struct vb_reason *why, int error)
{
	switch (error) {
	case ENOENT:
		return unusable(path, why, error, "its parent does not exist", "make the parent");
	case ENOTDIR:
		return unusable(path, why, error, "not a directory",
				"move the file that is in the way");
	case EACCES:
	case EPERM:
		return unusable(path, why, error, "permission denied",
				"get access to it and its parent");
	default:
		return unusable(path, why, error, strerror(error), "mend that");
	}
}

/* A link is followed only if the user named it, and nobody else but root made it. */
static bool may_follow(const struct stat *link)
{
	return vb_settings()->fabric && (link->st_uid == geteuid() || link->st_uid == 0);
}

static int check_access(const char *path, int fd, struct vb_reason *why)
{
	struct stat status;

	if (fstat(fd, &status))
		return failed(path, why, errno);
	if (status.st_uid != geteuid())
		return unusable(path, why, EPERM, "another user owns it", "have it removed");
	if (status.st_mode & (S_IWGRP | S_IWOTH))
		return unusable(path, why, EPERM, "other users can write to it", "chmod it to 700");
	if ((status.st_mode & S_IRWXU) != S_IRWXU)
		return unusable(path, why, EACCES, "you cannot write to it", "chmod it to 700");
	if (faccessat(fd, ".", W_OK, AT_EACCESS) && errno == EROFS)
		return failed(path, why, EROFS);
	return 0;
}

int directory_open(const struct directory *directory, struct vb_reason *why)
{
	const char *path = directory->path;
	int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
	struct stat status;
	int error;
	int fd;

	if (directory->error)
		return failed(path, why, directory->error);
	/* The umask may take too much. */
	if ((mkdir(path, 0700) || chmod(path, 0700)) && errno != EEXIST)
		return failed(path, why, errno);
	if (lstat(path, &status))
		return failed(path, why, errno);
	if (!S_ISLNK(status.st_mode))
		flags |= O_NOFOLLOW;
	else if (!may_follow(&status))
		return unusable(path, why, ELOOP, "a symbolic link stands in its place",
				"remove the link");

	fd = open(path, flags);
	if (fd < 0)
		return failed(path, why, errno);
	error = check_access(path, fd, why);
	if (error) {
		close(fd);
		return error;
	}
	return fd;
}
