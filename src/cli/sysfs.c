// SPDX-License-Identifier: BSD-2-Clause
/* verbatim sysfs: keeps the device's files in a directory, for programs that ignore LD_PRELOAD. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "cli/ports.h"
#include "sysfs/export.h"
#include "util/clock.h"

/* Processes add their traffic to the counters about as often. */
#define INTERVAL (50 * VB_MSEC)

static int sysfs_main(char **operands)
{
	const sigset_t ending = block_ending_signals();
	struct vb_reason why;
	bool fresh;

	if (!*operands || operands[1])
		die(EXIT_USAGE, "sysfs needs one directory: verbatim sysfs [OPTIONS] DIR");
	require_fabric();
	prepare_ports();
	if (!vb_sysfs_export_begin(*operands, &why))
		die(EXIT_USAGE, "%s", why.text);
	fresh = vb_sysfs_export_refresh(&why);
	if (fresh) {
		puts("ready");
		fflush(stdout);
	}
	while (fresh && sigtimedwait(&ending, NULL, &(struct timespec){ .tv_nsec = INTERVAL }) < 0)
		fresh = vb_sysfs_export_refresh(&why);
	vb_sysfs_export_end();
	if (!fresh)
		die(EXIT_FAILURE, "%s", why.text);
	return EXIT_SUCCESS;
}

const struct subcommand sysfs_subcommand = {
	.name = "sysfs",
	.operands = "DIR",
	.summary = "Keep a /sys with the device in DIR, for Go and static programs.",
	.help = "It prints 'ready' once the files are there, keeps them fresh until it gets SIGINT or "
		"SIGTERM, and then removes them. DIR must be new or empty.",
	.options = FABRIC_OPTIONS " link-layer ucx-direct",
	.options_anywhere = true,
	.main = sysfs_main,
};
