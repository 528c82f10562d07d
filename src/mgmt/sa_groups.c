// SPDX-License-Identifier: BSD-2-Clause
/*
 * MCMemberRecord. A group is its members, each of whose records has all that there is to say of
 * it. Its MLID follows from its MGID, so groups may share one, as the standard allows.
 */
#include <string.h>

#include "fabric/fabric.h"
#include "mgmt/join.h"
#include "mgmt/path_record.h"
#include "mgmt/sa_store.h"
#include "util/random.h"

#define WITH(name) UMAD_SA_MCM_COMP_MASK_##name

enum {
	JOIN_STATES = 0x0f,
	CREATORS =
		UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER | UMAD_SA_MCM_JOIN_STATE_SEND_ONLY_FULL_MEMBER,
	OF_MEMBER = WITH(PORT_GID) | WITH(JOIN_STATE) | WITH(PROXY_JOIN),
	SELECTED = WITH(MTU_SEL) | WITH(MTU) | WITH(RATE_SEL) | WITH(RATE) | WITH(LIFE_TIME_SEL) |
		   WITH(LIFE_TIME),
	NEEDED_TO_CREATE = WITH(QKEY) | WITH(PKEY) | WITH(SL) | WITH(FLOW_LABEL) | WITH(TCLASS),
};

/* IPoIB's, as opensm makes it. It needs no members. */
static struct umad_sa_mcmember_record broadcast_group(void)
{
	return (struct umad_sa_mcmember_record){
		.mgid = { 0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, [12] = 0xff, 0xff, 0xff, 0xff },
		.qkey = htobe32(0x0b1b),
		.mlid = htobe16(VB_FIRST_MLID),
		.mtu = sa_exactly(IBV_MTU_2048),
		.pkey = htobe16(VB_DEFAULT_PKEY),
		.rate = sa_exactly(IBV_RATE_10_GBPS),
		.pkt_life = sa_exactly(VB_SUBNET_TIMEOUT),
		.scope_state = UMAD_SA_MCM_ADDR_SCOPE_LINK_LOCAL << 4,
	};
}

static struct umad_sa_mcmember_record record_in(const uint8_t *bytes)
{
	struct umad_sa_mcmember_record record;

	memcpy(&record, bytes, sizeof(record));
	return record;
}

static uint64_t group_of(const struct umad_sa_mcmember_record *record)
{
	return vb_hash_bytes(record->mgid, sizeof(record->mgid));
}

static bool is_broadcast(const struct umad_sa_mcmember_record *record)
{
	const struct umad_sa_mcmember_record broadcast = broadcast_group();

	return !memcmp(record->mgid, broadcast.mgid, sizeof(broadcast.mgid));
}

/* Both kinds of member name the same partition. */
static bool fits(struct sa_query *query, const struct umad_sa_mcmember_record *record)
{
	const struct umad_sa_mcmember_record asked = record_in(query->request->data);

	sa_ignore(query, SELECTED | WITH(PKEY) | WITH(JOIN_STATE) | WITH(PROXY_JOIN));
	return sa_matches(query, record) &&
	       !(sa_has(query, WITH(PKEY)) &&
		 be16toh(asked.pkey ^ record->pkey) & ~VB_PKEY_FULL_MEMBER) &&
	       sa_selects(query, WITH(MTU_SEL), SA_MTU, asked.mtu, record->mtu) &&
	       sa_selects(query, WITH(RATE_SEL), SA_RATE, asked.rate, record->rate) &&
	       sa_selects(query, WITH(LIFE_TIME_SEL), SA_LIFE_TIME, asked.pkt_life,
			  record->pkt_life);
}

static bool offer_member(struct sa_query *query, const struct sa_entry *entry, void *unused)
{
	const struct umad_sa_mcmember_record record = record_in(entry->record);

	(void)unused;
	if (fits(query, &record))
		sa_add(query, &record);
	return true;
}

static bool offer_group(struct sa_query *query, const struct sa_entry *entry, void *unused)
{
	struct umad_sa_mcmember_record record = record_in(entry->record);

	(void)unused;
	memset(record.portgid, 0, sizeof(record.portgid));
	record.scope_state &= ~JOIN_STATES;
	if (!is_broadcast(&record) && fits(query, &record))
		sa_add(query, &record);
	return false;
}

