// SPDX-License-Identifier: BSD-2-Clause
/* Finding the living members of a fabric, and reading the heads of their pools. */
#include "device/debug/snapshot.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device/hca/pool_file.h"
#include "fabric/directory.h"
#include "fabric/fabric.h"
#include "fabric/fabric_file.h"
#include "util/clock.h"
#include "util/descriptor.h"

static enum vb_run_state run_state(const struct pool_head *head)
{
	struct stat pid_namespace;
	const char *name_end;
	char text[128];
	ssize_t length;
	int fd;

	if (stat("/proc/thread-self/ns/pid", &pid_namespace) ||
	    pid_namespace.st_ino != head->pid_namespace)
		return VB_RUN_UNKNOWN;
	snprintf(text, sizeof(text), "/proc/%d/stat", head->pid);
	fd = open(text, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return VB_RUN_UNKNOWN;
	length = read(fd, text, sizeof(text) - 1);
	vb_fd_close(&fd);
	text[length > 0 ? length : 0] = '\0';
	name_end = strrchr(text, ')');
	/* A member lives, so as a zombie only its first thread has ended. */
	if (!name_end || !name_end[1] || name_end[2] == 'Z')
		return VB_RUN_UNKNOWN;
	/* By a signal, or by a debugger. */
	return name_end[2] == 'T' || name_end[2] == 't' ? VB_RUN_STOPPED : VB_RUN_RUNNING;
}

static int add_process(struct vb_snapshot *snapshot, uint32_t member, const struct pool_head *head,
		       int file)
{
	struct vb_shot_process *process =
		reallocarray(snapshot->processes, snapshot->count + 1, sizeof(*process));

	if (!process)
		return -ENOMEM;
	snapshot->processes = process;
	process += snapshot->count++;
	*process = (struct vb_shot_process){
		.member = member,
		.host = head->host % vb_topology()->head->hosts,
		.pid = head->pid,
		.state = run_state(head),
		.networked = pool_truth(&head->networked),
		.hidden = head->hidden,
		.awaited_events = head->awaited_events,
		.awaited_since = head->awaited_since,
	};
	memcpy(process->name, head->name, sizeof(process->name) - 1);
	for (int i = 0; i < VB_COUNTER_COUNT; i++)
		process->counters[i] = head->counters[i];
	return snapshot_read_objects(file, process);
}

static int read_member(struct vb_snapshot *snapshot, int dir, uint32_t member)
{
	char name[VB_CLAIM_FILE_BYTES];
	struct pool_head head;
	int file, err = 0;

	vb_claim_file(VB_CLAIM_POOL, member, name);
	file = openat(dir, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	if (pread(file, &head, sizeof(head), 0) == sizeof(head) && head.format == pool_format())
		err = add_process(snapshot, member, &head, file);
	else
		snapshot->unreadable++;
	vb_fd_close(&file);
	return err;
}

/* Every member has a socket. A killed one leaves its files, but not its lock. */
static int read_members(struct vb_snapshot *snapshot, int dir)
{
	int file = openat(dir, FABRIC_FILE, O_RDONLY | O_CLOEXEC | O_NOFOLLOW), err = 0;
	DIR *sockets = vb_fabric_list_sockets();
	uint32_t member;

	if (!sockets && errno != ENOENT)
		err = -errno;
	for (const struct dirent *entry; sockets && !err && (entry = readdir(sockets));)
		if (claim_file_key(VB_CLAIM_BLOCK, entry->d_name, &member) &&
		    fabric_member_lives(file, member))
			err = read_member(snapshot, dir, member);
	if (sockets)
		closedir(sockets);
	vb_fd_close(&file);
	return err;
}

static int by_host_and_pid(const void *left, const void *right)
{
	const struct vb_shot_process *a = left, *b = right;

	if (a->host != b->host)
		return vb_compare(a->host, b->host);
	if (a->pid != b->pid)
		return a->pid < b->pid ? -1 : 1;
	return vb_compare(a->member, b->member);
}

int vb_snapshot_take(struct vb_snapshot *snapshot, struct vb_reason *why)
{
	int dir, err;

	*snapshot = (struct vb_snapshot){ 0 };
	err = vb_fabric_check_version(why) ?: vb_counters_read(VB_NO_PORT, snapshot->counters, why);
	if (err)
		return err;
	dir = vb_fabric_dir_open(why);
	if (dir < 0)
		return dir;
	err = read_members(snapshot, dir);
	vb_fd_close(&dir);
	if (err) {
		vb_reason_set(why, "cannot read %s: %s", vb_fabric_dir_path(), strerror(-err));
		vb_snapshot_free(snapshot);
		return err;
	}
	if (snapshot->count)
		qsort(snapshot->processes, snapshot->count, sizeof(*snapshot->processes),
		      by_host_and_pid);
	snapshot->time = vb_now();
	return 0;
}

void vb_snapshot_free(struct vb_snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->count; i++)
		snapshot_free_objects(&snapshot->processes[i]);
	free(snapshot->processes);
	*snapshot = (struct vb_snapshot){ 0 };
}

const struct vb_shot_process *vb_snapshot_member(const struct vb_snapshot *snapshot,
						 uint32_t member)
{
	for (size_t i = 0; i < snapshot->count; i++)
		if (snapshot->processes[i].member == member)
			return &snapshot->processes[i];
	return NULL;
}
