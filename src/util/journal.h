/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the processes of one command tell each other of its faults, and tell `verbatim sweep`. It is
 * a file that they all map as they start, so it works after setuid(), and in signal handlers.
 */
#ifndef VB_UTIL_JOURNAL_H
#define VB_UTIL_JOURNAL_H

#include <sys/types.h>

#include "util/fault_spec.h"
#include "util/process.h"
#include "util/repeats.h"

#define VB_JOURNAL_VARIABLE "VERBATIM_JOURNAL"

enum vb_entry_kind {
	VB_ENTRY_UNWRITTEN,
	VB_ENTRY_PROCESS,     /* has made its first RDMA call */
	VB_ENTRY_CHANCES,     /* the text is a fault, and the number how often it could strike */
	VB_ENTRY_STRIKE,      /* the first of the fault in the text */
	VB_ENTRY_NO_STRIKE,   /* has been reported */
	VB_ENTRY_SITE,	      /* of the call that the sweep has failed, or that made its QP */
	VB_ENTRY_CHECK_ERROR, /* the first of its process */
	VB_ENTRY_CRASH,	      /* by the signal with that number; its parent has added it */
};

struct vb_entry {
	_Atomic uint32_t kind; /* is written last */
	pid_t pid;
	uint32_t instance; /* see journal_enroll() */
	_Atomic uint64_t number;
	char process[VB_PROCESS_NAME_BYTES];
	char text[LINE_BYTES];
};

struct vb_journal {
	uint32_t entry_bytes;
	uint32_t room;
	pid_t command;	       /* whose end is the command's; 0 in a sweep */
	unsigned int surveyed; /* a mask of the kinds of fault whose chances are counted */
	char fault[VB_FAULT_TEXT_BYTES]; /* the sweep's, which no inner `verbatim run` replaces */
	_Atomic uint32_t used;		 /* may pass the room */
	struct vb_entry entries[];
};

/* NULL if the command has none. */
const struct vb_journal *vb_journal(void);
bool vb_journal_is_of_sweep(void);

/* Makes the empty @file a journal with this @head, and maps it. NULL, with errno, if it fails. */
struct vb_journal *vb_journal_create(int file, const struct vb_journal *head);

static inline size_t vb_journal_bytes(uint32_t room)
{
	return sizeof(struct vb_journal) + room * sizeof(struct vb_entry);
}

/* The next entry of @kind after @entry, which is NULL at first and at the end. */
const struct vb_entry *vb_journal_next(const struct vb_journal *journal, enum vb_entry_kind kind,
				       const struct vb_entry *entry);

#define vb_journal_for_each(entry, journal, kind) \
	for (const struct vb_entry *entry = NULL; (entry = vb_journal_next(journal, kind, entry));)

/* The rest does nothing without a journal, or in one that is full. */

/* Enters this process, and returns its place among those of its name, from 1 on; or 0. */
uint32_t journal_enroll(void);
void journal_add(enum vb_entry_kind kind, const char *text);
/* Whether any process has added this. */
bool journal_has(enum vb_entry_kind kind, const char *text);
/* Adds it unless one has. Returns whether none had. */
bool journal_add_once(enum vb_entry_kind kind, const char *text);
void journal_count_chance(const char *fault);

/* As "SIGSEGV", for a signal by which a program dies of its own fault; NULL for the others. */
const char *vb_crash_name(int number);
/* A child has changed to this @status of wait(). Keeps errno. */
void vb_journal_note_child(pid_t child, int status);
/* If this is the command's end, reports the faults that no process has answered for. */
void vb_journal_at_exit(void);

#endif
