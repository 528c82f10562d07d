// SPDX-License-Identifier: BSD-2-Clause
/* Keeping a tree of plain files fresh. */
#include "sysfs/export.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fabric/cluster.h"
#include "fabric/counters.h"
#include "fabric/slots.h"
#include "fabric/subnet.h"
#include "sysfs/draft.h"
#include "sysfs/layout.h"
#include "util/descriptor.h"

#define STORE ".verbatim"
#define PRESENT STORE "/now"
#define DRAFT STORE "/draft"

static struct {
	char path[PATH_MAX - 64], tree[PATH_MAX];
	int dir;
	unsigned int trees; /* written so far */
	int error;	    /* the first */

	/* What the files show. */
	uint32_t plugged;
	uint64_t conditions;
	uint64_t counters[VB_COUNTER_COUNT];
} export;

static void note_failure(int error)
{
	export.error = export.error ?: error;
}

/* A reader gets the old file or the new one, whole. */
static void refresh_file(const char *path)
{
	char name[3 * SYSFS_TEXT_SIZE], text[SYSFS_TEXT_SIZE];
	char shown[SYSFS_TEXT_SIZE] = "";
	int file;

	if (!sysfs_read_live(path, text))
		return;
	if (!*text)
		strcpy(text, "\n");
	snprintf(name, sizeof(name), STORE "/%u/%s", export.trees, path);
	file = openat(export.dir, name, O_RDONLY | O_CLOEXEC);
	(void)!read(file, shown, sizeof(shown) - 1);
	vb_fd_close(&file);
	if (!strcmp(text, shown))
		return;
	file = openat(export.dir, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
	note_failure(file < 0 || fchmod(file, 0444) ? errno
						    : -vb_file_write(file, text, strlen(text)));
	vb_fd_close(&file);
	if (!export.error && renameat(export.dir, DRAFT, export.dir, name))
		note_failure(errno);
}

static void refresh_entry(void *only_counters, enum sysfs_kind kind, const char *path,
			  const char *text)
{
	const char *name = strrchr(path, '/') + 1;
	const long slots = kind == SYSFS_SLOTS	 ? VB_ROCE_GID_SLOTS
			   : kind == SYSFS_PKEYS ? VB_PKEYS
						 : 0;

	(void)text;
	if (*(bool *)only_counters && !strstr(path, "counters/"))
		return;
	if (kind == SYSFS_FILE)
		refresh_file(path);
	for (long slot = strtol(name, NULL, 10); slot < slots; slot++) {
		char each[2 * SYSFS_TEXT_SIZE];

		snprintf(each, sizeof(each), "%.*s%ld", (int)(name - path), path, slot);
		refresh_file(each);
	}
}

/* Calls @visit with each name in the directory @path. */
static void list(const char *path, void (*visit)(const char *directory, const char *name))
{
	DIR *directory = opendir(path);

	for (const struct dirent *entry; directory && (entry = readdir(directory));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			visit(path, entry->d_name);
	if (directory)
		closedir(directory);
}

/* Unless the tree has its own. */
static void link_to_machine(const char *directory, const char *name)
{
	char target[PATH_MAX], link[2 * PATH_MAX];

	snprintf(target, sizeof(target), "%s/%s", directory, name);
	snprintf(link, sizeof(link), "%s%s", export.tree, target);
	(void)!symlink(target, link);
}

static void link_to_tree(const char *directory, const char *name)
{
	char target[PATH_MAX];

	(void)directory;
	snprintf(target, sizeof(target), PRESENT "/sys/%s", name);
	if (symlinkat(target, export.dir, name) && errno != EEXIST)
		note_failure(errno);
}

static bool is_ours(const char *name)
{
	char target[sizeof(PRESENT)] = "";

	return !strcmp(name, STORE) ||
	       (readlinkat(export.dir, name, target, sizeof(target) - 1) > 0 &&
		!strcmp(target, PRESENT));
}

static void refuse_if_foreign(const char *directory, const char *name)
{
	(void)directory;
	if (!is_ours(name))
		note_failure(ENOTEMPTY);
}

static void remove_if_ours(const char *directory, const char *name)
{
	char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	if (is_ours(name))
		vb_remove_tree(path);
}

/* It has the rest of the machine's /sys too, since a program has one root for all. */
static void write_tree(void)
{
	static const char *const merged[] = { "/sys", "/sys/bus", "/sys/class", "/sys/devices" };
	char old[PATH_MAX], root[PATH_MAX + sizeof("/sys")];

	memcpy(old, export.tree, sizeof(old));
	snprintf(export.tree, sizeof(export.tree), "%s/" STORE "/%u", export.path, ++export.trees);
	note_failure(-draft_publish(export.tree, export.plugged, 0755));
	for (size_t i = 0; i < ARRAY_SIZE(merged); i++)
		list(merged[i], link_to_machine);
	sysfs_describe(export.plugged, refresh_entry, &(bool){ false });
	if (export.error)
		return;
	if (symlinkat(basename(export.tree), export.dir, DRAFT) ||
	    renameat(export.dir, DRAFT, export.dir, PRESENT))
		note_failure(errno);
	snprintf(root, sizeof(root), "%s/sys", export.tree);
	list(root, link_to_tree);
	if (*old)
		vb_remove_tree(old);
}

static bool explain(struct vb_reason *why)
{
	if (export.error == ENOTEMPTY)
		return vb_because(why, "%.200s has other files; name a new or empty directory",
				  export.path);
	if (export.error == EWOULDBLOCK)
		return vb_because(why, "%.200s is being written by another verbatim sysfs",
				  export.path);
	return !export.error ||
	       vb_because(why, "cannot write %.200s: %s", export.path, strerror(export.error));
}

bool vb_sysfs_export_begin(const char *path, struct vb_reason *why)
{
	if (snprintf(export.path, sizeof(export.path), "%s", path) >= (int)sizeof(export.path))
		note_failure(ENAMETOOLONG);
	else if ((mkdir(path, 0755) || chmod(path, 0755)) && errno != EEXIST)
		note_failure(errno);
	export.dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (export.dir < 0 || flock(export.dir, LOCK_EX | LOCK_NB))
		note_failure(errno);
	list(path, refuse_if_foreign);
	if (export.error)
		return explain(why);
	vb_sysfs_export_end();
	if (mkdirat(export.dir, STORE, 0755) || fchmodat(export.dir, STORE, 0755, 0))
		note_failure(errno);
	return explain(why);
}

bool vb_sysfs_export_refresh(struct vb_reason *why)
{
	const struct vb_host *host = &vb_topology()->hosts[vb_cluster()->host];
	const struct vb_node *first = &vb_topology()->nodes[host->first_node];
	const struct vb_node *last = first + host->adapters - 1;
	const uint64_t conditions = vb_conditions_version();
	const uint32_t plugged = sysfs_plugged();
	bool only_counters = conditions == export.conditions;
	uint64_t counters[VB_COUNTER_COUNT];

	if (vb_counters_sum(first->first_end, last->first_end + last->end_count - first->first_end,
			    counters, why))
		return false;
	if (!export.trees || plugged != export.plugged) {
		export.plugged = plugged;
		write_tree();
	} else if (!only_counters || memcmp(counters, export.counters, sizeof(counters)) != 0) {
		sysfs_describe(plugged, refresh_entry, &only_counters);
	}
	export.conditions = conditions;
	memcpy(export.counters, counters, sizeof(counters));
	return explain(why);
}

void vb_sysfs_export_end(void)
{
	list(export.path, remove_if_ours);
}
