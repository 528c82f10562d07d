/* SPDX-License-Identifier: BSD-2-Clause */
/* The routes that this member uses, kept until conditions change, and packets' passage on them. */
#ifndef VB_FABRIC_PATH_H
#define VB_FABRIC_PATH_H

#include "fabric/route.h"
#include "util/clock.h"

/* Times are those of vb_now(). */
struct vb_passage {
	uint64_t departs; /* when the slowest cable has taken its last bit */
	uint64_t arrives;
	bool lost;
};

static inline uint64_t vb_time_for(uint32_t bytes, uint64_t rate)
{
	return (bytes * (8 * VB_SEC) + rate / 2) / rate;
}

/* As a member comes and goes. One that is @alone finds no cable busy. */
int paths_start(bool alone);
void paths_stop(bool forked);

/* These take only a lock of their own, which comes after all others. */
struct vb_path vb_path_between(vb_port_t from, vb_port_t to);
/* Takes a packet's time on each cable and card that has a rate. Zeros, if nothing shapes it. */
struct vb_passage vb_path_carry(vb_port_t from, vb_port_t to, uint32_t bytes);
/* Adds to the counters at its cables' ends. A packet that one of them has lost is there already. */
void vb_path_count(vb_port_t from, vb_port_t to, uint64_t packets, uint64_t bytes);
/* Counts a packet at the switch whose table has lost it, if one has. */
void vb_path_count_cut(vb_port_t from, vb_port_t to);
/* See vb_route_has_branch(). */
bool vb_path_has_branch(vb_port_t from, vb_port_t to, uint16_t mlid);
/* The port of @host that @from reaches: its own like, or else the first. Or VB_NO_PORT. */
vb_port_t vb_port_facing(vb_port_t from, uint32_t host);

/* A packet to a group names no port. It is taken to go to the one that faces its source. */
static inline vb_port_t vb_port_towards(vb_port_t from, uint32_t host, uint8_t local)
{
	return local == VB_NO_PORT ? vb_port_facing(from, host) : vb_port_at(host, local);
}

#endif
