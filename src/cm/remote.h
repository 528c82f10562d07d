/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A member of the fabric, or another host, that we have connections with. A burst of questions
 * would overrun its queues, so they take turns in a window. A question leaves its window when it is
 * answered, if only by an MRA.
 */
#ifndef VB_CM_REMOTE_H
#define VB_CM_REMOTE_H

#include "cm/route.h"
#include "util/hash_table.h"
#include "util/list.h"

/* Each has its own window. In a shared one, two sides' REQs would shut out the REPs they wait for.
 */
enum cm_question {
	CM_ASK_REQ, /* or SIDR_REQ */
	CM_ASK_REP,
	CM_ASK_DREQ,
	CM_QUESTIONS
};

struct cm_window {
	struct vb_list waiting;
	unsigned int used;
	/* One has long been ignored. Lest that hold up all, each now leaves when it is repeated. */
	bool stalled;
};

struct cm_remote {
	struct vb_hash_entry by_key;
	struct vb_list conns;
	struct cm_window windows[CM_QUESTIONS];
	uint64_t last_heard;
};

/* A connection's part. */
struct cm_remote_link {
	struct cm_remote *remote;
	struct vb_list link, waiting;
	struct cm_window *window; /* while its question has a place there */
};

void remotes_reset(void);

/* Returns false if there is no memory. */
bool remote_join(struct cm_remote_link *link, const struct gsi_peer *peer);
/* For a link that has no question. */
void remote_leave(struct cm_remote_link *link);
/* The member whose QP 1 has this number, or NULL. */
struct cm_remote *remote_find_member(uint32_t qpn);

/* Returns the window that the question waits for. */
struct cm_window *remote_add_question(struct cm_remote_link *link, enum cm_question kind);
/* Safe on a link that has none. */
void remote_drop_question(struct cm_remote_link *link);
/* Gives the next question its place. NULL if none waits, or there is no room. */
struct cm_remote_link *window_admit(struct cm_window *window);

#endif
