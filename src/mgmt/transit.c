// SPDX-License-Identifier: BSD-2-Clause
/*
 * Where a management datagram arrives. It needs links and tables as any packet does, but takes no
 * time, is never lost by chance, and is counted as no traffic.
 */
#include "device/hca/cut.h"
#include "device/hca/gid_table.h"
#include "fabric/path.h"
#include "mgmt/mad.h"
#include "mgmt/node.h"

#include <string.h>

static const struct vb_end *end_at(uint32_t end)
{
	return &vb_topology()->ends[end];
}

static struct vb_port_name name_of(uint32_t port)
{
	return vb_node_port_name(vb_node_with(port), port_number(port));
}

static bool explain(const struct vb_path *path, uint32_t from, uint16_t lid, struct vb_reason *why)
{
	if (path->cut >= VB_CUT_BY_STATE)
		vb_explain_culprit(path, why);
	else if (path->cut == VB_CUT_AT_SOURCE)
		vb_reason_set(why, "the link of %s is down", name_of(from).text);
	else if (path->cut == VB_CUT_BY_PARTITION)
		vb_reason_set(why, "a partition lies on the way to LID %u; see verbatim heal", lid);
	else
		vb_reason_set(why, "no port that %s reaches has LID %u", name_of(from).text, lid);
	return false;
}

/* Each step takes @at further. */
static bool follow_tables(struct vb_router *router, enum vb_traffic_kind kind, uint16_t lid,
			  struct vb_mad_arrival *at, struct vb_reason *why)
{
	uint32_t to =
		vb_has_lid(at->port, lid) ? at->port : vb_lid_holder(vb_subnet_of(at->port), lid);
	struct vb_path path;

	if (to != VB_NONE && !port_is_present(&router->conditions, to) && to != at->port)
		to = VB_NONE;
	path = vb_route_lid(router, kind, at->port, to, lid);
	if (path.cut)
		return explain(&path, at->port, lid, why);
	if (path.hops)
		at->end = end_at(router->hops[path.hops - 1])->peer;
	at->port = to;
	return true;
}

static bool take_hop(const struct vb_router *router, uint8_t number, bool is_first,
		     struct vb_mad_arrival *at, struct vb_reason *why)
{
	const uint32_t node = vb_node_with(at->port);
	const uint32_t exit = number ? vb_port_of_node(node, number) : VB_NONE;

	if (!vb_is_switch(node) && (!is_first || exit != at->port))
		return vb_because(why, "its directed route leads on through %s, which is no switch",
				  name_of(at->port).text);
	if (!link_is_up(&router->conditions, exit))
		return vb_because(why, "its directed route leaves by %s, which has no link",
				  vb_node_port_name(node, number).text);
	at->end = end_at(exit)->peer;
	at->port = vb_endport_of(at->end);
	return true;
}

static bool is_returning(const struct umad_smp *smp)
{
	return be16toh(smp->status) & UMAD_SMP_DIRECTION;
}

static bool is_permissive(__be16 lid)
{
	return be16toh(lid) == VB_PERMISSIVE_LID;
}

/* Whether a part that goes by LID comes before the directed one. */
static bool begins_by_lid(const struct umad_smp *smp)
{
	return !is_permissive(is_returning(smp) ? smp->dr_dlid : smp->dr_slid);
}

static bool is_at_its_start(const struct umad_smp *smp, struct vb_reason *why)
{
	return (smp->hop_cnt < UMAD_SMP_MAX_HOPS &&
		smp->hop_ptr == (is_returning(smp) ? smp->hop_cnt + 1 : 0)) ||
	       vb_because(why, "a directed route of %u hops cannot begin with the hop pointer %u",
			  smp->hop_cnt, smp->hop_ptr);
}

bool vb_mad_check_route(vb_port_t port, const union vb_mad *mad, struct vb_reason *why)
{
	const struct umad_smp *smp = &mad->smp;
	uint8_t first;

	if (smp->mgmt_class != UMAD_CLASS_SUBN_DIRECTED_ROUTE || begins_by_lid(smp))
		return true;
	if (!is_at_its_start(smp, why))
		return false;
	first = is_returning(smp) ? smp->return_path[smp->hop_cnt] : smp->initial_path[1];
	return !smp->hop_cnt || first == vb_port_number(port) ||
	       vb_because(why, "its directed route begins at port %u, and this is port %u", first,
			  vb_port_number(port));
}

