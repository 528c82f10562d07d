/* SPDX-License-Identifier: BSD-2-Clause */
/* The members' file: what all members map, and the inode whose locks show that they live. */
#ifndef VB_FABRIC_FABRIC_FILE_H
#define VB_FABRIC_FABRIC_FILE_H

#include "fabric/claim_table.h"
#include "util/barrier.h"

/* Covers all that members share: this file, rings, packets and published tables. */
enum {
	FABRIC_VERSION = 9
};

#define FABRIC_FILE "fabric"

/*
 * Sockets and XRC targets lie in a directory that is open to anyone, inside one that is open only
 * to the user, or the group. A member holds the inner one open, and so reaches them after setuid()
 * too.
 */
#define FABRIC_GATE "private"
#define FABRIC_INNER FABRIC_GATE "/members"

enum {
	HELLO_PERMITS = 64
};

struct fabric_page {
	_Atomic uint32_t version;
	_Atomic uint32_t tickets;	  /* given out so far */
	_Atomic uint32_t hellos;	  /* by anyone: shows with no system call that none waits */
	_Atomic uint32_t follows_another; /* at this path, whose members lived on: see anchor.h */
	_Atomic uint32_t listens;	  /* by anyone, so far */
	VB_CACHE_ALIGNED _Atomic uint32_t permits[HELLO_PERMITS]; /* see shm/hello.h */
};

/*
 * The file is only as long as the part in use. A version that takes it over keeps the tickets and
 * the claims, which are all of the dead; so one with another kind of table must put it elsewhere.
 */
struct fabric_file {
	struct fabric_page page;
	_Alignas(4096) struct claim_table claims;
};

/* The start of the mapped file. NULL unless this process is a member. */
extern struct fabric_page *fabric_page;

int fabric_inner_dir(void);
/* Whether it is a removal of the directory that keeps us from the process that has @block. */
bool fabric_is_split(uint32_t block);

/* Gives the first @bytes of the file their blocks. Returns 0 or negative errno. */
int fabric_file_reserve(size_t bytes);
/* Opens as much of the mapping, which some member must have reserved. */
bool fabric_file_reach(size_t bytes);

/*
 * Each try for a block of numbers draws a ticket. The one that got a member its first block stands
 * for that member's life: a later member of the same number has another.
 */
uint32_t fabric_ticket(void);
bool fabric_ticket_lives(uint32_t ticket);

/* Block 0 has the special QPs, and the last one the multicast QP. */
static inline uint32_t fabric_ticket_block(uint32_t ticket)
{
	return (ticket - 1) % (VB_BLOCKS - 2) + 1;
}

/* For a process that is no member, and has opened the fabric's file as @file. */
bool fabric_member_lives(int file, uint32_t member);

/* Likewise, for the fabric in the directory @dir. */
bool fabric_has_members(int dir);

/* claims.c, for fabric.c. */
int claim_block(uint32_t block);
/* Removes the files that killed members left. */
void claim_files_sweep(void);
void claims_forget(void);

#endif
