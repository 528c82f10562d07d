// SPDX-License-Identifier: BSD-2-Clause
/* The members and hosts that we have connections with, and their windows. */
#include "cm/remote.h"

#include <stdlib.h>

#include "cm/cm.h"
#include "fabric/fabric.h"
#include "util/hash.h"

/* These questions, and as many answers, fit the socket buffer that Linux allows by default. */
enum {
	WINDOW = 128
};

static struct vb_hash_table remotes;

void remotes_reset(void)
{
	vb_fork_disown(&remotes, sizeof(remotes));
}

/* Two hosts whose keys collide only share a window. */
static uint64_t key_of(const struct gsi_peer *peer)
{
	if (peer->qpn != GSI_REMOTE_QPN)
		return peer->qpn;
	return vb_hash_bytes(&peer->av.dgid, sizeof(peer->av.dgid)) | UINT64_C(1) << 63;
}

static struct cm_remote *find(uint64_t key)
{
	struct vb_hash_entry *entry = vb_hash_find(&remotes, key);

	return entry ? container_of(entry, struct cm_remote, by_key) : NULL;
}

bool remote_join(struct cm_remote_link *link, const struct gsi_peer *peer)
{
	const uint64_t key = key_of(peer);
	struct cm_remote *remote = find(key);

	if (!remote) {
		remote = calloc(1, sizeof(*remote));
		if (!remote)
			return false;
		vb_list_init(&remote->conns);
		for (int kind = 0; kind < CM_QUESTIONS; kind++)
			vb_list_init(&remote->windows[kind].waiting);
		vb_hash_add(&remotes, &remote->by_key, key);
	}
	link->remote = remote;
	vb_list_init(&link->waiting);
	vb_list_append(&remote->conns, &link->link);
	return true;
}

void remote_leave(struct cm_remote_link *link)
{
	vb_list_remove(&link->link);
	if (!vb_list_empty(&link->remote->conns))
		return;
	vb_hash_remove(&remotes, &link->remote->by_key);
	free(link->remote);
}

struct cm_remote *remote_find_member(uint32_t qpn)
{
	return find(qpn);
}

struct cm_window *remote_add_question(struct cm_remote_link *link, enum cm_question kind)
{
	struct cm_window *window = &link->remote->windows[kind];

	vb_list_append(&window->waiting, &link->waiting);
	return window;
}

void remote_drop_question(struct cm_remote_link *link)
{
	vb_list_remove(&link->waiting);
	if (link->window)
		link->window->used--;
	link->window = NULL;
}

struct cm_remote_link *window_admit(struct cm_window *window)
{
	if (vb_list_empty(&window->waiting)) {
		window->stalled = false;
		return NULL;
	}
	if (window->used == WINDOW)
		return NULL;

	struct cm_remote_link *link =
		vb_list_first(&window->waiting, struct cm_remote_link, waiting);

	vb_list_remove(&link->waiting);
	link->window = window;
	window->used++;
	return link;
}
