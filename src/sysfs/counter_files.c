// SPDX-License-Identifier: BSD-2-Clause
/* Brings a counter file up to date, just before a program opens it. */
#include "sysfs/counter_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device/device.h"
#include "device/hca/identity.h"
#include "sysfs/tree.h"
#include "util/descriptor.h"

enum {
	VALUE_SIZE = 24
};

static bool format_value(const struct counter_file *file, char text[VALUE_SIZE])
{
	uint64_t values[VB_COUNTER_COUNT], sum = 0;

	vb_device_update_counters();
	if (vb_counters_read(values, NULL))
		return false;
	for (int i = 0; i < VB_COUNTER_COUNT; i++)
		sum += file->sum >> i & 1 ? values[i] : 0;
	snprintf(text, VALUE_SIZE, "%" PRIu64 "\n", sum >> file->shift);
	return true;
}

static bool holds(const char *path, const char *text)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	char found[VALUE_SIZE] = "";
	bool same;

	if (fd < 0)
		return false;
	same = read(fd, found, sizeof(found) - 1) > 0 && !strcmp(found, text);
	close(fd);
	return same;
}

/* By renaming, so that nobody reads half of a number, and no lock is needed. */
static void replace(const char *tree, const char *path, const char *text)
{
	char draft[PATH_MAX];
	int fd;

	if (snprintf(draft, sizeof(draft), "%s/counter.XXXXXX", tree) >= (int)sizeof(draft))
		return;
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return;
	if (vb_file_write(fd, text, strlen(text)) || fchmod(fd, 0444) || rename(draft, path))
		unlink(draft);
	close(fd);
}

static void refresh(const char *tree, const struct counter_file *file)
{
	char path[PATH_MAX], text[VALUE_SIZE];

	if (snprintf(path, sizeof(path), "%s/sys/class/infiniband/%s/ports/%d/%s/%s", tree,
		     vb_model()->name, VB_PORT, file->directory, file->name) < (int)sizeof(path) &&
	    format_value(file, text) && !holds(path, text))
		replace(tree, path, text);
}

void vb_sysfs_refresh(size_t index)
{
	const int saved_errno = errno;
	const char *tree = vb_sysfs_tree();

	if (tree)
		refresh(tree, &counter_files[index]);
	errno = saved_errno;
}
