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

#include "fabric/sharing.h"
#include "util/explain.h"
#include "util/settings.h"

#define OR_ANOTHER "or name another directory with --fabric"

static bool makes_nothing;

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
	const struct vb_group share = vb_settings()->share;
	char canonical[INET6_ADDRSTRLEN];
	struct in6_addr v6;

	/* An IPv6 address has many spellings. */
	if (suffix && inet_pton(AF_INET6, suffix, &v6) == 1)
		suffix = inet_ntop(AF_INET6, &v6, canonical, sizeof(canonical));
	snprintf(directory->path, sizeof(directory->path), "%s/verbatim-%s%u-%lu%s%s",
		 default_parent(), share.given ? "group" : "",
		 share.given ? share.id : outer_user(), network_namespace(), suffix ? "-" : "",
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

static bool is_ours_or_roots(const struct stat *status)
{
	return status->st_uid == geteuid() || status->st_uid == 0;
}

/* A link is followed only if the user named it, and nobody else but root made it. */
static bool may_follow(const struct stat *link)
{
	return vb_settings()->fabric && is_ours_or_roots(link);
}

static int check_private(const char *path, int fd, const struct stat *status, struct vb_reason *why)
{
	struct stat mark;

	if ((status->st_mode & S_IWGRP) && sharing_is_marked(fd, &mark))
		return unusable(path, why, EPERM, "another user has shared it",
				"give its group with --share");
	if (status->st_uid != geteuid())
		return unusable(path, why, EPERM, "another user owns it", "have it removed");
	if (status->st_mode & (S_IWGRP | S_IWOTH))
		return unusable(path, why, EPERM, "other users can write to it", "chmod it to 700");
	if ((status->st_mode & S_IRWXU) != S_IRWXU)
		return unusable(path, why, EACCES, "you cannot write to it", "chmod it to 700");
	return 0;
}

static int cannot_share(const char *path, struct vb_reason *why, int error)
{
	if (error == EPERM || error == EINVAL)
		return unusable(path, why, EPERM, "you are not in the group that is to share it",
				"join that");
	return failed(path, why, error);
}

static int check_shared(const char *path, int fd, struct stat *status, struct vb_reason *why)
{
	const struct vb_group share = vb_settings()->share;

	if (share.given && !(status->st_mode & S_IWGRP) && status->st_uid == geteuid() &&
	    !makes_nothing) {
		const int err = sharing_begin(fd, share.id);

		if (err && err != -ENOTEMPTY)
			return cannot_share(path, why, -err);
		fstat(fd, status);
	}
	if (!(status->st_mode & S_IWGRP))
		return unusable(path, why, EPERM, "it is private, and cannot be shared now",
				"remove it");
	if (share.given && status->st_gid != share.id)
		return unusable(path, why, EPERM, "another group shares it",
				"give that with --share");
	if ((status->st_mode & (SHARED_MODE | S_IWOTH)) != SHARED_MODE)
		return unusable(path, why, EPERM, "its permissions are not those of a shared one",
				"chmod it to 2770");
	return 0;
}

/* Nobody enters a shared fabric unawares: it takes --share, or one's own or root's decision. */
static int check_access(const char *path, int fd, struct vb_reason *why)
{
	struct stat status, mark;
	bool shared;

	if (fstat(fd, &status))
		return failed(path, why, errno);
	if (faccessat(fd, ".", W_OK, AT_EACCESS) && errno == EROFS)
		return failed(path, why, EROFS);
	shared =
		vb_settings()->share.given ||
		((status.st_mode & S_IWGRP) && vb_settings()->fabric && is_ours_or_roots(&status) &&
		 sharing_is_marked(fd, &mark) && is_ours_or_roots(&mark));
	return shared ? check_shared(path, fd, &status, why)
		      : check_private(path, fd, &status, why);
}

static int make(const char *path, struct vb_reason *why)
{
	if (vb_settings()->share.given) {
		const int err = sharing_make_directory(path, vb_settings()->share.id);

		return err ? cannot_share(path, why, -err) : 0;
	}
	/* The umask may take too much. */
	return (mkdir(path, 0700) || chmod(path, 0700)) && errno != EEXIST
		       ? failed(path, why, errno)
		       : 0;
}

void vb_fabric_make_nothing(void)
{
	makes_nothing = true;
}

bool directory_may_be_made(void)
{
	return !makes_nothing;
}

int directory_refuse_missing(const struct directory *directory, struct vb_reason *why)
{
	vb_reason_set(
		why,
		"the fabric %.200s does not exist; give the --fabric, --share, --address or cluster that its programs have",
		directory->path);
	return -ENOENT;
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
	if (lstat(path, &status) && errno == ENOENT) {
		error = makes_nothing ? directory_refuse_missing(directory, why) : make(path, why);
		if (error)
			return error;
	}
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
