// SPDX-License-Identifier: BSD-2-Clause
/*
 * The routes that this member uses. A rate is one word for each direction of a cable, which says
 * until when it is busy. Each sender adds its packet's time to that, and so all share it.
 */
#include "fabric/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fabric/fabric.h"
#include "util/clock.h"
#include "util/fork.h"
#include "util/hash.h"
#include "util/hash_table.h"
#include "util/lock.h"
#include "util/quantity.h"

enum {
	OUT,
	IN
};

struct known_path {
	struct vb_hash_entry entry;
	struct known_path *older;
	struct vb_path path;
	uint32_t hops[];
};

static struct {
	struct vb_lock lock;
	uint64_t version; /* of the conditions that all are known under */
	struct vb_hash_table known;
	struct known_path *newest;
	struct known_path *scratch; /* with vb_route_room() */
	uint64_t chance;
} paths;

static struct lane *cable_lane(uint32_t end)
{
	return (struct lane *)PORT_FILE_PART(cable_lanes) + end;
}

static struct lane *card_lane(uint32_t card, int direction)
{
	return (struct lane *)PORT_FILE_PART(card_lanes) + 2 * (size_t)card + direction;
}

static void free_card(uint32_t card)
{
	vb_store(&card_lane(card, OUT)->busy_until, 0);
	vb_store(&card_lane(card, IN)->busy_until, 0);
}

/* With no @before, all of them. What was queued at one rate must not hold up another. */
void lanes_follow(const struct vb_conditions *before, const struct vb_conditions *after)
{
	const struct vb_topology_head *head = vb_topology()->head;

	for (uint32_t end = 0; end < head->ends; end++)
		if (after->ends[end].shape.rate != (before ? before->ends[end].shape.rate : 0))
			vb_store(&cable_lane(end)->busy_until, 0);
	for (uint32_t card = 0; card < head->adapters; card++)
		if (after->card_rates[card] != (before ? before->card_rates[card] : 0))
			free_card(card);
}

int paths_start(bool alone)
{
	const uint64_t version = conditions_version();
	const struct vb_conditions conditions = conditions_of(version);

	/* The clock may have begun anew since they were last used. */
	if (alone && (version & VB_SHAPED))
		lanes_follow(NULL, &conditions);
	paths.chance = vb_hash_word(vb_settings()->seed) + ((uint64_t)vb_fabric_member() << 40);
	paths.scratch = malloc(sizeof(*paths.scratch) + vb_route_room() * sizeof(uint32_t));
	return paths.scratch ? 0 : -ENOMEM;
}

static void forget_all(void)
{
	while (paths.newest) {
		struct known_path *known = paths.newest;

		paths.newest = known->older;
		free(known);
	}
	vb_hash_forget(&paths.known);
}

void paths_stop(bool forked)
{
	if (forked)
		vb_fork_disown(&paths, sizeof(paths));
	forget_all();
	lids_forget(forked);
	free(paths.scratch);
	paths.scratch = NULL;
}

static const struct known_path *learn(uint64_t key, vb_port_t from, vb_port_t to, uint16_t mlid)
{
	struct vb_router router = { conditions_of(paths.version), paths.scratch->hops };
	struct known_path *known;
	size_t bytes;

	if (!mlid)
		paths.scratch->path = vb_route_find(&router, from, to);
	else
		paths.scratch->path =
			(struct vb_path){ .cut = vb_route_has_branch(&router, from, to, mlid)
							 ? VB_NOT_CUT
							 : VB_CUT_ON_THE_WAY };
	bytes = sizeof(*known) + paths.scratch->path.hops * sizeof(*known->hops);
	known = malloc(bytes);
	if (!known)
		return paths.scratch;
	memcpy(known, paths.scratch, bytes);
	known->older = paths.newest;
	vb_hash_add(&paths.known, &known->entry, key);
	return paths.newest = known;
}

/* Takes the lock, and returns with it. */
static const struct known_path *open_path(vb_port_t from, vb_port_t to, uint16_t mlid)
{
	const uint64_t key = (uint64_t)mlid << 48 | (uint64_t)from << 24 | to;
	const struct known_path *known;

	vb_lock(&paths.lock);
	do {
		const uint64_t version = conditions_version();
		struct vb_hash_entry *entry;

		if (version != paths.version)
			forget_all();
		paths.version = version;
		entry = vb_hash_find(&paths.known, key);
		if (likely(entry))
			return container_of(entry, struct known_path, entry);
		known = learn(key, from, to, mlid);
	} while (!conditions_still_hold(paths.version));
	return known;
}

