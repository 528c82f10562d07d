/* SPDX-License-Identifier: BSD-2-Clause */
/* The GID table of a port. Only gid_table_vacate() needs a started device. */
#ifndef VB_DEVICE_HCA_GID_TABLE_H
#define VB_DEVICE_HCA_GID_TABLE_H

#include "device/hca/ip_address.h"

enum {
	VB_INFINIBAND_GID_SLOTS = 8
};

/* A port's GIDs, wherever its table has them. InfiniBand has only the first. */
enum vb_gid_entry {
	VB_GID_LINK_LOCAL_V1,
	VB_GID_LINK_LOCAL_V2,
	VB_GID_ADDRESS_V1,
	VB_GID_ADDRESS_V2,
	VB_GID_ENTRIES
};

static inline unsigned int vb_gid_table_length(vb_port_t port)
{
	return vb_port_is_ethernet(port) ? VB_ROCE_GID_SLOTS : VB_INFINIBAND_GID_SLOTS;
}

/* With --address, all four of the first port's are that address, as RoCE v2. */
union ibv_gid vb_port_gid(vb_port_t port, enum vb_gid_entry entry);
enum ibv_gid_type vb_port_gid_type(vb_port_t port, enum vb_gid_entry entry);
/* Which of its entries is @gid, as RoCE v1 if @v1 and there is a choice; or -ENOENT. */
int vb_port_gid_entry(vb_port_t port, const union ibv_gid *gid, bool v1);
/* The port of the fabric, on the link layer of @like, that has @gid; or VB_NO_PORT. */
vb_port_t vb_port_of_gid(vb_port_t like, const union ibv_gid *gid);
/* The same, but on InfiniBand a port's IP address counts too. */
vb_port_t vb_port_of_address(vb_port_t like, const union ibv_gid *address);
/* Whether only a port of the fabric could have it: it is link-local, or in the ports' network. */
bool vb_gid_is_the_fabrics(const union ibv_gid *gid);

/* Where the table has @entry now, or -ENOENT. */
int vb_gid_index(vb_port_t port, enum vb_gid_entry entry);
/* What it has at @index: an enum vb_gid_entry, -ENODATA if nothing, or -EINVAL past its end. */
int vb_gid_entry_at(vb_port_t port, uint32_t index);
/* Returns 0 or one of those errors, which leave zeros in @entry. */
int vb_query_gid(vb_port_t port, uint32_t index, struct ibv_gid_entry *entry);
/* How many entries `verbatim link down --admin` takes away. */
unsigned int gid_table_removable(vb_port_t port);

/* A slot that is held still serves the data path after its entry has left, and gets no other. */
void vb_gid_hold(vb_port_t port, uint32_t index);
void vb_gid_put(vb_port_t port, uint32_t index);
/* As vb_gid_entry_at(), for the data path. */
int gid_entry_in_use(vb_port_t port, uint32_t index);
/* The addresses have left the slots that they had under @cable. */
void gid_table_vacate(vb_port_t port, struct vb_cable cable);
/* This process is no longer the member that claimed those. */
void gid_tables_forget(void);

#endif
