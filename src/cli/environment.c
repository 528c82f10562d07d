// SPDX-License-Identifier: BSD-2-Clause
/* The environment in which a program loads our libraries in place of the system's. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "cli/cli.h"
#include "device/debug/capture/capture.h"
#include "device/hca/netdev.h"
#include "fabric/cluster.h"
#include "util/explain.h"
#include "util/hops.h"

/*
 * Preloading wins over DT_RPATH. The search path is for dlopen("libibverbs.so"), which matches no
 * loaded soname.
 */
const char *const loader_variables[] = { "LD_PRELOAD", "LD_LIBRARY_PATH", "ASAN_OPTIONS", NULL };

const char *const preloaded_libraries[] = { VERBATIM_PRELOADED, NULL };

enum position {
	FIRST,
	LAST
};

void set_variable(const char *name, const char *value)
{
	if (setenv(name, value, 1))
		die(EXIT_FAILURE, "cannot set %s: %s", name, strerror(errno));
}

static bool list_holds(const char *list, const char *item)
{
	size_t length = strlen(item);

	for (const char *at = list; (at = strstr(at, item)); at++)
		if ((at == list || at[-1] == ':') && (!at[length] || at[length] == ':'))
			return true;
	return false;
}

/* Adds @item to a colon-separated variable, once however deeply runs are nested. */
static void add_to_list(const char *name, const char *item, enum position position)
{
	const char *list = getenv(name);
	char *longer;

	if (!list || !*list) {
		set_variable(name, item);
		return;
	}
	if (list_holds(list, item))
		return;
	longer = position == FIRST ? format_string("%s:%s", item, list)
				   : format_string("%s:%s", list, item);
	set_variable(name, longer);
	free(longer);
}

const char *library_directory(void)
{
	static char directory[PATH_MAX];
	char program[PATH_MAX];
	char *relative;

	if (*directory)
		return directory;
	if (!realpath("/proc/self/exe", program) &&
	    !realpath((const char *)getauxval(AT_EXECFN), program))
		die(EXIT_USAGE, "cannot find my own file: %s; mount /proc", strerror(errno));
	*strrchr(program, '/') = '\0';
	relative = format_string("%s/../lib/verbatim", program);
	if (!realpath(relative, directory))
		die(EXIT_USAGE, "%s: %s; keep bin/ and lib/ together, or install again", relative,
		    strerror(errno));
	free(relative);
	return directory;
}

void require_fabric(void)
{
	struct vb_reason why;
	int fd = vb_fabric_dir_open(&why);

	if (fd < 0)
		die(EXIT_USAGE, "%s", why.text);
	close(fd);
}

void require_existing_fabric(void)
{
	vb_fabric_make_nothing();
	require_fabric();
}

void require_capture(bool keep)
{
	struct vb_reason why;

	if (!vb_capture_prepare(keep, &why))
		die(EXIT_USAGE, "%s", why.text);
}

static void preload(const char *directory, const char *library)
{
	char *path = format_string("%s/%s", directory, library);

	if (access(path, R_OK))
		die(EXIT_USAGE, "%s: %s; install again", path, strerror(errno));
	/* LD_PRELOAD is split at spaces too. The bare name is then found on the search path. */
	add_to_list("LD_PRELOAD", strchr(path, ' ') ? library : path, LAST);
	free(path);
}

static void enter_host(const char *name)
{
	set_variable("VERBATIM_HOST", name);
	/* A shell asks for the name only if it has not inherited it. */
	if (getenv("HOSTNAME"))
		set_variable("HOSTNAME", name);
}

void hop_to(const char *host)
{
	char *hop = format_string("%s %s", vb_host_name(vb_cluster()->host), host);

	set_variable(vb_hop_variable(vb_hop_count() + 1).name, hop);
	free(hop);
	enter_host(host);
}

static unsigned int hops_forgotten;

void forget_hops(void)
{
	hops_forgotten = vb_hop_count();
	for (unsigned int number = 1; number <= hops_forgotten; number++)
		unsetenv(vb_hop_variable(number).name);
}

unsigned int forgotten_hops(void)
{
	return hops_forgotten;
}

void hold_topology(void)
{
	if (vb_settings()->topology)
		set_variable("VERBATIM_TOPOLOGY", vb_fabric_dir_path());
}

void enter_environment(void)
{
	const char *directory = library_directory();

	if (vb_netdevs_error())
		die(EXIT_USAGE, "%s", vb_netdevs_error());
	if (strchr(directory, ':'))
		die(EXIT_USAGE, "%s has a colon, which the loader forbids; move it", directory);
	for (const char *const *name = preloaded_libraries; *name; name++)
		preload(directory, *name);
	add_to_list("LD_LIBRARY_PATH", directory, FIRST);
	/* ASan aborts if its runtime is not the first library, though we replace no allocator. */
	add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0", LAST);
	if (vb_settings()->share.given) {
		char *number = format_string("%u", vb_settings()->share.id);

		set_variable("VERBATIM_SHARE", number);
		free(number);
	}
	if (!vb_cluster()->is_lone)
		enter_host(vb_host_name(vb_cluster()->host));
}
