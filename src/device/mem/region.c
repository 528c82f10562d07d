// SPDX-License-Identifier: BSD-2-Clause
/* Touching the memory of a region. access.c has the short cut for pages that are in place. */
#include "device/mem/region.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "device/hca/hooks.h"
#include "device/mem/forced.h"
#include "util/guarded_copy.h"

struct job {
	bool pinned; /* so the pages' protection does not count */
	char *bytes;
	const struct vb_update *update;
};

static bool place(void *memory, size_t offset, size_t length, void *argument)
{
	const struct job *job = argument;

	return vb_guarded_place(memory, job->bytes + offset, length) ||
	       (job->pinned && forced_place(memory, job->bytes + offset, length));
}

static bool fetch(void *memory, size_t offset, size_t length, void *argument)
{
	const struct job *job = argument;

	return vb_guarded_fetch(job->bytes + offset, memory, length) ||
	       (job->pinned && forced_read(job->bytes + offset, memory, length));
}

static bool change(void *word, size_t offset, size_t length, void *argument)
{
	const struct job *job = argument;

	(void)offset;
	return vb_guarded_update(word, length, job->update->run, job->update->argument) ||
	       (job->pinned &&
		forced_update(word, length, job->update->run, job->update->argument));
}

static bool persist(void *memory, size_t offset, size_t length, void *argument)
{
	const size_t into_page = (uintptr_t)memory % getpagesize();

	(void)offset;
	(void)argument;
	return !syscall(SYS_msync, (char *)memory - into_page, into_page + length, MS_SYNC);
}

static VB_COLD void tell_stale(struct vb_mkey *region, uint64_t address,
			       const struct access *access, const char *departure)
{
	if (atomic_exchange(&region->told_stale, true))
		return;
	vb_report(
		"%s %#x is stale: its pages among the %" PRIu64 " bytes at %#" PRIx64
		" have left the program by %s. As on a card, the key still leads to those pages, and not to what is at that address now. Deregister memory before giving it up, or mend the registration cache",
		access_key_word(access), access->key, access->length, address, departure);
	if (vb_check_hooks)
		vb_check_hooks->stale(region, departure);
}

static bool visit(struct vb_mkey *region, uint64_t iova, const struct access *access,
		  pin_visit_fn *visitor, struct job job, struct vb_reason *why)
{
	const uint64_t address = mkey_address(&region->attr, iova);
	const char *departure = NULL;
	bool done;

	if (unlikely(region->pin.watched))
		vb_check_hooks->dma(address, access->length, visitor != fetch);
	job.pinned = region->pin.pinned;
	done = pin_visit(&region->pin, address, access->length, visitor, &job, &departure);
	if (unlikely(departure))
		tell_stale(region, address, access, departure);
	return done ||
	       vb_because(why,
			  "the memory behind %s %#x, %" PRIu64 " bytes at %#" PRIx64
			  ", is not mapped or does not allow it",
			  access_key_word(access), access->key, access->length, access->iova);
}

bool region_transfer(struct vb_mkey *region, uint64_t iova, const struct access *access,
		     void *bytes, enum vb_direction direction, struct vb_reason *why)
{
	return visit(region, iova, access, direction == VB_TO_MEMORY ? place : fetch,
		     (struct job){ .bytes = bytes }, why);
}

bool region_update(struct vb_mkey *region, uint64_t iova, const struct access *access,
		   const struct vb_update *update, struct vb_reason *why)
{
	if (mkey_address(&region->attr, iova) % update->length)
		return vb_because(why, "rkey %#x maps %#" PRIx64 " to memory that is not aligned",
				  access->key, access->iova);
	return visit(region, iova, access, change, (struct job){ .update = update }, why);
}

bool region_persist(struct vb_mkey *region, const struct access *access, struct vb_reason *why)
{
	return visit(region, access->iova, access, persist, (struct job){ 0 }, why);
}
