// SPDX-License-Identifier: BSD-2-Clause
/* The journal of a `verbatim run` with faults: a file of the fabric, named after the process. */
#include "util/journal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "fabric/directory.h"
#include "fabric/sharing.h"
#include "util/settings.h"

#define PREFIX "journal-"

enum {
	ROOM = 512
};

/* Those who still use one have it mapped. */
static void remove_ended(DIR *fabric)
{
	for (const struct dirent *entry; (entry = readdir(fabric));) {
		const pid_t pid = strncmp(entry->d_name, PREFIX, strlen(PREFIX))
					  ? 0
					  : (pid_t)strtol(entry->d_name + strlen(PREFIX), NULL, 10);

		if (pid > 0 && (pid == getpid() || (kill(pid, 0) && errno == ESRCH)))
			unlinkat(dirfd(fabric), entry->d_name, 0);
	}
}

void start_journal(void)
{
	const struct vb_journal head = { .room = ROOM, .command = getpid() };
	DIR *fabric;
	char *path;
	int file;

	if (!vb_settings()->faults || vb_journal_is_of_sweep() ||
	    (vb_journal() && !option_was_given("--fault")))
		return;
	fabric = opendir(vb_fabric_dir_path());
	if (!fabric)
		return;
	remove_ended(fabric);
	path = format_string("%s/" PREFIX "%d", vb_fabric_dir_path(), getpid());
	file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (file >= 0 && !fchmod(file, vb_fabric_mode(dirfd(fabric), S_IFREG | 0600)))
		vb_journal_create(file, &head);
	set_variable(VB_JOURNAL_VARIABLE, path);
	closedir(fabric);
	free(path);
}
