/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fabric: the processes that share one directory. Each is a member with a number, and
 * claims what must be unique among them. A claim never waits for another process, and ends
 * with its member. Unless it says otherwise, a function is for members.
 */
#ifndef VB_FABRIC_FABRIC_H
#define VB_FABRIC_FABRIC_H

#include <dirent.h>

#include "util/explain.h"

/* QP and SRQ numbers are claimed in blocks. A member's number is that of its first block. */
enum {
	VB_BLOCK_BITS = 8,
	VB_BLOCK_SIZE = 1 << VB_BLOCK_BITS,
	VB_BLOCKS = 1 << (24 - VB_BLOCK_BITS),
	VB_GSI_INDEX = 1 /* of a member's QP 1, in its first block */
};

enum vb_claim_space {
	VB_CLAIM_BLOCK,
	VB_CLAIM_PORT,	   /* the connection manager's ports */
	VB_CLAIM_LISTENER, /* those of them that listen */
	VB_CLAIM_MULTICAST,
	VB_CLAIM_FRAMES, /* the group of members that steer raw frames */
	VB_CLAIM_XRC_DOMAIN,
	VB_CLAIM_XRC_TARGET,
	VB_CLAIM_POOL,	     /* the file of a member's objects */
	VB_CLAIM_ADDRESS,    /* the network port */
	VB_CLAIM_SHORTAGE,   /* of a member that cannot take new peers */
	VB_CLAIM_ETHERNET,   /* of a member whose ports are Ethernet ones */
	VB_CLAIM_GID,	     /* see vb_gid_claim_key() */
	VB_CLAIM_CONDITIONS, /* a spare copy of them */
	VB_CLAIM_AGENT,	     /* a method of a management class, on one port */
	VB_CLAIM_JOIN,	     /* the members for whom a port has joined a multicast group */
};

/* For anyone who only reads the fabric: -EPROTO if another version has written it. */
int vb_fabric_check_version(struct vb_reason *why);

int vb_fabric_join(void);
void vb_fabric_leave(void);
/* In a forked child: lets go of the parent's membership without ending it. */
void vb_fabric_forget(void);

uint32_t vb_fabric_member(void);
int vb_fabric_dir(void);
/* The host of the topology that a member runs on. */
uint32_t vb_member_host(uint32_t member);

/* Claims one more block of numbers. Returns it, or negative errno. */
int vb_fabric_claim_block(void);
/* Whether any member has ever had it. */
bool vb_fabric_block_was_claimed(uint32_t block);

/*
 * A key is used either exclusively or as a group. A member never conflicts with itself, and its
 * claims do not nest: one release undoes them.
 *
 * A fabric holds 1.5 million claims, each member of a group counting as one. Then they fail with
 * -ENOMEM, and on a full disk with -ENOSPC. No call costs more for the claims on other keys.
 */

/* Returns 0, -EADDRINUSE if another member has the key, or another negative errno. */
int vb_claim(enum vb_claim_space space, uint64_t key);
/* The member that has the key, which may be this one, or 0. */
uint32_t vb_claim_owner(enum vb_claim_space space, uint64_t key);
int vb_group_join(enum vb_claim_space space, uint64_t key);
/* Joins a group that has no member, not even this one; or gives -EEXIST. Of racers, one wins. */
int vb_group_found(enum vb_claim_space space, uint64_t key);
/* Joins a group that has a member; or gives -ENOENT. So one that has ended stays so. */
int vb_group_join_existing(enum vb_claim_space space, uint64_t key);
/* The lowest member of the group above @after, which starts at 0; 0 at the end. */
uint32_t vb_group_next(enum vb_claim_space space, uint64_t key, uint32_t after);
/* Gives up a claim, or leaves a group. */
void vb_release(enum vb_claim_space space, uint64_t key);

/*
 * A member's socket and pool, and an XRC target's state, are files of the fabric, named after
 * their claim. The removal releases our claim, and leaves the file if another member has one.
 */
enum {
	VB_CLAIM_FILE_BYTES = 24
};
void vb_claim_file(enum vb_claim_space space, uint32_t key, char name[VB_CLAIM_FILE_BYTES]);
/* Returns -1, with errno, if it fails. A new file takes the place of one that the dead have left.
 */
int vb_claim_file_open(enum vb_claim_space space, uint32_t key, bool create);
void vb_claim_file_remove(enum vb_claim_space space, uint32_t key);

/* An id has begun to listen, and its record shows that. */
void fabric_note_listen(void);
/* For anyone: gets how often that has happened. Returns 0 or negative errno. */
int vb_fabric_count_listens(uint32_t *count, struct vb_reason *why);

/* For anyone: the directory of the members' sockets. NULL, with ENOENT, if none has ever joined. */
DIR *vb_fabric_list_sockets(void);

/* Whether @name is the file of a claim in @space, and then of which key. */
bool claim_file_key(enum vb_claim_space space, const char *name, uint32_t *key);

#endif