struct vb_path vb_path_between(vb_port_t from, vb_port_t to)
{
	const struct vb_path path = open_path(from, to, 0)->path;

	vb_unlock(&paths.lock);
	return path;
}

bool vb_path_has_branch(vb_port_t from, vb_port_t to, uint16_t mlid)
{
	const bool found = !open_path(from, to, mlid ?: VB_PERMISSIVE_LID)->path.cut;

	vb_unlock(&paths.lock);
	return found;
}

static void count_hops(const uint32_t *hops, uint32_t count, uint64_t packets, uint64_t bytes)
{
	for (uint32_t hop = 0; hop < count; hop++) {
		vb_link_count(hops[hop], VB_LEFT_PACKETS, packets);
		vb_link_count(hops[hop], VB_LEFT_BYTES, bytes);
	}
}

static void count_loss(const uint32_t *hops, uint32_t last, uint32_t bytes)
{
	count_hops(hops, last + 1, 1, bytes);
	vb_link_count(hops[last], VB_LOST_PACKETS, 1);
	vb_link_count(hops[last], VB_LOST_BYTES, bytes);
}

/* Returns when the last bit is through. */
static uint64_t occupy(struct lane *lane, uint64_t rate, uint32_t bytes, uint64_t now)
{
	uint64_t busy_until, until;

	if (!rate || !bytes)
		return now;
	busy_until = vb_load(&lane->busy_until);
	do
		until = vb_max(busy_until, now) + vb_time_for(bytes, rate);
	while (!atomic_compare_exchange_weak(&lane->busy_until, &busy_until, until));
	return until;
}

static bool strikes(uint32_t loss)
{
	return loss && vb_hash_word(paths.chance++) % VB_CERTAIN < loss;
}

/*
 * Switches cut through, so a packet is on all its cables at once. Their time is taken from now, and
 * not from when it gets there: the gap before that would be lost to flows from nearer by.
 */
static struct vb_passage pass(const struct known_path *known, uint32_t sender, uint32_t receiver,
			      uint32_t bytes)
{
	const struct vb_conditions conditions = conditions_of(paths.version);
	const uint64_t now = vb_now();
	struct vb_passage passage = { occupy(card_lane(sender, OUT), conditions.card_rates[sender],
					     bytes, now) };

	for (uint32_t hop = 0; hop < known->path.hops && !passage.lost; hop++) {
		const uint32_t end = known->hops[hop];
		const struct vb_shape *shape = &conditions.ends[end].shape;

		passage.departs =
			vb_max(passage.departs, occupy(cable_lane(end), shape->rate, bytes, now));
		passage.lost = strikes(shape->loss);
		if (passage.lost)
			count_loss(known->hops, hop, bytes);
	}
	if (!passage.lost)
		passage.departs = vb_max(passage.departs,
					 occupy(card_lane(receiver, IN),
						conditions.card_rates[receiver], bytes, now));
	passage.arrives = passage.departs + known->path.shape.delay;
	return passage;
}

struct vb_passage vb_path_carry(vb_port_t from, vb_port_t to, uint32_t bytes)
{
	const struct known_path *known = open_path(from, to, 0);
	struct vb_passage passage = { 0 };

	if (vb_is_shaped(&known->path.shape))
		passage = pass(known, vb_port_node(from)->card, vb_port_node(to)->card, bytes);
	vb_unlock(&paths.lock);
	return passage;
}

void vb_path_count(vb_port_t from, vb_port_t to, uint64_t packets, uint64_t bytes)
{
	const struct known_path *known = open_path(from, to, 0);

	count_hops(known->hops, known->path.hops, packets, bytes);
	vb_unlock(&paths.lock);
}

void vb_path_count_cut(vb_port_t from, vb_port_t to)
{
	const struct known_path *known = open_path(from, to, 0);
	const struct vb_path *path = &known->path;

	if (path->cut > VB_CUT_BY_STATE && path->hops) {
		const uint32_t exit = vb_port_of_node(path->culprit, path->culprit_port);

		if (path->cut == VB_CUT_BY_DEAD_EXIT && exit != VB_NONE)
			vb_link_count(exit, VB_NOT_SENT, 1);
		else
			vb_link_count(vb_topology()->ends[known->hops[path->hops - 1]].peer,
				      VB_NOT_RELAYED, 1);
	}
	vb_unlock(&paths.lock);
}

vb_port_t vb_port_facing(vb_port_t from, uint32_t host)
{
	if (!vb_path_between(from, vb_port_at(host, from)).cut)
		return vb_port_at(host, from);
	vb_for_each_port(port, host)
		if (!vb_path_between(from, port).cut)
			return port;
	return VB_NO_PORT;
}
