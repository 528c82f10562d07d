// SPDX-License-Identifier: BSD-2-Clause
/*
 * Each record is a symbolic link in the fabric's directory, sa/TYPE-SUBNET-GROUP/KEY, whose target
 * is its bytes in hexadecimal. So it comes and goes whole, with no lock.
 */
#include "mgmt/sa_store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fabric/fabric.h"
#include "fabric/sharing.h"
#include "util/clock.h"
#include "util/descriptor.h"

#define STORE "sa"

struct name {
	char text[80];
};

/* What the directories of a query's groups begin with. */
static struct name prefix_of(const struct sa_query *query)
{
	struct name name;

	snprintf(name.text, sizeof(name.text), "%x-%x-", query->type->attribute, query->subnet);
	return name;
}

static struct name directory_of(const struct sa_query *query, uint64_t group)
{
	struct name name;

	snprintf(name.text, sizeof(name.text), STORE "/%.20s%" PRIx64, prefix_of(query).text,
		 group);
	return name;
}

static struct name path_of(const struct sa_query *query, const struct sa_entry *entry)
{
	struct name name;

	snprintf(name.text, sizeof(name.text), "%.40s/%" PRIx64,
		 directory_of(query, entry->group).text, entry->key);
	return name;
}

static size_t bytes_of(const struct sa_query *query)
{
	return offsetof(struct sa_entry, record) + query->type->bytes;
}

static uint32_t link_changes(const struct sa_query *query, uint32_t port)
{
	return vb_is_port0(port) ? 0 : query->router->conditions.ends[port].changes;
}

uint16_t sa_store_put(const struct sa_query *query, struct sa_entry *entry)
{
	const int dir = vb_fabric_dir();
	char text[2 * sizeof(*entry) + 1], draft[sizeof(STORE "/new-ffffffff")];
	int err;

	entry->link_changes = link_changes(query, entry->port);
	entry->restarts = vb_builtin_sm().restarts;
	for (size_t i = 0; i < bytes_of(query); i++)
		sprintf(text + 2 * i, "%02x", ((const uint8_t *)entry)[i]);
	snprintf(draft, sizeof(draft), STORE "/new-%x", vb_fabric_member());
	unlinkat(dir, draft, 0);
	err = fabric_add(dir, STORE, S_IFDIR | 0700) ?: symlinkat(text, dir, draft) ? -errno : 0;
	/* The last to leave a group may remove its directory meanwhile. */
	for (int tries = 0; !err && renameat(dir, draft, dir, path_of(query, entry).text);
	     tries++) {
		err = errno == ENOENT && tries < 100 ? 0 : -errno;
		if (!err)
			fabric_add(dir, directory_of(query, entry->group).text, S_IFDIR | 0700);
	}
	if (err)
		vb_explain_refusal(NULL, "cannot store a record in %s: %s", vb_fabric_dir_path(),
				   strerror(-err));
	return err ? SA_STATUS(NO_RESOURCES) : 0;
}

void sa_store_remove(const struct sa_query *query, const struct sa_entry *entry)
{
	unlinkat(vb_fabric_dir(), path_of(query, entry).text, 0);
	unlinkat(vb_fabric_dir(), directory_of(query, entry->group).text, AT_REMOVEDIR);
}

static bool still_holds(const struct sa_query *query, const struct sa_entry *entry)
{
	return entry->port < vb_topology()->head->ends + vb_topology()->head->switches &&
	       sa_knows(query, entry->port) &&
	       entry->link_changes == link_changes(query, entry->port) &&
	       entry->restarts == vb_builtin_sm().restarts &&
	       (!entry->expires || entry->expires > vb_clock(CLOCK_REALTIME)) &&
	       (!entry->claim || vb_claim_owner(VB_CLAIM_JOIN, entry->claim));
}

/* It removes one that has lapsed. */
bool sa_store_get(const struct sa_query *query, struct sa_entry *entry)
{
	char text[2 * sizeof(*entry)];
	struct sa_entry found = { 0 };

	if (readlinkat(vb_fabric_dir(), path_of(query, entry).text, text, sizeof(text)) !=
	    2 * (ssize_t)bytes_of(query))
		return false;
	for (size_t i = 0; i < bytes_of(query); i++)
		((uint8_t *)&found)[i] =
			strtoul((char[]){ text[2 * i], text[2 * i + 1], '\0' }, NULL, 16);
	if (!still_holds(query, &found)) {
		sa_store_remove(query, entry);
		return false;
	}
	*entry = found;
	return true;
}

static DIR *open_list(const char *path)
{
	int fd = openat(vb_fabric_dir(), path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
	DIR *list = fdopendir(fd);

	if (!list)
		vb_fd_close(&fd);
	return list;
}

static void visit_group(struct sa_query *query, uint64_t group, sa_visitor *visit, void *context)
{
	DIR *list = open_list(directory_of(query, group).text);

	for (const struct dirent *file; list && (file = readdir(list));) {
		struct sa_entry entry = { group, strtoull(file->d_name, NULL, 16) };

		if (*file->d_name != '.' && sa_store_get(query, &entry) &&
		    !visit(query, &entry, context))
			break;
	}
	if (list)
		closedir(list);
}

void sa_store_visit(struct sa_query *query, const uint64_t *group, sa_visitor *visit, void *context)
{
	const struct name prefix = prefix_of(query);
	const size_t length = strlen(prefix.text);
	DIR *list = group ? NULL : open_list(STORE);

	if (group)
		visit_group(query, *group, visit, context);
	for (const struct dirent *file; list && (file = readdir(list));)
		if (!strncmp(file->d_name, prefix.text, length))
			visit_group(query, strtoull(file->d_name + length, NULL, 16), visit,
				    context);
	if (list)
		closedir(list);
}
