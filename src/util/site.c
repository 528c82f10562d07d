// SPDX-License-Identifier: BSD-2-Clause
/* Naming places in the program. */
#include "util/site.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <inttypes.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

enum {
	LONGEST_PATH = 150
};

static bool is_ours(const void *address)
{
	static const char *const libraries[] = { "libverbatim.", "libverbatim-kernel.",
						 "libibverbs.", "librdmacm.", "libmlx5." };
	Dl_info info;

	if (!dladdr(address, &info))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++)
		if (!strncmp(basename(info.dli_fname), libraries[i], strlen(libraries[i])))
			return true;
	return false;
}

struct site site_of_call(void)
{
	void *frames[24];
	const int count = backtrace(frames, ARRAY_SIZE(frames));
	int first = 1; /* a sanitizer puts a frame of its own before ours */

	while (first < count && is_ours(frames[first]))
		first++;
	return (struct site){ first < count ? frames[first] : NULL,
			      first + 1 < count ? frames[first + 1] : NULL };
}

/* The loader calls the executable by argv[0], which may be no path, or a daemon's title by now. */
static const char *file_of(const struct link_map *module, const Dl_info *info,
			   struct vb_reason *path)
{
	const ssize_t length = *module->l_name ? 0
					       : readlink("/proc/thread-self/exe", path->text,
							  sizeof(path->text) - 1);

	if (length <= 0)
		return info->dli_fname;
	path->text[length] = '\0';
	return path->text;
}

static bool name_place(const void *return_address, struct vb_reason *name)
{
	const char *call = return_address ? (const char *)return_address - 1 : NULL;
	struct link_map *module;
	struct vb_reason path;
	const char *file;
	size_t excess;
	Dl_info info;

	if (!call || !dladdr1(call, &info, (void **)&module, RTLD_DL_LINKMAP))
		return false;
	file = file_of(module, &info, &path);
	excess = strlen(file) - vb_min(strlen(file), (size_t)LONGEST_PATH);
	vb_reason_set(name, "%s%s+%#" PRIxPTR "%s%.60s%s", excess ? "..." : "", file + excess,
		      (uintptr_t)call - module->l_addr, info.dli_sname ? " (" : "",
		      info.dli_sname ?: "", info.dli_sname ? ")" : "");
	return true;
}

const char *site_text(struct site site, struct vb_reason *text)
{
	struct vb_reason at, from;

	if (!name_place(site.at, &at))
		vb_reason_set(text, "%p", site.at);
	else if (name_place(site.from, &from))
		vb_reason_set(text, "%s, called from %s", at.text, from.text);
	else
		*text = at;
	return text->text;
}
