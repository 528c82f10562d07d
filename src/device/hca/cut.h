/* SPDX-License-Identifier: BSD-2-Clause */
/* Saying why no packet passes from one port to another. */
#ifndef VB_DEVICE_HCA_CUT_H
#define VB_DEVICE_HCA_CUT_H

#include "device/hca/port.h"

/* Each gives the reason and returns true, unless the path is not cut. */
VB_COLD bool vb_explain_cut(const struct vb_path *path, vb_port_t from, vb_port_t to,
			    struct vb_reason *why);
/* For members: as things are at this moment. */
bool vb_ports_explain_cut(vb_port_t from, vb_port_t to, struct vb_reason *why);
/* For a path that a switch or the state of a port has cut: only the cause. */
VB_COLD void vb_explain_culprit(const struct vb_path *path, struct vb_reason *why);

/* As "leaf1/3" or "node1/mlx5_0/1". */
struct vb_port_name vb_node_port_name(uint32_t node, unsigned int number);

#endif
