// SPDX-License-Identifier: BSD-2-Clause
/* PathRecord: one for each pair of endports that reach each other and share a partition. */
#include <string.h>

#include "device/hca/pkey.h"
#include "mgmt/path_record.h"
#include "mgmt/sa.h"

/* The codes of rates are not in their order. */
static unsigned int size_of(enum sa_quantity quantity, uint8_t byte)
{
	const uint8_t code = umad_sa_get_rate_mtu_or_life(byte);

	return quantity == SA_RATE ? vb_rate_of_code(code) : code;
}

bool sa_selects(const struct sa_query *query, uint64_t selector, enum sa_quantity quantity,
		uint8_t asked, uint8_t value)
{
	const int order = vb_compare(size_of(quantity, value), size_of(quantity, asked));
	const bool holds[] = {
		[UMAD_SA_SELECTOR_GREATER_THAN] = order > 0,
		[UMAD_SA_SELECTOR_LESS_THAN] = order < 0,
		[UMAD_SA_SELECTOR_EXACTLY] = order == 0,
		[UMAD_SA_SELECTOR_LARGEST_AVAIL] = true,
	};

	return !sa_has(query, selector | selector << 1) || holds[asked >> UMAD_SA_SELECTOR_SHIFT];
}

bool sa_settle(const struct sa_query *query, uint64_t selector, enum sa_quantity quantity,
	       uint8_t asked, uint8_t *value)
{
	const unsigned int least = quantity == SA_LIFE_TIME ? 0 : 1;

	while (!sa_selects(query, selector, quantity, asked, *value)) {
		const unsigned int size = size_of(quantity, *value);

		if (size <= least)
			return false;
		*value = sa_exactly(quantity == SA_RATE ? vb_rate_code(size - 1) : size - 1);
	}
	return size_of(quantity, *value) >= least;
}

/* The first of the source's keys that the destination takes, and that is in the partition asked. */
static uint16_t shared_pkey(const struct sa_query *query, const struct ibv_path_record *asked,
			    uint32_t from, uint32_t to)
{
	const unsigned int count = conditions_version() & VB_KEYED ? port_pkey_count(from) : 1;

	for (unsigned int index = 0; index < count; index++) {
		const uint16_t pkey = vb_pkey_at(from, index);

		if ((pkey & ~VB_PKEY_FULL_MEMBER) &&
		    (!sa_has(query, VB_PATH_PKEY) ||
		     vb_pkeys_match(pkey, be16toh(asked->pkey) | VB_PKEY_FULL_MEMBER)) &&
		    (from == to || port_match_pkey(to, pkey) >= 0))
			return pkey;
	}
	return 0;
}

/* The request chooses what no route depends on. */
static void take_choices(const struct sa_query *query, const struct ibv_path_record *asked,
			 struct ibv_path_record *record)
{
	for (size_t i = 0; i < sizeof(*record); i++)
		((uint8_t *)record)[i] = (((uint8_t *)record)[i] & ~query->mask[i]) |
					 (((const uint8_t *)asked)[i] & query->mask[i]);
}

static void offer_path(struct sa_query *query, const struct ibv_path_record *asked, uint32_t from,
		       uint32_t to)
{
	const struct vb_path route =
		vb_route_lid(query->router, VB_PACKETS, from, to, vb_lids_of(to).base);
	const uint16_t pkey = shared_pkey(query, asked, from, to);
	struct ibv_sa_path_rec path;
	struct ibv_path_record record;

	if (route.cut || !pkey || vb_are_partitioned(&query->router->conditions, to, from))
		return;
	vb_path_describe(&route, from, to, &path);
	path.sgid = port_gid(from);
	path.dgid = port_gid(to);
	path.pkey = htobe16(pkey);
	vb_path_pack(&path, &record);
	take_choices(query, asked, &record);
	if (sa_settle(query, VB_PATH_MTU_SELECTOR, SA_MTU, asked->mtu, &record.mtu) &&
	    sa_settle(query, VB_PATH_RATE_SELECTOR, SA_RATE, asked->rate, &record.rate) &&
	    sa_settle(query, VB_PATH_LIFE_TIME_SELECTOR, SA_LIFE_TIME, asked->packetlifetime,
		      &record.packetlifetime))
		sa_add(query, &record);
}

/* *@port stays VB_NONE if the request names none. */
static uint16_t find_end(const struct sa_query *query, uint64_t by_gid, const union ibv_gid *gid,
			 uint64_t by_lid, __be16 lid, uint32_t *port)
{
	*port = sa_has(query, by_gid) ? sa_port_of_gid(query, gid) : VB_NONE;
	if (sa_has(query, by_gid) && *port == VB_NONE)
		return SA_STATUS(INVALID_GID);
	if (!sa_has(query, by_lid))
		return 0;
	if (*port == VB_NONE)
		*port = sa_port_of_lid(query, be16toh(lid));
	return *port != VB_NONE && vb_has_lid(*port, be16toh(lid)) ? 0 : SA_STATUS(NO_RECORDS);
}

static uint16_t find_paths(struct sa_query *query)
{
	const bool wants_one = query->request->mad_hdr.method == UMAD_METHOD_GET;
	struct ibv_path_record asked;
	uint32_t source, destination;
	uint64_t count = 0;
	uint16_t status;

	memcpy(&asked, query->request->data, sizeof(asked));
	status = find_end(query, VB_PATH_SGID, &asked.sgid, VB_PATH_SLID, asked.slid, &source)
			 ?: find_end(query, VB_PATH_DGID, &asked.dgid, VB_PATH_DLID, asked.dlid,
				     &destination);
	if (status)
		return status == SA_STATUS(NO_RECORDS) ? 0 : status;
	sa_ignore(query, ~(uint64_t)(VB_PATH_SERVICE_ID | VB_PATH_DLID | VB_PATH_SLID |
				     VB_PATH_FLOW_LABEL | VB_PATH_TRAFFIC_CLASS |
				     VB_PATH_QOS_CLASS | VB_PATH_SL));
	if (source == VB_NONE && destination == VB_NONE && !wants_one)
		sa_for_each_endport(port, query, VB_NONE)
			count++;
	if (!sa_reserve(query, count * count))
		return 0;
	sa_for_each_endport(to, query, destination) {
		sa_for_each_endport(from, query, source) {
			offer_path(query, &asked, from, to);
			if (wants_one && query->count)
				return 0;
		}
	}
	return 0;
}

const struct sa_record_type sa_paths = { UMAD_SA_ATTR_PATH_REC, sizeof(struct ibv_path_record),
					 (const uint16_t[]){ 8, 56, 128, 128, 16, 16, 1, 3, 20, 8,
							     8, 1, 7, 16, 12, 4, 0 },
					 find_paths };
