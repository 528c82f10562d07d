// SPDX-License-Identifier: BSD-2-Clause
/* verbatim ssh: runs a command on a host of the cluster, as ssh would. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "fabric/cluster.h"
#include "sysfs/identity.h"

enum {
	EXIT_SSH = 255 /* for what is ssh's own failure, and not the command's */
};

/* OpenSSH's. They are about a connection, of which there is none, so all but -n are passed over. */
static const char switches[] = "46AaCgKknqTtvXxYy";
static const char options_with_values[] = "BbcEeFIiJlmoPpS";

static void read_from_nowhere(void)
{
	if (!freopen("/dev/null", "r", stdin))
		die(EXIT_SSH, "cannot open /dev/null: %m");
}

/* They may stand before the host, and after it. */
static char **pass_options(char **words)
{
	for (; *words && **words == '-' && (*words)[1]; words++) {
		const char *letter = *words + 1 + strspn(*words + 1, switches);

		if (!strcmp(*words, "--"))
			return words + 1;
		if (memchr(*words, 'n', letter - *words))
			read_from_nowhere();
		if (*letter && !strchr(options_with_values, *letter))
			die(EXIT_SSH, "ssh does not take '%s' here; see verbatim ssh --help",
			    *words);
		if (*letter && !letter[1] && !*++words)
			die(EXIT_SSH, "ssh's option -%c needs a value", *letter);
	}
	return words;
}

static uint32_t find_host(const char *destination)
{
	const char *user = strrchr(destination, '@'), *name = user ? user + 1 : destination;
	uint32_t host = vb_find_host(vb_topology(), name);
	struct in_addr address;
	const char *owner;

	if (vb_cluster()->is_lone)
		die(EXIT_SSH,
		    "ssh needs a cluster: give --hosts or --topology, or run it under one");
	if (!strcmp(name, "localhost"))
		return vb_cluster()->host;
	if (host == VB_NONE && inet_pton(AF_INET, name, &address) == 1 &&
	    (owner = vb_host_resolve_address(address)))
		host = vb_find_host(vb_topology(), owner);
	if (host == VB_NONE)
		die(EXIT_SSH, "the cluster has no host '%.64s'; verbatim link lists them", name);
	return host;
}

static int ssh_main(char **words)
{
	const char *shell = getenv("SHELL");
	struct text command = { 0 };
	uint32_t host;

	words = pass_options(words);
	if (!*words)
		die(EXIT_SSH, "ssh needs a host: verbatim ssh HOST [COMMAND...]");
	require_fabric();
	host = find_host(*words);
	for (words = pass_options(words + 1); *words; words++)
		add_text(&command, " ", "%s", *words);
	require_capture(true);
	enter_environment();
	hold_topology();
	hop_to(vb_host_name(host));
	become((char *[]){ (char *)(shell && *shell ? shell : "/bin/sh"),
			   command.string ? "-c" : NULL, command.string, NULL });
}

const struct subcommand ssh_subcommand = {
	.name = "ssh",
	.operands = "HOST [COMMAND...]",
	.summary = "Run a command or a shell on a host of the cluster, in the place of ssh.",
	.help = "A shell runs the command's words, as with ssh, whose own options are passed "
		"over. Launchers that take one file get verbatim-ssh.",
	.options = ALL_OPTIONS,
	.has_short_options = true,
	.main = ssh_main,
};
