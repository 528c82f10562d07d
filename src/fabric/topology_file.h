/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A fabric's topology lies in its directory as the block itself, so that no start has to parse it.
 * The file is linked into place when it is whole, and never changes.
 */
#ifndef VB_FABRIC_TOPOLOGY_FILE_H
#define VB_FABRIC_TOPOLOGY_FILE_H

#include "topology/topology.h"

/* These two return 0 or negative errno, which is -ENOENT if the fabric has none. */
int topology_file_map(int dir, struct vb_topology *topology);
int topology_file_find(const char *directory);
void topology_file_unmap(struct vb_topology *topology);
/* Does nothing if there is one already. */
int topology_file_write(int dir, const struct vb_topology *topology);

/*
 * A source, which is a text file as it is now or a blueprint, is known by a key. A directory keeps
 * the digest that each gave. Both are 0 if they are unknown.
 */
uint64_t source_key(void);
uint64_t source_recall(int dir, uint64_t key);
void source_remember(int dir, uint64_t key, uint64_t digest);
/* Parses or generates the one that the settings name. */
bool source_read(struct vb_topology *topology, struct vb_reason *why);

#endif