/* IBA 14.2.2. The LIDs that its receiver sees are those of its last part. */
static bool follow_directions(struct vb_router *router, struct umad_smp *smp, uint16_t dlid,
			      struct vb_mad_arrival *at, struct vb_reason *why)
{
	const bool back = is_returning(smp);
	const __be16 last_lid = back ? smp->dr_slid : smp->dr_dlid;

	if (!is_at_its_start(smp, why) ||
	    (begins_by_lid(smp) && !follow_tables(router, VB_SMPS, dlid, at, why)))
		return false;
	for (unsigned int hop = 1; hop <= smp->hop_cnt; hop++) {
		if (!take_hop(router,
			      back ? smp->return_path[smp->hop_cnt + 1 - hop]
				   : smp->initial_path[hop],
			      at->end == VB_NONE, at, why))
			return false;
		if (!back)
			smp->return_path[hop] = end_at(at->end)->number;
	}
	smp->hop_ptr = back ? 0 : smp->hop_cnt + 1;
	at->sender.lid = htobe16(VB_PERMISSIVE_LID);
	if (is_permissive(last_lid))
		return true;
	at->sender.lid = htobe16(vb_lids_of(at->port).base);
	return follow_tables(router, VB_SMPS, be16toh(last_lid), at, why);
}

static bool cross_ethernet(struct vb_router *router, const ib_mad_addr_t *to,
			   struct vb_mad_arrival *at, struct vb_reason *why)
{
	const vb_port_t from = vb_end_port(at->port, true);
	union ibv_gid gid;
	struct vb_path path;
	vb_port_t port;

	memcpy(&gid, to->gid, sizeof(gid));
	port = vb_port_of_gid(from, &gid);
	if (port == VB_NO_PORT)
		return vb_because(why, "no port of the fabric has its GID");
	path = vb_route_find(router, from, port);
	at->end = at->port = vb_port_end(port);
	return !vb_explain_cut(&path, from, port, why);
}

static void take_grh(uint32_t from, const ib_mad_addr_t *to, struct vb_mad_arrival *at)
{
	const vb_port_t port = at->ethernet ? vb_end_port(from, true) : VB_NO_PORT;
	const int entry = at->ethernet ? vb_gid_entry_at(port, to->gid_index) : -1;
	const union ibv_gid gid = entry < 0 ? port_gid(from) : vb_port_gid(port, entry);

	memcpy(at->sender.gid, &gid, sizeof(gid));
	at->sender.grh_present = true;
	at->sender.gid_index = to->gid_index;
	at->sender.hop_limit = UINT8_MAX;
	at->sender.traffic_class = to->traffic_class;
	at->sender.flow_label = to->flow_label;
}

/* QP 1 takes any P_Key of its port's table. */
static bool check_pkey(uint32_t from, const ib_mad_addr_t *to, struct vb_mad_arrival *at,
		       struct vb_reason *why)
{
	const uint16_t pkey = to->pkey_index < VB_PKEYS ? vb_pkey_at(from, to->pkey_index) : 0;
	const int index = port_match_pkey(at->port, pkey);

	at->sender.pkey_index = index;
	if (index >= 0)
		return true;
	vb_violations_add(at->port, VB_PKEY_VIOLATIONS, 1);
	return vb_because(why, "it has P_Key 0x%04x, which %s does not take", pkey,
			  name_of(at->port).text);
}

bool vb_mad_carry(struct vb_router *router, uint32_t from, bool ethernet, union vb_mad *mad,
		  const ib_mad_addr_t *to, struct vb_mad_arrival *at, struct vb_reason *why)
{
	const struct vb_lids own = vb_lids_of(from);
	const uint16_t dlid = be16toh(to->lid);
	const bool is_smp = !to->qpn;

	*at = (struct vb_mad_arrival){ from, VB_NONE, ethernet, { .qpn = to->qpn, .sl = to->sl } };
	if (to->grh_present && !is_smp)
		take_grh(from, to, at);
	if (ethernet)
		return cross_ethernet(router, to, at, why);
	if (mad->header.mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE)
		return follow_directions(router, &mad->smp, dlid, at, why) &&
		       (!vb_are_partitioned(&router->conditions, from, at->port) ||
			vb_because(why, "a partition lies on its way; see verbatim heal"));
	if (!follow_tables(router, is_smp ? VB_SMPS : VB_PACKETS, dlid, at, why))
		return false;
	at->sender.lid = htobe16(own.base + (to->path_bits & ((1U << own.lmc) - 1)));
	at->sender.path_bits = dlid - vb_lids_of(at->port).base;
	return is_smp || check_pkey(from, to, at, why);
}
