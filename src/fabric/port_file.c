// SPDX-License-Identifier: BSD-2-Clause
/* The file that holds what changes in a fabric's topology. */
#include "fabric/port_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fabric/conditions.h"
#include "fabric/fabric.h"
#include "fabric/link_counters.h"
#include "fabric/sharing.h"
#include "fabric/subnet.h"
#include "util/descriptor.h"

struct port_file *port_file;
struct port_file_layout mapped_layout;

static _Atomic bool mapped;

struct port_file_layout port_file_layout(void)
{
	const struct vb_topology_head *head = vb_topology()->head;
	struct port_file_layout at = { .counters = sizeof(struct port_file) };

	at.link_events = at.counters + head->adapter_ends * sizeof(struct port_counters);
	at.cable_lanes = at.link_events + head->ends * sizeof(struct link_events);
	at.card_lanes = at.cable_lanes + head->ends * sizeof(struct lane);
	at.member_hosts = at.card_lanes + head->adapters * sizeof(struct lane[2]);
	at.copies = at.member_hosts + (head->hosts > 1 ? VB_BLOCKS * sizeof(uint16_t) : 0);
	at.copy_bytes = conditions_bytes();
	at.tables = at.copies + CONDITION_COPIES * at.copy_bytes;
	at.bytes = at.tables + subnet_bytes();
	return at;
}

/* Another layout takes another name, so that nothing has to be taken over. */
static int open_in(int dir, int flags)
{
	char name[sizeof("ports-3-") + 16];

	snprintf(name, sizeof(name), "ports-3-%" PRIx64, vb_topology()->head->digest);
	if ((flags & O_CREAT) && (errno = -fabric_add(dir, name, S_IFREG | 0600)))
		return -1;
	return openat(dir, name, (flags & O_ACCMODE) | O_CLOEXEC | O_NOFOLLOW);
}

/* It gets its whole length last, which thus shows that the rest has been done. */
static int prepare(int file, struct port_file_layout layout)
{
	struct stat status;

	if (!fstat(file, &status) && (size_t)status.st_size >= layout.bytes)
		return 0;
	return vb_file_reserve(file, 0, layout.copies + layout.copy_bytes)
		       ?: vb_file_reserve(file, layout.bytes - 1, 1);
}

int port_file_map(int dir)
{
	const struct port_file_layout layout = port_file_layout();
	int file = open_in(dir, O_RDWR | O_CREAT), err;
	void *mapping;

	if (file < 0)
		return -errno;
	err = prepare(file, layout);
	mapping = err ? MAP_FAILED
		      : mmap(port_file, layout.bytes, PROT_READ | PROT_WRITE,
			     MAP_SHARED | (port_file ? MAP_FIXED : 0), file, 0);
	vb_fd_close(&file);
	if (mapping == MAP_FAILED)
		return err ?: -errno;
	madvise(mapping, layout.bytes, MADV_RANDOM);
	if (!port_file) {
		mapped_layout = layout;
		port_file = mapping;
	}
	/* The mapping, before the word that sends readers there. */
	vb_store_release(&mapped, true);
	return 0;
}

int port_file_reserve(size_t offset, size_t length)
{
	int file = open_in(vb_fabric_dir(), O_RDWR);
	const int err = file < 0 ? -errno : vb_file_reserve(file, offset, length);

	vb_fd_close(&file);
	return err;
}

void port_file_unmap(void)
{
	if (atomic_exchange(&mapped, false))
		(void)mmap(port_file, mapped_layout.bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

bool port_file_is_mapped(void)
{
	return vb_load_acquire(&mapped);
}

static int read_in(int dir, void *to, size_t offset, size_t length, struct vb_reason *why)
{
	int file = open_in(dir, O_RDONLY), err = 0;

	if (file < 0 ? errno != ENOENT : pread(file, to, length, (off_t)offset) < 0) {
		err = -errno;
		vb_reason_set(why, "cannot read the ports of %s: %m", vb_fabric_dir_path());
	}
	if (file >= 0)
		close(file);
	return err;
}

int port_file_read(void *to, size_t offset, size_t length, struct vb_reason *why)
{
	const int saved_errno = errno;
	int cancel_state, dir, err;

	memset(to, 0, length);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	dir = vb_fabric_dir_open(why);
	err = dir < 0 ? dir : read_in(dir, to, offset, length, why);
	if (dir >= 0)
		close(dir);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	return err;
}

void port_file_load(void *to, size_t offset, size_t length)
{
	if (!port_file_is_mapped()) {
		port_file_read(to, offset, length, NULL);
		return;
	}
	for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
		const uint64_t word = vb_load(port_file_word(offset + at));

		memcpy((char *)to + at, &word, sizeof(word));
	}
}

bool port_file_store(size_t offset, const void *from, size_t length)
{
	bool changed = false;

	for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
		uint64_t word = 0;

		if (from)
			memcpy(&word, (const char *)from + at, sizeof(word));
		changed |= atomic_exchange(port_file_word(offset + at), word) != word;
	}
	return changed;
}