/* Members are shown to those who name one, or who give any SM_Key. */
static uint16_t find_groups(struct sa_query *query)
{
	const struct umad_sa_mcmember_record asked = record_in(query->request->data),
					     broadcast = broadcast_group();
	const bool members =
		sa_has(query, WITH(PORT_GID)) ||
		memcmp(query->request->sm_key, &(uint64_t){ 0 }, sizeof(uint64_t)) != 0;
	const uint64_t group = group_of(&asked);

	if (!members && fits(query, &broadcast))
		sa_add(query, &broadcast);
	sa_store_visit(query, sa_has(query, WITH(MGID)) ? &group : NULL,
		       members ? offer_member : offer_group, NULL);
	return 0;
}

static bool take_first(struct sa_query *query, const struct sa_entry *entry, void *record)
{
	(void)query;
	*(struct umad_sa_mcmember_record *)record = record_in(entry->record);
	return false;
}

static uint16_t refuse(uint16_t status, const char *cause)
{
	vb_explain_refusal(NULL, "the subnet administrator refuses a multicast request: %s", cause);
	return status;
}

/* Link-local and transient, with the signature of those that an administrator assigns. */
static void assign_mgid(struct umad_sa_mcmember_record *record)
{
	const uint64_t unique = vb_random();

	memcpy(record->mgid, (uint8_t[]){ 0xff, 0x12, 0xa0, 0x1b, 0, 0, 0, 0 }, 8);
	memcpy(record->mgid + 4, &record->pkey, sizeof(record->pkey));
	memcpy(record->mgid + 8, &unique, sizeof(unique));
}

/* @record is the request's, and becomes the group's. */
static uint16_t create(const struct sa_query *query, uint32_t port,
		       struct umad_sa_mcmember_record *record)
{
	const struct vb_path loop = {
		.shape.mtu = vb_is_port0(port) ? 0 : query->router->conditions.ends[port].shape.mtu
	};
	const struct umad_sa_mcmember_record asked = *record;
	struct ibv_sa_path_rec best;

	if (!(asked.scope_state & CREATORS))
		return refuse(SA_STATUS(REQ_INVALID),
			      "there is no such group, and only a full member makes one");
	if (!sa_has(query, NEEDED_TO_CREATE))
		return refuse(
			SA_STATUS(INSUF_COMPS),
			"there is no such group, and making one takes a Q_Key, a P_Key, an SL, a flow label and a traffic class");
	if (!*asked.mgid)
		assign_mgid(record);
	vb_path_describe(&loop, port, port, &best);
	record->mlid = htobe16(VB_FIRST_MLID + 1 +
			       group_of(record) % (VB_PERMISSIVE_LID - VB_FIRST_MLID - 1));
	record->mtu = sa_exactly(best.mtu);
	record->rate = sa_exactly(best.rate);
	record->pkt_life = sa_exactly(best.packet_life_time);
	record->scope_state = record->mgid[1] << 4;
	if (!sa_has(query, WITH(HOP_LIMIT)))
		record->sl_flow_hop &= htobe32(~0xffU);
	if (!sa_settle(query, WITH(MTU_SEL), SA_MTU, asked.mtu, &record->mtu) ||
	    !sa_settle(query, WITH(RATE_SEL), SA_RATE, asked.rate, &record->rate) ||
	    !sa_settle(query, WITH(LIFE_TIME_SEL), SA_LIFE_TIME, asked.pkt_life, &record->pkt_life))
		return refuse(SA_STATUS(REQ_INVALID),
			      "the port cannot have that MTU, rate or life time");
	return 0;
}

/* Finds the group that @record names, and makes it the group's. */
static uint16_t find_or_create(struct sa_query *query, uint32_t port,
			       struct umad_sa_mcmember_record *record)
{
	const uint64_t name = group_of(record);
	struct umad_sa_mcmember_record group =
		is_broadcast(record) ? broadcast_group() : (struct umad_sa_mcmember_record){ 0 };

