// SPDX-License-Identifier: BSD-2-Clause
/* What a member can be short of, for how long, and the mend. */
#include "link/shm/shortage.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fabric/fabric_file.h"
#include "util/barrier.h"
#include "util/clock.h"

/* When many meet at once, they queue for room in flight. While others get it, we wait up to this.
 */
#define LONGEST_QUEUE (30 * VB_SEC)

static const struct kind {
	int error;
	uint64_t patience;
	const char *cause;
} kinds[] = {
	{ EMFILE, 500 * VB_MSEC, "is out of descriptors; raise its ulimit -n" },
	{ ENFILE, 500 * VB_MSEC, "finds the system out of descriptors; raise fs.file-max" },
	{ ETOOMANYREFS, 4 * VB_SEC,
	  "may pass no descriptor, as its user has too many in unread messages; raise its ulimit -n" },
	{ EFBIG, 500 * VB_MSEC, "may not make files of 4 MiB; raise its ulimit -f" },
	{ ENOMEM, 500 * VB_MSEC,
	  "is out of memory or address space, or has 4096 peers; see its ulimit -v" },
	/* Any other. */
	{ EIO, 500 * VB_MSEC, "is refused a system call on a socket or on shared memory" },
};

static struct shortage {
	uint64_t since;	      /* 0 if there is none */
	uint64_t queue_moved; /* when @hellos last changed */
	uint32_t hellos;
	const struct kind *shown;
} shortage;

/* An errno for each member: positive if it was ours, negative if that member's. */
static _Atomic int16_t blamed[VB_BLOCKS];

static const struct kind *kind_of(int err)
{
	const struct kind *kind = kinds;

	while (kind->error != -err && kind->error != EIO)
		kind++;
	return kind;
}

const char *shortage_cause(int err)
{
	return kind_of(err)->cause;
}

static uint64_t key_of(uint32_t member, const struct kind *kind)
{
	return (uint64_t)member << 32 | kind->error;
}

static bool has_lasted(const struct kind *kind)
{
	const uint32_t hellos = vb_load(&fabric_page->hellos);
	const uint64_t now = vb_now();

	if (!shortage.since)
		shortage.since = shortage.queue_moved = now;
	if (kind->error == ETOOMANYREFS && hellos != shortage.hellos)
		shortage.queue_moved = now;
	shortage.hellos = hellos;
	return now - shortage.queue_moved >= kind->patience ||
	       now - shortage.since >= LONGEST_QUEUE;
}

void shortage_note(int err)
{
	const struct kind *kind = kind_of(err);

	if (!err) {
		if (shortage.shown)
			vb_release(VB_CLAIM_SHORTAGE, key_of(vb_fabric_member(), shortage.shown));
		shortage_forget();
	} else if (!shortage.shown && has_lasted(kind) &&
		   !vb_claim(VB_CLAIM_SHORTAGE, key_of(vb_fabric_member(), kind))) {
		shortage.shown = kind;
		vb_report("no new peer can connect, because this process %s", kind->cause);
	}
}

bool shortage_is_young(void)
{
	return shortage.since && !shortage.shown;
}

void shortage_forget(void)
{
	shortage = (struct shortage){ 0 };
}

int shortage_of(uint32_t member)
{
	for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++)
		if (vb_claim_owner(VB_CLAIM_SHORTAGE, key_of(member, kind)))
			return -kind->error;
	return 0;
}

void shortage_blame(uint32_t member, bool ours, int err)
{
	if (err || vb_load(&blamed[member]))
		vb_store(&blamed[member], (int16_t)(ours ? -err : err));
}

bool shortage_recall(uint32_t member, struct vb_reason *why)
{
	const int error = vb_load(&blamed[member]);

	if (error)
		vb_reason_set(
			why,
			"cannot connect to the process with QPs from %#x on (%s): %s process %s",
			member << VB_BLOCK_BITS, strerror(abs(error)), error > 0 ? "this" : "that",
			shortage_cause(-abs(error)));
	return error;
}
