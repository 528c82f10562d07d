// SPDX-License-Identifier: BSD-2-Clause
/* Entries are only ever added, with no lock, since a writer may be killed. */
#include "util/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/descriptor.h"
#include "util/lock.h"
#include "util/settings.h"

/* For an entry that another process is writing. */
#define PATIENCE (500 * VB_MSEC)

static struct {
	struct vb_journal *journal;
	uint32_t room; /* as it was mapped */
	_Atomic uint32_t instance;
} own;

static struct vb_journal *map(int file, size_t bytes)
{
	void *mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

	return mapping == MAP_FAILED ? NULL : mapping;
}

struct vb_journal *vb_journal_create(int file, const struct vb_journal *head)
{
	const int err = vb_file_reserve(file, 0, vb_journal_bytes(head->room));
	struct vb_journal *journal;

	errno = -err;
	journal = err ? NULL : map(file, vb_journal_bytes(head->room));
	if (journal) {
		memcpy(journal, head, sizeof(*head));
		journal->entry_bytes = sizeof(struct vb_entry);
	}
	return journal;
}

static __attribute__((constructor)) void open_journal(void)
{
	const char *path = getenv(VB_JOURNAL_VARIABLE);
	const int saved_errno = errno;
	int file = path ? open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW) : -1;
	struct vb_journal head;
	struct stat status;

	if (file >= 0 && pread(file, &head, sizeof(head), 0) == sizeof(head) &&
	    head.entry_bytes == sizeof(struct vb_entry) && !fstat(file, &status) &&
	    (size_t)status.st_size == vb_journal_bytes(head.room)) {
		own.journal = map(file, status.st_size);
		own.room = head.room;
	}
	vb_fd_close(&file);
	errno = saved_errno;
}

const struct vb_journal *vb_journal(void)
{
	return own.journal;
}

bool vb_journal_is_of_sweep(void)
{
	return own.journal && !own.journal->command;
}

const struct vb_entry *vb_journal_next(const struct vb_journal *journal, enum vb_entry_kind kind,
				       const struct vb_entry *entry)
{
	const uint32_t used = journal ? vb_min(vb_load(&journal->used), journal->room) : 0;

	for (uint32_t i = entry ? entry - journal->entries + 1 : 0; i < used; i++)
		if (vb_load_acquire(&journal->entries[i].kind) == kind)
			return &journal->entries[i];
	return NULL;
}

static struct vb_entry *add(enum vb_entry_kind kind, pid_t pid, const char *text, uint64_t number)
{
	const uint32_t index = own.journal ? atomic_fetch_add(&own.journal->used, 1) : 0;
	struct vb_entry *entry;

	if (!own.journal || index >= own.room)
		return NULL;
	entry = &own.journal->entries[index];
	entry->pid = pid;
	entry->instance = vb_load(&own.instance);
	vb_store(&entry->number, number);
	snprintf(entry->process, sizeof(entry->process), "%s", process_name());
	snprintf(entry->text, sizeof(entry->text), "%s", text);
	/* The entry, before the word that shows it. */
	vb_store_release(&entry->kind, kind);
	return entry;
}

uint32_t journal_enroll(void)
{
	const struct vb_entry *ours = add(VB_ENTRY_PROCESS, getpid(), "", 0);
	const uint64_t deadline = vb_now() + PATIENCE;
	uint32_t instance = 0;

	for (const struct vb_entry *entry = ours ? own.journal->entries : NULL;
	     entry && entry <= ours; entry++) {
		unsigned int steps = 0;

		while (!vb_load_acquire(&entry->kind) && vb_now() < deadline)
			vb_back_off(&steps);
		instance += vb_load(&entry->kind) == VB_ENTRY_PROCESS &&
			    !strcmp(entry->process, ours->process);
	}
	vb_store(&own.instance, instance);
	return instance;
}

void journal_add(enum vb_entry_kind kind, const char *text)
{
	add(kind, getpid(), text, 0);
}

bool journal_has(enum vb_entry_kind kind, const char *text)
{
	vb_journal_for_each(entry, own.journal, kind)
		if (!strcmp(entry->text, text))
			return true;
	return false;
}

bool journal_add_once(enum vb_entry_kind kind, const char *text)
{
	const bool is_new = !journal_has(kind, text);

	if (is_new)
		journal_add(kind, text);
	return is_new;
}

void journal_count_chance(const char *fault)
{
	vb_journal_for_each(entry, own.journal, VB_ENTRY_CHANCES) {
		if (entry->instance == vb_load(&own.instance) && !strcmp(entry->text, fault) &&
		    !strcmp(entry->process, process_name())) {
			atomic_fetch_add(&((struct vb_entry *)entry)->number, 1);
			return;
		}
	}
	add(VB_ENTRY_CHANCES, getpid(), fault, 1);
}

const char *vb_crash_name(int number)
{
	static const char *const names[] = {
		[SIGILL] = "SIGILL", [SIGTRAP] = "SIGTRAP", [SIGABRT] = "SIGABRT",
		[SIGBUS] = "SIGBUS", [SIGFPE] = "SIGFPE",   [SIGSEGV] = "SIGSEGV",
		[SIGSYS] = "SIGSYS",
	};

	return (size_t)number < ARRAY_SIZE(names) ? names[number] : NULL;
}

void vb_journal_note_child(pid_t child, int status)
{
	const int saved_errno = errno;

	if (vb_journal_is_of_sweep() && WIFSIGNALED(status) && vb_crash_name(WTERMSIG(status)))
		add(VB_ENTRY_CRASH, child, "", WTERMSIG(status));
	errno = saved_errno;
}

void vb_journal_at_exit(void)
{
	static struct vb_fault_spec faults[VB_MAX_FAULTS];
	int count;

	if (!own.journal || own.journal->command != getpid() ||
	    vb_load(&own.journal->used) > own.room || !vb_settings()->faults)
		return;
	count = vb_faults_parse(vb_settings()->faults, faults, &(struct vb_reason){ "" });
	for (int i = 0; i < count; i++)
		if (!journal_has(VB_ENTRY_STRIKE, faults[i].text) &&
		    journal_add_once(VB_ENTRY_NO_STRIKE, faults[i].text))
			vb_say("the fault %s never struck in any process of this command",
			       faults[i].text);
}