	if (!*group.mgid && *record->mgid)
		sa_store_visit(query, &name, take_first, &group);
	if (!*group.mgid)
		return create(query, port, record);
	sa_ignore(query, OF_MEMBER);
	*record = group;
	return fits(query, &group)
		       ? 0
		       : refuse(SA_STATUS(REQ_INVALID), "the group has other attributes");
}

/* Reads the request into @record, and names its @entry. */
static uint16_t begin(const struct sa_query *query, struct umad_sa_mcmember_record *record,
		      struct sa_entry *entry)
{
	*record = record_in(query->request->data);
	if (!sa_has(query, WITH(PORT_GID) | WITH(JOIN_STATE)))
		return refuse(SA_STATUS(INSUF_COMPS), "it takes a port's GID and a join state");
	if (!sa_has(query, WITH(MGID)))
		memset(record->mgid, 0, sizeof(record->mgid));
	*entry = (struct sa_entry){ group_of(record),
				    .port = sa_port_of_gid(query, record->portgid) };
	entry->key = entry->port;
	if (entry->port == VB_NONE)
		return refuse(SA_STATUS(REQ_INVALID), "no port of the subnet has that GID");
	if (!(record->scope_state & JOIN_STATES) ||
	    (*record->mgid != 0xff &&
	     memcmp(record->mgid, &(union ibv_gid){ 0 }, sizeof(record->mgid)) != 0))
		return refuse(SA_STATUS(REQ_INVALID),
			      "the join state is 0, or the MGID is no multicast address");
	return 0;
}

static uint16_t join(struct sa_query *query)
{
	const struct umad_sa_mcmember_record asked = record_in(query->request->data);
	struct sa_entry entry;
	struct umad_sa_mcmember_record record;
	uint16_t status =
		begin(query, &record, &entry) ?: find_or_create(query, entry.port, &record);
	uint8_t states = asked.scope_state & JOIN_STATES;

	if (status)
		return status;
	if (port_match_pkey(entry.port, be16toh(record.pkey) | VB_PKEY_FULL_MEMBER) < 0)
		return refuse(SA_STATUS(REQ_INVALID), "the port is not in the group's partition");
	entry.group = group_of(&record);
	if (sa_store_get(query, &entry))
		states |= record_in(entry.record).scope_state & JOIN_STATES;
	/* A kernel would leave for a program that is killed. */
	entry.claim = vb_join_key(entry.port, record.mgid);
	if (!vb_claim_owner(VB_CLAIM_JOIN, entry.claim))
		entry.claim = 0;
	memcpy(record.portgid, asked.portgid, sizeof(record.portgid));
	record.scope_state = (record.scope_state & ~JOIN_STATES) | states;
	record.proxy_join = entry.port == query->client ? 0 : 0x80;
	memcpy(entry.record, &record, sizeof(record));
	sa_add(query, &record);
	return sa_store_put(query, &entry);
}

static uint16_t leave(struct sa_query *query)
{
	struct sa_entry entry;
	struct umad_sa_mcmember_record asked, record;
	const uint16_t status = begin(query, &asked, &entry);

	if (status)
		return status;
	if (!sa_store_get(query, &entry) ||
	    (asked.scope_state & JOIN_STATES & ~record_in(entry.record).scope_state))
		return refuse(SA_STATUS(REQ_INVALID), "the port has not joined the group so");
	record = record_in(entry.record);
	record.scope_state &= ~(asked.scope_state & JOIN_STATES);
	memcpy(entry.record, &record, sizeof(record));
	sa_add(query, &record);
	if (record.scope_state & JOIN_STATES)
		return sa_store_put(query, &entry);
	sa_store_remove(query, &entry);
	return 0;
}

const struct sa_record_type sa_members = { UMAD_SA_ATTR_MCMEMBER_REC,
					   sizeof(struct umad_sa_mcmember_record),
					   (const uint16_t[]){ 128, 128, 32, 16, 2, 6, 8, 16, 2, 6,
							       2, 6, 4, 20, 8, 4, 4, 1, 0 },
					   find_groups,
					   join,
					   leave };
