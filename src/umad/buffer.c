// SPDX-License-Identifier: BSD-2-Clause
/* The header that a program's buffer has before its MAD. */
#include <stdio.h>
#include <unistd.h>

#include "umad/edge.h"

_Atomic bool has_pkey_index;
static _Atomic int debug_level;

size_t umad_size(void)
{
	return vb_load(&has_pkey_index) ? sizeof(struct ib_user_mad)
					: offsetof(struct ib_user_mad, addr.pkey_index);
}

void *umad_get_mad(void *umad)
{
	return (char *)umad + umad_size();
}

ib_mad_addr_t *umad_get_mad_addr(void *umad)
{
	return &((struct ib_user_mad *)umad)->addr;
}

int umad_status(void *umad)
{
	return (int)((struct ib_user_mad *)umad)->status;
}

int umad_set_addr_net(void *umad, __be16 dlid, __be32 qpn, int sl, __be32 qkey)
{
	ib_mad_addr_t *address = umad_get_mad_addr(umad);

	address->lid = dlid;
	address->qpn = qpn;
	address->sl = sl;
	address->qkey = qkey;
	return 0;
}

int umad_set_addr(void *umad, int dlid, int qpn, int sl, int qkey)
{
	return umad_set_addr_net(umad, htobe16(dlid), htobe32(qpn), sl, htobe32(qkey));
}

/* The flow label comes in host order. */
int umad_set_grh(void *umad, void *given)
{
	ib_mad_addr_t *address = umad_get_mad_addr(umad);
	const ib_mad_addr_t *grh = given;

	address->grh_present = !!grh;
	if (!grh)
		return 0;
	address->ib_gid = grh->ib_gid;
	address->flow_label = htobe32(grh->flow_label);
	address->hop_limit = grh->hop_limit;
	address->traffic_class = grh->traffic_class;
	return 0;
}

int umad_set_pkey(void *umad, int index)
{
	if (vb_load(&has_pkey_index))
		umad_get_mad_addr(umad)->pkey_index = index;
	return 0;
}

int umad_get_pkey(void *umad)
{
	return vb_load(&has_pkey_index) ? umad_get_mad_addr(umad)->pkey_index : 0;
}

int umad_debug(int level)
{
	if (level >= 0)
		vb_store(&debug_level, level);
	return vb_load(&debug_level);
}

void umad_addr_dump(ib_mad_addr_t *address)
{
	char gid[INET6_ADDRSTRLEN];

	vb_say("a MAD's address: qpn %u qkey %#x lid %u sl %u pkey_index %u grh_present %u gid %s gid_index %u hop_limit %u traffic_class %u flow_label %#x",
	       be32toh(address->qpn), be32toh(address->qkey), be16toh(address->lid), address->sl,
	       umad_size() == sizeof(struct ib_user_mad) ? address->pkey_index : 0,
	       address->grh_present, inet_ntop(AF_INET6, address->gid, gid, sizeof(gid)),
	       address->gid_index, address->hop_limit, address->traffic_class,
	       be32toh(address->flow_label));
}

void umad_dump(void *buffer)
{
	struct ib_user_mad *umad = buffer;

	vb_say("a MAD: agent id %u status %#x timeout %u", umad->agent_id, umad->status,
	       umad->timeout_ms);
	umad_addr_dump(&umad->addr);
}
